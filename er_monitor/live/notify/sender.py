"""Send notifications to one destination, on its own thread. It reads published snapshots, so ingest never waits."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from pathlib import Path
from threading import Event

from er_monitor.core.snapshot import Snapshot
from er_monitor.errors import StateError
from er_monitor.live.notify.destination import Destination
from er_monitor.live.notify.message import Wording
from er_monitor.live.notify.pending_changes import Delivered, PendingChanges
from er_monitor.notices import NoticeCode, Notices, log
from er_monitor.store.line_files import replace_file

POLL_SECONDS = 0.5
GATHER_SECONDS = 2  # alerts come in bursts, and a burst is one message
STORM_SECONDS = 3600  # between the messages of one storm
LONGEST_RETRY_SECONDS = 30
PATIENCE_SECONDS = 5  # how long to wait for a backlog that does not shrink


class Sender:
    """Sends one destination the changes in the alerts, and retries until they are delivered.

    What was delivered is saved in the state folder afterwards, so a crash in between repeats one message.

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
        self._retry_seconds = 0.0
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
        if not changes:
            self._due, self._retry_seconds = inf, 0
            self._notices.withdraw(NoticeCode.NOTIFY_FAILED)
            return
        if changes.can_wait and clock < self._sent_at + STORM_SECONDS:
            self._due = inf
        elif self._due == inf:
            self._due = clock + GATHER_SECONDS
        elif clock >= self._due:
            self._deliver(changes, clock)

    def _deliver(self, changes: PendingChanges, clock: float) -> None:
        if self.destination.send(self._wording.message(changes, self._first_seen)):
            self._save(changes.delivered(), self._first_seen)
            if self._retry_seconds:
                log.info("%s is reached again", self.destination.name)
            self._notices.withdraw(NoticeCode.NOTIFY_FAILED)
            self.sent += 1
            self._sent_at = clock
            self._due, self._retry_seconds = inf, 0
        else:
            self._notices.add(
                NoticeCode.NOTIFY_FAILED,
                f"{self.destination.name} cannot be reached, or refuses the message. It is tried again until it "
                "takes it. Check the service and the URL: `apprise -vv -b test URL` shows the cause",
            )
            self._retry_seconds = min(max(1, 2 * self._retry_seconds), LONGEST_RETRY_SECONDS)
            self.failed += 1
            self._due = clock + self._retry_seconds

    def _save(self, delivered: Delivered, noticed: dict[str, float]) -> None:
        if (delivered, noticed) != (self._delivered, self._first_seen):
            self._delivered, self._first_seen = delivered, noticed
            if self._path:
                with suppress(StateError):  # a full disk has its own notice, and costs at most a repeated message
                    replace_file(self._path, json.dumps(vars(delivered) | {"noticed": noticed}).encode())

    def _load(self) -> None:
        """Load what was delivered. If the file is missing or damaged, every firing alert is sent again."""
        if self._path:
            with suppress(OSError, ValueError, KeyError, TypeError):
                kept = json.loads(self._path.read_bytes())
                firing = {name: (size, confirmed) for name, (size, confirmed) in dict(kept["firing"]).items()}
                self._delivered, self._first_seen = Delivered(kept["position"], firing, kept["storm"]), kept["noticed"]


def _wait_for_backlog(lag: Callable[[], int | None], stop: Event) -> None:
    """Wait while a backlog is read, since its alerts may have ended long ago. Stop waiting if it does not shrink."""
    least, shrank_at, was_caught_up = inf, time.monotonic(), False
    while not stop.wait(POLL_SECONDS) and time.monotonic() - shrank_at < PATIENCE_SECONDS:
        if (behind := lag()) == 0 and was_caught_up:  # twice, as the last batch that was read may not have been applied
            return
        was_caught_up = behind == 0
        if behind is not None and behind < least:
            least, shrank_at = behind, time.monotonic()
