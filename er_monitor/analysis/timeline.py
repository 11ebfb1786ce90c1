"""Snapshots at evenly spaced positions. As the stream grows, every second one is dropped."""

from dataclasses import replace
from typing import Any, NamedTuple

from er_monitor.core.alerts import Change
from er_monitor.core.auc import NO_CURVES
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import Snapshot
from er_monitor.model import Batch, Entry

POINTS = 160
BACKFILL_POINTS = 1000


class Point(NamedTuple):
    snapshot: Snapshot  # without its scores and its resolved alerts
    rolling_auc: float | None

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Point":
        firing = tuple(alert for alert in snapshot.alerts if alert.firing)
        return cls(replace(snapshot, curves=NO_CURVES, alerts=firing), snapshot.curves.rolling_auc)

    def to_dict(self) -> dict[str, Any]:
        now = self.snapshot
        names = ("position", "time", "records", "clusters", "largest_cluster")
        return {name: getattr(now, name) for name in names} | {
            "max_ec": max(now.gold.ec, default=None) if now.gold else None,
            "max_ed": max(now.gold.ed, default=None) if now.gold else None,
            "rolling_auc": self.rolling_auc,
            "black_holes": len(now.black_holes),
        }


class Timeline:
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
        return [
            *(point for point in self._points if point.snapshot.position < latest.position),
            Point.of(latest),
        ]
