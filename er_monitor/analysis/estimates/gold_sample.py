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

# A larger sample is resampled in this many groups of entities, so that the draws cost the same at any size.
MOST_GROUPS = 256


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
    # For each entity:
    entity_size: Array
    weight: Array
    group: Array  # by the order of the names, so the same in every run and for any order of the file
    # For each kind of remainder:
    remainder_size: Array
    remainder_cluster_size: Array
    remainder_count: Array
    # Of the whole log:
    log_records: int
    log_clusters: int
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
        return cls(
            records=records,
            entity=cells.entity,
            cluster_size=cluster_size,
            room=unlabelled[cluster] + records,
            in_log=in_log,
            entity_size=np.bincount(cells.entity, records, len(gold.names)),
            weight=gold.weights(sampling),
            group=(pc.rank(gold.names).to_numpy().astype(np.int64) - 1) % MOST_GROUPS,
            remainder_size=remainder_size[left],
            remainder_cluster_size=np.append(size, touched_size)[left],
            remainder_count=remainder_count[left],
            log_records=int(count @ size),
            log_clusters=int(count.sum()),
            log_pairs=int(count @ (size * (size - 1))),
        )

    @property
    def covers_log(self) -> bool:
        """Whether every record is labelled, so that nothing is left to estimate."""
        return not len(self.remainder_size)

    @property
    def groups(self) -> int:
        """How many groups of entities there are to resample."""
        return min(MOST_GROUPS, len(self.group))

    @cached_property
    def tallies(self) -> Array:
        """The stacked `Tally` of each cell."""
        return tally_cells(self.records, self.entity_size[self.entity], self.room, self.cluster_size)

    @cached_property
    def stands_for(self) -> Array:
        """How many entities outside the sample each one in it stands for: the odds against its being drawn.

        An entity of weight w is drawn, once or more, with chance 1 - exp(-rate / w). The rate is found by bisection,
        as that at which the Horvitz-Thompson estimate of the log's records equals their known number.
        """
        weights, kind = np.unique(self.weight / self.weight.max(), return_inverse=True)
        records = np.bincount(kind[self.entity], self.records * self.in_log, len(weights))
        low, high = -50.0, 5.0  # the logarithm of the rate
        for _ in range(40):
            middle = (low + high) / 2
            too_many = (records / -np.expm1(-np.exp(middle) / weights)).sum() > self.log_records
            low, high = (middle, high) if too_many else (low, middle)
        return 1 / np.expm1(np.minimum(np.exp(low) / weights, 50))[kind]

    @property
    def share_of_one_entity(self) -> float:
        """The share of all records that a sampled entity speaks for, beyond its own: the mean, weighted by itself."""
        if self.covers_log or not self.in_log.any():
            return 0.0
        others = self.stands_for * self.entity_size
        return float(others @ others / others.sum() / (others + self.entity_size).sum())

    def bootstrap(self) -> Array:
        """Bayesian bootstrap weights of mean 1, by draw and group. Every run under one gold gets the same."""
        return _exponentials(self.groups)

    def by_group(self, per_cell: Array) -> Array:
        """The sum over the cells of each group."""
        return np.bincount(self.group[self.entity], per_cell, self.groups)

    def finite_bootstrap(self) -> Array:
        """The same, rounded down to whole entities: a drawn entity may well have no like among the others."""
        mean = np.bincount(self.group, self.stands_for) / np.bincount(self.group)
        return np.floor(self.bootstrap() / np.log1p(1 / mean)) / mean


@lru_cache(4)
def _exponentials(groups: int) -> Array:
    return np.random.default_rng(0).exponential(size=(DRAWS, groups))
