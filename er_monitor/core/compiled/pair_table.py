"""The pair table: the latest decision on every compared pair.

A pair is found through a hash of its two ends. Each record also heads a linked list of its pairs.
"""

import numpy as np

from er_monitor.core.compiled.hashing import HALF, entry_in, home_slot, next_slot, slot_for, tag_of
from er_monitor.core.compiled.jit import as_int64, helper, outlined_helper
from er_monitor.core.compiled.state import NONE, UNLISTED, State
from er_monitor.model import Array


@helper
def pair_tag(left: int, right: int) -> np.uint64:
    """Hash an unordered pair of record numbers."""
    return tag_of((np.uint64(min(left, right)) << HALF) | np.uint64(max(left, right)))


@helper
def pair_between(state: State, left: int, right: int) -> int:
    """Find or add the row of an unordered pair. A new row has no decision, and is in no list."""
    slots, tag = state.pair_slots, pair_tag(left, right)
    at = home_slot(slots, tag)
    while slots[at]:
        if slots[at] >> HALF == tag:
            row = state.pairs[entry_in(slots[at])]
            if min(row.left, row.right) == min(left, right) and max(row.left, row.right) == max(left, right):
                return entry_in(slots[at])
        at = next_slot(slots, at)
    pair = state.totals[0].pairs
    state.totals[0].pairs += 1
    slots[at] = slot_for(tag, pair)
    row = state.pairs[pair]
    row.left, row.right = left, right
    row.next_of_left = row.next_of_right = UNLISTED
    return pair


@helper
def other_end(state: State, pair: int, record: int) -> tuple[int, int]:
    """Given one end of a pair, return the other end, and the next pair in the given end's list."""
    row = state.pairs[pair]
    if row.left == record:
        return as_int64(row.right), as_int64(row.next_of_left)
    return as_int64(row.left), as_int64(row.next_of_right)


@helper
def add_to_lists(state: State, pair: int) -> None:
    """Put a pair at the head of the list of each end that does not list it yet."""
    row = state.pairs[pair]
    left, right = state.records[row.left], state.records[row.right]
    if row.next_of_left == UNLISTED:
        row.next_of_left, left.first_pair = left.first_pair, pair
    if row.next_of_right == UNLISTED:
        row.next_of_right, right.first_pair = right.first_pair, pair


@helper
def set_next(pairs: Array, pair: int, record: int, after: int) -> None:
    """Set the pair that follows `pair` in the list of `record`, which is one of its ends."""
    if pairs[pair].left == record:
        pairs[pair].next_of_left = after
    else:
        pairs[pair].next_of_right = after


@outlined_helper
def unlist_removed(records: Array, pairs: Array, record: int) -> None:
    """Take removed pairs out of a record's list, so that later scans do not visit them."""
    kept, pair = as_int64(NONE), as_int64(records[record].first_pair)
    while pair != NONE:
        row = pairs[pair]
        after = as_int64(row.next_of_left if row.left == record else row.next_of_right)
        if row.since:
            kept = pair
        else:
            set_next(pairs, pair, record, as_int64(UNLISTED))
            if kept == NONE:
                records[record].first_pair = after
            else:
                set_next(pairs, kept, record, after)
        pair = after
    records[record].has_removed = 0
