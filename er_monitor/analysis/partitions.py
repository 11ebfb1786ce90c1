"""Lay the clusters of two runs over each other. Only who is with whom counts; cluster labels play no part."""

from dataclasses import dataclass

import numpy as np

from er_monitor.analysis.arrays import components, largest
from er_monitor.core.view import View
from er_monitor.model import Array

LISTED = 10


@dataclass(frozen=True)
class Group:
    """Clusters that exchanged records."""

    records: int
    clusters_before: int
    sizes_before: list[int]
    clusters_after: int
    sizes_after: list[int]
    examples: list[str]


@dataclass(frozen=True)
class Groups:
    """All the groups of one shape."""

    count: int
    records: int
    largest: list[Group]


class Pieces:
    """The records that both runs hold, in pieces: a piece is what one old cluster shares with one new cluster.

    Pieces link old clusters to new ones. Each connected group of clusters then has a shape, by how many of each it has.
    """

    def __init__(self, before: View, after: View) -> None:
        self._before = before
        old = before.live_records()
        new = after.find(before.names(old))
        old, new = old[new >= 0], new[new >= 0]
        self.shared = len(old)
        clusters = before.cluster_of(old), after.cluster_of(new)
        keys = clusters[0].astype(np.int64) << 32 | clusters[1]
        _, first, self.size = np.unique(keys, return_index=True, return_counts=True)
        self._record = old[first]
        self.cluster = clusters[0][first], clusters[1][first]  # of each piece: before, and after

        old, new = (np.unique(side, return_inverse=True)[1] for side in self.cluster)
        olds, news = old.max(initial=-1) + 1, new.max(initial=-1) + 1
        group = components(olds + news, old, new + olds)
        self._group = group[old]
        self._olds, self._news = (np.bincount(side, minlength=olds) for side in (group[:olds], group[olds:]))
        self._records = np.bincount(self._group, self.size, olds).astype(np.int64)

    @property
    def unchanged(self) -> int:
        """How many clusters are the same in both runs."""
        return int(((self._olds == 1) & (self._news == 1)).sum())

    def groups(self, many_before: bool, many_after: bool) -> Groups:
        """The groups with several clusters, or with just one, on each side."""
        chosen = (self._olds > 0) & ((self._olds > 1) == many_before) & ((self._news > 1) == many_after)
        listed = [at for at in largest(self._records * chosen, LISTED) if chosen[at]]
        examples = [self._described(np.flatnonzero(self._group == at)) for at in listed]
        return Groups(int(chosen.sum()), int(self._records[chosen].sum()), examples)

    def _described(self, pieces: Array) -> Group:
        sizes = self.size[pieces]
        before, after = (
            sorted(np.bincount(np.unique(side[pieces], return_inverse=True)[1], sizes).astype(int).tolist())[::-1]
            for side in self.cluster
        )
        names = [self._before.name(self._record[pieces[at]]) for at in largest(sizes, 5)]
        return Group(int(sizes.sum()), len(before), before[:LISTED], len(after), after[:LISTED], names)
