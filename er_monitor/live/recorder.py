"""A live monitor and the files that outlast it: each entry is journalled, then applied, then shown."""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event

from er_monitor.core.detector.alerts import Change
from er_monitor.core.monitor import Monitor
from er_monitor.errors import StateError
from er_monitor.inputs.sources.ahead import read_ahead
from er_monitor.json_form import Json
from er_monitor.live.board import Board
from er_monitor.live.rebuilding import Rebuilder, live_segments
from er_monitor.live.turn import Turn
from er_monitor.model import Acknowledgement, Batch, Entry, Invalid
from er_monitor.notices import Notices, Throttle, log
from er_monitor.options import Options
from er_monitor.store.alert_file import AlertFile
from er_monitor.store.dead_letters import DeadLetters
from er_monitor.store.history import History
from er_monitor.store.receipts import RECEIPTS_KEPT, Receipt
from er_monitor.store.writer import Journal


class Recorder:
    """The one writer of a live monitor. Whoever holds `turn` sees the journal and the monitor at the same position."""

    def __init__(self, options: Options, notices: Notices) -> None:
        self.notices, self.turn = notices, Turn()
        folder = Path(options.state) if options.state else None
        with ExitStack() as opened:
            self.journal = opened.enter_context(closing(Journal(folder))) if folder else None
            self._stored = opened.enter_context(closing(History(folder))) if folder else None
            self._opened = opened.pop_all()
        self.notes: Json = self._stored.notes if self._stored else {}
        self.settings = options.settings(self._stored.settings if self._stored else None)
        self.board = Board(Monitor(self.settings, live_segments(self.settings)))
        self.alerts = AlertFile(folder / "alerts.jsonl") if folder else None
        self.dead_letters = DeadLetters(folder / "invalid.jsonl") if folder else None
        self._alert_lines, self._invalid_lines = Throttle("alert changes"), Throttle("invalid events")
        self._unannounced: list[Change] = []
        self._set_aside: dict[int, list[Invalid]] = {}  # of batches that wait for room, so none is listed again
        self._rebuilder = Rebuilder()
        self.receipts: OrderedDict[bytes, Receipt] = OrderedDict()  # by key, oldest first

    def recover(self, stop: Event, look: Callable[[Entry, int], object] = lambda *_: None) -> bool:
        """Restore the last checkpoint that suits the settings, and replay what follows. False if stopped first.

        `look` is shown each entry, with the position before it.
        """
        if not self.journal or not self.alerts or not (stored := self._stored):
            return True
        with closing(stored):
            if rejudged := stored.settings not in (None, self.settings):
                log.warning("the settings differ from the last run's, so all kept history is judged again by the new")
            stored.compare(self.settings, self.notices)
            start = next((label for label in stored.labels[::-1] if label.settings == self.settings), stored.base)
            if start:
                segments = live_segments(self.settings)
                self.board.swap(stored.saved(start).restored(self.settings, segments, self.board.timeline))
            changes = self.board.apply(Batch())  # what other settings make of the checkpoint
            with closing(read_ahead(stored.entries(start))) as entries:
                for entry in filter(None, entries):
                    look(entry, self.board.view.position)
                    changes += self.board.apply(entry)
                    self._free_dead_rows()
                    if stop.is_set():
                        return False
        self._alert_lines.log(self.alerts.catch_up(changes, rejudged))
        self.journal.begin(self.settings, self.notes, position := self.board.view.position)
        self.receipts.update((receipt.key, receipt) for receipt in self.journal.receipts())
        if position:
            log.info("resumed at position %s", f"{position:,}")
        return True

    def commit(self, entry: Entry, notes: Json, receipt: Receipt | None = None) -> None:
        """The one place that orders the effects of an entry. docs/state.md says what a crash at each step does.

        If this raises, the entry was not taken, and it may be offered again.
        """
        with self.turn:
            self.announce()
            # 1. Make sure that the monitor can take it, or no restart could get past it.
            self.board.monitor.check_room(entry)
            # 2. Set invalid events aside, as the bookmark is about to pass them.
            if isinstance(entry, Batch) and entry.invalid and id(entry.invalid) not in self._set_aside:
                if self.dead_letters:
                    self.dead_letters.write(entry.invalid)
                self._invalid_lines.log(entry.invalid, "skipped ")
                self._set_aside[id(entry.invalid)] = entry.invalid
            # 3. Store the entry and the bookmark together.
            if self.journal:
                self.journal.append(entry, notes, receipt)
            self.notes = self.notes | notes
            if isinstance(entry, Batch):
                self._set_aside.pop(id(entry.invalid), None)
            if receipt:
                self.receipts[receipt.key] = receipt
                if len(self.receipts) > RECEIPTS_KEPT:
                    self.receipts.popitem(last=False)
            # 4. Apply it. 5. Announce what it did to the alerts. 6. Show it.
            self._unannounced = self.board.apply(entry)
            with suppress(StateError):  # the entry is taken, and the next `announce` tries again
                self.announce()
            self.board.publish()
            self._free_dead_rows()

    def acknowledge(self, seen: Acknowledgement) -> None:
        """Accept a cluster as one true entity, unless it has changed too much since it was seen; or withdraw that."""
        with self.turn:
            with self.board.lock:
                checked = self.board.monitor.check(seen)
            self.commit(checked, {})

    def announce(self) -> None:
        """Write and log what is still owed."""
        with self.turn:
            if changes := self._unannounced:
                self._alert_lines.log(self.alerts.write(changes) if self.alerts else changes)
                self._unannounced = []
            self._alert_lines.flush()
            self._invalid_lines.flush()

    def _free_dead_rows(self) -> None:
        if (lean := self._rebuilder.lean(self.board.monitor)) is not self.board.monitor:
            self.board.swap(lean)

    def close(self) -> None:
        """Let go of the state folder."""
        with self.turn:
            self._opened.close()
