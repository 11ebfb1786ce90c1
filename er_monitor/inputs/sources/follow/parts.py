"""Follow a folder as parts arrive, or a file that can be read only once it is whole."""

import time
import zlib
from collections.abc import Container, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from er_monitor.errors import InputError
from er_monitor.inputs.layouts import LOGS
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.files import is_plain_text, parts_of, read_part
from er_monitor.inputs.sources.follow.family import READ_BYTES
from er_monitor.inputs.sources.follow.finished import COUNTS, unread
from er_monitor.inputs.sources.follow.polled import Clock, Polled, Timer
from er_monitor.inputs.sources.partitioned import pure
from er_monitor.inputs.sources.source import IDLE_SECONDS, Bookmark
from er_monitor.inputs.sources.stores import Location, is_stored
from er_monitor.inputs.validation import to_batch
from er_monitor.model import Batch

SETTLED_SECONDS = 2
RETRY_SECONDS = 10
STORE_IDLE_SECONDS = 2  # each listing is paid for
# A part that comes back, or turns up under another name, is not read again if it is among so many that were removed.
REMOVED_REMEMBERED = 1000


@dataclass(frozen=True)
class _Part:
    key: str
    path: Location
    size: int
    changed: int

    def content(self) -> Bookmark:
        return {"size": self.size, "changed": self.changed, "checksum": self.checksum(self.size)}

    def checksum(self, end: int) -> int:
        checksum = 0
        with self.path.open("rb") as file:
            for start in range(0, end, READ_BYTES):
                checksum = zlib.crc32(file.read(min(READ_BYTES, end - start)), checksum)
        return checksum

    def ends_a_row(self, offset: int) -> bool:
        with self.path.open("rb") as file:
            file.seek(max(0, offset - 1))
            return not offset or not is_plain_text(self.path) or file.read(1) in b"\r\n"


def _list(path: Location) -> dict[str, _Part]:
    path.stat()
    if (root := path if path.is_dir() else path.parent) is path:
        next(root.iterdir(), None)  # `parts_of` would take a folder that may not be read for an empty one
    parts = {}
    for part in parts_of(path):
        with suppress(FileNotFoundError):
            key, status = str(pure(part).relative_to(pure(root))), part.stat()
            parts[key] = _Part(key, part, status.st_size, status.st_mtime_ns)
    return parts


class Parts(Polled):
    """Each part is read once it has stopped changing, in the order of a replay.

    The bookmark maps a part's name to the rows that were passed on, and to its `size`, time `changed` and `checksum`.
    """

    name = "parts"
    idle_seconds = 5 * IDLE_SECONDS

    def __init__(self, path: Location, reading: Reading, accept_loss: bool = False, clock: Clock = time.time) -> None:
        super().__init__(str(path), reading, accept_loss)
        self._path, self._clock, self._timer = path, clock, Timer(clock)
        if is_stored(path):
            self.idle_seconds = STORE_IDLE_SECONDS
        self._marks: Bookmark = {}
        self._given: Bookmark = {}
        self._round: Generator[Batch, None, None] | None = None
        self._failed: tuple[_Part | None, float] = None, 0  # the part that could not be read, and when
        self._is_first_round = True

    def resume(self, bookmark: Bookmark) -> None:
        """Take up from a bookmark, which is empty at the first start."""
        self._given, self._marks = bookmark, self._carried.take_from(bookmark)

    def step(self) -> tuple[Batch, Bookmark] | None:
        """The next batch of this round of the parts. When the round is over, the next step starts another."""
        self._round = self._round or self._go_round()
        if (batch := next(self._round, None)) is None:
            self._round = None
        before, self._given = self._given, self._carried.put_in(self._marks)
        return None if batch is None and self._given == before else (batch or Batch(), self._given)

    def close(self) -> None:
        """Let go of the part that is being read."""
        if self._round:
            self._round.close()

    def _go_round(self) -> Generator[Batch, None, None]:
        try:
            parts = _list(self._path)
            self._take_up(parts.values())
            yield from self._read_due(parts)
            self._mind_removed({key for key, mark in self._marks.items() if key not in parts and "removed" not in mark})
        except OSError as error:
            self._set_down(f"{error.filename or self._path} cannot be read: {error.strerror}")
        except InputError as error:
            if self._is_first_round and not self._marks:
                raise  # nothing has been read, so the command is more likely wrong than the part
            self._set_down(str(error))
        self._is_first_round = False

    def _take_up(self, parts: Iterable[_Part]) -> None:
        """Stamp the marks of format 1 with their parts as they are found, and give again the notices of one part."""
        known = [part for part in parts if part.key in self._marks]
        for part in known:
            if "size" not in (mark := self._marks[part.key]):
                self._marks = self._marks | {part.key: mark | part.content() | {"uncounted": "done" in mark}}
        if self._is_first_round and known:
            with suppress(InputError), closing(self._batches(known[0])) as batches:
                next(batches, None)

    def _read_due(self, parts: dict[str, _Part]) -> Iterator[Batch]:
        due = [part for part in parts.values() if not self._is_read(part)]
        failed, failed_at = self._failed
        if failed in due and self._clock() - failed_at < RETRY_SECONDS:
            return
        if failed not in due:
            self._set_down("")
        lag, waiting = sum(part.size for part in due), None
        for part in due:
            self.lag = lag
            if abs(self._clock() - part.changed / 1e9) < SETTLED_SECONDS:
                waiting = part.path
                break
            yield from self._read_part(part, parts)
            lag -= part.size
        self.lag = lag
        stalled = self._timer.seconds_at(waiting) >= RETRY_SECONDS and waiting
        self._stalled.set(f"{waiting} keeps changing, so it and the parts after it are not read yet" if stalled else "")

    def _is_read(self, part: _Part) -> bool:
        mark = self._marks.get(part.key, {})
        return "done" in mark and "removed" not in mark and (mark["size"], mark["changed"]) == (part.size, part.changed)

    def _batches(self, part: _Part) -> Generator[Batch, None, None]:
        chunks = read_part(self._path, part.path, LOGS, self._reading) if part.size else ()
        return (to_batch(chunk, self._reading) for chunk in chunks)

    def _read_part(self, part: _Part, present: Container[str]) -> Iterator[Batch]:
        try:
            content = part.content()
            passed = self._passed_on(part, content, present)
            for batch, counts in [(Batch(), passed)] if "done" in passed else unread(self._batches(part), passed):
                self._marks = self._marks | {part.key: counts | content}  # a copy, as the old may yet be stored
                self._set_down("")
                yield batch
        except (InputError, OSError):
            self._failed = part, self._clock()
            raise

    def _passed_on(self, part: _Part, content: Bookmark, present: Container[str]) -> Bookmark:
        """How much of this content was read before, under this name or under one that has gone."""
        for key in [part.key] if part.key in self._marks else [key for key in self._marks if key not in present]:
            mark = self._marks[key]
            same = (mark.get("size"), mark.get("checksum")) == (part.size, content["checksum"])
            if same and Path(key).parent == Path(part.key).parent:  # a folder's name may be a column
                self._marks = {name: other for name, other in self._marks.items() if name != key}
                return {field: value for field, value in mark.items() if field != "removed"}
        if not (mark := self._marks.get(part.key)):
            return {}
        if mark["size"] < part.size and part.checksum(mark["size"]) == mark["checksum"] and not mark.get("uncounted"):
            if not part.ends_a_row(mark["size"]):
                message = f"{part.path} was read when its last line had no end, so that row may have been cut short"
                self._carried.doubt("part_changed", message)
            return {name: mark.get(name, 0) for name in COUNTS}
        self._carried.doubt(
            "part_changed",
            f"{part.path} was overwritten after it was read, and is read again. Its earlier events stay in force, and "
            "those that it repeats are counted twice",
        )
        return {}

    def _mind_removed(self, keys: set[str]) -> None:
        if not keys:
            return
        unfinished = any("done" not in self._marks[key] for key in keys)
        more = f" and {len(keys) - 1:,} more" if len(keys) > 1 else ""
        self._carried.doubt(
            "part_removed",
            f"the part {min(keys)}{more} went from {self._path}. What was read stays in force, so a replay of the "
            f"folder would differ{', and what was still unread is missing' if unfinished else ''}",
        )
        marks = {key: mark | {"removed": True} if key in keys else mark for key, mark in self._marks.items()}
        forgotten = set([key for key, mark in marks.items() if "removed" in mark][:-REMOVED_REMEMBERED])
        self._marks = {key: mark for key, mark in marks.items() if key not in forgotten}
