"""Every gate: a case in which it fails, one in which it passes, and one in which it cannot know."""

import json
import random
import re
from itertools import combinations

import pyarrow as pa
import pyarrow.csv
import pytest

from er_monitor import UsageError, audit, diff, questions, stability, sweep
from tests.helpers import assert_holds, chain, clique, gold_table, links, summary_of, table_of, write_lines

ENTITIES = [[f"e{entity}-{n}" for n in range(4)] for entity in range(120)]
HALVED = [half for entity in ENTITIES for half in (entity[:2], entity[2:])]
DOUBLED = [one + other for one, other in zip(ENTITIES[::2], ENTITIES[1::2], strict=True)]


def gold_of(entities):
    return gold_table(" ".join(map(",".join, entities)))


def linked(groups, **fields):
    return [{"left": a, "right": b, **fields} for group in groups for a, b in combinations(group, 2)]


def codes(result):
    return [notice["code"] for notice in result["notices"]]


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        if isinstance(content, pa.Table):
            pyarrow.csv.write_csv(content, path := tmp_path / f"{name}.csv")
            return path
        return write_lines(tmp_path / f"{name}.jsonl", content)

    return save


# replay


@pytest.mark.parametrize(
    ("events", "gold", "verdict", "reason"),
    [
        (links("a-b c-d", score=0.9), None, "ok", None),
        (links("a-b c-d", score=0.9), "a,b c,d", "ok", None),
        (chain(60, score=0.9), None, "alert", "1 black hole is open"),
        (chain(60, score=0.9), "x,y", "alert", "1 black hole is open"),
        ([], None, "unknown", "no event was read"),
        (links("a-b c-d", score=0.9), "A,B C,D", "unknown", "none of the gold's records is in the log"),
    ],
)
def test_replay_passes_only_where_it_looked_and_found_nothing(cli, saved, tmp_path, events, gold, verdict, reason):
    command = ["replay", saved("log", events), *(["--gold", saved("gold", gold_table(gold))] if gold else [])]
    done = cli(*command, "--fail-on-alert", "--json", "--out", tmp_path / "out")
    assert (done.json["verdict"], done.status) == (verdict, int(verdict != "ok"))
    assert (reason in done.err and reason in done.json["verdict_reasons"]) if reason else "exit" not in done.err
    assert ('class="verdict good"' in (tmp_path / "out/report.html").read_text()) == (verdict == "ok")
    ungated = cli(*command)
    assert (ungated.status, ungated.out.lower().partition(":")[0]) == (0, verdict)


@pytest.mark.parametrize("gold", [gold_table("A,B"), pa.table({"left": ["A"], "right": ["B"], "match": [True]})])
def test_gold_that_matches_nothing_shows_ids_from_each_side(saved, gold):
    found = audit(saved("log", links("x-y", score=0.9)), gold=gold).to_dict()
    assert (found["verdict"], codes(found)) == ("unknown", ["gold_unseen"])
    assert "gold: 'A', 'B'. Ids in the log: 'x', 'y'" in found["notices"][0]["message"]


def test_a_notice_goes_when_its_cause_does():
    assert codes(summary_of([], "a,b")) == ["no_events"]
    assert codes(summary_of(links("x-y", score=1), "a,b")) == ["gold_unseen"]
    assert codes(summary_of(links("x-y a-b", score=1), "a,b")) == []


def test_unseen_gold_that_moves_recall_is_told_with_both_figures():
    log, gold = table_of(ENTITIES[:90]), gold_of(ENTITIES)
    (notice,) = audit(log, gold=gold).notices
    assert "25% of the gold" in notice.message
    assert "recall is 0.750 with them, and 1.000 on the records present" in notice.message
    assert audit(log, gold=gold, unseen="ignore").notices == ()
    assert audit(table_of(ENTITIES[:119]), gold=gold).notices == ()


# diff

LABELS = {
    "partial": {"gold": gold_of(ENTITIES[:30])},
    "entities": {"gold": gold_of(ENTITIES[:30]), "sampling": "entities"},
    "full": {"gold": gold_of(ENTITIES)},
    "true pairs": {"gold": pa.Table.from_pylist(linked(ENTITIES))},
    "labelled pairs": {
        "gold": pa.Table.from_pylist(
            [pair | {"match": pair["left"][:-2] == pair["right"][:-2]} for pair in linked(DOUBLED[:10])]
        )
    },
}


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
    assert "no label bears" in found["verdict_reasons"][0]


def test_changes_that_cancel_are_the_same_unless_the_labels_are_too_few():
    before, after = table_of(HALVED[:2] + ENTITIES[1:]), table_of(ENTITIES[:1] + HALVED[2:4] + ENTITIES[2:])
    assert diff(before, after, gold=gold_of(ENTITIES[:100]))["verdict"] == "same"
    assert "too few labels" in diff(before, after, gold=gold_of(ENTITIES[:3]))["verdict_reasons"][0]


@pytest.mark.parametrize(
    ("before", "after", "verdict", "status", "reason"),
    [
        (chain(60)[::2], chain(60), "worse", 1, "1 black hole is new"),
        (chain(60), chain(60)[::2], "unknown", 0, "no label bears"),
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
    as_labels = diff(good, bad, answers=answered(questions(bad, 40)))
    assert (as_labels["verdict"], as_labels["audited"]) == ("worse", None)
    assert codes(as_labels) == ["answers_for_other_clusters"]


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


# sweep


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
    assert (found["recommended"], codes(found)) == (None, ["gold_unseen", "match_ignored"])


# stability


@pytest.fixture
def matchers(file, tmp_path):
    def write(**units):
        for name in ("one", "two", "three"):
            file(f"gold/{name}.csv", "left,right\na,b\n")
        for unit, sets in units.items():
            for name, text in zip(("one", "two", "three"), sets, strict=False):
                file(f"{unit}/{name}.csv", text if text[0] == "r" else f"left,right,score\n{text}\n")
        return [*(tmp_path / unit for unit in units), "--gold", tmp_path / "gold"]

    return write


def test_a_matcher_pays_for_the_data_sets_that_it_leaves_out(cli, matchers):
    found = cli("stability", *matchers(picky=["a,b,1"], steady=["a,b,1\na,c,1"] * 3), "--json").json
    assert (found["best"], codes(found)) == (["steady"], ["missing_data_sets"])
    assert_holds(found["units"]["picky"], {"max_f": 1 / 3, "datasets": {"two": {"fn": 1, "max_f": 0}}})


def test_a_tie_is_called_one(cli, matchers):
    assert "x and y tie for best" in cli("stability", *matchers(x=["a,b,1"] * 3, y=["a,b,0.7"] * 3)).out


def test_the_std_score_does_not_depend_on_the_scale(cli, matchers):
    units = {f"to{top}": [f"a,b,{top * share}" for share in (0.25, 0.5, 1)] for top in (1, 100)}
    found = cli("stability", *matchers(**units), "--json").json
    assert found["units"]["to100"]["std_score"] == pytest.approx(found["units"]["to1"]["std_score"])
    assert codes(found) == ["score_scale"]


def test_the_common_threshold_accepts_the_scores_that_it_is_said_to(matchers):
    folder, _, gold = matchers(run=["a,b,0.2", "a,b,0.3", "a,b,0.4"])
    unit = stability(folder, gold=gold)["units"]["run"]
    assert (unit["mean_ct"], unit["uni_f"]) == (0.3, 2 / 3)


@pytest.mark.parametrize("text", ["record,cluster\na,1\nb,1\n", "right,left\na,b\n"])
def test_a_file_with_no_scores_is_refused_and_not_scored_zero(cli, matchers, text):
    done = cli("stability", *matchers(run=[text]))
    assert (done.status, "replay --gold" in done.err) == (2, True)
