"""The commit path: the one way by which an entry reaches the journal, the engine and the readers of a live monitor."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from threading import Event

from er_monitor.core.checkpoint import save
from er_monitor.core.detector.alerts import RESOLVED_KEPT, AlertChange
from er_monitor.core.engine import Engine
from er_monitor.errors import InputError, StateError
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.inputs.sources.read_ahead import read_ahead
from er_monitor.live.engine_rebuild import EngineRebuilder, live_segments
from er_monitor.live.fair_lock import FairLock
from er_monitor.live.health import HealthTracker
from er_monitor.live.shared_state import SharedState
from er_monitor.model import Acknowledgement, Batch, Entry
from er_monitor.notices import LogThrottle, log
from er_monitor.options import Settings
from er_monitor.store.checkpoints import SavedEngine
from er_monitor.store.database import WriteFailed
from er_monitor.store.journal_notes import Notes
from er_monitor.store.post_receipts import RECEIPTS_KEPT, Receipt
from er_monitor.store.run_store import RunStore
from er_monitor.store.state_folder import StateFolder

# Makes the notes to store with an entry from the current ones. It must have no side effect.
NotesUpdate = Callable[[Notes], Notes]


class Committer:
    """The single writer of a live monitor. Any thread may call it, and calls take turns.

    Args:
        settings: The settings of the engine.
        folder: Where entries are journalled. With None, nothing survives a restart.
        records: Keeps the fields and rules that come in events.
        health: Has the notices that are stored with each entry.

    Attributes:
        state: The engine, and what has been published of it.
        notes: The notes as of the last entry.
        runs: The files of the runs that `watch --runs` keeps.
        receipts: The receipts of the latest posts, by key, oldest first.
    """

    def __init__(
        self, settings: Settings, folder: StateFolder | None, records: RecordFields, health: HealthTracker
    ) -> None:
        self.settings = settings
        self.folder = folder
        self.runs = RunStore(folder.path if folder else None)
        self.state = SharedState(Engine(settings, live_segments(settings)))
        self.notes = folder.stored.notes if folder else Notes()
        self.state.opened_times = self.notes.opened_times
        self.receipts: OrderedDict[bytes, Receipt] = OrderedDict()
        self._records = records
        self._health = health
        self._lock = FairLock()
        self._rebuilder = EngineRebuilder()
        self._alert_lines = LogThrottle("alert changes")
        self._invalid_lines = LogThrottle("invalid events")
        self._unwritten_changes: list[AlertChange] = []
        self._failure: BaseException | None = None

    @contextmanager
    def exclusive(self, timeout: float = -1) -> Iterator[None]:
        """Hold off other threads' commits, so that the journal and the engine stay at one position. Reentrant.

        Raises:
            TimeoutError: The lock was not free within about `timeout` seconds.
            StateError: An earlier entry was journalled but not applied, so the engine cannot be trusted.
        """
        with self._lock.held(timeout):
            if self._failure:
                raise StateError(
                    f"the monitor must be restarted, as an entry could not be applied ({type(self._failure).__name__})."
                    " With --state it is in the journal, and nothing is lost"
                ) from self._failure
            yield

    def commit(self, entry: Entry, update: NotesUpdate = replace, receipt: Receipt | None = None) -> None:
        """Check an entry, journal it, apply it and publish the result, in that order.

        Nothing changes before the journal has the entry. docs/architecture.md says what each crash leaves. Any error
        after step 2 is a bug or a lack of memory: all later calls then fail, and a restart applies the entry.

        Args:
            entry: Events, labels, an acknowledgement, or anything else that changes the engine.
            update: Gives the notes to store in the same transaction, such as the source's new bookmark.
            receipt: The receipt of a post, to store in the same transaction.

        Raises:
            WriteFailed: The disk or the engine has no room. Nothing has changed, so the entry may be offered again.
            InputError: The entry is refused, as is an acknowledgement with no open alert. Nothing has changed.
        """
        with self.exclusive():
            self.state.incoming_position = self.state.position + (len(entry.events) if isinstance(entry, Batch) else 0)

            # 1. Check. An entry that the engine cannot take would stop every restart.
            self.check_folder()
            prepared = self._records.prepare(self._checked(entry))
            entry = prepared.entry
            invalid = entry.invalid if isinstance(entry, Batch) else []
            notes = replace(update(self.notes), fields_met=prepared.fields_met, notices=self._health.all_notices())

            # 2. Journal. Invalid events go first, as the bookmark is about to pass them.
            if self.folder:
                with self.folder.dead_letters.appended(invalid):
                    self.folder.journal.append(entry, notes, receipt)

            try:
                # 3. Apply. The notes go first, so that a run of invalid events never shows as healthy.
                self.notes = notes
                self._keep_receipt(receipt)
                self._records.keep(prepared, self.state.position)
                self._unwritten_changes = self.state.apply(entry, time.time())

                # 4. Publish.
                self._invalid_lines.log(invalid, "skipped ")
                with suppress(WriteFailed):  # the next commit writes these first, or fails
                    self._store_opened_times()
                    self.flush_logs()
                self.state.publish()
                self._free_dead_rows()
            except BaseException as error:
                self._failure = error
                raise

    def replace_engine(self, engine: Engine, changes: list[AlertChange], update: NotesUpdate) -> None:
        """Journal another engine in place of all history, and then put it in force. The next commit publishes it.

        Args:
            engine: The engine of a whole run, whose position is not before the current one.
            changes: What the replacement does to the alerts.
            update: Gives the notes to store in the same transaction.

        Raises:
            WriteFailed: The disk has no room. Nothing has changed.
        """
        with self.exclusive():
            self.check_folder()
            opened = {change.alert.id: time.time() for change in changes if change.what == "opened"}
            times = dict([*self.state.opened_times.items(), *opened.items()][-2 * RESOLVED_KEPT :])
            notes = replace(update(self.notes), opened_times=times)
            if self.folder:
                journal = self.folder.journal
                info = journal.write_checkpoint(SavedEngine(save(engine), []), journal.seal(), engine.snapshot())
                self.folder.alerts.catch_up(changes)  # an attempt that crashed may have written them
                journal.rebase(info, notes=notes)
            self.notes = notes
            self.state.opened_times = times
            self.state.swap(engine)
            self._alert_lines.log(changes)
            if self.folder:
                with suppress(WriteFailed):  # the next replacement deletes these rows
                    self.folder.journal.delete_unused()

    def _checked(self, entry: Entry) -> Entry:
        """Return the entry in the form to journal, or raise if the engine would not take it."""
        with self.state.locked_engine() as engine:
            try:
                engine.check_capacity(entry)
            except InputError as error:
                raise WriteFailed(str(error)) from None
            if isinstance(entry, Acknowledgement):
                return replace(engine.check(entry), by=entry.by, at=entry.at)
            return entry

    def _keep_receipt(self, receipt: Receipt | None) -> None:
        if receipt:
            self.receipts[receipt.key] = receipt
            if len(self.receipts) > RECEIPTS_KEPT:
                self.receipts.popitem(last=False)

    def _store_opened_times(self) -> None:
        """Journal the times of alerts that the last entry opened. They are known only once it has been applied."""
        if self.state.opened_times is not self.notes.opened_times:
            self.notes = replace(self.notes, opened_times=self.state.opened_times)
            if self.folder:
                self.folder.journal.append(Batch(), self.notes)

    def check_folder(self) -> None:
        """Raise `WriteFailed` if the journal is gone, or pending alert changes still cannot be written."""
        if self.folder:
            self.folder.journal.check_files()
        self.flush_logs()

    def flush_logs(self) -> None:
        """Write pending alert changes to `alerts.jsonl` and to the log, or raise `WriteFailed`."""
        with self.exclusive():
            if self._unwritten_changes and self.folder:
                self.folder.alerts.write(self._unwritten_changes)
            self._alert_lines.log(self._unwritten_changes)
            self._unwritten_changes = []
            self._invalid_lines.flush()

    def recover(self, stop: Event) -> bool:
        """Restore the last checkpoint that suits the settings, and replay the entries after it.

        Returns:
            False if `stop` was set first. Otherwise commits may begin.
        """
        if not self.folder:
            return True
        with closing(self.folder.stored) as stored:
            if rejudged := stored.settings not in (None, self.settings):
                log.warning("the settings differ from the last run's, so all kept history is judged again by the new")
            stored.notice_changed_settings(self.settings, self._health.new_notices())
            start = next((each for each in stored.checkpoints[::-1] if each.settings == self.settings), stored.base)
            if start:
                saved = stored.read_checkpoint(start)
                self.state.swap(saved.restored(self.settings, live_segments(self.settings), self.state.timeline))
            changes = self.state.apply(Batch())  # the alerts that new settings open or end at the checkpoint
            with closing(read_ahead(stored.entries(start))) as entries:
                for entry in filter(None, entries):
                    changes += self.state.apply(self._records.ingest(entry, self.state.position))
                    self._free_dead_rows()
                    if stop.is_set():
                        return False
        self._alert_lines.log(self.folder.alerts.catch_up(changes, rejudged))
        self.folder.journal.begin(self.settings, stored, self.state.position)
        self.receipts.update((receipt.key, receipt) for receipt in self.folder.journal.receipts())
        if self.state.position:
            log.info("resumed at position %s", f"{self.state.position:,}")
        return True

    def _free_dead_rows(self) -> None:
        engine = self.state.engine  # only the writer changes it, so the writer reads it without the lock
        if (rebuilt := self._rebuilder.rebuild_if_due(engine)) is not engine:
            self.state.swap(rebuilt)

    def drop_erased(self, deletes: Batch) -> None:
        """Remove erased records from memory outside the engine: their fields, and the notices that quote them."""
        with self.exclusive():
            self._records.ingest(deletes, self.state.position)
            self.state.latest_invalid = ()
        self._health.redact(deletes.events.left.to_pylist())

    def close(self) -> None:
        """Wait for a commit that is under way, and release the state folder."""
        with self._lock.held():
            if self.folder:
                self.folder.close()
