"""Generate candidate repairs for a cluster, and choose the one to recommend."""

from collections.abc import Iterable, Iterator

import networkx as nx
import numpy as np

from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.analysis.explanation.repairs import Repair
from er_monitor.model import Array

# Louvain takes some seconds at this many links. Past it, quicker label propagation finds the communities.
LOUVAIN_LINKS = 100_000
PROPAGATION_LINKS = 1_000_000
RESOLUTIONS = (1.0, 2.0, 4.0)
ROUNDS = 8  # of splitting the parts that are still suspect
THRESHOLD_QUANTILES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7)

# Below this modularity a cut has found no structure: the cluster is one dense mass.
MIN_MODULARITY = 0.3


def _drop_hub(cluster: ClusterCopy) -> Iterator[Repair]:
    decided = cluster.decided
    hub = int(np.bincount(np.append(cluster.left[decided], cluster.right[decided])).argmax())
    cut = decided & ((cluster.left == hub) | (cluster.right == hub))
    yield Repair(cluster, "drop_hub", f"Unlink the hub {cluster.names[hub]!r}", cut)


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


def find_repairs(cluster: ClusterCopy, for_cause: Repair | None = None) -> tuple[list[Repair], bool]:
    """The repairs that would split the cluster, and whether the first is recommended.

    Of those that follow real structure, the first is one that ends the alert and leaves the least in outsized parts.
    `for_cause` cuts the links that rest on the best cause, if there is one.
    """
    if not cluster.decided.any():
        return [], False
    repairs = [*filter(None, [for_cause]), *_drop_hub(cluster), *_raise_threshold(cluster), *_cut_communities(cluster)]
    repairs = [repair for repair in repairs if len(repair.sizes) > 1]

    def merit(repair: Repair) -> float:
        # A placeholder holds everything together alone, and leaves no structure to measure.
        placeholder = repair.kind == "drop_hub" and 10 * repair.sizes[0] <= len(cluster.names)
        return 1.0 if placeholder or repair is for_cause else repair.modularity

    def rank(repair: Repair) -> tuple[bool, bool, int, float]:
        outsized = repair.sizes[repair.sizes >= cluster.usual_limit].astype(int)
        return merit(repair) < MIN_MODULARITY, not repair.resolves, int((outsized**2).sum()), -merit(repair)

    repairs.sort(key=rank)
    if not repairs or merit(repairs[0]) < MIN_MODULARITY:
        return repairs, False
    further = _split_further(repairs[0])
    quiet = _rejoin_flagged_parts(further)
    offered = list({id(each): each for each in (quiet, further, *repairs)}.values())
    return (offered, True) if quiet.cut.any() else (offered[1:], False)
