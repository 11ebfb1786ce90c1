"""The history of the main figures, sampled at evenly spaced positions, for charts and `timeline.csv`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from er_monitor.core.auc import EMPTY_AUC
from er_monitor.core.detector.alerts import AlertChange
from er_monitor.core.engine import Engine
from er_monitor.core.snapshot import Snapshot
from er_monitor.model import Batch, EntityBounds, Entry

POINTS = 160
BACKFILL_POINTS = 1000


class TimelinePoint(NamedTuple):
    """The main figures at one position: a row of `timeline.csv`."""

    position: int
    time: float | None
    records: int
    clusters: int
    largest_cluster: int
    max_ec: int | None
    max_ed: int | None
    rolling_auc: float | None
    black_holes: int
    match_rate: float | None = None  # the recent one. Points that an earlier release saved have neither rate
    expected_match_rate: float | None = None

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """Take the charted figures from a snapshot."""
        ec, ed = (snapshot.gold.ec, snapshot.gold.ed) if snapshot.gold else ({}, {})
        return cls(
            snapshot.position,
            snapshot.time,
            snapshot.records,
            snapshot.clusters,
            snapshot.largest_cluster,
            max(ec, default=None),
            max(ed, default=None),
            snapshot.curves.rolling_auc,
            len(snapshot.black_holes),
            snapshot.match_rate.recent,
            snapshot.match_rate.expected,
        )


class Timeline:
    """Samples an engine every `step` events. When it is full, the step doubles and every second point is dropped.

    Args:
        for_backfill: Whether to keep more points, each with its snapshot, for a Prometheus backfill.
        step: The initial number of events between points.
    """

    def __init__(self, for_backfill: bool = False, step: int = 1) -> None:
        self._max_points = BACKFILL_POINTS if for_backfill else POINTS
        self._for_backfill = for_backfill
        self._step = step
        self._points: list[TimelinePoint] = []
        self._snapshots: dict[int, Snapshot] = {}  # by position, without their scores and resolved alerts

    def saved(self) -> list[list[Any]]:
        """Return the points as JSON lists, for a checkpoint. They hold no record id."""
        return [list(point) for point in self._points]

    def restore(self, saved: Sequence[Sequence[Any]]) -> None:
        """Replace the points with those that `saved` returned."""
        self._points = [TimelinePoint(*row) for row in saved]

    def apply(self, engine: Engine, entry: Entry | EntityBounds) -> list[AlertChange]:
        """Apply a journal entry to the engine, taking a point at each multiple of the step.

        Returns:
            The changes to alerts that the entry caused.
        """
        if not isinstance(entry, Batch):
            return engine.apply(entry)
        events = entry.events
        changes = engine.apply(replace(entry, events=events[:0]))  # everything in the batch but its events
        while engine.position + len(events) > self._max_points * self._step:
            self._step *= 2
            self._points = [point for point in self._points if point.position % self._step == 0]
            self._snapshots = {at: kept for at, kept in self._snapshots.items() if at % self._step == 0}
        while len(events):
            count = self._step - engine.position % self._step
            changes += engine.apply(Batch(events[:count]))
            events = events[count:]
            if engine.position % self._step == 0:
                self._add(engine.snapshot())
        return changes

    def _add(self, snapshot: Snapshot) -> None:
        self._points.append(TimelinePoint.of(snapshot))
        if self._for_backfill:
            firing = tuple(alert for alert in snapshot.alerts if alert.firing)
            self._snapshots[snapshot.position] = replace(snapshot, curves=EMPTY_AUC, alerts=firing)

    def up_to(self, latest: Snapshot) -> list[TimelinePoint]:
        """Return the points so far, followed by one for the latest snapshot."""
        return [*(point for point in self._points if point.position < latest.position), TimelinePoint.of(latest)]

    def snapshots(self, latest: Snapshot) -> list[tuple[Snapshot, float | None]]:
        """Return the snapshot and the rolling AUC at each point, for a Prometheus backfill."""
        kept = self._snapshots | {latest.position: latest}
        return [(kept[point.position], point.rolling_auc) for point in self.up_to(latest) if point.position in kept]
