"""Events that lie within something else: nested objects, Debezium's changes, and the index of a Series."""

import json
import random

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError, Monitor, audit
from tests import reference
from tests.helpers import assert_holds, gold_table, write_lines

NESTED = [
    {"Pair": {"id_a": 1, "id_b": 2, "score": 0.9}, "meta": {"model": {"name": "v1"}}},
    {"Pair": {"id_a": 2, "id_b": 3, "score": 0.1}, "meta": {"model": {"name": "v2"}}},
]
PATHS = {"left": "pair.id_a", "right": "pair.id_b", "segment": "meta.model.name"}


def test_dotted_paths_reach_into_json_parquet_and_mappings(tmp_path):
    pq.write_table(table := pa.Table.from_pylist(NESTED), tmp_path / "log.parquet")
    expected = {"records": 3, "accepted": 1, "notices": []}  # the score beside the ids is found too
    for source in (write_lines(tmp_path / "log.jsonl", NESTED), tmp_path / "log.parquet", table):
        assert_holds(found := audit(source, columns=PATHS).to_dict(), expected)
        assert found["inputs"][0]["columns"] == PATHS | {"score": "score"}
    (monitor := Monitor(columns=PATHS)).extend(NESTED)
    assert_holds(monitor.snapshot().to_dict(), expected)


def test_a_field_of_that_very_name_comes_before_a_path(tmp_path):
    events = [{"a.id": "x", "a": {"id": "y"}, "ids": [7, "z"]}, {"a": {"id": "z"}, "ids": [7, "x"]}]
    assert audit(write_lines(tmp_path / "log.jsonl", events), columns={"left": "a.id", "right": "ids.1"}).records == 2


def test_a_path_that_leads_nowhere_is_an_invalid_event(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", [*NESTED, {"Pair": None}, {"Pair": {"id_b": 1}}])
    assert audit(log, columns=PATHS, on_invalid="skip").invalid == 2


def change(before, after):
    operation = "c" if not before else "u" if after else "d"
    return {"before": before, "after": after, "op": operation, "source": {"ts_ms": 1767225600000}, "ts_ms": 1}


def flattened(before, after):
    return (after or before) | {"__deleted": "false" if after else "true"}


FORMS = {
    "envelope": change,
    "with its schema": lambda *rows: {"schema": {"type": "struct"}, "payload": change(*rows)},
    "documents as text": lambda *rows: change(*(row and json.dumps(row) for row in rows)),
    "flattened": flattened,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("prefix", ["", "after."])
@pytest.mark.parametrize("roles", [("left", "right", "score"), ("record", "cluster")])
def test_a_stream_of_changes_gives_the_clusters_of_the_table_as_it_stands(tmp_path, roles, prefix, form, seed):
    rng, table, lines = random.Random(seed), {}, []
    for _ in range(60):
        one, other = sorted(rng.sample(range(1, 12), 2))
        key, value = ((one, other), rng.random()) if "left" in roles else ((one,), other % 3)
        before = table.pop(key, None)
        if not before or rng.random() < 0.5:
            table[key] = dict(zip(roles, (*key, value), strict=True))
        rows = (row and {f"my_{role}": value for role, value in row.items()} for row in (before, table.get(key)))
        lines += [FORMS[form](*rows)] + [None] * (key not in table)
    columns = {role: f"{prefix * (form != 'flattened')}my_{role}" for role in roles}
    found = audit(write_lines(tmp_path / "log.jsonl", lines), columns=columns).to_dict()
    expected = reference.summary(
        [{r: v if r == "score" else str(v) for r, v in row.items()} for row in table.values()], {}
    )
    assert found["records"] - found["clusters"] == expected["records"] - expected["clusters"]
    assert_holds(found, {"largest_cluster": expected["largest_cluster"], "skipped": lines.count(None), "notices": []})


def test_an_update_that_changes_the_ids_retracts_the_old_pair(tmp_path):
    old, new = {"id": 1, "left": "a", "right": "b", "score": 1}, {"id": 1, "left": "a", "right": "c", "score": 1}
    log = write_lines(tmp_path / "log.jsonl", [change(None, old), change(old, new), change({"id": 1}, new)])
    found = audit(log, columns={"time": "source.ts_ms"})
    assert (found.records, found.largest_cluster, found.position, found.time) == (3, 2, 4, 1767225600)


def test_a_timestamp_column_in_microseconds(tmp_path):
    assert (
        audit(write_lines(tmp_path / "log.jsonl", [change(None, {"left": "a", "time": 1767225600 * 10**6})])).time
        == 1767225600
    )


def test_a_deleted_row_of_which_only_the_key_is_sent(tmp_path):
    rows = [change(None, {"record": record, "cluster": 1}) for record in "ab"]
    found = audit(write_lines(tmp_path / "log.jsonl", [*rows, change({"record": "b"}, None)]))
    assert (found.records, found.clusters) == (2, 2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (change({"id": 1}, None), "REPLICA IDENTITY FULL"),
        (change({"left": "a"}, None), "REPLICA IDENTITY FULL"),
        (change({"id": 1, "left": None, "right": None}, None), "REPLICA IDENTITY FULL"),
        (change({"id": 1, "left": 0, "right": 0}, None), "REPLICA IDENTITY FULL"),
        ({"before": None, "after": None, "op": "t"}, "truncated"),
    ],
)
def test_a_change_that_cannot_be_followed_is_invalid(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        audit(write_lines(tmp_path / "log.jsonl", [change(None, {"left": "a", "right": "b"}), line]))


def test_kafka_connect_wraps_plain_events_too(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", [{"schema": {}, "payload": {"left": "a", "right": "b"}}])
    assert audit(log).decisions == audit(log, columns={"left": "payload.left", "right": "payload.right"}).decisions == 1


def test_a_series_from_record_to_label():
    predicted = pd.Series({"a": 1, "b": 1, 7: "x", "d": None, "e": None}, name="left").rename_axis("mention")
    found = audit(predicted, gold=pd.Series({"a": 1.0, "b": 2.0, "7": 2.0, "d": float("nan")})).to_dict()
    assert_holds(found, {"records": 5, "clusters": 4, "ec": {"1": 1, "2": 1}, "gold": {"records": 3, "unseen": 0}})
    assert audit(pd.Series([3, 3, 4], dtype="category"), gold=gold_table("0,1 2")).gold.ec == {1: 2}


def test_pairs_in_an_index():
    pairs = pd.MultiIndex.from_tuples([("a", "b"), ("b", "c")])
    found = audit(pd.Series([0.9, 0.1], pairs), gold=pairs).to_dict()
    assert_holds(found["decision_accuracy"], {"tp": 1, "fp": 0, "fn": 1})
    assert audit(pd.Series([False, True], pairs)).accepted == 1
    with pytest.raises(InputError, match="a Series must lead"):
        audit(pd.Series(["x", "y"], pairs))
