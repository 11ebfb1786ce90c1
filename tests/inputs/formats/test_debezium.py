"""Debezium's changes as its embedded engine wrote them (see debezium_events/), and MongoDB's as its manual has them."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from er_monitor import InputError, audit
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow.batches import joined
from er_monitor.inputs.sources.kafka.decoding import MessageDecoder
from er_monitor.model import ASSIGNMENT
from tests.helpers import write_lines

PAIR = {"left": "id_a", "right": "id_b"}
COLUMNS = {"members": {}, "without_sources": PAIR | {"left_source": "source_a", "right_source": "source_b"}}
NEW_YEAR = 1767225600


def captured(form, table):
    lines = (Path(__file__).parent / f"debezium_events/{form}.jsonl").read_text().splitlines()
    return [(event["key"], event["value"]) for event in map(json.loads, lines) if event["table"] == table]


def read(events, columns, at_once=True):
    """Decode keys and values as Kafka messages. Returns the batch, and all notices and errors as one text."""
    context = ReadContext(columns=columns)
    decoder = MessageDecoder("topic", "topic", context, {})
    encoded = ([None if each is None else json.dumps(each).encode() for each in event] for event in events)
    messages = [SimpleNamespace(key=key, value=value, headers=[], partition=0, offset=0) for key, value in encoded]
    batch = joined(map(decoder.batch, [messages] if at_once else [[each] for each in messages]))
    notices = [notice.message for notice in context.notices.all if notice.code == "incomplete_changes"]
    return batch, "\n".join([*notices, *map(str, batch.invalid)])


def from_table(form, table, **options):
    return read(captured(form, table), COLUMNS.get(table, PAIR), **options)


def standing(batch):
    """The links that stand at the end, with their scores."""
    events = batch.events
    last = dict(zip(zip(events.left.to_pylist(), events.right.to_pylist(), strict=True), events.score, strict=True))
    return {f"{left}-{right}": score for (left, right), score in last.items() if score >= 0.5}


def records(batch):
    return {*batch.events.left.to_pylist(), *batch.events.right.to_pylist()}


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize(
    ("table", "links", "events"), [("keyed_by_pair", {"1-6": 0.95}, 6), ("whole_rows", {"1001-1005": 0.95}, 5)]
)
def test_the_defaults_give_the_table_as_it_stands(table, links, events, at_once):
    batch, said = from_table("schemas", table, at_once=at_once)
    assert (standing(batch), len(batch.events), said) == (links, events, "")
    assert batch.events.time[0] == NEW_YEAR  # in microseconds, and as a date


@pytest.mark.parametrize("form", ["schemas", "plain", "flattened"])
def test_a_table_of_clusters_is_followed_in_every_form(form):
    batch, said = from_table(form, "members")
    labels = dict(zip(batch.events.left.to_pylist(), batch.events.right.to_pylist(), strict=True))
    assert (len(set(labels.values())), [*batch.events.kind], said) == (3, [ASSIGNMENT] * 5, "")
    assert batch.events.time[0] == NEW_YEAR


def test_a_flattened_delete_is_a_tombstone_whose_key_holds_the_ids():
    events = [(key, value and value | {"score": 0.9}) for key, value in captured("flattened", "keyed_by_pair")]
    batch, said = read(events, PAIR)
    assert (standing(batch), batch.events.time[0], said) == ({"4-5": 0.9, "1-6": 0.9}, NEW_YEAR, "")


@pytest.mark.parametrize("form", ["plain", "flattened"])
def test_a_decimal_without_its_scale_names_the_setting(form):
    batch, said = from_table(form, "keyed_by_pair")
    assert (batch.invalid_count, "decimal.handling.mode=string" in batch.invalid[0].cause) == (4, True)
    batch, said = from_table(form, "whole_rows")
    assert (batch.events.score[0], "ids look like decimals in base64" in said) == (0.95, True)


def test_a_date_without_its_schema_counts_days():
    assert from_table("plain", "whole_rows")[0].events.time[0] == NEW_YEAR


@pytest.mark.parametrize("form", ["schemas", "plain", "flattened"])
def test_changes_that_lack_the_ids_name_the_setting_and_make_no_record(form):
    batch, said = from_table(form, "keyed_by_serial")
    update, delete = said.splitlines()
    assert ("update" in update, "deleted" in delete, said.count("REPLICA IDENTITY FULL")) == (True, True, 2)
    assert records(batch) == set("abcxy")
    batch, said = from_table(form, "without_sources")
    assert (records(batch), "REPLICA IDENTITY FULL" in said) == ({"crm:a", "shop:b"}, True)


def test_a_placeholder_of_zero_for_one_id_makes_no_record():
    row = {"left": 1, "right": 2, "score": 1}
    deleted = {"op": "d", "before": {"left": 1, "right": 0, "score": None}, "after": None}
    batch, said = read([({"left": 1}, {"op": "c", "after": row}), ({"left": 1}, deleted)], {})
    assert (records(batch), "does not hold its ids" in said) == ({"1", "2"}, True)


def test_a_tombstone_before_any_row_or_with_an_opaque_key_is_skipped():
    row = {"left": "a", "right": "b", "score": 1}
    batch, said = read([({"left": "x", "right": "y"}, None), ("a|b", row), ("a|b", None), (None, None)], {})
    assert (standing(batch), batch.skipped, said) == ({"a-b": 1}, 3, "")


def test_the_values_alone_are_read_from_a_file(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", [value for _, value in captured("schemas", "whole_rows")])
    found = audit(log, columns=PAIR)
    assert (found.records, found.clusters, found.time, found.notices) == (5, 4, NEW_YEAR, ())
    log = write_lines(tmp_path / "flat.jsonl", [value for _, value in captured("flattened", "keyed_by_serial")])
    with pytest.raises(InputError, match=r"line 4: .*delete\.tombstone\.handling\.mode=rewrite"):
        audit(log, columns=PAIR)


@pytest.mark.parametrize("time", [NEW_YEAR * 1000, "2026-01-01T00:00:00Z", {"$numberLong": f"{NEW_YEAR}000"}])
def test_mongodb_extended_json(time):
    document = {
        "_id": {"$oid": "596e275826f08b2730779e1f"},
        "left": {"$numberLong": "9007199254740993"},
        "right": {"$oid": "596e275826f08b2730779e20"},
        "score": {"$numberDecimal": "0.95"},
        "time": {"$date": time},
    }
    key = {"id": json.dumps(document["_id"])}
    changes = {"op": "c", "after": json.dumps(document)}, {"op": "d", "before": None, "after": None}
    batch, said = read([(key, change) for change in changes], {})
    assert (standing(batch), batch.events.time[0]) == ({"9007199254740993-596e275826f08b2730779e20": 0.95}, NEW_YEAR)
    assert "capture.mode=" in said


def test_a_restart_between_two_tombstones_forgets_nothing(topic, watch, tmp_path):
    def send(*events):
        producer = topic.producer()
        for key, value in events:
            producer.produce(topic.name, value and json.dumps(value), json.dumps(key), partition=0)
        assert producer.flush(60) == 0

    keys = [{"left": "a", "right": other} for other in "bc"]
    send(*((key, key | {"score": 1}) for key in keys), (keys[0], None))
    first = watch(topic.url, "--state", tmp_path / "state")
    assert (first.summary_at(3)["largest_cluster"], first.stop()) == (2, 0)
    send((keys[1], None))
    assert watch(topic.url, "--state", tmp_path / "state").summary_at(4)["largest_cluster"] == 1
