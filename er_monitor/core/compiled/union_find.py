"""A union-find that also supports splitting.

Each record stores its cluster number, so a find is one read. A merge relabels the smaller cluster. When a link is
removed, two breadth-first searches start from its ends and advance in turn. If one is exhausted before they meet, the
records that it reached form a new cluster. The cost of a merge or a split is proportional to the smaller side.
"""

from er_monitor.core.compiled.cluster_evidence import move_evidence, touch, untrack
from er_monitor.core.compiled.gold_overlap import count, is_labelled
from er_monitor.core.compiled.jit import as_int64, helper, outlined_helper
from er_monitor.core.compiled.pair_table import other_end, unlist_removed
from er_monitor.core.compiled.size_norms import resize
from er_monitor.core.compiled.state import LIVE, NONE, State
from er_monitor.core.compiled.value_counts import count_values, has_limits
from er_monitor.model import Array

# While a search runs, the records it has reached carry its mark in place of their cluster.
FROM_LEFT, FROM_RIGHT = -2, -3


@helper
def _move(state: State, record: int, origin: int, target: int) -> None:
    """Move one record between clusters, with its field values and its gold label."""
    row = state.records[record]
    row.cluster = target
    if has_limits(state.limits) and row.status == LIVE:
        count_values(state.limits, record, origin, as_int64(-1))
        count_values(state.limits, record, target, as_int64(1))
    if is_labelled(state, record):
        count(state, origin, as_int64(row.entity), as_int64(-1))
        count(state, target, as_int64(row.entity), as_int64(1))


@helper
def _splice(state: State, one: int, other: int) -> None:
    """Join the circular member lists of two records."""
    records = state.records
    after_one, after_other = records[one].next, records[other].next
    records[one].next, records[after_other].previous = after_other, one
    records[other].next, records[after_one].previous = after_one, other


@helper
def merge(state: State, left: int, right: int) -> None:
    """Merge the clusters of two records, which must be in different clusters."""
    records, clusters, totals = state.records, state.clusters, state.totals[0]
    if clusters[records[left].cluster].records < clusters[records[right].cluster].records:
        left, right = right, left
    kept, gone = as_int64(records[left].cluster), as_int64(records[right].cluster)
    large, small = clusters[kept], clusters[gone]
    if small.slot:
        if state.tracked[small.slot].alert_rules:
            totals.merged_from, totals.merged_into, totals.paused = gone, kept, 1
        untrack(state, gone)
    record = right
    while records[record].cluster == gone:
        _move(state, record, gone, kept)
        if large.slot:
            move_evidence(state, record, kept, as_int64(1))
        record = as_int64(records[record].next)
    _splice(state, left, right)
    resize(state, kept, large.records + small.records, large.links + small.links)
    resize(state, gone, as_int64(0), as_int64(0))
    small.member, totals.unused_cluster = totals.unused_cluster, gone


@helper
def _step(state: State, search: tuple[int, int, int], direction: int, mark: int) -> tuple[tuple[int, int, int], bool]:
    """Advance a search by one pair. Return the search, and whether it met the other search.

    A search is (queue index of its current record, queue index of the last record found, next pair to follow). The two
    searches fill the queue from opposite ends, so `direction` is 1 or -1.
    """
    at, last, pair = search
    if pair == NONE:
        at += direction
        return (at, last, as_int64(state.records[state.queue[at]].first_pair)), False
    other, next_pair = other_end(state, pair, as_int64(state.queue[at]))
    if state.pairs[pair].since > 0 and state.records[other].cluster != mark:
        if state.records[other].cluster < 0:
            return search, True
        state.records[other].cluster = mark
        last += direction
        state.queue[last] = other
    return (at, last, next_pair), False


@outlined_helper
def split_if_disconnected(state: State, left: int, right: int) -> None:
    """After the link between two records is removed, split their cluster unless another path joins them."""
    records, queue, end = state.records, state.queue, len(state.queue) - 1
    cluster = as_int64(records[left].cluster)
    queue[0], records[left].cluster = left, FROM_LEFT
    queue[end], records[right].cluster = right, FROM_RIGHT
    one = (as_int64(0), as_int64(0), as_int64(records[left].first_pair))
    two = (end, end, as_int64(records[right].first_pair))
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
            one, met = _step(state, one, as_int64(1), as_int64(FROM_LEFT))
            if not met:
                two, met = _step(state, two, as_int64(-1), as_int64(FROM_RIGHT))
    for record in queue[: one[1] + 1]:
        records[record].cluster = cluster
    for record in queue[two[1] :]:
        records[record].cluster = cluster
    if len(found):
        _split_off(state, cluster, found, right if found[0] == left else left)


@helper
def _split_off(state: State, cluster: int, members: Array, staying: int) -> None:
    """Move `members` into a new cluster. `staying` is any record that stays behind."""
    records, totals = state.records, state.totals[0]
    new = totals.unused_cluster
    rest, piece = state.clusters[cluster], state.clusters[new]
    if rest.slot and state.tracked[rest.slot].alert_rules:
        totals.split_from = cluster
        totals.size_before_split = state.tracked[rest.slot].records
        totals.paused |= totals.size_before_split > state.tracked[rest.slot].known_peak  # so that the peak is noted
    totals.unused_cluster = piece.member
    piece.member, rest.member = members[0], staying
    moved = link_ends = as_int64(0)
    for member in members:
        row = records[member]
        records[row.previous].next, records[row.next].previous = row.next, row.previous
        row.next = row.previous = member
        _splice(state, as_int64(members[0]), as_int64(member))
        if row.has_removed:
            unlist_removed(records, state.pairs, as_int64(member))
        if rest.slot:
            move_evidence(state, as_int64(member), cluster, as_int64(-1))
        _move(state, as_int64(member), cluster, new)
        if row.status == LIVE:
            moved += 1
            link_ends += row.links - (row.assignment != NONE)
    resize(state, new, moved, link_ends // 2)
    resize(state, cluster, rest.records - moved, rest.links - link_ends // 2)
    touch(state, new)
