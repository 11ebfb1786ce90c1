"""Copy out of a monitor how its clusters meet the gold."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from er_monitor.analysis.arrays import largest
from er_monitor.core.judge import PairJudge
from er_monitor.core.view import View
from er_monitor.model import Array, Gold

FRAGMENTS_LISTED = 30
EXAMPLES_LISTED = 20


class Cells(NamedTuple):
    """One row for each cluster and entity that share labelled records."""

    cluster: Array
    entity: Array
    shared: Array  # n(c,e)
    size: Array  # of the cluster; 0 for a record that the log never mentions
    record: Array  # the index in the gold of one such record


@dataclass(frozen=True)
class Fragment:
    """The part of an entity that lies in one cluster: one of its records, and how many there are."""

    record: str
    labelled: int


@dataclass(frozen=True)
class Fragmented:
    """A gold entity, and the clusters that it is spread over, largest share first."""

    entity: str
    ed: int
    records: int
    fragments: list[Fragment]


@dataclass(frozen=True)
class Labelled:
    """The labelled records. Copying them is quick, and the rest can be done while the monitor moves on."""

    gold: Gold
    index: Array  # into the gold
    cluster: Array
    size: Array

    @classmethod
    def of(cls, view: View) -> Self | None:
        """None unless the gold is one of entities."""
        if not isinstance(view.gold, Gold):
            return None
        records = view.gold_records
        index = np.flatnonzero(view.is_live(records) | view.is_unseen(records) & (view.settings.unseen == "singleton"))
        cluster = view.cluster_of(records[index])
        return cls(view.gold, index, cluster, view.clusters().size[cluster])

    def among(self, index: Array) -> Self:
        """Only these of the gold's records."""
        kept = np.isin(self.index, index)
        return type(self)(self.gold, self.index[kept], self.cluster[kept], self.size[kept])

    @cached_property
    def cells(self) -> Cells:
        """The contingency table of clusters and entities."""
        entity = self.gold.entity[self.index]
        _, first, count = np.unique(self.cluster.astype(np.int64) << 32 | entity, return_index=True, return_counts=True)
        return Cells(self.cluster[first], entity[first], count, self.size[first], self.index[first])

    @cached_property
    def ed(self) -> Array:
        """The Entity Distribution of each entity."""
        return np.bincount(self.cells.entity, minlength=len(self.gold.names))

    def fragments(self, entity: int) -> Fragmented:
        """Where the records of one entity lie."""
        cells = self.cells
        own = np.flatnonzero(cells.entity == entity)
        own = own[np.lexsort((cells.record[own], -cells.shared[own]))]
        parts = [
            Fragment(self.gold.records[int(cells.record[cell])].as_py(), int(cells.shared[cell]))
            for cell in own[:FRAGMENTS_LISTED]
        ]
        return Fragmented(self.gold.names[entity].as_py(), len(own), int(cells.shared[own].sum()), parts)

    def most_fragmented(self, count: int = 10) -> list[Fragmented]:
        """The entities with the highest ED, where that is over 1."""
        return [self.fragments(entity) for entity in largest(self.ed, count) if self.ed[entity] > 1]


@dataclass(frozen=True)
class LabelledPairs:
    """How the clusters treat the labelled pairs."""

    matches: int
    matches_together: int
    non_matches: int
    non_matches_together: int
    examples: list[list[str]]  # of non-matches that share a cluster

    @classmethod
    def of(cls, view: View) -> Self | None:
        """None unless the gold is one of pairs."""
        judge = view.judge
        if not isinstance(judge, PairJudge):
            return None
        together = view.cluster_of(judge.left) == view.cluster_of(judge.right)
        wrong = np.flatnonzero(together & ~judge.match)
        return cls(
            matches=int(judge.match.sum()),
            matches_together=int((together & judge.match).sum()),
            non_matches=int((~judge.match).sum()),
            non_matches_together=len(wrong),
            examples=[[view.name(judge.left[pair]), view.name(judge.right[pair])] for pair in wrong[:EXAMPLES_LISTED]],
        )
