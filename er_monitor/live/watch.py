"""A live monitor at work: a thread for each source, which take turns to commit, and one loop that looks after them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import astuple, replace
from functools import partial
from threading import Event, Thread

from er_monitor.analysis.status import Health
from er_monitor.analysis.summary import Summary
from er_monitor.core.monitor import warm_up
from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.ahead import read_ahead
from er_monitor.inputs.sources.follow import finished_file
from er_monitor.inputs.sources.kinds import each_source, open_live
from er_monitor.inputs.sources.source import IDLE_SECONDS, Source
from er_monitor.inputs.sources.stores import locate
from er_monitor.json_form import Json
from er_monitor.live import remembered
from er_monitor.live.beside import Beside
from er_monitor.live.feeds import Feed, assign_keys
from er_monitor.live.notify.notifier import couriers_for, deliveries
from er_monitor.live.recorder import Recorder
from er_monitor.live.upkeep.folding import Retention
from er_monitor.live.upkeep.forgetting import Forgotten, deletes, forget
from er_monitor.live.upkeep.keeper import Keeper
from er_monitor.live.vitals import Vitals
from er_monitor.model import Batch, Entry
from er_monitor.notices import Notices
from er_monitor.options import Options
from er_monitor.store.journal import read_state
from er_monitor.store.receipts import Receipt
from er_monitor.store.requests import Request
from er_monitor.store.told import FIELDS_MET

POSTS = "http"  # the source that reads nothing. Posts are taken whether or not it is given
RETRY_SECONDS, PROBE_SECONDS = 1, 10


class Watch:
    """It holds the state folder from the start, until `run` returns or it is closed."""

    def __init__(self, options: Options, sources: Sequence[str | Source] = ()) -> None:
        self.notices, self.stop = Notices(), Event()
        self._retention = Retention(options.keep_events, options.keep)
        if self._retention and not options.state:
            raise UsageError("--keep and --keep-events bound the history in a state folder, so they need --state")
        with ExitStack() as refused:
            self.recorder = refused.enter_context(closing(Recorder(options, self.notices)))
            self.board, notes = self.recorder.board, self.recorder.notes
            self._options = remembered.as_before(options, notes, self.notices)
            self.beside = Beside(self._options, self.recorder)
            self.vitals = Vitals(notes, self.stop, lambda: (*self.beside.all_notices(), self.notices))
            self._couriers = couriers_for(options, self.vitals.notices)
            self._feeds = [feed for source in sources if source != POSTS for feed in self._open(source)]
            self._keys = assign_keys(self._feeds, notes, self.notices)
            refused.pop_all()
        self._posts, self._expects_posts = Feed(POSTS, None, POSTS), POSTS in sources
        self._keeper: Keeper | None = None
        self._refused_at: float | None = None  # when there last was no room for a post

    def reading(self) -> Reading:
        """How to read one more source. Its notices are its own, so that it can withdraw them."""
        return replace(Reading.of_log(self._options, self.recorder.settings, self.vitals.notices()), fields=None)

    def _open(self, source: str | Source) -> list[Feed]:
        if isinstance(source, Source):
            return [Feed(source.name, source)]
        accept_loss = self._options.accept_data_loss
        return [Feed(name, open_live(name, self.reading(), read_state, accept_loss)) for name in each_source(source)]

    def run(self) -> None:
        """Follow the sources until `stop` is set, or one of them fails."""
        with ExitStack() as ending:
            ending.callback(self.close)
            warm_up()
            if not self.recorder.recover(self.stop, self.beside.records.take):
                return
            if journal := self.recorder.journal:
                self._keeper = Keeper(self.recorder, journal, self._retention, self.vitals.notices(), self._forgotten)
                ending.callback(self._keeper.close)
                self._keeper.serve()  # what a crash cut short
            self._begin()
            self._start("the analysis", partial(self.board.analyse, self.beside.review, self.beside.added_to))
            for courier in self._couriers:
                work = partial(courier.run, lambda: self.board.snapshot, lambda: self.health().lag)
                self._start(courier.destination.name, work)
            if self._keeper:
                ending.callback(self._start("the upkeep of the journal", self._keeper.run).join)
            threads = ending.enter_context(ThreadPoolExecutor(len(self._feeds) + 1, "source"))
            ending.callback(self.stop.set)
            following = [threads.submit(self._consume, feed) for feed in self._feeds]
            while not self.stop.wait(IDLE_SECONDS) and not any(each.done() and each.exception() for each in following):
                self._housekeeping()
            self.stop.set()
            for each in following:
                each.result()

    def close(self) -> None:
        """Stop, and let go of the state folder."""
        self.stop.set()
        self.recorder.close()

    def _begin(self) -> None:
        options = self._options
        if options.initial is not None and self.board.view.position and "bookmark initial" not in self.recorder.notes:
            raise UsageError("--initial only starts a new state folder, and this one holds events already")
        self._housekeeping()
        self._commit(Batch(), self._keys | {remembered.NOTE: remembered.way_of_reading(options)})
        if options.initial is not None:
            source = finished_file("initial", locate(options.initial), self.reading().for_initial())
            self._consume(Feed(source.name, source, source.name))
        self.beside.records.check_limits()
        self.beside.review()
        self.board.publish(ready=True)

    def _start(self, what: str, work: Callable[[Event], None]) -> Thread:
        (thread := Thread(target=work, args=[self.stop], name=what, daemon=True)).start()
        self.vitals.mind(thread)
        return thread

    def _consume(self, feed: Feed) -> None:
        source = feed.source
        assert source
        source.stored = self.recorder.notes.get(feed.bookmark, {})
        with closing(read_ahead(source.read(source.stored), IDLE_SECONDS)) as batches:
            try:
                for item in batches:
                    if item:
                        self._patiently(partial(self._take, feed, item[0], {feed.bookmark: item[1]}))
                        source.stored = item[1]
                    if self.stop.is_set():
                        return
            except InputError:
                if not self.board.view.position and not self.stop.is_set():  # options that never worked are not kept
                    self._commit(Batch(), {remembered.NOTE: None})
                raise
            finally:
                source.stop.set()

    def take_post(self, batch: Batch, receipt: Receipt | None) -> None:
        """Commit a post, or raise at once."""
        with self.vitals.minding_room(self._posts.key):
            try:
                self._take(self._posts, batch, {}, receipt)
            except InputError:
                self._refused_at = time.monotonic()
                raise
        self._refused_at = None

    def _take(self, feed: Feed, batch: Batch, notes: Json, receipt: Receipt | None = None) -> None:
        with self.recorder.turn:
            before, count = self.vitals.recent, self.recorder.notes.get(feed.count, 0) + len(batch.events)
            self.vitals.recent = recent = before.after(batch)  # before the batch shows, lest it show as healthy
            try:
                self._write(batch, notes | {feed.count: count, "recent": list(astuple(recent))}, receipt)
            except InputError:
                self.vitals.recent = before
                raise
        feed.last_event = time.time() if len(batch.events) else feed.last_event

    def _write(self, entry: Entry, notes: Json, receipt: Receipt | None = None) -> None:
        with self.recorder.turn:
            records = self.beside.records
            taken = records.take(entry, self.board.view.position)
            self.recorder.commit(taken, notes | self.vitals.told().as_note() | {FIELDS_MET: records.met}, receipt)

    def _commit(self, entry: Entry, notes: Json) -> None:
        self._patiently(partial(self._write, entry, notes))

    def _patiently(self, step: Callable[[], None]) -> None:
        """Try until there is room on the disk and in the engine. Meanwhile nothing is read, and health says so."""
        while True:
            self.board.heartbeat = time.monotonic()
            try:
                with self.vitals.minding_room(step):
                    return step()
            except InputError:
                if self.stop.wait(RETRY_SECONDS):
                    raise

    def _housekeeping(self) -> None:
        self._patiently(self.recorder.announce)
        if self._refused_at and time.monotonic() - self._refused_at > PROBE_SECONDS:  # no sender has tried again
            with suppress(InputError):
                self.take_post(Batch(), None)
        for entry, notes in self.beside.news():
            self._commit(entry, notes)

    def forget(self, ids: list[str]) -> Forgotten:
        """Delete these records, and erase their ids."""
        if self._keeper:
            unknown = [ids[index] for index in self._keeper.ask(Request(ids)).unknown]
        else:
            found = forget(self.recorder, ids)
            self._forgotten(ids)
            unknown = [record for record in ids if record not in found]
        return Forgotten(len(ids) - len(unknown), unknown)

    def _forgotten(self, ids: list[str]) -> None:
        """Drop what is held in memory beside the monitor."""
        with self.recorder.turn:
            self.beside.records.take(deletes(ids), self.board.view.position)
        self.vitals.unname(ids)

    def failures(self) -> tuple[str, ...]:
        """Why /healthz fails, if it does."""
        return self.vitals.failures()

    def summary(self, fresh: bool = True) -> Summary:
        """The summary at this moment. Unless it must be `fresh`, its causes may trail a little."""
        return replace(self.beside.added_to(self.board.summary(), fresh), context=self.health().context)

    def health(self) -> Health:
        """How the sources, the files and the threads are."""
        notes, journal = self.recorder.notes, self.recorder.journal
        posts = [self._posts] if self._expects_posts or self._posts.count in notes else []
        gold_ok = self.beside.gold.ok if self._options.gold is not None else None
        sources = tuple(feed.health(notes) for feed in (*self._feeds, *posts))
        health = self.vitals.health(sources, journal.size() if journal else None, gold_ok)
        return replace(health, deliveries=deliveries(self._couriers))
