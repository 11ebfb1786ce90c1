"""The black-hole rules: held to their stateless definition, and then to what they are for."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.detection_scores import Run
from benchmarks.detection_streams import cluster_table, simulated
from er_monitor.analysis.explanation.cluster_lookup import members_of
from er_monitor.core.checkpoint import restore, save
from er_monitor.core.detector import storm_limit
from er_monitor.core.detector.black_hole_reasons import SIGNS, names_of
from er_monitor.core.detector.suspect_answers import ClusterCheck, suspect_answers
from er_monitor.core.detector.suspects import TIERS
from er_monitor.core.id_erasure import erase, replacement_ids
from er_monitor.core.threshold_sweep import ThresholdSweep
from er_monitor.core.view import View
from er_monitor.model import Batch, EntityBound, EntityBounds, FieldDigests, KeptApart
from er_monitor.options import RULES
from er_monitor.outputs.pages import summary_page
from tests import reference_rules
from tests.helpers import chain, clique, links, random_gold
from tests.streams import applied, batch_of, gold_of, restless_events, star, values_of


def pairs(count, name="p"):
    return [{"left": f"{name}{n}a", "right": f"{name}{n}b"} for n in range(count)]


def table(sizes, name="t"):
    return [{"record": f"{name}{c}/{n}", "cluster": f"{name}{c}"} for c, size in enumerate(sizes) for n in range(size)]


def alerts_by_members(monitor):
    """The rules that each open alert cites."""
    view, cases = View(monitor), monitor.black_holes.cases
    records = view.live_records()
    return {
        frozenset(view.names(records[view.cluster_of(records) == cluster]).to_pylist()): set(names_of(case.told))
        for cluster, case in cases.items()
    }


def random_rulings(rng, monitor, events):
    """Apply pairs to keep apart and answers about suspects. Return them as the reference takes them."""
    linked = [(event["left"], event["right"]) for event in events if "right" in event]
    apart = rng.sample(linked, 3) + [(rng.choice(linked)[0], rng.choice(linked)[1]) for _ in range(30)]
    monitor.apply(KeptApart(*zip(*apart, strict=True)))
    view, checks, answers, several, one = View(monitor), [], [], [], []
    for suspect in monitor.snapshot().suspects[:4]:
        check = ClusterCheck(tuple(rng.sample(sorted(members_of(view, suspect.record).to_pylist()), 3)), suspect.size)
        checks.append(check)
        answers += [(*pair, word) for word in [rng.choice(["yes", "no"])] for pair in check.pairs()]
        one += [(set(check.members), check.size)] if answers[-1][2] == "yes" else []
        several += [set(check.members)] if answers[-1][2] == "no" else []
    monitor.apply(suspect_answers(checks, answers, from_sheets=True))
    return apart, several, one


def check_stream(seed):
    """Hold a random stream to the reference at many positions, and count what it showed."""
    rng, shown = random.Random(seed), Counter()
    events, gold = restless_events(rng, 900, rng.choice([260, 900])), random_gold(rng, rng.choice([1, 200]))
    declared = rng.choice([{}, {}, {"max_size": 15}, {"one_per_entity": ["ssn"], "duplicate_free": ["A"]}])
    disabled = rng.sample(RULES, rng.choice([0, 0, 1]))
    monitor, done = applied(gold_of(gold), sampling="entities", disable_rule=disabled, **declared), 0
    by_people = ()
    while done < len(events):
        monitor.apply(batch_of(events[done : (done := done + rng.choice([1, 20, 90]))]))
        if rng.random() < 0.2:
            monitor = restore(save(monitor), monitor.settings)
        if rng.random() < 0.15:
            by_people = random_rulings(rng, monitor, events)
        must, may = reference_rules.suspects(events[:done], gold, monitor.settings, *by_people)
        found, now = alerts_by_members(monitor), monitor.snapshot()
        assert found == {members: may.get(members) for members in found}
        assert sorted(alert.size for alert in now.black_holes) == sorted(map(len, found))
        scores = dict(reference_rules.ranked(events[:done]))
        listed = [(each, members) for each in now.suspects for members in scores if each.record in members]
        assert sorted(each.size for each, _ in listed) == sorted(map(len, scores))
        assert [each.alert is not None for each, _ in listed] == [members in found for _, members in listed]
        order = [(TIERS[each.state], -scores[members]) for each, members in listed]
        assert order == sorted(order)
        waiting = must.keys() - found.keys()
        assert now.unlisted_suspects == len(waiting)
        assert len(View(monitor).suspects()) == len(must)
        assert not any(monitor.black_holes.storm.has_room(storm_limit.size_class(len(members))) for members in waiting)
        shown.update([*(rule for rules in found.values() for rule in rules), *["storm"] * len(waiting)])
    return shown


def test_the_open_alerts_at_any_position_are_those_of_the_stateless_rules(monkeypatch):
    monkeypatch.setattr(storm_limit, "PER_SIZE_CLASS", 3)
    shown = sum(map(check_stream, range(40)), Counter())
    assert shown.keys() == SIGNS.keys() | {"storm"}


@pytest.mark.uncompiled
def test_one_such_stream_with_room_for_every_alert():
    assert "storm" not in check_stream(2)


@pytest.mark.parametrize("seed", range(6))
def test_each_threshold_of_a_sweep_has_the_black_holes_of_a_replay(seed):
    rng = random.Random(seed)
    entries = gold_of(random_gold(rng, 100)), restless_events(rng, 700, 900)
    limits = {"one_per_entity": ["ssn"], "duplicate_free": ["A"]} if seed % 2 else {}
    sweep, counts = ThresholdSweep(View(applied(*entries, **limits))), []
    for threshold in (0.9, 0.7, 0.5, 0.2):
        sweep.lower_threshold(threshold)
        counts.append(len(View(applied(*entries, threshold=threshold, **limits)).suspects()))
        assert sweep.black_holes() == counts[-1]
    assert any(counts)


def test_suspects_that_a_storm_left_out_are_named_as_room_frees():
    monitor = applied(pairs(20_000), [event for n in range(430) for event in star(12, f"hub{n}", f"s{n}/")])
    for waiting in (230, 30, 0):
        now = monitor.snapshot()
        assert (len(now.black_holes), now.unlisted_suspects) == (200 if waiting else 30, waiting)
        monitor.apply(batch_of([{"op": "delete", "left": alert.member} for alert in now.black_holes]))
    assert monitor.snapshot().black_holes == []


def test_a_falling_norm_opens_an_alert_with_no_event_on_its_cluster():
    large = [event for n in range(10) for event in clique(12, f"c{n}/")]
    monitor = applied(large, star(30, "hub"))
    assert monitor.snapshot().alerts == ()
    monitor.apply(batch_of(pairs(2000)))
    for each in (monitor, applied(pairs(2000), large, star(30, "hub"))):
        assert [(alert.member, alert.size) for alert in each.snapshot().black_holes] == [("hub", 31)]


def test_a_hub_that_is_deleted_again_and_again_keeps_no_pair_in_its_list():
    turns = [event for n in range(50) for event in (*star(20, "hub", f"{n}/"), {"op": "delete", "left": "hub"})]
    graph = applied(turns).graph
    assert graph.state.records[graph.ids.number("hub")]["first_pair"] == -1


@pytest.mark.parametrize(
    ("events", "rule", "reason"),
    [
        (chain(40), "never-compared", "never compared with each other"),
        (table([40]), "far-off-tail", "20.0 times the usual size"),
        (clique(40, "g"), "known-foreign", "38 of its records belong to none of the gold entities"),
        (clique(5, "e"), "many-entities", "at least 5 entities"),
    ],
)
def test_each_rule_gives_its_reason_and_can_be_switched_off(events, rule, reason):
    gold = gold_of({"g0": "g", "g1": "g"} | {f"e{n}": str(n) for n in range(5)})
    (alert,) = applied(gold, events, sampling="entities").snapshot().black_holes
    assert reason in "; ".join(alert.reasons)
    assert applied(gold, events, sampling="entities", disable_rule=[rule]).snapshot().alerts == ()


def test_gold_clears_a_chain_that_it_shows_to_be_one_entity():
    assert applied(gold_of({f"r{n}": "e" for n in range(40)}), chain(40)).snapshot().alerts == ()


def test_widespread_over_merging_is_caught_by_the_dense_norm_and_is_one_finding():
    def blocks(name):
        near = [(a, b) for b in range(16) for a in range(b)[-3:]]
        return [{"left": f"{name}/{a}", "right": f"{name}/{b}", "match": b - a < 3} for a, b in near]

    events = pairs(150) + [event for n in range(40) for event in blocks(n)]
    now = applied(events).snapshot()
    assert len(now.black_holes) == 40
    assert "the matcher itself rejected 13 of the 42 pairs" in now.black_holes[0].reasons[-1]
    assert (now.over_merging.suspects, now.over_merging.records) == (40, 640)
    assert applied(events, disable_rule=["contradicted"]).snapshot().black_holes == []
    assert applied(pairs(150), blocks(0)).snapshot().over_merging is None


@pytest.mark.parametrize(("exponent", "compared"), [(2.2, 500), (2.2, 20), (2.2, 5), (5.0, 1)])
def test_planted_black_holes_are_caught_among_true_giants(exponent, compared):
    score = Run(*simulated(1, exponent, compared, entities=5000 if exponent < 3 else 20_000), 0.5).ours()
    assert len(score.ec_at_opening) == score.holes > 0
    assert score.standing_false_alarms == 0


@pytest.mark.parametrize("kind", ["best_match_only", "cluster_table"])
def test_a_heavy_tail_that_cannot_be_judged_is_listed_and_only_what_is_far_off_it_alerts(kind):
    events, _ = simulated(1, 2.2, 1, entities=6000)
    monitor = applied(Batch(cluster_table(events, 0.5) if kind == "cluster_table" else events))
    now = monitor.snapshot()
    assert now.black_holes == []
    assert (now.large_clusters.kind, now.large_clusters.largest[0].size) == (kind, now.largest_cluster)
    assert summary_page.tone(now) == "warn" and "cannot be judged" in summary_page.headline(now)
    size = 10 * now.largest_cluster
    monitor.apply(batch_of(table([size]) if kind == "cluster_table" else chain(size)))
    assert [alert.size for alert in monitor.snapshot().black_holes] == [size]


def test_gold_and_declared_limits_still_alert_on_a_tables_heavy_tail():
    sizes = np.minimum(np.random.default_rng(0).zipf(2.0, 1500), 300).tolist()
    largest = f"t{np.argmax(sizes)}"
    assert applied(table(sizes)).snapshot().black_holes == []
    gold = gold_of({f"{largest}/{n}": str(n) for n in range(5)})
    assert [alert.status for alert in applied(gold, table(sizes)).snapshot().black_holes] == ["confirmed"]
    values = values_of({f"{largest}/0": 1, f"{largest}/1": 2})
    assert len(applied(values, table(sizes), one_per_entity=["ssn"]).snapshot().black_holes) == 1


@pytest.mark.uncompiled
def test_a_declared_limit_alerts_at_the_very_merge_and_ends_with_its_retraction():
    monitor = applied(values_of({"a": 1, "b": 1, "c": 0, "d": 2}), links("a-b b-c"), one_per_entity=["SSN"])
    (opened,) = monitor.apply(batch_of(links("x-y c-d y-z")))
    assert opened.position == 4
    assert opened.alert.reasons == ("it holds 2 distinct values of 'ssn', over the declared limit of 1",)
    assert [change.what for change in monitor.apply(batch_of(links("c-d", match=False)))] == ["resolved"]


@pytest.mark.uncompiled
def test_a_delete_forgets_a_value_from_an_event_but_not_one_from_the_table():
    again = [{"op": "delete", "left": "a"}, *links("a-b")]
    assert applied(values_of({"a": 1, "b": 2}), again, one_per_entity=["ssn"]).snapshot().black_holes
    monitor = applied(values_of({"b": 2}), links("a-b", ssn=1), one_per_entity=["ssn"])
    assert [change.what for change in monitor.apply(batch_of(again))] == ["resolved"]


@pytest.mark.parametrize("free", ["A", "*"])
def test_a_source_that_only_the_table_gives_is_a_limit_across_a_restart(free):
    column = pa.StructArray.from_arrays([pa.array([7, 0, 8], pa.uint64())], ["source:A"])
    monitor = applied(FieldDigests(pa.array(list("abc")), column), links("a-b"), duplicate_free=[free])
    (opened,) = restore(save(monitor), monitor.settings).apply(batch_of(links("b-c")))
    assert "two or more records of 'A'" in opened.alert.reasons[0]


@pytest.mark.uncompiled
def test_answers_confirm_a_cluster_for_as_long_as_it_holds_their_records():
    monitor = applied(chain(7))
    findings = EntityBounds(
        (EntityBound(("r0", "r1"), 4, "too few"), EntityBound(("r0", "r6"), 5, "answers show five"))
    )
    (opened,) = monitor.apply(findings)
    assert (opened.alert.status, opened.alert.reasons) == ("confirmed", ("answers show five",))
    monitor = restore(save(monitor), monitor.settings)
    assert [change.what for change in monitor.apply(batch_of(links("r5-r6", match=False)))] == ["resolved"]
    assert [change.what for change in monitor.apply(batch_of(links("r6-r0")))] == ["reopened"]
    assert applied(chain(7), findings, disable_rule=["many-entities"]).snapshot().alerts == ()


def test_a_resolved_alert_keeps_its_true_peak_and_its_reason_agrees():
    monitor = applied(pairs(300), star(205, "hub", "s"))
    peak = monitor.snapshot().largest_cluster
    monitor.apply(batch_of([{"op": "delete", "left": "hub"}]))
    (alert,) = monitor.snapshot().alerts
    assert not alert.is_open and alert.size == peak
    assert alert.reasons[0].startswith(f"it holds {peak} records, {peak / 2:.1f} times")


def test_the_peak_is_kept_when_a_cluster_shrinks_one_record_at_a_time():
    links = star(205, "hub", "s")
    monitor = applied(pairs(300), links)
    peak = monitor.snapshot().largest_cluster
    monitor.apply(batch_of([link | {"match": False} for link in links]))
    (alert,) = monitor.snapshot().alerts
    assert (alert.is_open, alert.size) == (False, peak)


def test_every_open_alert_has_the_size_that_its_reason_gives():
    monitor = applied(pairs(3000), [event for n in range(30) for event in star(100 + n, f"hub{n}", f"s{n}/")])
    holes = monitor.snapshot().black_holes
    assert len(holes) == 30 and all(hole.reasons[0].startswith(f"it holds {hole.size} records") for hole in holes)


def test_an_erased_id_leaves_the_path_that_an_alert_names():
    monitor = applied(KeptApart(("a", "a"), ("c", "gone")), links("a-gone gone-c"))
    new_ids = replacement_ids(monitor, ["gone"])
    monitor.apply(batch_of([{"op": "delete", "left": "gone"}]))
    erased = erase(save(monitor), new_ids)
    assert "'gone'" not in repr([erased.facts, erased.tables["alerts"].to_pylist()])
    restored = restore(erased, monitor.settings)
    restored.apply(batch_of(links("a-c")))
    assert restored.snapshot().black_holes[0].reasons[0].endswith("by a direct link")
