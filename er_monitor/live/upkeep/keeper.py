"""Decide when to write a checkpoint and when to fold, and serve `compact` and `forget`."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from threading import Event, RLock

from er_monitor.errors import NotFound, StateError
from er_monitor.live.recorder import Recorder
from er_monitor.live.upkeep.folding import Folding, Retention
from er_monitor.live.upkeep.forgetting import forget
from er_monitor.model import JOURNAL_FILE
from er_monitor.notices import Notices, log
from er_monitor.options import Options
from er_monitor.store.requests import Answer, Request, Requests
from er_monitor.store.writer import Journal, StateInUse

LOOK_SECONDS = 0.1
RETRY_SECONDS = 10

# While events pour in, checkpoints may take up this share of a core.
UPKEEP_SHARE = 0.05
# A stream is quiet after a second with fewer events than this. Then there is time to fold exactly, and to shrink.
QUIET_EVENTS = 1000
# Fewer events than this are replayed too quickly to be worth a checkpoint, and so is a tenth of the last one's rows.
TAIL_EVENTS = 100_000
WORTHWHILE = 0.1
# Where history is to be bounded, a tail this long, and this many times those rows, gets a checkpoint whatever it costs.
OVERDUE_EVENTS = 250_000
OVERDUE_ROWS = 20
# A monitor that is told to stop finishes a fold only if it has no more than this to replay.
STOP_EVENTS = 1_000_000


class Keeper:
    """The upkeep of a journal that has begun."""

    def __init__(
        self,
        recorder: Recorder,
        journal: Journal,
        retention: Retention,
        notices: Notices | None = None,
        on_forget: Callable[[list[str]], None] = lambda _: None,
    ) -> None:
        self._recorder, self._journal, self._retention, self._on_forget = recorder, journal, retention, on_forget
        self._folding, self._requests = Folding(recorder, journal), Requests(journal.folder)
        self._busy, self._notices = RLock(), notices or Notices()
        self._untidy = False  # whether the file may have room to give back

    def run(self, stop: Event) -> None:
        """Look after the journal until told to stop, and leave it ready for a quick start."""
        rested_at = retry_at = 0.0
        busy_at, position = time.monotonic(), self._position
        while True:
            stopping, started, worked = stop.wait(LOOK_SECONDS), time.monotonic(), time.thread_time()
            if self._position - position >= QUIET_EVENTS:
                busy_at, position = started, self._position
            try:
                if started >= retry_at:
                    self.serve()
                    self.tend(stop, quiet=stopping or started - busy_at > 1, rested=started >= rested_at)
                    self._notices.withdraw("checkpoint_failed")
            except StateError as error:
                self._notices.add("checkpoint_failed", str(error))
                retry_at = time.monotonic() + RETRY_SECONDS
            if stopping:
                return
            if (spent := time.thread_time() - worked) > LOOK_SECONDS * UPKEEP_SHARE:
                rested_at = max(started, rested_at) + spent / UPKEEP_SHARE

    @property
    def _position(self) -> int:
        return self._recorder.board.view.position

    def tend(self, stop: Event, quiet: bool, rested: bool) -> None:
        """Do whatever is worth its cost now."""
        folding = self._folding
        with self._busy:
            latest = folding.latest()
            worthwhile = WORTHWHILE * latest.rows if latest else 0
            labels = self._journal.labels
            if self._retention:
                cut = folding.cut(self._retention)
                if quiet and cut - folding.folded > max(worthwhile, WORTHWHILE * (self._position - cut)):
                    folding.fold_to(cut, lambda left: stop.is_set() and left > STOP_EVENTS)
                folding.fold_to_checkpoint(cut)
            latest = folding.latest()
            tail = self._position - (latest.position if latest else 0)
            overdue = self._retention and tail >= max(OVERDUE_EVENTS, OVERDUE_ROWS * (latest.rows if latest else 0))
            if (quiet or rested or overdue) and tail >= max(TAIL_EVENTS, worthwhile):
                folding.checkpoint(self._retention)
            self._untidy |= labels is not self._journal.labels and bool(self._retention)
            if quiet and self._untidy:
                self._journal.shrink()
                self._untidy = False

    def ask(self, request: Request, number: int | None = None) -> Answer:
        """Serve a request now. One that was posted already has a `number`."""
        with self._busy:
            number = number or self._requests.post(request)
            self.serve()
            answer = self._requests.collect(number)
        assert answer
        return answer

    def serve(self) -> None:
        """Answer the requests that are waiting."""
        with self._busy:
            for number, request in self._requests.waiting():
                try:
                    answer = self._compact(request) if request.forget is None else self._forget(number, request.forget)
                except StateError as error:
                    answer = Answer(error=str(error))
                self._requests.answer(number, answer)

    def _compact(self, request: Request) -> Answer:
        if retention := Retention(request.keep_events, request.keep_seconds):
            self._folding.fold_to(self._folding.cut(retention))
        else:
            self._folding.fold_all()
        self._journal.shrink()
        return Answer(self._folding.folded)

    def _forget(self, number: int, ids: list[str]) -> Answer:
        found = forget(self._recorder, ids) if ids else set()
        self._on_forget(ids)
        self._requests.blank(number)
        self._journal.sweep()
        self._journal.scrub()
        return Answer(self._folding.folded, [index for index, record in enumerate(ids) if record not in found])

    def close(self) -> None:
        """Call this once `run` has returned."""
        with self._busy:
            self._requests.close()


def ask_folder(folder: Path, request: Request) -> Answer:
    """Have a request served by the monitor that runs on a state folder or, if there is none or it dies, serve it."""
    if not (folder / JOURNAL_FILE).is_file():
        raise NotFound(f"{folder} is not the state folder of a watch: it has no {JOURNAL_FILE}")
    number = None
    while True:
        try:
            recorder = Recorder(Options.of(state=str(folder)), Notices())
            break
        except StateInUse:
            with closing(Requests(folder)) as requests:
                if not number:
                    number = requests.post(request)
                    log.info("waiting for the monitor that runs on %s", folder)
                if answer := requests.collect(number):
                    return answer
            time.sleep(LOOK_SECONDS)
    with closing(recorder):
        assert recorder.journal
        recorder.recover(Event())
        with closing(Keeper(recorder, recorder.journal, Retention())) as keeper:
            return keeper.ask(request, number)
