"""Open addressing with linear probing, shared by the tables of ids and of pairs.

A slot is one uint64: a 32-bit hash (the tag) above the entry's index plus one. Zero is a free slot.
The tag alone places an entry, so a table grows without its keys being read again.
"""

import numpy as np

from er_monitor.core.compiled.jit import as_int64, helper, kernel, outlined_helper, prefetch
from er_monitor.model import Array

HALF = np.uint64(32)
LOW_HALF = np.uint64(0xFFFFFFFF)
ODD_CONSTANT = np.uint64(0x9E3779B97F4A7C15)


@helper
def mix_bits(value: np.uint64) -> np.uint64:
    """Mix the bits of a 64-bit word."""
    value = value * ODD_CONSTANT
    return value ^ (value >> HALF)


@helper
def tag_of(value: np.uint64) -> np.uint64:
    """Return a 32-bit hash of a word."""
    return (mix_bits(value) * ODD_CONSTANT) >> HALF


@helper
def home_slot(slots: Array, tag: np.uint64) -> int:
    """Return the slot at which probing for a tag begins."""
    return as_int64((tag * np.uint64(len(slots))) >> HALF)


@helper
def prefetch_slots(slots: Array, tag: np.uint64) -> None:
    """Start loading the first slots that probing for a tag will read. They may lie in two cache lines."""
    at = home_slot(slots, tag)
    prefetch(slots, at)
    prefetch(slots, at + 4)


@helper
def next_slot(slots: Array, at: int) -> int:
    """Return the slot after `at`, wrapping at the end of the table."""
    return as_int64(at + 1 if at + 1 < len(slots) else 0)


@helper
def entry_in(slot: np.uint64) -> int:
    """Return the index that a slot holds, or -1 if it is free."""
    return as_int64(slot & LOW_HALF) - 1


@helper
def slot_for(tag: np.uint64, entry: int) -> np.uint64:
    """Pack a tag and an index into a slot's value."""
    return (tag << HALF) | np.uint64(entry + 1)


@kernel
def rehash(old: Array, new: Array) -> None:
    """Copy every entry into a larger, empty table."""
    for slot in old:
        if slot:
            at = home_slot(new, slot >> HALF)
            while new[at]:
                at = next_slot(new, at)
            new[at] = slot


@outlined_helper
def add_to_cell(table: Array, cluster: int, index: int, change: int) -> int:
    """Change the count under (cluster, index) in a table of CELL_ROW, and return it. A count of zero takes no slot."""
    key = (np.uint64(cluster) << HALF) | np.uint64(index)
    at = home_slot(table, tag_of(key))
    while table[at].count and table[at].key != key:
        at = next_slot(table, at)
    table[at].key = key
    table[at].count += change
    if table[at].count:
        return table[at].count
    # Close the gap, or entries that probed past this slot would be lost.
    later = next_slot(table, at)
    while table[later].count:
        wanted = home_slot(table, tag_of(table[later].key))
        if (wanted <= at or wanted > later) if at < later else (later < wanted <= at):
            table[at].key, table[at].count = table[later].key, table[later].count
            table[later].count = 0
            at = later
        later = next_slot(table, later)
    return 0
