"""The measures that compare two partitions, from their contingency table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.core.snapshot import MEASURES, Accuracy, Histogram, ratio, with_f1
from er_monitor.model import Array

OBSERVED = (*MEASURES, "adjusted_rand", "v_measure", "cluster_precision", "cluster_recall", "cluster_f1")


@dataclass(frozen=True)
class Contingency:
    """The cells of the table that are not empty. Every measure is a mean over records of what their cell looks like.

    >>> table = Contingency.of(cluster=np.array([0, 0, 1]), entity=np.array([0, 1, 2]), shared=np.array([2, 2, 3]))
    >>> table.measures()["cluster_precision"], round(table.measures()["adjusted_rand"], 3)
    (0.5, 0.588)
    """

    shared: Array  # n(c,e)
    cluster_size: Array  # the labelled records of c
    entity_size: Array  # and of e
    records: Array  # those that the row stands for: n(c,e), times the number of such cells

    @classmethod
    def of(cls, cluster: Array, entity: Array, shared: Array) -> Self:
        """From the cluster, the entity and n(c,e) of each cell."""
        return cls(shared, _total_of_each(cluster, shared), _total_of_each(entity, shared), shared)

    @classmethod
    def among_strangers(cls, shared: Array, entity: Array, cluster_size: Array, sizes: Histogram) -> Self:
        """The table of a whole log, in which each record outside these cells is an entity of its own.

        `sizes` counts the log's clusters by size. A `cluster_size` of 0 marks a record that the log never mentions.
        """
        size, clusters = np.array(sorted(sizes.items()), np.int64).reshape(-1, 2).T
        listed = np.bincount(np.searchsorted(size, cluster_size, "right"), shared, len(size) + 1)[1:].astype(np.int64)
        alone = np.ones(len(size), np.int64)
        return cls(
            shared=np.append(shared, alone),
            cluster_size=np.append(np.maximum(cluster_size, 1), size),
            entity_size=np.append(_total_of_each(entity, shared), alone),
            records=np.append(shared, size * clusters - listed),
        )

    def measures(self) -> Accuracy:
        """All of `OBSERVED`. With no record, none is defined."""
        records = int(self.records.sum())
        if not records:
            return dict.fromkeys(OBSERVED)
        sides = self.cluster_size, self.entity_size
        both, clustered, true = (int(self.records @ (size - 1)) // 2 for size in (self.shared, *sides))
        exact = (self.shared == self.cluster_size) & (self.shared == self.entity_size)
        matched = round(_sum_of_shares(self.records * exact, self.shared))
        values = (
            *with_f1(ratio(both, clustered), ratio(both, true)),
            *with_f1(*(_sum_of_shares(self.records * self.shared, size) / records for size in sides)),
            _adjusted_rand(both, clustered, true, pairs=records * (records - 1) // 2),
            _v_measure(*(_entropy(self.records, size) for size in (self.shared, *sides))),
            *with_f1(*(matched / round(_sum_of_shares(self.records, size)) for size in sides)),
        )
        return dict(zip(OBSERVED, values, strict=True))


def _total_of_each(group: Array, counts: Array) -> Array:
    """For each row, the sum of the counts in its group."""
    return np.bincount(group, counts).astype(np.int64)[group]


def _by_size(counts: Array, size: Array) -> tuple[Array, Array]:
    """The distinct sizes and their total counts. Whole numbers add up exactly, so the order of rows cannot matter."""
    sizes = np.unique(size)
    return sizes, np.bincount(np.searchsorted(sizes, size), counts)


def _sum_of_shares(counts: Array, size: Array) -> float:
    sizes, totals = _by_size(counts, size)
    return sum((totals / sizes).tolist())


def _entropy(records: Array, size: Array) -> float:
    """Of a partition in which so many records lie in parts of each size."""
    sizes, totals = _by_size(records, size)
    return float(totals @ np.log(totals.sum() / sizes) / totals.sum())


def _adjusted_rand(both: int, clustered: int, true: int, pairs: int) -> float:
    """Hubert and Arabie's index, in Python's integers: these products outgrow 64 bits from 100,000 records."""
    if both == clustered == true:
        return 1.0
    by_chance = clustered * true
    return 2 * (both * pairs - by_chance) / ((clustered + true) * pairs - 2 * by_chance)


def _v_measure(of_cells: float, of_clusters: float, of_entities: float) -> float:
    """From three entropies. The harmonic mean of homogeneity and completeness is the information over their mean."""
    apart = of_clusters + of_entities
    return min(max(2 * (apart - of_cells) / apart, 0.0), 1.0) if apart else 1.0
