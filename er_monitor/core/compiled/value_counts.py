"""Count, for each cluster, the distinct values of the fields on which limits are declared.

A live record adds one to the cell (its cluster, its value). A cell that fills or empties moves the
cluster's count of distinct values, so a merge or a split costs only the records that it moves.
"""

from er_monitor.core.compiled.hashing import add_to_cell
from er_monitor.core.compiled.jit import helper, kernel, rare_helper, wide
from er_monitor.core.compiled.reference import by_reference
from er_monitor.core.compiled.state import LIVE, Limits
from er_monitor.model import Array

NOT_GIVEN = -1  # in place of a value's number: keep the one that stands. 0 is an empty value


@rare_helper
def tally_values(limits: Limits, record: int, cluster: int, sign: int) -> None:
    """A live record's values enter a cluster (+1), or leave it (-1)."""
    columns = len(limits.most)
    for column in range(columns):
        value = wide(limits.values[record * columns + column])
        if value:
            holders = add_to_cell(limits.holders, cluster, value, sign)
            only_holder = max(holders, holders - sign) == 1
            if only_holder == (limits.most[column] > 0):  # of a source, it is the further holders that count
                limits.counts[cluster * columns + column] += sign


@rare_helper
def give_values(limits: Limits, record: int, cluster: int, given: Array, start: int) -> None:
    """Replace a live record's values with those from `given[start]` on, one for each column."""
    columns = len(limits.most)
    tally_values(limits, record, cluster, wide(-1))
    for column in range(columns):
        if given[start + column] != NOT_GIVEN:
            limits.values[record * columns + column] = given[start + column]
    tally_values(limits, record, cluster, wide(1))


@helper
def forget_values(limits: Limits, record: int) -> None:
    """A deleted record loses the values that came in events."""
    for place in range(record * len(limits.most), (record + 1) * len(limits.most)):
        limits.values[place] = limits.table_values[place]


@helper
def breaches(limits: Limits, cluster: int) -> tuple[int, int]:
    """A cluster's records that repeat a duplicate-free source, and its values beyond the declared limits."""
    repeats = excess = 0
    for column in range(len(limits.most)):
        count = limits.counts[cluster * len(limits.most) + column]
        if limits.most[column]:
            excess += max(0, count - limits.most[column])
        else:
            repeats += count
    return wide(repeats), wide(excess)


@kernel
def tally_all(limits: Limits, records: Array, chosen: Array, sign: int) -> None:
    """Count (+1) or take back (-1) the values of those of the chosen records that are live."""
    for record in chosen:
        if records[record].status == LIVE:
            tally_values(by_reference(limits), wide(record), wide(records[record].cluster), sign)


@kernel
def count_holders(holders: Array, cluster: int, values: Array, counts: Array) -> None:
    """Write how many members of a cluster hold each of these values."""
    for index in range(len(values)):
        counts[index] = add_to_cell(holders, cluster, wide(values[index]), wide(1)) - 1
        add_to_cell(holders, cluster, wide(values[index]), wide(-1))
