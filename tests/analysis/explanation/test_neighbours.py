"""What `explain` shows of the clusters around a fragment."""

import random

import pytest

from tests import reference, reference_rules
from tests.helpers import clique, links, monitor_of, random_events, write_lines

FRAGMENTS = (
    clique(3, "a", score=0.9)
    + clique(2, "b", score=0.9)
    + links("a0-b0", score=0.4)
    + links("b1-a1", score=0.45)
    + links("a2-c", score=0.2)
    + links("far-away", score=0.9)
)


def test_a_fragment_shows_the_nearest_clusters_and_the_rejections_between_them():
    near, other = monitor_of(FRAGMENTS).explain("a0")["neighbours"]
    assert (near["record"], near["size"], near["rejected_pairs"], near["same_entity"]) == ("b0", 2, 2, None)
    assert [(each["left"], each["right"], each["score"]) for each in near["decisions"]] == [
        ("a1", "b1", 0.45),
        ("a0", "b0", 0.4),
    ]
    assert other["record"] == "c"


def test_gold_adds_the_fragments_that_were_never_compared():
    found = monitor_of(FRAGMENTS, "a0,far,away").explain("a0")["neighbours"]
    assert [(each["record"], each["same_entity"], each["rejected_pairs"]) for each in found] == [
        ("away", 2, 0),
        ("b0", 0, 2),
        ("c", 0, 1),
    ]


def test_the_terminal_shows_them(cli, tmp_path):
    out = cli("explain", write_lines(tmp_path / "log.jsonl", FRAGMENTS), "--record", "a0").out
    assert all(words in out for words in ("nearest other clusters", "Rejected decisions", "0.45"))


@pytest.mark.parametrize("seed", range(10))
def test_the_rejections_are_those_that_stand(seed):
    events = random_events(random.Random(seed), 60, 25, "ddddddddxa")
    clusters = reference.clusters(events)[0]
    rejected = [pair for pair, linked in reference_rules.standing(events)[0].items() if not linked]
    monitor = monitor_of(events)
    for own in clusters:
        found = monitor.explain(min(own))
        between = (sum(bool(pair & own and pair & other) for pair in rejected) for other in clusters if other != own)
        if not found["suspected"]:
            assert sorted(each["rejected_pairs"] for each in found["neighbours"]) == sorted(filter(None, between))
