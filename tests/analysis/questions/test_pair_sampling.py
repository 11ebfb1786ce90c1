"""The draw, and the estimates from it, against definitions that list every pair."""

import random
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binom

from er_monitor.analysis.questions.change_estimates import estimate_change
from er_monitor.analysis.questions.pair_sampling import ask_about_changes, ask_about_clusters, one_per_block
from er_monitor.analysis.questions.partition_hash import fingerprint
from er_monitor.analysis.questions.proportions import WeightedAnswers, share_of_yes
from er_monitor.analysis.questions.question_encoding import Answers, Question, unordered
from er_monitor.analysis.questions.run_estimates import estimate_from_answers
from er_monitor.notices import Notices
from er_monitor.offline.replay import replay
from er_monitor.options import Options


def view_of(cluster):
    """From {record: label}. Each cluster is a chain."""
    last, pairs = {}, []
    for record, label in cluster.items():
        pairs.append({"left": record, "right": last.get(label, record), "match": True})
        last[label] = record
    return replay([pa.Table.from_pylist(pairs)], Options()).view


def pairs_of(cluster):
    return {unordered(one, other) for one, other in combinations(cluster, 2) if cluster[one] == cluster[other]}


def precision(cluster, entity):
    return len(pairs_of(cluster) & pairs_of(entity)) / len(pairs_of(cluster))


def bcubed(cluster, entity):
    mates = {record: [other for other in cluster if cluster[other] == cluster[record]] for record in cluster}
    return np.mean([np.mean([entity[other] == entity[record] for other in mates[record]]) for record in cluster])


def answered(entity, *sheets):
    questions = tuple(Question.from_ticket(row.ticket) for sheet in sheets for row in sheet.rows)
    return Answers(questions, {each.pair: entity[each.left] == entity[each.right] for each in questions})


def truth(records):
    return {f"r{number}": number // 4 for number in range(records)}


def blurred(entity, seed, wrong=0.2):
    """A run that puts some records into one of a few clusters that they do not belong to."""
    rng = random.Random(seed)
    return {record: rng.randrange(4) if rng.random() < wrong else label for record, label in entity.items()}


def holds(interval, value):
    return interval.low - 1e-9 <= value <= interval.high + 1e-9


def codes(notices):
    return [notice.code for notice in notices.all]


@pytest.mark.parametrize("seed", range(5))
def test_a_sheet_with_room_for_every_pair_gives_the_exact_figures(seed):
    entity = truth(40)
    was, now = blurred(entity, seed), blurred(entity, seed + 100)
    before, after = view_of(was), view_of(now)
    own, change = ask_about_clusters(after, 1000), ask_about_changes(before, after, 1000)
    joined, parted, true = pairs_of(now) - pairs_of(was), pairs_of(was) - pairs_of(now), pairs_of(entity)
    assert sorted(unordered(row.left, row.right) for row in own.rows) == sorted(pairs_of(now))
    assert sorted(unordered(row.left, row.right) for row in change.rows) == sorted(joined | parted)

    audited = estimate_from_answers(after, answered(entity, own), Notices())
    changed = estimate_change(before, after, answered(entity, own, change), notices := Notices())
    for interval, expected in [
        (audited.pair_precision, precision(now, entity)),
        (audited.bcubed_precision, bcubed(now, entity)),
        (changed.good_merges, len(joined & true) / len(joined)),
        (changed.good_splits, len(parted - true) / len(parted)),
        (changed.pair_precision_change, precision(now, entity) - precision(was, entity)),
    ]:
        assert [*vars(interval).values()] == pytest.approx([expected] * 3)
    more_wrong = len(pairs_of(now) ^ true) - len(pairs_of(was) ^ true)
    assert changed.verdict == ("worse" if more_wrong > 0 else "better" if more_wrong else "same")
    assert codes(notices) == []


@pytest.mark.parametrize("mass", [[1] * 10, [1, 2, 30, 1, 1, 4, 2, 1, 9, 1], [50, 50, 1, 1, 1, 1, 1]])
def test_each_item_is_drawn_as_often_as_its_stated_chance(mass):
    rng, drawn, stated = np.random.default_rng(0), Counter(), {}
    for _ in range(2000):
        places, chances = one_per_block(np.array(mass, float), 4, rng)
        assert len(set(places)) == 4
        drawn.update(places)
        stated |= zip(places, chances, strict=True)
    assert [drawn[at] / 2000 for at in range(len(mass))] == pytest.approx(
        [stated[at] for at in sorted(stated)], abs=0.04
    )


@pytest.mark.parametrize("size", [20, 60], ids=["from a pool", "from all pairs"])
def test_estimates_are_centred_on_the_truth_and_their_intervals_hold(size):
    entity = truth(400)
    cluster = blurred(entity, 0, wrong=0.3)
    view = view_of(cluster)
    assert 20 * 100 < len(pairs_of(cluster)) < 60 * 100
    found = [
        estimate_from_answers(view, answered(entity, ask_about_clusters(view, size, s)), Notices()) for s in range(200)
    ]
    for name, expected in (
        ("pair_precision", precision(cluster, entity)),
        ("bcubed_precision", bcubed(cluster, entity)),
    ):
        intervals = [getattr(each, name) for each in found]
        assert np.mean([each.value for each in intervals]) == pytest.approx(expected, abs=0.01)
        assert np.mean([holds(each, expected) for each in intervals]) >= 0.92


def test_intervals_hold_at_every_share_even_if_the_order_predicts_nothing():
    rng, size = np.random.default_rng(0), 300
    bounds = np.zeros((size + 1, 20, 2))
    for count, nth in np.ndindex(size + 1, 20):
        yes = rng.permutation(size) < count
        bounds[count, nth] = share_of_yes(WeightedAnswers(np.full(size, 1 / size), yes, ~yes, *np.zeros((2, size))))[1:]
    for share in np.linspace(0, 1, 2001):
        held = ((bounds[..., 0] <= share + 1e-9) & (share - 1e-9 <= bounds[..., 1])).mean(axis=1)
        assert binom.pmf(np.arange(size + 1), size, share) @ held >= 0.92, share


def test_a_cluster_of_billions_of_pairs_is_sampled_evenly():
    ids = [f"r{number}" for number in range(100_000)]
    view = replay([pa.table({"record": ids, "cluster": ["one"] * len(ids)})], Options()).view
    sheet = ask_about_clusters(view, 1000)
    assert (sheet.pairs, len({unordered(row.left, row.right) for row in sheet.rows})) == (4_999_950_000, 1000)
    thirds = {name: at * 3 // len(ids) for at, name in enumerate(ids)}
    assert holds(estimate_from_answers(view, answered(thirds, sheet), Notices()).pair_precision, 1 / 3)


def test_a_seed_fixes_the_sheet_and_its_order_gives_no_hint():
    entity = truth(400)
    view = view_of(blurred(entity, 0))
    sheet = ask_about_clusters(view, 300, seed=1)
    assert sheet == ask_about_clusters(view, 300, seed=1)
    assert sheet.rows != ask_about_clusters(view, 300, seed=2).rows
    ranks = [Question.from_ticket(row.ticket).rank for row in sheet.rows]
    assert abs(np.corrcoef(ranks, range(300))[0, 1]) < 0.2


def test_open_questions_widen_the_interval_to_whatever_their_answers_might_be():
    entity = truth(400)
    cluster = blurred(entity, 0, wrong=0.1)
    view = view_of(cluster)
    whole = answered(entity, ask_about_clusters(view, 200))
    only_yes = replace(whole, same={pair: True for pair, same in whole.same.items() if same})
    deleted = replace(only_yes, questions=tuple(each for each in whole.questions if each.pair in only_yes.same))
    for answers in (only_yes, deleted):  # dropping the hard pairs as if at random would give a precision of 1
        audited = estimate_from_answers(view, answers, notices := Notices())
        assert holds(audited.pair_precision, precision(cluster, entity))
        assert holds(audited.bcubed_precision, bcubed(cluster, entity))
        assert (audited.pair_precision.high, audited.asked, audited.answered) == (1, 200, len(only_yes.same))
        assert codes(notices) == ["open_questions"]
    assert estimate_from_answers(view, replace(whole, same={}), Notices()) is None


def test_two_sheets_narrow_the_interval():
    entity = truth(400)
    view = view_of(blurred(entity, 0))
    sheets = [ask_about_clusters(view, 60, seed) for seed in (1, 2)]
    one, both = (estimate_from_answers(view, answered(entity, *some), Notices()) for some in (sheets[:1], sheets))
    assert both.asked == 120
    assert both.pair_precision.high - both.pair_precision.low < one.pair_precision.high - one.pair_precision.low


def test_a_sheet_belongs_to_its_clusters_however_they_came_about():
    entity = truth(40)
    view = view_of(entity)
    answers = answered(entity, ask_about_clusters(view, 30))
    assigned = replay([pa.table({"record": [*entity][::-1], "cluster": [*entity.values()][::-1]})], Options()).view
    assert (
        estimate_from_answers(assigned, answers, Notices())
        == estimate_from_answers(view, answers, Notices())
        is not None
    )
    swapped = view_of(entity | {"r0": 1, "r4": 0})  # the sizes are all as they were
    assert estimate_from_answers(swapped, answers, notices := Notices()) is None
    assert codes(notices) == ["answers_for_other_clusters"]


def test_the_fingerprint_that_sheets_hold_never_changes():
    assert fingerprint(view_of({"a": 1, "an id of more than eight bytes": 1, "é": 2})) == 5890187371084531123


def test_runs_that_mirror_each_other_are_seldom_called_worse_or_better():
    entity = truth(400)
    sound, blurry = entity, blurred(entity, 0)

    def copies(first, second):
        return {
            copy + name: (copy, label) for copy, run in (("a", first), ("b", second)) for name, label in run.items()
        }

    before, after, both = view_of(copies(sound, blurry)), view_of(copies(blurry, sound)), copies(entity, entity)
    sheets = (answered(both, ask_about_changes(before, after, 100, seed)) for seed in range(100))
    assert Counter(estimate_change(before, after, answers, Notices()).verdict for answers in sheets)["same"] >= 93


def test_a_change_is_judged_only_by_its_own_sheet_and_by_enough_of_it():
    entity = truth(400)
    before, after = view_of(entity), view_of({name: label // 2 for name, label in entity.items()})
    answers = answered(entity, ask_about_changes(before, after, 100))
    found = estimate_change(before, after, answers, Notices())
    assert (found.verdict, found.good_merges.value, found.good_splits, found.asked) == ("worse", 0, None, 100)
    assert holds(found.pair_precision_change, 12 / 28 - 1)
    assert found.pair_precision_change.high < 0
    few = replace(answers, same=dict(list(answers.same.items())[:10]))
    assert estimate_change(before, after, few, Notices()).verdict == "unknown"
    assert estimate_change(after, before, answers, notices := Notices()) is None
    assert "in the other order" in notices.all[0].message


def test_records_that_only_one_run_holds_are_no_change():
    entity = truth(8)
    assert ask_about_changes(view_of(entity), view_of(entity | {"new": 0}), 10).rows == []


def test_with_groups_a_small_one_gets_its_share_of_the_questions_and_nothing_is_biased():
    entity = truth(1200)
    cluster = blurred(entity, 0, wrong=0.1)
    view = view_of(cluster)
    rare = {name for name in entity if int(name[1:]) % 100 == 7}  # each is alone of its kind in its entity
    group = np.array([name in rare for name in view.names(view.live_records()).to_pylist()], np.int8)
    plain, spread = [ask_about_clusters(view, 60)], [ask_about_clusters(view, 60, seed, group) for seed in range(30)]
    asked = [np.mean([sum(bool(rare & {row.left, row.right}) for row in s.rows) for s in x]) for x in (plain, spread)]
    assert asked[0] < 5 < 20 < asked[1]
    found = [estimate_from_answers(view, answered(entity, sheet), Notices()).pair_precision for sheet in spread]
    assert np.mean([each.value for each in found]) == pytest.approx(precision(cluster, entity), abs=0.01)
    assert np.mean([holds(each, precision(cluster, entity)) for each in found]) >= 0.92
