"""The interface of every source that `watch` follows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from threading import Event
from typing import Any

from er_monitor.model import Batch

# JSON that says how far a source has been read. The journal stores it with each batch, and `forget` does not look
# inside, so it holds positions, checksums, file names and a header line, but nothing of any row.
Bookmark = dict[str, Any]

IDLE_SECONDS = 0.1


class Source(ABC):
    """A log that may still grow, read from a resumable position.

    Attributes:
        name: The key under which the journal stores the source's bookmark.
        stop: Set by another thread to make `read` return.
        up: Whether the last attempt to read succeeded.
        lag: The amount of unread input in `lag_unit`, or None if it is unknown.
        stored: The latest bookmark that the journal has committed. The consumer of `read` sets it.
    """

    name: str
    lag_unit = "bytes"

    def __init__(self) -> None:
        self.stop = Event()
        self.up = False
        self.lag: int | None = None
        self.stored: Bookmark = {}

    @abstractmethod
    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        """Yield each batch after `bookmark` with the bookmark that follows it, until `stop` is set or the log ends."""
