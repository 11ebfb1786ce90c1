import csv
import json
import random
from fractions import Fraction

import pytest

from er_monitor import InputError, audit, diff, sample, stability, sweep
from er_monitor.analysis import sweep as sweeps
from tests import reference
from tests.helpers import (
    assert_holds,
    gold_table,
    links,
    monitor_of,
    random_events,
    random_gold,
    summary_of,
    table_of,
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


def test_new_cluster_ids_are_no_change():
    assert not diff(table_of("a,b c,d,e"), table_of("e,d,c b,a"))["changed"]


def test_changes_are_named_by_their_shape():
    found = diff(table_of("a b c,d e,f g,h i,j gone"), table_of("a,b c d e,g f,h i,j,new"))
    counts = {
        shape: {"count": 1, "records": records} for shape, records in (("merged", 2), ("split", 2), ("regrouped", 4))
    }
    assert_holds(found, counts | {"unchanged": 1, "records": {"shared": 10, "added": 1, "removed": 1}, "worse": False})


def test_an_entity_that_shatters_is_named():
    records = [f"r{n}" for n in range(24)]
    before = table_of(" ".join(",".join(records[n : n + 4]) for n in range(0, 24, 4)))
    found = diff(before, table_of(" ".join(records)), gold=gold_table(",".join(records)))
    (entity,) = found["shattered_entities"]
    assert (entity["entity"], entity["ed_before"], entity["ed"], len(entity["fragments"])) == (
        "e0",
        6,
        24,
        24,
    )
    assert found["ed_shift"] == {"6": -1, "24": 1}
    assert found["significant_loss"]


def test_a_sheet_lists_mates_and_near_misses_and_reads_back(cli, tmp_path):
    log = write_lines(
        tmp_path / "log.jsonl",
        [{"left": "=1+1", "right": "007"}, {"left": "007", "right": "'x", "score": 0.4}],
    )
    sheet = tmp_path / "sheet.csv"
    assert cli("sample", log, "--size", 3, "--out", sheet).status == 0
    assert {row["record"] for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())} == {
        "'=1+1",
        "'007",
        "''x",
    }
    unchecked = cli("replay", log, "--gold", sheet, "--sampling", "by-record", "--json")
    assert unchecked.json["gold"] == {"records": 3, "entities": 2, "unseen": 0}
    assert "question mark" in unchecked.err
    sheet.write_bytes(sheet.read_bytes().replace(b"no?", b"Yes").replace(b"yes?", b"yes"))
    assert audit(log, gold=sheet, sampling="by-record").gold.ed == {2: 1}
    assert cli("sample", log, "--out", sheet).status == 2  # labels are never overwritten


def test_draws_are_uniform_over_records_and_seeded():
    log = table_of(" ".join([",".join(f"big{n}" for n in range(50)), *(f"lone{n}" for n in range(50))]))
    drawn = [row["record"] for seed in range(20) for row in sample(log, 10, seed=seed)["rows"] if row["why"] == "drawn"]
    assert 80 <= sum(name.startswith("big") for name in drawn) <= 120
    assert sample(log, 5, seed=1) == sample(log, 5, seed=1)
    with pytest.raises(InputError, match="--size"):
        sample(log, 0)
