"""The clusters at one threshold after another, built on a copy of a monitor's graph."""

import numpy as np

from er_monitor.core.compiled.events import Rows
from er_monitor.core.detector.evidence import examine
from er_monitor.core.detector.norms import Norms
from er_monitor.core.detector.rules import verdict
from er_monitor.core.graph import NEVER
from er_monitor.core.monitor import Monitor
from er_monitor.core.view import View
from er_monitor.model import ASSIGNMENT, DECISION, Gold

LARGEST_EXAMINED = 30


class Ladder:
    """Start with every record alone, and link the standing pairs by falling score.

    The clusters at a threshold hold those at any higher one, so one pass serves all thresholds.
    `left`, `right`, `scores` and `decided` describe the pairs in that order, and `view` shows the current rung.
    """

    def __init__(self, origin: View) -> None:
        self._graph = graph = origin._graph.unlinked_copy()
        monitor = Monitor(origin.settings, graph=graph)
        monitor.gold, monitor.judge = origin.gold, origin.judge
        graph.set_gold(origin.gold if isinstance(origin.gold, Gold) else None)
        graph.totals["look_from"] = graph.totals["max_ec"] = graph.totals["max_size"] = NEVER
        self.view = View(monitor)

        pairs = origin.pairs(np.flatnonzero(origin.pairs().since))
        assigned = origin.is_label(pairs.right)
        scores = np.where(assigned | np.isnan(pairs.score), np.inf, pairs.score)  # those hold at every threshold
        order = np.argsort(-scores)
        self.left, self.right, self.scores = pairs.left[order], pairs.right[order], scores[order]
        self.decided = ~assigned[order]
        kind = np.where(self.decided, DECISION, ASSIGNMENT).astype(np.uint8)
        self._rows = Rows(kind, self.left, self.right, np.ones(len(order), bool), self.scores, np.zeros(0))
        self.links = 0

    def descend(self, threshold: float) -> None:
        """Link every pair that scores this much. A threshold must be lower than the one before."""
        accepted = len(self.scores) - int(np.searchsorted(self.scores[::-1], threshold))
        for _ in self._graph.apply(self._rows, self.links, accepted):
            pass
        self.links = accepted

    def black_holes(self) -> int:
        """To how many of the largest suspects a rule applies on this rung."""
        graph, settings, clusters = self._graph, self.view.settings, self.view.clusters()
        norms = Norms.of(graph.state.sizes, int(graph.totals["clusters"]))
        least = 2 if settings.duplicate_free else min(norms.limit, (settings.max_size or NEVER) + 1)
        suspects = np.flatnonzero((clusters.size >= max(2, least)) | (clusters.ec >= settings.max_ec))
        examined = suspects[np.argsort(-clusters.size[suspects], kind="stable")[:LARGEST_EXAMINED]]
        return sum(bool(verdict(examine(graph, cluster, norms))) for cluster in examined.tolist())
