"""Follow a folder as parts arrive, or a file that can be read only once it is whole."""

import time
import zlib
from collections.abc import Container, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from er_monitor.errors import InputError
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.files import is_plain_text, parts_of, read_part
from er_monitor.inputs.sources.follow.finished_log import COUNTS, unread
from er_monitor.inputs.sources.follow.polling import Clock, PolledSource, UnchangedTimer
from er_monitor.inputs.sources.follow.rotated_files import READ_BYTES
from er_monitor.inputs.sources.interface import IDLE_SECONDS, Bookmark
from er_monitor.inputs.sources.object_stores import Location, is_in_object_store
from er_monitor.inputs.sources.part_listing import pure_path
from er_monitor.inputs.sources.transient_notices import ignoring_bad_data
from er_monitor.model import Batch
from er_monitor.notices import NoticeCode

SETTLED_SECONDS = 2
RETRY_SECONDS = 10
STORE_IDLE_SECONDS = 2  # each listing is paid for
# This many removed parts are remembered, so that they are not read again if they come back.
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
            key, status = str(pure_path(part).relative_to(pure_path(root))), part.stat()
            parts[key] = _Part(key, part, status.st_size, status.st_mtime_ns)
    return parts


class PartFolder(PolledSource):
    """Each part is read once it has stopped changing, in the order of a replay.

    The bookmark maps a part's name to the rows that were passed on, and to its `size`, time `changed` and `checksum`.
    """

    name = "parts"
    idle_seconds = 5 * IDLE_SECONDS

    def __init__(
        self, path: Location, reading: ReadContext, accept_loss: bool = False, clock: Clock = time.time
    ) -> None:
        super().__init__(str(path), reading, accept_loss)
        self._path, self._clock, self._timer = path, clock, UnchangedTimer(clock)
        if is_in_object_store(path):
            self.idle_seconds = STORE_IDLE_SECONDS
        self._positions: Bookmark = {}
        self._last_bookmark: Bookmark = {}
        self._current_scan: Generator[Batch, None, None] | None = None
        self._failed: tuple[_Part | None, float] = None, 0  # the part that could not be read, and when
        self._is_first_scan = True

    def resume(self, bookmark: Bookmark) -> None:
        self._last_bookmark, self._positions = bookmark, self._state.restore(bookmark)

    def step(self) -> tuple[Batch, Bookmark] | None:
        """Return the next batch of the current scan of the folder. After a scan ends, the next step starts another."""
        self._current_scan = self._current_scan or self._scan()
        if (batch := next(self._current_scan, None)) is None:
            self._current_scan = None
        before, self._last_bookmark = self._last_bookmark, self._state.with_position(self._positions)
        return None if batch is None and self._last_bookmark == before else (batch or Batch(), self._last_bookmark)

    def close(self) -> None:
        if self._current_scan:
            self._current_scan.close()

    def _scan(self) -> Generator[Batch, None, None]:
        try:
            parts = _list(self._path)
            self._upgrade_positions(parts.values())
            yield from self._read_due(parts)
            self._notice_removed(
                {key for key, position in self._positions.items() if key not in parts and "removed" not in position}
            )
        except OSError as error:
            self._set_down(f"{error.filename or self._path} cannot be read: {error.strerror}")
        except InputError as error:
            if self._is_first_scan and not self._positions:
                raise  # nothing has been read, so the command is more likely wrong than the part
            self._set_down(str(error))
        self._is_first_scan = False

    def _upgrade_positions(self, parts: Iterable[_Part]) -> None:
        """Add sizes and checksums to positions of format 1. After a restart, repeat the notices of one part."""
        known = [part for part in parts if part.key in self._positions]
        for part in known:
            if "size" not in (position := self._positions[part.key]):
                self._positions = self._positions | {
                    part.key: position | part.content() | {"uncounted": "done" in position}
                }
        if self._is_first_scan and known:
            with ignoring_bad_data(), closing(self._batches(known[0])) as batches:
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
        stalled = self._timer.seconds_unchanged(waiting) >= RETRY_SECONDS and waiting
        self._stalled.set(f"{waiting} keeps changing, so it and the parts after it are not read yet" if stalled else "")

    def _is_read(self, part: _Part) -> bool:
        position = self._positions.get(part.key, {})
        return (
            "done" in position
            and "removed" not in position
            and (position["size"], position["changed"]) == (part.size, part.changed)
        )

    def _batches(self, part: _Part) -> Generator[Batch, None, None]:
        chunks = read_part(self._path, part.path, LOGS, self._reading) if part.size else ()
        return (to_batch(chunk, self._reading) for chunk in chunks)

    def _read_part(self, part: _Part, present: Container[str]) -> Iterator[Batch]:
        try:
            content = part.content()
            passed = self._rows_already_read(part, content, present)
            for batch, counts in [(Batch(), passed)] if "done" in passed else unread(self._batches(part), passed):
                self._positions = self._positions | {part.key: counts | content}  # a copy, as the old may yet be stored
                self._set_down("")
                yield batch
        except (InputError, OSError):
            self._failed = part, self._clock()
            raise

    def _rows_already_read(self, part: _Part, content: Bookmark, present: Container[str]) -> Bookmark:
        """Return the row counts already read of this content, under this name or under one that has gone."""
        for key in (
            [part.key] if part.key in self._positions else [key for key in self._positions if key not in present]
        ):
            position = self._positions[key]
            same = (position.get("size"), position.get("checksum")) == (part.size, content["checksum"])
            if same and Path(key).parent == Path(part.key).parent:  # a folder's name may be a column
                self._positions = {name: other for name, other in self._positions.items() if name != key}
                return {field: value for field, value in position.items() if field != "removed"}
        if not (position := self._positions.get(part.key)):
            return {}
        if (
            position["size"] < part.size
            and part.checksum(position["size"]) == position["checksum"]
            and not position.get("uncounted")
        ):
            if not part.ends_a_row(position["size"]):
                message = f"{part.path} was read when its last line had no end, so that row may have been cut short"
                self._state.keep_notice(NoticeCode.PART_CHANGED, message)
            return {name: position.get(name, 0) for name in COUNTS}
        self._state.keep_notice(
            NoticeCode.PART_CHANGED,
            f"{part.path} was overwritten after it was read, and is read again. Its earlier events stay in force, and "
            "those that it repeats are counted twice",
        )
        return {}

    def _notice_removed(self, keys: set[str]) -> None:
        if not keys:
            return
        unfinished = any("done" not in self._positions[key] for key in keys)
        more = f" and {len(keys) - 1:,} more" if len(keys) > 1 else ""
        self._state.keep_notice(
            NoticeCode.PART_REMOVED,
            f"the part {min(keys)}{more} went from {self._path}. What was read stays in force, so a replay of the "
            f"folder would differ{', and what was still unread is missing' if unfinished else ''}",
        )
        positions = {
            key: position | {"removed": True} if key in keys else position for key, position in self._positions.items()
        }
        forgotten = set([key for key, position in positions.items() if "removed" in position][:-REMOVED_REMEMBERED])
        self._positions = {key: position for key, position in positions.items() if key not in forgotten}
