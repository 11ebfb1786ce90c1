"""Weighted ROC-AUC in which ties count half, over all judged decisions and over the latest."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from er_monitor.core.growth import with_room
from er_monitor.model import Array

# Past this many distinct scores, neighbours are pooled so that memory levels off.
DISTINCT_SCORES = 2**20


class Tally(NamedTuple):
    """The weight of true and of false pairs at each distinct score, rising."""

    scores: Array
    true: Array
    false: Array

    @classmethod
    def of(cls, scores: Array, verdicts: Array, earlier: "Tally | None" = None) -> "Tally":
        """Tally scores with their signed weights, on top of an earlier tally."""
        columns = scores, np.maximum(verdicts, 0), np.maximum(-verdicts, 0)
        scores, true, false = map(np.concatenate, zip(earlier, columns, strict=True)) if earlier else columns
        distinct, index = np.unique(scores, return_inverse=True)
        return cls(distinct, *(np.bincount(index, weights).astype(float) for weights in (true, false)))

    def auc(self) -> float | None:
        """The chance that a true pair outscores a false one. None with one class."""
        if not self.true.any() or not self.false.any():
            return None
        beaten = np.cumsum(self.false) - self.false / 2
        return min(1.0, float((self.true * beaten).sum() / (self.true.sum() * self.false.sum())))

    def pooled(self, pools: int) -> "Tally":
        """Pool neighbours so that each pool holds about as small a share of either class."""
        share = sum(np.cumsum(weights) / (weights.sum() or 1) for weights in (self.true, self.false))
        starts = np.flatnonzero(np.diff(np.ceil(np.asarray(share) * pools / 2), prepend=-1))
        ends = np.append(starts[1:], len(self.scores))
        # A score that alone fills a pool keeps its value, so that later ties with it stay ties.
        heavy = (self.true + self.false)[ends - 1] > (self.true + self.false)[starts]
        scores = self.scores[np.where(heavy, ends - 1, starts)]
        return Tally(scores, np.add.reduceat(self.true, starts), np.add.reduceat(self.false, starts))


@dataclass(frozen=True)
class Curves:
    """The judged decisions at one moment. Sorting them is left to whoever asks."""

    earlier: Tally | None
    scores: Array
    verdicts: Array
    untallied: int  # where the rows begin that `earlier` does not hold
    window: int
    judged: int

    @cached_property
    def overall(self) -> Tally:
        """The tally of all judged decisions."""
        return Tally.of(self.scores[self.untallied :], self.verdicts[self.untallied :], self.earlier)

    @cached_property
    def rolling_auc(self) -> float | None:
        """The AUC of the latest window."""
        return Tally.of(self.scores[-self.window :], self.verdicts[-self.window :]).auc()


class JudgedScores:
    """Rows are only ever appended to a buffer, so a `Curves` stays true with no copy."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._earlier: Tally | None = None
        self._scores, self._verdicts = np.zeros(0), np.zeros(0)
        self._untallied = self._rows = self._judged = 0

    @classmethod
    def resumed(cls, window: int, overall: Tally, scores: Array, verdicts: Array, judged: int) -> "JudgedScores":
        """From the tally of all judged decisions, and the latest of them. Later sums come out the same to the bit."""
        resumed = cls(window)
        resumed._earlier, resumed._scores, resumed._verdicts = overall, scores.copy(), verdicts.copy()
        resumed._untallied = resumed._rows = len(scores)
        resumed._judged = judged
        return resumed

    def add(self, scores: Array, verdicts: Array) -> None:
        """Take in judged decisions, each with its signed weight."""
        while len(scores):
            taken = min(len(scores), DISTINCT_SCORES - self._judged % DISTINCT_SCORES)
            rows = slice(self._rows, self._rows + taken)
            self._scores, self._verdicts = (with_room(c, rows.stop) for c in (self._scores, self._verdicts))
            self._scores[rows], self._verdicts[rows] = scores[:taken], verdicts[:taken]
            self._rows, self._judged = rows.stop, self._judged + taken
            scores, verdicts = scores[taken:], verdicts[taken:]
            if self._judged % DISTINCT_SCORES == 0:
                self._fold()

    def curves(self) -> Curves:
        """The judged decisions as they stand."""
        columns = self._scores[: self._rows], self._verdicts[: self._rows]
        return Curves(self._earlier, *columns, self._untallied, self._window, self._judged)

    def _fold(self) -> None:
        now = self.curves()
        tally = now.overall
        self._earlier = tally.pooled(DISTINCT_SCORES // 2) if len(tally.scores) > DISTINCT_SCORES else tally
        self._scores, self._verdicts = (
            now.scores[-self._window :].copy(),
            now.verdicts[-self._window :].copy(),
        )
        self._untallied = self._rows = len(self._scores)


NO_CURVES = JudgedScores(1).curves()
