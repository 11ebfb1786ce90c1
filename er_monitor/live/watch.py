"""The watch loop: read, commit, and look after the inputs beside the stream."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from threading import Event, Thread

from er_monitor.analysis.status import Health, Overview
from er_monitor.analysis.summary import Summary
from er_monitor.analysis.verdict import Context
from er_monitor.core.monitor import warm_up
from er_monitor.errors import InputError, UsageError, quoted
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.ahead import read_ahead
from er_monitor.inputs.sources.follow import finished_file
from er_monitor.inputs.sources.kinds import open_live
from er_monitor.inputs.sources.source import IDLE_SECONDS, Source
from er_monitor.json_form import Json
from er_monitor.live import remembered
from er_monitor.live.beside import Beside
from er_monitor.live.recent import Recent
from er_monitor.live.recorder import Recorder
from er_monitor.live.upkeep.folding import Retention
from er_monitor.live.upkeep.forgetting import deletes, forget
from er_monitor.live.upkeep.keeper import Keeper
from er_monitor.model import Batch, Entry
from er_monitor.notices import Notices, log
from er_monitor.options import Options
from er_monitor.store.journal import read_state
from er_monitor.store.requests import Request
from er_monitor.store.told import FIELDS_MET, Told

RETRY_SECONDS = 1


class Watch:
    """A live monitor with its source, its threads, and what is known of their health."""

    def __init__(self, options: Options) -> None:
        self.notices, self.stop = Notices(), Event()
        self._retention = Retention(options.keep_events, options.keep)
        if self._retention and not options.state:
            raise UsageError("--keep and --keep-events bound the history in a state folder, so they need --state")
        self.recorder = Recorder(options, self.notices)
        self.board, notes = self.recorder.board, self.recorder.notes
        self._options = options = remembered.as_before(options, notes, self.notices)
        self._reading = replace(Reading.of_log(options, self.recorder.settings, self.notices), fields=None)
        self.beside = Beside(options, self.recorder)
        self._earlier, self._recent = Told.from_notes(notes), Recent(*notes.get("recent", ()))
        self._source: Source | None = None
        self._keeper: Keeper | None = None
        self._parts: dict[str, Thread] = {}
        self._halted = False
        self._last_event: float | None = None

    def open(self, source: str) -> Source:
        """The source of this name, to be read as the options say."""
        return open_live(source, self._reading, read_state, self._options.accept_data_loss)

    def run(self, source: Source) -> None:
        """Follow the source until `stop` is set."""
        self._source = source
        with ExitStack() as ending:
            ending.callback(self.recorder.close)
            ending.callback(source.stop.set)
            ending.callback(self.stop.set)
            warm_up()
            if not self.recorder.recover(self.stop, self.beside.records.take):
                return
            if journal := self.recorder.journal:
                self._keeper = Keeper(self.recorder, journal, self._retention, self._forgotten)
                ending.callback(self._keeper.close)
                self._keeper.serve()  # what a crash cut short
            self._begin()
            self._start("the analysis", partial(self.board.analyse, self.beside.review, self.beside.added_to))
            if self._keeper:
                ending.callback(self._start("the upkeep of the journal", self._keeper.run).join)
                ending.callback(self.stop.set)
            self._consume(source)
            while not self.stop.wait(IDLE_SECONDS):
                self._housekeeping()

    def _begin(self) -> None:
        options = self._options
        if options.initial is not None and self.board.view.position and "bookmark initial" not in self.recorder.notes:
            raise UsageError("--initial only starts a new state folder, and this one holds events already")
        self._housekeeping()
        self._commit(Batch(), {remembered.NOTE: remembered.way_of_reading(options)})
        if options.initial is not None:
            self._consume(finished_file("initial", Path(options.initial), self._reading.for_initial()))
        self.beside.records.check_limits()
        self.beside.review()
        self.board.publish(ready=True)

    def _start(self, what: str, work: Callable[[Event], None]) -> Thread:
        (thread := Thread(target=work, args=[self.stop], name=what, daemon=True)).start()
        self._parts = self._parts | {what: thread}
        return thread

    def _consume(self, source: Source) -> None:
        key = f"bookmark {source.name}"
        source.stored = self.recorder.notes.get(key, {})
        with closing(read_ahead(source.read(source.stored), IDLE_SECONDS)) as batches:
            try:
                for item in batches:
                    if item:
                        batch, bookmark = item
                        self._recent = self._recent.after(batch)  # before the batch shows, lest it show as healthy
                        self._commit(batch, {key: bookmark, "recent": list(astuple(self._recent))})
                        source.stored = bookmark
                        self._last_event = time.time() if len(batch.events) else self._last_event
                    self._housekeeping()
                    if self.stop.is_set():
                        return
            except InputError:
                if not self.board.view.position and not self._halted:  # do not remember options that never worked
                    self._commit(Batch(), {remembered.NOTE: None})
                raise
            finally:
                source.stop.set()

    def _commit(self, entry: Entry, notes: Json) -> None:
        def step() -> None:
            with self.recorder.turn:
                taken = self.beside.records.take(entry, self.board.view.position)
                self.recorder.commit(taken, notes | self._told().as_note() | {FIELDS_MET: self.beside.records.met})

        self._patiently(step)

    def _patiently(self, step: Callable[[], None]) -> None:
        """Try until there is room on the disk and in the engine. Meanwhile nothing is read, and health says so."""
        while True:
            try:
                step()
                break
            except InputError as error:
                if not self._halted:
                    self.notices.add("ingest_stopped", f"{error}. No event is taken until this is mended")
                    self._halted = True
                if self.stop.wait(RETRY_SECONDS):
                    raise
        if self._halted:
            self.notices.withdraw("ingest_stopped")
            self._halted = False
            log.info("events are taken again")

    def _housekeeping(self) -> None:
        self._patiently(self.recorder.announce)
        for entry, notes in self.beside.news():
            self._commit(entry, notes)

    def forget(self, ids: list[str]) -> list[str]:
        """Erase these ids, and return those of which there was no trace."""
        if self._keeper:
            return [ids[index] for index in self._keeper.ask(Request(ids)).unknown]
        found = forget(self.recorder, ids)
        self._forgotten(ids)
        return [record for record in ids if record not in found]

    def _forgotten(self, ids: list[str]) -> None:
        """Drop what is held in memory beside the monitor."""
        with self.recorder.turn:
            self.beside.records.take(deletes(ids), self.board.view.position)
        for notices in self._all_notices():
            for name in map(quoted, ids if notices.all else ()):
                if any(name in notice.message for notice in notices.all):
                    notices.all = tuple(replace(n, message=n.message.replace(name, "(erased)")) for n in notices.all)

    def failures(self) -> tuple[str, ...]:
        """A clause for each part that has stopped working. They hold no id and no path, as anyone may read them."""
        dead = [what for what, thread in self._parts.items() if not thread.is_alive() and not self.stop.is_set()]
        halted = ["no event is taken, as the disk or the engine has no room"] * self._halted
        return (*halted, *(f"{what} has stopped" for what in dead))

    def _all_notices(self) -> tuple[Notices, ...]:
        return *self.beside.all_notices(), self.notices, *([self._keeper.notices] if self._keeper else [])

    def _told(self) -> Told:
        own = self._all_notices()
        notices, inputs = [each for some in own for each in some.all], [each for some in own for each in some.inputs]
        return self._earlier.updated(notices, inputs)

    def _context(self) -> Context:
        told, up = self._told(), bool(self._source and self._source.up)
        return Context(told.notices, told.inputs, up, self._recent.invalid_share, self.failures())

    def summary(self) -> Summary:
        """The summary at this moment."""
        return replace(self.beside.added_to(self.board.summary()), context=self._context())

    def overview(self) -> Overview:
        """All that the live page shows."""
        overview = self.board.overview()
        summary, health = self.beside.added_to(overview.now, fresh=False), self.health()
        return replace(overview, now=replace(summary, context=health.context), health=health)

    def health(self) -> Health:
        """How the source, the files and the threads are."""
        source, journal, context = self._source, self.recorder.journal, self._context()
        return Health(
            source_up=context.source_up,
            lag=source.lag if source else None,
            lag_unit=source.lag_unit if source else "",
            last_event=self._last_event,
            journal_bytes=journal.size() if journal else None,
            gold_ok=self.beside.gold.ok if self._options.gold is not None else None,
            context=context,
        )
