"""Maintain the figures that the black-hole rules read (the *evidence*) for every tracked cluster.

The evidence consists of sums over members, so a decision updates it in constant time, and a merge or a split costs the
pairs of the records that move. Most clusters are too small to be tracked, and cost nothing.

`groups` is the sum over members of 1 / (1 + comparisons inside the cluster). It is exactly k for k separate cliques. In
general, at least that many members were never compared with each other (the Caro-Wei bound).
"""

import numpy as np

from er_monitor.core.compiled.hashing import mix_bits
from er_monitor.core.compiled.jit import as_int64, by_reference, helper, kernel, outlined_helper
from er_monitor.core.compiled.pair_table import other_end, unlist_removed
from er_monitor.core.compiled.size_norms import SMALLEST_SUSPECT
from er_monitor.core.compiled.state import LABEL, LIVE, NONE, ONE_GROUP, State
from er_monitor.core.compiled.value_counts import breaches, has_limits, joined_apart
from er_monitor.model import Array


@helper
def worth_tracking(state: State, cluster: int) -> bool:
    """Whether any rule could apply to a cluster, whatever the norms."""
    row, rules = state.clusters[cluster], state.rules[0]
    if row.records >= SMALLEST_SUSPECT or row.records > rules.max_size or row.entities >= rules.max_ec:
        return True
    if len(state.findings) and row.records >= rules.max_ec:
        return True
    if not has_limits(state.limits):
        return False
    return breaches(state.limits, cluster) != (0, 0) or joined_apart(state.limits, cluster) > 0


@helper
def answer_set_in(state: State, cluster: int) -> int:
    """Find the first set of `state.findings` that lies wholly in a cluster, and has not lapsed.

    Returns:
        Its number, counted from 1, if it is several entities; -1 if it is one entity; or 0 if there is none.
    """
    finding, whole = 1, True
    for record in state.findings:
        if record >= 0:
            whole = whole and state.records[record].cluster == cluster
        elif whole and record == NONE:
            return as_int64(finding)
        elif whole and state.clusters[cluster].records < -record:
            return as_int64(-1)
        else:
            finding, whole = finding + 1, True
    return as_int64(0)


@helper
def touch(state: State, cluster: int) -> None:
    """Queue a changed cluster for rule evaluation after this event, if any rule could apply to it."""
    row, totals = state.clusters[cluster], state.totals[0]
    if not row.touched and (row.slot or worth_tracking(state, cluster)):
        row.touched = 1
        state.touched[totals.touched] = cluster
        totals.touched += 1


@helper
def group_share(comparisons: int) -> int:
    """Return a member's term of `groups`, in units of 1 / ONE_GROUP. Rounding up makes a clique sum to 1 or more."""
    return as_int64((ONE_GROUP + comparisons) // (1 + comparisons))


@outlined_helper
def _sorts_first(offsets: Array, text: Array, one: int, other: int) -> bool:
    """Whether one record's id sorts before the other's, byte by byte."""
    length, other_length = offsets[one + 1] - offsets[one], offsets[other + 1] - offsets[other]
    for at in range(min(length, other_length)):
        if text[offsets[one] + at] != text[offsets[other] + at]:
            return text[offsets[one] + at] < text[offsets[other] + at]
    return length < other_length


@helper
def _better_hub(state: State, record: int, hub: int) -> int:
    """Return whichever of two records has more links, or on a tie the smaller id."""
    lead = state.records[record].links - state.records[hub].links
    if lead > 0 or (lead == 0 and _sorts_first(state.name_offsets, state.name_text, record, hub)):
        return record
    return hub


@helper
def _add_member_terms(state: State, evidence: np.record, record: int, sign: int) -> None:
    """Add a member's terms to the sums (+1), or take them out (-1)."""
    row = state.records[record]
    evidence.groups += sign * group_share(as_int64(row.links) + state.rejections[record])
    evidence.link_groups += sign * group_share(as_int64(row.links))
    evidence.link_squares += sign * as_int64(row.links) * row.links
    evidence.assigned += sign * (row.assignment != NONE)
    if sign < 0 and evidence.hub == record:
        evidence.hub = NONE
    elif sign > 0 and evidence.hub != NONE:
        evidence.hub = _better_hub(state, record, as_int64(evidence.hub))


@outlined_helper
def move_evidence(state: State, record: int, cluster: int, sign: int) -> None:
    """Update a tracked cluster's evidence for a record that has just entered (+1) or is about to leave (-1)."""
    records, evidence = state.records, state.tracked[state.clusters[cluster].slot]
    if records[record].status != LIVE:
        return
    if records[record].has_removed:
        unlist_removed(records, state.pairs, record)
    pair, inside = as_int64(records[record].first_pair), 0
    while pair != NONE:
        other, after = other_end(state, pair, record)
        if state.pairs[pair].since < 0 and records[other].cluster == cluster:
            comparisons = as_int64(records[other].links) + state.rejections[other]
            evidence.groups += group_share(comparisons + sign) - group_share(comparisons)
            state.rejections[other] += sign
            inside += 1
        pair = after
    state.rejections[record] = inside
    evidence.rejected += sign * inside
    _add_member_terms(state, evidence, record, sign)


@outlined_helper
def decision_changed(state: State, pair: int, links: int, rejections: int) -> None:
    """Update a tracked cluster's evidence after a pair inside it gained or lost a link or a rejection.

    `links` and `rejections` are the changes: -1, 0 or 1. The ends' own link counts must be updated already.
    """
    ends = as_int64(state.pairs[pair].left), as_int64(state.pairs[pair].right)
    evidence = state.tracked[state.clusters[state.records[ends[0]].cluster].slot]
    evidence.rejected += rejections
    if links < 0 and evidence.hub in ends:
        evidence.hub = NONE
    for record in ends:
        if state.records[record].status == LABEL:
            evidence.assigned += links
            continue
        degree = as_int64(state.records[record].links)
        state.rejections[record] += rejections
        comparisons = degree + state.rejections[record]
        evidence.groups += group_share(comparisons) - group_share(comparisons - links - rejections)
        evidence.link_groups += group_share(degree) - group_share(degree - links)
        evidence.link_squares += degree * degree - (degree - links) * (degree - links)
        if links > 0 and evidence.hub != NONE:
            evidence.hub = _better_hub(state, record, as_int64(evidence.hub))


@helper
def track(state: State, cluster: int) -> None:
    """Start tracking a cluster. Its evidence is built by taking all members out and adding them one by one."""
    records, totals = state.records, state.totals[0]
    totals.tracked += 1
    state.clusters[cluster].slot = totals.tracked
    state.tracked[totals.tracked] = state.tracked[0]  # which is blank
    evidence = state.tracked[totals.tracked]
    member = as_int64(state.clusters[cluster].member)
    while records[member].cluster == cluster:
        records[member].cluster = NONE
        if records[member].status == LIVE:
            evidence.cluster, evidence.hub = cluster, member
        member = as_int64(records[member].next)
    while records[member].cluster == NONE:
        records[member].cluster = cluster
        move_evidence(state, member, cluster, as_int64(1))
        member = as_int64(records[member].next)


@helper
def untrack(state: State, cluster: int) -> None:
    """Stop tracking a cluster. The last row of the tracked table moves into its slot."""
    totals, slot = state.totals[0], state.clusters[cluster].slot
    state.tracked[slot] = state.tracked[totals.tracked]
    state.clusters[state.tracked[slot].cluster].slot = slot
    state.clusters[cluster].slot = 0
    totals.tracked -= 1


@kernel
def find_hubs(state: State, clusters: Array, hubs: Array, hub_hashes: Array) -> None:
    """Find each cluster's hub: the live member with the most links, and of those the smallest id.

    A tracked cluster is scanned only if its last hub has since lost a link.

    Args:
        state: The engine's state.
        clusters: int32 (n,) cluster numbers.
        hubs: int32 (n,) output: the hub, or NONE if the cluster has no live member.
        hub_hashes: uint64 (n,) output: a hash of the hub's id, to break ties independently of numbering.
    """
    state = by_reference(state)
    records = state.records
    for index in range(len(clusters)):
        row = state.clusters[clusters[index]]
        hub = as_int64(state.tracked[row.slot].hub if row.slot else NONE)
        member, walked = as_int64(row.member), hub != NONE
        while not walked:
            if records[member].status == LIVE:
                hub = member if hub == NONE else _better_hub(state, member, hub)
            member = as_int64(records[member].next)
            walked = member == row.member
        if row.slot:
            state.tracked[row.slot].hub = hub
        hub_hash = np.uint64(1)
        for at in range(state.name_offsets[max(hub, 0)], state.name_offsets[hub + 1]):
            hub_hash = mix_bits(hub_hash ^ np.uint64(state.name_text[at]))
        hubs[index], hub_hashes[index] = hub, hub_hash
