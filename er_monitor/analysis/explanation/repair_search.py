"""Generate candidate repairs for a cluster, and choose the one to recommend."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import networkx as nx
import numpy as np

from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.analysis.explanation.label_repair import cut_by_labels
from er_monitor.analysis.explanation.repairs import Repair
from er_monitor.model import Array

# Louvain takes some seconds at this many links. Past it, quicker label propagation finds the communities.
LOUVAIN_LINKS = 100_000
PROPAGATION_LINKS = 1_000_000
RESOLUTIONS = (1.0, 2.0, 4.0)
ROUNDS = 8  # of splitting the parts that are still flagged
THRESHOLD_QUANTILES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7)

# Below this modularity a cut has found no structure: the cluster is one dense mass.
MIN_MODULARITY = 0.3


def _drop_hub(cluster: ClusterCopy) -> Repair:
    decided = cluster.decided
    hub = int(np.bincount(np.append(cluster.left[decided], cluster.right[decided])).argmax())
    cut = decided & ((cluster.left == hub) | (cluster.right == hub))
    return Repair(cluster, "drop_hub", f"Unlink the hub {cluster.names[hub]!r}", cut)


def _raise_threshold(cluster: ClusterCopy) -> Iterator[Repair]:
    decided = cluster.decided
    scores = cluster.score[decided & ~np.isnan(cluster.score)]
    if not len(scores):
        return
    distinct = np.unique(scores)
    above = np.searchsorted(distinct, np.quantile(scores, THRESHOLD_QUANTILES, method="lower"), side="right")
    repairs = [
        Repair(cluster, "raise_threshold", f"Raise this cluster's threshold to {t!r}", decided & (cluster.score < t))
        for t in distinct[np.unique(above[above < len(distinct)])].tolist()
    ]
    if repairs:
        yield max(repairs, key=lambda repair: repair.modularity)


def _between(cluster: ClusterCopy, communities: Iterable[set[int]]) -> Array:
    """Return a mask of the links that leave one of these communities."""
    community = np.zeros(len(cluster.names), int)
    for number, members in enumerate(communities, 1):
        community[list(members)] = number
    return cluster.decided & (community[cluster.left] != community[cluster.right])


def _suits_louvain(graph: nx.Graph) -> bool:
    return graph.number_of_edges() + 3 * len(graph) <= LOUVAIN_LINKS


def _cut_communities(cluster: ClusterCopy) -> Iterator[Repair]:
    if cluster.linked.sum() > PROPAGATION_LINKS:
        return
    graph = cluster.graph(cluster.linked)
    if not _suits_louvain(graph):
        cut = _between(cluster, nx.community.fast_label_propagation_communities(graph, seed=0))
        yield Repair(cluster, "cut_communities", "Cut along communities", cut)
        return
    for resolution in RESOLUTIONS:
        cut = _between(cluster, nx.community.louvain_communities(graph, resolution=resolution, seed=0))
        yield (repair := Repair(cluster, "cut_communities", f"Cut along communities (resolution {resolution:g})", cut))
        if repair.sizes[0] < cluster.usual_limit:
            return


def _split_further(start: Repair) -> Repair:
    """Extend a repair by splitting each part that is still flagged, or is outsized and has clear communities."""
    cluster = start.cluster
    repair = start
    for _ in range(ROUNDS):
        if (suspect := repair.still_flagged) is None:
            break
        troubled = suspect | (np.bincount(repair.parts)[repair.parts] >= cluster.usual_limit)
        graph = cluster.graph(cluster.linked & ~repair.cut & troubled[cluster.left])
        communities = []
        for members in nx.connected_components(graph):
            if _suits_louvain(part := graph.subgraph(members).copy()):
                found = nx.community.louvain_communities(part, seed=0)
                if suspect[min(members)] or nx.community.modularity(part, found) >= MIN_MODULARITY:
                    communities += found
        if ((cut := repair.cut | _between(cluster, communities)) == repair.cut).all():
            break
        repair = Repair(cluster, start.kind, f"{start.description}, and split its larger parts again", cut)
    return repair


def _rejoin_flagged_parts(repair: Repair) -> Repair:
    """Leave the flagged parts, and the parts between them, joined. Each would otherwise get its own alert."""
    if repair.suspect_parts in (None, 0, 1):
        return repair
    cluster = repair.cluster
    first, *others = np.unique(repair.parts[repair.still_flagged]).tolist()
    towards_first = dict(nx.bfs_predecessors(repair.graph_of_parts(), first))
    joined = {first}
    for part in others:
        while part not in joined:
            joined.add(part)
            part = towards_first[part]
    stays = np.isin(repair.parts, list(joined))
    cut = repair.cut & ~(stays[cluster.left] & stays[cluster.right])
    return Repair(cluster, repair.kind, f"{repair.description}, but leave the suspect parts joined", cut)


def _following_labels(start: Repair) -> Repair:
    cut = cut_by_labels(start.cluster, start.cut)
    return Repair(start.cluster, start.kind, f"{start.description}, corrected by the labels", cut)


def _is_dominated(repair: Repair, others: Iterable[Repair]) -> bool:
    """Whether labels show another repair to be better in some way, and worse in none."""

    def faults(each: Repair) -> Array:
        return np.array([not each.resolves, each.true_links_cut, each.top_ec, each.left_joined])

    own = faults(repair)
    return any((theirs <= own).all() and (theirs < own).any() for theirs in map(faults, others))


def _ranked(repairs: Iterable[Repair], doubtful: Array) -> list[Repair]:
    """Drop the repairs that split nothing or repeat an earlier one, and sort the rest by outcome, the best first."""
    distinct: dict[bytes, Repair] = {}
    for repair in repairs:
        if len(repair.sizes) > 1:
            distinct.setdefault(np.packbits(repair.cut).tobytes(), repair)

    def rank(repair: Repair) -> tuple[bool, bool, bool, int]:
        dominated = repair.cluster.has_labels and _is_dominated(repair, distinct.values())
        opens_alerts = (repair.suspect_parts or 0) > 1
        return dominated, not repair.resolves, opens_alerts, repair.disagreements(doubtful)

    return sorted(distinct.values(), key=rank)


def find_repairs(cluster: ClusterCopy, for_cause: Repair | None = None) -> tuple[list[Repair], bool]:
    """List the repairs that would split a cluster, by their previewed outcome.

    The first is one that no other beats on the labels, that ends the alert if any does, and that has the fewest
    disagreements with the evidence.

    Args:
        cluster: The cluster.
        for_cause: The repair that cuts the links that rest on its best cause, if it has one.

    Returns:
        The repairs, and whether the first is recommended. None is, if the cluster falls into no clear groups and labels
        show no fault in it.
    """
    if not cluster.decided.any():
        return [], False
    hub = _drop_hub(cluster)
    nothing = Repair(cluster, "follow_labels", "Cut the links between records known to differ", np.zeros_like(hub.cut))
    # A placeholder record holds everything together alone, and leaves no structure to measure.
    culprit = for_cause or (hub if 10 * hub.sizes[0] <= len(cluster.names) else nothing)
    simple = [culprit, hub, *_raise_threshold(cluster), *_cut_communities(cluster)]
    repairs = _ranked(simple, culprit.cut)
    has_groups = any(repair is culprit or repair.modularity >= MIN_MODULARITY for repair in repairs)
    extended = [_split_further(repairs[0])] if has_groups else []
    by_labels = replace(nothing, cut=cut_by_labels(cluster, nothing.cut)) if cluster.has_labels else nothing
    if cluster.has_labels:
        extended += [by_labels, *map(_following_labels, extended)]
    repairs = _ranked([*repairs, *extended], culprit.cut)
    if not repairs or not (has_groups or by_labels.cut.any()):
        return repairs, False
    repairs = _ranked([*repairs, _rejoin_flagged_parts(repairs[0])], culprit.cut)
    best = repairs[0]
    only_harms = best.true_links_cut and not by_labels.cut.any() and not cluster.suspected
    opens_alerts = (best.suspect_parts or 0) > 1 and not by_labels.cut.any()
    return repairs, not (only_harms or opens_alerts)
