"""Each term of the prior, by a case whose estimate is wrong, or needlessly wide, without it."""

import pytest

from tests.analysis.estimates.test_estimator import estimate_of, triples
from tests.analysis.groups.test_accuracy_by_group import groups_in
from tests.helpers import chain, monitor_of


def entities(sizes, cut=None):
    """One chain for each entity, less its link number `cut`, and gold on every tenth."""
    events = [
        link | {"match": at != cut} for n, size in enumerate(sizes) for at, link in enumerate(chain(size, f"e{n}/"))
    ]
    return events, {f"e{n}/{k}": f"e{n}" for n, size in enumerate(sizes) for k in range(size) if n % 10 == 0}


def varied():
    return entities([2 + n % 7 * (n % 3) for n in range(1000)])


def test_a_giant_that_the_gold_never_hits_is_one_whole_entity():
    """Needs the point estimate's pseudo-entity, the unexplained records, and their sharing between two classes."""
    events, gold = triples(1000)
    assert estimate_of(events + chain(1500), gold).value("pair_precision") > 0.95


def test_the_pareto_tail_allows_for_an_entity_larger_than_any_in_the_sample():
    events, gold = varied()  # the largest has 14 records
    assert estimate_of(events + chain(40), gold).intervals()["pair_precision"].high == 1


def test_a_sample_of_equal_sizes_does_not_rule_out_a_larger_entity():
    """Needs the prior of the tail's slope."""
    events, gold = triples(1000)
    sixes = [link for n in range(3) for link in chain(6, f"six{n}/")]
    assert estimate_of(events + sixes, gold).intervals()["pair_precision"].high >= 0.999


def test_drawn_by_record_a_sampled_giant_does_not_make_others_likely():
    """A giant was certain to be drawn, so the tail starts from the largest size that could have been missed."""
    events, gold = triples(1000)
    gold |= {f"giant{k}": "giant" for k in range(200)}
    found = estimate_of(events + chain(200, "giant") + chain(30), gold, "by-record")
    assert found.intervals()["pair_recall"].low > 0.95


def test_the_pseudo_entity_does_not_raise_a_low_recall():
    events, gold = entities([6] * 1000, cut=2)
    assert estimate_of(events + chain(300), gold).value("pair_recall") == pytest.approx(0.4, abs=0.01)


def test_a_flawless_sample_allows_for_one_flawed_entity_in_half_of_the_draws():
    """Needs the mid-p rule and the expansion factor. One of 100 entities holds 1% of the pairs."""
    assert 0.98 < estimate_of(*triples(1000)).intervals()["pair_precision"].low < 0.99


def test_well_sampled_classes_share_one_doubt_about_recall():
    """Needs the decay per hit and the sharing: with a pseudo-entity in each class, the low end is 0.91."""
    assert estimate_of(*varied()).intervals()["pair_recall"].low > 0.95


def test_a_small_subgroup_does_not_borrow_the_certainty_of_the_whole_sample():
    """Needs the subgroup's share of the hits, which adds up to 2 points of coverage on dblp_acm."""
    events, gold = varied()
    view = monitor_of(events, gold, sampling="entities")._run.view
    kind = {event[end]: "many" for event in events for end in ("left", "right")}
    kind |= {record: "few" for record in kind if int(record[1:].split("/")[0]) < 40}
    assert groups_in(view, kind).by_value["few"].estimated["pair_recall"].low < 0.4
