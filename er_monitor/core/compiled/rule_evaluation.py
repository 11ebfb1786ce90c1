"""After each event, evaluate the rules on the clusters that it changed, or on all if it changed a norm.

So the rule bits of every cluster are exact at every position, and Python runs only when an alert may change.
"""

import numpy as np

from er_monitor.core.compiled.black_hole_rules import ALERTING, rules_matching
from er_monitor.core.compiled.cluster_evidence import answer_set_in, track, untrack, worth_tracking
from er_monitor.core.compiled.jit import as_int64, helper, outlined_helper
from er_monitor.core.compiled.size_norms import HYSTERESIS, octave_of, update_norms
from er_monitor.core.compiled.state import NONE, State
from er_monitor.core.compiled.value_counts import breaches, joined_apart


@outlined_helper
def _evaluate(cluster: np.record, norms: np.record, rules: np.record) -> bool:
    """Store which rules apply to a cluster, and return whether an alert must open, change or end."""
    cluster.margin_rules = rules_matching(cluster, norms, rules, HYSTERESIS)
    cluster.matched_rules = rules_matching(cluster, norms, rules, 1.0) if cluster.margin_rules else 0
    if not cluster.alert_rules:
        return (
            cluster.matched_rules & ALERTING != 0
            and not rules.full_size_classes >> octave_of(as_int64(cluster.records)) & 1
        )
    return (
        cluster.margin_rules & ALERTING != cluster.alert_rules
        or cluster.records >= cluster.pause_at_records
        or cluster.entities >= cluster.pause_at_entities
        or cluster.repeats + cluster.excess + cluster.joined_apart >= cluster.pause_at_breaches
    )


@helper
def _evaluate_changed(state: State, cluster: int) -> bool:
    """Start or stop tracking a changed cluster, evaluate it, and return whether Python must check its alert."""
    row = state.clusters[cluster]
    if not worth_tracking(state, cluster):
        had_alert = state.tracked[row.slot].alert_rules != 0
        if row.slot:
            untrack(state, cluster)
        return had_alert
    if not row.slot:
        track(state, cluster)
    evidence, origin = state.tracked[row.slot], state.totals[0].split_from
    evidence.records, evidence.links = row.records, row.links
    evidence.labelled, evidence.entities = row.labelled, row.entities
    evidence.repeats, evidence.excess = breaches(state.limits, cluster)
    evidence.joined_apart = joined_apart(state.limits, cluster)
    evidence.answer_set = answer_set_in(state, cluster)
    due = _evaluate(evidence, state.census.norms[0], state.rules[0])
    may_inherit = origin != NONE and origin != cluster and evidence.margin_rules & ALERTING != 0
    return due or may_inherit


@helper
def review(state: State) -> None:
    """Evaluate the clusters queued in `state.touched`, and leave there only those whose alerts Python must check."""
    totals = state.totals[0]
    norms_moved = totals.norms_stale and update_norms(state.census, state.totals, state.rules)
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
    totals.paused |= due > 0
