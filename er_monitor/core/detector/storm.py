"""Bound the alerts of a storm, without letting many small black holes hide a large one."""

from collections import Counter

import numpy as np

from er_monitor.core.compiled.predicates import ALERTING
from er_monitor.core.graph import Graph
from er_monitor.model import Array

PER_SIZE_CLASS = 200


def size_class(size: int) -> int:
    """The k for which 2^k <= size < 2^(k+1)."""
    return size.bit_length() - 1


def unlisted(tracked: Array) -> Array:
    """Which of these rows of evidence are of suspects that have no alert."""
    return (tracked["signs"] & ALERTING != 0) & (tracked["told"] == 0)


class StormGuard:
    """Each power of two of cluster size has its own allowance of open alerts. Other suspects wait, and are counted."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._rules = graph, graph.state.rules[0]
        self._open: Counter[int] = Counter()
        self._freed: set[int] = set()  # classes that were full, and may have suspects waiting
        self._rules["full"] = 0

    def close(self) -> None:
        """Leave no room in any class, for good. Every suspect is counted, and the kernel pauses for none."""
        self._rules["full"] = -1

    def has_room(self, size_class: int) -> bool:
        """Whether another alert can open in this class."""
        return not self._rules["full"] >> size_class & 1

    def admit(self, size_class: int) -> None:
        """Count an alert that has opened."""
        self._open[size_class] += 1
        if self._open[size_class] >= PER_SIZE_CLASS:
            self._rules["full"] |= 1 << size_class

    def release(self, size_class: int) -> None:
        """Count an alert that has ended."""
        if not self.has_room(size_class):
            self._freed.add(size_class)
            self._rules["full"] &= ~(1 << size_class)
        self._open[size_class] -= 1

    def next_in_line(self) -> list[int]:
        """Enough of the largest waiting suspects to fill the room that was freed since the last call."""
        if not self._freed:
            return []
        tracked, chosen = self._graph.tracked(), []
        waiting = unlisted(tracked)
        clusters, sizes = tracked["cluster"][waiting], tracked["records"][waiting]
        for freed in self._freed:
            in_class = np.flatnonzero(sizes >> freed == 1)
            chosen += self._first(clusters[in_class], sizes[in_class], PER_SIZE_CLASS - self._open[freed]).tolist()
        self._freed.clear()
        return chosen

    def in_order(self, clusters: list[int]) -> list[int]:
        """Largest first. Among equals a lot drawn from the hub's id decides, and never an internal number."""
        if len(clusters) < 2:
            return clusters
        chosen = np.array(clusters, np.int32)
        return self._first(chosen, self._graph.state.clusters["records"][chosen], len(chosen)).tolist()

    def _first(self, clusters: Array, sizes: Array, count: int) -> Array:
        if 0 < count < len(sizes):
            large_enough = sizes >= np.partition(sizes, -count)[-count]
            clusters, sizes = clusters[large_enough], sizes[large_enough]
        return clusters[np.lexsort((self._graph.hubs(clusters)[1], -sizes))[:count]]
