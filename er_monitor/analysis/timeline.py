"""The main figures at evenly spaced positions. As the stream grows, every second point is dropped."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from er_monitor.core.auc import NO_CURVES
from er_monitor.core.detector.alerts import Change
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import Snapshot
from er_monitor.model import Batch, Entry, Findings

POINTS = 160
BACKFILL_POINTS = 1000


class Point(NamedTuple):
    """One moment of a stream, and a row of `timeline.csv`."""

    position: int
    time: float | None
    records: int
    clusters: int
    largest_cluster: int
    max_ec: int | None
    max_ed: int | None
    rolling_auc: float | None
    black_holes: int

    @classmethod
    def of(cls, now: Snapshot) -> Self:
        """Keep only what the charts show."""
        ec, ed = (now.gold.ec, now.gold.ed) if now.gold else ({}, {})
        return cls(
            now.position,
            now.time,
            now.records,
            now.clusters,
            now.largest_cluster,
            max(ec, default=None),
            max(ed, default=None),
            now.curves.rolling_auc,
            len(now.black_holes),
        )


class Timeline:
    """A bounded number of points, whatever the length of the stream."""

    def __init__(self, for_backfill: bool = False, step: int = 1) -> None:
        self._most, self._for_backfill, self._step = BACKFILL_POINTS if for_backfill else POINTS, for_backfill, step
        self._points: list[Point] = []
        self._snapshots: dict[int, Snapshot] = {}  # by position, without their scores and resolved alerts

    def saved(self) -> list[list[Any]]:
        """The points as JSON, which holds no id."""
        return [list(point) for point in self._points]

    def restore(self, saved: Sequence[Sequence[Any]]) -> None:
        """Go on from what `saved` gave."""
        self._points = [Point(*row) for row in saved]

    def apply(self, monitor: Monitor, entry: Entry | Findings) -> list[Change]:
        """Apply an entry to the monitor, pausing wherever a point falls."""
        if not isinstance(entry, Batch):
            return monitor.apply(entry)
        changes, events = monitor.apply(replace(entry, events=entry.events[:0])), entry.events
        while monitor.position + len(events) > self._most * self._step:
            self._step *= 2
            self._points = [point for point in self._points if point.position % self._step == 0]
            self._snapshots = {at: kept for at, kept in self._snapshots.items() if at % self._step == 0}
        while len(events):
            count = self._step - monitor.position % self._step
            changes += monitor.apply(Batch(events[:count]))
            events = events[count:]
            if monitor.position % self._step == 0:
                self._add(monitor.snapshot())
        return changes

    def _add(self, now: Snapshot) -> None:
        self._points.append(Point.of(now))
        if self._for_backfill:
            firing = tuple(alert for alert in now.alerts if alert.firing)
            self._snapshots[now.position] = replace(now, curves=NO_CURVES, alerts=firing)

    def up_to(self, latest: Snapshot) -> list[Point]:
        """The points so far, ending with the latest snapshot."""
        return [*(point for point in self._points if point.position < latest.position), Point.of(latest)]

    def snapshots(self, latest: Snapshot) -> list[tuple[Snapshot, float | None]]:
        """For a backfill: the snapshot and the rolling AUC at each point."""
        kept = self._snapshots | {latest.position: latest}
        return [(kept[point.position], point.rolling_auc) for point in self.up_to(latest) if point.position in kept]
