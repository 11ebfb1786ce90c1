"""Follow standard input."""

import os
import time
from collections.abc import Iterator
from contextlib import closing

from er_monitor.errors import SourceUnavailable
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow.batches import is_empty
from er_monitor.inputs.sources.follow.incremental_parser import IncrementalParser
from er_monitor.inputs.sources.follow.rotated_files import READ_BYTES
from er_monitor.inputs.sources.interface import IDLE_SECONDS, Bookmark, Source
from er_monitor.inputs.sources.read_ahead import read_ahead
from er_monitor.inputs.sources.transient_notices import TransientNotice
from er_monitor.model import Batch
from er_monitor.notices import NoticeCode


class StandardInput(Source):
    """Standard input as a source. It cannot be resumed, so its bookmark is empty."""

    name = "standard input"

    def __init__(self, reading: ReadContext) -> None:
        super().__init__()
        self._reading = reading

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        notices = self._reading.notices
        parser = IncrementalParser(self.name, self._reading, False, time.monotonic)
        stalled = TransientNotice(notices, NoticeCode.SOURCE_STALLED, self.name)
        self.up = True
        try:
            with closing(read_ahead(iter(lambda: os.read(0, READ_BYTES), b""), IDLE_SECONDS)) as blocks:
                for data in blocks:
                    if self.stop.is_set():
                        return
                    parser.add(data or b"")
                    batch = parser.parse()
                    parser.take()
                    self.lag = len(parser.unparsed)
                    stalled.set(parser.stall)
                    if not is_empty(batch):
                        yield batch, {}
            yield parser.parse(final=True), {}
        except OSError as error:
            raise SourceUnavailable(f"standard input cannot be read: {error.strerror}") from None
        finally:
            self.up, self.lag = False, None
        stalled.set("")
        notices.add(NoticeCode.SOURCE_DOWN, "standard input has ended; still serving until stopped")
