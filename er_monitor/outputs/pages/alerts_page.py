"""The table of alerts: the first few for a summary, or all of them filtered, sorted and paged."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self
from urllib.parse import urlencode

from er_monitor.analysis.overview.summary import Summary
from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import BLACK_HOLE, LOST_MATCHES, SCORE_DRIFT, Alert, moment
from er_monitor.errors import UsageError, quoted
from er_monitor.outputs import alert_text
from er_monitor.outputs.formatting import NOTHING, count
from er_monitor.outputs.pages import causes_page
from er_monitor.outputs.tables import AlertId, RecordId, Table

PAGE_SIZE = 50

STATES: dict[str, Callable[[Alert], bool]] = {
    "open": lambda alert: alert.is_open,
    "confirmed": lambda alert: alert.firing and alert.status == "confirmed",
    "suspected": lambda alert: alert.firing and alert.status == "suspected",
    "acknowledged": lambda alert: (alert.is_open and not alert.firing) or accepts_new_rate(alert),
    "resolved": lambda alert: not alert.is_open and not accepts_new_rate(alert),
    "all": lambda _: True,
}
ORDERS: dict[str, Callable[[Alert], tuple[int, ...]]] = {
    "largest": lambda alert: (not alert.is_open, not alert.firing, bool(alert.status), -alert.size),
    "newest": lambda alert: (-alert.opened_at,),
    "oldest": lambda alert: (alert.opened_at,),
}


class AlertQuery(NamedTuple):
    """The filter, order and page of the list of alerts."""

    state: str = "open"
    order: str = "largest"
    text: str = ""
    page: int = 1

    @classmethod
    def of(cls, parameters: Mapping[str, str]) -> Self:
        """Parse a URL's query parameters.

        Raises:
            UsageError: If the state, order or page is not valid.
        """
        state = parameters.get("state", "open")
        order = parameters.get("order", "largest")
        page = parameters.get("page", "1")
        for name, value, known in (("state", state, STATES), ("order", order, ORDERS)):
            if value not in known:
                raise UsageError(f"{name} must be one of {', '.join(known)}, not {quoted(value)}")
        if not (page.isdecimal() and len(page) < 10):
            raise UsageError(f"page must be a number, not {quoted(page)}")
        return cls(state, order, parameters.get("text", "").strip(), int(page))

    def link(self, page: int) -> str:
        """Return the URL of another page of the same list."""
        return f"alerts?{urlencode(self._replace(page=page)._asdict())}"


class AlertListPage(NamedTuple):
    """One page of the matching alerts, with the numbers of pages and of matches."""

    table: Table
    page: int
    pages: int
    matching: int


def _state(alert: Alert) -> str:
    if alert.merged_into:
        return f"merged into {alert.merged_into}"
    if alert.firing:
        return alert.status or KINDS[alert.kind].title.lower()
    if alert.is_open or accepts_new_rate(alert):
        return alert_text.acknowledgement(alert)
    ended = "ended" if alert.kind == SCORE_DRIFT else "resolved"
    return f"{ended} at {moment(alert.resolved_at or 0, alert.resolved_time)}"


def accepts_new_rate(alert: Alert) -> bool:
    """Return whether an alert of lost matches was ended by an acknowledgement, and not by a recovery."""
    return alert.kind == LOST_MATCHES and alert.is_acknowledged


def actionable(summary: Summary) -> list[Alert]:
    """Return the alerts that get a button to acknowledge them or to undo that. A black hole's is on its own page."""
    lost = [alert for alert in summary.alerts if alert.kind == LOST_MATCHES][-1:]
    accepted = [alert for alert in lost if not alert.is_open and alert.is_acknowledged]
    return [alert for alert in summary.alerts if alert.is_open and alert.kind != BLACK_HOLE] + accepted


def opening_time(alert: Alert, summary: Summary, opened: Mapping[str, float]) -> str:
    """Say when an alert opened. Empty if the audit has no history.

    `opened` has the times that a live monitor noted. An alert on a limit opens at the end of a replay, at no one event.
    """
    time = alert.opened_time or opened.get(alert.id) or (summary.time if alert.opened_at == summary.position else None)
    return moment(alert.opened_at, time) if alert.opened_at else ""


def _cause_and_reasons(alert: Alert, summary: Summary) -> str:
    cause = summary.causes.by_alert.get(alert.id) if alert.is_open else None
    return "; ".join([*([f"likely cause: {causes_page.named(cause)}"] if cause else []), *alert.reasons])


def _searched_text(alert: Alert, summary: Summary) -> str:
    words = (alert.id, KINDS[alert.kind].title, alert.record, alert.member, _cause_and_reasons(alert, summary))
    return "\n".join(words).casefold()


def _table(alerts: Sequence[Alert], summary: Summary, opened: Mapping[str, float]) -> Table:
    rows: list[Sequence[str]] = [
        [
            AlertId(alert.id) if alert.status else alert.id,
            _state(alert),
            count(alert.size or None),
            opening_time(alert, summary, opened) or NOTHING,
            RecordId(alert.member) if alert.member else NOTHING,
            _cause_and_reasons(alert, summary),
        ]
        for alert in alerts
    ]
    return Table("Alerts", ["Alert", "State", ">Records", "Opened", "A member", "Why"], rows)


def top_alerts(summary: Summary, opened: Mapping[str, float], most: int, skip: int = 0) -> Table:
    """Return rows `skip` to `most` of the table of all alerts: firing ones first, and the largest at the top."""
    return _table(sorted(summary.alerts, key=ORDERS["largest"])[skip:most], summary, opened)


def listing(summary: Summary, opened: Mapping[str, float], query: AlertQuery, holder: str | None) -> AlertListPage:
    """Return the requested page of alerts. A page past the end gives the last one, as the list may have shrunk.

    Args:
        summary: Has the alerts.
        opened: When each opened, by its id.
        query: The filter, order and page.
        holder: The id of the alert whose cluster holds the record that the filter's text names, if there is one.
    """
    found = list(filter(STATES[query.state], summary.alerts))
    if text := query.text.casefold():
        found = [alert for alert in found if alert.id == holder or text in _searched_text(alert, summary)]
    found.sort(key=ORDERS[query.order])
    pages = max(1, -(-len(found) // PAGE_SIZE))
    page = min(max(1, query.page), pages)
    return AlertListPage(
        _table(found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], summary, opened), page, pages, len(found)
    )


def count_by_state(summary: Summary) -> dict[str, int]:
    """Return the number of alerts in each of the `STATES`."""
    return {state: sum(map(applies, summary.alerts)) for state, applies in STATES.items()}
