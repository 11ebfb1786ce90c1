"""One file in a followed folder, and the checksums of its content."""

import zlib
from collections.abc import Collection, Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath

from er_monitor.inputs.sources.follow.rotated_files import (
    HEAD_BYTES,
    READ_BYTES,
    DecompressionError,
    decompressed,
    decompressing,
    is_compressed,
)
from er_monitor.inputs.sources.object_stores import Location
from er_monitor.inputs.sources.part_listing import parts_of, pure_path

Checksum = tuple[int, int]  # a number of bytes from the start of the content, and their CRC-32


def plain_name(key: str) -> str:
    """Return a part's file name without its folder and without a suffix of compression."""
    name = PurePath(key)
    return name.stem if is_compressed(name) else name.name


@dataclass(frozen=True)
class PartFile:
    """A part as one listing shows it. Its content is its bytes after any decompression.

    Attributes:
        key: Its path relative to the folder.
        size: The number of bytes stored.
        changed: Its modification time, in nanoseconds since the epoch.
    """

    key: str
    path: Location = field(compare=False)
    size: int
    changed: int

    @cached_property
    def is_compressed(self) -> bool:
        return is_compressed(PurePath(self.key))

    @cached_property
    def head(self) -> bytes:
        """The first `HEAD_BYTES` of the content, or nothing if they cannot be decompressed."""
        with suppress(DecompressionError), closing(self._blocks(self.is_compressed, HEAD_BYTES)) as blocks:
            return next(blocks, b"")
        return b""

    def may_be_copy_of(self, other: "PartFile") -> bool:
        """Return whether this part starts as another does. An object in a store is never partly there."""
        return (isinstance(self.path, Path) or self.size == other.size) and other.head.startswith(self.head)

    def checksums(self, sizes: Collection[int] = (), raw: bool = False) -> list[Checksum]:
        """Return the checksums of the content's first `sizes` bytes, as far as it has them, and last that of all of it.

        With `raw`, they are of the stored bytes instead. Raises `DecompressionError` for a damaged or unfinished file.
        """
        wanted = sorted(set(sizes), reverse=True)
        found = []
        offset = checksum = 0
        for block in self._blocks(self.is_compressed and not raw, READ_BYTES):
            start = offset
            while offset < start + len(block):
                end = min([*wanted[-1:], start + len(block)])
                checksum = zlib.crc32(block[offset - start : end - start], checksum)
                offset = end
                if wanted and offset == wanted[-1]:
                    found.append((wanted.pop(), checksum))
        return [*found, (offset, checksum)]

    def ends_a_line(self, offset: int) -> bool:
        """Return whether the stored bytes before `offset` end with a line break, in any Unicode encoding."""
        with self.path.open("rb") as file:
            file.seek(max(0, offset - 4))
            return file.read(min(4, offset)).rstrip(b"\0")[-1:] in b"\r\n"

    def _blocks(self, decompress: bool, size: int) -> Generator[bytes, None, None]:
        with self.path.open("rb") as file:
            if decompress:
                with decompressing(self.path):
                    stream = decompressed(file, PurePath(self.key))
                    yield from iter(lambda: stream.read(size), b"")
            else:
                yield from (file.read(min(size, self.size - start)) for start in range(0, self.size, size))


def list_parts(path: Location) -> dict[str, PartFile]:
    """List a folder's parts by key, in natural order. A file is its own only part."""
    path.stat()
    if (root := path if path.is_dir() else path.parent) is path:
        next(root.iterdir(), None)  # `parts_of` would take a folder that may not be read for an empty one
    parts = {}
    for part in parts_of(path):
        with suppress(FileNotFoundError):
            status = part.stat()
            key = str(pure_path(part).relative_to(pure_path(root)))
            parts[key] = PartFile(key, part, status.st_size, status.st_mtime_ns)
    return parts
