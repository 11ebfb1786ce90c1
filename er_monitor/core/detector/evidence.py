"""Gather what the rules need to know of one cluster."""

from er_monitor.core.compiled.shapes import inspect, repeated_source
from er_monitor.core.detector.norms import Norms
from er_monitor.core.detector.rules import Evidence
from er_monitor.core.graph import Graph


def examine(graph: Graph, cluster: int, norms: Norms, alerting: bool = False) -> Evidence:
    row, settings = graph.state.clusters[cluster], graph.settings
    size = int(row["records"])
    if not size:
        return Evidence(0, norms, settings)
    inspected, assigned, groups, hub, hub_links = inspect(graph.state, cluster)
    source_bit = int(repeated_source(graph.state, cluster)) if settings.duplicate_free else 0
    return Evidence(
        size=size,
        norms=norms,
        settings=settings,
        labelled=int(row["labelled"]),
        entities=int(row["entities"]),
        groups=groups * size / inspected,
        assigned=2 * assigned > inspected,
        hub=graph.ids.name(hub),
        hub_number=hub,
        hub_links=hub_links,
        repeated_source=settings.duplicate_free[source_bit.bit_length() - 1] if source_bit else None,
        alerting=alerting,
    )
