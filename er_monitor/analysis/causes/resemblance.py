"""How alike records are, on a scale that the run itself sets.

The run's ordinary clusters are mostly right. So two records of one such cluster, *mates*, show what one entity
looks like, and two records drawn at random, *strangers*, show what two entities look like.
"""

import numpy as np
from scipy import sparse

from er_monitor.analysis.causes.terms import Terms
from er_monitor.model import Array

PAIRS_AT_ONCE = 2**16
PAIRS_DRAWN = 2000
ROUNDING = 1e-9
# A field tells entities apart if mates clash on it at most this much, beside strangers. A row number does not.
TELLING = 0.75
# Fields that weigh less than this in all, as a gender or a country does, cannot tell.
LEAST_EVIDENCE = 0.5


def draw_pairs(rows: Array, count: int) -> tuple[Array, Array]:
    """Pairs of two of these rows: all of them if they are few, and otherwise `count`, the same ones each time."""
    if len(rows) * (len(rows) - 1) <= 2 * count:
        one, other = np.triu_indices(len(rows), 1)
    else:
        random = np.random.default_rng(0)
        one = random.integers(len(rows), size=count)
        other = (one + random.integers(1, len(rows), size=count)) % len(rows)
    return rows[one], rows[other]


def _in_common(held: sparse.csr_array, left: Array, right: Array, weights: Array | sparse.csr_array) -> Array:
    """For each pair of rows, the `weights` of the terms that both hold, summed."""
    sums = []
    for start in range(0, max(1, len(left)), PAIRS_AT_ONCE):
        some = slice(start, start + PAIRS_AT_ONCE)
        total = held[left[some]].multiply(held[right[some]]) @ weights
        sums.append(total.toarray() if sparse.issparse(total) else total)
    return np.concatenate(sums)


def overlap(held: sparse.csr_array, left: Array, right: Array, weights: Array) -> tuple[Array, Array]:
    """For each pair of rows, the weight of the terms that both hold, and the mean weight of those that each holds."""
    mass = held @ weights
    return _in_common(held, left, right, weights), (mass[left] + mass[right]) / 2


class Likeness:
    """Records are rows of `terms`."""

    def __init__(self, terms: Terms, ordinary: Array, mates: tuple[Array, Array]) -> None:
        everyone = np.arange(terms.held.shape[0])
        has_fields = terms.values.max(axis=0) >= 0
        ordinary = ordinary[has_fields[ordinary]]
        self.terms, self.ordinary, self.held_elsewhere = terms, len(ordinary), terms.counts(ordinary)
        # A word weighs by its rarity. Whole values weigh nothing, as their words stand for them.
        rarity = np.log((len(everyone) + 1) / terms.counts(everyone)) * terms.is_word
        self._by_field = sparse.csr_array(
            (rarity, (np.arange(len(rarity)), terms.field)), (len(rarity), len(terms.values))
        )
        self._mass = (terms.held @ self._by_field).toarray()
        mates_clash = self._mean_clash(*mates)
        strangers_clash = self._mean_clash(*draw_pairs(np.flatnonzero(has_fields), PAIRS_DRAWN))
        self._telling = mates_clash < TELLING * strangers_clash
        self._mates_clash, self._strangers_clash = mates_clash[self._telling], strangers_clash[self._telling]
        noise = self._mates_clash / self._strangers_clash
        # A field counts for more the less mates clash on it, and the rarer its words, up to singling a record out.
        self._trust = (1 - noise) ** 2 * np.minimum(self._strangers_clash, np.log(len(everyone) + 1))
        # How much mates clash over all the fields, beside strangers.
        self.noise = float(np.average(noise, weights=self._trust)) if len(noise) else 0.0
        self.weights = rarity * self._telling[terms.field]
        shared, each = overlap(terms.held, *mates, self.weights)
        # The share of their words, by weight, that mates typically have in common.
        self.mates_overlap = float(np.median(shared[shared > 0] / each[shared > 0])) if shared.any() else 1.0

    def _clash(self, left: Array, right: Array) -> tuple[Array, Array]:
        """By pair and field: how far the two contradict each other, and whether both have a value.

        A clash is the weight of the words that one has and the other lacks, on the side that has less of them.
        So a shorter form is no clash, and words that both have, however many, do not hide one.
        """
        lesser = np.minimum(self._mass[left], self._mass[right])
        clash = lesser - _in_common(self.terms.held, left, right, self._by_field)
        return np.where(clash > ROUNDING, clash, 0), lesser > 0

    def _mean_clash(self, left: Array, right: Array) -> Array:
        clash, compared = self._clash(left, right)
        return clash.sum(axis=0) / np.maximum(1, compared.sum(axis=0))

    def strangeness(self, left: Array, right: Array, without: int = -1) -> float | None:
        """0 if these pairs clash as little as mates do, and 1 if as much as strangers; None if no field can tell.

        One field may be left out.
        """
        clash, compared = (each[:, self._telling] for each in self._clash(left, right))
        weight = compared * self._trust * (np.flatnonzero(self._telling) != without)
        if weight.sum() <= LEAST_EVIDENCE * len(left):
            return None
        scaled = (clash - self._mates_clash) / (self._strangers_clash - self._mates_clash)
        return float((weight * scaled).sum() / weight.sum())
