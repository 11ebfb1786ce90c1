"""Read a complete log once, resuming after the rows that an earlier run journalled."""

from collections.abc import Callable, Iterable, Iterator

from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.files import read_chunks
from er_monitor.inputs.sources.follow.batches import is_empty, without_first
from er_monitor.inputs.sources.interface import Bookmark, Source
from er_monitor.inputs.sources.object_stores import Location
from er_monitor.model import Batch

COUNTS = ("events", "invalid", "skipped")


def unread(batches: Iterable[Batch], bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
    """Yield the batches without the leading rows that `bookmark` counts. The last bookmark has `done` set."""
    passed = [bookmark.get(name, 0) for name in COUNTS]
    seen = [0] * len(COUNTS)
    for batch in batches:
        rest = without_first(batch, *(max(0, known - count) for known, count in zip(passed, seen, strict=True)))
        seen = [seen[0] + len(batch.events), seen[1] + batch.invalid_count, seen[2] + batch.skipped]
        passed = list(map(max, passed, seen))
        if not is_empty(rest):
            yield rest, dict(zip(COUNTS, passed, strict=True))
    yield Batch(), dict(zip(COUNTS, passed, strict=True), done=True)


class FinishedLog(Source):
    """A source that does not grow. Its bookmark counts the rows that were read."""

    def __init__(self, name: str, batches: Callable[[], Iterable[Batch]]) -> None:
        super().__init__()
        self.name = name
        self._batches = batches

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        self.up = True
        try:
            if not bookmark.get("done"):
                yield from unread(self._batches(), bookmark)
        except Exception:
            self.up = False
            raise


def finished_file(name: str, path: Location | str, reading: ReadContext) -> FinishedLog:
    """Return a source that reads a file or folder once, with `name` as its bookmark's key."""
    return FinishedLog(name, lambda: (to_batch(chunk, reading) for chunk in read_chunks(path, LOGS, reading)))
