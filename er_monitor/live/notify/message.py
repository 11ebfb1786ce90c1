"""Compose the title and text of a notification."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from er_monitor.core.detector.alerts import BLACK_HOLE, Alert
from er_monitor.errors import quoted
from er_monitor.live.notify.pending_changes import PendingChanges
from er_monitor.outputs.formatting import counted, timestamp

ALERTS_NAMED = 5


class Message(NamedTuple):
    """A notification in plain text, with the level from which Apprise chooses a colour or a severity."""

    title: str
    body: str
    level: str  # "failure", "warning", "info" or "success"
    all_ended: bool  # whether no alert is firing any more


@dataclass(frozen=True)
class Wording:
    """Composes messages. Record ids, and an alert's reasons, which can quote them, appear only if `with_ids`."""

    page_url: str
    with_ids: bool

    def message(self, changes: PendingChanges, noticed: Mapping[str, float], limit: int) -> Message:
        """Describe the changes, naming as many alerts as fit in `limit` characters together with the title.

        `noticed` maps each alert's id to the Unix time at which this monitor first saw it.
        """
        items = [
            *(self._describe(alert, "opened", noticed) for alert in changes.opened),
            *(self._describe(alert, "has got worse", noticed) for alert in changes.worse),
            *(self._describe(alert, "opened, and is resolved again", noticed) for alert in changes.passed),
            *(_ended(name, alert) for name, alert in changes.ended.items()),
        ]
        title = f"er-monitor: {_headline(changes)}"
        for named in range(min(len(items), ALERTS_NAMED), -1, -1):
            lines = items[:named]
            if named < len(items):
                lines.append(f"And {counted(len(items) - named, 'more change')}.")
            body = "\n".join([*lines, f"Open and unacknowledged: {changes.count:,}. {self.page_url}/"])
            if len(f"{title}\r\n{body}") <= limit:  # a service that has no titles gets both in the body
                break
        return Message(title, body, _level(changes), not changes.count)

    def _describe(self, alert: Alert, what: str, noticed: Mapping[str, float]) -> str:
        since = f"since position {alert.opened_at:,}"
        since += f" ({timestamp(noticed[alert.id])})" if alert.id in noticed else ""
        if alert.kind != BLACK_HOLE:
            return f"Score drift {alert.id} {what}: the scores have shifted, {since}."
        named = f" It holds {quoted(alert.member)}: {'; '.join(alert.reasons[:2])}." if self.with_ids else ""
        size, link = counted(alert.size, "record"), f"{self.page_url}/explain?alert={alert.id}"
        return f"Black hole {alert.id} {what}: {size}, {alert.status}, {since}.{named} {link}"


def _ended(name: str, alert: Alert | None) -> str:
    if alert and alert.merged_into:
        return f"{name} has merged into {alert.merged_into}."
    return f"{name} is {'acknowledged' if alert and alert.is_open else 'resolved'}."


def _headline(changes: PendingChanges) -> str:
    raised = [*changes.opened, *changes.worse]
    if changes.storm:
        largest = max((alert.size for alert in changes.firing), default=0)
        return f"a storm of {counted(changes.count, 'alert')}, the largest of {counted(largest, 'record')}"
    if holes := [alert for alert in raised if alert.kind == BLACK_HOLE]:
        largest = max(alert.size for alert in holes)
        return f"{'a black hole of' if len(holes) == 1 else f'{len(holes)} black holes of up to'} {largest:,} records"
    if raised:
        return "the scores have drifted"
    return f"{counted(changes.count, 'alert')} still open" if changes.count else "all alerts have ended"


def _level(changes: PendingChanges) -> str:
    raised = [*changes.opened, *changes.worse]
    if changes.storm or any(alert.kind == BLACK_HOLE for alert in raised):
        return "failure"
    return "warning" if raised else "info" if changes.count else "success"
