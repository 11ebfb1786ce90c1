"""The black-hole rules, as predicates on a cluster's evidence (TRACKED_ROW) and the run's norms (NORMS_ROW).

`margin` is 1 for a cluster with no alert. For one with an open alert it is HYSTERESIS, which loosens each adaptive
limit by a quarter, so that an alert does not flap.
"""

import numpy as np

from er_monitor.core.compiled.jit import helper, outlined_helper
from er_monitor.core.compiled.size_norms import HYSTERESIS, SMALLEST_OUTSIZED, SMALLEST_SUSPECT
from er_monitor.core.compiled.state import ONE_GROUP

# One bit for each rule that raises an alert.
MANY_ENTITIES, ANSWERED, OVER_MAX_SIZE, REPEATED_SOURCE, OVER_LIMIT = 1, 2, 4, 8, 16
HUB, NEVER_COMPARED, FOREIGN, OFF_TAIL, CONTRADICTED = 32, 64, 128, 256, 512
KEPT_APART = 1024
ALERTING = 2047

# This bit raises no alert: the cluster is outsized, but could be one true entity.
LARGE = 2048

UNCOMPARED_GROUPS = 2

# A cluster with no redundant links is judged by size alone: it is flagged from this many times the usual size.
TREE_TIMES_USUAL = 4


@helper
def _assigned(cluster: np.record) -> bool:
    """Whether most members came from a cluster table, so that the comparisons among them are unknown."""
    return 2 * cluster.assigned > cluster.records


@helper
def _never_compared(cluster: np.record, margin: float) -> bool:
    """Whether it holds groups of records that were never compared with each other.

    Blocking usually compares all the records of a true entity, however large. A chain of false links does not.
    """
    return not _assigned(cluster) and cluster.groups >= UNCOMPARED_GROUPS * ONE_GROUP * margin


@helper
def _tree(cluster: np.record) -> bool:
    """Whether it is as sparse as a tree, which has at least a third as many groups as members.

    A matcher that keeps only each record's best match makes trees of true entities too.
    """
    return cluster.groups >= cluster.records * (ONE_GROUP / 3)


@helper
def _has_hub(cluster: np.record, margin: float) -> bool:
    """Whether it is sparse, and its link counts are as uneven as when one record is linked to half of the others."""
    half = cluster.records / 2
    uneven = cluster.link_squares - 4.0 * cluster.links >= half * half * margin  # the left is about 0 for a chain
    return uneven and cluster.groups >= cluster.records * (ONE_GROUP / 4)


@helper
def _mostly_foreign(cluster: np.record, rules: np.record) -> bool:
    """Whether complete gold shows that at least half of its records belong to none of its gold entities."""
    return rules.complete_gold > 0 and 0 < cluster.labelled <= cluster.records - cluster.labelled


@helper
def _cleared_by_gold(cluster: np.record, rules: np.record) -> bool:
    """Whether it is mostly labelled, and its EC would be under the limit even if each other record were an entity."""
    unlabelled = cluster.records - cluster.labelled
    return cluster.labelled > unlabelled and cluster.entities + unlabelled < rules.max_ec


@helper
def _group_size(cluster: np.record) -> float:
    """Return the mean size of its groups of mutually compared records."""
    return cluster.records / (cluster.groups / ONE_GROUP)


@helper
def _at_candidate_cap(cluster: np.record, norms: np.record) -> bool:
    """Whether its group size is what a cap on the candidates for each record would produce in one large entity.

    With k candidates a record, no dense cluster has over 2k records, and larger entities have groups of about 2k. A
    record whose decisions have only begun to arrive adds half a group, which is allowed for.
    """
    settled_size = cluster.records / (cluster.groups / ONE_GROUP - 0.5)
    return settled_size >= HYSTERESIS * norms.densest and _group_size(cluster) * HYSTERESIS <= norms.densest


@helper
def _explained_by_matcher(cluster: np.record, norms: np.record, margin: float) -> bool:
    """Whether one true entity could look like this, given how few comparisons this matcher reports."""
    if _assigned(cluster) or (_tree(cluster) and norms.mostly_trees):  # a cluster table, or best matches only
        return cluster.records <= (norms.tail_end if margin == 1 else norms.margin_tail_end)
    large_groups = _group_size(cluster) * margin > 2 * norms.usual
    return norms.long_tail > 0 and (large_groups or _at_candidate_cap(cluster, norms))


@helper
def _contradicted(cluster: np.record, norms: np.record, rules: np.record, margin: float) -> bool:
    """Whether it is large beside the densely linked clusters, and the matcher rejected many pairs inside it.

    Widespread over-merging raises the usual size, but not that of densely linked clusters. A cluster is held to that
    lower norm if its groups are of an entity's size, and a quarter of the pairs compared inside it were rejected.
    """
    if norms.mostly_trees or cluster.records < norms.dense_limit * margin:
        return False
    small_groups = _group_size(cluster) * margin <= rules.times_dense * norms.dense_usual
    return small_groups and 4.0 * cluster.rejected >= (cluster.links + cluster.rejected) * margin


@helper
def _declared_rules(cluster: np.record, rules: np.record) -> int:
    """Return the bits of the rules that follow from gold, answers or a limit that the user declared."""
    return (
        MANY_ENTITIES * (cluster.entities >= rules.max_ec)
        | ANSWERED * (cluster.answer_set > 0 and cluster.records >= min(rules.max_ec, SMALLEST_OUTSIZED))
        | KEPT_APART * (cluster.joined_apart > 0)
        | OVER_MAX_SIZE * (cluster.records > rules.max_size)
        | REPEATED_SOURCE * (cluster.repeats > 0)
        | OVER_LIMIT * (cluster.excess > 0)
    )


@helper
def _size_rules(cluster: np.record, norms: np.record, rules: np.record, margin: float) -> int:
    """Return the bits of the rules on size. As true entities can be large, each needs more evidence than size."""
    if cluster.records < max(SMALLEST_SUSPECT, min(norms.limit, norms.dense_limit) * margin):
        return 0
    if _cleared_by_gold(cluster, rules):
        return 0
    outsized, uncompared = cluster.records >= norms.limit * margin, _never_compared(cluster, margin)
    bits = FOREIGN * (outsized and _mostly_foreign(cluster, rules))
    if cluster.answer_set < 0:  # answers show one entity, and the other rules go by shape alone
        return bits
    bits |= HUB * (outsized and uncompared and _has_hub(cluster, margin))
    if not uncompared and not _assigned(cluster):
        return bits
    if _explained_by_matcher(cluster, norms, margin):
        return bits | LARGE * outsized
    if _assigned(cluster):
        return bits | OFF_TAIL * outsized
    if _tree(cluster):
        return bits | NEVER_COMPARED * (outsized and cluster.records >= TREE_TIMES_USUAL * norms.usual * margin)
    return bits | NEVER_COMPARED * outsized | CONTRADICTED * _contradicted(cluster, norms, rules, margin)


@outlined_helper
def rules_matching(cluster: np.record, norms: np.record, rules: np.record, margin: float) -> int:
    """Return a bit for each enabled rule that applies to a cluster, and LARGE if that applies."""
    bits = _declared_rules(cluster, rules) | _size_rules(cluster, norms, rules, margin)
    return bits & (rules.enabled | LARGE)
