"""The latest verdict on every pair ever compared, found by its two ends or listed from either."""

import numpy as np

from er_monitor.core.compiled.hashing import HALF, entry_in, following, home, slot_for, tag_of
from er_monitor.core.compiled.jit import helper, rare_helper, wide
from er_monitor.core.compiled.state import NONE, UNLISTED, State
from er_monitor.model import Array


@helper
def pair_tag(left: int, right: int) -> np.uint64:
    """The hash of an unordered pair."""
    return tag_of((np.uint64(min(left, right)) << HALF) | np.uint64(max(left, right)))


@helper
def pair_between(state: State, left: int, right: int) -> int:
    """The row of this unordered pair. A new row starts with no verdict, and in no list."""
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
    row.left, row.right = left, right
    row.next_of_left = row.next_of_right = UNLISTED
    return pair


@helper
def across(state: State, pair: int, record: int) -> tuple[int, int]:
    """Seen from one end of a pair: the other end, and the next pair in this end's list."""
    row = state.pairs[pair]
    if row.left == record:
        return wide(row.right), wide(row.next_of_left)
    return wide(row.left), wide(row.next_of_right)


@helper
def enlist(state: State, pair: int) -> None:
    """Put a pair that is new, or back again, at the head of each list that lacks it."""
    row = state.pairs[pair]
    left, right = state.records[row.left], state.records[row.right]
    if row.next_of_left == UNLISTED:
        row.next_of_left, left.first_pair = left.first_pair, pair
    if row.next_of_right == UNLISTED:
        row.next_of_right, right.first_pair = right.first_pair, pair


@helper
def set_next(pairs: Array, pair: int, record: int, after: int) -> None:
    """Say what comes after a pair in the list of one of its ends."""
    if pairs[pair].left == record:
        pairs[pair].next_of_left = after
    else:
        pairs[pair].next_of_right = after


@rare_helper
def tidy(records: Array, pairs: Array, record: int) -> None:
    """Take the pairs that are gone out of a record's list, so that no later walk pays for them."""
    kept, pair = wide(NONE), wide(records[record].first_pair)
    while pair != NONE:
        row = pairs[pair]
        after = wide(row.next_of_left if row.left == record else row.next_of_right)
        if row.since:
            kept = pair
        else:
            set_next(pairs, pair, record, wide(UNLISTED))
            if kept == NONE:
                records[record].first_pair = after
            else:
                set_next(pairs, kept, record, after)
        pair = after
    records[record].littered = 0
