"""All that bears on a live monitor's verdict besides its clusters: notices, sources, threads, and room to write."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Event, Lock, Thread

from er_monitor.analysis.status import Health, SourceHealth
from er_monitor.analysis.verdict import Context
from er_monitor.errors import InputError, quoted
from er_monitor.json_form import Json
from er_monitor.live.recent import Recent
from er_monitor.notices import Notices, log
from er_monitor.store.told import Told


class Vitals:
    """Any thread may look, without waiting."""

    def __init__(self, notes: Json, stop: Event, others: Callable[[], Sequence[Notices]]) -> None:
        """`others` gives the notices that are kept elsewhere."""
        self._earlier, self.recent = Told.from_notes(notes), Recent(*notes.get("recent", ()))
        self._stop, self._others, self._own = stop, others, Notices()
        self._notices: tuple[Notices, ...] = (self._own,)
        self._threads: tuple[Thread, ...] = ()
        self._halted: set[Hashable] = set()
        self._halting = Lock()

    def notices(self) -> Notices:
        """A new place for the notices of one part."""
        self._notices += (notices := Notices(),)
        return notices

    def mind(self, thread: Thread) -> None:
        """It is a failure if this thread ends before the monitor does."""
        self._threads += (thread,)

    @contextmanager
    def minding_room(self, writer: Hashable) -> Iterator[None]:
        """It is a failure, too, from when a writer is refused until it next succeeds."""
        try:
            yield
        except InputError as error:
            with self._halting:
                if not self._halted:
                    self._own.add("ingest_stopped", f"{error}. No event is taken until this is mended")
                self._halted.add(writer)
            raise
        with self._halting:
            if self._halted == {writer}:
                self._own.withdraw("ingest_stopped")
                log.info("events are taken again")
            self._halted.discard(writer)

    def failures(self) -> tuple[str, ...]:
        """A clause for each part that has stopped working. They hold no id and no path, as anyone may read them."""
        dead = [thread.name for thread in self._threads if not thread.is_alive() and not self._stop.is_set()]
        halted = ["no event is taken, as the disk or the engine has no room"] * bool(self._halted)
        return (*halted, *(f"{what} has stopped" for what in dead))

    def told(self) -> Told:
        """The notices and inputs of this run, with those of earlier runs that still hold."""
        parts = (*self._others(), *self._notices)
        notices, inputs = (
            [each for some in parts for each in some.all],
            [each for some in parts for each in some.inputs],
        )
        return self._earlier.updated(notices, inputs)

    def unname(self, ids: Sequence[str]) -> None:
        """Take erased ids out of the notices, some of which quote an id as an example."""
        for notices in (*self._others(), *self._notices):
            for name in map(quoted, ids if notices.all else ()):
                if any(name in notice.message for notice in notices.all):
                    notices.all = tuple(replace(n, message=n.message.replace(name, "(erased)")) for n in notices.all)

    def health(self, sources: tuple[SourceHealth, ...], journal_bytes: int | None, gold_ok: bool | None) -> Health:
        """Taken together, the sources are up if all are. Their lag is in the first one's unit."""
        told, up = self.told(), all(source.up for source in sources)
        unit = next((source.lag_unit for source in sources if source.lag_unit), "")
        lags = [source.lag for source in sources if source.lag_unit == unit and source.lag is not None]
        return Health(
            source_up=up,
            lag=sum(lags) if lags else None,
            lag_unit=unit,
            last_event=max((source.last_event for source in sources if source.last_event), default=None),
            journal_bytes=journal_bytes,
            gold_ok=gold_ok,
            context=Context(told.notices, told.inputs, up, self.recent.invalid_share, self.failures()),
            sources=sources,
        )
