"""The stability measures, against their definition and the published counts."""

import csv
import json
import random
from fractions import Fraction

import pytest

from er_monitor import stability
from tests import reference
from tests.clusterings import codes
from tests.helpers import assert_holds, gold_table, write_lines


@pytest.mark.parametrize("seed", range(15))
def test_stability_of_segments_matches_the_definition(tmp_path, seed):
    rng, events, datasets = random.Random(seed), [], []
    for segment in "xyz":
        scores = {}
        for _ in range(25):
            pair = tuple(sorted(rng.sample(range(9), 2)))
            scores[pair] = Fraction(rng.randrange(11), 10)
            events.append(
                {
                    "left": f"r{pair[0]}",
                    "right": f"r{pair[1]}",
                    "score": float(scores[pair]),
                    "segment": segment,
                }
            )
        datasets.append((scores, {pair for pair in scores if pair[0] // 4 == pair[1] // 4}))
    gold = gold_table({f"r{n}": f"e{n // 4}" for n in range(9)})
    units = stability(write_lines(tmp_path / "log.jsonl", events), gold=gold, by="segment", tolerance=0.1)["units"]
    assert_holds(units["log.jsonl"], reference.stability(datasets, Fraction(1, 10)))


def test_a_data_set_with_no_decisions_scores_zero(file, tmp_path):
    for name, rows in (("one", "a,b,0.8\n"), ("two", "")):
        file(f"run/{name}.csv", f"left,right,score\n{rows}")
        file(f"gold/{name}.tsv", "left\tright\na\tb\n")
    unit = stability(tmp_path / "run", gold=tmp_path / "gold")["units"]["run"]
    assert_holds(unit, {"max_f": 0.5, "uni_f": 0.5, "std_score": 1.0, "datasets": {"two": {"fn": 1, "max_f_ct": None}}})


def test_stability_reproduces_the_published_counts(data):
    folder = data / "oaei/conference"
    units = stability([folder / name for name in ("AML", "Lily", "LogMap", "LogMapLt")], gold=folder / "reference")[
        "units"
    ]
    published = list(csv.DictReader((folder / "melt-per-pair.csv").read_text().splitlines()))
    assert len(published) == 84
    for row in published:
        assert_holds(
            units[row["matcher"]]["datasets"][row["pair"]],
            {name: int(row[name]) for name in ("tp", "fp", "fn")},
        )
    assert_holds(units, json.loads((data / "expected.json").read_text())["stability"])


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
