"""Which repair is recommended. `benchmarks/repairs.py` measures the choice on real logs."""

import random
from itertools import combinations, pairwise

import pytest

from benchmarks.repairs import alerted_clusters, outcomes
from er_monitor.analysis.explanation import repair_search
from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.analysis.explanation.repairs import Repair
from tests.helpers import chain, clique, links, monitor_of, random_events, random_gold

USUAL = [event for n in range(60) for event in clique(3, f"u{n}.", score=0.9)]


def chained(count, size, name="e"):
    """Cliques of true duplicates, each joined to the next by one link of the same score."""
    events = [event for n in range(count) for event in clique(size, f"{name}{n}.", score=0.9)]
    return events + [{"left": f"{name}{a}.0", "right": f"{name}{b}.1", "score": 0.9} for a, b in pairwise(range(count))]


def recommended(events, record, gold=None, **options):
    first = monitor_of(events, gold, **options).explain(record)["repairs"][0]
    return first if first["recommended"] else None


def test_parts_that_are_still_flagged_are_split_again():
    repair = recommended(USUAL + chained(400, 3), "e0.0")
    assert repair["resolves"] and "split its larger parts again" in repair["description"]


def test_a_finer_resolution_separates_entities_that_the_first_leaves_joined():
    repair = recommended(chained(24, 3), "e0.0", disable_rule=["never-compared"])
    assert repair["sizes"][0] <= 9


def test_the_threshold_is_raised_where_the_false_links_are_the_weak_ones():
    events = clique(4, "a", score=0.9) + clique(4, "b", score=0.9)
    events += [{"left": f"a{n}", "right": f"b{m}", "score": 0.6} for n, m in [(0, 0), (1, 1)]]
    assert recommended(events, "a0")["kind"] == "raise_threshold"


def test_a_repair_that_resolves_comes_before_one_with_fewer_disagreements():
    events = [*USUAL, *clique(8, "a", score=0.9), *clique(8, "b", score=0.9), *links("a0-b0", score=0.9)]
    events += [{"left": "c", "right": f"a{n}", "score": 0.6} for n in range(8)]
    repairs = monitor_of(events, max_size=8).explain("a0")["repairs"]
    assert repairs[0]["recommended"] and repairs[0]["resolves"]


def test_parts_that_stay_flagged_are_left_joined_so_that_no_new_alert_opens():
    labelled = [{"record": f"{name}{n}", "cluster": name} for name in "ab" for n in range(12)]  # no repair parts these
    assert not recommended(USUAL + labelled + links("a0-b0", score=0.9), "a0", max_size=9)
    events = USUAL + labelled + chained(6, 4) + links("a0-e0.2 b0-e3.3", score=0.9)
    repair = recommended(events, "a0", max_size=9)
    assert (repair["resolves"], repair["suspect_parts"], repair["sizes"]) == (False, 1, [40, 4, 4])


def test_cutting_the_links_of_a_cause_counts_as_no_disagreement():
    holders = [{"left": f"e{a}.0", "right": f"e{b}.0", "score": 0.9} for a, b in combinations(range(6), 2)]
    view = monitor_of([*(event for n in range(6) for event in clique(2, f"e{n}.", score=0.8)), *holders])._run.view
    cluster = ClusterCopy.of(view, "e0.0")
    cause = Repair(cluster, "cut_cause", "", cluster.since > 6)
    assert repair_search.find_repairs(cluster, cause)[0][0] is cause


def test_a_cluster_too_large_for_louvain_is_cut_by_label_propagation(monkeypatch):
    monkeypatch.setattr(repair_search, "LOUVAIN_LINKS", 10)
    assert recommended(chained(6, 8), "e0.0")["sizes"] == [8] * 6


def test_gold_that_shows_one_entity_stops_a_repair_that_its_shape_invites():
    events = chained(2, 4)
    assert recommended(events, "e0.0")
    assert not recommended(events, "e0.0", {event[end]: "same" for event in events for end in ("left", "right")})


def test_a_few_labels_correct_a_repair_and_do_not_replace_it():
    gold = {"e0.0": "x", "e1.1": "x", "e4.2": "y", "e4.3": "z"}
    repair = recommended(chained(6, 5), "e0.0", gold)
    assert (repair["true_links_cut"], max(map(int, repair["ec"]))) == (0, 1)
    assert repair["sizes"][:4] == [10, 5, 5, 5]


@pytest.mark.parametrize("seed", range(12))
def test_disagreements_equal_their_definition(seed):
    rng = random.Random(seed)
    gold = random_gold(rng, 20)
    events = [*random_events(rng, 30, 20, "d"), *chain(20, score=0.9)]
    view = monitor_of(events, gold)._run.view
    cluster = ClusterCopy.of(view, "r0")
    cut, doubtful = (cluster.decided & [rng.random() < share for _ in cluster.left] for share in (0.5, 0.2))
    repair = Repair(cluster, "", "", cut)
    ends = zip(cluster.left, cluster.right, cluster.decided & ~doubtful, strict=True)
    trusted = {frozenset((left, right)) for left, right, counts in ends if counts}
    wrong = 0
    for pair in combinations(range(len(cluster.names)), 2):
        one, other = cluster.entity[list(pair)]
        belong = one == other if min(one, other) >= 0 else frozenset(pair) in trusted
        wrong += belong != (repair.parts[pair[0]] == repair.parts[pair[1]])
    assert repair.disagreements(doubtful) == wrong


def test_with_full_gold_no_listed_repair_beats_the_recommended_one(data):
    found = [outcomes(*cluster) for cluster in alerted_clusters("historical_50k", 0.5, gold=True)]
    assert len(found) > 20
    for best, *others in found:
        assert best.resolves and not any(other.beats(best) for other in others)
