"""What `watch` needs from anything that it follows."""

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
    """A log that may still grow."""

    name: str  # the bookmark's key in the journal
    lag_unit = "bytes"

    def __init__(self) -> None:
        self.stop = Event()
        self.up = False  # whether it could be read at the last try
        self.lag: int | None = None  # None where it is not known
        self.stored: Bookmark = {}  # set by the reader's owner, once a bookmark is safe

    @abstractmethod
    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        """Batches from the bookmark on, each with the bookmark after it, until `stop` is set or all is read."""
