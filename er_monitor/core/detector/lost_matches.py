"""Keep one `lost_matches` alert open while the match rate is down, or listed records fail to reach the log."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from er_monitor.core.compiled.match_rate_cusum import Observations
from er_monitor.core.detector.alerts import LOST_MATCHES, Alert, AlertStore
from er_monitor.core.detector.loss_causes import FieldTotals, LossCause, best_first, field_causes, rank_causes
from er_monitor.core.detector.match_rate import Fall, MatchRate, MatchRateTracker
from er_monitor.errors import quoted
from er_monitor.json_conversion import Json
from er_monitor.model import FieldAgreement, RecordCoverage

# The records table may run ahead of the log. It has run away when it has grown this many times with no listed record
# reaching the log, by more than twice what the matcher ever caught up with, and the matcher has caught up this often.
STALLED_LOADS = 3
LEAST_CATCH_UPS = 2
LEAST_WAITING = 100


@dataclass
class Backlog:
    """How the table of records has run ahead of the log."""

    listed: int = 0  # its rows, at the latest check
    seen: int = 0  # those of them that were in the log
    served: int = 0  # its rows when the log last gained one of them
    loads: int = 0  # how often it has grown since then
    largest: int = 0  # the most rows that were waiting when the log gained one
    catch_ups: int = 0
    accepted_rows: int = 0  # a person accepted the loss when it had this many, so only later rows are judged
    shortfall: bool = False  # whether the latest check found that its rows are passed over

    @property
    def has_run_away(self) -> bool:
        """Whether too many rows are waiting for the table to be merely ahead."""
        enough = self.loads >= STALLED_LOADS and self.catch_ups >= LEAST_CATCH_UPS
        return enough and self.listed - self.served > max(LEAST_WAITING, 2 * self.largest)

    def update(self, listed: int, seen: int) -> None:
        """Take in the counts of one check."""
        if seen > self.seen or listed < self.listed:
            if not self.has_run_away:
                self.largest = max(self.largest, listed - self.served if self.listed else 0)
                self.catch_ups += 1
            self.served, self.loads = listed, 0
        elif listed > self.listed:
            self.loads += 1
        self.listed, self.seen = listed, seen


def _since(position: int, time: float | None) -> str:
    if time is None:
        return f"since event {position:,}"
    date, _, clock = str(np.datetime64(int(time), "s").astype("datetime64[m]")).partition("T")
    return f"since {date}" if clock == "00:00" else f"since {date} {clock} UTC"


class LostMatchDetector:
    """Opens, explains and resolves the alert on lost matches.

    Attributes:
        tracker: The match rate.
        backlog: What checks of the records table have shown.
    """

    def __init__(self, ledger: AlertStore) -> None:
        self._ledger = ledger
        self.tracker = MatchRateTracker()
        self.backlog = Backlog()
        self._alert_id = ""  # of the open alert, or else of the last one if it was acknowledged
        self._accepted: Json | None = None  # what undoes that acknowledgement

    def add(self, events: Observations, start: int) -> None:
        """Take in the events that follow position `start`."""
        for position in self.tracker.add(events, start):
            self.review(position)

    def learn(self, history: Observations, position: int) -> None:
        """Take in events from the past, and open the alert at this position if a fall lasts to their end."""
        for _ in self.tracker.add(history, 0):
            pass
        self.review(position)

    def review(self, position: int) -> None:
        """Bring the alert up to date with the series that are down."""
        if not (fall := self.tracker.fall()):
            if not (self.backlog.shortfall or self.backlog.has_run_away):
                self.resolve(position)
        elif not (around := self.tracker.around(fall)):
            if not self._open_alert():
                self._write(position, fall, f"the match rate has been low {_since(*fall[1:])}", ())
        else:
            before, after = around
            rates = f"{after.overall.rate:.2f} merges for each new record"
            headline = f"the match rate has fallen {_since(*fall[1:])}: {rates}, down from {before.overall.rate:.2f}"
            if ("stream", "") not in (down := self.tracker.down()):
                parts = ", ".join(f"the {kind} {quoted(name)}" for kind, name in down[:3])
                parts += f" and {len(down) - 3} more" if len(down) > 3 else ""
                overall = f"overall there are {rates}, against {before.overall.rate:.2f} before"
                headline = f"the match rate of {parts} has fallen {_since(*fall[1:])}; {overall}"
            kept = (cause for cause in self._causes() if cause.detail == "unseen" or not after.fields)
            self._write(position, fall, headline, (*rank_causes(before, after), *filter(_is_from_table, kept)))

    def resolve(self, position: int) -> None:
        """End the alert, if one is open."""
        if alert := self._open_alert():
            self._ledger.write(position, "resolved", alert, resolved_at=position)
            self._alert_id = ""

    def check_coverage(self, position: int, time: float | None, coverage: RecordCoverage) -> None:
        """Take in a comparison of the records table with the log. `time` is that of the latest event."""
        backlog = self.backlog
        backlog.update(coverage.listed, coverage.seen)
        backlog.shortfall = coverage.since is not None and coverage.first_row == backlog.accepted_rows
        if backlog.shortfall and coverage.since is not None:
            fall = Fall(0, coverage.since, coverage.since_time)
            cause = LossCause("candidates", None, coverage.share_before, coverage.share_after, "unseen")
            count = coverage.passed_over
        elif backlog.has_run_away:
            fall = Fall(0, position, time)
            cause = LossCause("candidates", None, backlog.seen / backlog.served, 0.0, "unseen")
            count = backlog.listed - backlog.served
        else:
            if not self.tracker.fall():
                self.resolve(position)
            return
        headline = f"{count:,} records in the table of records have not reached the log {_since(*fall[1:])}"
        if (alert := self._open_alert()) and self.tracker.fall():
            headline = alert.reasons[0]
        self._write(position, fall, headline, (*(each for each in self._causes() if each.detail != "unseen"), cause))

    def add_field_causes(self, position: int, agreement: FieldAgreement) -> None:
        """Add to an alert the fields that the records table shows to agree less."""
        if not (alert := self._ledger.alerts.get(agreement.alert)):
            return
        before, after = (dict(_field_totals(agreement.fields, each)) for each in (agreement.before, agreement.after))
        fields = [cause for _, cause in sorted(field_causes(before, after), key=lambda each: -each[0])]
        causes = best_first([*fields, *(cause for cause in alert.causes if cause.kind != "field")])
        self._ledger.write(position, None, alert, causes=causes, reasons=_reasons(alert.reasons[0], causes))

    def rate(self) -> MatchRate:
        """Return the current figures. Just after an acknowledgement, the recent rate is the expected one."""
        rate = self.tracker.rate()
        return replace(rate, expected=rate.recent) if self._accepted and rate.expected is None else rate

    def can_reopen(self, alert: Alert) -> bool:
        """Whether an acknowledgement ended this alert, and no later alert has opened."""
        return alert.id == self._alert_id and self._accepted is not None

    def accept(self, position: int, alert: Alert) -> None:
        """End an alert that a person has acknowledged, and make the new rate the norm."""
        self._accepted = {"norms": self.tracker.forget_norms(fallen_too=True), "backlog": asdict(self.backlog)}
        listed = self.backlog.listed
        self.backlog = Backlog(listed, self.backlog.seen, served=listed, accepted_rows=listed)
        self._ledger.write(position, "acknowledged", alert, acknowledged=True, resolved_at=position)

    def reopen(self, position: int, alert: Alert) -> None:
        """Undo `accept`. If matching has come back meanwhile, the next few blocks resolve the alert."""
        assert self._accepted
        self.tracker.recall_norms(self._accepted["norms"])
        self.backlog = Backlog(**self._accepted["backlog"])
        self._accepted = None
        self._ledger.write(position, "unacknowledged", alert, acknowledged=False, resolved_at=None)

    def to_json(self) -> Json:
        """Return the detector's state, for a checkpoint."""
        own = {"alert": self._alert_id, "accepted": self._accepted, "backlog": asdict(self.backlog)}
        return self.tracker.to_json() | own

    def resume(self, saved: Json) -> None:
        """Restore the state from `to_json`."""
        self.tracker.resume(saved)
        self._alert_id, self._accepted = saved["alert"], saved["accepted"]
        self.backlog = Backlog(**saved["backlog"])

    def _open_alert(self) -> Alert | None:
        alert = self._ledger.alerts.get(self._alert_id)
        return alert if alert and alert.is_open else None

    def _causes(self) -> tuple[LossCause, ...]:
        return alert.causes if (alert := self._open_alert()) else ()

    def _write(self, position: int, fall: Fall, headline: str, found: tuple[LossCause, ...]) -> None:
        """Open the alert, or silently bring its figures up to date."""
        causes = best_first(found)
        if alert := self._open_alert():
            self._ledger.write(position, None, alert, causes=causes, reasons=_reasons(headline, causes))
            return
        self._alert_id, self._accepted = self._ledger.new_id("lost", position), None
        alert = Alert(self._alert_id, LOST_MATCHES, position, _reasons(headline, causes), causes=causes)
        self._ledger.write(position, "opened", alert, since=fall.position, since_time=fall.time)


def _is_from_table(cause: LossCause) -> bool:
    return cause.kind == "field" or cause.detail == "unseen"


def _reasons(headline: str, causes: tuple[LossCause, ...]) -> tuple[str, ...]:
    return headline, *(cause.describe() for cause in causes)


def _field_totals(fields: tuple[str, ...], counts: tuple[int, ...]) -> Iterator[tuple[str, FieldTotals]]:
    return ((name, FieldTotals(*counts[3 * at : 3 * at + 3])) for at, name in enumerate(fields))
