"""Every gate of `diff`: a case in which it fails, one in which it passes, and one in which it cannot know."""

import json
import random

import pytest

from er_monitor import UsageError, audit, diff, questions
from tests.clusterings import DOUBLED, ENTITIES, HALVED, LABELS, codes, gold_of, linked
from tests.helpers import (
    assert_holds,
    chain,
    clique,
    links,
    table_of,
)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("broken", [HALVED, DOUBLED, [[record] for entity in ENTITIES for record in entity]])
def test_a_collapse_of_recall_counts_as_much_as_one_of_precision(labels, broken):
    good, bad = table_of(ENTITIES), table_of(broken)
    verdicts = [diff(*runs, **LABELS[labels])["verdict"] for runs in ((good, bad), (bad, good), (bad, bad))]
    assert verdicts == ["worse", "better", "same"]


@pytest.mark.parametrize("labels", [{}, LABELS["partial"], LABELS["entities"], LABELS["labelled pairs"]])
def test_a_change_on_which_no_label_bears_is_unknown(labels):
    found = diff(table_of(ENTITIES), table_of(ENTITIES[:60] + HALVED[120:]), **labels)
    assert_holds(found, {"verdict": "unknown", "worse": False, "changed": True})
    assert "no gold or answers show" in found["verdict_reasons"][0]


def test_changes_that_cancel_are_the_same_unless_the_labels_are_too_few():
    before, after = table_of(HALVED[:2] + ENTITIES[1:]), table_of(ENTITIES[:1] + HALVED[2:4] + ENTITIES[2:])
    assert diff(before, after, gold=gold_of(ENTITIES[:100]))["verdict"] == "same"
    assert "too few labels" in diff(before, after, gold=gold_of(ENTITIES[:3]))["verdict_reasons"][0]


@pytest.mark.parametrize(
    ("before", "after", "verdict", "status", "reason"),
    [
        (chain(60)[::2], chain(60), "worse", 1, "1 black hole is new"),
        (chain(60), chain(60)[::2], "unknown", 0, "no gold or answers show"),
        (chain(60), chain(60)[::-1], "same", 0, "the same records are together"),
        (links("a-b"), [], "unknown", 1, "only 0 of BEFORE's 2 records"),
        (links("a-b"), links("x-y"), "unknown", 1, "only 0 of BEFORE's 2 records"),
        (links("a-b c-d e-f"), links("a-b"), "unknown", 1, "only 2 of BEFORE's 6 records"),
        ([], [], "unknown", 0, "BEFORE holds no records"),
    ],
)
def test_diff_gates_a_release_and_says_why(cli, saved, tmp_path, before, after, verdict, status, reason):
    done = cli("diff", saved("before", before), saved("after", after), "--fail-on-regression", "--out", tmp_path)
    assert (done.status, json.loads((tmp_path / "diff.json").read_text())["verdict"]) == (status, verdict)
    assert reason in done.out
    assert (reason in done.err) == bool(status)
    assert 'class="verdict good"' not in (tmp_path / "report.html").read_text()


def test_an_alert_that_only_the_norm_has_moved_is_neither_new_nor_mended(saved):
    hole = chain(16)
    small = saved("small", hole + linked([[f"p{n}", f"q{n}"] for n in range(300)]))
    large = saved(
        "large", hole + linked([[f"{side}{n + k}" for side in "pq" for k in range(6)] for n in range(0, 300, 6)])
    )
    assert [bool(audit(log).black_holes) for log in (small, large)] == [True, False]
    assert diff(small, large)["mended_black_holes"] == diff(large, small)["new_black_holes"] == []


def test_a_black_hole_that_grows_is_never_mended_and_in_the_end_is_new(saved):
    apart = [{"left": f"r{n}"} for n in range(200)]
    runs = {size: saved(f"run{size}", chain(size) + apart) for size in (100, 110, 160)}
    grown, swollen = diff(runs[100], runs[110]), diff(runs[100], runs[160])
    assert grown["new_black_holes"] == grown["mended_black_holes"] == swollen["mended_black_holes"] == []
    assert (swollen["verdict"], swollen["new_black_holes"][0]["size"]) == ("worse", 160)


def test_a_gain_on_partial_gold_does_not_excuse_a_giant_that_it_cannot_see(saved):
    strangers = chain(300)
    before = saved("before", linked(HALVED[:4] + ENTITIES[2:]) + strangers[::2])
    found = diff(before, saved("after", linked(ENTITIES) + strangers), **LABELS["partial"])
    assert (found["verdict"], found["accuracy"]["pair_f1"]["significant_gain"]) == ("worse", True)


def test_mending_a_black_hole_does_not_excuse_a_collapse_of_recall(saved):
    before, after = saved("before", linked(ENTITIES) + chain(25)), saved("after", linked(HALVED) + chain(25)[::2])
    found = diff(before, after, **LABELS["partial"])
    assert (found["verdict"], len(found["mended_black_holes"])) == ("worse", 1)


@pytest.mark.parametrize(
    ("gate", "labels", "verdict"),
    [
        (["pair_recall=0.5"], "full", "worse"),
        (["pair_recall=0.7"], "full", "same"),
        (["pair_precision=0", "black_holes=0"], "full", "same"),
        ({"pair_precision": 0, "BCubed-Recall": 0.1}, "partial", "worse"),
        (["bcubed_f1=0.01"], "labelled pairs", "unknown"),
        (["pair_f1=0.01"], None, "unknown"),
    ],
)
def test_only_the_named_gates_decide(gate, labels, verdict):
    assert diff(table_of(ENTITIES), table_of(HALVED), gate=gate, **LABELS.get(labels, {}))["verdict"] == verdict


def test_a_gate_on_black_holes_counts_the_new_ones(cli, saved):
    runs = saved("before", chain(60)[::2]), saved("after", chain(60))
    strict, loose = (cli("diff", *runs, "--fail-on-regression", "--gate", f"black_holes={n}") for n in (0, 1))
    assert (strict.status, loose.status) == (1, 0)
    assert "past --gate black_holes=0" in strict.err


@pytest.mark.parametrize("gate", ["f1=0.1", "pair_f1", "pair_f1=-0.1", "pair_f1=5", "pair_f1=nan"])
def test_a_wrong_gate_is_refused_before_any_log_is_read(gate):
    with pytest.raises(UsageError, match="--gate"):
        diff("no such file", "nor this", gate=gate)


def test_answers_decide_with_no_gold():
    good, bad = table_of(ENTITIES), table_of(DOUBLED)

    def answered(rows):
        return [row | {"same": "yes" if row["left"][:-2] == row["right"][:-2] else "no"} for row in rows]

    about_change = answered(questions(bad, 40, against=good))
    assert_holds(diff(good, bad, answers=about_change), {"verdict": "worse", "audited": {"good_merges": {"value": 0}}})
    assert diff(good, bad, answers=about_change, gate={"pair_precision": 0.9})["verdict"] == "same"
    assert diff(good, bad, answers=about_change, gate={"pair_recall": 0.1})["verdict"] == "unknown"
    as_labels = diff(good, bad, answers=answered(questions(good, 40, against=bad)))
    assert (as_labels["verdict"], as_labels["audited"]) == ("worse", None)
    assert codes(as_labels) == ["answers_for_other_clusters"]


@pytest.mark.parametrize("asked_about", [0, 1])
def test_a_sheet_about_one_run_does_not_judge_a_change(asked_about):
    """AFTER mends five false merges and makes fifty, which a sheet about BEFORE cannot see."""
    runs = table_of(DOUBLED[:5] + ENTITIES[10:]), table_of(ENTITIES[:20] + DOUBLED[10:])
    rows = questions(runs[asked_about], 300)
    answers = [row | {"same": "yes" if row["left"][:-2] == row["right"][:-2] else "no"} for row in rows]
    found = diff(*runs, answers=answers)
    assert (found["verdict"], found["accuracy"], found["audited"]) == ("unknown", None, None)
    assert "cannot judge the change" in found["notices"][0]["message"]


@pytest.mark.parametrize("seed", range(5))
def test_a_log_and_its_own_reordering_are_the_same(saved, seed):
    events = linked(ENTITIES) + chain(30) + clique(25, "c") + links(" ".join(f"hub-s{n}" for n in range(40)))
    shuffled = random.Random(seed).sample(events, len(events))
    found = diff(saved("one", events), saved("other", shuffled))
    assert_holds(found, {"verdict": "same", "new_black_holes": [], "mended_black_holes": []})


def test_a_real_model_change_is_worse_one_way_and_better_the_other(data):
    good, bad = (data / f"logs/historical_50k{model}.csv.gz" for model in ("", "_no_tf"))
    found = diff(good, bad, threshold=0.9)
    assert (found["verdict"], found["new_black_holes"][0]["size"]) == ("worse", 666)
    found = diff(bad, good, threshold=0.9, gold=data / "labels/historical_50k.csv.gz")
    assert (found["verdict"], found["verdict_reasons"][0]) == ("better", "pairwise F1 rose from 0.604 to 0.827")
