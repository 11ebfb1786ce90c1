"""Name clusters to a reader: the worst few, or all of them as a table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from er_monitor.analysis.arrays import largest
from er_monitor.core.view import View


@dataclass(frozen=True)
class Cluster:
    """A cluster, known by one of its records."""

    record: str
    size: int
    labelled: int
    ec: int | None
    alert: str | None
    reasons: tuple[str, ...]

    @classmethod
    def of(cls, view: View, cluster: int) -> Self:
        """Describe the cluster of this number."""
        size, labelled, ec = (int(column[cluster]) for column in view.clusters())
        alert = view.alert_on(cluster)
        name = view.name(view.hub_of(cluster))
        return cls(name, size, labelled, ec or None, alert.id if alert else None, alert.reasons if alert else ())


def largest_clusters(view: View, count: int = 5) -> list[Cluster]:
    """The largest that hold more than one record."""
    sizes = view.clusters().size
    return [Cluster.of(view, cluster) for cluster in largest(sizes, count) if sizes[cluster] > 1]


def worst_clusters(view: View, count: int = 5) -> list[Cluster]:
    """The clusters with the highest EC, and the largest that gold does not show to be one entity."""
    sizes, labelled, entities = view.clusters()
    sizes = np.where((labelled == sizes) & (entities == 1), 0, sizes)
    mixed = [cluster for cluster in largest(entities.astype(np.int64) << 32 | sizes, count) if entities[cluster] > 1]
    large = [cluster for cluster in largest(sizes, count) if sizes[cluster] > 1]
    return [Cluster.of(view, cluster) for cluster in dict.fromkeys(mixed + large)]


def cluster_table(view: View) -> pa.Table:
    """Each record, its cluster and that cluster's size. Clusters count from 1, in the order of their first records."""
    live = view.live_records()
    labels = view.cluster_of(live)
    sizes, rows = view.clusters().size, np.arange(len(live))
    first = np.full(len(sizes), len(live))
    np.minimum.at(first, labels, rows)
    numbers = np.cumsum(first[labels] == rows)[first[labels]]
    return pa.table({"record": view.names(live), "cluster": numbers, "size": sizes[labels]})
