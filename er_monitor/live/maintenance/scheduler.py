"""Decide when to write a checkpoint and when to fold, and serve `compact` and `forget`."""

import time
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from pathlib import Path
from threading import Event, RLock

from er_monitor.errors import NotFound, StateError
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.live.commit import Committer
from er_monitor.live.health import HealthTracker
from er_monitor.live.maintenance.compaction import Compactor, Retention
from er_monitor.live.maintenance.erasure import forget
from er_monitor.model import JOURNAL_FILE
from er_monitor.notices import NoticeCode, Notices, log
from er_monitor.options import Options
from er_monitor.store.journal_writer import StateInUse
from er_monitor.store.maintenance_requests import Reply, Request, RequestQueue
from er_monitor.store.state_folder import StateFolder

POLL_SECONDS = 0.1
RETRY_SECONDS = 10

# While events pour in, checkpoints that are not overdue may take up this share of a core.
CHECKPOINT_SHARE = 0.05
# A stream is quiet after a second with fewer events than this. Then there is time to fold exactly, and to shrink.
QUIET_EVENTS = 1000
# Fewer events than this are replayed too quickly to be worth a checkpoint, and so is a tenth of the last one's rows.
TAIL_EVENTS = 100_000
MIN_TAIL_SHARE = 0.1
# A checkpoint is overdue, whatever it costs, once a restart would take this many times as long as from a new one.
# Replaying an event takes about as long as restoring ROWS_PER_EVENT rows. A tail under OVERDUE_EVENTS never counts.
SLOWEST_RESTART = 1.5
ROWS_PER_EVENT = 2
OVERDUE_EVENTS = 250_000
# A fold restores the checkpoint to verify it. Under load it waits until it drops this many events for each row.
FOLD_EVENTS_PER_ROW = 2
# A monitor that is told to stop finishes a fold only if it has no more than this to replay.
STOP_EVENTS = 1_000_000


class MaintenanceScheduler:
    """Writes checkpoints and folds history when that is due, and serves requests to compact and to forget.

    Args:
        committer: The writer of a state folder, which has recovered.
        retention: How much history to keep. If it is false, all is kept.
        notices: Receives the notice `checkpoint_failed`.
    """

    def __init__(self, committer: Committer, retention: Retention, notices: Notices) -> None:
        assert committer.folder
        self._committer = committer
        self._retention = retention
        self._notices = notices
        self._journal = committer.folder.journal
        self._compactor = Compactor(committer)
        self._requests = RequestQueue(committer.folder.path)
        self._lock = RLock()
        self._may_shrink = False

    def run(self, stop: Event) -> None:
        """Maintain the journal until `stop` is set, and leave it ready for a quick start."""
        rested_at = retry_at = 0.0
        busy_at = time.monotonic()
        position = self._position
        while True:
            stopping = stop.wait(POLL_SECONDS)
            started, worked = time.monotonic(), time.thread_time()
            if self._position - position >= QUIET_EVENTS:
                busy_at, position = started, self._position
            try:
                if started >= retry_at:
                    self.serve_requests()
                    self.maintain(stop, quiet=stopping or started - busy_at > 1, rested=started >= rested_at)
                    self._notices.withdraw(NoticeCode.CHECKPOINT_FAILED)
            except StateError as error:
                self._notices.add(NoticeCode.CHECKPOINT_FAILED, str(error))
                retry_at = time.monotonic() + RETRY_SECONDS
            if stopping:
                return
            if (spent := time.thread_time() - worked) > POLL_SECONDS * CHECKPOINT_SHARE:
                rested_at = max(started, rested_at) + spent / CHECKPOINT_SHARE

    @property
    def _position(self) -> int:
        return self._committer.state.position

    def maintain(self, stop: Event, quiet: bool, rested: bool) -> None:
        """Fold, write a checkpoint and shrink the file, as far as each is due.

        Args:
            stop: Once it is set, a long fold is abandoned.
            quiet: Whether few events are arriving.
            rested: Whether checkpoints have used less than their share of the processor.
        """
        compactor = self._compactor
        with self._lock:
            latest = compactor.latest()
            rows = latest.rows if latest else 0
            worthwhile = MIN_TAIL_SHARE * rows
            checkpoints = self._journal.checkpoints
            if self._retention:
                cut = compactor.fold_limit(self._retention)
                if quiet and cut - compactor.folded > max(worthwhile, MIN_TAIL_SHARE * (self._position - cut)):
                    compactor.fold_to(cut, lambda left: stop.is_set() and left > STOP_EVENTS)
                if quiet or rested or cut - compactor.folded >= FOLD_EVENTS_PER_ROW * rows:
                    compactor.fold_to_checkpoint(cut)
            latest = compactor.latest()
            tail = self._position - (latest.position if latest else 0)
            if (quiet or rested or self._is_overdue(tail, rows)) and tail >= max(TAIL_EVENTS, worthwhile):
                compactor.checkpoint(self._retention)
            self._may_shrink |= checkpoints is not self._journal.checkpoints and bool(self._retention)
            if quiet and self._may_shrink:
                self._journal.shrink()
                self._may_shrink = False

    def _is_overdue(self, tail: int, saved_rows: int) -> bool:
        """Whether a restart would spend too long on the `tail` events after a checkpoint of `saved_rows` rows.

        Events that add records and pairs cost a restart about as much from a checkpoint as from the journal. So this
        holds mostly where events score the same pairs again, or delete records.
        """
        with self._committer.state.locked_view() as view:
            rows = len(view.clusters().size) + len(view.pairs().since)
        return tail >= OVERDUE_EVENTS and min(saved_rows, rows) + ROWS_PER_EVENT * tail >= SLOWEST_RESTART * rows

    def paused(self) -> AbstractContextManager[object]:
        """Return a context in which no maintenance is done and no request is served. Enter it before `exclusive`."""
        return self._lock

    def ask(self, request: Request, number: int | None = None) -> Reply:
        """Serve a request now, and return the reply. A request that is in the queue already has a `number`."""
        with self._lock:
            number = number or self._requests.post(request)
            self.serve_requests()
            reply = self._requests.collect(number)
        assert reply
        return reply

    def serve_requests(self) -> None:
        """Serve the requests in the queue, and store their replies."""
        with self._lock:
            for number, request in self._requests.waiting():
                try:
                    reply = self._compact(request) if request.forget is None else self._forget(number, request.forget)
                except StateError as error:
                    reply = Reply(error=str(error))
                self._requests.reply(number, reply)

    def _compact(self, request: Request) -> Reply:
        if retention := Retention(request.keep_events, request.keep_seconds):
            self._compactor.fold_to(self._compactor.fold_limit(retention))
        else:
            self._compactor.fold_all()
        self._journal.shrink()
        return Reply(self._compactor.folded)

    def _forget(self, number: int, ids: list[str]) -> Reply:
        reply = forget(self._committer, ids) if ids else Reply()
        self._requests.blank(number)
        self._journal.delete_unused()
        self._journal.scrub()
        return replace(reply, folded=self._compactor.folded)

    def close(self) -> None:
        """Close the queue. Call this once `run` has returned."""
        with self._lock:
            self._requests.close()


def offline_committer(options: Options) -> Committer:
    """Open the state folder of these options with no source and no side input, so that it needs no digest key."""
    folder = StateFolder(Path(str(options.state)))
    settings = options.settings(folder.stored.settings)
    return Committer(
        settings, folder, RecordFields(options, settings, Notices()), HealthTracker(folder.stored.notes, Event())
    )


def send_request(folder: Path, request: Request) -> Reply:
    """Have the monitor that runs on a state folder serve a request. If there is none, or it dies, serve it here."""
    if not (folder / JOURNAL_FILE).is_file():
        raise NotFound(f"{folder} is not the state folder of a watch: it has no {JOURNAL_FILE}")
    number = None
    while True:
        try:
            committer = offline_committer(Options.of(state=str(folder)))
            break
        except StateInUse:
            with closing(RequestQueue(folder)) as requests:
                if not number:
                    number = requests.post(request)
                    log.info("waiting for the monitor that runs on %s", folder)
                if reply := requests.collect(number):
                    return reply
            time.sleep(POLL_SECONDS)
    with closing(committer):
        committer.recover(Event())
        with closing(MaintenanceScheduler(committer, Retention(), Notices())) as scheduler:
            return scheduler.ask(request, number)
