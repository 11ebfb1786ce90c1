"""The engine's main loop: apply events to the state, in order."""

from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled.cluster_evidence import decision_changed, touch
from er_monitor.core.compiled.gold_overlap import count_gold_record
from er_monitor.core.compiled.hashing import HALF, entry_in, home_slot, prefetch_slots
from er_monitor.core.compiled.jit import as_int64, by_reference, helper, kernel, outlined_helper, prefetch
from er_monitor.core.compiled.pair_table import add_to_lists, other_end, pair_between, pair_tag, set_next
from er_monitor.core.compiled.rule_evaluation import review
from er_monitor.core.compiled.size_norms import resize
from er_monitor.core.compiled.state import (
    DELETED,
    LABEL,
    LIVE,
    MERGED,
    NEW_LEFT,
    NEW_PAIR,
    NO_NEW_SCORE,
    NONE,
    UNLISTED,
    UNSEEN,
    State,
)
from er_monitor.core.compiled.union_find import merge, split_if_disconnected
from er_monitor.core.compiled.value_counts import count_values, forget_values, has_limits, set_values
from er_monitor.model import ASSIGNMENT, DECISION, DELETE, Array

AHEAD = 8  # how many events ahead memory is prefetched


class EventRows(NamedTuple):
    """Events ready for the kernels: ids are replaced by record numbers, and each decision is accepted or not.

    Each array has one item for each event, unless its comment says otherwise.
    """

    kind: Array  # uint8
    left: Array  # int32
    right: Array  # int32, NONE where the event has one record
    accepted: Array  # bool
    score: Array  # float64
    time: Array = np.zeros(0)  # float64, or empty
    matched: Array = np.zeros(0, bool)  # whether `match` gave the decision; or empty
    values: Array = np.zeros(0, np.int32)  # by event, side and column, for `set_values`; or empty
    outcome: Array = np.zeros(0, np.uint8)  # the kernel writes what each event did here, in bits; or empty


@kernel
def init_records(state: State, rows: int) -> None:
    """Extend the record table to `rows` rows. Each new record is unseen, and alone in its own cluster."""
    for record in range(state.totals[0].rows, rows):
        row = state.records[record]
        row.cluster = row.next = row.previous = state.clusters[record].member = record
        row.first_pair = row.entity = row.assignment = NONE
    state.totals[0].rows = rows


@helper
def _set_status(state: State, record: int, status: int) -> None:
    """Change a record's status, and the totals. A record whose status changes must be alone in its cluster."""
    row = state.records[record]
    if row.status != status:
        change = int(status == LIVE) - int(row.status == LIVE)
        recount = row.entity >= 0 and not (row.status == UNSEEN and status == LIVE and state.totals[0].count_unseen)
        if recount:
            count_gold_record(state, record, as_int64(-1))
        state.totals[0].records += change
        state.totals[0].deleted += int(status == DELETED) - int(row.status == DELETED)
        row.status = status
        resize(state, as_int64(row.cluster), as_int64(status == LIVE), as_int64(0))
        if recount:
            count_gold_record(state, record, as_int64(1))
        elif row.entity >= 0:  # it was counted as a cluster of one already
            state.totals[0].gold_unseen -= 1
        if change and has_limits(state.limits):
            count_values(state.limits, record, as_int64(row.cluster), as_int64(change))


@helper
def _write_decision(state: State, pair: int, since: int) -> bool:
    """Store a pair's decision, update the counts, and return whether a link was removed.

    `since` is as in PAIR_ROW. For a link, the two ends must be in one cluster already.
    """
    row = state.pairs[pair]
    links, rejections = as_int64(since > 0) - as_int64(row.since > 0), as_int64(since < 0) - as_int64(row.since < 0)
    if links or since <= 0:
        row.since = since
    left, right = state.records[row.left], state.records[row.right]
    if left.cluster == right.cluster and (links or rejections):
        cluster = state.clusters[left.cluster]
        state.totals[0].links += links
        left.links += links
        right.links += links
        if right.status == LABEL:
            left.assignment = pair if links > 0 else NONE
        else:
            resize(state, as_int64(left.cluster), as_int64(cluster.records), cluster.links + links)
        if cluster.slot:
            decision_changed(state, pair, links, rejections)
        touch(state, as_int64(left.cluster))
    return links < 0


@outlined_helper
def _remove(state: State, pair: int) -> None:
    """Remove a pair's decision. The pair stays in its ends' lists until `unlist_removed` takes it out."""
    row = state.pairs[pair]
    if row.since:
        state.totals[0].gone_pairs += 1
        state.records[row.left].has_removed = state.records[row.right].has_removed = 1
        if _write_decision(state, pair, as_int64(0)):
            split_if_disconnected(state, as_int64(row.left), as_int64(row.right))


@helper
def _remove_all(state: State, record: int) -> None:
    """Remove every pair of a record."""
    row = state.records[record]
    while row.first_pair != NONE:
        pair = as_int64(row.first_pair)
        row.first_pair = other_end(state, pair, record)[1]
        set_next(state.pairs, pair, record, as_int64(UNLISTED))
        _remove(state, pair)


@helper
def _decide(state: State, rows: EventRows, at: int) -> int:
    """Apply a decision or an assignment, and return its outcome. An assignment is a link to a label of size 0."""
    records, totals = state.records, state.totals[0]
    left, right, known_pairs = as_int64(rows.left[at]), as_int64(rows.right[at]), totals.pairs
    pair = pair_between(state, left, right)
    linked = rows.accepted[at]
    if rows.kind[at] == ASSIGNMENT:
        linked = True
        if records[left].assignment not in (NONE, pair):
            _remove(state, as_int64(records[left].assignment))
    row = state.pairs[pair]
    if len(state.pair_times) and row.since <= 0:
        state.pair_times[pair] = rows.time[at] if len(rows.time) else 0.0
    if len(state.pair_matched):
        state.pair_matched[pair] = rows.matched[at] if len(rows.matched) else False
    outcome = as_int64(NEW_PAIR)
    if row.since:
        outcome = as_int64(NO_NEW_SCORE if row.score == rows.score[at] or (row.since > 0 and not linked) else 0)
    row.score = rows.score[at]
    if linked and records[left].cluster != records[right].cluster:
        outcome |= MERGED * (state.clusters[records[right].cluster].records > 0)
        merge(state, left, right)
    if not row.since:  # only now, or the merge could take it out of the lists again
        totals.gone_pairs -= pair < known_pairs
        add_to_lists(state, pair)
    if _write_decision(state, pair, totals.position if linked else -totals.position):
        split_if_disconnected(state, left, right)
    return outcome


@helper
def _prefetch_ahead(state: State, rows: EventRows, at: int) -> None:
    """Start loading the memory that the next few events will need."""
    records = state.records
    left, right = as_int64(rows.left[at + 2 * AHEAD]), as_int64(rows.right[at + 2 * AHEAD])
    prefetch(records, left)
    prefetch(records, right)
    prefetch_slots(state.pair_slots, pair_tag(left, right))
    ends = as_int64(rows.left[at + AHEAD]), as_int64(max(rows.right[at + AHEAD], 0))
    tag = pair_tag(ends[0], ends[1])
    slot = state.pair_slots[home_slot(state.pair_slots, tag)]
    if slot >> HALF == tag:
        prefetch(state.pairs, entry_in(slot))
    for soon in ends:
        if rows.accepted[at + AHEAD] or records[soon].status != LIVE:
            prefetch(state.clusters, records[soon].cluster)
            prefetch(records, records[soon].next)
            if records[soon].entity >= 0:
                prefetch(state.overlap.entities, records[soon].entity)


@kernel
def apply(state: State, rows: EventRows, start: int, stop: int) -> int:
    """Apply `rows[start:stop]`, pausing after any event that may change an alert.

    Clusters that Python queued in `state.touched` are evaluated first, even if there are no rows.

    Returns:
        The index of the next row to apply. It is `stop` unless the kernel paused.
    """
    state, rows = by_reference(state), by_reference(rows)
    totals, columns = state.totals[0], len(state.limits.most)
    totals.paused = 0
    totals.split_from = totals.merged_from = NONE
    for at in range(start, stop + 1):
        if totals.touched or (totals.norms_stale and totals.tracked):
            review(state)
            if totals.paused:
                return at
            totals.split_from = NONE
        if at == stop:
            break
        if at + 2 * AHEAD < len(rows.kind):
            _prefetch_ahead(state, rows, at)
        totals.position += 1
        kind, left, right = rows.kind[at], as_int64(rows.left[at]), as_int64(rows.right[at])
        paired = kind in (DECISION, ASSIGNMENT)
        outcome = as_int64(0)
        if kind == DELETE:
            _remove_all(state, left)
        for side in range(1 + paired):
            record = right if side else left
            status = DELETED if kind == DELETE else LABEL if side and kind == ASSIGNMENT else LIVE
            outcome |= (NEW_LEFT << side) * (status == LIVE and state.records[record].status != LIVE)
            _set_status(state, record, as_int64(status))
            if status == DELETED:
                forget_values(state.limits, record)
            elif status == LIVE and len(rows.values):
                cluster = as_int64(state.records[record].cluster)
                set_values(state.limits, record, cluster, rows.values, (2 * at + side) * columns)
                touch(state, cluster)
        if paired:
            outcome |= _decide(state, rows, at)
        if len(rows.outcome):
            rows.outcome[at] = outcome
    return stop
