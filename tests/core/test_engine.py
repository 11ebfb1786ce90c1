import json
import random

import numpy as np
import pytest
from river.metrics import RollingROCAUC

from er_monitor import InputError, Monitor, audit
from er_monitor.core import array_growth, auc
from er_monitor.core.detector import score_drift
from tests import reference
from tests.helpers import (
    assert_holds,
    chain,
    gold_table,
    links,
    monitor_of,
    random_events,
    random_gold,
    summary_of,
)
from tests.streams import applied, batch_of


@pytest.mark.uncompiled
@pytest.mark.parametrize("seed", range(60))
def test_every_prefix_matches_the_definition(seed):
    rng = random.Random(seed)
    records = rng.choice([4, 12, 40])
    events, gold = random_events(rng, 200, records), random_gold(rng, records)
    options = {
        "sampling": rng.choice(["partial", "entities", "by-record"]),
        "unseen": rng.choice(["singleton", "ignore"]),
        "threshold": rng.choice([0.2, 0.5, 0.8]),
        "window": rng.choice([5, 50]),
    }
    monitor, done = Monitor(gold=gold_table(gold), **options), 0
    while done < len(events):
        step = rng.choice([1, 7, 40])
        monitor.extend(events[done : (done := done + step)])
        assert_holds(monitor.snapshot().to_dict(), reference.summary(events[:done], gold, **options))


@pytest.mark.parametrize("seed", range(8))
def test_summary_and_alert_changes_do_not_depend_on_batch_size(seed):
    rng = random.Random(seed)
    events, gold = random_events(rng, 1500, 150), gold_table(random_gold(rng, 60))
    results = []
    for size in (3, 64, 1500):
        monitor, changes = Monitor(gold=gold, sampling="entities"), []
        for start in range(0, len(events), size):
            changes += monitor.extend(events[start : start + size])
            if size == 64:
                monitor.snapshot()  # looking changes nothing
        results.append((monitor.snapshot().to_dict(), changes))
    assert results[0][1]
    assert results[0] == results[1] == results[2]


@pytest.mark.uncompiled
@pytest.mark.parametrize("seed", range(10))
def test_new_gold_gives_the_overlap_that_it_would_have_from_the_start(seed):
    rng = random.Random(seed)
    events, old, new = random_events(rng, 200, 30), random_gold(rng, 30), random_gold(rng, 40)
    monitor = monitor_of(events[:120], old)
    monitor.set_gold(gold_table(new))
    monitor.extend(events[120:])
    expected = reference.summary(events, new)
    del expected["auc"]  # decisions stay judged as they were when they were made
    assert_holds(monitor.snapshot().to_dict(), expected)


@pytest.mark.uncompiled
@pytest.mark.parametrize("seed", range(3))
def test_events_one_by_one_give_what_a_batch_gives(seed, monkeypatch):
    monkeypatch.setattr(score_drift, "BLOCK", 7)
    rng = random.Random(seed)
    events = random_events(rng, 300, 150, "d" * 30 + "rxa") + chain(500, "c", score=0.9)
    events += chain(400, "d", score=0.1)
    events += [{"left": name, "right": 7, "score": 1.0} for name in ("7", " c1", "c2\N{NO-BREAK SPACE}", "é" * 400, 8)]
    gold = gold_table(random_gold(rng, 100))
    together, singly = Monitor(gold=gold, sampling="entities"), Monitor(gold=gold, sampling="entities")
    changes = together.extend(events)
    assert {change["kind"] for change in changes} == {"black_hole", "score_drift", "lost_matches"}
    for position, event in enumerate(events, 1):
        assert singly.add(**event) == [change for change in changes if change["position"] == position]
    for bad in ({"score": 1.5}, {"score": float("nan")}, {"right": "x" * 2000}, {"right": "\ud800"}):
        with pytest.raises(InputError):
            singly.add(**{"left": "a", "right": "b"} | bad)
    assert singly.snapshot().to_dict() | {"notices": []} == together.snapshot().to_dict() | {"notices": []}


def test_figure_4_of_michelson_and_macskassy():
    #   A - X          A - X
    #       |          |
    #   Y - B          Y   B
    merged = summary_of(links("A-X", score=0.9) + links("B-Y", score=0.8) + links("B-X", score=0.6), "A,X B,Y")
    observed = {"pair_precision": 1 / 3, "pair_recall": 1.0, "bcubed_precision": 0.5, "bcubed_f1": 2 / 3}
    assert_holds(merged, {"ec": {"2": 1}, "ed": {"1": 2}, "observed": observed, "auc": {"overall": 1.0}})
    assert merged["ec_purity"] == [{"ec": 2, "purity": 0.5, "clusters": 1}]
    assert_holds(summary_of(links("A-X A-Y"), "A,X B,Y"), {"ec": {"1": 1, "2": 1}, "ed": {"1": 1, "2": 1}})


def test_the_real_logs_give_the_expected_summaries(data):
    runs = json.loads((data / "expected.json").read_text())["replay"]
    assert sum(map(len, runs.values())) == 11
    for log, thresholds in runs.items():
        gold = data / "labels" / f"{log.removesuffix('_no_tf')}.csv.gz"
        for threshold, expected in thresholds.items():
            found = audit(data / "logs" / f"{log}.csv.gz", gold=gold, threshold=float(threshold))
            assert_holds(found.to_dict(), expected, f"{log} at {threshold}")


def test_a_loose_threshold_chains_true_pairs():
    gold = " ".join(f"a{n},b{n}" for n in range(50))
    events = links(gold.replace(",", "-"), score=0.99) + links(
        " ".join(f"b{n}-a{n + 1}" for n in range(49)), score=0.55
    )
    assert_holds(
        summary_of(events, gold),
        {"ec": {"50": 1}, "ed": {"1": 50}, "observed": {"pair_precision": 50 / 4950}},
    )
    assert summary_of(events, gold, threshold=0.9)["ec"] == {"1": 50}


@pytest.mark.parametrize(("made", "ec"), [("a-b b-c c-d", {"1": 2}), ("a-b b-c c-d a-d", {"2": 1})])
def test_a_rejection_splits_only_when_no_other_path_is_left(made, ec):
    assert summary_of(links(made) + links("b-c", match=False), "a,b c,d")["ec"] == ec


def test_blocking_misses_count_against_recall():
    expected = {"observed": {"pair_recall": 0.5}, "ed": {"1": 1, "2": 1}, "gold": {"unseen": 2}}
    assert_holds(summary_of(links("a-b"), "a,b c,d"), expected)


@pytest.mark.parametrize(("sampling", "judged", "overall"), [("partial", 1, None), ("entities", 2, 1.0)])
def test_sampling_decides_what_is_judged(sampling, judged, overall):
    now = monitor_of(links("a-b", score=0.9) + links("a-x y-z", score=0.6), "a,b", sampling=sampling).snapshot()
    assert (now.curves.judged, now.to_dict()["auc"]["overall"]) == (judged, overall)


def scored_by(labels, scores):
    events = [{"left": "a", "right": "b" if true else "x", "score": s} for true, s in zip(labels, scores, strict=True)]
    return summary_of(events, "a,b x", window=200)["auc"]


def test_auc_counts_ties_half_and_tells_close_scores_apart():
    assert scored_by([0, 1, 1], [0.5, 0.9, 0.5])["overall"] == 0.75
    assert scored_by([0, 1, 0, 1], [0.96, 0.99, 0.95, 0.98])["overall"] == 1.0
    assert scored_by([0, 1], [0.9999999999999998, 0.9999999999999999])["overall"] == 1.0


def test_rolling_auc_agrees_with_river_on_untied_scores():
    rng, theirs = random.Random(0), RollingROCAUC(window_size=200)
    labels = [rng.random() < 0.4 for _ in range(700)]
    scores = [0.3 * true + 0.7 * rng.random() for true in labels]
    for true, score in zip(labels, scores, strict=True):
        theirs.update(true, score)
    assert scored_by(labels, scores)["rolling"] == pytest.approx(theirs.get())


def test_pooling_bounds_the_scores_that_are_kept(monkeypatch):
    monkeypatch.setattr(auc, "DISTINCT_SCORES", 1000)
    rng, judged = np.random.default_rng(0), auc.JudgedScores(100)
    verdicts = rng.choice([-1.0, 1.0], 20_500)
    scores = rng.normal(verdicts / 2)
    judged.add(scores, verdicts)
    assert len(judged.curves().overall.scores) < 2000
    assert judged.curves().overall.auc() == pytest.approx(auc.ScoreWeights.of(scores, verdicts).auc(), abs=0.002)


@pytest.mark.uncompiled
def test_ids_are_opaque():
    ids = [
        123,
        "123",
        " 123 ",
        "007",
        "7",
        "NA",
        "null",
        9007199254740993,
        9007199254740992,
        "é" * 9,
        "é" * 8,
    ]
    assert summary_of([{"left": name} for name in ids])["records"] == 9


def test_without_gold_nothing_is_claimed():
    nothing = {"gold": None, "observed": None, "estimated": None, "ec": {}, "ed": {}, "ec_purity": []}
    assert_holds(summary_of(links("a-b", score=0.9)), nothing | {"auc": {"overall": None, "rolling": None}})


def test_an_invalid_event_keeps_its_whole_batch_out():
    monitor = Monitor()
    with pytest.raises(InputError, match="event 2: right is missing"):
        monitor.extend([{"left": "a", "right": "b"}, {"left": "c", "score": 0.9}])
    assert monitor.snapshot().position == 0


def test_the_engine_refuses_past_its_limit(monkeypatch):
    monkeypatch.setattr(array_growth, "MAX_ENTRIES", 100)
    with pytest.raises(InputError, match="at most 100 distinct records"):
        monitor_of(chain(200))
    monitor = applied(chain(30))
    monitor.check_capacity(batch_of(chain(30, "fits")))
    with pytest.raises(InputError, match="at most 100 distinct records"):
        monitor.check_capacity(batch_of(chain(80, "more")))
    assert monitor.graph.ids.count == 30


def test_rescoring_the_same_pairs_stores_nothing_new():
    monitor = monitor_of([event for n in range(10) for event in chain(50, score=n % 2)])
    assert len(monitor._run.view.pairs().since) == 49
