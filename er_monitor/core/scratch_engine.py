"""A throwaway engine for what-if questions: another threshold, a repair, or clusters that were computed elsewhere."""

from typing import Self

import numpy as np
import pyarrow as pa

from er_monitor.core.compiled.apply_events import EventRows
from er_monitor.core.compiled.black_hole_rules import ALERTING
from er_monitor.core.engine import Engine
from er_monitor.core.graph import Graph
from er_monitor.core.view import View
from er_monitor.model import Array, FieldDigests, Gold
from er_monitor.options import Settings

# The counts of clusters by size and shape from which the size norms follow, by the name of their table or total.
CensusCounts = dict[str, Array]
_CENSUS_TABLES = ("sizes", "dense_sizes", "octaves")
_CENSUS_TOTALS = ("matched", "dense", "tree_majority")


class ScratchEngine(Engine):
    """An engine that applies the black-hole rules, but opens no alerts and so never pauses for one.

    Attributes:
        view: Reads this engine.
    """

    def __init__(self, settings: Settings, graph: Graph | None = None) -> None:
        super().__init__(settings, graph=graph)
        self.black_holes.storm.close()
        self.view = View(self)

    @classmethod
    def unlinked(cls, origin: View) -> Self:
        """Return an engine with the records, record numbers and gold of `origin`, in which each record is alone."""
        engine = cls(origin.settings, origin._graph.unlinked_copy())
        engine.gold = origin.gold
        engine.judge = origin.judge
        engine.graph.set_gold(origin.gold if isinstance(origin.gold, Gold) else None)
        return engine

    def apply_pairs(self, rows: EventRows, start: int, stop: int) -> None:
        """Apply `rows[start:stop]`, whose ends are record numbers, to the clusters. No score is tallied."""
        while start < stop:
            start = self.graph.apply(rows, start, stop)

    def flagged_under(self, census: CensusCounts) -> Array:
        """Apply the rules with the size norms of another census, which replaces this engine's own.

        Returns:
            bool, (records,): whether an open alert on each record's cluster would stay open.
        """
        graph = self.graph
        tables = {name: census[name] for name in _CENSUS_TABLES}
        graph.state = graph.state._replace(census=graph.state.census._replace(**tables))
        for name in _CENSUS_TOTALS:
            graph.totals[name] = census[name]
        graph.totals["largest"] = np.flatnonzero(census["sizes"])[-1]
        graph.totals["norms_stale"] = 1
        cluster = graph.state.records["cluster"][: graph.rows]
        graph.evaluate_rules(cluster)
        return graph.state.tracked["margin_rules"][graph.state.clusters["slot"][cluster]] & ALERTING != 0


def census_counts(view: View, length: int | None = None) -> CensusCounts:
    """Copy an engine's census. Two censuses whose tables of sizes have one `length` can be added and subtracted."""
    graph = view._graph
    sizes = graph.state.census.sizes[: graph.totals["largest"] + 1]
    counts = {name: getattr(graph.state.census, name).copy() for name in _CENSUS_TABLES[1:]}
    counts |= {name: np.array(graph.totals[name]) for name in _CENSUS_TOTALS}
    return counts | {"sizes": np.pad(sizes, (0, 1 if length is None else length - len(sizes)))}


def constrained_values(view: View, records: Array) -> FieldDigests | None:
    """Copy the digests that these records have in the fields with a declared limit. None if there are none."""
    declared = view._graph.declared
    if not declared.has_digests:
        return None
    numbers = declared.by_row(declared.limits.values, view._graph.rows)[records]
    return FieldDigests(view.names(records).cast(pa.string()), declared.digests(numbers))
