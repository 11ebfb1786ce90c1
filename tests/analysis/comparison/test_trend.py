import gc
import json
import random
from itertools import pairwise

import pyarrow.csv
import pytest

from er_monitor import UsageError, audit, diff, trend
from er_monitor.core.engine import Engine
from er_monitor.offline import replay as replays
from tests.helpers import assert_holds, gold_table, random_events, random_gold, table_of, write_lines

ENTITIES = [[f"e{entity}-{n}" for n in range(6)] for entity in range(400)]
GOLD = gold_table(" ".join(map(",".join, ENTITIES)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sampling", ["partial", "entities"])
def test_each_row_is_a_replay_and_each_change_a_diff(tmp_path, seed, sampling):
    rng = random.Random(seed)
    options = {"gold": gold_table(random_gold(rng, 50)), "sampling": sampling}
    logs = [write_lines(tmp_path / f"run-{n}.jsonl", random_events(rng, 150, 60)) for n in range(3)]
    rows = trend(logs, **options)["runs"]
    changes = [diff(*pair, unseen="ignore", **options)["verdict"] for pair in pairwise(logs)]
    assert [(row["name"], row["change"]) for row in rows] == list(
        zip([log.name for log in logs], [None, *changes], strict=True)
    )
    for row, log in zip(rows, logs, strict=True):
        replayed = audit(log, unseen="ignore", **options).to_dict()
        keys = ("records", "clusters", "largest_cluster", "gold", "observed", "estimated", "verdict", "ec", "ed")
        assert {key: row[key] for key in keys} == {key: replayed[key] for key in keys}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "labels", [{"gold": GOLD}, {"gold": GOLD[:1200]}, {"gold": GOLD[:1200], "sampling": "entities"}]
)
def test_a_series_in_which_only_the_data_grows_shows_no_trend(seed, labels):
    """The matcher always splits the same fifth of the entities, while the records arrive at random."""
    clusters = [part for n, entity in enumerate(ENTITIES) for part in ([entity] if n % 5 else [entity[:3], entity[3:]])]
    arrival = {record: random.Random(f"{seed}{record}").random() for entity in ENTITIES for record in entity}
    runs = [
        table_of([kept for cluster in clusters if (kept := [record for record in cluster if arrival[record] < share])])
        for share in (0.6, 0.8, 1)
    ]
    rows = trend(runs, **labels)["runs"]
    assert not {row["change"] for row in rows} & {"better", "worse"}
    assert [row["observed"]["pair_recall"] for row in rows] == pytest.approx([0.88] * 3, abs=0.03)
    assert trend(runs, **labels, unseen="singleton")["runs"][-1]["change"] == "better"


def test_the_step_that_hurt_is_marked_and_leads_to_its_diff(cli, visit, tmp_path):
    merged = [one + other for one, other in zip(ENTITIES[:100:2], ENTITIES[1:100:2], strict=True)] + ENTITIES[100:]
    names = ["january.csv", "<b id=made>.csv", "march.csv", "april.csv"]
    for name, table in zip(
        [*names, "gold.csv"], [*map(table_of, (ENTITIES, ENTITIES, merged, ENTITIES)), GOLD], strict=True
    ):
        pyarrow.csv.write_csv(table, tmp_path / name)
    done = cli(
        "trend", *(tmp_path / name for name in names), "--gold", tmp_path / "gold.csv", "--out", tmp_path / "out"
    )
    assert done.out.startswith("1 of 3 steps made things worse.\nIn the step to march.csv, pairwise F1 fell")
    rows = json.loads((tmp_path / "out/trend.json").read_text())["runs"]
    assert [row["change"] for row in rows] == [None, "same", "worse", "better"]
    assert_holds(rows[2], {"changed_company": 600, "largest_cluster": 12})
    visit((tmp_path / "out").as_uri())
    page = visit((tmp_path / "out/report.html").as_uri(), 375)
    assert (page.locator(".chart .trace").count() > 5, page.locator("#made").count()) == (True, 0)
    page.get_by_role("link", name="to march.csv").click()
    assert page.inner_text("h1").startswith("Worse")


def test_two_runs_are_held_at_most_and_the_gold_is_read_once(monkeypatch):
    def monitors():
        gc.collect()
        return {each for each in gc.get_objects() if type(each) is Engine}

    held, reads, others = [], [], monitors()
    start, read_gold = replays.start_run, replays.read_gold
    monkeypatch.setattr(replays, "start_run", lambda *given: held.append(len(monitors() - others)) or start(*given))
    monkeypatch.setattr(replays, "read_gold", lambda *given: reads.append(1) or read_gold(*given))
    trend([table_of("a,b c")] * 4, gold=gold_table("a,b c"))
    assert (held, reads) == ([0, 1, 1, 1], [1])


@pytest.mark.parametrize("sources", ["log.csv", [], table_of("a,b")])
def test_a_trend_needs_a_list(sources):
    with pytest.raises(UsageError, match="list of sources"):
        trend(sources)


def test_a_step_shows_the_figures_that_it_was_judged_by(cli, saved):
    """The step mends a few entities, while new records that are never matched lower the run's own figure."""
    halves = [half for entity in ENTITIES[:40] for half in (entity[:3], entity[3:])]
    loners = [[record] for entity in ENTITIES[300:] for record in entity]
    runs = saved("one", table_of(halves + ENTITIES[40:300])), saved("two", table_of(ENTITIES[:300] + loners))
    done = cli("trend", *runs, "--gold", saved("gold", GOLD))
    step = trend(runs, gold=GOLD)["runs"][1]
    moved = step["change_accuracy"]["bcubed_f1"]
    assert step["observed"]["bcubed_f1"] < moved["before"] < moved["after"]
    assert f"{moved['before']:.3f} → {moved['after']:.3f}" in done.out
    assert "records that both runs share" in done.out


@pytest.mark.parametrize("sampling", ["partial", "entities"])
def test_the_top_ec_of_sampled_gold_is_called_a_lower_bound(cli, saved, sampling):
    run = saved("run", table_of(ENTITIES))
    done = cli("trend", run, run, "--gold", saved("gold", GOLD[:600]), "--sampling", sampling)
    assert ("EC is a lower bound" in done.out, "≥ 1" in done.out) == (True, True)


def test_runs_with_one_file_name_are_named_by_their_folders(file):
    runs = [file(f"release-{n}/predictions.csv", "left,right\na,b\n") for n in (1, 2, 10)]
    assert [run["name"] for run in trend(runs)["runs"]] == ["release-1", "release-2", "release-10"]
