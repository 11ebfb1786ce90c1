"""A followed file and the files beside it that it may have been rotated to."""

import lzma
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from stat import S_ISREG
from typing import IO

import pyarrow as pa

from er_monitor.inputs.sources.files import CODECS

# So much of a file's start tells it from another.
HEAD_BYTES = 2**16
READ_BYTES = 2**20

_CODECS = CODECS | {".lz4": "lz4", ".xz": "xz"}
_PACKED = (*_CODECS, ".zip", ".7z", ".z", ".br", ".lzo", ".lzma")
_NUMBERS = r"\d+(?:[-._T:]+\d+)*Z?"


class CannotUnpack(OSError):
    """A compressed file is damaged, unfinished, or in a format that is not read."""


class LogFile:
    """One file, whatever it is renamed to once it is open. Compressed or not, offsets count its text."""

    def __init__(self, path: Path, status: os.stat_result, followed: Path) -> None:
        self.path, self.inode, self.size, self.changed = path, status.st_ino, status.st_size, status.st_mtime_ns
        self.compressed = path.suffix.lower() in _PACKED
        self.plain_name = path.stem if self.compressed else path.name
        name, stem, suffix = map(re.escape, (followed.name, followed.stem, followed.suffix))
        # log.csv.1, log.csv-20260131, log.1.csv and log-2026-01-31.csv; but log-2.csv may be another writer's log
        rotated = rf"{name}[-._]{_NUMBERS}|{stem}(?:\.|[-_](?=\d{{4}}|\d+-\d+-\d+)){_NUMBERS}{suffix}"
        self.has_rotated_name = bool(re.fullmatch(rotated, self.plain_name))
        self.numbers = tuple(map(int, re.findall(r"\d+", self.plain_name.removeprefix(followed.stem))))
        self._file: IO[bytes] | None = None
        self._unpacked: IO[bytes] | None = None
        self._at = 0

    @property
    def stamp(self) -> tuple[int, int]:
        """Its size and time of change when it was listed."""
        return self.size, self.changed

    @property
    def counter(self) -> int | None:
        """The 2 of log.csv.2."""
        return self.numbers[0] if len(self.numbers) == 1 and self.numbers[0] < 10**5 else None

    @property
    def shape(self) -> str:
        """Its name, with any number as #."""
        return re.sub(r"\d+", "#", self.plain_name)

    @cached_property
    def head(self) -> bytes | None:
        """How it begins, or None if it cannot be read."""
        with suppress(CannotUnpack, PermissionError):
            return self.read(0, HEAD_BYTES)
        return None

    def status(self) -> os.stat_result:
        """How it is at present."""
        return os.fstat(self._opened().fileno())

    def read(self, offset: int, count: int) -> bytes:
        """So many bytes, or fewer at its end."""
        file = self._opened()
        if not self.compressed:
            file.seek(offset)
            return file.read(count)
        try:
            if not self._unpacked or offset < self._at:
                self._unpacked, self._at = self._unpack(file), 0
            while self._at < offset and (passed := self._unpacked.read(min(offset - self._at, READ_BYTES))):
                self._at += len(passed)
            data = self._unpacked.read(count)
        except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
            self._unpacked = None
            raise CannotUnpack(f"{self.path} cannot be unpacked ({error})") from None
        self._at += len(data)
        return data

    def blocks(self, end: int) -> Iterator[bytes]:
        """Its text up to an offset."""
        return (self.read(start, min(READ_BYTES, end - start)) for start in range(0, end, READ_BYTES))

    def close(self) -> None:
        """Let go of it. Another read opens it again, if it still has its name."""
        if self._file:
            self._file.close()
        self._file = self._unpacked = None

    def _opened(self) -> IO[bytes]:
        if not self._file:
            self._file = self.path.open("rb", buffering=0)
            if os.fstat(self._file.fileno()).st_ino != self.inode:
                self.close()
                raise FileNotFoundError(self.path)
        return self._file

    def _unpack(self, file: IO[bytes]) -> IO[bytes]:
        if not (codec := _CODECS.get(self.path.suffix.lower())):
            raise OSError(f"only {', '.join(_CODECS)} are read")
        file.seek(0)
        lent = open(file.fileno(), "rb", closefd=False)  # noqa: SIM115  # Arrow closes what it is given
        return lzma.open(lent) if codec == "xz" else pa.CompressedInputStream(lent, codec)


class Family:
    """One listing: the `live` file under the followed path, if there is one, and the `others` that may be its past."""

    def __init__(self, path: Path, inodes: Collection[int | None], horizon: int) -> None:
        """A file with one of the `inodes` counts under any name. Any other must have changed since the `horizon`."""
        self.path = path
        with os.scandir(path.parent) as entries:
            names = {entry.name for entry in entries if entry.name.startswith(path.stem) or entry.inode() in inodes}
        files: dict[int, LogFile] = {}  # a link is no second file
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
        """Which file has which name."""
        return {file.path: file.inode for file in self.files}


def oldest_first(files: Collection[LogFile], older: LogFile | None = None) -> list[LogFile]:
    """Rotated files in the order in which they were written. `older` is known to come before them all.

    Names are trusted before times, which late writes and compression disturb. Some tools count up and some down.
    """
    if all(file.numbers and file.numbers[0] >= 1970 and file.counter != file.numbers[-1] for file in files):
        return sorted(files, key=lambda file: file.numbers)
    if older and (start := older.counter) is not None:
        steps = {file: file.counter - start for file in files if file.counter is not None}
        if len(steps) == len(files) and len({step > 0 for step in steps.values()}) == 1:
            return sorted(files, key=lambda file: abs(steps[file]))
    return sorted(files, key=lambda file: (not file.compressed, file.changed, -(file.counter or 0)))
