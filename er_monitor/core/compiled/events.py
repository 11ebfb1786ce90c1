"""Apply events to the state, in order."""

from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled.census import resize
from er_monitor.core.compiled.clusters import merge, split_if_parted
from er_monitor.core.compiled.evidence import touch, verdict_changed
from er_monitor.core.compiled.hashing import HALF, entry_in, home
from er_monitor.core.compiled.jit import helper, kernel, prefetch, rare_helper, wide
from er_monitor.core.compiled.overlap import enrol
from er_monitor.core.compiled.pairs import across, enlist, pair_between, pair_tag, set_next
from er_monitor.core.compiled.reference import by_reference
from er_monitor.core.compiled.state import DELETED, LABEL, LIVE, NONE, UNLISTED, UNSEEN, State
from er_monitor.core.compiled.upkeep import review
from er_monitor.core.compiled.value_counts import forget_values, give_values, tally_values
from er_monitor.model import ASSIGNMENT, DECISION, DELETE, Array

AHEAD = 8


class Rows(NamedTuple):
    """Events with their ids numbered and their verdicts settled."""

    kind: Array  # uint8
    left: Array  # int32
    right: Array  # int32, NONE where the event has one record
    accepted: Array  # bool
    score: Array  # float64
    time: Array = np.zeros(0)  # float64, or empty
    matched: Array = np.zeros(0, bool)  # whether `match` gave the verdict; or empty
    values: Array = np.zeros(0, np.int32)  # by event, side and column, for `give_values`; or empty


@kernel
def admit(state: State, rows: int) -> None:
    """Start each new row of the record table as unseen, alone in the cluster of its own number."""
    for record in range(state.totals[0].rows, rows):
        row = state.records[record]
        row.cluster = row.next = row.previous = state.clusters[record].member = record
        row.first_pair = row.entity = row.assignment = NONE
    state.totals[0].rows = rows


@helper
def _set_status(state: State, record: int, status: int) -> None:
    """The record is alone in its cluster whenever its status changes."""
    row = state.records[record]
    if row.status != status:
        change = int(status == LIVE) - int(row.status == LIVE)
        recount = row.entity >= 0 and not (row.status == UNSEEN and status == LIVE and state.totals[0].count_unseen)
        if recount:
            enrol(state, record, wide(-1))
        state.totals[0].records += change
        state.totals[0].deleted += int(status == DELETED) - int(row.status == DELETED)
        row.status = status
        resize(state, wide(row.cluster), wide(status == LIVE), wide(0))
        if recount:
            enrol(state, record, wide(1))
        elif row.entity >= 0:  # it was counted as a cluster of one already
            state.totals[0].gold_unseen -= 1
        if change and len(state.limits.most):
            tally_values(state.limits, record, wide(row.cluster), wide(change))


@helper
def _write_verdict(state: State, pair: int, since: int) -> bool:
    """Store a verdict and count it, and say whether it took a link away. The ends of a link share a cluster."""
    row = state.pairs[pair]
    links, rejections = wide(since > 0) - wide(row.since > 0), wide(since < 0) - wide(row.since < 0)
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
            resize(state, wide(left.cluster), wide(cluster.records), cluster.links + links)
        if cluster.slot:
            verdict_changed(state, pair, links, rejections)
        touch(state, wide(left.cluster))
    return links < 0


@rare_helper
def _remove(state: State, pair: int) -> None:
    """Leave no verdict on a pair. It stays in the lists of its ends until they are tidied."""
    row = state.pairs[pair]
    if row.since:
        state.totals[0].gone_pairs += 1
        state.records[row.left].littered = state.records[row.right].littered = 1
        if _write_verdict(state, pair, wide(0)):
            split_if_parted(state, wide(row.left), wide(row.right))


@helper
def _remove_all(state: State, record: int) -> None:
    row = state.records[record]
    while row.first_pair != NONE:
        pair = wide(row.first_pair)
        row.first_pair = across(state, pair, record)[1]
        set_next(state.pairs, pair, record, wide(UNLISTED))
        _remove(state, pair)


@helper
def _decide(state: State, rows: Rows, at: int) -> None:
    """Apply a decision, or an assignment: a label is a record of no weight, to which its holders are linked."""
    records, totals = state.records, state.totals[0]
    left, right, known_pairs = wide(rows.left[at]), wide(rows.right[at]), totals.pairs
    pair = pair_between(state, left, right)
    linked = rows.accepted[at]
    if rows.kind[at] == ASSIGNMENT:
        linked = True
        if records[left].assignment not in (NONE, pair):
            _remove(state, wide(records[left].assignment))
    row = state.pairs[pair]
    if len(state.pair_times) and row.since <= 0:
        state.pair_times[pair] = rows.time[at] if len(rows.time) else 0.0
    if len(state.pair_matched):
        state.pair_matched[pair] = rows.matched[at] if len(rows.matched) else False
    row.score = rows.score[at]
    if linked and records[left].cluster != records[right].cluster:
        merge(state, left, right)
    if not row.since:  # only now, or the merge could tidy it away
        totals.gone_pairs -= pair < known_pairs
        enlist(state, pair)
    if _write_verdict(state, pair, totals.position if linked else -totals.position):
        split_if_parted(state, left, right)


@helper
def _fetch_ahead(state: State, rows: Rows, at: int) -> None:
    records = state.records
    left, right = wide(rows.left[at + 2 * AHEAD]), wide(rows.right[at + 2 * AHEAD])
    prefetch(records, left)
    prefetch(records, right)
    prefetch(state.pair_slots, home(state.pair_slots, pair_tag(left, right)))
    ends = wide(rows.left[at + AHEAD]), wide(max(rows.right[at + AHEAD], 0))
    tag = pair_tag(ends[0], ends[1])
    slot = state.pair_slots[home(state.pair_slots, tag)]
    if slot >> HALF == tag:
        prefetch(state.pairs, entry_in(slot))
    for soon in ends:
        if rows.accepted[at + AHEAD] or records[soon].status != LIVE:
            prefetch(state.clusters, records[soon].cluster)
            prefetch(records, records[soon].next)
            if records[soon].entity >= 0:
                prefetch(state.overlap.entities, records[soon].entity)


@kernel
def apply(state: State, rows: Rows, start: int, stop: int) -> int:
    """Apply `rows[start:stop]`, but pause after an event that bears on the alerts. Returns the next row.

    Clusters that were touched from outside are reviewed first, even if there are no rows.
    """
    state, rows = by_reference(state), by_reference(rows)
    totals, columns = state.totals[0], len(state.limits.most)
    totals.wake = 0
    totals.split_from = totals.merged_from = NONE
    for at in range(start, stop + 1):
        if totals.touched or (totals.census_moved and totals.tracked):
            review(state)
            if totals.wake:
                return at
            totals.split_from = NONE
        if at == stop:
            break
        if at + 2 * AHEAD < len(rows.kind):
            _fetch_ahead(state, rows, at)
        totals.position += 1
        kind, left, right = rows.kind[at], wide(rows.left[at]), wide(rows.right[at])
        paired = kind in (DECISION, ASSIGNMENT)
        if kind == DELETE:
            _remove_all(state, left)
        for side in range(1 + paired):
            record = right if side else left
            status = DELETED if kind == DELETE else LABEL if side and kind == ASSIGNMENT else LIVE
            _set_status(state, record, wide(status))
            if status == DELETED:
                forget_values(state.limits, record)
            elif status == LIVE and len(rows.values):
                cluster = wide(state.records[record].cluster)
                give_values(state.limits, record, cluster, rows.values, (2 * at + side) * columns)
                touch(state, cluster)
        if paired:
            _decide(state, rows, at)
    return stop
