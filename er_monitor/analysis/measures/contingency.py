"""Measures that compare two partitions, computed from their contingency table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.core.snapshot import MEASURES, Accuracy, Histogram, ratio, with_f1
from er_monitor.model import Array

OBSERVED = (*MEASURES, "adjusted_rand", "v_measure", "cluster_precision", "cluster_recall", "cluster_f1")


@dataclass(frozen=True)
class Contingency:
    """The non-empty cells of the contingency table of clusters and entities. One row may stand for many equal cells.

    Attributes:
        shared: The records that the cell's cluster and entity share. Like the others, int64 of shape (rows,).
        cluster_size: The labelled records in the cell's cluster.
        entity_size: The labelled records in the cell's entity.
        records: The records that the row stands for: `shared` times the number of such cells.

    >>> table = Contingency.of(cluster=np.array([0, 0, 1]), entity=np.array([0, 1, 2]), shared=np.array([2, 2, 3]))
    >>> table.measures()["cluster_precision"], round(table.measures()["adjusted_rand"], 3)
    (0.5, 0.588)
    """

    shared: Array
    cluster_size: Array
    entity_size: Array
    records: Array

    @classmethod
    def of(cls, cluster: Array, entity: Array, shared: Array) -> Self:
        """Build the table from each cell's cluster number, entity number and count of shared records."""
        return cls(shared, _group_totals(cluster, shared), _group_totals(entity, shared), shared)

    @classmethod
    def with_unlisted_as_singletons(cls, shared: Array, entity: Array, cluster_size: Array, sizes: Histogram) -> Self:
        """Build the table of a whole log, in which each record outside the given cells is its own entity.

        Args:
            shared: The records in each cell.
            entity: Each cell's entity number.
            cluster_size: The size of each cell's cluster, or 0 for a record that the log never mentions.
            sizes: The number of the log's clusters of each size.
        """
        size, clusters = np.array(sorted(sizes.items()), np.int64).reshape(-1, 2).T
        listed = np.bincount(np.searchsorted(size, cluster_size, "right"), shared, len(size) + 1)[1:].astype(np.int64)
        alone = np.ones(len(size), np.int64)
        return cls(
            shared=np.append(shared, alone),
            cluster_size=np.append(np.maximum(cluster_size, 1), size),
            entity_size=np.append(_group_totals(entity, shared), alone),
            records=np.append(shared, size * clusters - listed),
        )

    def measures(self) -> Accuracy:
        """Return every measure in `OBSERVED`. All are None if the table is empty."""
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


def _group_totals(group: Array, counts: Array) -> Array:
    """Return, for each row, the sum of the counts in its group."""
    return np.bincount(group, counts)[group].astype(np.int64)


def _by_size(counts: Array, size: Array) -> tuple[Array, Array]:
    """Return the distinct sizes and the total count of each. These sums are exact, so row order has no effect."""
    sizes = np.flatnonzero(np.bincount(size))
    return sizes, np.bincount(size, counts)[sizes]


def _sum_of_shares(counts: Array, size: Array) -> float:
    sizes, totals = _by_size(counts, size)
    return sum((totals / sizes).tolist())


def _entropy(records: Array, size: Array) -> float:
    """Return the entropy of a partition, given how many records lie in parts of each size."""
    sizes, totals = _by_size(records, size)
    return float(totals @ np.log(totals.sum() / sizes) / totals.sum())


def _adjusted_rand(both: int, clustered: int, true: int, pairs: int) -> float:
    """Return Hubert and Arabie's index. It needs Python integers, as its products overflow int64."""
    if both == clustered == true:
        return 1.0
    by_chance = clustered * true
    return 2 * (both * pairs - by_chance) / ((clustered + true) * pairs - 2 * by_chance)


def _v_measure(of_cells: float, of_clusters: float, of_entities: float) -> float:
    """Return the V-measure from three entropies: the mutual information over the mean of the partitions' entropies."""
    total = of_clusters + of_entities
    return min(max(2 * (total - of_cells) / total, 0.0), 1.0) if total else 1.0
