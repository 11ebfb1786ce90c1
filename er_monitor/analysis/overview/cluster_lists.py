"""Lists of clusters for reports and exports: the largest, the worst, or all of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from er_monitor.analysis.arrays import top_indices
from er_monitor.core.view import View


@dataclass(frozen=True)
class ListedCluster:
    """One row of a list of clusters.

    Attributes:
        record: The id of its best-connected member, by which the cluster is named.
        size: The number of its records.
        labelled: How many of them have a gold label.
        ec: The number of gold entities among those, or None if there is none.
        alert: The id of its open alert, if any.
        reasons: That alert's reasons.
    """

    record: str
    size: int
    labelled: int
    ec: int | None
    alert: str | None
    reasons: tuple[str, ...]

    @classmethod
    def of(cls, view: View, cluster: int) -> Self:
        """Describe the cluster with this number."""
        size, labelled, ec = (int(column[cluster]) for column in view.clusters())
        alert = view.alert_on(cluster)
        name = view.name(view.hub_of(cluster))
        return cls(name, size, labelled, ec or None, alert.id if alert else None, alert.reasons if alert else ())


def largest_clusters(view: View, count: int = 5) -> list[ListedCluster]:
    """Return the `count` largest clusters, leaving out singletons."""
    sizes = view.clusters().size
    return [ListedCluster.of(view, cluster) for cluster in top_indices(sizes, count) if sizes[cluster] > 1]


def worst_clusters(view: View, count: int = 5) -> list[ListedCluster]:
    """Return the `count` clusters with the highest EC, then the largest not shown by gold to be one entity."""
    sizes, labelled, entities = view.clusters()
    impure = np.flatnonzero(entities > 1)
    mixed = impure[top_indices(entities[impure].astype(np.int64) << 32 | sizes[impure], count)].tolist()
    sizes = np.where((labelled == sizes) & (entities == 1), 0, sizes)
    large = [cluster for cluster in top_indices(sizes, count) if sizes[cluster] > 1]
    return [ListedCluster.of(view, cluster) for cluster in dict.fromkeys(mixed + large)]


def cluster_table(view: View) -> pa.Table:
    """Return a table with the columns `record`, `cluster` and `size`, and one row for each record.

    Clusters are numbered from 1, in the order of their first records.
    """
    live = view.live_records()
    labels = view.cluster_of(live)
    sizes = view.clusters().size
    rows = np.arange(len(live))
    first = np.full(len(sizes), len(live))
    np.minimum.at(first, labels, rows)
    numbers = np.cumsum(first[labels] == rows)[first[labels]]
    return pa.table({"record": view.names(live), "cluster": numbers, "size": sizes[labels]})
