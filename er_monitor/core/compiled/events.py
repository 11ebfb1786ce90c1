"""Apply events to the state, in order."""

from typing import NamedTuple

from er_monitor.core.compiled.clusters import merge, notify, resize, split_if_parted
from er_monitor.core.compiled.hashing import home
from er_monitor.core.compiled.jit import helper, kernel, prefetch, rare_helper, wide
from er_monitor.core.compiled.overlap import enrol
from er_monitor.core.compiled.pairs import across, pair_between, pair_tag
from er_monitor.core.compiled.state import DELETED, LABEL, LIVE, NONE, State
from er_monitor.model import ASSIGNMENT, DECISION, DELETE, Array

AHEAD = 8


class Rows(NamedTuple):
    """Events with their ids numbered and their verdicts settled."""

    kind: Array  # uint8
    left: Array  # int32
    right: Array  # int32, NONE where the event has one record
    accepted: Array  # bool
    score: Array  # float64
    time: Array  # float64, or empty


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
        enrol(state, record, wide(-1))
        state.totals[0].records += int(status == LIVE) - int(row.status == LIVE)
        row.status = status
        state.clusters[row.cluster].sources = row.source
        resize(state, wide(row.cluster), wide(status == LIVE))
        enrol(state, record, wide(1))


@helper
def _set_verdict(state: State, pair: int, since: int) -> None:
    row = state.pairs[pair]
    change = int(since > 0) - int(row.since > 0)
    if change or since <= 0:
        row.since = since
    if change:
        state.totals[0].links += change
        state.records[row.left].links += change
        state.records[row.right].links += change
        if change > 0:
            merge(state, wide(row.left), wide(row.right))
        else:
            split_if_parted(state, wide(row.left), wide(row.right))


@rare_helper
def _delete(state: State, record: int) -> None:
    row = state.records[record]
    pair = wide(row.first_pair)
    while pair != NONE:
        _set_verdict(state, pair, wide(0))
        pair = across(state, pair, record)[1]
    row.assignment = NONE
    _set_status(state, record, wide(DELETED))
    if state.clusters[row.cluster].watched:
        notify(state, wide(row.cluster), wide(row.cluster), True)


@kernel
def apply(state: State, rows: Rows, start: int, stop: int) -> int:
    """Apply `rows[start:stop]`, but pause after an event that leaves notices. Returns the next row."""
    totals, records = state.totals[0], state.records
    totals.notices = 0
    for at in range(start, stop):
        if at + 2 * AHEAD < len(rows.kind):
            left, right = wide(rows.left[at + 2 * AHEAD]), wide(rows.right[at + 2 * AHEAD])
            prefetch(records, left)
            prefetch(records, right)
            prefetch(state.pair_slots, home(state.pair_slots, pair_tag(left, right)))
            for soon in (wide(rows.left[at + AHEAD]), wide(max(rows.right[at + AHEAD], 0))):
                if rows.accepted[at + AHEAD] or records[soon].status != LIVE:
                    prefetch(state.clusters, records[soon].cluster)
                    prefetch(records, records[soon].next)
        totals.position += 1
        kind, left, right = rows.kind[at], wide(rows.left[at]), wide(rows.right[at])
        if kind == DELETE:
            _delete(state, left)
        else:
            _set_status(state, left, wide(LIVE))
        if kind in (DECISION, ASSIGNMENT):
            # A cluster label is a record of no weight, to which each of its holders is linked.
            _set_status(state, right, wide(LIVE if kind == DECISION else LABEL))
            pair = pair_between(state, left, right)
            if kind == ASSIGNMENT:
                if records[left].assignment not in (NONE, pair):
                    _set_verdict(state, wide(records[left].assignment), wide(0))
                records[left].assignment = pair
            linked = kind == ASSIGNMENT or rows.accepted[at]
            if len(state.pair_times) and state.pairs[pair].since <= 0:
                state.pair_times[pair] = rows.time[at] if len(rows.time) else 0.0
            state.pairs[pair].score = rows.score[at]
            _set_verdict(state, pair, totals.position if linked else -totals.position)
        if totals.notices:
            return at + 1
    return stop
