"""List the members and pairs of one cluster."""

from er_monitor.core.compiled.jit import as_int64, by_reference, kernel
from er_monitor.core.compiled.pair_table import other_end
from er_monitor.core.compiled.state import NONE, State
from er_monitor.model import Array


@kernel
def collect_members(state: State, record: int, members: Array, pairs: Array) -> tuple[int, int]:
    """Collect a record's cluster by breadth-first search, and the pairs among the members found.

    Args:
        state: The engine's state.
        record: Where the search starts.
        members: int32 output for record numbers, nearest first. The search stops when it is full.
        pairs: int32 output for rows of the pair table, accepted or rejected. Pairs that do not fit are left out.

    Returns:
        How many members and how many pairs were written.
    """
    state = by_reference(state)
    records, cluster = state.records, state.records[record].cluster
    members[0], records[record].cluster = record, NONE  # NONE marks a member that has been gathered
    at, found, pair_count = 0, 1, 0
    while at < found:
        member = as_int64(members[at])
        pair = as_int64(records[member].first_pair)
        while pair != NONE and found < len(members):
            other, next_pair = other_end(state, pair, member)
            if state.pairs[pair].since > 0 and records[other].cluster == cluster:
                members[found], records[other].cluster = other, NONE
                found += 1
            pair = next_pair
        at += 1
    for at in range(found):
        member = as_int64(members[at])
        pair = as_int64(records[member].first_pair)
        while pair != NONE and pair_count < len(pairs):
            other, next_pair = other_end(state, pair, member)
            if state.pairs[pair].since and other > member and records[other].cluster == NONE:
                pairs[pair_count] = pair
                pair_count += 1
            pair = next_pair
    for at in range(found):
        records[members[at]].cluster = cluster
    return found, pair_count
