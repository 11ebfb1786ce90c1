import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from er_monitor import Monitor, audit
from er_monitor.core.checkpoint import save
from er_monitor.core.detector import match_rate, series_names
from er_monitor.errors import NotFound
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import Acknowledgement, Batch
from er_monitor.options import Settings
from tests import reference_match_rate as reference
from tests.arrivals import DAY, START, Arrivals, on_day, rejecting
from tests.core.test_checkpoint import restarted, started
from tests.helpers import random_events


def batch(events):
    context = ReadContext()
    return to_batch(JsonLinesParser(LOGS, context).parse_each(enumerate(events), str), context)


def lost(changes):
    return [(change.position, change.what) for change in changes if change.alert.kind == "lost_matches"]


def alerts_of(events, **settings):
    alerts = started(Settings(**settings), batch(events)).snapshot().alerts
    return [alert for alert in alerts if alert.kind == "lost_matches"]


def without(events, *keys):
    return [{key: value for key, value in event.items() if key not in keys} for event in events]


def in_pieces(events, rng):
    """Apply events in batches of random size, with a restart from a checkpoint after some."""
    engine, whole, changes, done = started(Settings()), batch(events).events, [], 0
    while done < len(whole):
        changes += engine.apply(Batch(whole[done : (done := done + rng.choice([1, 17, 400]))]))
        if rng.random() < 0.3:
            engine = restarted(save(engine), Settings())
    return engine, changes


def eventful(rng):
    """Healthy and broken stretches, with deletes, repairs and pairs that are scored again between them."""
    pipeline = Arrivals(rng.random())
    events = pipeline.take(250)
    for _ in range(2):
        where = rng.choice([{}, {"rule": "x"}, {"segment": "north"}, {"source": "a"}])
        events += pipeline.take(rng.choice([30, 250]), rejecting(**where))
        events += [event | {"score": rng.random()} for event in rng.sample(events, 20) if "score" in event]
        events += [{"op": "delete", "left": record} for record in rng.sample(pipeline.records, 20)]
        events += pipeline.take(300)
    return events + pipeline.take(250, rejecting())


@pytest.mark.uncompiled
@pytest.mark.parametrize("seed", range(10))
def test_the_overall_rate_is_merges_over_new_records(seed):
    rng = random.Random(seed)
    events = random_events(rng, 300, 60)
    assert in_pieces(events, rng)[0].snapshot().match_rate.overall == pytest.approx(reference.overall(events))


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.uncompiled), *range(1, 8)])
def test_the_alert_follows_its_definition_through_batches_and_restarts(seed, monkeypatch):
    monkeypatch.setitem(match_rate.CONSTANTS, "block_records", 25)
    rng = random.Random(seed)
    events = eventful(rng)
    engine, changes = in_pieces(events, rng)
    expected, norm = reference.alert_changes(events, match_rate.CONSTANTS)
    assert expected
    assert lost(changes) == expected
    assert engine.snapshot().match_rate.expected == pytest.approx(norm)


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize(("seed", "sorted_days"), [(0, [3]), (1, [3]), (2, range(16))])
def test_batches_and_restarts_change_nothing_in_daily_lumps(seed, sorted_days, dated):
    rng, pipeline, events = random.Random(seed), Arrivals(seed), []
    for day in range(16):
        rows = pipeline.take(400, rejecting(rule="x") if day in (6, 7) else rejecting(rule="none"))
        rng.shuffle(rows)
        rows = sorted(rows, key=lambda row: row.get("rule", "")) if day in sorted_days else rows
        events += on_day(rows, day) if dated else rows
    whole = started(Settings())
    expected = whole.apply(batch(events))
    engine, changes = in_pieces(events, rng)
    assert [what for _, what in lost(changes)] == ["opened", "resolved"]
    assert changes == expected
    assert engine.snapshot().match_rate == whole.snapshot().match_rate


def test_events_added_one_by_one_open_the_alert_at_the_same_event():
    pipeline = Arrivals()
    events = without(
        pipeline.take(600) + pipeline.take(300, rejecting()), "rule", "segment", "gamma_name", "gamma_city"
    )
    changes, singly = Monitor().extend(events), Monitor()
    assert "lost_matches" in {change["kind"] for change in changes}
    for position, event in enumerate(events, 1):
        assert singly.add(**event) == [change for change in changes if change["position"] == position]


def spoiling(level):
    return lambda event: event | {"gamma_name": level, "score": event["score"] * 0.4}


@pytest.mark.parametrize(
    ("how", "cause", "words"),
    [
        ({"spoil": rejecting()}, ("scores", None), "the scores are lower: 0% of the compared pairs are accepted"),
        ({"spoil": lambda event: None}, ("candidates", None), "fewer candidates: 0.0, down from 3.0"),
        ({"spoil": lambda event: event["rule"] != "y" and event}, ("rule", "y"), "the rule 'y' has stopped"),
        ({"spoil": rejecting(segment="south")}, ("segment", "south"), "the segment 'south' matches less"),
        ({"spoil": rejecting(source="b")}, ("source", "b"), "the source 'b' matches less"),
        ({"spoil": spoiling(0)}, ("field", "name"), "the field 'name' agrees less often"),
        ({"spoil": spoiling(-1)}, ("field", "name"), "the field 'name' is now often empty"),
        ({"source": "c", "strangers": True}, ("source", "c"), "the source 'c' is new, and few of its records match"),
    ],
)
def test_the_alert_names_what_broke_and_lasts_until_it_is_mended(how, cause, words):
    pipeline = Arrivals()
    healthy = pipeline.take(1500)
    broken = healthy + pipeline.take(3000, **how)
    (alert,) = alerts_of(broken)
    assert alert.is_open
    assert len(healthy) - 400 < alert.since <= len(healthy) + 400
    assert (alert.causes[0].kind, alert.causes[0].name) == cause
    assert words in alert.reasons[1]
    assert [each.is_open for each in alerts_of(broken + pipeline.take(1000))] == [False]


def test_it_needs_no_scores_and_gives_a_date():
    pipeline, events = Arrivals(), []
    for day in range(9):
        events += on_day(pipeline.take(300, rejecting() if day == 8 else rejecting(rule="none")), day)
    links = [
        event if event.get("score", 0) > 0.5 else {"left": event["left"], "time": event["time"]} for event in events
    ]
    (alert,) = alerts_of([*without(links, "score"), {"left": "next", "time": START + 9 * DAY}])
    assert alert.since_time == START + 8 * DAY
    assert "since 2026-01-09:" in alert.reasons[0]


@pytest.mark.parametrize("share", [0.05, 0.11, 0.2, 0.5])
def test_chance_seldom_raises_an_alert_however_few_records_match(share):
    names, alerted = np.arange(30_000).astype(str), 0
    pairs = pa.table({"left": names, "right": np.char.add(names, "'")})
    for seed in range(12):
        accepted = np.random.default_rng(seed).random(len(names)) < share
        changes = Monitor().extend(pairs.append_column("match", [accepted]))
        alerted += any(change["kind"] == "lost_matches" for change in changes)
    assert alerted <= 1


def test_a_slow_decline_does_not_become_the_norm():
    pipeline = Arrivals()
    events = pipeline.take(3000)
    for step in range(60):
        events += pipeline.take(100, lambda e, share=step / 80: rejecting()(e) if pipeline.rng.random() < share else e)
    assert alerts_of(events)[-1].is_open


@pytest.mark.parametrize("seed", range(4))
def test_repairs_deletes_and_scoring_again_are_no_loss_and_no_drift(seed):
    pipeline = Arrivals(seed)
    first = pipeline.take(4000)
    links = [event for event in first if event.get("score", 0) > 0.5]
    events = first + first + pipeline.take(500) + [event | {"score": 0.0} for event in links] + pipeline.take(500)
    events += links + pipeline.take(500) + [{"op": "delete", "left": record} for record in pipeline.records[:3000]]
    alerts = started(Settings(), batch(events + pipeline.take(1000))).snapshot().alerts
    assert [alert.reasons for alert in alerts if alert.kind == "lost_matches"] == []
    before_relinking = started(Settings(), batch(events[: events.index(links[0], 2 * len(first))])).snapshot()
    assert "score_drift" not in {alert.kind for alert in before_relinking.alerts}


def test_an_acknowledgement_makes_the_new_rate_the_norm_and_can_be_undone():
    pipeline, half = Arrivals(), rejecting(segment="south")
    engine = started(Settings(), batch(pipeline.take(1000) + pipeline.take(600, half)))
    (alert,) = engine.snapshot().lost_matches
    assert [each.what for each in engine.apply(Acknowledgement("", alert=alert.id))] == ["acknowledged"]
    assert engine.apply(Acknowledgement("", alert=alert.id)) == []
    assert lost(engine.apply(batch(pipeline.take(2000, half)))) == []
    assert not engine.snapshot().lost_matches
    assert engine.snapshot().match_rate.expected == pytest.approx(0.3, abs=0.06)

    undone = restarted(save(engine), Settings())
    undone.apply(Acknowledgement("", alert=alert.id, withdrawn=True))
    assert lost(undone.apply(batch(pipeline.take(500, half)))) == []
    assert [each.id for each in undone.snapshot().lost_matches] == [alert.id]
    assert [what for _, what in lost(undone.apply(batch(pipeline.take(1000))))] == ["resolved"]

    assert [what for _, what in lost(engine.apply(batch(pipeline.take(800, rejecting()))))] == ["opened"]
    with pytest.raises(NotFound, match="no open alert"):
        engine.check(Acknowledgement("", alert=alert.id, withdrawn=True))


@pytest.mark.parametrize("broken", [False, True])
def test_a_checkpoint_with_no_match_rate_learns_the_norm_from_its_pairs(broken):
    pipeline = Arrivals()
    checkpoint = save(started(Settings(), batch(pipeline.take(1000) + pipeline.take(500 * broken, rejecting()))))
    facts = {key: value for key, value in checkpoint.facts.items() if key != "lost_matches"}
    old = replace(checkpoint, facts=facts | {"cases": []}, tables=checkpoint.tables | {"alerts": pa.table({})})
    engine = restarted(old, Settings())
    assert engine.snapshot().match_rate.expected == pytest.approx(0.6, abs=0.08)
    assert bool(engine.snapshot().lost_matches) == broken
    engine.apply(batch(pipeline.take(300, rejecting())))
    assert engine.snapshot().lost_matches


def test_a_stricter_threshold_at_a_restart_is_no_loss():
    pipeline, strict = Arrivals(), Settings(threshold=0.85)
    engine = restarted(save(started(Settings(), batch(pipeline.take(1000)))), strict)
    assert lost(engine.apply(batch(pipeline.take(1500)))) == []


def test_the_number_of_series_is_bounded():
    events = [{"left": f"s{n}:a", "right": f"s{n}:b", "rule": str(n), "segment": str(n)} for n in range(500)]
    engine = started(Settings(), batch(events))
    assert len(engine.lost_matches.tracker.names.names) == 2 + 3 * series_names.MOST_OF_A_KIND


@pytest.mark.parametrize(
    ("columns", "options", "alerts"),
    [
        (("left", "right", "score"), {}, 1),
        (("left", "right", "score"), {"row_order": "none"}, 0),
        (("left", "right", "score"), {"disable_rule": ["lost-matches"]}, 0),
        (("unique_id_l", "unique_id_r", "match_probability"), {}, 0),
        (("unique_id_l", "unique_id_r", "match_probability"), {"row_order": "arrival"}, 1),
        (("unique_id_l", "unique_id_r", "match_probability", "time"), {}, 1),
    ],
)
def test_row_order_defaults_to_none_for_a_batch_tool_with_no_times(columns, options, alerts):
    pipeline = Arrivals()
    events = pipeline.take(1000)[1:] + pipeline.take(500, rejecting())
    rows = [(event["left"], event["right"], event["score"], START + at) for at, event in enumerate(events)]
    table = pa.table(dict(zip(columns, zip(*rows, strict=True), strict=False)))
    found = audit(table, **options)
    assert len(found.lost_matches) == alerts
    assert found.match_rate.overall == pytest.approx(0.4, abs=0.03)
    assert (found.match_rate.expected is None) == (not alerts)


def test_an_initial_table_sorted_by_size_is_no_fall():
    sizes = [5] * 300 + [1] * 1500
    rows = [{"record": f"{n}/{m}", "cluster": str(n)} for n, size in enumerate(sizes) for m in range(size)]
    assert not Monitor(initial=pa.Table.from_pylist(rows)).snapshot().lost_matches
    assert audit(pa.Table.from_pylist(rows), row_order="arrival").lost_matches
