"""Follow a growing file through rotation and truncation, a folder as parts arrive, or standard input."""

import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from er_monitor.inputs.formats.text import JSON_SUFFIXES, TextParser
from er_monitor.inputs.layouts import LOGS
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.files import CODECS, kind_of, parts_of, read_chunks
from er_monitor.inputs.sources.source import IDLE_SECONDS, Bookmark, Source
from er_monitor.inputs.validation import to_batch
from er_monitor.model import Batch
from er_monitor.notices import log

READ_BYTES = 2**20
_PRINT_BYTES = 1024


def _fingerprint(file: BinaryIO, offset: int) -> int:
    """A checksum of the first and last bytes that were consumed. It names a file better than an inode does."""
    count, checksum = min(offset, _PRINT_BYTES), 0
    for start in (0, offset - count):
        file.seek(start)
        checksum = zlib.crc32(file.read(count), checksum)
    return checksum


def _continues(file: BinaryIO, bookmark: Bookmark) -> bool:
    return not bookmark or _fingerprint(file, bookmark["offset"]) == bookmark["fingerprint"]


class GrowingFile(Source):
    name = "file"

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__()
        self._path, self._reading = path, reading

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        self._bookmark = bookmark
        while not self.stop.is_set():
            try:
                path = self._locate()
                with path.open("rb", buffering=0) as file:
                    self.up = True
                    yield from self._follow(path, file)
            except OSError as error:
                self.up, self.lag = False, None
                self._reading.notices.add("source_down", f"{self._path}: {error.strerror}; waiting for it")
                self.stop.wait(IDLE_SECONDS)

    def _locate(self) -> Path:
        """The file that holds the bookmark: the path itself, or what it was rotated to."""
        siblings = (path for path in self._path.parent.iterdir() if path.name.startswith(self._path.stem))
        for path in (
            self._path,
            *(path for path in siblings if path.suffix not in CODECS and path.is_file()),
        ):
            with suppress(FileNotFoundError), path.open("rb") as file:
                if _continues(file, self._bookmark):
                    return path
        if self._bookmark and self._path.exists():
            log.warning("%s was truncated or replaced; reading it from its start", self._path)
            self._bookmark = {}
        return self._path

    def _retired(self, file: BinaryIO) -> bool:
        """Whether the writer has moved on to another file under the path."""
        try:
            current = self._path.stat()
        except FileNotFoundError:
            self.up = False
            return False
        self.up = True
        return current.st_size > 0 and not os.path.samestat(current, os.fstat(file.fileno()))

    def _follow(self, path: Path, file: BinaryIO) -> Iterator[tuple[Batch, Bookmark]]:
        parser = TextParser(str(path), LOGS, self._reading.columns, kind_of(self._path) in JSON_SUFFIXES)
        if offset := self._bookmark.get("offset", 0):
            list(parser.feed(file.read(min(offset, READ_BYTES))))  # for the header
            parser.skip_to(offset, self._bookmark["line"])
        while not self.stop.is_set():
            retired = self._retired(file)
            file.seek(offset)
            data = file.read(READ_BYTES)
            offset += len(data)
            size = os.fstat(file.fileno()).st_size
            if size < offset or not _continues(file, self._bookmark):
                return
            self.lag, final = size - offset, retired and not data
            for chunk in parser.feed(data, final):
                consumed = min(parser.consumed, size)
                self._bookmark = {
                    "offset": consumed,
                    "line": parser.line,
                    "fingerprint": _fingerprint(file, consumed),
                }
                yield to_batch(chunk, self._reading), self._bookmark
            if final:
                self._bookmark = {}
                yield Batch(), self._bookmark
                return
            if len(data) < READ_BYTES:
                self.stop.wait(IDLE_SECONDS)


class StandardInput(Source):
    name = "standard input"

    def __init__(self, reading: Reading) -> None:
        super().__init__()
        self._reading = reading

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        parser = TextParser(self.name, LOGS, self._reading.columns)
        self.up = True
        while self.up:
            data = os.read(0, READ_BYTES)
            self.up = bool(data)
            for chunk in parser.feed(data, final=not data):
                yield to_batch(chunk, self._reading), {}
        log.info("standard input has ended; still serving until stopped")


class Finished(Source):
    """A log that is read once. Its bookmark counts the events that have been passed on."""

    def __init__(self, name: str, batches: Callable[[], Iterable[Batch]]) -> None:
        super().__init__()
        self.name, self._batches = name, batches

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        self.up = True
        if bookmark.get("done"):
            return
        start, events, invalid = bookmark.get("events", 0), 0, 0
        for batch in self._batches():
            known, reported = max(0, start - events), max(0, bookmark.get("invalid", 0) - invalid)
            events, invalid = events + len(batch.events), invalid + batch.invalid_count
            if known or reported:
                batch = Batch(batch.events[known:], batch.invalid[reported:])
            if events >= start:
                yield batch, {"events": events, "invalid": invalid}
        yield Batch(), {"done": True}


def finished_file(name: str, path: Path, reading: Reading) -> Finished:
    return Finished(name, lambda: (to_batch(chunk, reading) for chunk in read_chunks(path, LOGS, reading)))


class Parts(Source):
    """A compressed or Parquet file, or a folder. Each part is read once, when it has stopped changing."""

    name = "parts"
    SETTLED_SECONDS = 2

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__()
        self._path, self._reading = path, reading

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        self.up = True
        while not self.stop.is_set():
            for part in parts_of(self._path):
                key = str(part.relative_to(self._path if self._path.is_dir() else part.parent))
                if bookmark.get(key, {}).get("done"):
                    continue
                if abs(time.time() - part.stat().st_mtime) < self.SETTLED_SECONDS:
                    break
                for batch, mark in finished_file(key, part, self._reading).read(bookmark.get(key, {})):
                    bookmark = bookmark | {key: mark}
                    yield batch, bookmark
            self.stop.wait(5 * IDLE_SECONDS)
