"""Keep one destination up to date, on a thread of its own. It reads only published snapshots, so ingest never waits."""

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
from er_monitor.live.notify.news import Heard, News
from er_monitor.notices import Notices, log
from er_monitor.store.lines import replace_file

LOOK_SECONDS = 0.5
GATHER_SECONDS = 2  # alerts come in bursts, and a burst is one message
STORM_SECONDS = 3600  # between the messages of one storm
LONGEST_RETRY_SECONDS = 30
PATIENCE_SECONDS = 5  # with a backlog that does not shrink


class Courier:
    """A message counts as heard only once it is delivered. A crash just after a delivery repeats that one message."""

    def __init__(self, destination: Destination, wording: Wording, folder: Path | None, notices: Notices) -> None:
        self.destination, self._wording, self._notices = destination, wording, notices
        self.sent = self.failed = 0
        self._path = folder / f"notified-{destination.key}.json" if folder else None
        self._heard: Heard | None = None
        self._noticed: dict[str, float] = {}
        self._due, self._sent_at, self._retry = inf, -inf, 0.0
        self._load()

    def run(self, snapshot: Callable[[], Snapshot | None], lag: Callable[[], int | None], stop: Event) -> None:
        """Work until told to stop."""
        _catch_up(lag, stop)
        while not stop.is_set():
            if now := snapshot():
                self.step(now, time.monotonic())
            stop.wait(LOOK_SECONDS)

    def step(self, now: Snapshot, clock: float) -> None:
        """Look at the alerts, and send what is owed if its time has come."""
        news = News.of(now, self._heard or Heard.nothing(now))
        noticed = {alert.id: self._noticed.get(alert.id) or time.time() for alert in (*news.firing, *news.passed)}
        self._remember(news.before, noticed)
        if not news:
            self._due, self._retry = inf, 0
            self._notices.withdraw("notify_failed")
            return
        if news.can_wait and clock < self._sent_at + STORM_SECONDS:
            self._due = inf
        elif self._due == inf:
            self._due = clock + GATHER_SECONDS
        elif clock >= self._due:
            self._deliver(news, clock)

    def _deliver(self, news: News, clock: float) -> None:
        if self.destination.send(self._wording.message(news, self._noticed)):
            self._remember(news.heard(), self._noticed)
            if self._retry:
                log.info("%s is reached again", self.destination.name)
            self._notices.withdraw("notify_failed")
            self.sent, self._due, self._sent_at, self._retry = self.sent + 1, inf, clock, 0
        else:
            self._notices.add(
                "notify_failed",
                f"{self.destination.name} cannot be reached, or refuses the message. It is tried again until it "
                "takes it. Check the service and the URL: `apprise -vv -b test URL` shows the cause",
            )
            self._retry = min(max(1, 2 * self._retry), LONGEST_RETRY_SECONDS)
            self.failed, self._due = self.failed + 1, clock + self._retry

    def _remember(self, heard: Heard, noticed: dict[str, float]) -> None:
        if (heard, noticed) != (self._heard, self._noticed):
            self._heard, self._noticed = heard, noticed
            if self._path:
                with suppress(StateError):  # a full disk has its own notice, and costs at most a repeated message
                    replace_file(self._path, json.dumps(vars(heard) | {"noticed": noticed}).encode())

    def _load(self) -> None:
        """With no file, or a damaged one, the destination is told all that stands."""
        if self._path:
            with suppress(OSError, ValueError, KeyError, TypeError):
                kept = json.loads(self._path.read_bytes())
                firing = {name: (size, confirmed) for name, (size, confirmed) in dict(kept["firing"]).items()}
                self._heard, self._noticed = Heard(kept["position"], firing, kept["storm"]), kept["noticed"]


def _catch_up(lag: Callable[[], int | None], stop: Event) -> None:
    """Wait while a backlog is read, since its alerts may be long over. One that does not shrink is not waited for."""
    least, shrank_at, level = inf, time.monotonic(), False
    while not stop.wait(LOOK_SECONDS) and time.monotonic() - shrank_at < PATIENCE_SECONDS:
        if (behind := lag()) == 0 and level:  # twice, as the last batch that was read may not have been applied
            return
        level = behind == 0
        if behind is not None and behind < least:
            least, shrank_at = behind, time.monotonic()
