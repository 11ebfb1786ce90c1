"""Maintain n(c,e), the overlap of clusters and gold entities, and the EC, ED and accuracy sums built on it.

Each move of a labelled record takes constant time. Sums are integers, so no rounding error builds up.
"""

import numpy as np

from er_monitor.core.compiled.hashing import add_to_cell
from er_monitor.core.compiled.jit import as_int64, by_reference, helper, kernel, outlined_helper
from er_monitor.core.compiled.state import DELETED, LIVE, PURITY_BINS, UNSEEN, Overlap, State
from er_monitor.model import Array


@helper
def purity_bin(top: int, labelled: int) -> int:
    """Return the bin of the purity top / labelled, rounded upward and counted from 0."""
    return (top * PURITY_BINS - 1) // labelled


@helper
def _count_in_histograms(totals: np.record, overlap: Overlap, row: np.record, truth: np.record, sign: int) -> None:
    """Put a cluster and an entity into the histograms (+1), or take them out (-1)."""
    if row.labelled:
        purity = purity_bin(as_int64(row.top), as_int64(row.labelled)) if row.top > 0 else as_int64(PURITY_BINS - 1)
        overlap.composition[row.entities * PURITY_BINS + purity] += sign
        overlap.cluster_squares[row.labelled] += sign * row.squares
        totals.clustered_pairs += sign * (as_int64(row.labelled) * (row.labelled - 1) // 2)
    if truth.labelled:
        overlap.distribution[truth.clusters] += sign
        overlap.entity_squares[truth.labelled] += sign * truth.squares
        totals.true_pairs += sign * (as_int64(truth.labelled) * (truth.labelled - 1) // 2)
    totals.most_labelled = max(totals.most_labelled, row.labelled, truth.labelled)


@outlined_helper
def _count_in_cells(overlap: Overlap, row: np.record, cluster: int, entity: int, change: int) -> int:
    """Change n(c,e) and `top` in a cluster that has held two entities at once, and return the new n(c,e)."""
    if row.top < 0:  # a second entity has just entered
        add_to_cell(overlap.cells, cluster, as_int64(~row.top), as_int64(row.labelled))
        if row.labelled > 1:
            add_to_cell(overlap.levels, cluster, as_int64(row.labelled), as_int64(1))
        row.top = row.labelled
    after = add_to_cell(overlap.cells, cluster, entity, change)
    before = after - change
    # Counts move by one, so the largest falls by one just when the last entity at that level leaves it.
    left_behind = add_to_cell(overlap.levels, cluster, before, as_int64(-1)) if before > 1 else row.entities - 1
    if after > 1:
        add_to_cell(overlap.levels, cluster, after, as_int64(1))
    if after > row.top or (before == row.top and not left_behind):
        row.top = after
    return after


@outlined_helper
def _count(totals: np.record, overlap: Overlap, row: np.record, cluster: int, entity: int, change: int) -> None:
    truth = overlap.entities[entity]
    _count_in_histograms(totals, overlap, row, truth, as_int64(-1))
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
    _count_in_histograms(totals, overlap, row, truth, as_int64(1))


@helper
def count(state: State, cluster: int, entity: int, change: int) -> None:
    """Update the overlap for one labelled record that enters a cluster (+1) or leaves it (-1)."""
    _count(state.totals[0], state.overlap, state.clusters[cluster], cluster, entity, change)


@helper
def is_labelled(state: State, record: int) -> bool:
    """Whether a record counts in n(c,e): it is in the gold, and is live or counted as an unseen singleton."""
    row = state.records[record]
    return row.entity >= 0 and (row.status == LIVE or (row.status == UNSEEN and state.totals[0].count_unseen))


@helper
def count_gold_record(state: State, record: int, sign: int) -> None:
    """Add a gold record to the totals under its current status (+1), or remove it (-1) before that changes."""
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
        count(state, as_int64(row.cluster), as_int64(row.entity), sign)


@kernel
def load_gold(state: State, records: Array, entities: Array) -> None:
    """Fill an empty overlap from int32 (n,) arrays of record numbers and their entity numbers."""
    state = by_reference(state)
    for index in range(len(records)):
        state.records[records[index]].entity = entities[index]
        count_gold_record(state, as_int64(records[index]), as_int64(1))
