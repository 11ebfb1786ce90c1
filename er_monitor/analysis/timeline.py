"""Snapshots at evenly spaced positions. As the stream grows, every second one is dropped."""

from dataclasses import replace
from typing import NamedTuple

from er_monitor.core.auc import NO_CURVES
from er_monitor.core.detector.alerts import Change
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import Snapshot
from er_monitor.model import Batch, Entry

POINTS = 160
BACKFILL_POINTS = 1000


class Point(NamedTuple):
    """One moment of a stream."""

    snapshot: Snapshot  # without its scores and its resolved alerts
    rolling_auc: float | None

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Point":
        """Keep only what is small."""
        firing = tuple(alert for alert in snapshot.alerts if alert.firing)
        return cls(replace(snapshot, curves=NO_CURVES, alerts=firing), snapshot.curves.rolling_auc)

    def figures(self) -> "Figures":
        """What the charts and `timeline.csv` show of this point."""
        now = self.snapshot
        ec, ed = (now.gold.ec, now.gold.ed) if now.gold else ({}, {})
        return Figures(
            now.position,
            now.time,
            now.records,
            now.clusters,
            now.largest_cluster,
            max(ec, default=None),
            max(ed, default=None),
            self.rolling_auc,
            len(now.black_holes),
        )


class Figures(NamedTuple):
    """A row of `timeline.csv`."""

    position: int
    time: float | None
    records: int
    clusters: int
    largest_cluster: int
    max_ec: int | None
    max_ed: int | None
    rolling_auc: float | None
    black_holes: int


class Timeline:
    """At most so many points, whatever the length of the stream."""

    def __init__(self, most: int = POINTS) -> None:
        self._most, self._step = most, 1
        self._points: list[Point] = []

    def apply(self, monitor: Monitor, entry: Entry) -> list[Change]:
        """Apply an entry to the monitor, pausing wherever a point falls."""
        if not isinstance(entry, Batch):
            return monitor.apply(entry)
        changes, events = monitor.apply(replace(entry, events=entry.events[:0])), entry.events
        while monitor.position + len(events) > self._most * self._step:
            self._step *= 2
            self._points = [point for point in self._points if point.snapshot.position % self._step == 0]
        while len(events):
            count = self._step - monitor.position % self._step
            changes += monitor.apply(Batch(events[:count]))
            events = events[count:]
            if monitor.position % self._step == 0:
                self._points.append(Point.of(monitor.snapshot()))
        return changes

    def up_to(self, latest: Snapshot) -> list[Point]:
        """The points so far, ending with the latest snapshot."""
        return [
            *(point for point in self._points if point.snapshot.position < latest.position),
            Point.of(latest),
        ]
