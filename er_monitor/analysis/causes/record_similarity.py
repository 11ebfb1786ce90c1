"""Measure how similar records are, on a scale calibrated from the run itself.

A run's ordinary clusters are mostly right. So pairs from within them (*duplicates*) show how records of one entity
differ, and random pairs show how records of two entities differ.
"""

import numpy as np
from scipy import sparse

from er_monitor.analysis.causes.term_matrix import TermMatrix
from er_monitor.model import Array

PAIRS_AT_ONCE = 2**16
PAIRS_DRAWN = 2000
ROUNDING = 1e-9
# A field is informative if duplicates clash on it less than this share of what random pairs do. A row number is not.
INFORMATIVE = 0.75
# Fields with a total weight under this, such as a gender or a country alone, are too weak to compare records by.
LEAST_EVIDENCE = 0.5


def draw_pairs(rows: Array, count: int) -> tuple[Array, Array]:
    """Return the two ends of `count` random pairs of `rows`, or of all pairs if there are fewer. The seed is fixed."""
    if len(rows) * (len(rows) - 1) <= 2 * count:
        one, other = np.triu_indices(len(rows), 1)
    else:
        random = np.random.default_rng(0)
        one = random.integers(len(rows), size=count)
        other = (one + random.integers(1, len(rows), size=count)) % len(rows)
    return rows[one], rows[other]


def _in_common(held: sparse.csr_array, left: Array, right: Array, weights: Array | sparse.csr_array) -> Array:
    """For each pair of rows, sum the `weights` of the terms that both have."""
    sums = []
    for start in range(0, max(1, len(left)), PAIRS_AT_ONCE):
        some = slice(start, start + PAIRS_AT_ONCE)
        total = held[left[some]].multiply(held[right[some]]) @ weights
        sums.append(total.toarray() if sparse.issparse(total) else total)
    return np.concatenate(sums)


def overlap(held: sparse.csr_array, left: Array, right: Array, weights: Array) -> tuple[Array, Array]:
    """For each pair of rows, return the weight of their shared terms, and the mean of their two total weights."""
    mass = held @ weights
    return _in_common(held, left, right, weights), (mass[left] + mass[right]) / 2


class RecordSimilarity:
    """Compares records by the words in their fields. Records are given as rows of `terms`.

    Args:
        terms: The terms of all the records.
        ordinary: int, (n,): the rows of records outside flagged clusters.
        duplicates: The two ends of pairs of rows that share an ordinary cluster.

    Attributes:
        ordinary: How many ordinary records have any field.
        counts_elsewhere: int, (terms,): how many of those have each term.
        weights: float, (terms,): the inverse document frequency of each word of an informative field, else 0.
        noise: How much duplicates clash, as a share of how much random pairs do.
        duplicate_overlap: The median share of their words, by weight, that duplicates have in common.
    """

    def __init__(self, terms: TermMatrix, ordinary: Array, duplicates: tuple[Array, Array]) -> None:
        everyone = np.arange(terms.held.shape[0])
        has_fields = terms.values.max(axis=0) >= 0
        ordinary = ordinary[has_fields[ordinary]]
        self.terms = terms
        self.ordinary = len(ordinary)
        self.counts_elsewhere = terms.counts(ordinary)
        # A word weighs by its rarity. Whole values weigh nothing, as their words stand for them.
        rarity = np.log((len(everyone) + 1) / terms.counts(everyone)) * terms.is_word
        self._by_field = sparse.csr_array(
            (rarity, (np.arange(len(rarity)), terms.field)), (len(rarity), len(terms.values))
        )
        self._mass = (terms.held @ self._by_field).toarray()
        duplicate_clash = self._mean_clash(*duplicates)
        random_clash = self._mean_clash(*draw_pairs(np.flatnonzero(has_fields), PAIRS_DRAWN))
        self._informative = duplicate_clash < INFORMATIVE * random_clash
        self._duplicate_clash = duplicate_clash[self._informative]
        self._random_clash = random_clash[self._informative]
        noise = self._duplicate_clash / self._random_clash
        # A field weighs more if duplicates seldom clash on it and its words are rare, up to the weight of a unique one.
        self._field_weights = (1 - noise) ** 2 * np.minimum(self._random_clash, np.log(len(everyone) + 1))
        self.noise = float(np.average(noise, weights=self._field_weights)) if len(noise) else 0.0
        self.weights = rarity * self._informative[terms.field]
        shared, each = overlap(terms.held, *duplicates, self.weights)
        self.duplicate_overlap = float(np.median(shared[shared > 0] / each[shared > 0])) if shared.any() else 1.0

    def _clash(self, left: Array, right: Array) -> tuple[Array, Array]:
        """Return how much each pair clashes in each field, and whether both have a value: (pairs, fields) each.

        A clash is the weight of the words that one record has and the other lacks, on the side that has less of them.
        So a shortened value does not clash with the full one, and shared words do not hide a clash.
        """
        lesser = np.minimum(self._mass[left], self._mass[right])
        clash = lesser - _in_common(self.terms.held, left, right, self._by_field)
        return np.where(clash > ROUNDING, clash, 0), lesser > 0

    def _mean_clash(self, left: Array, right: Array) -> Array:
        clash, compared = self._clash(left, right)
        return clash.sum(axis=0) / np.maximum(1, compared.sum(axis=0))

    def dissimilarity(self, left: Array, right: Array, without: int = -1) -> float | None:
        """Measure how different some pairs of records are, on average.

        Args:
            left: int, (pairs,): the row of one end of each pair.
            right: int, (pairs,): the row of the other end.
            without: The index of a field to ignore.

        Returns:
            About 0 if they clash as duplicates do, and about 1 if as random pairs do. None if their fields are too
                weak.
        """
        clash, compared = (each[:, self._informative] for each in self._clash(left, right))
        weight = compared * self._field_weights * (np.flatnonzero(self._informative) != without)
        if weight.sum() <= LEAST_EVIDENCE * len(left):
            return None
        scaled = (clash - self._duplicate_clash) / (self._random_clash - self._duplicate_clash)
        return float((weight * scaled).sum() / weight.sum())
