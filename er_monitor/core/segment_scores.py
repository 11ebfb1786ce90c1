"""Keep the judged decisions of each segment of a stream, for the stability measures."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from er_monitor.core.array_growth import with_capacity
from er_monitor.model import Array

JUDGED_ROW = np.dtype([("pair", "i8"), ("score", "f8"), ("verdict", "f8")])  # `verdict` is a signed weight

# A live monitor keeps this many segments, rows of each, and windows of the decisions with no segment.
LIVE_SEGMENTS = 32
LIVE_ROWS = 100_000
LIVE_WINDOWS = 10


class SegmentRows(NamedTuple):
    """The stored decisions of one segment. The name is None for decisions that have no segment."""

    name: str | None
    rows: Array  # JUDGED_ROW
    total: int  # how many it has ever had


class _Rows:
    """An append-only buffer that keeps at least the latest `keep` rows. Views of it stay valid."""

    def __init__(self, keep: int | None) -> None:
        self._keep = keep
        self._table = np.zeros(0, JUDGED_ROW)
        self._used = self.total = 0

    def add(self, rows: Array) -> None:
        """Append rows of JUDGED_ROW."""
        if self._keep and self._used > 2 * self._keep:
            self._table, self._used = self.latest().copy(), self._keep
        self._table = with_capacity(self._table, self._used + len(rows))
        self._table[self._used : self._used + len(rows)] = rows
        self._used += len(rows)
        self.total += len(rows)

    def latest(self) -> Array:
        """Return the latest `keep` rows, or all rows if there is no limit."""
        return self._table[: self._used][-(self._keep or 0) :]


class SegmentScores:
    """Judged decisions, grouped by segment.

    Args:
        window: The length of the windows into which decisions with no segment are cut.
        bounded: Whether to limit memory by keeping only the latest decisions, as a live monitor must.
        by_name: If False, segments are ignored, and all decisions are cut into windows.
    """

    def __init__(self, window: int, bounded: bool, by_name: bool = True) -> None:
        self._window = min(window, LIVE_ROWS) if bounded else window
        self._bounded, self._by_name = bounded, by_name
        self._named: dict[str, _Rows] = {}
        self._unnamed = _Rows((LIVE_WINDOWS + 1) * self._window if bounded else None)
        self.left_out = 0  # judged decisions in segments past the bound

    def add(self, segment: pa.StringArray | None, rows: Array) -> None:
        """Add JUDGED_ROW rows, with the segment of each."""
        if segment is None or not self._by_name:
            self._unnamed.add(rows)
            return
        coded = segment.dictionary_encode(null_encoding="encode")
        codes = np.asarray(coded.indices)
        groups = np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])
        for name, group in zip(coded.dictionary.to_pylist(), groups, strict=False):
            if name is None:
                self._unnamed.add(group)
            elif name in self._named or not self._bounded or len(self._named) < LIVE_SEGMENTS:
                self._segment(name).add(group)
            else:
                self.left_out += len(group)

    def kept(self) -> list[SegmentRows]:
        """Return everything stored, for a checkpoint. Later decisions do not change the result."""
        return [
            SegmentRows(name, rows.latest(), rows.total) for name, rows in (*self._named.items(), (None, self._unnamed))
        ]

    def resume(self, kept: list[SegmentRows], left_out: int) -> None:
        """Restore what `kept` returned."""
        self.left_out = left_out
        for name, rows, total in kept:
            into = self._unnamed if name is None or not self._by_name else self._segment(name)
            into.add(rows)
            into.total += total - len(rows)

    def _segment(self, name: str) -> _Rows:
        return self._named.setdefault(name, _Rows(LIVE_ROWS if self._bounded else None))

    def named(self) -> dict[str, Array]:
        """The kept decisions of each segment."""
        return {name: rows.latest() for name, rows in self._named.items()}

    def unnamed(self) -> Array:
        """The kept decisions that name no segment."""
        return self._unnamed.latest()

    def windows(self) -> dict[str, Array]:
        """Full windows of the decisions that name no segment, oldest first. The latest is "1"."""
        rows = self._unnamed.latest()
        end = len(rows) - self._unnamed.total % self._window
        count = min(end // self._window, LIVE_WINDOWS) if self._bounded else end // self._window
        return {str(age): rows[end - age * self._window :][: self._window] for age in range(count, 0, -1)}
