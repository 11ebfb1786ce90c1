"""Track what bears on a live monitor's verdict besides its clusters: notices, sources, threads and the disk."""

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from threading import Event, Lock, Thread, get_ident

from er_monitor.analysis.overview.status import MonitorHealth, SourceHealth
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.errors import quoted
from er_monitor.live.followed_sources import STUCK_SECONDS
from er_monitor.live.invalid_rate import InvalidRate
from er_monitor.notices import Notice, NoticeCode, Notices, log
from er_monitor.store.alert_log import ERASED
from er_monitor.store.database import WriteFailed
from er_monitor.store.journal_notes import Notes, StoredNotices

STALLED_SECONDS = 5  # a write that takes longer makes the verdict unknown
REFUSED_POSTS = 10  # and so do this many refused posts in a row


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
        self._writing_since: dict[int, float] = {}  # by thread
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
        """Track a write. If it is slow, ingest counts as stalled.

        If it raises `WriteFailed`, that is a failure until the same `writer` next gets through this block.
        """
        self._writing_since[get_ident()] = time.monotonic()
        try:
            yield
        except WriteFailed as error:
            with self._lock:
                if not self._blocked:
                    self._own.add(NoticeCode.INGEST_STOPPED, f"{error}. No event is taken until this is mended")
                self._blocked.add(writer)
            raise
        finally:
            del self._writing_since[get_ident()]
        with self._lock:
            if self._blocked == {writer}:
                self._own.withdraw(NoticeCode.INGEST_STOPPED)
                log.info("events are taken again")
            self._blocked.discard(writer)

    def failures(self) -> tuple[str, ...]:
        """Return a clause for each part that has stopped working. They are public, so they hold no id and no path."""
        failures = (
            ["no event is taken, as the journal cannot be written or the engine is full"] if self._blocked else []
        )
        dead = [thread.name for thread in self._threads if not thread.is_alive() and not self._stop.is_set()]
        return (*failures, *(f"{name} has stopped" for name in dead))

    def withdraw_stored(self, code: NoticeCode) -> None:
        """Drop the notices of earlier runs that have this code, as the user has answered them."""
        self._earlier = StoredNotices(tuple(n for n in self._earlier.notices if n.code != code), self._earlier.inputs)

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

    def _missing_input(self, notes: Notes, stuck: bool) -> Iterator[tuple[Notice, str]]:
        """Yield a notice for each way in which events are being missed, with its reason for `unknown`, or ""."""
        if time.monotonic() - min(self._writing_since.copy().values(), default=inf) > STALLED_SECONDS:
            message = (
                f"no event is being taken, as a write has waited for over {STALLED_SECONDS} seconds. Another program "
                "may have the journal locked, the disk may be slow, or a large erasure or reload may be under way"
            )
            yield Notice(NoticeCode.INGEST_STALLED, message), "events are waiting for the journal"
        elif stuck:
            message = (
                f"events may be missing, as a source has unread input but has given none for {STUCK_SECONDS} seconds"
            )
            yield Notice(NoticeCode.INGEST_STALLED, message), "a source has input that is not being read"
        if count := notes.posts_refused:
            refused = "the last post was refused" if count == 1 else f"the last {count:,} posts were refused"
            message = f"events are missing, as {refused}. The response to each post says why"
            yield Notice(NoticeCode.POSTS_REFUSED, message), refused if count >= REFUSED_POSTS else ""

    def report(self, sources: tuple[SourceHealth, ...], notes: Notes, stuck: bool) -> MonitorHealth:
        """Sum up the monitor's health. Its sources are up if all are, and their lag is in the first one's unit.

        `stuck` says whether a source is behind and makes no progress.
        """
        found = self.all_notices()
        stalled = any(notice.code == NoticeCode.SOURCE_STALLED for notice in found.notices)
        missing = dict(self._missing_input(notes, stuck and not stalled))
        doubts = [*self.failures(), *filter(None, missing.values())]
        if stalled:
            doubts.append("a source has input that cannot be read yet")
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
                (*found.notices, *missing), found.inputs, up, InvalidRate(*notes.recent_invalid).share, tuple(doubts)
            ),
            sources=sources,
        )
