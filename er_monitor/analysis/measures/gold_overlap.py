"""How the clusters overlap the gold, copied from the engine so that measures can be computed without its lock."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from er_monitor.analysis.arrays import top_indices
from er_monitor.core.gold_judge import PairJudge
from er_monitor.core.view import View
from er_monitor.model import Array, Gold

FRAGMENTS_LISTED = 30
EXAMPLES_LISTED = 20


class OverlapCells(NamedTuple):
    """The non-empty cells of the contingency table of clusters and gold entities: integer arrays, shape (cells,)."""

    cluster: Array
    entity: Array
    shared: Array  # the number of labelled records that the cluster and the entity share
    size: Array  # the cluster's size; 0 for a record that the log never mentions
    record: Array  # the gold's row for one of the shared records


@dataclass(frozen=True)
class Fragment:
    """The part of a gold entity that lies in one cluster: an example record, and the number of records."""

    record: str
    labelled: int


@dataclass(frozen=True)
class FragmentedEntity:
    """A gold entity and its fragments, largest first. `ed` is the number of clusters that it is spread over."""

    entity: str
    ed: int
    records: int
    fragments: list[Fragment]


@dataclass(frozen=True)
class LabelledRecords:
    """The cluster of each record in an entity gold.

    Attributes:
        gold: The gold of entities.
        index: The gold's row for each record that counts. Integers, shape (records,).
        cluster: Each record's cluster number. Integers, shape (records,).
        size: The size of that cluster, or 0 for a record that the log never mentions. Integers, shape (records,).
    """

    gold: Gold
    index: Array
    cluster: Array
    size: Array

    @classmethod
    def of(cls, view: View) -> Self | None:
        """Copy the labelled records from a view. Return None unless it has a gold of entities."""
        if not isinstance(view.gold, Gold):
            return None
        records = view.gold_records
        index = np.flatnonzero(view.is_live(records) | view.is_unseen(records) & (view.settings.unseen == "singleton"))
        cluster = view.cluster_of(records[index])
        return cls(view.gold, index, cluster, view.clusters().size[cluster])

    def among(self, index: Array) -> Self:
        """Return the subset whose gold rows are in `index`."""
        kept = np.isin(self.index, index)
        return type(self)(self.gold, self.index[kept], self.cluster[kept], self.size[kept])

    @cached_property
    def cells(self) -> OverlapCells:
        """The contingency table of clusters and entities."""
        entity = self.gold.entity[self.index]
        _, first, count = np.unique(self.cluster.astype(np.int64) << 32 | entity, return_index=True, return_counts=True)
        return OverlapCells(self.cluster[first], entity[first], count, self.size[first], self.index[first])

    @cached_property
    def ed(self) -> Array:
        """The Entity Distribution (number of clusters) of each gold entity. Integers, shape (entities,)."""
        return np.bincount(self.cells.entity, minlength=len(self.gold.names))

    def fragments(self, entity: int) -> FragmentedEntity:
        """List the clusters over which the gold entity with this number is spread."""
        cells = self.cells
        entity_cells = np.flatnonzero(cells.entity == entity)
        entity_cells = entity_cells[np.lexsort((cells.record[entity_cells], -cells.shared[entity_cells]))]
        parts = [
            Fragment(self.gold.records[int(cells.record[cell])].as_py(), int(cells.shared[cell]))
            for cell in entity_cells[:FRAGMENTS_LISTED]
        ]
        return FragmentedEntity(
            self.gold.names[entity].as_py(), len(entity_cells), int(cells.shared[entity_cells].sum()), parts
        )

    def most_fragmented(self, count: int = 10) -> list[FragmentedEntity]:
        """Return up to `count` entities that are spread over several clusters, highest ED first."""
        return [self.fragments(entity) for entity in top_indices(self.ed, count) if self.ed[entity] > 1]


@dataclass(frozen=True)
class LabelledPairs:
    """Counts of the labelled matches and non-matches, and of those whose two records share a cluster."""

    matches: int
    matches_together: int
    non_matches: int
    non_matches_together: int
    examples: list[list[str]]  # the ids of some non-matches that share a cluster

    @classmethod
    def of(cls, view: View) -> Self | None:
        """Count the labelled pairs of a view. Return None unless it has a gold of pairs."""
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
