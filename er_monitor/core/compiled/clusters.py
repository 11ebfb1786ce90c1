"""Union-find that can unmerge.

Each record names its cluster outright, so a find is one read. A merge relabels the smaller side.
When a link goes, two searches set out from its ends in step: if one runs out before they meet, what
it found is a cluster of its own. Either way the cost follows the smaller side.
"""

from er_monitor.core.compiled.census import resize
from er_monitor.core.compiled.evidence import cross_border, touch, untrack
from er_monitor.core.compiled.jit import helper, rare_helper, wide
from er_monitor.core.compiled.overlap import count, is_labelled
from er_monitor.core.compiled.pairs import across, tidy
from er_monitor.core.compiled.state import LIVE, NONE, State
from er_monitor.core.compiled.value_counts import tally_values
from er_monitor.model import Array

# While a search runs, the records it has reached carry its mark in place of their cluster.
FROM_LEFT, FROM_RIGHT = -2, -3


@helper
def _move(state: State, record: int, origin: int, target: int) -> None:
    row = state.records[record]
    row.cluster = target
    if len(state.limits.most) and row.status == LIVE:
        tally_values(state.limits, record, origin, wide(-1))
        tally_values(state.limits, record, target, wide(1))
    if is_labelled(state, record):
        count(state, origin, wide(row.entity), wide(-1))
        count(state, target, wide(row.entity), wide(1))


@helper
def _splice(state: State, one: int, other: int) -> None:
    """Join the rings of two records into one."""
    records = state.records
    after_one, after_other = records[one].next, records[other].next
    records[one].next, records[after_other].previous = after_other, one
    records[other].next, records[after_one].previous = after_one, other


@helper
def merge(state: State, left: int, right: int) -> None:
    """Make one cluster of those of two records, which are apart."""
    records, clusters, totals = state.records, state.clusters, state.totals[0]
    if clusters[records[left].cluster].records < clusters[records[right].cluster].records:
        left, right = right, left
    kept, gone = wide(records[left].cluster), wide(records[right].cluster)
    large, small = clusters[kept], clusters[gone]
    if small.slot:
        if state.tracked[small.slot].told:
            totals.merged_from, totals.merged_into, totals.wake = gone, kept, 1
        untrack(state, gone)
    record = right
    while records[record].cluster == gone:
        _move(state, record, gone, kept)
        if large.slot:
            cross_border(state, record, kept, wide(1))
        record = wide(records[record].next)
    _splice(state, left, right)
    resize(state, kept, large.records + small.records, large.links + small.links)
    resize(state, gone, wide(0), wide(0))
    small.member, totals.unused_cluster = totals.unused_cluster, gone


@helper
def _step(state: State, search: tuple[int, int, int], way: int, mark: int) -> tuple[tuple[int, int, int], bool]:
    """Follow one more pair, and say whether that met the other search.

    A search is (the place in the queue of the record it is at, the place of the last it found, the next
    pair to follow). The two searches fill the queue from opposite ends, each its own `way`.
    """
    at, last, pair = search
    if pair == NONE:
        at += way
        return (at, last, wide(state.records[state.queue[at]].first_pair)), False
    other, next_pair = across(state, pair, wide(state.queue[at]))
    if state.pairs[pair].since > 0 and state.records[other].cluster != mark:
        if state.records[other].cluster < 0:
            return search, True
        state.records[other].cluster = mark
        last += way
        state.queue[last] = other
    return (at, last, next_pair), False


@rare_helper
def split_if_parted(state: State, left: int, right: int) -> None:
    """The link between two records has gone: split their cluster unless another path joins them."""
    records, queue, end = state.records, state.queue, len(state.queue) - 1
    cluster = wide(records[left].cluster)
    queue[0], records[left].cluster = left, FROM_LEFT
    queue[end], records[right].cluster = right, FROM_RIGHT
    one = (wide(0), wide(0), wide(records[left].first_pair))
    two = (end, end, wide(records[right].first_pair))
    found = queue[:0]
    if not records[left].links or not records[right].links:
        found = queue[end:] if records[left].links else queue[:1]
    met = False
    while not met and not len(found):
        if one[2] == NONE and one[0] == one[1]:
            found = queue[: one[1] + 1]
        elif two[2] == NONE and two[0] == two[1]:
            found = queue[two[1] :]
        else:
            one, met = _step(state, one, wide(1), wide(FROM_LEFT))
            if not met:
                two, met = _step(state, two, wide(-1), wide(FROM_RIGHT))
    for record in queue[: one[1] + 1]:
        records[record].cluster = cluster
    for record in queue[two[1] :]:
        records[record].cluster = cluster
    if len(found):
        _split_off(state, cluster, found, right if found[0] == left else left)


@helper
def _split_off(state: State, cluster: int, members: Array, staying: int) -> None:
    records, totals = state.records, state.totals[0]
    new = totals.unused_cluster
    rest, piece = state.clusters[cluster], state.clusters[new]
    if rest.slot and state.tracked[rest.slot].told:
        totals.split_from = cluster
    totals.unused_cluster = piece.member
    piece.member, rest.member = members[0], staying
    moved = link_ends = 0
    for member in members:
        row = records[member]
        records[row.previous].next, records[row.next].previous = row.next, row.previous
        row.next = row.previous = member
        _splice(state, wide(members[0]), wide(member))
        if row.littered:
            tidy(records, state.pairs, wide(member))
        if rest.slot:
            cross_border(state, wide(member), cluster, wide(-1))
        _move(state, wide(member), cluster, new)
        if row.status == LIVE:
            moved += 1
            link_ends += row.links - (row.assignment != NONE)
    resize(state, new, moved, link_ends // 2)
    resize(state, cluster, rest.records - moved, rest.links - link_ends // 2)
    touch(state, new)
