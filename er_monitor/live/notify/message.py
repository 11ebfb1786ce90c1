"""Compose the title and text of a notification."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import BLACK_HOLE, Alert, moment
from er_monitor.errors import quoted
from er_monitor.live.notify.pending_changes import PendingChanges
from er_monitor.outputs import alert_text
from er_monitor.outputs.formatting import counted

ALERTS_NAMED = 5


class Message(NamedTuple):
    """A notification in plain text, with the level from which Apprise chooses a colour or a severity."""

    title: str
    body: str
    level: str  # "failure", "warning", "info" or "success"
    all_ended: bool  # whether no alert is firing any more


@dataclass(frozen=True)
class Wording:
    """Composes messages. Record ids, and a black hole's reasons, which can quote them, appear only if `with_ids`."""

    page_url: str
    with_ids: bool

    def message(self, changes: PendingChanges, noticed: Mapping[str, float], limit: int) -> Message:
        """Describe the changes, naming as many alerts as fit in `limit` characters together with the title.

        `noticed` maps each alert's id to the Unix time at which this monitor first saw it.
        """
        items = [
            *(self._describe(alert, "opened", noticed) for alert in changes.opened),
            *(self._describe(alert, "has got worse", noticed) for alert in changes.worse),
            *(
                self._describe(alert, "opened, and is resolved again", noticed)
                if alert_text.is_recovery(alert)
                else self._describe(alert, "opened, and has ended", noticed)
                for alert in changes.passed
            ),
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
        if alert.kind != BLACK_HOLE:
            return f"{alert_text.name(alert)} {what}: {alert_text.reasons(alert)}."
        since = f"since {moment(alert.opened_at, alert.opened_time or noticed.get(alert.id))}"
        named = f" It holds {quoted(alert.member)}: {'; '.join(alert.reasons[:2])}." if self.with_ids else ""
        size, link = counted(alert.size, "record"), f"{self.page_url}/explain?alert={alert.id}"
        return f"Black hole {alert.id} {what}: {size}, {alert.status}, {since}.{named} {link}"


def _ended(name: str, alert: Alert | None) -> str:
    if alert and alert.kind != BLACK_HOLE:
        return alert_text.ending(alert)
    if alert and alert.merged_into:
        return f"{name} has merged into {alert.merged_into}."
    return f"{name} is {'acknowledged' if alert and alert.is_open else 'resolved'}."


def _headline(changes: PendingChanges) -> str:
    raised = [*changes.opened, *changes.worse]
    clauses = alert_text.consequences(raised)
    if changes.storm:
        largest = max((alert.size for alert in changes.firing), default=0)
        clauses.insert(0, f"a storm of {counted(changes.count, 'alert')}, the largest of {counted(largest, 'record')}")
    elif holes := [alert for alert in raised if alert.kind == BLACK_HOLE]:
        subject = "a black hole of" if len(holes) == 1 else f"{len(holes)} black holes of up to"
        clauses.insert(0, f"{subject} {max(alert.size for alert in holes):,} records")
    if clauses:
        return "; ".join(clauses)
    if changes.count:
        return f"{counted(changes.count, 'alert')} still open"
    return "all alerts have ended" if _recovered(changes) else "no alert is firing, but the cause may remain"


def _recovered(changes: PendingChanges) -> bool:
    return all(alert_text.is_recovery(alert) for alert in (*changes.ended.values(), *changes.passed) if alert)


def _level(changes: PendingChanges) -> str:
    raised = [*changes.opened, *changes.worse]
    if changes.storm or any(KINDS[alert.kind].sets_verdict for alert in raised):
        return "failure"
    return "warning" if raised else "info" if changes.count or not _recovered(changes) else "success"
