"""Keep the evidence on every cluster that a rule could apply to: the tracked clusters.

The evidence is sums over members, so it follows each verdict in constant time, and a merge or a split
costs the pairs of the records that it moves. Most clusters are too small to be tracked, and cost nothing.

`groups` is the sum of 1 / (1 + comparisons inside the cluster). That is exactly k for k separate cliques,
and at least that many members were never compared with each other (the Caro-Wei bound).
"""

import numpy as np

from er_monitor.core.compiled.census import SMALLEST_SUSPECT
from er_monitor.core.compiled.hashing import stir
from er_monitor.core.compiled.jit import helper, kernel, rare_helper, wide
from er_monitor.core.compiled.pairs import across, tidy
from er_monitor.core.compiled.reference import by_reference
from er_monitor.core.compiled.state import LABEL, LIVE, NONE, ONE_GROUP, State
from er_monitor.core.compiled.value_counts import breaches
from er_monitor.model import Array


@helper
def worth_tracking(state: State, cluster: int) -> bool:
    """Whether any rule could apply to a cluster, whatever the norms."""
    row, rules = state.clusters[cluster], state.rules[0]
    if row.records >= SMALLEST_SUSPECT or row.records > rules.max_size or row.entities >= rules.max_ec:
        return True
    if len(state.findings) and row.records >= rules.max_ec:
        return True
    return len(state.limits.most) > 0 and breaches(state.limits, cluster) != (0, 0)


@helper
def finding_in(state: State, cluster: int) -> int:
    """The first finding whose records are all in a cluster, counted from 1; or 0."""
    finding, whole = 1, True
    for record in state.findings:
        if record != NONE:
            whole = whole and state.records[record].cluster == cluster
        elif whole:
            return wide(finding)
        else:
            finding, whole = finding + 1, True
    return wide(0)


@helper
def touch(state: State, cluster: int) -> None:
    """List a cluster that has changed for the review that ends this event, if the rules have a use for it."""
    row, totals = state.clusters[cluster], state.totals[0]
    if not row.touched and (row.slot or worth_tracking(state, cluster)):
        row.touched = 1
        state.touched[totals.touched] = cluster
        totals.touched += 1


@helper
def group_share(comparisons: int) -> int:
    """A member's share of a group. It is rounded up, so that whole groups never come out short."""
    return wide((ONE_GROUP + comparisons) // (1 + comparisons))


@rare_helper
def _sorts_first(offsets: Array, text: Array, one: int, other: int) -> bool:
    length, other_length = offsets[one + 1] - offsets[one], offsets[other + 1] - offsets[other]
    for at in range(min(length, other_length)):
        if text[offsets[one] + at] != text[offsets[other] + at]:
            return text[offsets[one] + at] < text[offsets[other] + at]
    return length < other_length


@helper
def _better_hub(state: State, record: int, hub: int) -> int:
    """Of two records, that with more links, or else with the smaller id."""
    lead = state.records[record].links - state.records[hub].links
    if lead > 0 or (lead == 0 and _sorts_first(state.name_offsets, state.name_text, record, hub)):
        return record
    return hub


@helper
def _weigh(state: State, evidence: np.record, record: int, sign: int) -> None:
    """Add a member's terms to the sums (+1), or take them out (-1)."""
    row = state.records[record]
    evidence.groups += sign * group_share(wide(row.links) + state.rejections[record])
    evidence.link_squares += sign * wide(row.links) * row.links
    evidence.assigned += sign * (row.assignment != NONE)
    if sign < 0 and evidence.hub == record:
        evidence.hub = NONE
    elif sign > 0 and evidence.hub != NONE:
        evidence.hub = _better_hub(state, record, wide(evidence.hub))


@rare_helper
def cross_border(state: State, record: int, cluster: int, sign: int) -> None:
    """A record has just entered a tracked cluster (+1), or is about to leave it (-1)."""
    records, evidence = state.records, state.tracked[state.clusters[cluster].slot]
    if records[record].status != LIVE:
        return
    if records[record].littered:
        tidy(records, state.pairs, record)
    pair, inside = wide(records[record].first_pair), 0
    while pair != NONE:
        other, after = across(state, pair, record)
        if state.pairs[pair].since < 0 and records[other].cluster == cluster:
            comparisons = wide(records[other].links) + state.rejections[other]
            evidence.groups += group_share(comparisons + sign) - group_share(comparisons)
            state.rejections[other] += sign
            inside += 1
        pair = after
    state.rejections[record] = inside
    evidence.rejected += sign * inside
    _weigh(state, evidence, record, sign)


@rare_helper
def verdict_changed(state: State, pair: int, links: int, rejections: int) -> None:
    """A pair inside a tracked cluster has gained or lost a link or a rejection. Its ends count the link already."""
    ends = wide(state.pairs[pair].left), wide(state.pairs[pair].right)
    evidence = state.tracked[state.clusters[state.records[ends[0]].cluster].slot]
    evidence.rejected += rejections
    if links < 0 and evidence.hub in ends:
        evidence.hub = NONE
    for record in ends:
        if state.records[record].status == LABEL:
            evidence.assigned += links
            continue
        degree = wide(state.records[record].links)
        state.rejections[record] += rejections
        comparisons = degree + state.rejections[record]
        evidence.groups += group_share(comparisons) - group_share(comparisons - links - rejections)
        evidence.link_squares += degree * degree - (degree - links) * (degree - links)
        if links > 0 and evidence.hub != NONE:
            evidence.hub = _better_hub(state, record, wide(evidence.hub))


@helper
def track(state: State, cluster: int) -> None:
    """Begin to keep a cluster's evidence. Its members are taken out, and then enter one by one."""
    records, totals = state.records, state.totals[0]
    totals.tracked += 1
    state.clusters[cluster].slot = totals.tracked
    state.tracked[totals.tracked] = state.tracked[0]  # which is blank
    evidence = state.tracked[totals.tracked]
    member = wide(state.clusters[cluster].member)
    while records[member].cluster == cluster:
        records[member].cluster = NONE
        if records[member].status == LIVE:
            evidence.cluster, evidence.hub = cluster, member
        member = wide(records[member].next)
    while records[member].cluster == NONE:
        records[member].cluster = cluster
        cross_border(state, member, cluster, wide(1))
        member = wide(records[member].next)


@helper
def untrack(state: State, cluster: int) -> None:
    """Drop a cluster's evidence. The last row takes its place."""
    totals, slot = state.totals[0], state.clusters[cluster].slot
    state.tracked[slot] = state.tracked[totals.tracked]
    state.clusters[state.tracked[slot].cluster].slot = slot
    state.clusters[cluster].slot = 0
    totals.tracked -= 1


@kernel
def find_hubs(state: State, clusters: Array, hubs: Array, lots: Array) -> None:
    """Write each cluster's hub (NONE if it has no live member), and a lot that depends on the hub's id alone.

    A tracked cluster is walked only if its last hub has lost a link since.
    """
    state = by_reference(state)
    records = state.records
    for index in range(len(clusters)):
        row = state.clusters[clusters[index]]
        hub = wide(state.tracked[row.slot].hub if row.slot else NONE)
        member, walked = wide(row.member), hub != NONE
        while not walked:
            if records[member].status == LIVE:
                hub = member if hub == NONE else _better_hub(state, member, hub)
            member = wide(records[member].next)
            walked = member == row.member
        if row.slot:
            state.tracked[row.slot].hub = hub
        lot = np.uint64(1)
        for at in range(state.name_offsets[max(hub, 0)], state.name_offsets[hub + 1]):
            lot = stir(lot ^ np.uint64(state.name_text[at]))
        hubs[index], lots[index] = hub, lot
