"""Detect score drift with river's ADWIN, run on the means of blocks of scores.

The decisions on one record are correlated, so ADWIN on raw scores would raise false alarms. Each block gives two
*signals*, its level and its spread. Both are measured against a reference period, so they do not depend on the scale of
the scores.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from er_monitor.core.compiled.match_rate_cusum import UNGROUPED, Observations
from er_monitor.core.detector.adwin import adwin_class
from er_monitor.core.detector.alerts import SCORE_DRIFT, Alert, AlertStore
from er_monitor.core.detector.batch_shuffler import BatchShuffler, Scores
from er_monitor.core.detector.drift_wording import ScoreFigures, describe_settling, describe_shift
from er_monitor.json_conversion import Json
from er_monitor.model import Array

BLOCK = 256
REFERENCE_BLOCKS = 32
SETTLED_BLOCKS = 64
FALSE_ALARM_RATE = 1e-6
QUANTILES = (np.arange(16) + 0.5) / 16
SIGNALS = ("level", "spread")

# When the detectors have seen this many blocks, they start again from the reference and the latest few.
MOST_BLOCKS = 512
CARRIED_BLOCKS = 64

# Blocks whose level correlates this well with their order are no reference. A matcher that keeps each record's best
# candidates gives such scores while it is young, as every new record has more to choose from.
TRENDING = 0.5

Signals = list[list[float]]  # by block


class _ReferencePeriod:
    """The score distribution of a reference period, and the ADWIN detectors that compare later blocks with it.

    The detectors' state follows from the signals that they were fed, so a checkpoint stores only those.
    """

    def __init__(self, edges: Array, mean: Array, deviation: Array, signals: Signals, blocks_watched: int = 0) -> None:
        self._edges, self._mean, self._deviation, self.blocks_watched = edges, mean, deviation, blocks_watched
        self._start(signals)

    @classmethod
    def of(cls, blocks: Array) -> "_ReferencePeriod | None":
        """Build a reference from float64 (blocks, BLOCK) scores. Return None if their level is still trending."""
        edges = np.unique(np.quantile(blocks, QUANTILES, method="nearest"))
        signals = _signals(blocks, edges)
        mean, deviation = signals.mean(axis=0), np.maximum(signals.std(axis=0), 0.01)
        order = np.arange(len(blocks))
        if abs(np.mean((signals[:, 0] - mean[0]) * order)) > TRENDING * deviation[0] * order.std():
            return None
        return cls(edges, mean, deviation, ((signals - mean) / deviation).tolist())

    def to_json(self) -> Json:
        """Return the constructor's arguments, for a checkpoint."""
        arrays = {"edges": self._edges.tolist(), "mean": self._mean.tolist(), "deviation": self._deviation.tolist()}
        return arrays | {"signals": list(self._signals), "blocks_watched": self.blocks_watched}

    @classmethod
    def from_json(cls, saved: Json) -> "_ReferencePeriod":
        edges, mean, deviation = (np.array(saved[name]) for name in ("edges", "mean", "deviation"))
        return cls(edges, mean, deviation, saved["signals"], saved["blocks_watched"])

    def first_shift(self, blocks: Array) -> tuple[int, str] | None:
        """Feed blocks to the detectors until one reports a shift. Return that block's index and the signal's name."""
        for index, signal in enumerate(((_signals(blocks, self._edges) - self._mean) / self._deviation).tolist()):
            self.blocks_watched += 1
            name = self._shifted(signal)
            if not name and len(self._signals) == MOST_BLOCKS:
                name = self._start(self._signals[:REFERENCE_BLOCKS] + self._signals[-CARRIED_BLOCKS:])
            if name:
                return index, name
        return None

    def blocks_since_shift(self, name: str) -> int:
        """Estimate how many of the latest blocks lie after the shift: the split at which a signal differs most."""
        latest_first = np.array(self._signals)[::-1, SIGNALS.index(name)]
        counts = np.arange(1, len(latest_first))
        excess = np.cumsum(latest_first - latest_first.mean())[:-1]
        return int(counts[np.argmax(excess**2 / (counts * counts[::-1]))])

    def _start(self, signals: Signals) -> str | None:
        self._detectors: list[Any] = [adwin_class()(delta=FALSE_ALARM_RATE, clock=4) for _ in SIGNALS]
        self._signals: Signals = []
        shifts = [self._shifted(signal) for signal in signals]
        return next(filter(None, shifts), None)

    def _shifted(self, signal: list[float]) -> str | None:
        self._signals.append(signal)
        for name, value, detector in zip(SIGNALS, signal, self._detectors, strict=True):
            detector.update(value)
            if detector.drift_detected:
                return name
        return None


def _signals(blocks: Array, edges: Array) -> Array:
    """Per block: the mean rank among the reference's scores, and the mean distance from their middle."""
    middle, reach = edges[0] / 2 + edges[-1] / 2, edges[-1] / 2 - edges[0] / 2 or 1.0
    rank = sum(np.add(blocks > edge, blocks >= edge, dtype=np.uint8) for edge in edges)
    with np.errstate(over="ignore"):
        distance = np.minimum(np.abs(blocks - middle) / reach, 2)
    return np.column_stack([np.mean(rank, axis=1) / (2 * len(edges)), distance.mean(axis=1)])


class Drift:
    """The score-drift detector. It opens one alert when scores shift, and resolves it when they stop moving."""

    def __init__(self, ledger: AlertStore) -> None:
        self._ledger = ledger
        self._reference: _ReferencePeriod | None = None
        self._alert_id: str | None = None
        self._usual: ScoreFigures | None = None  # of the reference period
        self._before_shift: ScoreFigures | None = None  # the same, when the alert opened
        # The latest scores, and the rows of each one's rule and segment. Those from `_used` on are in no block yet.
        self._scores, self._groups = np.zeros(0), np.zeros((2, 0), np.uint8)
        self._used = 0
        self._shuffler = BatchShuffler()

    @property
    def scores_wanted(self) -> int:
        """How many more scores complete the current block. Only the last of them can change an alert."""
        return min(BLOCK, self._shuffler.room) if self._shuffler.room else BLOCK - len(self._scores) % BLOCK

    def add(
        self, events: Observations, chosen: Array, start: int, names: Sequence[tuple[str, str]], batch_starts: Array
    ) -> None:
        """Add the scores of some decisions.

        Args:
            events: Events that follow position `start`.
            chosen: The indexes of those whose scores to add.
            start: The engine's position before the events.
            names: The kind and the name of each row that `events.rule` and `events.segment` refer to.
            batch_starts: The indexes of the events before which a matcher's batch ended.
        """
        groups = np.full((2, len(chosen)), UNGROUPED, np.uint8)
        for row, codes in zip(groups, (events.rule, events.segment), strict=True):
            if len(codes):
                row[:] = codes[chosen]
        for ready in self._shuffler.add(Scores(events.score[chosen], groups, chosen), events, batch_starts):
            self._test(ready, start, names)

    def _test(self, new: Scores, start: int, names: Sequence[tuple[str, str]]) -> None:
        used, earlier = self._used, len(self._scores)
        scores, groups = np.concatenate([self._scores, new.values]), np.hstack([self._groups, new.groups])

        def latest(blocks: int) -> ScoreFigures:
            rows = slice(used - min(blocks, REFERENCE_BLOCKS) * BLOCK, used)
            return ScoreFigures.of(scores[rows], groups[:, rows], names)

        while (whole := (len(scores) - used) // BLOCK) >= (1 if self._reference else REFERENCE_BLOCKS):
            blocks = scores[used : used + whole * BLOCK].reshape(whole, BLOCK)
            if not self._reference:
                self._reference = _ReferencePeriod.of(blocks[:REFERENCE_BLOCKS])
                used += REFERENCE_BLOCKS * BLOCK
                self._usual = latest(REFERENCE_BLOCKS)
                continue
            if self._alert_id:
                blocks = blocks[: SETTLED_BLOCKS - self._reference.blocks_watched]
            shift = self._reference.first_shift(blocks)
            used += BLOCK * (shift[0] + 1 if shift else len(blocks))
            position = start + int(new.events[used - earlier - 1]) + 1
            if shift:
                self._open(position, latest(min(self._reference.blocks_since_shift(shift[1]), used // BLOCK)))
                self._reference = None
            elif self._alert_id and self._reference.blocks_watched == SETTLED_BLOCKS:
                self.resolve(
                    position, describe_settling(self._before_shift, latest(min(REFERENCE_BLOCKS, used // BLOCK)))
                )
        self._used = min(used, REFERENCE_BLOCKS * BLOCK)
        self._scores, self._groups = scores[used - self._used :].copy(), groups[:, used - self._used :].copy()

    def resolve(self, position: int, reason: str = "drift is no longer checked") -> None:
        """End the alert, if one is open, with this as its first reason."""
        if self._alert_id:
            alert = self._ledger.alerts[self._alert_id]
            self._ledger.write(position, "resolved", alert, resolved_at=position, reasons=(reason, *alert.reasons))
            self._alert_id = None

    def to_json(self) -> Json:
        """Return the detector's state, for a checkpoint."""
        return {
            "reference": self._reference and self._reference.to_json(),
            "alert": self._alert_id,
            "waiting": self._scores[self._used :].tolist(),
            "used": self._scores[: self._used].tolist(),
            "groups": self._groups.tolist(),
            "usual": self._usual,
            "before_shift": self._before_shift,
            "batch": self._shuffler.to_json(),
        }

    def resume(self, saved: Json) -> None:
        """Restore the state from `to_json`. Version 0.2.0 stored only the first three keys."""
        self._reference = saved["reference"] and _ReferencePeriod.from_json(saved["reference"])
        self._alert_id = saved["alert"]
        if "batch" in saved:
            self._shuffler.resume(saved["batch"])
        self._used = len(saved.get("used", ()))
        self._scores = np.array([*saved.get("used", ()), *saved["waiting"]], float)
        self._groups = np.array(saved.get("groups", np.full((2, len(self._scores)), UNGROUPED)), np.uint8)
        self._usual, self._before_shift = (
            ScoreFigures(*saved[key]) if saved.get(key) else None for key in ("usual", "before_shift")
        )
        if self._reference and not self._usual:  # its quantiles stand in for the reference's scores
            edges = np.array(saved["reference"]["edges"])
            self._usual = ScoreFigures.of(edges, np.zeros((0, len(edges)), np.uint8), ())

    def _open(self, position: int, now: ScoreFigures) -> None:
        if not self._alert_id and self._usual:
            self._alert_id, self._before_shift = self._ledger.new_id("drift", position), self._usual
            alert = Alert(self._alert_id, SCORE_DRIFT, position, describe_shift(self._usual, now))
            self._ledger.write(position, "opened", alert)
