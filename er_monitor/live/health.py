"""Track what bears on a live monitor's verdict besides its clusters: notices, sources, threads and the disk."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Event, Lock, Thread

from er_monitor.analysis.overview.status import MonitorHealth, SourceHealth
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.errors import quoted
from er_monitor.live.invalid_rate import InvalidRate
from er_monitor.notices import NoticeCode, Notices, log
from er_monitor.store.alert_log import ERASED
from er_monitor.store.database import WriteFailed
from er_monitor.store.journal_notes import Notes, StoredNotices


class HealthTracker:
    """Tracks the health of sources, threads and the disk, and gathers every part's notices. Reads need no lock.

    Args:
        notes: The notes at the start, which have the lasting notices of earlier runs.
        stop: Once it is set, a thread that has ended is no failure.
    """

    def __init__(self, notes: Notes, stop: Event) -> None:
        self._earlier = notes.notices
        self._stop = stop
        self._own = Notices()
        self._parts: tuple[Notices, ...] = (self._own,)
        self._threads: tuple[Thread, ...] = ()
        self._blocked: set[Hashable] = set()
        self._lock = Lock()

    def new_notices(self) -> Notices:
        """Return an empty collection for the notices of one part of the monitor. All of them are reported."""
        notices = Notices()
        self._parts += (notices,)
        return notices

    def track_thread(self, thread: Thread) -> None:
        """Report a failure if this thread ends before the monitor does."""
        self._threads += (thread,)

    @contextmanager
    def track_write(self, writer: Hashable) -> Iterator[None]:
        """Report a failure from when this block raises `WriteFailed` until the same `writer` next gets through it."""
        try:
            yield
        except WriteFailed as error:
            with self._lock:
                if not self._blocked:
                    self._own.add(NoticeCode.INGEST_STOPPED, f"{error}. No event is taken until this is mended")
                self._blocked.add(writer)
            raise
        with self._lock:
            if self._blocked == {writer}:
                self._own.withdraw(NoticeCode.INGEST_STOPPED)
                log.info("events are taken again")
            self._blocked.discard(writer)

    def _failures(self) -> tuple[str, ...]:
        """Return a clause for each part that has stopped working. They are public, so they hold no id and no path."""
        failures = ["no event is taken, as the disk or the engine has no room"] if self._blocked else []
        dead = [thread.name for thread in self._threads if not thread.is_alive() and not self._stop.is_set()]
        return (*failures, *(f"{name} has stopped" for name in dead))

    def all_notices(self) -> StoredNotices:
        """Return the notices and inputs of this run, with those of earlier runs that still hold."""
        notices = [notice for part in self._parts for notice in part.all]
        return self._earlier.updated(notices, [info for part in self._parts for info in part.inputs])

    def redact(self, ids: Sequence[str]) -> None:
        """Take erased ids out of the notices, some of which quote an id as an example."""
        for part in self._parts:
            for name in map(quoted, ids if part.all else ()):
                if any(name in notice.message for notice in part.all):
                    part.all = tuple(replace(each, message=each.message.replace(name, ERASED)) for each in part.all)

    def report(self, sources: tuple[SourceHealth, ...], notes: Notes) -> MonitorHealth:
        """Sum up the monitor's health. Its sources are up if all are, and their lag is in the first one's unit."""
        found = self.all_notices()
        up = all(source.up for source in sources)
        unit = next((source.lag_unit for source in sources if source.lag_unit), "")
        lags = [source.lag for source in sources if source.lag_unit == unit and source.lag is not None]
        return MonitorHealth(
            source_up=up,
            lag=sum(lags) if lags else None,
            lag_unit=unit,
            last_event=max((source.last_event for source in sources if source.last_event), default=None),
            journal_bytes=None,
            gold_ok=None,
            context=VerdictContext(
                found.notices, found.inputs, up, InvalidRate(*notes.recent_invalid).share, self._failures()
            ),
            sources=sources,
        )
