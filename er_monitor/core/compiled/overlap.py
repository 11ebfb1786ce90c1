"""Keep n(c,e), and all that follows from it, as labelled records enter and leave clusters.

Every step takes constant time. Sums stay integers, so no rounding error builds up.
"""

import numpy as np

from er_monitor.core.compiled.hashing import add_to_cell
from er_monitor.core.compiled.jit import helper, kernel, rare_helper, wide
from er_monitor.core.compiled.reference import by_reference
from er_monitor.core.compiled.state import DELETED, LIVE, PURITY_BINS, UNSEEN, Overlap, State
from er_monitor.model import Array


@helper
def purity_bin(top: int, labelled: int) -> int:
    """The bin of top / labelled, rounded upward and counted from 0."""
    return (top * PURITY_BINS - 1) // labelled


@helper
def _tally(totals: np.record, overlap: Overlap, row: np.record, truth: np.record, sign: int) -> None:
    """Put a cluster and an entity into the histograms (+1), or take them out (-1)."""
    if row.labelled:
        purity = purity_bin(wide(row.top), wide(row.labelled)) if row.top > 0 else wide(PURITY_BINS - 1)
        overlap.composition[row.entities * PURITY_BINS + purity] += sign
        overlap.cluster_squares[row.labelled] += sign * row.squares
        totals.clustered_pairs += sign * (wide(row.labelled) * (row.labelled - 1) // 2)
    if truth.labelled:
        overlap.distribution[truth.clusters] += sign
        overlap.entity_squares[truth.labelled] += sign * truth.squares
        totals.true_pairs += sign * (wide(truth.labelled) * (truth.labelled - 1) // 2)
    totals.most_labelled = max(totals.most_labelled, row.labelled, truth.labelled)


@rare_helper
def _count_in_cells(overlap: Overlap, row: np.record, cluster: int, entity: int, change: int) -> int:
    """Change n(c,e) and `top` in a cluster that has held two entities at once, and return the new n(c,e)."""
    if row.top < 0:  # the second has just come
        add_to_cell(overlap.cells, cluster, wide(~row.top), wide(row.labelled))
        if row.labelled > 1:
            add_to_cell(overlap.levels, cluster, wide(row.labelled), wide(1))
        row.top = row.labelled
    after = add_to_cell(overlap.cells, cluster, entity, change)
    before = after - change
    # Counts move by one, so the largest falls by one just when the last entity at that level leaves it.
    left_behind = add_to_cell(overlap.levels, cluster, before, wide(-1)) if before > 1 else row.entities - 1
    if after > 1:
        add_to_cell(overlap.levels, cluster, after, wide(1))
    if after > row.top or (before == row.top and not left_behind):
        row.top = after
    return after


@rare_helper
def _count(totals: np.record, overlap: Overlap, row: np.record, cluster: int, entity: int, change: int) -> None:
    truth = overlap.entities[entity]
    _tally(totals, overlap, row, truth, wide(-1))
    if not row.labelled or row.top == ~entity:
        after, row.top = row.labelled + change, ~entity
    else:
        after = _count_in_cells(overlap, row, cluster, entity, change)
    before = after - change
    totals.labelled += change
    row.labelled += change
    truth.labelled += change
    row.squares += after * after - before * before
    truth.squares += after * after - before * before
    if not before or not after:
        row.entities += change
        truth.clusters += change
    _tally(totals, overlap, row, truth, wide(1))


@helper
def count(state: State, cluster: int, entity: int, change: int) -> None:
    """One labelled record of an entity enters a cluster (+1) or leaves it (-1)."""
    _count(state.totals[0], state.overlap, state.clusters[cluster], cluster, entity, change)


@helper
def is_labelled(state: State, record: int) -> bool:
    """Whether a record counts in n(c,e)."""
    row = state.records[record]
    return row.entity >= 0 and (row.status == LIVE or (row.status == UNSEEN and state.totals[0].count_unseen))


@helper
def enrol(state: State, record: int, sign: int) -> None:
    """Count a gold record as it now stands (+1), or take that back (-1) before its status changes."""
    totals, row = state.totals[0], state.records[record]
    if row.entity < 0 or row.status == DELETED:
        return
    truth = state.overlap.entities[row.entity]
    totals.gold_entities -= truth.remaining > 0
    truth.remaining += sign
    totals.gold_entities += truth.remaining > 0
    totals.gold_records += sign
    totals.gold_unseen += sign * (row.status == UNSEEN)
    if is_labelled(state, record):
        count(state, wide(row.cluster), wide(row.entity), sign)


@kernel
def load_gold(state: State, records: Array, entities: Array) -> None:
    """Fill an empty overlap."""
    state = by_reference(state)
    for index in range(len(records)):
        state.records[records[index]].entity = entities[index]
        enrol(state, wide(records[index]), wide(1))
