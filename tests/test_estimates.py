import random

import pyarrow as pa
import pytest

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
        {name: dict.fromkeys(("value", "low", "high"), x) for name, x in found["observed"].items()},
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
