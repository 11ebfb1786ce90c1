"""Answers used as labelled pairs, to judge decisions and to confirm black holes."""

from collections import Counter, defaultdict
from dataclasses import replace
from math import ceil

import numpy as np
import pyarrow as pa

from er_monitor.analysis.arrays import connected_components
from er_monitor.analysis.questions.proportions import WeightedAnswers, share_of_yes
from er_monitor.analysis.questions.question_encoding import PRECISION, Answers, Question
from er_monitor.analysis.questions.run_estimates import matching_draws
from er_monitor.core.view import View
from er_monitor.model import EntityBound, EntityBounds, PairGold

CONFIDENCE = 0.99


def as_labels(view: View, answers: Answers) -> list[PairGold | EntityBounds]:
    """Return what to apply to the engine so that the answers count as labelled pairs. Entity gold stays in force."""
    gold = answers.added_to(view.gold)
    return [gold, confirmed_black_holes(view, answers)] if gold else [confirmed_black_holes(view, answers)]


def confirmed_black_holes(view: View, answers: Answers) -> EntityBounds:
    """Find the clusters in which the answers show at least `--max-ec` entities."""
    labels = answers.labelled_pairs()
    coded = pa.concat_arrays([labels.left, labels.right]).dictionary_encode()
    left, right = coded.indices.to_numpy().reshape(2, -1)
    records = view.find(coded.dictionary)
    cluster = np.full(len(records), -1)
    cluster[records >= 0] = view.cluster_of(records[records >= 0])
    entity = connected_components(
        len(records), left[labels.match], right[labels.match]
    )  # records joined by yes are one entity
    inside = (cluster[left] == cluster[right]) & (cluster[left] >= 0)

    different = defaultdict(list)
    for at in np.flatnonzero(inside & ~labels.match):
        different[int(cluster[left[at]])].append((left[at], right[at]))
    answered = np.bincount(cluster[left[inside]])
    likely = _entity_lower_bounds(view, answers)
    found = []
    for number, pairs in different.items():
        proved = _greedy_clique_size(entity[np.array(pairs)].tolist())
        entities = max(proved, likely.get(number, 1))
        sure = "" if entities == proved else f", with {CONFIDENCE:.0%} confidence"
        reason = (
            f"answers show at least {entities:,} entities in it{sure} "
            f"({len(pairs):,} of {answered[number]:,} answered pairs differ)"
        )
        if entities >= view.settings.max_ec:
            found.append(EntityBound(tuple(coded.dictionary.take(np.unique(pairs)).to_pylist()), entities, reason))
    return EntityBounds(tuple(found))


def _greedy_clique_size(pairs: list[tuple[int, int]]) -> int:
    """Return the size of a set in which every two entities are known to differ. A larger set may exist."""
    import networkx as nx

    # A no between two records that a chain of yes joins proves nothing.
    return max(1, nx.approximation.large_clique_size(nx.Graph((one, other) for one, other in pairs if one != other)))


def _entity_lower_bounds(view: View, answers: Answers) -> dict[int, int]:
    """Bound the number of entities in each cluster from below, by its share of yes.

    Random pairs of a large cluster seldom share a record, so they prove little directly. But of the ways to divide n
    records among k entities, equal parts give the fewest true pairs: a share of (n / k - 1) / (n - 1). So a share of at
    most q means that k >= n / (1 + q (n - 1)). A sheet with deleted rows is left out, since we cannot tell from which
    clusters they came.
    """
    present = Counter(question.draw for question in answers.questions)
    draws = [draw for draw in matching_draws(view, answers) if draw.about == PRECISION and present[draw] == draw.asked]
    questions = [question for question in answers.questions if question.draw in draws]
    clusters = view.cluster_of(view.find(pa.array([question.left for question in questions], pa.string())))
    by_cluster: dict[int, list[Question]] = defaultdict(list)
    for number, question in zip(clusters.tolist(), questions, strict=True):
        by_cluster[number].append(question)
    sizes = view.clusters().size
    likely = {}
    for number, own in by_cluster.items():
        if any(answers.same.get(question.pair) is False for question in own):
            sample = WeightedAnswers.of(
                replace(answers, questions=tuple(own)), draws, lambda question: question.pair_share
            )
            # The sheet was not stratified by cluster, so no finite-population correction applies here.
            sample = sample._replace(weight=sample.weight / sample.weight.sum(), chance=np.zeros(len(own)))
            if true := share_of_yes(sample, CONFIDENCE):
                likely[number] = ceil(sizes[number] / (1 + true.high * (sizes[number] - 1)) - 1e-9)
    return likely
