"""Implicit stratification: an order of pairs in which neighbours are likely to get the same answer.

The order never biases an estimate. The better it predicts, the smaller the error.
"""

import numpy as np

from er_monitor.analysis.questions.joined_pairs import PairPool
from er_monitor.core.view import View
from er_monitor.model import Array

# A hub may have millions of neighbours. This many, evenly spaced, show how many of them another record shares.
NEIGHBOURS_TRIED = 32


def stratified_order(view: View, pool: PairPool) -> Array:
    """Return the order of the pool's pairs, as int64 indices.

    Pairs are sorted by their cluster's size in powers of 2, and then by the sum of their ranks in score and in shared
    neighbours. Every other size class runs backwards, so that similar pairs meet where two classes join.
    """
    score, overlap = _predictors(view, pool)
    size_class = np.log2(pool.size).astype(np.int64)
    direction = 1 - 2 * (size_class % 2)
    predicted = _ranks(score) + _ranks(overlap)
    return np.lexsort((-pool.size * direction, predicted * direction, size_class))


def _ranks(values: Array) -> Array:
    """Rank the values. Equal values share the middle of their ranks."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[index]


def _predictors(view: View, pool: PairPool) -> tuple[Array, Array]:
    """Return each pair's score (-inf if never compared), and the Jaccard overlap of its records' neighbours."""
    decisions = view.pairs()
    ends = np.union1d(pool.left, pool.right)
    keys, scores = [], []
    links = [_key(ends, ends)]  # a record counts among its own neighbours
    for one, other in ((decisions.left, decisions.right), (decisions.right, decisions.left)):
        near = np.flatnonzero(np.isin(one, ends, kind="table"))
        near = near[decisions.since[near] != 0]
        key = _key(one[near], other[near])
        linked = decisions.since[near] > 0
        given = decisions.score[near]
        keys.append(key)
        scores.append(np.where(np.isnan(given), np.where(linked, np.inf, -np.inf), given))
        links.append(key[linked])
    asked = _key(pool.left, pool.right)
    order = np.argsort(asked)
    score = np.full(len(asked), -np.inf)
    for key, given in zip(keys, scores, strict=True):
        at, found = _find(asked[order], key)
        score[order[at[found]]] = given[found]
    return score, _overlap(np.sort(np.concatenate(links)), pool.left, pool.right)


def _overlap(links: Array, left: Array, right: Array) -> Array:
    """Estimate the Jaccard overlaps. `links` are sorted keys, so each record's neighbours are contiguous."""
    ends = np.array([left, right], np.int64)
    start = np.searchsorted(links, ends << 32)
    degree = np.searchsorted(links, (ends + 1) << 32) - start
    pairs = np.arange(len(left))
    lesser = degree.argmin(axis=0)
    first, count, other = start[lesser, pairs], degree[lesser, pairs], ends[1 - lesser, pairs]
    tried = np.minimum(count, NEIGHBOURS_TRIED)
    hits = np.zeros(len(left))
    for nth in range(NEIGHBOURS_TRIED):
        pairs = pairs[tried[pairs] > nth]
        neighbour = links[first[pairs] + nth * count[pairs] // tried[pairs]] % 2**32
        hits[pairs] += _find(links, _key(other[pairs], neighbour))[1]
    shared = hits * count / tried
    return shared / (degree.sum(axis=0) - shared)


def _key(one: Array, other: Array) -> Array:
    return one.astype(np.int64) << 32 | other


def _find(ordered: Array, keys: Array) -> tuple[Array, Array]:
    """Return each key's index in `ordered`, and whether it is there."""
    at = np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)
    return at, ordered[at] == keys
