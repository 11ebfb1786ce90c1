"""Weighted ROC-AUC over all judged decisions, and over a rolling window of them. Ties count half.

A decision's *signed weight* is positive if gold says that its pair is true, and negative if false.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from er_monitor.core.array_growth import with_capacity
from er_monitor.model import Array

# Past this many distinct scores, neighbours are pooled so that memory levels off.
DISTINCT_SCORES = 2**20


class ScoreWeights(NamedTuple):
    """The total weight of true and of false pairs at each distinct score: three float64 arrays, by rising score."""

    scores: Array
    true: Array
    false: Array

    @classmethod
    def of(cls, scores: Array, signed_weights: Array, earlier: "ScoreWeights | None" = None) -> "ScoreWeights":
        """Sum signed weights by score, adding to an earlier result if one is given."""
        columns = scores, np.maximum(signed_weights, 0), np.maximum(-signed_weights, 0)
        scores, true, false = map(np.concatenate, zip(earlier, columns, strict=True)) if earlier else columns
        distinct, index = np.unique(scores, return_inverse=True)
        return cls(distinct, *(np.bincount(index, weights).astype(float) for weights in (true, false)))

    def auc(self) -> float | None:
        """Return the probability that a true pair outscores a false one, or None if either class is empty."""
        if not self.true.any() or not self.false.any():
            return None
        beaten = np.cumsum(self.false) - self.false / 2
        return min(1.0, float((self.true * beaten).sum() / (self.true.sum() * self.false.sum())))

    def pooled(self, pools: int) -> "ScoreWeights":
        """Merge neighbouring scores into about `pools` bins, each with a similar share of the two classes' weight."""
        share = sum(np.cumsum(weights) / (weights.sum() or 1) for weights in (self.true, self.false))
        starts = np.flatnonzero(np.diff(np.ceil(np.asarray(share) * pools / 2), prepend=-1))
        ends = np.append(starts[1:], len(self.scores))
        # A score that alone fills a pool keeps its value, so that later ties with it stay ties.
        heavy = (self.true + self.false)[ends - 1] > (self.true + self.false)[starts]
        scores = self.scores[np.where(heavy, ends - 1, starts)]
        return ScoreWeights(scores, np.add.reduceat(self.true, starts), np.add.reduceat(self.false, starts))


@dataclass(frozen=True)
class AucSnapshot:
    """An immutable view of the judged decisions at one moment. AUCs are computed on first use, as they need a sort."""

    earlier: ScoreWeights | None
    scores: Array
    signed_weights: Array
    first_uncounted: int  # the first row that `earlier` does not include
    window: int
    judged: int

    @cached_property
    def overall(self) -> ScoreWeights:
        """The weights by score of all judged decisions."""
        return ScoreWeights.of(
            self.scores[self.first_uncounted :], self.signed_weights[self.first_uncounted :], self.earlier
        )

    @cached_property
    def rolling_auc(self) -> float | None:
        """The AUC of the latest window."""
        return ScoreWeights.of(self.scores[-self.window :], self.signed_weights[-self.window :]).auc()


class JudgedScores:
    """Accumulates judged decisions in bounded memory. Buffers are append-only, so snapshots need no copy."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._earlier: ScoreWeights | None = None
        self._scores, self._signed_weights = np.zeros(0), np.zeros(0)
        self._first_uncounted = self._rows = self._judged = 0

    @classmethod
    def resumed(
        cls, window: int, overall: ScoreWeights, scores: Array, signed_weights: Array, judged: int
    ) -> "JudgedScores":
        """Restore from a checkpoint: the weights of all judged decisions, and the rows of the rolling window."""
        resumed = cls(window)
        resumed._earlier, resumed._scores, resumed._signed_weights = overall, scores.copy(), signed_weights.copy()
        resumed._first_uncounted = resumed._rows = len(scores)
        resumed._judged = judged
        return resumed

    def add(self, scores: Array, signed_weights: Array) -> None:
        """Add judged decisions, as float64 (n,) scores and signed weights."""
        while len(scores):
            taken = min(len(scores), DISTINCT_SCORES - self._judged % DISTINCT_SCORES)
            rows = slice(self._rows, self._rows + taken)
            self._scores, self._signed_weights = (
                with_capacity(c, rows.stop) for c in (self._scores, self._signed_weights)
            )
            self._scores[rows], self._signed_weights[rows] = scores[:taken], signed_weights[:taken]
            self._rows, self._judged = rows.stop, self._judged + taken
            scores, signed_weights = scores[taken:], signed_weights[taken:]
            if self._judged % DISTINCT_SCORES == 0:
                self._compact()

    def curves(self) -> AucSnapshot:
        """Return a snapshot of the judged decisions."""
        columns = self._scores[: self._rows], self._signed_weights[: self._rows]
        return AucSnapshot(self._earlier, *columns, self._first_uncounted, self._window, self._judged)

    def _compact(self) -> None:
        now = self.curves()
        tally = now.overall
        self._earlier = tally.pooled(DISTINCT_SCORES // 2) if len(tally.scores) > DISTINCT_SCORES else tally
        self._scores = now.scores[-self._window :].copy()
        self._signed_weights = now.signed_weights[-self._window :].copy()
        self._first_uncounted = self._rows = len(self._scores)


EMPTY_AUC = JudgedScores(1).curves()
