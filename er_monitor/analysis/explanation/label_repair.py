"""Make a repair agree with what people have said: gold, answers and the pairs to keep apart."""

import networkx as nx
import numpy as np

from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.model import Array

# Past this many links, equally scored links are not ordered by their common neighbours, as that takes too long.
NEIGHBOUR_LINKS = 100_000


def cut_by_labels(cluster: ClusterCopy, cut: Array) -> Array:
    """Change a cut so that it parts all records that are known to differ, and spares every link known to be true.

    The parts are built up link by link, the surest first, skipping any link that would join records known to differ.

    Args:
        cluster: The cluster.
        cut: bool, (pairs,): the links to cut unless they are known to be true.

    Returns:
        bool, (pairs,): the links to cut.
    """
    members = len(cluster.names)
    parts = nx.utils.UnionFind(range(members))
    entity = cluster.entity.tolist()  # by the root of each part
    ends: dict[int, set[int]] = {}  # by root: the pairs of `cluster.different` that have an end in the part
    for pair, both in enumerate(cluster.different.T.tolist()):
        for member in both:
            ends.setdefault(member, set()).add(pair)

    def conflict(one: int, other: int) -> bool:
        two_entities = entity[one] != entity[other] and min(entity[one], entity[other]) >= 0
        return two_entities or not ends.get(one, set()).isdisjoint(ends.get(other, ()))

    links = _surest_first(cluster, cluster.linked & ((cluster.judged > 0) | (~cut & (cluster.judged == 0))))
    for left, right, decided in np.transpose(
        [cluster.left[links], cluster.right[links], cluster.decided[links]]
    ).tolist():
        one, other = parts[left], parts[right]
        if one != other and not (decided and conflict(one, other)):
            parts.union(one, other)
            entity[parts[one]] = max(entity[one], entity[other])
            if one in ends or other in ends:
                ends[parts[one]] = ends.pop(one, set()) | ends.pop(other, set())
    part = np.array([parts[member] for member in range(members)])
    return cluster.decided & (part[cluster.left] != part[cluster.right])


def _surest_first(cluster: ClusterCopy, links: Array) -> Array:
    """Sort the links in a mask: assignments, those known to be true, then by score, then by common neighbours."""
    rows = np.flatnonzero(links)
    shared = np.zeros(len(rows))
    if cluster.different.size and len(rows) <= NEIGHBOUR_LINKS:
        neighbours = {member: set(linked) for member, linked in cluster.graph(links).adjacency()}
        ends = zip(cluster.left[rows].tolist(), cluster.right[rows].tolist(), strict=True)
        shared = np.array([len(neighbours[left] & neighbours[right]) for left, right in ends])
    scores = np.nan_to_num(cluster.score[rows], nan=np.inf)
    return rows[np.lexsort((cluster.since[rows], -shared, -scores, -cluster.judged[rows], cluster.decided[rows]))]
