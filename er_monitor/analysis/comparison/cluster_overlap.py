"""The overlap between the clusters of two runs, and the groups of clusters that merged, split or regrouped."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.arrays import connected_components, top_indices
from er_monitor.core.view import View
from er_monitor.model import Array

LISTED = 10


@dataclass(frozen=True)
class ChangedGroup:
    """Clusters of two runs that are connected by the records that they share."""

    records: int
    clusters_before: int
    sizes_before: list[int]
    clusters_after: int
    sizes_after: list[int]
    examples: list[str]


@dataclass(frozen=True)
class ChangedGroups:
    """All the groups of one shape (merged, split or regrouped): their number, their records and the largest few."""

    count: int
    records: int
    largest: list[ChangedGroup]


@dataclass(frozen=True)
class ClusterOverlap:
    """The contingency table of two runs' clusters, over the records that both runs hold.

    A cell is the set of records that one cluster of BEFORE shares with one cluster of AFTER. Only cells that are not
    empty are kept. All arrays hold integers. The first four have shape (cells,), and the others (shared records,).

    Attributes:
        before: The cluster of each cell in BEFORE.
        after: The cluster of each cell in AFTER.
        size: The number of records in each cell.
        member: One record of each cell, by its number in BEFORE.
        records_before: The number in BEFORE of each record of both runs.
        records_after: Its number in AFTER.
    """

    before: Array
    after: Array
    size: Array
    member: Array
    records_before: Array
    records_after: Array

    @classmethod
    def of(cls, before: View, after: View) -> Self:
        """Match the records of two runs by id, and count those of each cell."""
        old = before.live_records()
        new = after.find(before.names(old))
        old, new = old[new >= 0], new[new >= 0]
        old_cluster, new_cluster = before.cluster_of(old), after.cluster_of(new)
        keys = old_cluster.astype(np.int64) << 32 | new_cluster
        _, first, size = np.unique(keys, return_index=True, return_counts=True)
        return cls(old_cluster[first], new_cluster[first], size, old[first], old, new)


class GroupedOverlap:
    """The connected groups of an overlap. A group's shape is given by how many clusters it has in each run."""

    def __init__(self, overlap: ClusterOverlap, before: View) -> None:
        self._overlap = overlap
        self._before = before
        old, new = (np.unique(side, return_inverse=True)[1] for side in (overlap.before, overlap.after))
        olds, news = old.max(initial=-1) + 1, new.max(initial=-1) + 1
        group = connected_components(olds + news, old, new + olds)
        self._group_of_cell = group[old]
        self._clusters_before = np.bincount(group[:olds], minlength=olds)
        self._clusters_after = np.bincount(group[olds:], minlength=olds)
        self._records = np.bincount(self._group_of_cell, overlap.size, olds).astype(np.int64)

    @property
    def unchanged(self) -> int:
        """The number of clusters that are the same in both runs."""
        return int(((self._clusters_before == 1) & (self._clusters_after == 1)).sum())

    def groups(self, many_before: bool, many_after: bool) -> ChangedGroups:
        """Return the groups that have several clusters, or exactly one, in each run."""
        before, after = self._clusters_before, self._clusters_after
        chosen = (before > 0) & ((before > 1) == many_before) & ((after > 1) == many_after)
        listed = [group for group in top_indices(self._records * chosen, LISTED) if chosen[group]]
        return ChangedGroups(int(chosen.sum()), int(self._records[chosen].sum()), list(map(self._describe, listed)))

    def _describe(self, group: int) -> ChangedGroup:
        cells = np.flatnonzero(self._group_of_cell == group)
        sizes = self._overlap.size[cells]
        before, after = (
            sorted(np.bincount(np.unique(side[cells], return_inverse=True)[1], sizes).astype(int).tolist())[::-1]
            for side in (self._overlap.before, self._overlap.after)
        )
        names = [self._before.name(self._overlap.member[cells[at]]) for at in top_indices(sizes, 5)]
        return ChangedGroup(int(sizes.sum()), len(before), before[:LISTED], len(after), after[:LISTED], names)
