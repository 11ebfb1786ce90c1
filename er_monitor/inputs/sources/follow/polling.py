"""The base class of sources that are polled for new data, and the timer that they wait by."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.bookmark_state import BookmarkState
from er_monitor.inputs.sources.interface import IDLE_SECONDS, Bookmark, Source
from er_monitor.inputs.sources.transient_notices import TransientNotice
from er_monitor.model import Batch
from er_monitor.notices import NoticeCode

Clock = Callable[[], float]

# How long a writer may take to finish a row, or to fill a file that it is writing anew.
PATIENCE_SECONDS = 3


class UnchangedTimer:
    """Measures how long a value has stayed unchanged."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since = clock()
        self._state: object = None

    def seconds_unchanged(self, state: object) -> float:
        """Record the current value, and return the seconds since it last differed."""
        if state != self._state:
            self._state, self._since = state, self._clock()
        return self._clock() - self._since


class PolledSource(Source):
    """A source in a file system. `read` calls `resume` once and then `step` repeatedly; neither of those waits."""

    idle_seconds = IDLE_SECONDS

    def __init__(self, name: str, reading: ReadContext, accept_loss: bool) -> None:
        super().__init__()
        self._reading = reading
        self._state = BookmarkState(reading, accept_loss)
        self._down = TransientNotice(reading.notices, NoticeCode.SOURCE_DOWN, name)
        self._stalled = TransientNotice(reading.notices, NoticeCode.SOURCE_STALLED, name)

    @abstractmethod
    def resume(self, bookmark: Bookmark) -> None:
        """Restore the read position from a bookmark, which is empty at the first start."""

    @abstractmethod
    def step(self) -> tuple[Batch, Bookmark] | None:
        """Return the next batch, which may be empty, and the bookmark after it; or None if nothing is new."""

    @abstractmethod
    def close(self) -> None:
        """Close any open files."""

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        self.resume(bookmark)
        try:
            while not self.stop.is_set():
                if item := self.step():
                    yield item
                else:
                    self.stop.wait(self.idle_seconds)
        except Exception:
            self.up = False
            raise
        finally:
            self.close()

    def _set_down(self, cause: str) -> None:
        """Mark the source as down for this `cause`, or as up if the cause is empty."""
        self._down.set(cause and f"{cause}; waiting for it")
        self.up = not cause
        if cause:
            self.lag = None
