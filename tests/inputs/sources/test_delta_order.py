"""A Delta table is read by the names of its columns, and in the order of its events."""

import json
from datetime import datetime

import pyarrow as pa
import pytest

from er_monitor import audit
from er_monitor.inputs.sources.delta import DeltaVersion
from tests.inputs.sources.test_object_stores import delta  # noqa: F401

MAPPED = {"delta.columnMapping.mode": "name"}
ORDERS = {
    "epoch seconds": ("time", [1767225600, 1767225700]),
    "timestamps": ("time", [datetime(2026, 1, 1), datetime(2026, 1, 2)]),
    "texts that sort otherwise": ("time", ["31 Jan 2026", "1 Feb 2026"]),
    "a position": ("seq", [9, 10]),
    "an empty time first": ("time", [None, 1767225700]),
}
REWRITES = {
    "delete": lambda table: table.delete("\"left\" = 'x'"),
    "update": lambda table: table.update(new_values={"score": 0.2}, predicate="\"left\" = 'x'"),
    "merge": lambda table: (
        table.merge(pa.table({"id": ["x"]}), 't."left" = s.id', "s", "t").when_matched_delete().execute()
    ),
    "optimize": lambda table: table.optimize.z_order(["score"]),
}


@pytest.fixture
def append(delta, tmp_path):  # noqa: F811
    def write(rows, **options):
        delta.write_deltalake(tmp_path / "t", rows, mode="append", **options)
        return delta.DeltaTable(tmp_path / "t")

    return write


def retracted(append, name="note", values=("one", "two"), last_score=0.1, **options):
    """Append a-b at 0.9 with x-y, and then a-b again."""
    order = pa.array(values)
    append(
        pa.table({"left": ["a", "x"], "right": ["b", "y"], "score": [0.9, 0.3], name: order.take([0, 0])}), **options
    )
    return append(pa.table({"left": ["b"], "right": ["a"], "score": [last_score], name: order[1:]}))


def outcome(tmp_path, **options):
    found = audit(tmp_path / "t", **options)
    return found.largest_cluster, [notice.code for notice in found.notices]


@pytest.mark.parametrize(
    ("order", "rewrite"), [*((order, "delete") for order in ORDERS), *(("timestamps", each) for each in REWRITES)]
)
def test_rewritten_rows_are_put_back_in_order(append, tmp_path, order, rewrite):
    REWRITES[rewrite](retracted(append, *ORDERS[order]))
    assert outcome(tmp_path, columns={"position": "seq"} if order == "a position" else None) == (1, [])


def test_rewritten_rows_under_column_mapping(append, tmp_path):
    REWRITES["delete"](retracted(append, *ORDERS["timestamps"], configuration=MAPPED))
    assert outcome(tmp_path) == (1, [])


@pytest.mark.parametrize("order", [(), ("time", [5, 5])], ids=["no order", "equal times"])
def test_contradicting_rows_are_a_notice_only_once_their_order_is_lost(append, tmp_path, order):
    table = retracted(append, *order)
    table.delete("\"left\" = 'nobody'")
    assert outcome(tmp_path) == (1, [])
    REWRITES["delete"](table)
    assert outcome(tmp_path)[1] == ["unordered_rows"]


def test_rows_that_agree_need_no_order(append, tmp_path):
    REWRITES["delete"](retracted(append, last_score=0.8))
    assert outcome(tmp_path) == (2, [])


def test_a_table_whose_early_history_is_gone_may_have_been_rewritten(append, tmp_path):
    retracted(append).create_checkpoint()
    (tmp_path / "t/_delta_log" / f"{0:020}.json").unlink()
    assert outcome(tmp_path)[1] == ["unordered_rows"]


def assert_read_as_deltalake_does(folder):
    version = DeltaVersion.of(folder)
    needed, rows = list(range(len(version.schema))), []
    for part in version.parts:
        with part.path.open("rb") as file:
            rows += pa.Table.from_batches(part.batches(file, needed)).to_pylist()
    assert sorted(rows, key=str) == sorted(version.scan(needed).to_pylist(), key=str)


def test_nested_fields_that_a_merge_of_schemas_has_moved(append, tmp_path):
    append(pa.Table.from_pylist([{"pair": {"a": "1", "b": "2"}, "score": 0.9}]))
    append(pa.Table.from_pylist([{"score": 0.9, "pair": {"rule": "r", "b": "4", "a": "3"}}]), schema_mode="merge")
    assert_read_as_deltalake_does(tmp_path / "t")
    found = audit(tmp_path / "t", columns={"left": "pair.a", "right": "pair.b"})
    assert (found.records, found.clusters, found.invalid) == (4, 2, 0)


def test_nested_fields_that_column_mapping_has_renamed_reordered_and_dropped(append, tmp_path):
    rows = [{"pair": {"model": "m", "a": f"a{n}", "b": f"b{n}"}, "score": 0.9, "day": n} for n in range(3)]
    append(pa.Table.from_pylist(rows), configuration=MAPPED, partition_by=["day"])
    log = tmp_path / "t/_delta_log"
    change = next(line for line in map(json.loads, (log / f"{0:020}.json").open()) if "metaData" in line)
    schema = json.loads(change["metaData"]["schemaString"])
    _, a, b = (pair := schema["fields"][0]["type"])["fields"]
    pair["fields"] = [b | {"name": "other"}, a]  # as ALTER TABLE does, which deltalake lacks
    change["metaData"]["schemaString"] = json.dumps(schema)
    (log / f"{1:020}.json").write_text(json.dumps(change))
    assert_read_as_deltalake_does(tmp_path / "t")
    found = audit(tmp_path / "t", columns={"left": "pair.a", "right": "pair.other"})
    assert (found.records, found.largest_cluster) == (6, 2)
