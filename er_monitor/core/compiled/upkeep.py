"""After each event, evaluate the rules on the clusters that it changed, or on all if it changed a norm.

So the rule bits of every cluster are exact at every position, and Python runs only when an alert may change.
"""

import numpy as np

from er_monitor.core.compiled.census import HYSTERESIS, octave_of, update_norms
from er_monitor.core.compiled.evidence import answer_set_in, track, untrack, worth_tracking
from er_monitor.core.compiled.jit import as_int64, helper, outlined_helper
from er_monitor.core.compiled.predicates import ALERTING, rules_matching
from er_monitor.core.compiled.state import NONE, State
from er_monitor.core.compiled.value_counts import breaches


@outlined_helper
def _evaluate(cluster: np.record, norms: np.record, rules: np.record) -> bool:
    """Store which rules apply to a cluster, and return whether an alert must open, change or end."""
    cluster.held_signs = rules_matching(cluster, norms, rules, HYSTERESIS)
    cluster.signs = rules_matching(cluster, norms, rules, 1.0) if cluster.held_signs else 0
    if not cluster.told:
        return cluster.signs & ALERTING != 0 and not rules.full >> octave_of(as_int64(cluster.records)) & 1
    return (
        cluster.held_signs & ALERTING != cluster.told
        or cluster.records >= cluster.wake_records
        or cluster.entities >= cluster.wake_entities
        or cluster.repeats + cluster.excess >= cluster.wake_breaches
    )


@helper
def _evaluate_changed(state: State, cluster: int) -> bool:
    """Start or stop tracking a changed cluster, evaluate it, and return whether Python must check its alert."""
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
    evidence.finding = answer_set_in(state, cluster)
    due = _evaluate(evidence, state.census.norms[0], state.rules[0])
    may_inherit = origin != NONE and origin != cluster and evidence.held_signs & ALERTING != 0
    return due or may_inherit


@helper
def review(state: State) -> None:
    """Evaluate the clusters queued in `state.touched`, and leave there only those whose alerts Python must check."""
    totals = state.totals[0]
    norms_moved = totals.census_moved and update_norms(state.census, state.totals, state.rules)
    due = 0
    for index in range(totals.touched):
        cluster = as_int64(state.touched[index])
        state.clusters[cluster].touched = 0
        if _evaluate_changed(state, cluster):
            state.touched[due] = cluster
            due += 1
    totals.touched, totals.pieces = 0, due
    if norms_moved:
        for slot in range(1, totals.tracked + 1):
            if _evaluate(state.tracked[slot], state.census.norms[0], state.rules[0]):
                state.touched[due] = state.tracked[slot].cluster
                due += 1
    totals.due = due
    totals.wake |= due > 0
