"""List and read a followed file and the rotated copies of it in the same folder."""

import lzma
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePath
from stat import S_ISREG
from typing import IO

import pyarrow as pa

from er_monitor.errors import SourceUnavailable
from er_monitor.inputs.sources.files import CODECS

# A file's head, by which it is told from other files, is its first HEAD_BYTES.
HEAD_BYTES = 2**16
READ_BYTES = 2**20

_CODECS = CODECS | {".lz4": "lz4", ".xz": "xz"}
_COMPRESSED_SUFFIXES = (*_CODECS, ".zip", ".7z", ".z", ".br", ".lzo", ".lzma")
_NUMBERS = r"\d+(?:[-._T:]+\d+)*Z?"


class DecompressionError(OSError):
    """A compressed file is damaged, incomplete, or in an unsupported format."""


def is_compressed(name: PurePath) -> bool:
    """Return whether a name has the suffix of a compressed file, even of a kind that cannot be read."""
    return name.suffix.lower() in _COMPRESSED_SUFFIXES


def decompressed(file: IO[bytes], name: PurePath) -> IO[bytes]:
    """Wrap a file in the decompressor that its name calls for. Closing the result may close the file."""
    if not (codec := _CODECS.get(name.suffix.lower())):
        raise OSError(f"only {', '.join(_CODECS)} are read")
    return lzma.open(file) if codec == "xz" else pa.CompressedInputStream(file, codec)


@contextmanager
def decompressing(path: object) -> Iterator[None]:
    """Turn the errors of every decompressor into a `DecompressionError` that names the file."""
    try:
        yield
    except SourceUnavailable:
        raise
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        raise DecompressionError(f"{path} cannot be unpacked ({error})") from None


class LogFile:
    """One file of a log, opened on first use.

    Once open, it stays readable if it is renamed or deleted. Offsets count uncompressed bytes.
    """

    def __init__(self, path: Path, status: os.stat_result, followed: Path) -> None:
        self.path = path
        self.inode = status.st_ino
        self.size = status.st_size
        self.changed = status.st_mtime_ns
        self.compressed = is_compressed(path)
        self.plain_name = path.stem if self.compressed else path.name
        name, stem, suffix = map(re.escape, (followed.name, followed.stem, followed.suffix))
        # log.csv.1, log.csv-20260131, log.1.csv and log-2026-01-31.csv; but log-2.csv may be another writer's log
        rotated = rf"{name}[-._]{_NUMBERS}|{stem}(?:\.|[-_](?=\d{{4}}|\d+-\d+-\d+)){_NUMBERS}{suffix}"
        self.has_rotated_name = bool(re.fullmatch(rotated, self.plain_name))
        self.numbers = tuple(map(int, re.findall(r"\d+", self.plain_name.removeprefix(followed.stem))))
        self._file: IO[bytes] | None = None
        self._decompressed: IO[bytes] | None = None
        self._offset = 0

    @property
    def stamp(self) -> tuple[int, int]:
        """The size and modification time that the file was listed with."""
        return self.size, self.changed

    @property
    def counter(self) -> int | None:
        """The rotation number in the name, such as the 2 of log.csv.2. None for a date or no number."""
        return self.numbers[0] if len(self.numbers) == 1 and self.numbers[0] < 10**5 else None

    @property
    def name_pattern(self) -> str:
        """The name with each number replaced by #."""
        return re.sub(r"\d+", "#", self.plain_name)

    @cached_property
    def head(self) -> bytes | None:
        """The first `HEAD_BYTES` of the content, or None if the file cannot be read."""
        with suppress(DecompressionError, PermissionError):
            return self.read(0, HEAD_BYTES)
        return None

    def status(self) -> os.stat_result:
        """Return the current status of the open file."""
        return os.fstat(self._opened().fileno())

    def read(self, offset: int, count: int) -> bytes:
        """Read `count` bytes from `offset`, or fewer at the end of the file."""
        file = self._opened()
        if not self.compressed:
            file.seek(offset)
            return file.read(count)
        stream, self._decompressed = self._decompressed, None  # after an error it must start again
        with decompressing(self.path):
            if not stream or offset < self._offset:
                file.seek(0)
                stream = decompressed(open(file.fileno(), "rb", closefd=False), self.path)  # noqa: SIM115
                self._offset = 0
            while self._offset < offset and (passed := stream.read(min(offset - self._offset, READ_BYTES))):
                self._offset += len(passed)
            data = stream.read(count)
        self._decompressed = stream
        self._offset += len(data)
        return data

    def blocks(self, end: int) -> Iterator[bytes]:
        """Yield the content up to offset `end`, in blocks."""
        return (self.read(start, min(READ_BYTES, end - start)) for start in range(0, end, READ_BYTES))

    def close(self) -> None:
        """Close the file. A later read reopens it, unless it has been renamed."""
        if self._file:
            self._file.close()
        self._file = self._decompressed = None

    def _opened(self) -> IO[bytes]:
        if not self._file:
            self._file = self.path.open("rb", buffering=0)
            if os.fstat(self._file.fileno()).st_ino != self.inode:
                self.close()
                raise FileNotFoundError(self.path)
        return self._file


class LogListing:
    """One listing of a log's folder.

    Attributes:
        live: The file at the followed path, if there is one.
        others: The files that may be rotated copies of it.
        files: Both together.
    """

    def __init__(self, path: Path, inodes: Collection[int | None], horizon: int) -> None:
        """List the files with one of the `inodes`, and similarly named ones modified after `horizon` (in ns)."""
        self.path = path
        with os.scandir(path.parent) as entries:
            names = {entry.name for entry in entries if entry.name.startswith(path.stem) or entry.inode() in inodes}
        files: dict[int, LogFile] = {}  # by inode, so that a link does not count as a second file
        for each in (path, *(path.with_name(name) for name in sorted(names - {path.name}))):
            with suppress(FileNotFoundError):
                status = each.stat()
                if S_ISREG(status.st_mode) and (
                    each is path or status.st_ino in inodes or status.st_mtime_ns > horizon
                ):
                    files.setdefault(status.st_ino, LogFile(each, status, path))
        self.files = list(files.values())
        self.live = next((file for file in self.files if file.path is path), None)
        self.others = [file for file in self.files if file is not self.live]

    @property
    def names(self) -> dict[Path, int]:
        """The inode at each path."""
        return {file.path: file.inode for file in self.files}


def oldest_first(files: Collection[LogFile], older: LogFile | None = None) -> list[LogFile]:
    """Sort rotated files into the order in which they were written.

    Names take priority over modification times, which late writes and compression change. Some tools number upwards and
    some downwards; `older`, a file known to precede all of `files`, shows which.
    """
    if all(file.numbers and file.numbers[0] >= 1970 and file.counter != file.numbers[-1] for file in files):
        return sorted(files, key=lambda file: file.numbers)
    if older and (start := older.counter) is not None:
        steps = {file: file.counter - start for file in files if file.counter is not None}
        if len(steps) == len(files) and len({step > 0 for step in steps.values()}) == 1:
            return sorted(files, key=lambda file: abs(steps[file]))
    return sorted(files, key=lambda file: (not file.compressed, file.changed, -(file.counter or 0)))
