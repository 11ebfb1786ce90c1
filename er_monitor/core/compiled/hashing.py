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
    value = value * ODD_CONSTANT
    return value ^ (value >> HALF)


@helper
def tag_of(value: np.uint64) -> np.uint64:
    return (stir(value) * ODD_CONSTANT) >> HALF


@helper
def home(slots: Array, tag: np.uint64) -> int:
    return wide((tag * np.uint64(len(slots))) >> HALF)


@helper
def following(slots: Array, at: int) -> int:
    return wide(at + 1 if at + 1 < len(slots) else 0)


@helper
def entry_in(slot: np.uint64) -> int:
    """The index that a slot holds, or -1 if it is free."""
    return wide(slot & LOW_HALF) - 1


@helper
def slot_for(tag: np.uint64, entry: int) -> np.uint64:
    return (tag << HALF) | np.uint64(entry + 1)


@kernel
def rehash(old: Array, new: Array) -> None:
    for slot in old:
        if slot:
            at = home(new, slot >> HALF)
            while new[at]:
                at = following(new, at)
            new[at] = slot
