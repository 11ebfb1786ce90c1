"""List what a cluster is made of."""

from er_monitor.core.compiled.jit import kernel, wide
from er_monitor.core.compiled.pairs import across
from er_monitor.core.compiled.reference import by_reference
from er_monitor.core.compiled.state import NONE, State
from er_monitor.model import Array


@kernel
def gather(state: State, record: int, members: Array, pairs: Array) -> tuple[int, int]:
    """Fill `members` with a record's cluster, nearest first, and `pairs` with the verdicts among them.

    Stops adding to either when it is full. Returns how many of each were written.
    """
    state = by_reference(state)
    records, cluster = state.records, state.records[record].cluster
    members[0], records[record].cluster = record, NONE  # NONE marks a member that has been gathered
    at, found, verdicts = 0, 1, 0
    while at < found:
        member = wide(members[at])
        pair = wide(records[member].first_pair)
        while pair != NONE and found < len(members):
            other, following = across(state, pair, member)
            if state.pairs[pair].since > 0 and records[other].cluster == cluster:
                members[found], records[other].cluster = other, NONE
                found += 1
            pair = following
        at += 1
    for at in range(found):
        member = wide(members[at])
        pair = wide(records[member].first_pair)
        while pair != NONE and verdicts < len(pairs):
            other, following = across(state, pair, member)
            if state.pairs[pair].since and other > member and records[other].cluster == NONE:
                pairs[verdicts] = pair
                verdicts += 1
            pair = following
    for at in range(found):
        records[members[at]].cluster = cluster
    return found, verdicts
