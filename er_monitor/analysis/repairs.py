"""Ways to break a cluster up, each previewed by what it would leave."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from er_monitor.analysis.arrays import components
from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.core.snapshot import Histogram, histogram
from er_monitor.model import Array

# Louvain takes some seconds at this many links. Past it, quicker label propagation finds the communities.
LOUVAIN_LINKS = 100_000
PROPAGATION_LINKS = 1_000_000
RESOLUTIONS = (1.0, 2.0, 4.0)
THRESHOLD_QUANTILES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7)

# Below this modularity a cut has found no structure: the cluster is one dense mass.
WORTH_CUTTING = 0.3


@dataclass(frozen=True)
class Rejection:
    """An event that retracts a link."""

    left: str
    right: str
    match: bool = False


@dataclass(frozen=True)
class Preview:
    """What a repair would leave."""

    number: int
    recommended: bool
    kind: str
    description: str
    links_cut: int
    parts: int
    sizes: list[int]  # the largest
    ec: Histogram | None
    ed: Histogram | None


@dataclass(frozen=True)
class Repair:
    """A set of links to retract."""

    cluster: ClusterCopy
    kind: str
    description: str
    cut: Array  # the pairs to reject

    @cached_property
    def parts(self) -> Array:
        """The part in which each member ends."""
        kept = self.cluster.linked & ~self.cut
        return components(len(self.cluster.names), self.cluster.left[kept], self.cluster.right[kept])

    @cached_property
    def sizes(self) -> Array:
        """The sizes of the parts, falling."""
        sizes = np.bincount(self.parts[~self.cluster.is_label])
        return -np.sort(-sizes[sizes > 0])

    @cached_property
    def modularity(self) -> float:
        """The share of links that stay inside the parts, less the share that would by chance."""
        one, other = (self.parts[side[self.cluster.linked]] for side in (self.cluster.left, self.cluster.right))
        ends = np.bincount(np.append(one, other)) / (2 * len(one))
        return float((one == other).mean() - (ends**2).sum())

    def events(self) -> Iterator[Rejection]:
        """What to add to the log."""
        names = self.cluster.names
        for left, right in zip(
            self.cluster.left[self.cut].tolist(), self.cluster.right[self.cut].tolist(), strict=True
        ):
            yield Rejection(names[left], names[right])

    def preview(self, number: int, recommended: bool) -> Preview:
        """The sizes that it leaves, and the EC and ED where there is gold."""
        cluster, ec, ed = self.cluster, None, None
        if (labelled := cluster.entity >= 0).any():
            part, entity = np.unique([self.parts[labelled], cluster.entity[labelled]], axis=1)
            ec, ed = _histogram(np.bincount(part)), _histogram(cluster.entity_ed - 1 + np.bincount(entity))
        cut, sizes = int(self.cut.sum()), self.sizes
        return Preview(number, recommended, self.kind, self.description, cut, len(sizes), sizes[:20].tolist(), ec, ed)


def _histogram(values: Array) -> Histogram:
    return histogram(np.bincount(values[values > 0]))


def _drop_hub(cluster: ClusterCopy) -> Iterator[Repair]:
    decided = cluster.decided
    hub = int(np.bincount(np.append(cluster.left[decided], cluster.right[decided])).argmax())
    cut = decided & ((cluster.left == hub) | (cluster.right == hub))
    yield Repair(cluster, "drop_hub", f"Unlink the hub {cluster.names[hub]!r}", cut)


def _raise_threshold(cluster: ClusterCopy) -> Iterator[Repair]:
    scores = cluster.score[cluster.decided & ~np.isnan(cluster.score)]
    if not len(scores):
        return
    distinct = np.unique(scores)
    above = np.searchsorted(distinct, np.quantile(scores, THRESHOLD_QUANTILES, method="lower"), side="right")
    repairs = [
        Repair(
            cluster,
            "raise_threshold",
            f"Raise this cluster's threshold to {t!r}",
            cluster.decided & (cluster.score < t),
        )
        for t in distinct[np.unique(above[above < len(distinct)])].tolist()
    ]
    if repairs:
        yield max(repairs, key=lambda repair: repair.modularity)


def _cut_communities(cluster: ClusterCopy) -> Iterator[Repair]:
    ends = cluster.left[cluster.linked], cluster.right[cluster.linked]
    if len(ends[0]) > PROPAGATION_LINKS:
        return
    graph = nx.Graph()
    graph.add_edges_from(zip(*(side.tolist() for side in ends), strict=True))

    def along(communities: Any, description: str) -> Repair:
        community = np.zeros(len(cluster.names), int)
        for number, members in enumerate(communities):
            community[list(members)] = number
        cut = cluster.decided & (community[cluster.left] != community[cluster.right])
        return Repair(cluster, "cut_communities", description, cut)

    if len(ends[0]) + 3 * len(graph) > LOUVAIN_LINKS:
        yield along(nx.community.fast_label_propagation_communities(graph, seed=0), "Cut along communities")
        return
    for resolution in RESOLUTIONS:
        communities = nx.community.louvain_communities(graph, resolution=resolution, seed=0)
        yield (repair := along(communities, f"Cut along communities (resolution {resolution:g})"))
        if repair.sizes[0] < cluster.usual_limit:
            return


def find_repairs(cluster: ClusterCopy, for_cause: Repair | None = None) -> tuple[list[Repair], bool]:
    """The repairs that would split the cluster, and whether the first is recommended.

    Of those that follow real structure, the first is the one that leaves the least in outsized parts.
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

    def rank(repair: Repair) -> tuple[bool, int, float]:
        outsized = repair.sizes[repair.sizes >= cluster.usual_limit].astype(int)
        return merit(repair) < WORTH_CUTTING, int((outsized**2).sum()), -merit(repair)

    repairs.sort(key=rank)
    return repairs, bool(repairs) and merit(repairs[0]) >= WORTH_CUTTING
