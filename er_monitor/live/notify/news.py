"""What a destination has yet to hear: the difference between the alerts as they stand and what it was last told.

There is no queue of messages. The journal brings the alerts back after a restart, so what was heard is all that has to
be kept, and it holds no record's id. However long a destination was away, it is owed one message.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from er_monitor.core.detector.alerts import Alert
from er_monitor.core.detector.rules import CONFIRMED
from er_monitor.core.snapshot import Snapshot

# From this many firing alerts, they are one event, and are not told of one by one.
STORM_FROM = 10


@dataclass(frozen=True)
class Heard:
    """What a destination knows."""

    position: int
    firing: Mapping[str, tuple[int, bool]]  # by the alert's id: its size, and whether it was confirmed
    storm: bool

    @classmethod
    def nothing(cls, now: Snapshot) -> Self:
        """A new destination is owed what stands, and nothing of the history before it."""
        return cls(now.position, {}, False)


@dataclass(frozen=True)
class News:
    """All that has changed, largest first."""

    now: Snapshot
    before: Heard
    opened: list[Alert]
    worse: list[Alert]  # doubled in size, or confirmed
    passed: list[Alert]  # opened and resolved unheard
    ended: dict[str, Alert | None]  # by id; None for one that is no longer known, as under other settings
    firing: list[Alert]

    @classmethod
    def of(cls, now: Snapshot, before: Heard) -> Self:
        """Compare."""
        alerts = {alert.id: alert for alert in sorted(now.alerts, key=lambda alert: -alert.size)}
        firing = [alert for alert in alerts.values() if alert.firing]
        unheard = [alert for alert in alerts.values() if alert.id not in before.firing]
        return cls(
            now,
            before,
            opened=[alert for alert in unheard if alert.firing],
            worse=[alert for alert in firing if alert.id in before.firing and _worse(alert, *before.firing[alert.id])],
            passed=[a for a in unheard if not a.is_open and not a.merged_into and a.opened_at > before.position],
            ended={name: alerts.get(name) for name in before.firing if name not in alerts or not alerts[name].firing},
            firing=firing,
        )

    def __bool__(self) -> bool:
        return bool(self.opened or self.worse or self.passed or self.ended) or self.storm != self.before.storm

    @property
    def count(self) -> int:
        """The firing alerts, and the suspects for which there was no room."""
        return len(self.firing) + self.now.unlisted_suspects

    @property
    def storm(self) -> bool:
        """It ends at half the number at which it began, so that it does not come and go."""
        return self.count >= (STORM_FROM // 2 if self.before.storm else STORM_FROM) or self.now.storm

    @property
    def can_wait(self) -> bool:
        """Whether this is more of a storm that is known, with no cluster twice as large as the largest heard of."""
        largest = max((size for size, _ in self.before.firing.values()), default=0)
        return self.storm and self.before.storm and all(alert.size < 2 * largest for alert in self.firing)

    def heard(self) -> Heard:
        """What is known once this is delivered. Growth that was not told of still counts towards a doubling."""
        firing = {alert.id: self.before.firing.get(alert.id, (0, False)) for alert in self.firing}
        told = {a.id: (a.size, a.status == CONFIRMED or firing[a.id][1]) for a in (*self.opened, *self.worse)}
        return Heard(max(self.now.position, self.before.position), firing | told, self.storm)


def _worse(alert: Alert, size: int, confirmed: bool) -> bool:
    return alert.size >= 2 * size > 0 or (alert.status == CONFIRMED and not confirmed)
