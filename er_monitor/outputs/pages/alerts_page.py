"""Alerts as a list: the first few for a summary, or all of them filtered, sorted and paged."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self
from urllib.parse import urlencode

from er_monitor.analysis.summary import Summary
from er_monitor.core.detector.alerts import Alert
from er_monitor.errors import UsageError, quoted
from er_monitor.outputs.pages import causes_page
from er_monitor.outputs.tables import AlertId, Record, Table
from er_monitor.outputs.words import NOTHING, count, moment

PAGE = 50

STATES: dict[str, Callable[[Alert], bool]] = {
    "open": lambda alert: alert.is_open,
    "confirmed": lambda alert: alert.firing and alert.status == "confirmed",
    "suspected": lambda alert: alert.firing and alert.status == "suspected",
    "acknowledged": lambda alert: alert.is_open and not alert.firing,
    "resolved": lambda alert: not alert.is_open,
    "all": lambda _: True,
}
ORDERS: dict[str, Callable[[Alert], tuple[int, ...]]] = {
    "largest": lambda alert: (not alert.is_open, not alert.firing, bool(alert.status), -alert.size),
    "newest": lambda alert: (-alert.opened_at,),
    "oldest": lambda alert: (alert.opened_at,),
}


class Choice(NamedTuple):
    """Which alerts a reader asks for."""

    state: str = "open"
    order: str = "largest"
    text: str = ""
    page: int = 1

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        """From the parameters of an address."""
        state, order, page = query.get("state", "open"), query.get("order", "largest"), query.get("page", "1")
        for name, value, known in (("state", state, STATES), ("order", order, ORDERS)):
            if value not in known:
                raise UsageError(f"{name} must be one of {', '.join(known)}, not {quoted(value)}")
        if not (page.isdecimal() and len(page) < 10):
            raise UsageError(f"page must be a number, not {quoted(page)}")
        return cls(state, order, query.get("text", "").strip(), int(page))

    def link(self, page: int) -> str:
        """The address of another page of the same list."""
        return f"alerts?{urlencode(self._replace(page=page)._asdict())}"


class Listing(NamedTuple):
    """One page of the alerts that match."""

    table: Table
    page: int
    pages: int
    matching: int


def _state(alert: Alert) -> str:
    if alert.merged_into:
        return f"merged into {alert.merged_into}"
    if not alert.is_open:
        return f"resolved at {alert.resolved_at:,}"
    return (alert.status or "drifting") if alert.firing else "acknowledged"


def when(alert: Alert, opened: Mapping[str, float]) -> str:
    """When an alert opened: its event, and the time if that is known. An audit with no history knows neither."""
    at = f" ({moment(opened[alert.id])})" if alert.id in opened else ""
    return f"event {alert.opened_at:,}{at}" if alert.opened_at else ""


def _why(alert: Alert, now: Summary) -> str:
    cause = now.causes.by_alert.get(alert.id) if alert.is_open else None
    return "; ".join([*([f"likely cause: {causes_page.named(cause)}"] if cause else []), *alert.reasons])


def _table(alerts: Sequence[Alert], now: Summary, opened: Mapping[str, float]) -> Table:
    rows: list[Sequence[str]] = [
        [
            AlertId(alert.id) if alert.status else alert.id,
            _state(alert),
            count(alert.size or None),
            when(alert, opened) or NOTHING,
            Record(alert.member) if alert.member else NOTHING,
            _why(alert, now),
        ]
        for alert in alerts
    ]
    return Table("Alerts", ["Alert", "State", ">Records", "Opened", "A member", "Why"], rows)


def first(now: Summary, opened: Mapping[str, float], most: int, skip: int = 0) -> Table:
    """Those that fire come first, the largest at the top."""
    return _table(sorted(now.alerts, key=ORDERS["largest"])[skip:most], now, opened)


def listing(now: Summary, opened: Mapping[str, float], choice: Choice) -> Listing:
    """A page past the end is the last one, as the list may have shrunk meanwhile."""
    found, text = list(filter(STATES[choice.state], now.alerts)), choice.text.casefold()
    if text:
        found = [a for a in found if text in "\n".join((a.id, a.record, a.member, _why(a, now))).casefold()]
    found.sort(key=ORDERS[choice.order])
    pages = max(1, -(-len(found) // PAGE))
    page = min(max(1, choice.page), pages)
    return Listing(_table(found[(page - 1) * PAGE : page * PAGE], now, opened), page, pages, len(found))


def tally(now: Summary) -> dict[str, int]:
    """How many alerts are in each of the `STATES`."""
    return {state: sum(map(applies, now.alerts)) for state, applies in STATES.items()}
