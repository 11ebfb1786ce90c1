"""A monitor's verdict (`ok`, `alert` or `unknown`) and the reasons for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from er_monitor.analysis.comparison.run_series import RunSeries
from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import BLACK_HOLE, Alert
from er_monitor.core.snapshot import Snapshot
from er_monitor.notices import InputInfo, Notice, NoticeCode, Notices

OK, ALERT, UNKNOWN = VERDICTS = "ok", "alert", "unknown"

# A live monitor's share of invalid events is measured over this many of the latest events.
RECENT_EVENTS = 1000


@dataclass(frozen=True)
class VerdictContext:
    """What bears on the verdict besides the engine's state.

    Attributes:
        notices: The warnings from reading the inputs.
        inputs: How each input was read.
        source_up: Whether a live monitor can read its sources.
        recent_invalid_share: The share of a live monitor's latest `RECENT_EVENTS` events that were invalid.
        failures: A clause for each part of a live monitor that has stopped working.
        until: The value of --until, if that ended a replay early.
        unmeasured: A clause for each --min or --max-ed that the evidence cannot decide.
        run: The series of whole runs, under `watch --runs`.
    """

    notices: tuple[Notice, ...] = ()
    inputs: tuple[InputInfo, ...] = ()
    source_up: bool = True
    recent_invalid_share: float = 0.0
    failures: tuple[str, ...] = ()
    until: str = ""
    unmeasured: tuple[str, ...] = ()
    run: RunSeries | None = None

    @classmethod
    def of(cls, notices: Notices) -> Self:
        """Return the context of a log that was read to its end."""
        return cls(notices.all, notices.inputs)


class Verdict(NamedTuple):
    """One of `VERDICTS`, and every reason why it is not `ok`."""

    value: str
    reasons: tuple[str, ...]


def other_alerts(snapshot: Snapshot) -> list[Alert]:
    """Return the firing alerts that are not black holes, the gravest kind first."""
    firing = (alert for alert in snapshot.alerts if alert.firing and alert.kind != BLACK_HOLE)
    return sorted(firing, key=lambda alert: list(KINDS).index(alert.kind))


def _reasons_for_alert(snapshot: Snapshot) -> Iterator[str]:
    if holes := len(snapshot.black_holes):
        yield "1 black hole is open" if holes == 1 else f"{holes:,} black holes are open"
    if snapshot.storm:
        yield "there are more suspected black holes than can be listed"
    yield from (alert.reasons[0] for alert in other_alerts(snapshot) if KINDS[alert.kind].sets_verdict)


def reasons_for_unknown(snapshot: Snapshot, context: VerdictContext) -> Iterator[str]:
    """Yield each reason why the absence of alerts would not show that all is well."""
    yield from context.failures
    if not context.source_up:
        yield "the source cannot be read"
    if context.recent_invalid_share > 0.5:
        yield f"{context.recent_invalid_share:.0%} of the latest events were invalid"
    if any(notice.code == NoticeCode.LIMIT_UNCHECKED for notice in context.notices):
        yield "a declared limit could not be checked"
    if not snapshot.position:
        yield "no event was read"
    elif snapshot.gold_unmet:
        yield "none of the gold's records is in the log"
    if snapshot.no_matches:
        yield "no record has matched any other"
    yield from context.unmeasured


def decide_verdict(snapshot: Snapshot, context: VerdictContext) -> Verdict:
    """Decide the verdict. An open alert gives `alert` even if there are also reasons for `unknown`."""
    alerts = tuple(_reasons_for_alert(snapshot))
    unknowns = tuple(reasons_for_unknown(snapshot, context))
    return Verdict(ALERT if alerts else UNKNOWN if unknowns else OK, alerts + unknowns)
