"""A snapshot with the figures added that take a walk over the gold."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from er_monitor.analysis.estimates import Estimate, estimate
from er_monitor.analysis.overlap import Labelled, largest, pair_gold_view
from er_monitor.core.compiled.shapes import inspect
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import Snapshot


@dataclass(frozen=True)
class Capture:
    """All that a summary needs from the monitor, so that the slow part can run without it."""

    snapshot: Snapshot
    labelled: Labelled | None

    @classmethod
    def of(cls, monitor: Monitor) -> "Capture":
        return cls(replace(monitor.snapshot(), pair_gold=pair_gold_view(monitor)), Labelled.of(monitor))

    @cached_property
    def estimate(self) -> Estimate | None:
        if not self.labelled or not self.snapshot.settings.complete_gold:
            return None
        return estimate(self.labelled, self.snapshot.sizes, self.snapshot.settings.sampling)

    def summary(self) -> Snapshot:
        return replace(self.snapshot, estimated=self.estimate.to_dict() if self.estimate else None)


def summarise(monitor: Monitor) -> Snapshot:
    return Capture.of(monitor).summary()


def describe(monitor: Monitor, cluster: int) -> dict[str, Any]:
    graph = monitor.graph
    row, alert = graph.state.clusters[cluster], monitor.black_holes.alert_on(cluster)
    return {
        "record": graph.ids.name(inspect(graph.state, cluster)[3]),
        "size": int(row["records"]),
        "labelled": int(row["labelled"]),
        "ec": int(row["entities"]) or None,
        "alert": alert.id if alert else None,
    }


def worst_clusters(monitor: Monitor, count: int = 5) -> list[dict[str, Any]]:
    """The clusters with the highest EC, and the largest."""
    clusters = monitor.graph.state.clusters[: monitor.graph.rows]
    sizes, entities = clusters["records"].astype(np.int64), clusters["entities"].astype(np.int64)
    mixed = [cluster for cluster in largest(entities << 32 | sizes, count) if entities[cluster] > 1]
    large = [cluster for cluster in largest(sizes, count) if sizes[cluster] > 1]
    return [describe(monitor, cluster) for cluster in dict.fromkeys(mixed + large)]
