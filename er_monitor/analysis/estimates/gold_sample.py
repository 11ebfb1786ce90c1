"""The gold as a probability sample of entities, with its expansion factors and bootstrap weights."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pyarrow.compute as pc

from er_monitor.analysis.estimates.record_sums import cell_sums
from er_monitor.analysis.measures.gold_overlap import LabelledRecords
from er_monitor.core.snapshot import Histogram
from er_monitor.model import Array

DRAWS = 1000

# A larger sample is resampled in this many batches of entities, so that the draws cost the same at any size.
MAX_BATCHES = 256


@dataclass(frozen=True)
class GoldSample:
    """The input of the estimators: the gold's cells, and the sizes of the clusters' unlabelled parts.

    A *cell* is the records that one gold entity has in one cluster. A cluster's *remainder* is its unlabelled records.
    A gold record that the log never mentions is a cell, and a cluster, of one.
    """

    # Shape (cells,):
    records: Array  # float64
    entity: Array  # int, an index into the entities
    cluster_size: Array  # int
    host_size: Array  # float64, the remainder that its cluster would have, had its entity not been drawn
    in_log: Array  # bool
    measured: Array  # float64, the share of its records whose accuracy is wanted: 1, except for a subgroup
    # Shape (entities,):
    entity_size: Array
    weight: Array
    expansion: Array  # float64, how many entities outside the sample it represents
    batch: Array  # int64, its bootstrap batch. Set by the order of the names, so the same in every run
    # Shape (kinds,), one row for remainders of equal size in clusters of equal size:
    remainder_size: Array
    remainder_cluster_size: Array
    remainder_count: Array
    # Of the whole log:
    log_records: int
    log_clusters: float  # of a subgroup, each record holds its share of a cluster
    log_pairs: int  # within clusters. Here and throughout, a pair counts once from each end

    @classmethod
    def of(cls, labelled: LabelledRecords, sizes: Histogram, sampling: str) -> Self:
        """Build the sample.

        Args:
            labelled: The gold records and their clusters.
            sizes: The number of clusters of each size in the whole log.
            sampling: How the gold was drawn: "entities" or "by-record".
        """
        cells = labelled.cells
        records = cells.shared.astype(float)
        in_log = cells.size > 0
        cluster_size = np.maximum(cells.size, 1)
        _, first, cluster = np.unique(cells.cluster, return_index=True, return_inverse=True)
        unlabelled = cluster_size[first] - np.bincount(cluster, records)
        touched_size, touched_remainder = cluster_size[first][in_log[first]], unlabelled[in_log[first]]

        size, count = np.array(sorted(sizes.items()), np.int64).reshape(-1, 2).T
        untouched = count - np.bincount(np.searchsorted(size, touched_size), minlength=len(size))
        remainder_size = np.append(size, touched_remainder)
        remainder_count = np.append(untouched, np.ones(len(touched_size)))
        nonempty = remainder_size * remainder_count > 0
        weight = labelled.gold.weights(sampling)
        log_records = int(count @ size)
        return cls(
            records=records,
            entity=cells.entity,
            cluster_size=cluster_size,
            host_size=unlabelled[cluster] + records,
            in_log=in_log,
            measured=np.ones(len(records)),
            entity_size=np.bincount(cells.entity, records, len(labelled.gold.names)),
            weight=weight,
            expansion=_expansion_factors(weight, np.bincount(cells.entity, records * in_log, len(weight)), log_records),
            batch=(pc.rank(labelled.gold.names).to_numpy().astype(np.int64) - 1) % MAX_BATCHES,
            remainder_size=remainder_size[nonempty],
            remainder_cluster_size=np.append(size, touched_size)[nonempty],
            remainder_count=remainder_count[nonempty],
            log_records=log_records,
            log_clusters=int(count.sum()),
            log_pairs=int(count @ (size * (size - 1))),
        )

    @property
    def covers_log(self) -> bool:
        """Whether every record is labelled, so that nothing is left to estimate."""
        return not len(self.remainder_size)

    @property
    def batches(self) -> int:
        """The number of batches of entities that the bootstrap resamples."""
        return min(MAX_BATCHES, len(self.batch))

    @cached_property
    def sums(self) -> Array:
        """The stacked `RecordSums` of each cell: float64 (cells, 7)."""
        whole = cell_sums(self.records, self.entity_size[self.entity], self.host_size, self.cluster_size)
        return whole * self.measured[:, None]

    @property
    def share_of_one_entity(self) -> float:
        """The share of all records that one sampled entity represents beyond its own, as a size-weighted mean."""
        if self.covers_log or not self.in_log.any():
            return 0.0
        others = self.expansion * self.entity_size
        return float(others @ others / others.sum() / (others + self.entity_size).sum())

    def bootstrap(self) -> Array:
        """Return Bayesian bootstrap weights of mean 1: float64 (draws, batches). Runs under one gold share them."""
        return _exponentials(self.batches)

    def by_batch(self, per_cell: Array) -> Array:
        """Sum a value of shape (cells,) over each batch, giving float64 (batches,)."""
        return np.bincount(self.batch[self.entity], per_cell, self.batches)

    def finite_bootstrap(self) -> Array:
        """Return `bootstrap` weights rounded down to whole entities, since the population is finite."""
        mean = np.bincount(self.batch, self.expansion) / np.bincount(self.batch)
        return np.floor(self.bootstrap() / np.log1p(1 / mean)) / mean


def _expansion_factors(weight: Array, records_in_log: Array, log_records: int) -> Array:
    """Return how many unsampled entities each sampled one represents: the odds against its being drawn.

    An entity of weight w is drawn, once or more, with chance 1 - exp(-rate / w). The rate is found by bisection, as
    that at which the Horvitz-Thompson estimate of the log's records equals their known number.
    """
    weights, kind = np.unique(weight / weight.max(), return_inverse=True)
    records = np.bincount(kind, records_in_log)
    low, high = -50.0, 5.0  # the logarithm of the rate
    for _ in range(40):
        middle = (low + high) / 2
        too_many = (records / -np.expm1(-np.exp(middle) / weights)).sum() > log_records
        low, high = (middle, high) if too_many else (low, middle)
    return 1 / np.expm1(np.minimum(np.exp(low) / weights, 50))[kind]


@lru_cache(4)
def _exponentials(batches: int) -> Array:
    return np.random.default_rng(0).exponential(size=(DRAWS, batches))
