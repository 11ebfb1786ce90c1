"""Predict whether the black-hole rules would still flag a cluster's parts after some of its links are retracted.

The cluster is rebuilt in a scratch engine, so that the real rules judge it. They need the size norms of the whole
run, which follow from its census: that of the run, minus that of the cluster, plus that of the cluster's parts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from er_monitor.core.compiled.apply_events import EventRows
from er_monitor.core.scratch_engine import CensusCounts, ScratchEngine, census_counts, constrained_values
from er_monitor.core.view import View
from er_monitor.model import ASSIGNMENT, DECISION, Array, EntityBound, FieldDigests, Gold, KeptApart
from er_monitor.options import Settings


@dataclass(frozen=True)
class RepairSimulation:
    """A picklable copy of all that the rules need to judge one cluster. Its members are numbered from 0."""

    settings: Settings
    names: pa.StringArray
    entity: Array  # int, (members,): the gold entity, numbered from 0, or -1
    values: FieldDigests | None
    answered: list[EntityBound]  # the sets of records that answers show to be several entities
    cleared: list[tuple[tuple[str, ...], int]]  # as `ClusterChecks.cleared` gives them
    kept_apart: KeptApart
    pairs: EventRows
    census: CensusCounts  # of the whole run

    @classmethod
    def of(cls, view: View, members: Array, entity: Array, left: Array, right: Array, linked: Array) -> Self:
        """Copy a whole cluster.

        Args:
            view: The engine that holds the cluster.
            members: int, (members,): the record number of every member, cluster labels included.
            entity: int, (members,): the gold entity of each, numbered from 0, or -1.
            left: int, (pairs,): one end of each pair among the members, as an index into `members`.
            right: int, (pairs,): the other end.
            linked: bool, (pairs,): whether the pair is a link.
        """
        kind = np.where(view.is_label(members)[right], ASSIGNMENT, DECISION).astype(np.uint8)
        pairs = EventRows(kind, left.astype(np.int32), right.astype(np.int32), linked, np.full(len(linked), np.nan))
        names = view.names(members).cast(pa.string())
        values = constrained_values(view, members)
        cluster = int(view.cluster_of(members[0]))
        by_people = view.entity_bounds(), view.checks.cleared(), view.kept_apart_in(cluster)
        return cls(view.settings, names, entity, values, *by_people, pairs, census_counts(view))

    def still_flagged(self, cut: Array) -> Array:
        """Simulate a repair.

        Args:
            cut: bool, (pairs,): the pairs to reject.

        Returns:
            bool, (members,): whether the part in which each member ends would keep an alert open.
        """
        engine = self._rebuild(self.pairs.accepted & ~cut)
        parts = census_counts(engine.view, len(self.census["sizes"]))
        after = {name: counts + parts[name] for name, counts in self._rest_of_run.items()}
        return engine.flagged_under(after)[: len(self.names)]

    @cached_property
    def _rest_of_run(self) -> CensusCounts:
        own = census_counts(self._rebuild(self.pairs.accepted).view, len(self.census["sizes"]))
        return {name: counts - own[name] for name, counts in self.census.items()}

    def _rebuild(self, linked: Array) -> ScratchEngine:
        engine = ScratchEngine(self.settings)
        graph = engine.graph
        graph.number(self.names)
        if len(labelled := np.flatnonzero(self.entity >= 0)):
            entities = pa.array(np.arange(self.entity.max() + 1)).cast(pa.string())
            graph.set_gold(Gold(self.names.take(labelled), self.entity[labelled], entities))
        if self.values:
            graph.set_values(self.values)
        graph.set_findings(self.answered, self.cleared)
        graph.set_kept_apart(self.kept_apart)
        graph.reserve_pairs(len(linked), timed=False, matched=False)
        engine.apply_pairs(self.pairs._replace(accepted=linked), 0, len(linked))
        return engine
