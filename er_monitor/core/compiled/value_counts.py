"""Count, for each cluster, the distinct values of the fields on which limits are declared.

A live record adds one to the cell (its cluster, its value). A cell that fills or empties moves the
cluster's count of distinct values, so a merge or a split costs only the records that it moves.
"""

from er_monitor.core.compiled.hashing import add_to_cell
from er_monitor.core.compiled.jit import as_int64, by_reference, helper, kernel, outlined_helper
from er_monitor.core.compiled.state import LIVE, Limits
from er_monitor.model import Array

NOT_GIVEN = -1  # in place of a value's number: keep the one that stands. 0 is an empty value


@helper
def has_limits(limits: Limits) -> bool:
    """Whether anything is declared that `count_values` must follow."""
    return len(limits.most) + len(limits.apart_pairs) > 0


@helper
def joined_apart(limits: Limits, cluster: int) -> int:
    """Return how many pairs that must be kept apart are inside a cluster."""
    return as_int64(
        add_to_cell(limits.apart_cells, cluster, as_int64(0), as_int64(0)) if len(limits.apart_pairs) else 0
    )


@outlined_helper
def count_values(limits: Limits, record: int, cluster: int, sign: int) -> None:
    """Add a live record's values, and its ends of kept-apart pairs, to a cluster's counts (+1), or remove them (-1)."""
    if record + 1 < len(limits.apart_start):
        for at in range(limits.apart_start[record], limits.apart_start[record + 1]):
            ends = add_to_cell(limits.apart_cells, cluster, as_int64(limits.apart_pairs[at]), sign)
            if max(ends, ends - sign) == 2:
                add_to_cell(limits.apart_cells, cluster, as_int64(0), sign)
    columns = len(limits.most)
    for column in range(columns):
        value = as_int64(limits.values[record * columns + column])
        if value:
            holders = add_to_cell(limits.holders, cluster, value, sign)
            only_holder = max(holders, holders - sign) == 1
            if only_holder == (limits.most[column] > 0):  # of a source, it is the further holders that count
                limits.counts[cluster * columns + column] += sign


@outlined_helper
def set_values(limits: Limits, record: int, cluster: int, given: Array, start: int) -> None:
    """Replace a live record's values with those from `given[start]` on, one for each column."""
    columns = len(limits.most)
    count_values(limits, record, cluster, as_int64(-1))
    for column in range(columns):
        if given[start + column] != NOT_GIVEN:
            limits.values[record * columns + column] = given[start + column]
    count_values(limits, record, cluster, as_int64(1))


@helper
def forget_values(limits: Limits, record: int) -> None:
    """Reset a deleted record's values to those from the records table, dropping any that came in events."""
    for place in range(record * len(limits.most), (record + 1) * len(limits.most)):
        limits.values[place] = limits.table_values[place]


@outlined_helper
def breaches(limits: Limits, cluster: int) -> tuple[int, int]:
    """Return a cluster's records that repeat a duplicate-free source, and its values beyond the declared limits."""
    repeats = excess = 0
    for column in range(len(limits.most)):
        count = limits.counts[cluster * len(limits.most) + column]
        if limits.most[column]:
            excess += max(0, count - limits.most[column])
        else:
            repeats += count
    return as_int64(repeats), as_int64(excess)


@kernel
def count_values_of(limits: Limits, records: Array, chosen: Array, sign: int) -> None:
    """Add (+1) or remove (-1) the values of the live records among `chosen`, an int32 (n,) array."""
    for record in chosen:
        if records[record].status == LIVE:
            count_values(by_reference(limits), as_int64(record), as_int64(records[record].cluster), sign)


@kernel
def count_holders(holders: Array, cluster: int, values: Array, counts: Array) -> None:
    """Write to `counts` how many members of a cluster hold each of `values`. Both are int32 (n,)."""
    for index in range(len(values)):
        counts[index] = add_to_cell(holders, cluster, as_int64(values[index]), as_int64(1)) - 1
        add_to_cell(holders, cluster, as_int64(values[index]), as_int64(-1))
