"""After each event, judge the clusters that it changed; and all tracked clusters, if it moved a norm.

So every cluster's signs are exact at every position. Python is woken only when an alert has to change.
"""

import numpy as np

from er_monitor.core.compiled.census import HYSTERESIS, octave_of, update_norms
from er_monitor.core.compiled.evidence import finding_in, track, untrack, worth_tracking
from er_monitor.core.compiled.jit import helper, rare_helper, wide
from er_monitor.core.compiled.predicates import ALERTING, signs_of
from er_monitor.core.compiled.state import NONE, State
from er_monitor.core.compiled.value_counts import breaches


@rare_helper
def _judge(cluster: np.record, norms: np.record, rules: np.record) -> bool:
    """Store a cluster's signs, and say whether an alert must open, change or end."""
    cluster.held_signs = signs_of(cluster, norms, rules, HYSTERESIS)
    cluster.signs = signs_of(cluster, norms, rules, 1.0) if cluster.held_signs else 0
    if not cluster.told:
        return cluster.signs & ALERTING != 0 and not rules.full >> octave_of(wide(cluster.records)) & 1
    return (
        cluster.held_signs & ALERTING != cluster.told
        or cluster.records >= cluster.wake_records
        or cluster.entities >= cluster.wake_entities
        or cluster.repeats + cluster.excess >= cluster.wake_breaches
    )


@helper
def _review_touched(state: State, cluster: int) -> bool:
    """Begin, go on or cease to track a cluster that has changed. Says whether Python must look at it."""
    row = state.clusters[cluster]
    if not worth_tracking(state, cluster):
        had_alert = state.tracked[row.slot].told != 0
        if row.slot:
            untrack(state, cluster)
        return had_alert
    if not row.slot:
        track(state, cluster)
    evidence, origin = state.tracked[row.slot], state.totals[0].split_from
    evidence.records, evidence.links = row.records, row.links
    evidence.labelled, evidence.entities = row.labelled, row.entities
    evidence.repeats, evidence.excess = breaches(state.limits, cluster)
    evidence.finding = finding_in(state, cluster)
    due = _judge(evidence, state.census.norms[0], state.rules[0])
    may_inherit = origin != NONE and origin != cluster and evidence.held_signs & ALERTING != 0
    return due or may_inherit


@helper
def review(state: State) -> None:
    """Replace the list of touched clusters with that of the clusters that Python must look at."""
    totals = state.totals[0]
    norms_moved = totals.census_moved and update_norms(state.census, state.totals, state.rules)
    due = 0
    for index in range(totals.touched):
        cluster = wide(state.touched[index])
        state.clusters[cluster].touched = 0
        if _review_touched(state, cluster):
            state.touched[due] = cluster
            due += 1
    totals.touched, totals.pieces = 0, due
    if norms_moved:
        for slot in range(1, totals.tracked + 1):
            if _judge(state.tracked[slot], state.census.norms[0], state.rules[0]):
                state.touched[due] = state.tracked[slot].cluster
                due += 1
    totals.due = due
    totals.wake |= due > 0
