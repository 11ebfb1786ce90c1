"""Detect score drift with river's ADWIN, run on the means of blocks of scores.

The decisions on one record are correlated, so ADWIN on raw scores would raise false alarms. Each block gives two
*signals*, its level and its spread. Both are measured against a reference period, so they do not depend on the scale of
the scores.
"""

from typing import Any

import numpy as np

from er_monitor.core.detector.adwin import adwin_class
from er_monitor.core.detector.alerts import SCORE_DRIFT, Alert, AlertStore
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
        self._alert: Alert | None = None
        self._waiting = np.zeros(0)

    @property
    def scores_wanted(self) -> int:
        """How many more scores complete the current block. Only the last of them can change an alert."""
        return BLOCK - len(self._waiting) % BLOCK

    def add(self, scores: Array, positions: Array) -> None:
        """Add the scores of some decisions (float64), with the position of each (int64)."""
        used, earlier = 0, len(self._waiting)
        scores = np.concatenate([self._waiting, scores])
        while (whole := (len(scores) - used) // BLOCK) >= (1 if self._reference else REFERENCE_BLOCKS):
            blocks = scores[used : used + whole * BLOCK].reshape(whole, BLOCK)
            if not self._reference:
                self._reference = _ReferencePeriod.of(blocks[:REFERENCE_BLOCKS])
                used += REFERENCE_BLOCKS * BLOCK
                continue
            if self._alert:
                blocks = blocks[: SETTLED_BLOCKS - self._reference.blocks_watched]
            shift = self._reference.first_shift(blocks)
            used += BLOCK * (shift[0] + 1 if shift else len(blocks))
            position = int(positions[used - earlier - 1])
            if shift:
                self._reference = None
                self._open(position, shift[1])
            elif self._alert and self._reference.blocks_watched == SETTLED_BLOCKS:
                self.resolve(position)
        self._waiting = scores[used:].copy()

    def resolve(self, position: int) -> None:
        """End the alert, if one is open."""
        if self._alert:
            self._ledger.write(position, "resolved", self._ledger.alerts[self._alert.id], resolved_at=position)
            self._alert = None

    def to_json(self) -> Json:
        """Return the detector's state, for a checkpoint."""
        reference = self._reference and self._reference.to_json()
        return {"reference": reference, "alert": self._alert and self._alert.id, "waiting": self._waiting.tolist()}

    def resume(self, saved: Json) -> None:
        """Restore the state from `to_json`. The ledger must hold the alerts already."""
        self._reference = saved["reference"] and _ReferencePeriod.from_json(saved["reference"])
        self._alert, self._waiting = self._ledger.alerts.get(saved["alert"]), np.array(saved["waiting"], float)

    def _open(self, position: int, signal: str) -> None:
        if not self._alert:
            reason = f"the {signal} of the scores has shifted, in means of {BLOCK} decisions"
            alert = Alert(self._ledger.new_id("drift", position), SCORE_DRIFT, position, (reason,))
            self._alert = self._ledger.write(position, "opened", alert)
