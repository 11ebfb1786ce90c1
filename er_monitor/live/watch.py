"""The watch loop: read, journal, apply, publish."""

import hashlib
import time
from contextlib import closing
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any

from er_monitor.analysis.status import Health
from er_monitor.core.detector.alerts import Change
from er_monitor.core.monitor import Monitor, warm_up
from er_monitor.core.segments import Segments
from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.ahead import read_ahead
from er_monitor.inputs.sources.files import parts_of
from er_monitor.inputs.sources.follow import finished_file
from er_monitor.inputs.sources.kinds import open_live
from er_monitor.inputs.sources.source import IDLE_SECONDS, Source
from er_monitor.live.board import Board
from er_monitor.model import Acknowledgement, Batch, Entry
from er_monitor.notices import Notices, Throttle, log
from er_monitor.options import Options
from er_monitor.store.alert_file import AlertFile
from er_monitor.store.dead_letters import DeadLetters
from er_monitor.store.journal import Journal, JournalReader, encode, read_state

GOLD_CHECK_SECONDS = 1


class Watch:
    """The one writer of a live monitor."""

    def __init__(self, options: Options) -> None:
        self._options, self.notices, self.stop = options, Notices(), Event()
        state = Path(options.state) if options.state else None
        self._journal = Journal(state) if state else None
        self._stored = JournalReader(state) if state else None
        self._notes: dict[str, Any] = self._stored.notes if self._stored else {}
        before = self._stored.settings if self._stored else None
        self.settings = options.settings(before)
        self._reading = Reading.of_log(options, self.settings, self.notices)
        if before and before != self.settings:
            log.warning("the settings differ from the last run's, so the whole journal is judged again by the new ones")
        self._monitor = Monitor(self.settings, Segments(self.settings.window, bounded=True))
        self.board = Board(self._monitor, self._health, self.acknowledge)
        self._alerts = AlertFile(state / "alerts.jsonl") if state else None
        self._dead_letters = DeadLetters(state / "invalid.jsonl") if state else None
        self._alert_lines, self._invalid_lines = Throttle("alert changes"), Throttle("invalid events")
        self._writer = Lock()
        self._source: Source | None = None
        self._gold_stamp: object = None
        self._gold_checked, self._gold_ok = 0.0, True
        self._last_event: float | None = None

    def open(self, source: str) -> Source:
        """The source of this name, to be read as the options say."""
        return open_live(source, self._reading, read_state, self._options.accept_data_loss)

    def run(self, source: Source) -> None:
        """Follow the source until `stop` is set."""
        self._source = source
        try:
            warm_up()
            self._recover()
            if self.stop.is_set():
                return
            self._load_gold()
            if self._options.initial is not None:
                if self.board.view.position and "bookmark initial" not in self._notes:
                    raise UsageError("--initial only starts a new state folder, and this one holds events already")
                self._consume(finished_file("initial", Path(self._options.initial), self._reading.for_initial()))
            self.board.publish(ready=True)
            Thread(target=self.board.analyse, args=[self.stop], name="analyst", daemon=True).start()
            self._consume(source)
            while not self.stop.wait(IDLE_SECONDS):
                self._housekeeping()
        finally:
            self.stop.set()
            source.stop.set()
            with self._writer:
                if self._journal:
                    self._journal.close()

    def acknowledge(self, record: str) -> None:
        """Accept this record's cluster as one true entity."""
        with self.board.lock:
            self._monitor.check(Acknowledgement(record))
        self._commit(Acknowledgement(record), {})

    def _commit(self, entry: Entry, notes: dict[str, Any]) -> None:
        """The one place that orders the effects of an entry. docs/operating.md says what a crash at each step does."""
        with self._writer:
            # 1. Set invalid events aside, as the bookmark is about to pass them.
            if isinstance(entry, Batch) and entry.invalid:
                if self._dead_letters:
                    self._dead_letters.write(entry.invalid)
                self._invalid_lines.log(entry.invalid, "skipped ")
            # 2. Store the entry and the bookmark together.
            if self._journal:
                self._journal.append(entry, notes)
            self._notes |= notes
            # 3. Apply it. 4. Announce what it did to the alerts. 5. Show it.
            self._announce(self.board.apply(entry))
            self.board.publish()

    def _announce(self, changes: list[Change]) -> None:
        self._alert_lines.log(self._alerts.write(changes) if self._alerts else changes)

    def _recover(self) -> None:
        if not self._journal or not self._stored or not self._alerts:
            return
        changes = []
        with closing(self._stored):
            for entry in filter(None, read_ahead(self._stored.entries())):
                changes += self.board.apply(entry)
                if self.stop.is_set():
                    return
        self._journal.begin(self.settings)
        self._alert_lines.log(self._alerts.catch_up(changes))
        if position := self.board.view.position:
            log.info("resumed at position %s", f"{position:,}")

    def _consume(self, source: Source) -> None:
        key = f"bookmark {source.name}"
        source.stored = self._notes.get(key, {})
        with closing(read_ahead(source.read(source.stored), IDLE_SECONDS)) as batches:
            try:
                for item in batches:
                    if item:
                        self._commit(item[0], {key: item[1]})
                        source.stored = item[1]
                        self._last_event = time.time() if len(item[0].events) else self._last_event
                    self._housekeeping()
                    if self.stop.is_set():
                        return
            finally:
                source.stop.set()

    def _housekeeping(self) -> None:
        self._alert_lines.flush()
        self._invalid_lines.flush()
        if time.monotonic() - self._gold_checked > GOLD_CHECK_SECONDS:
            self._load_gold()

    def _load_gold(self) -> None:
        """Read the gold at the start, and again once a changed file has stood still for a moment."""
        first, self._gold_checked = not self._gold_checked, time.monotonic()
        if self._options.gold is None or (not first and not isinstance(self._options.gold, str | Path)):
            return
        stamp = _stamp(self._options.gold)
        if not first and (
            stamp == self._gold_stamp or abs(time.time() - max(stamp, default=(0,))[0]) < GOLD_CHECK_SECONDS
        ):
            return
        self._gold_stamp = stamp
        try:
            gold = read_gold(self._options.gold, Reading.of_gold(self._options, self.notices))
        except InputError as error:
            if not self.board.view.gold:
                raise
            log.error("the gold was not reloaded, and the old gold stays in force: %s", error)
            self._gold_ok = False
            return
        self._gold_ok = True
        if (digest := hashlib.sha256(encode(gold)[1]).hexdigest()) != self._notes.get("gold"):
            self._commit(gold, {"gold": digest})
            if not first:
                log.info("reloaded the gold")

    def _health(self) -> Health:
        source = self._source
        return Health(
            source_up=bool(source and source.up),
            lag=source.lag if source else None,
            lag_unit=source.lag_unit if source else "",
            last_event=self._last_event,
            journal_bytes=self._journal.size() if self._journal else None,
            gold_ok=self._gold_ok if self._options.gold is not None else None,
        )


def _stamp(gold: Any) -> list[tuple[float, int]]:
    """When each file of the gold was last changed, and its size."""
    try:
        parts = parts_of(Path(gold)) if isinstance(gold, str | Path) else []
        return [(status.st_mtime, status.st_size) for status in map(Path.stat, parts)]
    except OSError:
        return []
