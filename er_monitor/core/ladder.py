"""The clusters at one threshold after another, built on a copy of a monitor's graph."""

import numpy as np

from er_monitor.core.compiled.events import Rows
from er_monitor.core.detector.findings import unlisted_suspects
from er_monitor.core.monitor import Monitor
from er_monitor.core.view import View
from er_monitor.model import ASSIGNMENT, DECISION, Gold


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
        monitor.black_holes.storm.close()
        self.view = View(monitor)

        pairs = origin.pairs()
        if not pairs.since.all():
            pairs = origin.pairs(np.flatnonzero(pairs.since))
        assigned = origin.is_label(pairs.right)
        scores = np.where(assigned | np.isnan(pairs.score), np.inf, pairs.score)  # those hold at every threshold
        order = np.argsort(-scores)
        self.left, self.right, self.scores = pairs.left[order], pairs.right[order], scores[order]
        self.decided = ~assigned[order]
        kind = np.where(self.decided, DECISION, ASSIGNMENT).astype(np.uint8)
        self._rows = Rows(kind, self.left, self.right, np.ones(len(order), bool), self.scores)
        self.links = 0

    def descend(self, threshold: float) -> None:
        """Link every pair that scores this much. A threshold must be lower than the one before."""
        accepted = len(self.scores) - int(np.searchsorted(self.scores[::-1], threshold))
        self.links = self._graph.apply(self._rows, self.links, accepted)

    def black_holes(self) -> int:
        """To how many clusters a rule applies on this rung."""
        return unlisted_suspects(self._graph)
