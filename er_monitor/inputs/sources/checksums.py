"""Sizes, modification times and checksums of inputs, which tell one version of an input from another."""

import hashlib
from typing import Any

from er_monitor.inputs.sources.delta import DeltaVersion, is_delta
from er_monitor.inputs.sources.object_stores import StorePath, locate, prefetch
from er_monitor.inputs.sources.part_listing import DELTA_LOG, parts_of
from er_monitor.inputs.sources.sql.address import table_address

# A larger source is not downloaded a second time for its checksum.
MAX_CHECKSUM_DOWNLOAD_BYTES = 2**30


def file_stamps(source: Any) -> list[tuple[float, int]]:
    """Return the modification time and size of each file that changes when the input does."""
    if address := table_address(source):
        from er_monitor.inputs.sources.sql.table import table_stamps

        return table_stamps(address)
    path = locate(source)
    statuses = [part.stat() for part in parts_of(path / DELTA_LOG if is_delta(path) else path)]
    return [(status.st_mtime, status.st_size) for status in statuses]


def size_of(source: Any) -> int:
    """Return the number of bytes to read, or 0 if it is unknown, as for a pipe or a Delta table."""
    if table_address(source):
        return 0
    path = locate(source)
    return 0 if is_delta(path) else sum(part.stat().st_size for part in parts_of(path) if part.is_file())


def checksum(source: Any) -> str:
    """Return the SHA-256 of a file or of a folder's concatenated parts, or a phrase that says why there is none."""
    if is_delta(path := locate(source)):
        return f"none: version {DeltaVersion.of(path).number} of a Delta table"
    parts, digest = parts_of(path), hashlib.sha256()
    if not all(part.is_file() for part in parts):
        return "none: it is not a finished file"
    if isinstance(path, StorePath) and sum(part.stat().st_size for part in parts) > MAX_CHECKSUM_DOWNLOAD_BYTES:
        digest.update(repr([(str(part), part.stat().st_size, part.stat().st_mtime_ns) for part in parts]).encode())
        return f"{digest.hexdigest()} (of the names, sizes and times of its objects)"
    for part in prefetch(parts):
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
