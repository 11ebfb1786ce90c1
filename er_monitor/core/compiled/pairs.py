"""The latest verdict on every pair ever compared, found by its two ends or listed from either."""

import numpy as np

from er_monitor.core.compiled.hashing import HALF, entry_in, following, home, slot_for, tag_of
from er_monitor.core.compiled.jit import helper, wide
from er_monitor.core.compiled.state import State


@helper
def pair_tag(left: int, right: int) -> np.uint64:
    return tag_of((np.uint64(min(left, right)) << HALF) | np.uint64(max(left, right)))


@helper
def pair_between(state: State, left: int, right: int) -> int:
    """The row of this unordered pair. A new row starts with no verdict."""
    slots, tag = state.pair_slots, pair_tag(left, right)
    at = home(slots, tag)
    while slots[at]:
        if slots[at] >> HALF == tag:
            row = state.pairs[entry_in(slots[at])]
            if min(row.left, row.right) == min(left, right) and max(row.left, row.right) == max(left, right):
                return entry_in(slots[at])
        at = following(slots, at)
    pair = state.totals[0].pairs
    state.totals[0].pairs += 1
    slots[at] = slot_for(tag, pair)
    row = state.pairs[pair]
    row.left, row.next_of_left = left, state.records[left].first_pair
    row.right, row.next_of_right = right, state.records[right].first_pair
    state.records[left].first_pair = state.records[right].first_pair = pair
    return pair


@helper
def across(state: State, pair: int, record: int) -> tuple[int, int]:
    """Seen from one end of a pair: the other end, and the next pair in this end's list."""
    row = state.pairs[pair]
    if row.left == record:
        return wide(row.right), wide(row.next_of_left)
    return wide(row.left), wide(row.next_of_right)
