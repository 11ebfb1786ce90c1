"""Follow a folder as its parts arrive and grow, or a single file that can be read only once it is complete."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path, PurePath

from er_monitor.errors import InputError, NotFound
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.text_parser import JSON_SUFFIXES
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.files import format_suffix, is_plain_text, read_part
from er_monitor.inputs.sources.follow.batches import is_empty, joined
from er_monitor.inputs.sources.follow.finished_log import COUNTS, unread
from er_monitor.inputs.sources.follow.incremental_parser import IncrementalParser
from er_monitor.inputs.sources.follow.part_file import PartFile, list_parts, plain_name
from er_monitor.inputs.sources.follow.part_progress import PartProgress
from er_monitor.inputs.sources.follow.polling import Clock, PolledSource
from er_monitor.inputs.sources.follow.position import FilePosition
from er_monitor.inputs.sources.follow.rotated_files import LogFile
from er_monitor.inputs.sources.follow.tail import LogContext, Tail
from er_monitor.inputs.sources.interface import IDLE_SECONDS, Bookmark
from er_monitor.inputs.sources.object_stores import Location, is_in_object_store
from er_monitor.inputs.sources.part_listing import folder_columns
from er_monitor.inputs.sources.transient_notices import ignoring_bad_data
from er_monitor.model import Batch
from er_monitor.notices import NoticeCode

SETTLED_SECONDS = 2  # a part that is read whole must have been unchanged for this long
WAIT_SECONDS = 10  # the longest wait for a move or a rewrite to end, and the wait after which a notice is given
RETRY_SECONDS = 10  # between attempts to read a part that failed and has not changed
STORE_IDLE_SECONDS = 2  # each listing is paid for
IDLE_TAILS_KEPT = 100  # if an older part grows, what was read of it has to be verified again


class PartFolder(PolledSource):
    """A folder of parts, each of which is known by its content (see `PartProgress`).

    Each scan first continues the parts that were read before, and then starts on the new ones in natural order. A local
    UTF-8 text part is read by a `Tail` as it grows. Any other part is read whole, once it has stopped changing.
    """

    name = "parts"
    idle_seconds = 5 * IDLE_SECONDS

    def __init__(
        self, path: Location, reading: ReadContext, accept_loss: bool = False, clock: Clock = time.time
    ) -> None:
        super().__init__(str(path), reading, accept_loss)
        self._path = path
        self._clock = clock
        if is_in_object_store(path):
            self.idle_seconds = STORE_IDLE_SECONDS
        self._progress = PartProgress({})
        self._last_bookmark: Bookmark = {}
        self._current_scan: Generator[Batch, None, None] | None = None
        self._is_first_scan = True
        self._tails: dict[str, Tail] = {}  # by key, the most recently read last
        self._twins: set[PartFile] = set()  # compressed copies that lie beside their originals
        self._due_since: dict[str, float] = {}  # by key: when a part was first seen with something unread
        self._failed: tuple[PartFile | None, float] = None, 0  # the part that could not be read, and when

    def resume(self, bookmark: Bookmark) -> None:
        self._last_bookmark = bookmark
        self._progress = PartProgress(self._state.restore(bookmark))

    def step(self) -> tuple[Batch, Bookmark] | None:
        """Return the next batch of the current scan of the folder. After a scan ends, the next step starts another."""
        self._current_scan = self._current_scan or self._scan()
        if (batch := next(self._current_scan, None)) is None:
            self._current_scan = None
        before, self._last_bookmark = self._last_bookmark, self._state.with_position(self._progress.positions)
        return None if batch is None and self._last_bookmark == before else (batch or Batch(), self._last_bookmark)

    def close(self) -> None:
        if self._current_scan:
            self._current_scan.close()

    def _scan(self) -> Generator[Batch, None, None]:
        try:
            parts = list_parts(self._path)
            with suppress(FileNotFoundError, NotFound):  # a part has moved since the listing; the next scan finds it
                yield from self._read_folder(parts)
        except OSError as error:
            self._set_down(f"{error.filename or self._path} cannot be read: {error.strerror or error}")
        except InputError as error:
            if self._is_first_scan and not self._progress.positions:
                raise  # nothing has been read, so the command is more likely wrong than the part
            self._set_down(str(error))
        self._is_first_scan = False

    def _read_folder(self, listed: dict[str, PartFile]) -> Iterator[Batch]:
        failed, failed_at = self._failed
        if not failed or listed.get(failed.key) != failed:
            self._set_down("")
        elif self._clock() - failed_at < RETRY_SECONDS:
            return
        self._progress.upgrade(listed)
        if self._is_first_scan:
            self._repeat_notices(listed)
        self._twins = {part for part in listed.values() if self._is_twin(part, listed)}
        parts = {key: part for key, part in listed.items() if part not in self._twins}
        due = {key: part for key, part in parts.items() if not self._progress.is_read(part)}
        self._due_since = {key: self._due_since.get(key, self._clock()) for key in due}
        known = self._recognise(due, parts)
        in_order = [due[key] for key in self._progress.positions if key in known]
        in_order += [part for key, part in due.items() if key not in known]
        namesakes: dict[str, list[str]] = {}
        for key in self._progress.positions if len(known) < len(due) else ():
            namesakes.setdefault(plain_name(key), []).append(key)

        stall = ""
        self.lag = sum(map(self._unread_bytes, in_order))
        for part in in_order:
            is_new = part.key not in known
            if is_new and self._may_be_incomplete_copy(part, namesakes.get(plain_name(part.key), []), parts):
                break
            if is_new and part.key in self._progress.positions:
                self._notice_overwritten(part)
            is_followed = self._is_followed(part)
            if not is_followed and (cause := self._why_incomplete(part)):
                if self._has_waited(part):
                    stall = f"{part.path} {cause}, so it and the new parts after it are not read yet"
                break
            yield from self._read_part(part, is_followed)
        self._stalled.set(stall or next(filter(None, (tail.stall for tail in self._tails.values())), ""))
        missing = {key for key, at in self._progress.positions.items() if key not in parts and "removed" not in at}
        if missing and list_parts(self._path).keys() == listed.keys():  # or a move may have slipped past the listing
            self._notice_removed(missing)
            self._progress.mark_removed(missing)

    def _recognise(self, due: dict[str, PartFile], parts: dict[str, PartFile]) -> set[str]:
        """Return the keys of the `due` parts whose content starts with something that was read."""
        idle = [key for key in self._tails if key not in due]
        stale = {key for key in self._tails if key not in parts or (key in due and not self._is_intact(due[key]))}
        for key in stale.union(idle[:-IDLE_TAILS_KEPT]):
            del self._tails[key]
        in_place = due.keys() & self._tails.keys() & self._progress.positions.keys()
        known, replaced = self._progress.recognise([due[key] for key in due if key not in in_place], parts)
        for key in known & self._tails.keys():
            del self._tails[key]
        self._notice_removed(replaced)
        return known | in_place

    def _is_intact(self, part: PartFile) -> bool:
        """Return whether a part is still the file that its tail reads, and holds what the tail has read."""
        tail = self._tails[part.key]
        if not tail.file or tail.file.compressed:
            return bool(tail.file and tail.file.stamp == (part.size, part.changed))
        with suppress(FileNotFoundError), closing(tail.file):
            tail.refresh()
            return tail.is_open
        return False

    def _is_twin(self, part: PartFile, listed: dict[str, PartFile]) -> bool:
        """Return whether a part is a compressed copy, perhaps unfinished, of one that is still beside it."""
        if not part.is_compressed or self._progress.is_read(part):
            return False
        original = listed.get(str(PurePath(part.key).with_suffix("")))
        return original is not None and (part in self._twins or original.head.startswith(part.head))

    def _may_be_incomplete_copy(self, part: PartFile, namesakes: list[str], parts: dict[str, PartFile]) -> bool:
        """Return whether to wait, because a new part may be a known one that is still being moved or rewritten.

        `namesakes` are the keys of the known parts that have the same file name.
        """
        if self._has_waited(part):
            return False
        columns = folder_columns(part.path, self._path) if namesakes else {}
        for key in namesakes:
            if key == part.key or key not in parts:
                if not self._is_settled(part):
                    return True
            elif folder_columns(parts[key].path, self._path) == columns and part.may_be_copy_of(parts[key]):
                return True
        return False

    def _is_settled(self, part: PartFile) -> bool:
        return abs(self._clock() - part.changed / 1e9) >= SETTLED_SECONDS

    def _has_waited(self, part: PartFile) -> bool:
        return self._clock() - self._due_since[part.key] >= WAIT_SECONDS

    def _is_followed(self, part: PartFile) -> bool:
        """Return whether a part is to be read by a `Tail`, rather than whole."""
        position = self._progress.positions.get(part.key)
        if position and position.get("followed"):
            return True
        if part.is_compressed or not self._reading.is_utf8 or not is_plain_text(part.path):
            return False
        return not position or ("done" in position and part.ends_a_line(position["size"]))

    def _why_incomplete(self, part: PartFile) -> str:
        """Say why a part cannot be read whole yet, or return "" if it can."""
        if self._progress.positions.get(part.key, {}).get("size") == part.size:
            return ""
        if not self._is_settled(part):
            return "keeps changing"
        is_text = not part.is_compressed and is_plain_text(part.path)
        is_cut = is_text and not part.ends_a_line(part.size) and not self._is_marked_complete(part)
        return "ends in the middle of a line" if is_cut else ""

    def _is_marked_complete(self, part: PartFile) -> bool:
        """Return whether a `_SUCCESS` file was written after a part, in its own folder or in the followed one."""
        markers = part.path.parent / "_SUCCESS", self._path / "_SUCCESS"
        return any(marker.is_file() and marker.stat().st_mtime_ns >= part.changed for marker in markers)

    def _unread_bytes(self, part: PartFile) -> int:
        position = self._progress.positions.get(part.key, {})
        return max(0, part.size - position["size"]) if position.get("followed") else part.size

    def _read_part(self, part: PartFile, is_followed: bool) -> Iterator[Batch]:
        others = (self.lag or 0) - self._unread_bytes(part)
        try:
            for batch in self._follow(part) if is_followed else self._read_whole(part):
                self._set_down("")
                self.lag = others + self._unread_bytes(part)
                yield batch
        except (InputError, OSError) as error:
            self._tails.pop(part.key, None)
            if not isinstance(error, FileNotFoundError | NotFound):
                self._failed = part, self._clock()
            raise
        self.lag = others + (self._tails[part.key].lag if part.key in self._tails else 0)
        if part.key in self._progress.positions:  # one without rows stays due, and must not be waited for again
            del self._due_since[part.key]

    def _follow(self, part: PartFile) -> Iterator[Batch]:
        """Read a text part as far as its rows are complete."""
        tail = self._tails.pop(part.key) if part.key in self._tails else self._open_tail(part)
        self._tails[part.key] = tail
        assert tail.file
        with closing(tail.file):  # the tail keeps its place, and a folder can have more parts than we may hold open
            while tail.is_open:
                batch = tail.advance(None, rotated=False, superseded=False)
                if not tail.has_more and tail.lag:
                    batch = joined([batch, tail.take_last_line(self._is_marked_complete(part))])
                if tail.position.has_rows:
                    done = {} if tail.lag or tail.has_more or tail.broken else {"done": True}
                    content = tail.position.offset, tail.position.checksum
                    self._progress.update(part, content, {"followed": True} | done)
                if tail.has_more or not is_empty(batch):
                    yield batch
                if not tail.has_more:
                    break
        if tail.lacks_header and self._is_settled(part):
            next(self._batches(part), None)  # raises the error that says which columns are missing

    def _open_tail(self, part: PartFile) -> Tail:
        assert isinstance(part.path, Path)
        reading = replace(self._reading, source=str(self._path), folders=folder_columns(part.path, self._path))
        is_json = format_suffix(part.path) in JSON_SUFFIXES
        log = LogContext(
            lambda: IncrementalParser(str(part.path), reading, is_json, self._clock),
            self._state.keep_notice,
            self._clock,
        )
        stored = self._progress.positions.get(part.key, {})
        with closing(LogFile(part.path, part.path.stat(), part.path)) as file:
            tail = Tail(log, FilePosition.after(file, stored.get("size", 0)))
            if tail.position.checksum != stored.get("checksum", 0):
                raise FileNotFoundError(part.path)  # it was replaced after it was recognised
            tail.move_to(file, is_live=True)
        return tail

    def _read_whole(self, part: PartFile) -> Iterator[Batch]:
        self._tails.pop(part.key, None)  # it looked like text while it was empty
        stored = self._progress.positions.get(part.key, {})
        content = part.checksums()[-1]
        counts = {name: stored[name] for name in (*COUNTS, "uncounted") if name in stored}
        if "done" in stored and stored["size"] in (content[0], part.size):
            self._progress.update(part, content, counts | {"done": True})
            return
        if "done" in stored and not part.is_compressed and not part.ends_a_line(stored["size"]):
            message = f"{part.path} was read when its last line had no end, so that row may have been cut short"
            self._state.keep_notice(NoticeCode.PART_CHANGED, message)
        for batch, counts in unread(self._batches(part), stored):
            self._progress.update(part, content, counts)
            yield batch

    def _batches(self, part: PartFile) -> Generator[Batch, None, None]:
        chunks = read_part(self._path, part.path, LOGS, self._reading) if part.size else ()
        return (to_batch(chunk, self._reading) for chunk in chunks)

    def _repeat_notices(self, parts: dict[str, PartFile]) -> None:
        """After a restart, parse the start of one known part again, to restore its notices and column mapping."""
        for key, position in self._progress.positions.items():
            if key in parts:
                with ignoring_bad_data(), suppress(OSError), closing(self._batches(parts[key])) as batches:
                    if position.get("followed"):
                        self._open_tail(parts[key])
                    else:
                        next(batches, None)
                return

    def _notice_overwritten(self, part: PartFile) -> None:
        if self._progress.positions[part.key].get("size"):
            self._state.keep_notice(
                NoticeCode.PART_CHANGED,
                f"{part.path} was overwritten after it was read, and is read again. Its earlier events stay in force, "
                "and those that it repeats are counted twice",
            )
        self._progress.forget({part.key})

    def _notice_removed(self, keys: set[str]) -> None:
        if not keys:
            return
        unfinished = any("done" not in self._progress.positions[key] for key in keys)
        more = f" and {len(keys) - 1:,} more" if len(keys) > 1 else ""
        self._state.keep_notice(
            NoticeCode.PART_REMOVED,
            f"the part {min(keys)}{more} went from {self._path}. What was read stays in force, so a replay of the "
            f"folder would differ{', and what was still unread is missing' if unfinished else ''}",
        )
