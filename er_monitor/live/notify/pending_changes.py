"""The difference between the current alerts and what a destination was last sent.

There is no queue of messages. The journal restores the alerts after a restart, so only what was delivered has to be
saved, and that holds no record id. After an outage of any length, a destination gets one message.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from er_monitor.core.detector.alerts import BLACK_HOLE, Alert
from er_monitor.core.detector.black_hole_reasons import CONFIRMED
from er_monitor.core.snapshot import Snapshot

# From this many firing alerts on, they are reported together as a storm.
STORM_FROM = 10


@dataclass(frozen=True)
class Delivered:
    """The state of the alerts as of the last message delivered to a destination. The field names are stored."""

    position: int
    firing: Mapping[str, tuple[int, bool]]  # by the alert's id: its size, and whether it was confirmed
    storm: bool

    @classmethod
    def nothing(cls, now: Snapshot) -> Self:
        """Return the state of a new destination, which is sent the firing alerts but no earlier history."""
        return cls(now.position, {}, False)


@dataclass(frozen=True)
class PendingChanges:
    """The changes that a destination has not been sent yet. Each list has the largest alert first."""

    now: Snapshot
    before: Delivered
    opened: list[Alert]
    worse: list[Alert]  # doubled in size, or confirmed
    passed: list[Alert]  # opened and resolved since the last message
    ended: dict[str, Alert | None]  # by id; None for one that is no longer known, as under other settings
    firing: list[Alert]

    @classmethod
    def of(cls, now: Snapshot, before: Delivered) -> Self:
        """Compare a snapshot's alerts with what was delivered."""
        # An alert with no size is about the whole run, so it is named before any one black hole.
        alerts = {alert.id: alert for alert in sorted(now.alerts, key=lambda alert: (alert.size > 0, -alert.size))}
        firing = [alert for alert in alerts.values() if alert.firing]
        unreported = [alert for alert in alerts.values() if alert.id not in before.firing]
        return cls(
            now,
            before,
            opened=[alert for alert in unreported if alert.firing],
            worse=[alert for alert in firing if alert.id in before.firing and _worse(alert, *before.firing[alert.id])],
            passed=[a for a in unreported if not a.is_open and not a.merged_into and a.opened_at > before.position],
            ended={name: alerts.get(name) for name in before.firing if name not in alerts or not alerts[name].firing},
            firing=firing,
        )

    def __bool__(self) -> bool:
        return bool(self.opened or self.worse or self.passed or self.ended) or self.storm != self.before.storm

    @property
    def count(self) -> int:
        """The number of firing alerts, plus the suspected clusters that exceed the limit on listed alerts."""
        return len(self.firing) + self.now.unlisted_suspects

    @property
    def storm(self) -> bool:
        """Whether there is an alert storm. It ends at half the count at which it starts, so that it does not flap."""
        return self.count >= (STORM_FROM // 2 if self.before.storm else STORM_FROM) or self.now.storm

    @property
    def can_wait(self) -> bool:
        """Whether the changes only continue a reported storm, and no cluster is twice the largest size reported."""
        largest = max((size for size, _ in self.before.firing.values()), default=0)
        if any(alert.kind != BLACK_HOLE for alert in self.opened):
            return False
        return self.storm and self.before.storm and all(alert.size < 2 * largest for alert in self.firing)

    def delivered(self) -> Delivered:
        """Return the state after these changes are delivered. Unreported growth still counts towards a doubling."""
        firing = {alert.id: self.before.firing.get(alert.id, (0, False)) for alert in self.firing}
        reported = {a.id: (a.size, a.status == CONFIRMED or firing[a.id][1]) for a in (*self.opened, *self.worse)}
        return Delivered(max(self.now.position, self.before.position), firing | reported, self.storm)


def _worse(alert: Alert, size: int, confirmed: bool) -> bool:
    return alert.size >= 2 * size > 0 or (alert.status == CONFIRMED and not confirmed)
