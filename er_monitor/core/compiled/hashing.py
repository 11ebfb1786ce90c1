"""Open addressing with linear probing, shared by the tables of ids and of pairs.

A slot is one uint64: a 32-bit hash (the tag) above the entry's index plus one. Zero is a free slot.
The tag alone places an entry, so a table grows without its keys being read again.
"""

import numpy as np

from er_monitor.core.compiled.jit import helper, kernel, wide
from er_monitor.model import Array

HALF = np.uint64(32)
LOW_HALF = np.uint64(0xFFFFFFFF)
ODD_CONSTANT = np.uint64(0x9E3779B97F4A7C15)


@helper
def stir(value: np.uint64) -> np.uint64:
    """Spread every bit of a word over the others."""
    value = value * ODD_CONSTANT
    return value ^ (value >> HALF)


@helper
def tag_of(value: np.uint64) -> np.uint64:
    """A 32-bit hash of a word."""
    return (stir(value) * ODD_CONSTANT) >> HALF


@helper
def home(slots: Array, tag: np.uint64) -> int:
    """The slot at which the search for a tag begins."""
    return wide((tag * np.uint64(len(slots))) >> HALF)


@helper
def following(slots: Array, at: int) -> int:
    """The next slot, round the end of the table."""
    return wide(at + 1 if at + 1 < len(slots) else 0)


@helper
def entry_in(slot: np.uint64) -> int:
    """The index that a slot holds, or -1 if it is free."""
    return wide(slot & LOW_HALF) - 1


@helper
def slot_for(tag: np.uint64, entry: int) -> np.uint64:
    """What a slot holds for this entry."""
    return (tag << HALF) | np.uint64(entry + 1)


@kernel
def rehash(old: Array, new: Array) -> None:
    """Copy every entry into a larger, empty table."""
    for slot in old:
        if slot:
            at = home(new, slot >> HALF)
            while new[at]:
                at = following(new, at)
            new[at] = slot


@helper
def add_to_cell(table: Array, cluster: int, index: int, change: int) -> int:
    """Change the count under (cluster, index) in a table of CELL_ROW, and return it. A count of zero takes no slot."""
    key = (np.uint64(cluster) << HALF) | np.uint64(index)
    at = home(table, tag_of(key))
    while table[at].count and table[at].key != key:
        at = following(table, at)
    table[at].key = key
    table[at].count += change
    if table[at].count:
        return table[at].count
    # Close the gap, or entries that probed past this slot would be lost.
    later = following(table, at)
    while table[later].count:
        wanted = home(table, tag_of(table[later].key))
        if (wanted <= at or wanted > later) if at < later else (later < wanted <= at):
            table[at].key, table[at].count = table[later].key, table[later].count
            table[later].count = 0
            at = later
        later = following(table, later)
    return 0
