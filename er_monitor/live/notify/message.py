"""The words of a notification."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from er_monitor.core.detector.alerts import BLACK_HOLE, Alert
from er_monitor.errors import quoted
from er_monitor.live.notify.news import News
from er_monitor.outputs.words import counted, moment

ALERTS_NAMED = 5


class Message(NamedTuple):
    """Plain text, with the level by which Apprise chooses a colour or a severity."""

    title: str
    body: str
    level: str  # "failure", "warning", "info" or "success"


@dataclass(frozen=True)
class Wording:
    """An alert's reasons can quote a record, so they too are left out unless `with_ids`."""

    page_url: str
    with_ids: bool

    def message(self, news: News, noticed: Mapping[str, float]) -> Message:
        """`noticed` tells when this monitor first saw each alert."""
        items = [
            *(self._standing(alert, "opened", noticed) for alert in news.opened),
            *(self._standing(alert, "has got worse", noticed) for alert in news.worse),
            *(self._standing(alert, "opened, and is resolved again", noticed) for alert in news.passed),
            *(_ended(name, alert) for name, alert in news.ended.items()),
        ]
        more = len(items) - ALERTS_NAMED
        standing = f"Open and unacknowledged: {news.count:,}. {self.page_url}/"
        body = [*items[:ALERTS_NAMED], *[f"And {counted(more, 'more change')}."] * (more > 0), standing]
        return Message(f"er-monitor: {_headline(news)}", "\n".join(body), _level(news))

    def _standing(self, alert: Alert, what: str, noticed: Mapping[str, float]) -> str:
        since = f"since position {alert.opened_at:,}"
        since += f" ({moment(noticed[alert.id])})" if alert.id in noticed else ""
        if alert.kind != BLACK_HOLE:
            return f"Score drift {alert.id} {what}: the scores have shifted, {since}."
        named = f" It holds {quoted(alert.member)}: {'; '.join(alert.reasons[:2])}." * self.with_ids
        size, link = counted(alert.size, "record"), f"{self.page_url}/explain?alert={alert.id}"
        return f"Black hole {alert.id} {what}: {size}, {alert.status}, {since}.{named} {link}"


def _ended(name: str, alert: Alert | None) -> str:
    if alert and alert.merged_into:
        return f"{name} has merged into {alert.merged_into}."
    return f"{name} is {'acknowledged' if alert and alert.is_open else 'resolved'}."


def _headline(news: News) -> str:
    raised = [*news.opened, *news.worse]
    if news.storm:
        largest = max((alert.size for alert in news.firing), default=0)
        return f"a storm of {counted(news.count, 'alert')}, the largest of {counted(largest, 'record')}"
    if holes := [alert for alert in raised if alert.kind == BLACK_HOLE]:
        largest = max(alert.size for alert in holes)
        return f"{'a black hole of' if len(holes) == 1 else f'{len(holes)} black holes of up to'} {largest:,} records"
    if raised:
        return "the scores have drifted"
    return f"{counted(news.count, 'alert')} still open" if news.count else "all alerts have ended"


def _level(news: News) -> str:
    raised = [*news.opened, *news.worse]
    if news.storm or any(alert.kind == BLACK_HOLE for alert in raised):
        return "failure"
    return "warning" if raised else "info" if news.count else "success"
