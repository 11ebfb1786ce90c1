"""Measure how a cluster is held together, and list what it is made of."""

from er_monitor.core.compiled.jit import kernel, wide
from er_monitor.core.compiled.pairs import across
from er_monitor.core.compiled.state import LIVE, NONE, State
from er_monitor.model import Array

# A larger cluster is judged by this many of its members, and a member by this many of its latest pairs.
MEMBERS_INSPECTED = 300
PAIRS_INSPECTED = 500


@kernel
def inspect(state: State, cluster: int) -> tuple[int, int, float, int, int]:
    """Returns (members inspected, those held by a label, groups, hub, its links).

    Groups are the sum over members of 1 / (1 + comparisons inside the cluster). That is exactly k for k
    separate cliques, and some that many members were never compared with each other (the Caro-Wei bound).
    """
    records = state.records
    inspected = assigned = 0
    groups = 0.0
    first = member = hub = wide(state.clusters[cluster].member)
    while inspected < MEMBERS_INSPECTED:
        row = records[member]
        if row.status == LIVE:
            inspected += 1
            assigned += row.assignment != NONE
            if records[hub].status != LIVE or row.links > records[hub].links:
                hub = member
            pair, rejected, scanned = wide(row.first_pair), 0, 0
            while pair != NONE and scanned < PAIRS_INSPECTED:
                other, following = across(state, pair, member)
                if records[other].cluster == cluster and records[other].status == LIVE:
                    rejected += state.pairs[pair].since < 0
                    if records[other].links > records[hub].links:
                        hub = other
                pair, scanned = following, scanned + 1
            groups += 1 / (1 + row.links + rejected)
        member = wide(row.next)
        if member == first:
            break
    return inspected, assigned, groups, hub, records[hub].links


@kernel
def repeated_source(state: State, cluster: int) -> int:
    """The bit of a duplicate-free source that two members share, or 0."""
    seen = 0
    first = member = state.clusters[cluster].member
    while True:
        source = state.records[member].source
        if seen & source:
            return source
        seen |= source
        member = state.records[member].next
        if member == first:
            return 0


@kernel
def gather(state: State, record: int, members: Array, pairs: Array) -> tuple[int, int]:
    """Fill `members` with a record's cluster, nearest first, and `pairs` with the verdicts among them.

    Stops adding to either when it is full. Returns how many of each were written.
    """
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
