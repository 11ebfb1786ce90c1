"""Sources that are looked at again and again, and how long they wait."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.carried import Carried
from er_monitor.inputs.sources.source import IDLE_SECONDS, Bookmark, Source
from er_monitor.inputs.sources.trouble import Trouble
from er_monitor.model import Batch

Clock = Callable[[], float]

# How long a writer may take to finish a row, or to fill a file that it is writing anew.
PATIENCE_SECONDS = 3


class Timer:
    """Tells for how long something has stayed the same."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._since = clock, clock()
        self._state: object = None

    def seconds_at(self, state: object) -> float:
        """For how long every call has been given this state."""
        if state != self._state:
            self._state, self._since = state, self._clock()
        return self._clock() - self._since


class Polled(Source):
    """A source on disk. It is read by `resume`, then `step` after `step`, none of which waits."""

    idle_seconds = IDLE_SECONDS

    def __init__(self, name: str, reading: Reading, accept_loss: bool) -> None:
        super().__init__()
        self._reading, self._carried = reading, Carried(reading, accept_loss)
        self._down = Trouble(reading.notices, "source_down", name)
        self._stalled = Trouble(reading.notices, "source_stalled", name)

    @abstractmethod
    def resume(self, bookmark: Bookmark) -> None:
        """Take up from a bookmark, which is empty at the first start."""

    @abstractmethod
    def step(self) -> tuple[Batch, Bookmark] | None:
        """The next batch, perhaps empty, with the bookmark after it. None if there is nothing to do for now."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the files that are open."""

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
        """Say why the source cannot be read, or "" if it can."""
        self._down.set(cause and f"{cause}; waiting for it")
        self.up = not cause
        if cause:
            self.lag = None
