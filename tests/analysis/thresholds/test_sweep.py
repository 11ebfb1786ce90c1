"""The threshold sweep, and its advice."""

import random
import re

import pytest

from er_monitor import audit, sweep
from er_monitor.analysis.thresholds import sweep as sweeps
from tests.clusterings import DOUBLED, ENTITIES, HALVED, LABELS, codes, gold_of, linked
from tests.helpers import (
    assert_holds,
    gold_table,
    links,
    monitor_of,
    random_events,
    random_gold,
    summary_of,
    write_lines,
)


@pytest.mark.uncompiled
def test_a_sweep_leaves_its_monitor_as_it_was():
    rng = random.Random(0)
    events, gold = random_events(rng, 400, 60), random_gold(rng, 40)
    swept = monitor_of(events[:200], gold)
    assert sweeps.sweep(swept._run.view).thresholds
    swept.extend(events[200:])
    assert swept.snapshot().to_dict() == summary_of(events, gold)


@pytest.mark.parametrize("seed", range(10))
def test_a_sweep_equals_separate_replays(tmp_path, seed):
    rng = random.Random(seed)
    events, gold = random_events(rng, 200, 60), gold_table(random_gold(rng, 40))
    scores_only = write_lines(
        tmp_path / "scores.jsonl", [{k: v for k, v in event.items() if k != "match"} for event in events]
    )
    result = sweep(write_lines(tmp_path / "log.jsonl", events), gold=gold, sampling="entities")
    assert len(result["thresholds"]) > 5
    for entry in result["thresholds"]:
        replayed = audit(scores_only, gold=gold, sampling="entities", threshold=entry["threshold"]).to_dict()
        assert_holds(
            entry,
            {name: replayed[name] for name in ("largest_cluster", "clusters", "ec", "ed", "observed", "estimated")},
        )


@pytest.mark.parametrize(("labelled", "lowest"), [(False, 0.6), (True, 0)])
def test_a_brief_sweep_ends_at_a_collapse_but_not_at_a_large_true_entity(monkeypatch, labelled, lowest):
    """A star of 41 records forms at 0.6. The gold says that it is one entity."""
    monkeypatch.setattr(sweeps, "MANY_PAIRS", 100)
    pairs = " ".join(f"a{n}-b{n}" for n in range(500))
    star = " ".join(f"hub-s{n}" for n in range(40))
    gold = {"hub": "star"} | {f"s{n}": "star" for n in range(40)}
    view = monitor_of(
        links(pairs, score=0.9) + links(star, score=0.6), gold if labelled else None, threshold=0.8
    )._run.view
    steps = [step / 20 for step in range(17)]
    whole, brief = (sweeps.sweep(view, steps, brief=each).thresholds for each in (False, True))
    assert [outcome.threshold for outcome in whole] == steps
    assert brief == [outcome for outcome in whole[::4] if outcome.threshold >= lowest]


def test_a_sweep_recommends_by_closure_and_finds_black_holes_without_gold(tmp_path):
    gold = " ".join(f"a{n},b{n}" for n in range(50))
    loose = links(" ".join(f"b{n}-a{n + 1}" for n in range(49)), score=5.5)
    log = write_lines(tmp_path / "log.jsonl", links(gold.replace(",", "-"), score=9.9) + loose)
    judged = sweep(log, gold=gold_table(gold), at=[5, 9])
    assert judged["recommended"] == 9
    assert judged["thresholds"][0]["decision_accuracy"]["precision"] == pytest.approx(50 / 99)
    assert_holds(sweep(log), {"recommended": None, "black_holes_from": 5.5})


@pytest.mark.parametrize("scores", [(1 / 3, 2 / 3, 1), (-3e-5, -1e-5 / 3, 1e-7), (1 - 3e-16, 1 - 2e-16, 1)])
def test_a_printed_threshold_gives_the_printed_result(cli, saved, scores):
    events = [link | {"score": score} for link, score in zip(links("b-c a-b c-d"), scores, strict=True)]
    given = saved("log", events), "--gold", saved("gold", gold_table("a,b c,d"))
    (printed,) = re.findall(r"best (\S+) +2 ", cli("sweep", *given).out)
    assert cli("replay", *given, "--threshold", printed, "--json").json["observed"]["pair_f1"] == 1


def test_a_move_is_advised_only_for_a_sure_gain(cli, saved):
    log = saved("log", linked(ENTITIES, score=0.7) + linked(HALVED, score=0.9))
    sure = sweep(log, threshold=0.8, **LABELS["entities"])
    assert_holds(sure, {"recommended": 0.7, "current": 0.8, "move_advised": True})
    assert_holds(sweep(log, threshold=0.6, **LABELS["entities"]), {"move_advised": False, "gain": {"change": 0.0}})
    # Lowering the threshold mends five entities, and merges two others.
    mixed = linked(ENTITIES[:5] + DOUBLED[3:4], score=0.7) + linked(HALVED[:10] + ENTITIES[5:], score=0.9)
    given = saved("mixed", mixed), "--threshold", 0.8, "--gold", saved("gold", gold_of(ENTITIES[:30]))
    assert_holds(cli("sweep", *given, "--json").json, {"recommended": 0.7, "move_advised": False})
    assert cli("sweep", *given).out.startswith("No move from 0.8 is advised")


def test_a_sweep_recommends_nothing_from_gold_that_matches_nothing(saved):
    found = sweep(saved("log", links("a-b", score=0.9, match=True)), gold=gold_table("x,y"))
    assert (found["recommended"], codes(found)) == (None, ["match_ignored", "gold_unseen"])
