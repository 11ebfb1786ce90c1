"""Number ids in the order in which they first appear."""

from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled.hashing import HALF, entry_in, following, home, slot_for, stir, tag_of
from er_monitor.core.compiled.jit import helper, kernel, prefetch, word_at
from er_monitor.model import Array

# A look-up waits on memory three times: slot, offset, text. Each is requested this many ids ahead.
AHEAD = 8


class Names(NamedTuple):
    """Id number n is `text[offsets[n]:offsets[n + 1]]`."""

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
        value = stir(stir(value) ^ word_at(text, at))
    return tag_of(stir(value) ^ word_at(text, end - 8))


@helper
def _holds(names: Names, number: int, text: Array, start: int, end: int) -> bool:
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
    """Write the number of each id of an Arrow column to `numbers`, and return the new count of names.

    Ids are visited in `order`. An empty id is -1, and so is an unknown one unless `add` is set.
    `tags` is scratch space. `names` must have room for every id to be new.
    """
    slots, total = names.slots, len(order)
    for step in range(total):
        tags[step] = _tag(text, offsets[order[step]], offsets[order[step] + 1])
    for step in range(total):
        if step + 3 * AHEAD < total:
            prefetch(slots, home(slots, tags[step + 3 * AHEAD]))
            prefetch(names.offsets, entry_in(slots[home(slots, tags[step + 2 * AHEAD])]))
            likely = entry_in(slots[home(slots, tags[step + AHEAD])])
            prefetch(names.text, names.offsets[max(likely, 0)])
        row, tag = order[step], tags[step]
        start, end = offsets[row], offsets[row + 1]
        at = home(slots, tag)
        while slots[at] and not (slots[at] >> HALF == tag and _holds(names, entry_in(slots[at]), text, start, end)):
            at = following(slots, at)
        if add and not slots[at] and end > start:
            first = names.offsets[count]
            for index in range(end - start):
                names.text[first + index] = text[start + index]
            names.offsets[count + 1] = first + end - start
            slots[at] = slot_for(tag, count)
            count += 1
        numbers[row] = entry_in(slots[at])
    return count
