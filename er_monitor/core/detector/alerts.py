"""Alerts as values, and the ledger that keeps them and tells of each change."""

from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

BLACK_HOLE, SCORE_DRIFT = "black_hole", "score_drift"

RESOLVED_KEPT = 10_000


@dataclass(frozen=True)
class Alert:
    """A black hole or a drift of scores, from when it opened until it is resolved."""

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
        """Whether it is not yet resolved."""
        return self.resolved_at is None

    @property
    def firing(self) -> bool:
        """Whether it is open, and nobody has acknowledged it."""
        return self.is_open and self.acknowledged_size is None

    def json_fields(self) -> dict[str, object]:
        """The public form, which depends on its kind."""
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
    """What happened to an alert at one position, with the alert as it then stood."""

    position: int
    what: str
    alert: Alert
    time: float | None = None

    def json_fields(self) -> dict[str, object]:
        """The public form: a line of alerts.jsonl."""
        return {"position": self.position, "time": self.time, "change": self.what} | self.alert.json_fields()

    def __str__(self) -> str:
        alert = self.alert
        start = f"{alert.kind.replace('_', ' ')} {alert.id} {self.what} at position {self.position:,}"
        if not alert.is_open:
            return f"{start} into {alert.merged_into}" if alert.merged_into else start
        return f"{start}: {'; '.join(alert.reasons if self.what == 'opened' else alert.reasons[:1])}"


class Ledger:
    """Every open alert and the latest resolved ones, by id."""

    def __init__(self) -> None:
        self.alerts: dict[str, Alert] = {}
        self._resolved: OrderedDict[str, None] = OrderedDict()  # their ids, oldest first
        self._changes: list[Change] = []

    def new_id(self, prefix: str, position: int) -> str:
        """An id that every replay gives to the same alert."""
        name, count = f"{prefix}-{position}", 1
        while name in self.alerts:
            count += 1
            name = f"{prefix}-{position}-{count}"
        return name

    def write(self, position: int, what: str | None, alert: Alert, **changed: Any) -> Alert:
        """Store an alert with some fields changed. Users are told, unless `what` is None."""
        alert = self.alerts[alert.id] = replace(alert, **changed)
        if what:
            self.tell(position, what, alert)
        if alert.is_open:
            self._resolved.pop(alert.id, None)
        else:
            self._resolved[alert.id] = None
            if len(self._resolved) > RESOLVED_KEPT:
                del self.alerts[self._resolved.popitem(last=False)[0]]
        return alert

    def tell(self, position: int, what: str, alert: Alert) -> None:
        """Tell users of a change."""
        self._changes.append(Change(position, what, alert))

    def in_order(self) -> list[Alert]:
        """All the alerts, in an order in which writing them builds this ledger again."""
        return [*map(self.alerts.__getitem__, self._resolved), *(each for each in self.alerts.values() if each.is_open)]

    def take_changes(self) -> list[Change]:
        """The changes since the last call, in order."""
        if not self._changes:
            return []
        changes, self._changes = self._changes, []
        return sorted(changes, key=lambda change: (change.position, change.alert.kind))
