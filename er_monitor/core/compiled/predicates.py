"""The black-hole rules: small predicates on a cluster's evidence and the run's norms.

`slack` is 1 for a cluster with no alert. For one with an alert it is HYSTERESIS, which moves each adaptive
limit by a quarter in the alert's favour.
"""

import numpy as np

from er_monitor.core.compiled.census import HYSTERESIS, SMALLEST_SUSPECT
from er_monitor.core.compiled.jit import helper, rare_helper
from er_monitor.core.compiled.state import ONE_GROUP

# The signs that raise an alert, one for each rule.
MANY_ENTITIES, ANSWERED, OVER_MAX_SIZE, REPEATED_SOURCE, OVER_LIMIT = 1, 2, 4, 8, 16
HUB, NEVER_COMPARED, FOREIGN, OFF_TAIL, CONTRADICTED = 32, 64, 128, 256, 512
ALERTING = 1023

# This one raises none: the cluster is outsized, but the run could have made it of one entity.
LARGE = 1024

STRANGER_GROUPS = 2

# A tree's size is the only sign that it gives, and so must be clearer.
TREE_TIMES_USUAL = 4


@helper
def _assigned(cluster: np.record) -> bool:
    """Whether labels hold it together, so that its comparisons are unknown."""
    return 2 * cluster.assigned > cluster.records


@helper
def _never_compared(cluster: np.record, slack: float) -> bool:
    """Blocking brings a true entity's records together, however many. A chain joins strangers."""
    return not _assigned(cluster) and cluster.groups >= STRANGER_GROUPS * ONE_GROUP * slack


@helper
def _tree(cluster: np.record) -> bool:
    """A tree has a third as many groups as members, or more. Best matches alone make one of a true entity too."""
    return cluster.groups >= cluster.records * (ONE_GROUP / 3)


@helper
def _has_hub(cluster: np.record, slack: float) -> bool:
    """Whether it is sparse, and its links are as uneven as when one record holds half of the others."""
    half = cluster.records / 2
    uneven = cluster.link_squares - 4.0 * cluster.links >= half * half * slack  # the left is about 0 for a chain
    return uneven and cluster.groups >= cluster.records * (ONE_GROUP / 4)


@helper
def _mostly_foreign(cluster: np.record, rules: np.record) -> bool:
    """Complete gold lists every record of its entities, so unlabelled cluster-mates are foreign to them."""
    return rules.complete_gold > 0 and 0 < cluster.labelled <= cluster.records - cluster.labelled


@helper
def _cleared_by_gold(cluster: np.record, rules: np.record) -> bool:
    """Even if each unlabelled record were an entity of its own, there would be too few."""
    unlabelled = cluster.records - cluster.labelled
    return cluster.labelled > unlabelled and cluster.entities + unlabelled < rules.max_ec


@helper
def _group_size(cluster: np.record) -> float:
    return cluster.records / (cluster.groups / ONE_GROUP)


@helper
def _at_the_cap(cluster: np.record, norms: np.record) -> bool:
    """With k candidates a record, no dense cluster has over 2k records, and larger entities have groups of about 2k.

    A record whose decisions have only begun to arrive adds half a group, which is allowed for.
    """
    settled_size = cluster.records / (cluster.groups / ONE_GROUP - 0.5)
    return settled_size >= HYSTERESIS * norms.densest and _group_size(cluster) * HYSTERESIS <= norms.densest


@helper
def _ordinary_for_its_kind(cluster: np.record, norms: np.record, slack: float) -> bool:
    """Whether a matcher that tells little of its comparisons could have made this of one entity."""
    if _assigned(cluster) or (_tree(cluster) and norms.bare):  # a cluster table, or best matches only
        return cluster.records <= (norms.reach if slack == 1 else norms.held_reach)
    return norms.long_tail > 0 and (_group_size(cluster) * slack > 2 * norms.usual or _at_the_cap(cluster, norms))


@helper
def _contradicted(cluster: np.record, norms: np.record, rules: np.record, slack: float) -> bool:
    """Widespread over-merging lifts the usual size, but not that of densely linked clusters.

    A cluster is held to that lower norm if its groups are of an entity's size, and the matcher itself
    rejected a quarter of the pairs that it compared inside.
    """
    if norms.bare or cluster.records < norms.dense_limit * slack:
        return False
    small_groups = _group_size(cluster) * slack <= rules.times_dense * norms.dense_usual
    return small_groups and 4.0 * cluster.rejected >= (cluster.links + cluster.rejected) * slack


@helper
def _declared_signs(cluster: np.record, rules: np.record) -> int:
    return (
        MANY_ENTITIES * (cluster.entities >= rules.max_ec)
        | ANSWERED * (cluster.finding > 0 and cluster.records >= rules.max_ec)
        | OVER_MAX_SIZE * (cluster.records > rules.max_size)
        | REPEATED_SOURCE * (cluster.repeats > 0)
        | OVER_LIMIT * (cluster.excess > 0)
    )


@helper
def _size_signs(cluster: np.record, norms: np.record, rules: np.record, slack: float) -> int:
    """Size alone cries wolf on true giants, so it needs a second sign wherever one can be had."""
    if cluster.records < max(SMALLEST_SUSPECT, min(norms.limit, norms.dense_limit) * slack):
        return 0
    if _cleared_by_gold(cluster, rules):
        return 0
    outsized, strangers = cluster.records >= norms.limit * slack, _never_compared(cluster, slack)
    signs = HUB * (outsized and strangers and _has_hub(cluster, slack))
    signs |= FOREIGN * (outsized and _mostly_foreign(cluster, rules))
    if not strangers and not _assigned(cluster):
        return signs
    if _ordinary_for_its_kind(cluster, norms, slack):
        return signs | LARGE * outsized
    if _assigned(cluster):
        return signs | OFF_TAIL * outsized
    if _tree(cluster):
        return signs | NEVER_COMPARED * (outsized and cluster.records >= TREE_TIMES_USUAL * norms.usual * slack)
    return signs | NEVER_COMPARED * outsized | CONTRADICTED * _contradicted(cluster, norms, rules, slack)


@rare_helper
def signs_of(cluster: np.record, norms: np.record, rules: np.record, slack: float) -> int:
    """All that the rules find in a row of evidence, less the signs of the rules that are switched off."""
    signs = _declared_signs(cluster, rules) | _size_signs(cluster, norms, rules, slack)
    return signs & (rules.enabled | LARGE)
