"""The stored read position in a file, with the checksums that identify the file after a rotation or a restart."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Self

from er_monitor.inputs.sources.follow.rotated_files import HEAD_BYTES, DecompressionError, LogFile
from er_monitor.inputs.sources.interface import Bookmark

_FORMAT_1_BYTES = 1024


def ends_of(file: LogFile, offset: int, most: int = HEAD_BYTES) -> tuple[bytes, bytes]:
    """Return the first and the last `most` bytes of the content before `offset`."""
    count = min(offset, most)
    return file.read(0, count), file.read(offset - count, count)


def opening_of(text: bytes) -> tuple[int, int]:
    """Return the length and CRC-32 of a file's first bytes."""
    return len(text), zlib.crc32(text)


@dataclass(frozen=True)
class FilePosition:
    """How far a file has been read, and how to recognise it. The field names are stored in bookmarks.

    Both the inode and the content are needed: inodes are reused, and the files of a log can begin alike.

    Attributes:
        inode: The inode that the file was last seen with.
        stamp: A rotated file's size and modification time. It is not reopened while these stay the same.
        offset: The number of bytes read.
        line: The number of lines read.
        checksum: The CRC-32 of all bytes read.
        ends: The CRC-32 of the first and last `HEAD_BYTES` of them, which is quicker to verify.
        opening: The length and CRC-32 of the file through its first row, or of its head before that is read. None while
            the file has no rows.
        has_rows: Whether a row has been read.
        header: The header that the file is read under, if it has none of its own.
        other_header: Where a header with other columns stood, if the rows at `offset` are under that one.
        done: Whether the file was rotated and has been read to its end.
        cut: Whether an incomplete line at `offset` has been reported.
        passed: Whether the file is ignored.
    """

    inode: int | None = None
    stamp: tuple[int, int] | None = None
    offset: int = 0
    line: int = 0
    checksum: int = 0
    ends: int = 0
    opening: tuple[int, int] | None = None
    has_rows: bool = False
    header: str = ""
    other_header: str = ""
    done: bool = False
    cut: bool = False
    passed: bool = False

    @classmethod
    def unread(cls, file: LogFile) -> Self:
        """Return the position at the start of a rotated file that must be read."""
        return cls(file.inode, file.stamp, opening=opening_of(file.head or b""))

    @classmethod
    def ignored(cls, file: LogFile) -> Self:
        """Return the position of a rotated file that must be ignored."""
        return cls(file.inode, file.stamp, opening=opening_of(file.head or b""), done=True, passed=True)

    @classmethod
    def after(cls, file: LogFile, offset: int) -> Self:
        """Return the position that reading a file up to `offset` reaches. A non-zero offset must follow a row."""
        lines = checksum = 0
        for block in file.blocks(offset):
            lines += block.count(b"\n")
            checksum = zlib.crc32(block, checksum)
        ends = zlib.crc32(b"".join(ends_of(file, offset)))
        return cls(file.inode, None, offset, lines, checksum, ends, has_rows=offset > 0)

    @classmethod
    def of_format_1(cls, bookmark: Bookmark, file: LogFile) -> Self | None:
        """Convert a bookmark of journal format 1, or return None if it does not refer to this file."""
        offset = bookmark["offset"]
        with suppress(DecompressionError, PermissionError):
            first, last = ends_of(file, offset, _FORMAT_1_BYTES)
            if zlib.crc32(first + last) == bookmark["fingerprint"]:
                return replace(cls.after(file, offset), opening=opening_of(first), has_rows=True)
        return None

    @classmethod
    def from_json(cls, stored: Bookmark) -> Self:
        """Restore a position from the result of `to_json`."""
        values: Bookmark = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
        return cls(**values)

    def to_json(self) -> Bookmark:
        """Return the fields that differ from their defaults."""
        values = {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def matches_start(self, file: LogFile) -> bool:
        """Return whether `file` begins as this position's file did."""
        if not self.opening or not file.head:
            return False
        return opening_of(file.head if self.passed else file.head[: self.opening[0]]) == self.opening

    def matches_ends(self, file: LogFile) -> bool:
        """Return whether `file` holds the bytes that were read, checking only their two ends."""
        if self.opening and not self.matches_start(file):
            return False
        with suppress(DecompressionError):
            return zlib.crc32(b"".join(ends_of(file, self.offset))) == self.ends
        return False

    def matches_all(self, file: LogFile) -> bool:
        """Return whether `file` holds the bytes that were read, checking all of them."""
        return self.matches_ends(file) and self.after(file, self.offset).checksum == self.checksum
