"""Follow standard input."""

import os
import time
from collections.abc import Iterator
from contextlib import closing

from er_monitor.errors import SourceUnavailable
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.ahead import read_ahead
from er_monitor.inputs.sources.follow.batches import is_empty
from er_monitor.inputs.sources.follow.family import READ_BYTES
from er_monitor.inputs.sources.follow.feed import Feed
from er_monitor.inputs.sources.source import IDLE_SECONDS, Bookmark, Source
from er_monitor.inputs.sources.trouble import Trouble
from er_monitor.model import Batch


class StandardInput(Source):
    """It has no position, so its bookmark is empty."""

    name = "standard input"

    def __init__(self, reading: Reading) -> None:
        super().__init__()
        self._reading = reading

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        notices, feed = self._reading.notices, Feed(self.name, self._reading, False, time.monotonic)
        stalled, self.up = Trouble(notices, "source_stalled", self.name), True
        try:
            with closing(read_ahead(iter(lambda: os.read(0, READ_BYTES), b""), IDLE_SECONDS)) as blocks:
                for data in blocks:
                    if self.stop.is_set():
                        return
                    feed.add(data or b"")
                    batch = feed.parse()
                    feed.take()
                    self.lag = len(feed.held)
                    stalled.set(feed.stall)
                    if not is_empty(batch):
                        yield batch, {}
            yield feed.parse(final=True), {}
        except OSError as error:
            raise SourceUnavailable(f"standard input cannot be read: {error.strerror}") from None
        finally:
            self.up, self.lag = False, None
        stalled.set("")
        notices.add("source_down", "standard input has ended; still serving until stopped")
