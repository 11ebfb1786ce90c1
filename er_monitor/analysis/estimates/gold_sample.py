"""The gold as a probability sample: its cells, what each entity stands for, and how to resample it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pyarrow.compute as pc

from er_monitor.analysis.estimates.tally import tally_cells
from er_monitor.analysis.labelled import Labelled
from er_monitor.core.snapshot import Histogram
from er_monitor.model import Array

DRAWS = 1000

# A larger sample is resampled in this many batches of entities, so that the draws cost the same at any size.
MOST_BATCHES = 256


@dataclass(frozen=True)
class GoldSample:
    """What the estimators know: the gold's cells, and what is left of the clusters.

    A *cell* is the records that one gold entity has in one cluster. A cluster's *remainder* is its unlabelled records.
    A gold record that the log never mentions is a cell, and a cluster, of one.
    """

    # For each cell:
    records: Array
    entity: Array
    cluster_size: Array
    room: Array  # the remainder that its cluster would have, had its entity not been drawn
    in_log: Array
    measured: Array  # the share of its records whose accuracy is wanted: 1, except for a subgroup
    # For each entity:
    entity_size: Array
    weight: Array
    stands_for: Array  # how many entities outside the sample
    batch: Array  # by the order of the names, so the same in every run and for any order of the file
    # For each kind of remainder:
    remainder_size: Array
    remainder_cluster_size: Array
    remainder_count: Array
    # Of the whole log:
    log_records: int
    log_clusters: float  # of a subgroup, each record holds its share of a cluster
    log_pairs: int  # within clusters. Here and throughout, a pair counts once from each end

    @classmethod
    def of(cls, labelled: Labelled, sizes: Histogram, sampling: str) -> Self:
        """Set the labelled records against `sizes`, the number of clusters of each size."""
        cells, gold = labelled.cells, labelled.gold
        records, in_log, cluster_size = cells.shared.astype(float), cells.size > 0, np.maximum(cells.size, 1)
        _, first, cluster = np.unique(cells.cluster, return_index=True, return_inverse=True)
        unlabelled = cluster_size[first] - np.bincount(cluster, records)
        touched_size, touched_remainder = cluster_size[first][in_log[first]], unlabelled[in_log[first]]

        size, count = np.array(sorted(sizes.items()), np.int64).reshape(-1, 2).T
        untouched = count - np.bincount(np.searchsorted(size, touched_size), minlength=len(size))
        remainder_size = np.append(size, touched_remainder)
        remainder_count = np.append(untouched, np.ones(len(touched_size)))
        left = remainder_size * remainder_count > 0
        weight, log_records = gold.weights(sampling), int(count @ size)
        return cls(
            records=records,
            entity=cells.entity,
            cluster_size=cluster_size,
            room=unlabelled[cluster] + records,
            in_log=in_log,
            measured=np.ones(len(records)),
            entity_size=np.bincount(cells.entity, records, len(gold.names)),
            weight=weight,
            stands_for=_odds_against(weight, np.bincount(cells.entity, records * in_log, len(weight)), log_records),
            batch=(pc.rank(gold.names).to_numpy().astype(np.int64) - 1) % MOST_BATCHES,
            remainder_size=remainder_size[left],
            remainder_cluster_size=np.append(size, touched_size)[left],
            remainder_count=remainder_count[left],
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
        """How many batches of entities there are to resample."""
        return min(MOST_BATCHES, len(self.batch))

    @cached_property
    def tallies(self) -> Array:
        """The stacked `Tally` of each cell."""
        whole = tally_cells(self.records, self.entity_size[self.entity], self.room, self.cluster_size)
        return whole * self.measured[:, None]

    @property
    def share_of_one_entity(self) -> float:
        """The share of all records that a sampled entity speaks for, beyond its own: the mean, weighted by itself."""
        if self.covers_log or not self.in_log.any():
            return 0.0
        others = self.stands_for * self.entity_size
        return float(others @ others / others.sum() / (others + self.entity_size).sum())

    def bootstrap(self) -> Array:
        """Bayesian bootstrap weights of mean 1, by draw and batch. Every run under one gold gets the same."""
        return _exponentials(self.batches)

    def by_batch(self, per_cell: Array) -> Array:
        """The sum over the cells of each batch."""
        return np.bincount(self.batch[self.entity], per_cell, self.batches)

    def finite_bootstrap(self) -> Array:
        """The same, rounded down to whole entities: a drawn entity may well have no like among the others."""
        mean = np.bincount(self.batch, self.stands_for) / np.bincount(self.batch)
        return np.floor(self.bootstrap() / np.log1p(1 / mean)) / mean


def _odds_against(weight: Array, records_in_log: Array, log_records: int) -> Array:
    """The odds against each entity's being drawn.

    An entity of weight w is drawn, once or more, with chance 1 - exp(-rate / w). The rate is found by bisection,
    as that at which the Horvitz-Thompson estimate of the log's records equals their known number.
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
