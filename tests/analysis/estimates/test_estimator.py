import random

import pyarrow as pa
import pytest

from benchmarks.estimates import Run, trial
from er_monitor.analysis.estimates.estimator import change_bounds, disagreement, estimate, plain_ratio
from er_monitor.analysis.measures.gold_overlap import LabelledRecords
from er_monitor.core.snapshot import MEASURES
from tests import reference
from tests.helpers import (
    assert_holds,
    chain,
    clique,
    gold_table,
    monitor_of,
    random_events,
    random_gold,
    summary_of,
)


def population(seed, entities=600):
    """Entities of 1 to 6 records; some are split, and some are merged with the next."""
    rng, events, gold = random.Random(seed), [], {}
    for entity in range(entities):
        size = rng.randint(1, 6)
        gold |= {f"e{entity}/{n}": f"e{entity}" for n in range(size)}
        events += [
            {"left": f"e{entity}/0"},
            *(link | {"match": rng.random() < 0.9} for link in chain(size, f"e{entity}/")),
        ]
        if entity and rng.random() < 0.15:
            events.append({"left": f"e{entity}/0", "right": f"e{entity - 1}/0"})
    return events, gold


def only(gold, entities):
    return {record: entity for record, entity in gold.items() if entity in entities}


@pytest.mark.parametrize("sampling", ["entities", "by-record"])
def test_gold_on_every_record_gives_the_exact_values(sampling):
    events, gold = population(0, 50)
    found = summary_of(events, gold | {"never seen": "e1"}, sampling=sampling)
    assert_holds(
        found["estimated"],
        {name: dict.fromkeys(("value", "low", "high"), x) for name, x in found["observed"].items() if name in MEASURES},
    )


@pytest.mark.parametrize("sampling", ["entities", "by-record"])
def test_intervals_hold_the_truth(sampling):
    events, gold = population(1)
    monitor, rng = monitor_of(events, gold, sampling=sampling), random.Random(0)
    truth, held, errors, widths = monitor.snapshot().gold.observed, [], [], []
    for _ in range(30):
        pool = sorted(set(gold.values())) if sampling == "entities" else list(gold.values())
        monitor.set_gold(gold_table(only(gold, set(rng.sample(pool, 80)))))
        estimated = monitor.snapshot().estimated
        assert all(0 <= each["low"] <= each["value"] <= each["high"] <= 1 for each in estimated.values())
        held += [estimated[name]["low"] <= truth[name] <= estimated[name]["high"] for name in truth]
        widths.append(estimated["pair_precision"]["high"] - estimated["pair_precision"]["low"])
        errors.append(estimated["pair_precision"]["value"] - truth["pair_precision"])
    assert sum(held) >= 0.9 * len(held)
    assert abs(sum(errors) / len(errors)) < 0.025
    spread = (sum(error**2 for error in errors) / len(errors)) ** 0.5
    assert spread < 0.06
    assert sum(widths) / len(widths) < 8 * spread  # an interval from 0 to 1 would hold the truth too


def test_given_weights_replace_those_of_the_sampling():
    events, gold = population(2)
    gold = only(gold, {f"e{n}" for n in range(0, 600, 10)})
    weights = [7 / list(gold.values()).count(entity) for entity in gold.values()]
    weighted = monitor_of(events, sampling="entities")
    weighted.set_gold(gold_table(gold).append_column("weight", pa.array(weights)))
    by_record = summary_of(events, gold, sampling="by-record")["estimated"]
    assert weighted.snapshot().estimated["pair_f1"]["value"] == pytest.approx(by_record["pair_f1"]["value"], abs=1e-6)


def test_a_flawless_sample_leaves_room_and_an_untouched_giant_leaves_more():
    events = [link for n in range(500) for link in clique(3, f"e{n}/")]
    gold = {f"e{n}/{k}": f"e{n}" for n in range(20) for k in range(3)}
    calm, giant = (
        summary_of(log, gold, sampling="entities")["estimated"]["pair_precision"]
        for log in (events, events + chain(30))
    )
    assert calm["low"] < calm["high"] == pytest.approx(1)
    assert giant["low"] < 0.8 < calm["low"]


@pytest.mark.parametrize("seed", range(30))
def test_estimates_are_sane_on_any_stream(seed):
    rng = random.Random(seed)
    gold = dict(list(random_gold(rng, 30).items())[: rng.choice([1, 3, 30])])
    found = summary_of(
        random_events(rng, rng.choice([1, 5, 80]), 30), gold, sampling=rng.choice(["entities", "by-record"])
    )
    assert set(found["estimated"]) == set(reference.accuracy({}, {}))
    if found["gold"]["records"] > found["gold"]["unseen"]:
        assert found["estimated"]["bcubed_precision"]["value"] > 0
    for each in found["estimated"].values():
        assert set(each.values()) == {None} or 0 <= each["low"] <= each["value"] <= each["high"] <= 1


def estimate_of(events, gold, sampling="entities"):
    view = monitor_of(events, gold, sampling=sampling)._run.view
    return estimate(LabelledRecords.of(view), view.snapshot().sizes, sampling)


def triples(count):
    """Flawless clusters of three, and gold on a tenth of them."""
    events = [link for n in range(count) for link in chain(3, f"e{n}/")]
    return events, {f"e{n}/{k}": f"e{n}" for n in range(0, count, 10) for k in range(3)}


def test_a_huge_cluster_is_a_black_hole_if_gold_falls_in_it_and_one_entity_if_none_does():
    events, gold = triples(1000)
    swallowed = [{"left": f"e{n}/0", "right": "e0/0"} for n in range(1, 500)]
    assert estimate_of(events + swallowed, gold).value("pair_precision") == pytest.approx(6000 / 2_251_500, rel=0.1)
    assert estimate_of(events + chain(1500), gold).value("pair_precision") > 0.95


@pytest.mark.parametrize("sampling", ["entities", "by-record"])
def test_the_plain_ratio_equals_its_definition(sampling):
    events, gold = population(3, 100)
    gold = only(gold, {f"e{n}" for n in range(0, 100, 3)})
    cluster = {record: part for part in reference.clusters(events)[0] for record in part}
    entity = {record: {other for other in gold if gold[other] == gold[record]} for record in gold}

    def total(term):
        weights = {record: 1 / len(entity[record]) if sampling == "by-record" else 1 for record in gold}
        return sum(weights[r] * term(len(cluster[r] & entity[r]), len(cluster[r]), len(entity[r])) for r in gold)

    expected = {
        "pair_precision": total(lambda n, c, e: n - 1) / total(lambda n, c, e: c - 1),
        "pair_recall": total(lambda n, c, e: n - 1) / total(lambda n, c, e: e - 1),
        "bcubed_precision": total(lambda n, c, e: n / c) / total(lambda n, c, e: 1),
        "bcubed_recall": total(lambda n, c, e: n / e) / total(lambda n, c, e: 1),
    }
    plain = plain_ratio(estimate_of(events, gold, sampling).sample)
    assert {name: plain.value(name) for name in expected} == pytest.approx(expected)


def test_a_notice_comes_when_the_log_holds_only_the_gold_s_blocks_and_not_when_it_is_whole():
    events, gold = triples(3000)
    merged = [{"left": f"e{n}/0", "right": f"e{n - 1}/0"} for n in range(1500) if n % 10]
    whole = estimate_of(events + merged, gold)
    assert disagreement(whole, plain_ratio(whole.sample)) is None
    blocks = estimate_of(events[:3000] + [link for link in events[3000:] if link["left"] in gold] + merged, gold)
    notice = disagreement(blocks, plain_ratio(blocks.sample))
    assert notice.code == "estimates_disagree"
    assert "the plain ratio, gives" in notice.message


def test_the_order_of_the_gold_does_not_matter():
    events, gold = population(4, 200)
    gold = only(gold, {f"e{n}" for n in range(0, 200, 4)})
    one, other = estimate_of(events, gold), estimate_of(events[::-1], dict(reversed(gold.items())))
    assert one.draws == pytest.approx(other.draws)


def test_two_runs_are_resampled_alike():
    events, gold = population(5)
    gold = only(gold, {f"e{n}" for n in range(0, 600, 4)})
    before, recall = estimate_of(events, gold), MEASURES.index("pair_recall")
    assert not change_bounds(before, estimate_of(events, gold)).any()

    mended = estimate_of([event | {"match": True} if "match" in event else event for event in events], gold)
    assert change_bounds(before, mended)[0, recall] > 0

    # A change that the sample missed is not ruled out.
    unlabelled = [n for n in range(1, 600, 4) if {"left": f"e{n}/0", "right": f"e{n}/1", "match": True} in events]
    cuts = [{"left": f"e{n}/0", "right": f"e{n}/1", "match": False} for n in unlabelled[:3]]
    low, high = change_bounds(before, estimate_of(events + cuts, gold))[:, recall]
    alone = before.intervals()["pair_recall"]
    assert low < 0 < high < low + (alone.high - alone.low) / 3


@pytest.mark.parametrize("sampling", ["entities", "by-record"])
@pytest.mark.parametrize("log, threshold", [("dblp_acm", 0.1), ("patstat", 0.5)])
def test_on_real_logs_it_beats_the_plain_ratio_and_holds_the_truth(data, log, threshold, sampling):
    found = trial(Run(log, threshold), sampling, draws=60)
    assert found.ours.error[0] < found.plain.error[0]
    assert found.ours.held.min() >= 0.88
    assert found.notices < 0.1
