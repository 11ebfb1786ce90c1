"""Alerts, the changes that happen to them, and the store that holds both."""

import math
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from er_monitor.core.detector.loss_causes import LossCause
from er_monitor.model import Array

BLACK_HOLE, SCORE_DRIFT, LOST_MATCHES = "black_hole", "score_drift", "lost_matches"
BELOW_MINIMUM, FRAGMENTED, REGRESSION = "below_minimum", "fragmented", "regression"

RESOLVED_KEPT = 10_000


def moment(position: int, time: float | None) -> str:
    """Name a point in a log: by its date and time where those are known, and always by its position.

    >>> moment(1200, 86400.0), moment(1200, None)
    ('1970-01-02 00:00:00 UTC (event 1,200)', 'event 1,200')
    """
    event = f"event {position:,}"
    return event if time is None else f"{str(np.datetime64(math.floor(time), 's')).replace('T', ' ')} UTC ({event})"


@dataclass(frozen=True)
class Alert:
    """One alert, as an immutable value. The fields from `record` to `merged_into` apply to black holes only.

    Attributes:
        id: A name that every replay of the same log gives to the same alert.
        kind: What is wrong, such as `BLACK_HOLE` or `SCORE_DRIFT`.
        opened_at: The position at which it opened.
        reasons: Why it is open, as clauses for a reader.
        resolved_at: The position at which it resolved, or None while it is open.
        record: A member of the cluster when the alert opened.
        member: A member of the cluster when it was last examined.
        status: "suspected" or "confirmed".
        size: The cluster's size when it was last examined.
        opened_size: Its size when the alert opened.
        doublings: How many times it has doubled since.
        acknowledged_size: Its size when a person acknowledged the alert, or None.
        acknowledged_by: The name that the last person to acknowledge it gave, on any kind of alert.
        acknowledged_time: When they did, in seconds since the epoch, or None if that is not known.
        merged_into: The id of the alert that took this one over when their clusters merged.
        acknowledged: Whether a person has acknowledged it, if it is of another kind.
        causes: The likely causes of lost matches, best first.
        since: The position at which the trouble began, if that is known.
        since_time: The time of the event at that position, if it had one.
        severity: How bad it is, for comparison with alerts of its kind.
        opened_time: The time of the event that opened it, if that is known. It is only for display.
        resolved_time: The same for the event that resolved it.
    """

    id: str
    kind: str
    opened_at: int
    reasons: tuple[str, ...]
    resolved_at: int | None = None
    record: str = ""
    member: str = ""
    status: str = ""
    size: int = 0
    opened_size: int = 0
    doublings: int = 0
    acknowledged_size: int | None = None
    merged_into: str | None = None
    acknowledged_by: str = ""
    acknowledged_time: float | None = None
    acknowledged: bool = False
    causes: tuple[LossCause, ...] = ()
    since: int | None = None
    since_time: float | None = None
    severity: float = 0.0
    opened_time: float | None = field(default=None, compare=False)
    resolved_time: float | None = field(default=None, compare=False)

    @property
    def is_acknowledged(self) -> bool:
        """Whether a person has acknowledged the alert, whatever its kind."""
        return self.acknowledged or self.acknowledged_size is not None

    @property
    def is_open(self) -> bool:
        """Whether the alert is unresolved."""
        return self.resolved_at is None

    @property
    def firing(self) -> bool:
        """Whether the alert is open and unacknowledged."""
        return self.is_open and not self.is_acknowledged

    def json_fields(self) -> dict[str, object]:
        """Return the alert's public JSON fields, which depend on its kind."""
        shared: dict[str, object] = {
            "id": self.id,
            "kind": self.kind,
            "opened_at": self.opened_at,
            "resolved_at": self.resolved_at,
            "reasons": self.reasons,
        }
        if self.acknowledged_time is not None and not self.firing:
            shared |= {"acknowledged_by": self.acknowledged_by, "acknowledged_time": self.acknowledged_time}
        if self.kind != BLACK_HOLE:
            return shared | {name: getattr(self, name) for name in ("acknowledged", "causes", "since", "since_time")}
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


class AlertChange(NamedTuple):
    """One change to an alert, such as "opened" or "resolved", with the alert as it stood afterwards."""

    position: int
    what: str
    alert: Alert
    time: float | None = None

    def json_fields(self) -> dict[str, object]:
        """Return the fields of a line of alerts.jsonl."""
        return {"position": self.position, "time": self.time, "change": self.what} | self.alert.json_fields()

    def __str__(self) -> str:
        alert = self.alert
        what = f"{self.what} into {alert.merged_into}" if alert.merged_into else self.what
        start = f"{alert.kind.replace('_', ' ')} {alert.id} {what} at {moment(self.position, self.time)}"
        if not alert.is_open:
            return start
        return f"{start}: {'; '.join(alert.reasons if self.what == 'opened' else alert.reasons[:1])}"


class AlertStore:
    """Holds every open alert and the latest `RESOLVED_KEPT` resolved ones, and collects the changes to them."""

    def __init__(self) -> None:
        self.alerts: dict[str, Alert] = {}
        self._resolved: OrderedDict[str, None] = OrderedDict()  # their ids, oldest first
        self._changes: list[AlertChange] = []
        self.signature: tuple[str, float | None] = "", None  # who made the acknowledgement being applied, and when
        self._times: Array | None = None
        self._times_start = 0

    def set_event_times(self, times: Array | None, start: int) -> None:
        """Give the times of the events after position `start`, to date the changes until the next `take_changes`."""
        self._times, self._times_start = times, start

    def _time_at(self, position: int | None) -> float | None:
        if self._times is None or position is None or not 0 < position - self._times_start <= len(self._times):
            return None
        time = float(self._times[position - self._times_start - 1])
        return None if math.isnan(time) else time

    def new_id(self, prefix: str, position: int) -> str:
        """Return an unused alert id that depends only on the prefix and the position, so replays agree on it."""
        name = f"{prefix}-{position}"
        count = 1
        while name in self.alerts:
            count += 1
            name = f"{prefix}-{position}-{count}"
        return name

    def write(self, position: int, what: str | None, alert: Alert, **changed: Any) -> Alert:
        """Store an alert, with some of its fields replaced.

        Args:
            position: The engine's position.
            what: The change to report to users, such as "opened", or None to report nothing.
            alert: The alert to store.
            **changed: New values for its fields.

        Returns:
            The alert as stored.
        """
        if what and "acknowledge" in what:  # it is given, withdrawn, lost or outgrown
            by, time = self.signature if what == "acknowledged" else ("", None)
            changed |= {"acknowledged_by": by, "acknowledged_time": time}
        if what == "opened":
            changed["opened_time"] = self._time_at(position)
        if changed.get("resolved_at", alert.resolved_at) != alert.resolved_at:
            changed["resolved_time"] = self._time_at(changed["resolved_at"])
        alert = self.alerts[alert.id] = replace(alert, **changed)
        if what:
            self.record_change(position, what, alert)
        if alert.is_open:
            self._resolved.pop(alert.id, None)
        else:
            self._resolved[alert.id] = None
            if len(self._resolved) > RESOLVED_KEPT:
                del self.alerts[self._resolved.popitem(last=False)[0]]
        return alert

    def record_change(self, position: int, what: str, alert: Alert) -> None:
        """Record a change for `take_changes` to return, without storing the alert."""
        self._changes.append(AlertChange(position, what, alert, self._time_at(position)))

    def in_order(self) -> list[Alert]:
        """Return all alerts, in an order such that writing them to an empty store rebuilds this one."""
        return [*map(self.alerts.__getitem__, self._resolved), *(each for each in self.alerts.values() if each.is_open)]

    def take_changes(self) -> list[AlertChange]:
        """Return the changes since the last call, ordered by position."""
        changes, self._changes = self._changes, []
        self._times = None
        return sorted(changes, key=lambda change: (change.position, change.alert.kind))
