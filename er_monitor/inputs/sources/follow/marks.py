"""What is remembered of a file: its identity, how far it was read, and checksums by which to know it again."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import reduce
from typing import Self

from er_monitor.inputs.sources.follow.family import HEAD_BYTES, CannotUnpack, LogFile
from er_monitor.inputs.sources.source import Bookmark

_FORMAT_1_BYTES = 1024


def ends_of(file: LogFile, offset: int, most: int = HEAD_BYTES) -> tuple[bytes, bytes]:
    """The first and the last bytes before an offset."""
    count = min(offset, most)
    return file.read(0, count), file.read(offset - count, count)


def opening_of(text: bytes) -> tuple[int, int]:
    """The length and checksum of a file's first bytes."""
    return len(text), zlib.crc32(text)


def _checksum(file: LogFile, offset: int) -> int:
    return reduce(lambda checksum, block: zlib.crc32(block, checksum), file.blocks(offset), 0)


@dataclass(frozen=True)
class Mark:
    """An inode alone is not enough, as numbers are used again. Nor is content: every file of a log begins alike."""

    inode: int | None = None
    stamp: tuple[int, int] | None = None  # of a rotated file, which need not be opened while that stays the same
    offset: int = 0
    line: int = 0
    checksum: int = 0  # of all the bytes before the offset
    ends: int = 0  # of the first and last of them, which is quick to check
    # The file up to its first row, or its head until that is read. None while it is blank, as with only a header.
    opening: tuple[int, int] | None = None
    has_rows: bool = False  # before the offset
    header: str = ""  # the header that it is read under, if it has none of its own
    done: bool = False  # it was rotated, and has been read to its end
    cut: bool = False  # the half line at the offset has been reported
    passed: bool = False  # it is not to be read

    @classmethod
    def unread(cls, file: LogFile) -> Self:
        """The mark of a rotated file that is still to be read."""
        return cls(file.inode, file.stamp, opening=opening_of(file.head or b""))

    @classmethod
    def passing(cls, file: LogFile) -> Self:
        """The mark of a rotated file that is not to be read."""
        return cls(file.inode, file.stamp, opening=opening_of(file.head or b""), done=True, passed=True)

    @classmethod
    def of_format_1(cls, bookmark: Bookmark, file: LogFile) -> Self | None:
        """The mark of this file, if it is the one that a bookmark in a journal of format 1 stands in."""
        offset = bookmark["offset"]
        with suppress(CannotUnpack, PermissionError):
            first, last = ends_of(file, offset, _FORMAT_1_BYTES)
            if zlib.crc32(first + last) == bookmark["fingerprint"]:
                checksum, ends = _checksum(file, offset), zlib.crc32(b"".join(ends_of(file, offset)))
                return cls(file.inode, None, offset, bookmark["line"], checksum, ends, opening_of(first), True)
        return None

    @classmethod
    def from_json(cls, stored: Bookmark) -> Self:
        """The reverse of `to_json`."""
        values: Bookmark = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
        return cls(**values)

    def to_json(self) -> Bookmark:
        """The fields that are set."""
        values = {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def opens(self, file: LogFile) -> bool:
        """Whether the file begins as the marked one did."""
        if not self.opening or not file.head:
            return False
        return opening_of(file.head if self.passed else file.head[: self.opening[0]]) == self.opening

    def fits(self, file: LogFile) -> bool:
        """Whether the file holds what was read, going by its two ends."""
        if self.opening and not self.opens(file):
            return False
        with suppress(CannotUnpack):
            return zlib.crc32(b"".join(ends_of(file, self.offset))) == self.ends
        return False

    def fits_whole(self, file: LogFile) -> bool:
        """Whether the file holds what was read, going by every byte."""
        return self.fits(file) and _checksum(file, self.offset) == self.checksum
