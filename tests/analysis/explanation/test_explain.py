import random

import networkx as nx
import numpy as np
import pytest

from er_monitor import InputError, audit
from er_monitor.analysis.arrays import connected_components
from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.analysis.explanation.explain import ClusterAnalysis
from er_monitor.json_conversion import to_json
from tests import reference
from tests.helpers import chain, clique, links, monitor_of, random_events, random_gold, write_lines


def test_a_bridged_non_match_is_shown_with_its_path():
    found = monitor_of(links("a-b", match=False) + links("a-c c-b")).explain("a")
    assert [each["path"] for each in found["contradictions"]] == [["a", "c", "b"]]


def test_the_largest_merge_has_its_position_time_score_and_sizes():
    events = clique(6, "a") + clique(7, "b") + links("a0-b0", score=0.6, time="2026-01-01T00:00:00Z")
    found = monitor_of(events).explain("a3")
    sizes = {"left_size": 6, "right_size": 7}
    assert found["merges"][0] == {"left": "a0", "right": "b0", "score": 0.6, "position": 37, "time": 1767225600} | sizes
    assert found["hubs"][0] == {"record": "b0", "degree": 7}
    assert found["growth"][-1]["size"] == found["size"] == 13
    assert found["repairs"][0]["recommended"]
    assert found["repairs"][0]["sizes"] == [7, 6]


def test_a_placeholder_is_mended_by_dropping_it():
    found = monitor_of([{"left": f"u{n}", "right": "undefined"} for n in range(100)]).explain("u1")
    assert (found["repairs"][0]["kind"], found["repairs"][0]["recommended"]) == ("drop_hub", True)


def test_no_repair_is_recommended_for_one_dense_entity():
    assert not any(repair["recommended"] for repair in monitor_of(clique(20)).explain("r0")["repairs"])


@pytest.mark.parametrize(("sampling", "foreign"), [("partial", None), ("entities", 98)])
def test_few_labels_give_a_lower_bound(sampling, foreign):
    gold = monitor_of(chain(100), "r0,r1", sampling=sampling).explain("r5")["gold"]
    assert (gold["ec"], gold["ec_is_lower_bound"], gold["labelled"], gold["known_foreign"]) == (
        1,
        True,
        2,
        foreign,
    )


@pytest.mark.uncompiled
@pytest.mark.parametrize("seed", range(15))
def test_each_preview_is_what_its_events_would_leave(seed):
    rng = random.Random(seed)
    events, gold = random_events(rng, 250, 40, "ddddddddddddxa"), random_gold(rng, 40)
    members = max(reference.clusters(events)[0], key=len)
    explanation = ClusterAnalysis(ClusterCopy.of(monitor_of(events, gold)._run.view, min(members)))
    assert explanation.explanation().members == sorted(members)
    assert explanation.repairs[0]
    for repair in explanation.repairs[0]:
        parts = [part for part in reference.clusters([*events, *repair.events()])[0] if part <= members]
        assert repair.sizes.tolist() == sorted(map(len, parts), reverse=True)
        ecs = [len({gold[record] for record in part if record in gold}) for part in parts]
        assert repair.preview(1, False).ec == {ec: ecs.count(ec) for ec in ecs if ec}


@pytest.mark.parametrize("seed", range(10))
def test_components_match_networkx(seed):
    graph = nx.gnm_random_graph(200, 40 + 20 * seed, seed)
    expected = [min(nx.node_connected_component(graph, node)) for node in graph]
    assert connected_components(200, *np.array(graph.edges).T).tolist() == expected


def test_a_cluster_past_the_cap_is_explained_in_part():
    found = to_json(
        ClusterAnalysis(ClusterCopy.of(monitor_of(chain(500))._run.view, "r250", most_records=100)).explanation()
    )
    assert (found["size"], len(found["members"])) == (500, 100)
    assert "Only the 100 records nearest" in found["limit"]
    assert found["repairs"]


def test_an_unknown_or_deleted_record_is_named():
    monitor = monitor_of([*links("a-b"), {"op": "delete", "left": "b"}])
    for record in ("b", "nobody", "\ud800", ""):
        with pytest.raises(InputError, match="no record"):
            monitor.explain(record)


def test_the_terminal_view_tells_the_story(cli, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", chain(30, score=0.9) + links("r0-r9", score=0.1))
    out = cli("explain", log, "--record", "r3").out
    assert all(words in out for words in ("became suspect", "Largest merges", "Contradictions", "(recommended)"))


def test_the_recommended_repair_restores_precision_on_a_real_log(cli, data, tmp_path):
    log, gold = data / "logs/historical_50k_no_tf.csv.gz", data / "labels/historical_50k.csv.gz"
    before = audit(log, gold=gold, threshold=0.9)
    repair = tmp_path / "repair.jsonl"
    assert (
        cli(
            "explain",
            log,
            "--threshold",
            0.9,
            "--record",
            before.black_holes[0].member,
            "--write-repair",
            repair,
        ).status
        == 0
    )
    after = audit([log, repair], gold=gold, threshold=0.9).gold.observed
    assert after["pair_precision"] >= 0.9
    assert before.gold.observed["pair_recall"] - after["pair_recall"] <= 0.01
