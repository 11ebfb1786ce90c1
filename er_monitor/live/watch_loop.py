"""The main loop of a live monitor: it starts a thread for each source and each background job, and stops them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event, Thread

import numpy as np

from er_monitor.analysis.comparison.gates import parse_gates
from er_monitor.analysis.overview.status import MonitorHealth
from er_monitor.analysis.overview.summary import Summary
from er_monitor.core.engine import warm_up
from er_monitor.errors import InputError, StateError, UsageError
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.inputs.sources.follow import finished_file
from er_monitor.inputs.sources.interface import IDLE_SECONDS, Bookmark, Source
from er_monitor.inputs.sources.open_source import each_source, open_live
from er_monitor.inputs.sources.read_ahead import read_ahead
from er_monitor.live.commit import Committer, NotesUpdate
from er_monitor.live.followed_sources import FollowedSource, assign_keys, check_paths
from er_monitor.live.health import HealthTracker
from er_monitor.live.limit_checker import LimitChecker
from er_monitor.live.loss_check_loop import run_loss_checks
from er_monitor.live.maintenance.compaction import Retention
from er_monitor.live.maintenance.erasure import ForgetResult, forget
from er_monitor.live.maintenance.scheduler import MaintenanceScheduler
from er_monitor.live.notify.configuration import create_senders, deliveries
from er_monitor.live.route_interface import POSTS, LiveMonitor, PostResult
from er_monitor.live.runs.run_folder import RunFolder, check_runs_options
from er_monitor.live.runs.switching import RunSwitcher
from er_monitor.live.side_inputs import SideInputs
from er_monitor.live.stored_options import read_options, with_stored_options
from er_monitor.model import DECISION, Batch, Entry
from er_monitor.notices import NoticeCode
from er_monitor.options import Options
from er_monitor.store.database import WriteFailed
from er_monitor.store.journal_notes import Notes
from er_monitor.store.journal_reader import read_state
from er_monitor.store.maintenance_requests import Request
from er_monitor.store.post_receipts import Receipt
from er_monitor.store.state_folder import StateFolder

RETRY_SECONDS = 1  # between attempts at a commit that found no room
PROBE_SECONDS = 10  # after a post found no room, and no sender has tried again


class Watch(LiveMonitor):
    """A live monitor. It holds its state folder from construction until `run` returns or it is closed.

    `LiveMonitor` documents the methods that routes call, and docs/architecture.md maps the threads and locks.

    Args:
        options: The options of `er-monitor watch`.
        sources: Addresses, or sources that are open already. They are not read before `run`.

    Attributes:
        stop: Set it to make `run` return.

    Raises:
        UsageError: The options contradict each other or the state folder.
        StateError: The state folder is in use or damaged.
    """

    def __init__(self, options: Options, sources: Sequence[str | Source] = ()) -> None:
        self._retention = Retention(options.keep_events, options.keep)
        if self._retention and not options.state:
            raise UsageError("--keep and --keep-events bound the history in a state folder, so they need --state")
        named = [source for source in sources if isinstance(source, str) and source != POSTS]
        check_paths(named, [options.gold, options.records, options.initial], options.state)
        options = options.with_values(row_order="none") if options.runs else options
        self.stop = Event()
        self.journalled = bool(options.state)
        self._posts = FollowedSource(POSTS, None, POSTS)
        self._expects_posts = POSTS in sources
        self._post_failed_at: float | None = None
        self._scheduler: MaintenanceScheduler | None = None
        with ExitStack() as on_error:
            folder = on_error.enter_context(closing(StateFolder(Path(options.state)))) if options.state else None
            self._open_state(options, folder)
            self._limits = LimitChecker(self.committer)
            self._side_inputs = SideInputs(
                self._options, self.committer, self.records, self._record_notices, self._health.new_notices
            )
            self._senders = create_senders(options, self._health.new_notices)
            check_runs_options(options, named, self.committer.notes, bool(folder and folder.stored.has_events))
            self._run_folder = self._open_runs(named[0]) if options.runs else None
            self._sources = [each for source in sources if source != POSTS for each in self._open_source(source)]
            self._addresses = assign_keys(self._sources, self.committer.notes, self._health.new_notices())
            on_error.pop_all()

    def _open_state(self, options: Options, folder: StateFolder | None) -> None:
        """Combine the options with those that are stored, and set up the commit path."""
        stored = folder.stored if folder else None
        self._health = HealthTracker(stored.notes if stored else Notes(), self.stop)
        self.settings = options.settings(stored.settings if stored else None)
        self._options = with_stored_options(options, stored, self._health.new_notices())
        self._notices = self._health.new_notices()
        if stored and self.settings.limits:
            stored.check_key()
        if (self._options.columns or {}).get("score") == "":
            self._health.withdraw_stored(NoticeCode.NO_SCORES)
        path = folder.path if folder else None
        self._record_notices = self._health.new_notices()
        self.records = RecordFields(self._options, self.settings, self._record_notices, path, writes=True)
        self.committer = Committer(self.settings, folder, self.records, self._health)
        self.records.mark_seen(self.committer.notes.fields_met)
        self.state = self.committer.state
        self.runs = self.committer.runs

    def _open_runs(self, address: str) -> RunFolder:
        switcher = RunSwitcher(self.committer, self.records, parse_gates(self._options.gate), self._retention)
        read_context = partial(ReadContext.of_log, self._options, self.settings)
        return RunFolder(address, self.committer, switcher, read_context, self._health.new_notices)

    def _open_source(self, source: str | Source) -> list[FollowedSource]:
        if isinstance(source, Source):
            return [FollowedSource(source.name, source)]
        if self._run_folder:
            return [FollowedSource(source, self._run_folder)]
        return [
            FollowedSource(name, open_live(name, self.read_context(), read_state, self._options.accept_data_loss))
            for name in each_source(source)
        ]

    def run(self) -> None:
        """Replay the journal, then follow the sources until `stop` is set.

        Raises:
            InputError: A source, a side input or the state folder failed in a way that waiting cannot mend.
        """
        with ExitStack() as ending:
            ending.callback(self.close)
            warm_up()
            if not self.committer.recover(self.stop):
                return
            if self.journalled:
                self._scheduler = MaintenanceScheduler(self.committer, self._retention, self._health.new_notices())
                ending.callback(self._scheduler.close)
                if self._run_folder:
                    self._run_folder.pause_maintenance = self._scheduler.paused
                self._scheduler.serve_requests()  # those that a crash cut short
            self._load_inputs()
            side_inputs = self._side_inputs
            self._start("the analysis", partial(self.state.run_analysis, side_inputs.check, self._completed))
            self._start("the check of the records", partial(run_loss_checks, self.committer, self.records))
            for sender in self._senders:
                work = partial(sender.run, lambda: self.state.snapshot, lambda: self.health().lag)
                self._start(sender.destination.name, work)
            if self._scheduler:
                ending.callback(self._start("the upkeep of the journal", self._scheduler.run).join)
            threads = ending.enter_context(ThreadPoolExecutor(len(self._sources) + 1, "source"))
            ending.callback(self.stop.set)
            following = [threads.submit(self._follow, source) for source in self._sources]
            while not self.stop.wait(IDLE_SECONDS) and not any(each.done() and each.exception() for each in following):
                self._housekeeping()
            self.stop.set()
            for each in following:
                each.result()

    def close(self) -> None:
        """Stop, and release the state folder."""
        self.stop.set()
        self.committer.close()

    def _load_inputs(self) -> None:
        """Commit the side inputs, the options and --initial, and then report ready."""
        options = self._options
        if options.initial is not None and self.state.position and "initial" not in self.committer.notes.bookmarks:
            raise UsageError("--initial only starts a new state folder, and this one holds events already")
        self._housekeeping()
        self._commit(Batch(), self._notes_at_start)
        if options.initial is not None:
            source = finished_file("initial", options.initial, self.read_context().for_initial())
            self._follow(FollowedSource(source.name, source, source.name))
        if self._run_folder:
            self._retry_until_written(self._run_folder.finish_switch)
        self.records.check_limits()
        self._side_inputs.check()
        self.state.publish(ready=True)

    def _notes_at_start(self, notes: Notes) -> Notes:
        """Return the notes with this run's sources, its options on how to read, and its digest key."""
        if self.committer.folder and self.settings.limits:
            notes = replace(notes, key_digest=self.committer.folder.stored.key_digest())
        return replace(notes, source_addresses=self._addresses, read_options=read_options(self._options))

    def _start(self, name: str, work: Callable[[Event], None]) -> Thread:
        thread = Thread(target=work, args=[self.stop], name=name, daemon=True)
        thread.start()
        self._health.track_thread(thread)
        return thread

    def _follow(self, followed: FollowedSource) -> None:
        """Commit the batches of one source, from its bookmark on."""
        source = followed.source
        assert source
        source.stored = self.committer.notes.bookmarks.get(followed.key, {})
        with closing(read_ahead(source.read(source.stored), IDLE_SECONDS)) as batches:
            try:
                for item in batches:
                    if item:
                        batch, bookmark = item
                        self._retry_until_written(partial(self._commit_batch, followed, batch, bookmark))
                        source.stored = bookmark
                    if item or not source.lag or not followed.progress_at:
                        followed.progress_at = time.monotonic()
                    if self.stop.is_set():
                        return
            except InputError as error:
                if not (self.state.position or self.stop.is_set() or isinstance(error, StateError)):
                    self._commit(Batch(), partial(replace, read_options=None))  # they never worked, so are not kept
                raise
            finally:
                source.stop.set()

    def _commit_batch(self, source: FollowedSource, batch: Batch, bookmark: Bookmark) -> None:
        self.committer.commit(batch, partial(source.notes_after, batch, bookmark))
        if len(batch.events):
            source.last_event = time.time()

    def _commit(self, entry: Entry, update: NotesUpdate) -> None:
        self._retry_until_written(partial(self.committer.commit, entry, update))

    def _retry_until_written(self, write: Callable[[], None]) -> None:
        """Call `write` until it no longer raises `WriteFailed`. Any other error is raised at once."""
        while True:
            self.state.heartbeat = time.monotonic()
            try:
                with self._health.track_write(write):
                    return write()
            except WriteFailed:
                if self.stop.wait(RETRY_SECONDS):
                    raise

    def _housekeeping(self) -> None:
        self._retry_until_written(self.committer.check_folder)
        if self._post_failed_at and time.monotonic() - self._post_failed_at > PROBE_SECONDS:
            with suppress(WriteFailed):  # health goes on reporting it
                self._commit_post(Batch())
        for entry, update in self._side_inputs.changed_entries():
            self._commit(entry, update)

    def _commit_post(self, batch: Batch, receipt: Receipt | None = None, refused: bool = False) -> None:
        def update(notes: Notes) -> Notes:
            notes = self._posts.notes_after(batch, None, notes)
            if refused:
                return replace(notes, posts_refused=notes.posts_refused + 1)
            if not len(batch.events):
                return notes
            scored = bool(np.any((batch.events.kind == DECISION) & ~np.isnan(batch.events.score)))
            return replace(notes, posts_refused=0, posts_scored=notes.posts_scored or scored)

        try:
            with self._health.track_write(POSTS):
                self.committer.commit(batch, update, receipt)
        except WriteFailed:
            self._post_failed_at = time.monotonic()
            raise
        self._post_failed_at = None
        if len(batch.events):
            self._posts.last_event = time.time()

    # The interface of `LiveMonitor`

    def read_context(self) -> ReadContext:
        return replace(ReadContext.of_log(self._options, self.settings, self._health.new_notices()), fields=None)

    def post(self, batch: Batch, key: bytes | None, checksum: int, timeout: float) -> PostResult:
        with self.committer.exclusive(timeout):
            if not self.state.snapshot or self.stop.is_set():
                raise StateError("The monitor is starting or stopping")
            if key and (earlier := self.committer.receipts.get(key)):
                if earlier.checksum != checksum:
                    self._commit_post(Batch(invalid_unlisted=len(batch.events)), refused=True)
                    raise InputError("this Idempotency-Key came before with other events, so these were not taken")
                return PostResult(earlier.events, earlier.position, repeated=True, journalled=self.journalled)
            count = len(batch.events)
            self._commit_post(batch, Receipt(key, checksum, count, self.state.position + count) if key else None)
            return PostResult(count, self.state.position, repeated=False, journalled=self.journalled)

    def refuse_post(self, refused: Batch, timeout: float) -> None:
        with self.committer.exclusive(timeout):
            self._commit_post(refused, refused=True)

    def posts_have_scores(self) -> bool:
        return self.committer.notes.posts_scored

    def submit(self, entry: Entry) -> None:
        self.committer.commit(entry)
        if not self.journalled:
            message = "acknowledgements and answers will be lost at a restart, as the monitor runs without --state"
            self._notices.add(NoticeCode.NOT_JOURNALLED, message)

    def failures(self) -> tuple[str, ...]:
        return self._health.failures()

    def forget(self, ids: list[str]) -> ForgetResult:
        if self._scheduler:
            return ForgetResult.of(ids, self._scheduler.ask(Request(ids)))
        return ForgetResult.of(ids, forget(self.committer, ids))

    def summary(self, fresh: bool = True) -> Summary:
        # Between the two commits of a switch, the engine holds a run that has not been compared yet.
        with self.committer.exclusive() if self._run_folder else nullcontext():
            return self._completed(self.state.summary(), fresh)

    def _completed(self, summary: Summary, fresh: bool = True) -> Summary:
        """Add what the side inputs and the health show to a summary, and check it against --min and --max-ed."""
        summary = replace(self._side_inputs.complete(summary, fresh), context=self.health().context)
        return self._limits.checked(summary, commit=fresh)

    def health(self) -> MonitorHealth:
        notes = self.committer.notes
        posts = [self._posts] if self._expects_posts or POSTS in notes.event_counts else []
        sources = tuple(source.health(notes) for source in (*self._sources, *posts))
        health = self._health.report(sources, notes, any(source.stuck for source in self._sources))
        if self._run_folder:
            health = self._run_folder.added_to(health)
        return replace(
            health,
            context=replace(health.context, unmeasured=self._limits.unmeasured),
            journal_bytes=self.committer.folder.journal.size() if self.committer.folder else None,
            gold_ok=self._side_inputs.gold.ok if self._options.gold is not None else None,
            deliveries=deliveries(self._senders),
        )
