"""Send notifications to one destination, on its own thread. It reads published snapshots, so ingest never waits."""

import hashlib
import json
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path
from threading import Event

from er_monitor.core.snapshot import Snapshot
from er_monitor.errors import StateError
from er_monitor.live.notify.destination import Destination, Outcome
from er_monitor.live.notify.message import Message, Wording
from er_monitor.live.notify.pending_changes import Delivered, PendingChanges
from er_monitor.notices import NoticeCode, Notices, log
from er_monitor.store.line_files import replace_file

POLL_SECONDS = 0.5
GATHER_SECONDS = 2  # alerts come in bursts, and a burst is one message
STORM_SECONDS = 3600  # between the messages of one storm
LONGEST_RETRY_SECONDS = 30
REFUSED_ATTEMPTS = 5  # for a message that the service, or one of its recipients, refuses
GIVE_UP_SECONDS = 24 * 3600  # for a service that does not answer, or gives no status
PATIENCE_SECONDS = 5  # how long to wait for a backlog that does not shrink


_ADVICE = "Check the service and the URL: `apprise -vv -b test URL` shows the cause"


@dataclass
class _Failures:
    """The failed attempts to send the changes that are pending."""

    since: float
    count: int = 0
    refusals: int = 0
    partly_sent: tuple[PendingChanges, Message] | None = None  # what the remaining recipients are owed
    given_up: frozenset[str] | None = None  # the ids of the alerts that were firing when the attempts ended


class Sender:
    """Sends one destination the changes in the alerts, and retries those that fail.

    What was delivered is saved in the state folder afterwards, so a crash in between repeats one message. Changes that
    were given up stay pending: they go with the next alert that opens or ends, or after a restart.

    Attributes:
        sent: The number of messages delivered.
        failed: The number of failed attempts.
    """

    def __init__(self, destination: Destination, wording: Wording, folder: Path | None, notices: Notices) -> None:
        self.destination = destination
        self._wording = wording
        self._notices = notices
        self.sent = self.failed = 0
        self._path = folder / f"notified-{destination.key}.json" if folder else None
        self._delivered: Delivered | None = None
        self._first_seen: dict[str, float] = {}
        self._due = inf
        self._sent_at = -inf
        self._failures: _Failures | None = None
        # It is stored, so that an incident is still closed after the monitor has moved to another host.
        monitor = socket.gethostname(), wording.page_url, folder and str(folder.absolute())
        self._incident = f"er-monitor-{hashlib.sha256(ascii(monitor).encode()).hexdigest()[:16]}"
        self._load()

    def run(self, snapshot: Callable[[], Snapshot | None], lag: Callable[[], int | None], stop: Event) -> None:
        """Wait for any backlog to be read, and then check the alerts every `POLL_SECONDS` until `stop` is set."""
        _wait_for_backlog(lag, stop)
        while not stop.is_set():
            if now := snapshot():
                self.step(now, time.monotonic())
            stop.wait(POLL_SECONDS)

    def step(self, now: Snapshot, clock: float) -> None:
        """Compare the alerts with what was delivered, and send a message if one is due at the monotonic `clock`."""
        changes = PendingChanges.of(now, self._delivered or Delivered.nothing(now))
        noticed = {
            alert.id: self._first_seen.get(alert.id) or time.time() for alert in (*changes.firing, *changes.passed)
        }
        self._save(changes.before, noticed)
        if self._failures and self._failures.partly_sent:
            if clock >= self._due:
                self._attempt(*self._failures.partly_sent, clock)
        elif not changes:
            if self._failures:
                self._notices.withdraw(NoticeCode.NOTIFY_FAILED)
            self._due, self._failures = inf, None
        elif self._failures and self._failures.given_up is not None:
            if self._failures.given_up != _firing_ids(changes):
                self._failures = _Failures(clock)
        elif changes.can_wait and clock < self._sent_at + STORM_SECONDS:
            self._due = inf
        elif self._due == inf:
            self._due = clock + GATHER_SECONDS
        elif clock >= self._due:
            self._attempt(changes, self._wording.message(changes, self._first_seen, self.destination.limit), clock)

    def _attempt(self, changes: PendingChanges, message: Message, clock: float) -> None:
        failures = self._failures = self._failures or _Failures(clock)
        outcome = self.destination.send(message, self._incident, is_repeat=bool(failures.partly_sent))
        if outcome in (Outcome.SENT, Outcome.PARTLY_SENT):
            self._save(changes.delivered(), self._first_seen)
            self._sent_at = clock
        if outcome is Outcome.SENT:
            if failures.count:
                log.info("%s is reached again", self.destination.name)
            self._notices.withdraw(NoticeCode.NOTIFY_FAILED)
            self.sent += 1
            self._due, self._failures = inf, None
            return

        self.failed += 1
        failures.count += 1
        failures.refusals += outcome is not Outcome.UNAVAILABLE
        self._due = clock + min(2 ** (failures.count - 1), LONGEST_RETRY_SECONDS)
        is_last = failures.refusals >= REFUSED_ATTEMPTS or clock - failures.since >= GIVE_UP_SECONDS
        if outcome is Outcome.PARTLY_SENT:
            failures.partly_sent = changes, message
            cause = "has reached only some of its recipients"
            if is_last:
                self._due, self._failures = inf, None
        else:
            cause = "refuses the message" if outcome is Outcome.REFUSED else "cannot be reached"
            cause += ". It is tried again when an alert opens or ends" if is_last else ". It is being tried again"
            if is_last:
                self._due, failures.given_up = inf, _firing_ids(changes)
        message_text = f"{self.destination.name} {cause}. {_ADVICE}"
        self._notices.add(NoticeCode.NOTIFY_FAILED, message_text, about=self.destination.name)

    def _save(self, delivered: Delivered, noticed: dict[str, float]) -> None:
        if (delivered, noticed) != (self._delivered, self._first_seen):
            self._delivered, self._first_seen = delivered, noticed
            if self._path:
                stored = vars(delivered) | {"noticed": noticed, "incident": self._incident}
                with suppress(StateError):  # a full disk has its own notice, and costs at most a repeated message
                    replace_file(self._path, json.dumps(stored).encode())

    def _load(self) -> None:
        """Load what was delivered. If the file is missing or damaged, every firing alert is sent again."""
        if self._path:
            with suppress(OSError, ValueError, KeyError, TypeError):
                kept = json.loads(self._path.read_bytes())
                firing = {name: (size, confirmed) for name, (size, confirmed) in dict(kept["firing"]).items()}
                self._delivered, self._first_seen = Delivered(kept["position"], firing, kept["storm"]), kept["noticed"]
                self._incident = kept.get("incident", self._incident)


def _firing_ids(changes: PendingChanges) -> frozenset[str]:
    return frozenset(alert.id for alert in changes.firing)


def _wait_for_backlog(lag: Callable[[], int | None], stop: Event) -> None:
    """Wait while a backlog is read, since its alerts may have ended long ago. Stop waiting if it does not shrink."""
    least, shrank_at, was_caught_up = inf, time.monotonic(), False
    while not stop.wait(POLL_SECONDS) and time.monotonic() - shrank_at < PATIENCE_SECONDS:
        if (behind := lag()) == 0 and was_caught_up:  # twice, as the last batch that was read may not have been applied
            return
        was_caught_up = behind == 0
        if behind is not None and behind < least:
            least, shrank_at = behind, time.monotonic()
