"""Find the clusters that a cluster may have been wrongly kept apart from."""

from dataclasses import dataclass

import numpy as np

from er_monitor.analysis.arrays import nan_to_none
from er_monitor.core.view import View
from er_monitor.model import Array

CLUSTERS_LISTED = 10
DECISIONS_LISTED = 5


@dataclass(frozen=True)
class Decision:
    """The matcher's latest decision on a pair."""

    left: str
    right: str
    score: float | None
    position: int
    time: float | None


@dataclass(frozen=True)
class Neighbour:
    """Another cluster, which the matcher compared with this one, or which holds records of the same gold entities."""

    record: str  # its hub
    size: int
    same_entity: int | None  # its records that belong to this cluster's gold entities; None if it has none of those
    rejected_pairs: int
    decisions: list[Decision]  # the rejections with the highest scores; `left` is the member of this cluster


def nearest_clusters(view: View, members: Array) -> list[Neighbour]:
    """List the nearest other clusters: those that share a gold entity, and then by their best rejected score.

    Args:
        view: The engine.
        members: int, (n,): the record numbers of one cluster's members.
    """
    own = int(view.cluster_of(members[0]))
    rows = view.pair_rows_of(members)
    pairs = view.pairs(rows)
    is_left = view.cluster_of(pairs.left) == own
    inner, outer = np.where(is_left, pairs.left, pairs.right), np.where(is_left, pairs.right, pairs.left)
    rejected = np.flatnonzero((pairs.since < 0) & (view.cluster_of(outer) != own) & view.is_live(outer))
    rejected = rejected[np.lexsort((pairs.since[rejected], -np.nan_to_num(pairs.score[rejected], nan=-np.inf)))]
    other = view.cluster_of(outer[rejected])
    times = view.pair_times(rows)

    def decision(at: int) -> Decision:
        ends = view.name(inner[at]), view.name(outer[at])
        return Decision(*ends, nan_to_none(pairs.score[at]), -int(pairs.since[at]), nan_to_none(times[at]))

    shared = _records_of_same_entities(view, members, own)
    by_score = {cluster: rank for rank, cluster in enumerate(dict.fromkeys(other.tolist()))}
    by_gold = sorted(shared or (), key=lambda cluster: (by_score.get(cluster, len(by_score)), -(shared or {})[cluster]))
    neighbours = []
    for cluster in list(dict.fromkeys([*by_gold, *by_score]))[:CLUSTERS_LISTED]:
        between = rejected[other == cluster]
        neighbour = Neighbour(
            record=view.name(view.hub_of(cluster)),
            size=int(view.clusters().size[cluster]),
            same_entity=None if shared is None else shared.get(cluster, 0),
            rejected_pairs=len(between),
            decisions=list(map(decision, between[:DECISIONS_LISTED])),
        )
        neighbours.append(neighbour)
    return neighbours


def _records_of_same_entities(view: View, members: Array, own: int) -> dict[int, int] | None:
    """Count, for each other cluster, its records of the members' gold entities. None if no member is labelled."""
    entities = view.entity_of(members)
    if not (entities >= 0).any():
        return None
    labelled = view.gold_records
    mates = labelled[np.isin(view.entity_of(labelled), entities)]
    clusters, counts = np.unique(view.cluster_of(mates[view.is_live(mates)]), return_counts=True)
    return {cluster: count for cluster, count in zip(clusters.tolist(), counts.tolist(), strict=True) if cluster != own}
