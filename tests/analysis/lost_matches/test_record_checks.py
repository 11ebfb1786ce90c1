import json

import pyarrow as pa
import pyarrow.csv
import pytest

from er_monitor import audit
from er_monitor.core.engine import Engine
from er_monitor.model import Acknowledgement, RecordCoverage
from er_monitor.options import Settings
from tests.arrivals import Arrivals, rejecting
from tests.helpers import wait_for


def plain(events):
    """Only the decisions, as from a matcher that writes no row for a record with no candidates."""
    return [{key: event[key] for key in ("left", "right", "score")} for event in events if "right" in event]


def table_of(pipeline, spoil=lambda name, row: name):
    entities = enumerate(pipeline.entity_of.values())
    names = [spoil(f"name {entity}", row) for row, entity in entities]
    return pa.table({"record": pipeline.records, "name": names, "city": list(pipeline.entity_of.values())})


def passing_over(pipeline, count):
    """Every second record is listed, but is compared with no other."""
    events = pipeline.take(count)
    unseen = set(pipeline.records[-count::2])
    return [event for event in events if not unseen & {event["left"], event.get("right")}]


def only_coverage(events):
    """Accept every pair, so that the rate among the records that are seen says nothing."""
    return pa.Table.from_pylist([event | {"score": 0.9} for event in plain(events)])


def causes(result):
    return [(cause.kind, cause.detail) for alert in result.lost_matches for cause in alert.causes]


def test_records_that_are_passed_over_open_the_alert_until_they_no_longer_are():
    pipeline = Arrivals()
    healthy = pipeline.take(1500)
    broken = healthy + passing_over(pipeline, 600)
    assert not audit(only_coverage(broken)).lost_matches
    found = audit(only_coverage(broken), records=table_of(pipeline))
    assert causes(found) == [("candidates", "unseen")]
    assert abs(found.lost_matches[0].since - len(healthy)) < 300
    assert "records in the table of records have not reached the log" in found.lost_matches[0].reasons[0]
    mended = broken + pipeline.take(600)
    assert not audit(only_coverage(mended), records=table_of(pipeline)).lost_matches


def test_a_table_that_runs_ahead_or_is_in_another_order_is_no_loss():
    pipeline = Arrivals()
    log = pa.Table.from_pylist(plain(pipeline.take(1500)))
    pipeline.take(3000)
    table = table_of(pipeline)
    for records in (table, table.sort_by("record"), table.sort_by([("name", "descending")])):
        assert not audit(log, records=records).lost_matches


@pytest.mark.parametrize(("spoilt", "detail"), [(str.upper, ""), (lambda name: "", "empty")])
def test_the_records_name_the_field_where_the_log_has_no_levels(spoilt, detail):
    pipeline = Arrivals()
    log = pa.Table.from_pylist(plain(pipeline.take(1500) + pipeline.take(400, rejecting())))
    records = table_of(
        pipeline, lambda name, row: f"{spoilt(name)}{row if spoilt(name) else ''}" if row >= 1500 else name
    )
    (alert,) = audit(log, records=records).lost_matches
    assert (alert.causes[0].kind, alert.causes[0].name, alert.causes[0].detail) == ("field", "name", detail)
    assert "city" not in str(alert.causes)


def test_a_table_that_keeps_growing_while_the_log_stands_still_opens_the_alert():
    engine = Engine(Settings())

    def check(listed, seen):
        return [change.what for change in engine.apply(RecordCoverage(listed, seen))]

    for day in range(1, 5):  # the records land, and the matcher runs later
        assert check(1000 * day, 1000 * day - 1000) == check(1000 * day, 1000 * day) == []
    assert check(5000, 4000) == check(6000, 4000) == []
    assert check(7000, 4000) == ["opened"]
    assert check(8000, 4000) == []
    assert check(8000, 8000) == ["resolved"]
    assert [check(listed, 8000) for listed in (9000, 10_000, 11_000)] == [[], [], ["opened"]]
    engine.apply(Acknowledgement("", alert=engine.snapshot().lost_matches[0].id))
    assert [check(listed, 8000) for listed in (12_000, 13_000, 14_000)] == [[], [], []]


def test_a_live_monitor_finds_them_and_its_journal_replays_the_same(tmp_path, watch, cli):
    pipeline, log, records, state = Arrivals(), tmp_path / "log.jsonl", tmp_path / "records.csv", tmp_path / "state"
    events = only_coverage(pipeline.take(1500) + passing_over(pipeline, 600)).to_pylist()
    log.write_text("".join(json.dumps(event) + "\n" for event in events))
    pyarrow.csv.write_csv(table_of(pipeline), records)
    watcher = watch(log, "--records", records, "--state", state)

    def lost(summary):
        return [alert for alert in summary["alerts"] if alert["kind"] == "lost_matches"]

    wait_for(lambda: lost(watcher.summary_at(len(events))), 60)
    live = lost(watcher.summary_at(len(events)))
    watcher.stop()
    assert (
        live
        == lost(cli("replay", state, "--json").json)
        == lost(cli("replay", log, "--records", records, "--json").json)
    )
