"""Score drift: river's ADWIN over the means of blocks of scores.

One record's decisions are alike, so raw scores would raise alarms all the time. Two signals are
measured against a reference from the start of the stream, which makes them free of the scores' scale.
"""

from typing import Any

import numpy as np

from er_monitor.core.detector.alerts import SCORE_DRIFT, Alert, Ledger
from er_monitor.model import Array

BLOCK = 256
REFERENCE_BLOCKS = 32
SETTLED_BLOCKS = 64
FALSE_ALARM_RATE = 1e-6
QUANTILES = (np.arange(16) + 0.5) / 16
SIGNALS = ("level", "spread")


def adwin() -> Any:
    from river.drift import ADWIN  # a second to import, which a short log never needs

    return ADWIN(delta=FALSE_ALARM_RATE, clock=4)


class _Reference:
    def __init__(self, blocks: Array) -> None:
        self._edges = np.unique(np.quantile(blocks, QUANTILES, method="nearest"))
        self._middle = self._edges[0] / 2 + self._edges[-1] / 2
        self._reach = self._edges[-1] / 2 - self._edges[0] / 2 or 1.0
        signals = self._signals(blocks)
        self._mean, self._deviation = signals.mean(axis=0), np.maximum(signals.std(axis=0), 0.01)
        self._detectors: list[Any] = [adwin() for _ in SIGNALS]
        self.blocks_watched = 0
        for signal in (signals - self._mean) / self._deviation:
            self._shifted(signal)

    def _signals(self, blocks: Array) -> Array:
        """Per block: the mean rank among the reference's scores, and the mean distance from their middle."""
        rank = sum(np.add(blocks > edge, blocks >= edge, dtype=np.uint8) for edge in self._edges)
        with np.errstate(over="ignore"):
            distance = np.minimum(np.abs(blocks - self._middle) / self._reach, 2)
        return np.column_stack([np.mean(rank, axis=1) / (2 * len(self._edges)), distance.mean(axis=1)])

    def _shifted(self, signal: Array) -> str | None:
        for name, value, detector in zip(SIGNALS, signal.tolist(), self._detectors, strict=True):
            detector.update(value)
            if detector.drift_detected:
                return name
        return None

    def first_shift(self, blocks: Array) -> tuple[int, str] | None:
        for index, signal in enumerate((self._signals(blocks) - self._mean) / self._deviation):
            self.blocks_watched += 1
            if name := self._shifted(signal):
                return index, name
        return None


class Drift:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._reference: _Reference | None = None
        self._alert: Alert | None = None
        self._waiting = np.zeros(0)

    def add(self, scores: Array, positions: Array) -> None:
        used, earlier = 0, len(self._waiting)
        scores = np.concatenate([self._waiting, scores])
        while (whole := (len(scores) - used) // BLOCK) >= (1 if self._reference else REFERENCE_BLOCKS):
            blocks = scores[used : used + whole * BLOCK].reshape(whole, BLOCK)
            if not self._reference:
                self._reference = _Reference(blocks[:REFERENCE_BLOCKS])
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
                self._ledger.write(position, "resolved", self._alert, resolved_at=position)
                self._alert = None
        self._waiting = scores[used:].copy()

    def _open(self, position: int, signal: str) -> None:
        if not self._alert:
            reason = f"the {signal} of the scores has shifted, in means of {BLOCK} decisions"
            alert = Alert(self._ledger.new_id("drift", position), SCORE_DRIFT, position, (reason,))
            self._alert = self._ledger.write(position, "opened", alert)
