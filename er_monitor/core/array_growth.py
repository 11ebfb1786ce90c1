"""Grow the engine's arrays and hash tables. Spare capacity costs no physical memory until it is written."""

import numpy as np

from er_monitor.core.compiled.hashing import rehash
from er_monitor.errors import InputError
from er_monitor.model import Array

# Records and pairs are numbered with 32-bit integers.
MAX_ENTRIES = 2_000_000_000
MAX_LOAD = 0.7

# Copying is the main cost of growth, so a table grows by this large factor, if the system grants the address space.
GROWTH = 32
# A table that would grow past MANY_ROWS goes to LONG_TABLE rows at least, which spares a copy of millions of rows.
MANY_ROWS = 2**20
LONG_TABLE = 2**24
CACHE_LINE = 64


def _zeros(rows: int, dtype: np.dtype) -> Array:
    raw = np.zeros(rows * dtype.itemsize + CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :][: rows * dtype.itemsize].view(dtype)


def copied(table: Array) -> Array:
    """Return a copy of a table, aligned to a cache line."""
    other = _zeros(len(table), table.dtype)
    other.view(np.uint8)[:] = table.view(np.uint8)  # numpy would copy field by field
    return other


def with_capacity(table: Array, rows: int, used: int | None = None) -> Array:
    """Return the table if it has `rows` rows, or else a longer copy of its first `used` rows, padded with zeros."""
    if rows <= len(table):
        return table
    length = max(rows, GROWTH * len(table))
    try:
        longer = _zeros(max(length, LONG_TABLE) if length > MANY_ROWS else length, table.dtype)
    except MemoryError:
        longer = _zeros(max(rows, 2 * len(table)), table.dtype)
    content = table[:used].view(np.uint8)
    longer.view(np.uint8)[: len(content)] = content  # numpy would copy field by field
    return longer


def check_entries(entries: int) -> None:
    """Raise `InputError` if there would be more records, or more pairs, than 32-bit numbers allow."""
    if entries > MAX_ENTRIES:
        raise InputError(
            f"the engine holds at most {MAX_ENTRIES:,} distinct records, and as many distinct pairs; "
            "split the stream into parts that share no records, with a monitor for each"
        )


def with_slots(slots: Array, entries: int) -> Array:
    """Return the hash table if it can hold that many entries, or else a larger one with the same content."""
    check_entries(entries)
    if entries <= MAX_LOAD * len(slots):
        return slots
    larger = np.zeros(min(max(2 * entries, 2 * len(slots)), 2**32), np.uint64)
    rehash(slots, larger)
    return larger
