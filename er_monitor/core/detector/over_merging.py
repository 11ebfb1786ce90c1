"""Signs of over-merging in the run as a whole: many flagged clusters, and large ones that the rules cannot judge."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.core.compiled.black_hole_rules import ALERTING, LARGE
from er_monitor.core.compiled.size_norms import HYSTERESIS
from er_monitor.core.compiled.state import ONE_GROUP
from er_monitor.core.detector.storm_limit import unlisted
from er_monitor.core.graph import Graph
from er_monitor.model import Array

# A run is over-merged if at least this many clusters are flagged, and they hold this share of its matched records.
WIDESPREAD_SUSPECTS = 10
WIDESPREAD_SHARE = 0.05

LARGE_LISTED = 20

# Why the rules cannot judge a run's large clusters.
CLUSTER_TABLE, BEST_MATCH_ONLY = "cluster_table", "best_match_only"
FEW_CANDIDATES, LARGE_GROUPS = "few_candidates", "large_groups"


@dataclass(frozen=True)
class OverMerging:
    """So many clusters are flagged that the run's threshold or model is the likely cause."""

    suspects: int
    records: int  # in the flagged clusters
    share: float  # of the records that are matched with any other

    @classmethod
    def of(cls, suspects: int, records: int, matched_records: int) -> Self | None:
        """Return an instance if this many flagged clusters and records amount to over-merging, and otherwise None."""
        if suspects < WIDESPREAD_SUSPECTS or records < WIDESPREAD_SHARE * matched_records:
            return None
        return cls(suspects, records, records / matched_records)


@dataclass(frozen=True)
class LargeCluster:
    """An outsized cluster, named by one of its members."""

    record: str
    size: int


@dataclass(frozen=True)
class LargeClusters:
    """Outsized clusters that raise no alert, because in this kind of log a true entity would look the same."""

    kind: str  # CLUSTER_TABLE, BEST_MATCH_ONLY, FEW_CANDIDATES or LARGE_GROUPS
    count: int
    largest: tuple[LargeCluster, ...]


def unlisted_suspects(graph: Graph) -> int:
    """Count the flagged clusters that have no alert, because their size class is full."""
    return int(np.count_nonzero(unlisted(graph.tracked())))


def flagged_clusters(graph: Graph, acknowledged: list[int]) -> Array:
    """Return the evidence rows of the clusters that a rule flags, except the `acknowledged` ones."""
    tracked = graph.tracked()
    rows = tracked[np.flatnonzero(tracked["matched_rules"] & ALERTING)]
    return rows[~np.isin(rows["cluster"], acknowledged)]


def over_merging(graph: Graph, acknowledged: list[int]) -> OverMerging | None:
    """Test whether the run is over-merged. Acknowledged clusters do not count."""
    sizes = flagged_clusters(graph, acknowledged)["records"]
    return OverMerging.of(len(sizes), int(sizes.sum()), int(graph.totals["records"] - graph.state.census.sizes[1]))


def kind_of_large(assigned: int, records: int, largest_group: float, norms: np.record) -> str:
    """Say why large clusters cannot be judged.

    Args:
        assigned: How many of their records have a cluster label.
        records: How many records they have.
        largest_group: The highest mean size, in any of them, of the groups that were all compared with each other.
        norms: The run's size norms.
    """
    if 2 * assigned > records:
        return CLUSTER_TABLE
    if norms["mostly_trees"]:
        return BEST_MATCH_ONLY
    # A cap on candidates bounds the groups as it bounds the densely linked clusters.
    return FEW_CANDIDATES if largest_group * HYSTERESIS <= norms["densest"] else LARGE_GROUPS


def large_clusters(graph: Graph) -> LargeClusters | None:
    """List the outsized clusters that the rules cannot judge. None if there are none."""
    tracked = graph.tracked()
    rows = tracked[np.flatnonzero((tracked["matched_rules"] == LARGE) & (tracked["alert_rules"] == 0))]
    if not len(rows):
        return None
    largest_group = (rows["records"] / rows["groups"]).max() * ONE_GROUP
    kind = kind_of_large(rows["assigned"].sum(), rows["records"].sum(), largest_group, graph.norms)
    top = rows[rows["records"] >= np.sort(rows["records"])[-LARGE_LISTED:][0]]
    names = graph.ids.names().take(graph.hubs(top["cluster"])[0]).to_pylist()
    listed = sorted(map(LargeCluster, names, top["records"].tolist()), key=lambda large: (-large.size, large.record))
    return LargeClusters(kind, len(rows), tuple(listed[:LARGE_LISTED]))
