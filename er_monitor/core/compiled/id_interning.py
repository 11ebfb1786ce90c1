"""Intern ids: give each distinct id a number, in order of first appearance."""

from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled.hashing import (
    HALF,
    entry_in,
    home_slot,
    mix_bits,
    next_slot,
    prefetch_slots,
    slot_for,
    tag_of,
)
from er_monitor.core.compiled.jit import as_int64, helper, kernel, prefetch, word_at
from er_monitor.model import Array

# A look-up waits on memory three times: slot, offset, text. Each is requested this many ids ahead.
AHEAD = 16


class Names(NamedTuple):
    """A hash table of ids. Id number n is the UTF-8 text `text[offsets[n]:offsets[n + 1]]`."""

    slots: Array  # uint64
    offsets: Array  # int64
    text: Array  # uint8


@helper
def _tag(text: Array, start: int, end: int) -> np.uint64:
    value = np.uint64(end - start)
    if end - start < 8:
        for at in range(start, end):
            value = (value << np.uint64(8)) | np.uint64(text[at])
        return tag_of(value)
    for at in range(start, end - 8, 8):
        value = mix_bits(mix_bits(value) ^ word_at(text, at))
    return tag_of(mix_bits(value) ^ word_at(text, end - 8))


@helper
def _id_equals(names: Names, number: int, text: Array, start: int, end: int) -> bool:
    """Whether id `number` is spelled `text[start:end]`."""
    shift = names.offsets[number] - start
    if names.offsets[number + 1] != end + shift:
        return False
    if end - start < 8:
        difference = 0
        for at in range(start, end):
            difference |= names.text[at + shift] ^ text[at]
        return difference == 0
    for at in range(start, end - 8, 8):
        if word_at(names.text, at + shift) != word_at(text, at):
            return False
    return word_at(names.text, end - 8 + shift) == word_at(text, end - 8)


@helper
def _first_with_tag(slots: Array, tag: np.uint64) -> int:
    """Return the number of the first id that has this hash, which is nearly always the id sought; or -1."""
    at = home_slot(slots, tag)
    while slots[at] and slots[at] >> HALF != tag:
        at = next_slot(slots, at)
    return entry_in(slots[at])


@kernel
def intern(
    names: Names,
    count: int,
    offsets: Array,
    text: Array,
    order: Array,
    tags: Array,
    numbers: Array,
    add: bool,
) -> int:
    """Look up the number of each id in an Arrow string column, optionally adding new ids.

    Args:
        names: The table. If `add` is set, it must have space for every id to be new.
        count: How many ids the table holds.
        offsets: int32 (n + 1,) offsets of the column.
        text: uint8 data of the column.
        order: int32 (n,) rows, in the order in which to visit them.
        tags: uint64 (n,) scratch space.
        numbers: int32 (n,) output. An empty id gets -1, and so does an unknown one unless `add` is set.
        add: Whether to add unknown ids.

    Returns:
        How many ids the table now holds.
    """
    slots, total = names.slots, len(order)
    for step in range(total):
        tags[step] = _tag(text, offsets[order[step]], offsets[order[step] + 1])
    for step in range(total):
        if step + AHEAD < total:
            prefetch_slots(slots, tags[step + AHEAD])
        numbers[order[step]] = _first_with_tag(slots, tags[step])
    for step in range(total):
        if step + 2 * AHEAD < total:
            prefetch(names.offsets, numbers[order[step + 2 * AHEAD]])
            likely = numbers[order[step + AHEAD]]
            if likely < 0:
                prefetch_slots(slots, tags[step + AHEAD])
            else:
                prefetch(names.text, names.offsets[likely])
                prefetch(names.text, names.offsets[likely + 1] - 1)
        row, tag = order[step], tags[step]
        start, end = offsets[row], offsets[row + 1]
        if numbers[row] >= 0 and _id_equals(names, as_int64(numbers[row]), text, start, end):
            continue
        at = home_slot(slots, tag)
        while slots[at] and not (slots[at] >> HALF == tag and _id_equals(names, entry_in(slots[at]), text, start, end)):
            at = next_slot(slots, at)
        if add and not slots[at] and end > start:
            first = names.offsets[count]
            for index in range(end - start):
                names.text[first + index] = text[start + index]
            names.offsets[count + 1] = first + end - start
            slots[at] = slot_for(tag, count)
            count += 1
        numbers[row] = entry_in(slots[at])
    return count
