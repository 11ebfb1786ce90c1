"""What the rules would make of a cluster's parts, if some of its links were retracted.

The cluster is built again in a graph of its own, so the very rules of the monitor judge it. They need the norms of the
whole run, which follow from its census: the census of the run, less that of the cluster, plus that of its parts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from er_monitor.core.compiled.events import Rows
from er_monitor.core.compiled.predicates import ALERTING
from er_monitor.core.graph import Graph
from er_monitor.core.monitor import Monitor
from er_monitor.core.view import View
from er_monitor.model import ASSIGNMENT, DECISION, Array, Finding, Gold, Values
from er_monitor.options import Settings

_TABLES, _TOTALS = ("sizes", "dense_sizes", "octaves"), ("matched", "dense", "bare_lead")


def _census_of(graph: Graph, length: int) -> dict[str, Array]:
    """A copy of all the counts that the norms come from, with `length` sizes."""
    counts = {name: getattr(graph.state.census, name).copy() for name in _TABLES[1:]}
    sizes = graph.state.census.sizes[: graph.totals["largest"] + 1]
    return (
        counts
        | {name: np.array(graph.totals[name]) for name in _TOTALS}
        | {"sizes": np.pad(sizes, (0, length - len(sizes)))}
    )


@dataclass(frozen=True)
class Rehearsal:
    """A whole cluster, apart from its monitor. Its members are numbered from 0, and so are the ends of its pairs."""

    settings: Settings
    names: pa.StringArray
    entity: Array  # of each member, numbered from 0, or -1
    values: Values | None
    findings: list[Finding]
    kind: Array  # of each pair
    left: Array
    right: Array
    linked: Array
    census: dict[str, Array]  # of the whole run

    @classmethod
    def of(cls, view: View, members: Array, entity: Array, left: Array, right: Array, linked: Array) -> Self:
        """From all the members of a cluster, labels included, and all the pairs among them."""
        graph, names, values = view._graph, view.names(members).cast(pa.string()), None
        if (declared := graph.declared).has_digests:
            values = Values(names, declared.digests(declared.by_row(declared.limits.values, graph.rows)[members]))
        kind = np.where(view.is_label(members)[right], ASSIGNMENT, DECISION).astype(np.uint8)
        ends = left.astype(np.int32), right.astype(np.int32)
        census = _census_of(graph, int(graph.totals["largest"]) + 2)
        return cls(view.settings, names, entity, values, list(graph.findings), kind, *ends, linked, census)

    def _built(self, linked: Array) -> Graph:
        monitor = Monitor(self.settings)
        monitor.black_holes.storm.close()  # so that the kernel does not pause for alerts
        graph, labelled = monitor.graph, np.flatnonzero(self.entity >= 0)
        graph.number(self.names)
        if len(labelled):
            entities = pa.array(np.arange(self.entity.max() + 1)).cast(pa.string())
            graph.set_gold(Gold(self.names.take(labelled), self.entity[labelled], entities))
        if self.values:
            graph.set_values(self.values)
        graph.set_findings(self.findings)
        graph.reserve(len(linked), timed=False, matched=False)
        rows, done = Rows(self.kind, self.left, self.right, linked, np.full(len(linked), np.nan)), 0
        while done < len(linked):
            done = graph.apply(rows, done, len(linked))
        return graph

    @cached_property
    def _rest_of_run(self) -> dict[str, Array]:
        own = _census_of(self._built(self.linked), len(self.census["sizes"]))
        return {name: counts - own[name] for name, counts in self.census.items()}

    def still_suspect(self, cut: Array) -> Array:
        """For each member, whether its part could hold the cluster's alert once the pairs in this mask are rejected."""
        graph = self._built(self.linked & ~cut)
        parts = _census_of(graph, len(self.census["sizes"]))
        after = {name: counts + parts[name] for name, counts in self._rest_of_run.items()}
        graph.state = graph.state._replace(
            census=graph.state.census._replace(**{name: after[name] for name in _TABLES})
        )
        for name in _TOTALS:
            graph.totals[name] = after[name]
        graph.totals["largest"], graph.totals["census_moved"] = np.flatnonzero(after["sizes"])[-1], 1
        cluster = graph.state.records["cluster"][: len(self.names)]
        graph.review(cluster)
        return graph.state.tracked["held_signs"][graph.state.clusters["slot"][cluster]] & ALERTING != 0
