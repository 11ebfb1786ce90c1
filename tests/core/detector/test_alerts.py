import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from er_monitor import InputError, Monitor, audit
from er_monitor.core.detector.score_drift import BLOCK, REFERENCE_BLOCKS
from er_monitor.core.detector.storm_limit import PER_SIZE_CLASS
from er_monitor.errors import NotFound, UsageError
from er_monitor.model import Acknowledgement, EntityBound, EntityBounds
from tests.helpers import chain, clique, links, monitor_of, summary_of
from tests.streams import applied, gold_of, values_of


def told(changes):
    return [change["change"] for change in changes]


def test_a_placeholder_id_gives_one_alert_that_names_it():
    (alert,) = summary_of([{"left": f"u{n}", "right": "undefined"} for n in range(100)])["alerts"]
    assert (alert["size"], alert["record"], alert["status"]) == (101, "undefined", "suspected")
    assert "the hub 'undefined' is linked to 100" in " ".join(alert["reasons"])


def test_a_long_chain_gives_one_alert():
    (alert,) = summary_of(chain(100_000))["alerts"]
    assert alert["size"] == 100_000


def test_a_fully_compared_giant_gives_none():
    assert summary_of(clique(80))["alerts"] == []


def test_an_alert_escalates_is_confirmed_and_resolves():
    monitor = monitor_of([], "r1 r2 r3 r4 r30")
    changes = monitor.extend(chain(50))
    assert told(changes) == ["opened", "escalated", "confirmed", "escalated"]
    assert {change["id"] for change in changes} == {"bh-9"}
    assert told(monitor.extend(chain(50, match=False)))[-1] == "resolved"
    assert monitor.snapshot().black_holes == []


def test_two_alerts_become_the_older_one():
    monitor = monitor_of(chain(20, "a") + chain(60, "b"))
    older, newer = (alert.id for alert in monitor.snapshot().alerts)
    merged = monitor.add(left="a0", right="b0")[0]
    assert (merged["change"], merged["id"], merged["merged_into"]) == ("merged", newer, older)
    assert [(alert.id, alert.size) for alert in monitor.snapshot().black_holes] == [(older, 80)]


def test_an_alert_follows_the_trouble_through_a_split():
    monitor = monitor_of(clique(60, "g") + chain(15, "c") + links("g0-c0"))
    (before,) = monitor.snapshot().black_holes
    monitor.add(left="g0", right="c0", match=False)
    assert [(alert.id, alert.size) for alert in monitor.snapshot().black_holes] == [(before.id, 15)]


def test_deleting_the_hub_resolves_its_alert():
    monitor = monitor_of([{"left": f"u{n}", "right": "hub"} for n in range(100)])
    assert told(monitor.add(op="delete", left="hub")) == ["resolved"]


def test_a_link_that_comes_and_goes_does_not_flap():
    monitor = monitor_of(chain(6, "a") + chain(6, "b"))
    changes = monitor.extend([{"left": "a5", "right": "b0", "match": n % 2 == 0} for n in range(200)])
    assert told(changes) == ["opened", "resolved", "reopened"]
    assert monitor.snapshot().black_holes == []  # only the word of it waits
    assert told(monitor.extend([{"left": "idle"}] * 1500)) == ["resolved"]
    assert len(monitor.snapshot().alerts) == 1


def test_an_acknowledgement_holds_until_marked_growth():
    monitor = monitor_of(chain(100))
    assert told(monitor.acknowledge("r57")) == ["acknowledged"]
    assert monitor.extend(chain(140)) == []
    assert monitor.snapshot().black_holes == []
    assert "outgrew its acknowledgement" in told(monitor.extend(chain(180)))
    with pytest.raises(InputError, match="no open alert"):
        monitor_of(links("a-b")).acknowledge("a")


def test_an_acknowledgement_covers_only_what_was_seen():
    monitor = applied(chain(3201))
    with pytest.raises(UsageError, match="grown from 201 to 3,201"):
        monitor.check(Acknowledgement("r0", size=201))
    with pytest.raises(UsageError, match="threshold has changed"):
        monitor.check(Acknowledgement("r0", threshold=0.9))
    assert monitor.apply(Acknowledgement("r0", size=201)) == []
    assert monitor.check(Acknowledgement("r0", size=3000)) == Acknowledgement("r0", 3000, 0, 0.5)


@pytest.mark.parametrize(
    "news",
    [
        gold_of({f"r{n}": str(n) for n in range(100)}),
        values_of({"r1": 1, "r2": 2}),
        EntityBounds((EntityBound(("r1", "r2"), 9, "answers show nine entities"),)),
    ],
)
def test_new_evidence_ends_an_acknowledgement(news):
    monitor = applied(chain(100), Acknowledgement("r0"), one_per_entity=["ssn"])
    assert monitor.apply(gold_of({"r0": "e", "r1": "e"})) == []
    assert monitor.apply(news)[0].what == "lost its acknowledgement"
    assert monitor.snapshot().black_holes


def test_an_acknowledgement_is_told_once_and_can_be_undone():
    monitor, done, undone = applied(chain(100)), Acknowledgement("r0"), Acknowledgement("r9", withdrawn=True)
    changes = [[change.what for change in monitor.apply(entry)] for entry in (done, done, undone, undone)]
    assert changes == [["acknowledged"], [], ["unacknowledged"], []]
    assert monitor.snapshot().black_holes
    with pytest.raises(NotFound, match="no acknowledgement to undo"):
        monitor.check(undone)


@pytest.mark.uncompiled
def test_a_duplicate_free_source_is_flagged_without_gold():
    monitor = monitor_of(links("A:1-B:1"), duplicate_free=["A"])
    assert "'A', a source declared duplicate-free" in monitor.add(left="B:1", right="A:2")[0]["reasons"][0]
    assert told(monitor.add(left="B:1", right="A:2", match=False)) == ["resolved"]


def test_a_storm_is_bounded_and_hides_no_larger_black_hole():
    monitor = monitor_of([event for n in range(1000) for event in chain(3, f"s{n}/")], max_size=2)
    now = monitor.snapshot()
    assert now.storm
    assert len(now.alerts) == PER_SIZE_CLASS
    monitor.extend(chain(500, "big"))
    assert monitor.snapshot().black_holes[0].size == 500


def stream_of(scores):
    names = np.arange(len(scores)).astype(str)
    return pa.table({"left": names, "right": np.char.add(names, "'"), "score": scores})


def test_drift_opens_and_resolves_at_any_batch_size():
    rng = np.random.default_rng(0)
    events = stream_of(np.append(rng.beta(2, 5, 30_000), rng.beta(3, 5, 40_000)))
    (alert,) = audit(events).to_dict()["alerts"]
    assert alert["kind"] == "score_drift"
    assert 30_000 < alert["opened_at"] < 35_000 < alert["resolved_at"]
    monitor = Monitor()
    for batch in events.to_batches(777):
        monitor.extend(pa.table(batch))
    assert monitor.snapshot().to_dict()["alerts"] == [alert]


def test_scores_that_rise_while_a_stream_is_young_are_no_drift():
    rise = 0.3 * np.minimum(np.arange(80_000) / 24_000, 1)
    assert audit(stream_of(0.7 * np.random.default_rng(0).beta(2, 5, 80_000) + rise)).to_dict()["alerts"] == []


def test_drift_can_be_switched_off():
    events = stream_of(np.repeat([0.1, 0.9], 20_000))
    assert [len(audit(events, disable_rule=off).alerts) for off in ([], ["score-drift"])] == [1, 0]


def test_the_splice_raises_both_alerts_and_unchanged_logs_no_drift(data):
    good, bad = (pyarrow.csv.read_csv(data / "logs" / f"historical_50k{end}.csv.gz") for end in ("", "_no_tf"))
    alerts = audit(pa.concat_tables([good[:200_000], bad[200_000:]]), threshold=0.9).alerts
    assert any(200_000 < alert.opened_at <= 210_000 for alert in alerts if alert.kind == "black_hole")
    assert any(200_000 < alert.opened_at <= 225_000 for alert in alerts if alert.kind == "score_drift")
    for log in sorted((data / "logs").iterdir()):
        found = audit(log)
        assert found.decisions > 2 * REFERENCE_BLOCKS * BLOCK, "too short for drift to be looked for"
        assert [alert.id for alert in found.alerts if alert.kind == "score_drift"] == [], log.name
