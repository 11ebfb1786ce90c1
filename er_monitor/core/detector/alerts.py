"""Alerts as values, and the ledger that keeps them and tells of each change."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

BLACK_HOLE, SCORE_DRIFT = "black_hole", "score_drift"

RESOLVED_KEPT = 10_000


@dataclass(frozen=True)
class Alert:
    id: str
    kind: str
    opened_at: int
    reasons: tuple[str, ...]
    resolved_at: int | None = None
    record: str = ""  # a member when it opened
    member: str = ""  # a member when it was last seen
    status: str = ""
    size: int = 0
    opened_size: int = 0
    doublings: int = 0
    acknowledged_size: int | None = None
    merged_into: str | None = None

    @property
    def is_open(self) -> bool:
        return self.resolved_at is None

    @property
    def firing(self) -> bool:
        return self.is_open and self.acknowledged_size is None

    def json_fields(self) -> dict[str, object]:
        shared: dict[str, object] = {
            "id": self.id,
            "kind": self.kind,
            "opened_at": self.opened_at,
            "resolved_at": self.resolved_at,
            "reasons": self.reasons,
        }
        if self.kind != BLACK_HOLE:
            return shared
        return shared | {
            "record": self.record,
            "member": self.member,
            "status": self.status,
            "size": self.size,
            "opened_size": self.opened_size,
            "doublings": self.doublings,
            "acknowledged": self.acknowledged_size is not None,
            "merged_into": self.merged_into,
        }


class Change(NamedTuple):
    position: int
    what: str
    alert: Alert
    time: float | None = None

    def json_fields(self) -> dict[str, object]:
        return {"position": self.position, "time": self.time, "change": self.what} | self.alert.json_fields()

    def __str__(self) -> str:
        alert = self.alert
        start = f"{alert.kind.replace('_', ' ')} {alert.id} {self.what} at position {self.position:,}"
        if not alert.is_open:
            return f"{start} into {alert.merged_into}" if alert.merged_into else start
        return f"{start}: {'; '.join(alert.reasons if self.what == 'opened' else alert.reasons[:1])}"


class Ledger:
    def __init__(self) -> None:
        self.alerts: dict[str, Alert] = {}
        self._resolved: deque[Alert] = deque()
        self._changes: list[Change] = []

    def new_id(self, prefix: str, position: int) -> str:
        name, count = f"{prefix}-{position}", 1
        while name in self.alerts:
            count += 1
            name = f"{prefix}-{position}-{count}"
        return name

    def write(self, position: int, what: str | None, alert: Alert, **changed: Any) -> Alert:
        """Store an alert with some fields changed. Users are told, unless `what` is None."""
        alert = self.alerts[alert.id] = replace(alert, **changed)
        if what:
            self._changes.append(Change(position, what, alert))
        if not alert.is_open:
            self._resolved.append(alert)
            if len(self._resolved) > RESOLVED_KEPT:
                oldest = self._resolved.popleft()
                if self.alerts.get(oldest.id) is oldest:
                    del self.alerts[oldest.id]
        return alert

    def take_changes(self) -> list[Change]:
        changes, self._changes = self._changes, []
        return sorted(changes, key=lambda change: (change.position, change.alert.kind))
