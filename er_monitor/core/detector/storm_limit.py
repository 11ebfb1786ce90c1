"""Limit the number of open black-hole alerts, without letting many small clusters crowd out a large one.

A *storm* is the state in which the rules flag more clusters than may have an alert.
"""

from collections import Counter

import numpy as np

from er_monitor.core.compiled.black_hole_rules import ALERTING
from er_monitor.core.graph import Graph
from er_monitor.model import Array

PER_SIZE_CLASS = 200


def size_class(size: int) -> int:
    """Return the k for which 2^k <= size < 2^(k+1)."""
    return size.bit_length() - 1


def unlisted(tracked: Array) -> Array:
    """Return a mask of the evidence rows whose cluster is flagged but has no alert."""
    return (tracked["matched_rules"] & ALERTING != 0) & (tracked["alert_rules"] == 0)


class StormLimit:
    """Allows PER_SIZE_CLASS open alerts for each power of two of cluster size. Other flagged clusters wait."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._rules = graph.state.rules[0]
        self._open: Counter[int] = Counter()
        self._freed: set[int] = set()  # classes that were full, and may have flagged clusters waiting
        self._rules["full_size_classes"] = 0

    def close(self) -> None:
        """Mark every size class as full for good, so that no alert opens and the kernel never pauses for one."""
        self._rules["full_size_classes"] = -1

    def has_room(self, size_class: int) -> bool:
        """Whether another alert can open in this class."""
        return not self._rules["full_size_classes"] >> size_class & 1

    def admit(self, size_class: int) -> None:
        """Count an alert that has opened."""
        self._open[size_class] += 1
        if self._open[size_class] >= PER_SIZE_CLASS:
            self._rules["full_size_classes"] |= 1 << size_class

    def release(self, size_class: int) -> None:
        """Count an alert that has ended."""
        if not self.has_room(size_class):
            self._freed.add(size_class)
            self._rules["full_size_classes"] &= ~(1 << size_class)
        self._open[size_class] -= 1

    def next_waiting(self) -> list[int]:
        """Return enough of the largest waiting clusters to fill the room freed since the last call."""
        if not self._freed:
            return []
        tracked = self._graph.tracked()
        chosen = []
        waiting = unlisted(tracked)
        clusters, sizes = tracked["cluster"][waiting], tracked["records"][waiting]
        for freed in self._freed:
            in_class = np.flatnonzero(sizes >> freed == 1)
            chosen += self._largest(clusters[in_class], sizes[in_class], PER_SIZE_CLASS - self._open[freed]).tolist()
        self._freed.clear()
        return chosen

    def largest_first(self, clusters: list[int]) -> list[int]:
        """Sort clusters by falling size. A hash of the hub's id breaks ties, so that every replay agrees."""
        if len(clusters) < 2:
            return clusters
        chosen = np.array(clusters, np.int32)
        return self._largest(chosen, self._graph.state.clusters["records"][chosen], len(chosen)).tolist()

    def _largest(self, clusters: Array, sizes: Array, count: int) -> Array:
        if 0 < count < len(sizes):
            large_enough = sizes >= np.partition(sizes, -count)[-count]
            clusters, sizes = clusters[large_enough], sizes[large_enough]
        return clusters[np.lexsort((self._graph.hubs(clusters)[1], -sizes))[:count]]
