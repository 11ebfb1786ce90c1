"""Build a run's clusters at a series of falling thresholds, in one pass."""

import numpy as np

from er_monitor.core.compiled.apply_events import EventRows
from er_monitor.core.detector.over_merging import unlisted_suspects
from er_monitor.core.scratch_engine import ScratchEngine
from er_monitor.core.view import View
from er_monitor.model import ASSIGNMENT, DECISION


class ThresholdSweep:
    """Starts with every record alone in a scratch engine, and links the run's pairs by falling score.

    The clusters at one threshold contain those at any higher one, so each pair is applied only once.

    Attributes:
        view: Reads the clusters at the current threshold.
        left, right: int32, (pairs,): the record numbers of each standing pair, by falling score.
        scores: float, (pairs,): their scores. Infinite for assignments and for decisions with no score.
        decided: bool, (pairs,): whether each is a decision, as opposed to an assignment.
        links: How many of the pairs are linked so far.
    """

    def __init__(self, origin: View) -> None:
        self._engine = ScratchEngine.unlinked(origin)
        self.view = self._engine.view

        pairs = origin.pairs()
        if not pairs.since.all():
            pairs = origin.pairs(np.flatnonzero(pairs.since))
        left, right = np.array(pairs.left), np.array(pairs.right)  # compact copies are quicker to reorder
        assigned = origin.is_label(right)
        scores = np.where(assigned | np.isnan(pairs.score), np.inf, pairs.score)  # linked at any threshold
        order = np.argsort(-scores)
        self.left, self.right, self.scores = left.take(order), right.take(order), scores.take(order)
        self.decided = ~assigned[order]
        kind = np.where(self.decided, DECISION, ASSIGNMENT).astype(np.uint8)
        self._rows = EventRows(kind, self.left, self.right, np.ones(len(order), bool), self.scores)
        self.links = 0

    def lower_threshold(self, threshold: float) -> None:
        """Link every pair that scores at least `threshold`, which must be lower than at the last call."""
        accepted = len(self.scores) - int(np.searchsorted(self.scores[::-1], threshold))
        self._engine.apply_pairs(self._rows, self.links, accepted)
        self.links = accepted

    def black_holes(self) -> int:
        """Count the clusters that a black-hole rule flags at the current threshold."""
        return unlisted_suspects(self._engine.graph)
