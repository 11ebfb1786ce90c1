"""Accuracy of the clusters on the labelled records, for each kind of gold.

A gold of entities is compared with the clusters on its own records. A list of all true pairs labels every record:
the pairs chain into entities, and a record in none of them is an entity of its own. Any other list of labelled
pairs defines no entities, so it gives only the pairwise measures, on those pairs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.arrays import connected_components
from er_monitor.analysis.measures.contingency import OBSERVED, Contingency
from er_monitor.analysis.measures.decision_accuracy import is_counted
from er_monitor.analysis.measures.gold_overlap import LabelledRecords
from er_monitor.core.gold_judge import PairJudge
from er_monitor.core.snapshot import Accuracy, Histogram, Snapshot, ratio, with_f1
from er_monitor.core.view import View
from er_monitor.model import Array, PairGold


@dataclass(frozen=True)
class PairGoldClusters:
    """A copy of the clusters in which the records of a pair gold lie.

    Attributes:
        exhaustive: Whether the gold lists every true pair.
        match: Whether each pair is true. Booleans, shape (pairs,).
        record: Record numbers. Like the arrays below, of shape (2, pairs): the left ends, then the right.
        counted: Whether each record counts in the measures.
        cluster: Each record's cluster number.
        cluster_size: The size of that cluster, or 0 for a record that the log never mentions.
    """

    exhaustive: bool
    match: Array
    record: Array
    counted: Array
    cluster: Array
    cluster_size: Array

    @classmethod
    def of(cls, view: View) -> Self | None:
        """Copy the data from a view. Return None unless it has a gold of pairs."""
        judge, gold = view.judge, view.gold
        if not isinstance(judge, PairJudge) or not isinstance(gold, PairGold) or gold.from_answers:
            return None
        record = np.stack([judge.left, judge.right])
        cluster = view.cluster_of(record)
        return cls(
            gold.exhaustive, judge.match, record, is_counted(view, record), cluster, view.clusters().size[cluster]
        )

    def on_these_pairs(self) -> Accuracy:
        """Return the pairwise measures on the labelled pairs, taking records in one cluster as matched."""
        counted = self.counted.all(axis=0)
        together = counted & (self.cluster[0] == self.cluster[1])
        true = counted & self.match
        found = (together & true).sum()
        precision, recall, f1 = with_f1(ratio(found, together.sum()), ratio(found, true.sum()))
        return dict.fromkeys(OBSERVED) | {"pair_precision": precision, "pair_recall": recall, "pair_f1": f1}

    def on_all_records(self, sizes: Histogram) -> Accuracy:
        """Return every measure, taking all unlisted pairs as false. `sizes` counts the log's clusters by size."""
        records, first, ends = np.unique(self.record.ravel(), return_index=True, return_inverse=True)
        entity = connected_components(len(records), *ends.reshape(2, -1)[:, self.match])
        counted = self.counted.ravel()[first]
        entity, first = entity[counted], first[counted]
        cells = self.cluster.ravel()[first].astype(np.int64) << 32 | entity
        _, cell, shared = np.unique(cells, return_index=True, return_counts=True)
        cluster_size = self.cluster_size.ravel()[first[cell]]
        return Contingency.with_unlisted_as_singletons(shared, entity[cell], cluster_size, sizes).measures()


def observed_accuracy(
    snapshot: Snapshot, labelled: LabelledRecords | None, pair_ends: PairGoldClusters | None
) -> Accuracy | None:
    """Return the measures in `OBSERVED`, or None without gold. The arguments must be from one position."""
    if pair_ends:
        return pair_ends.on_all_records(snapshot.sizes) if pair_ends.exhaustive else pair_ends.on_these_pairs()
    if not labelled or not snapshot.gold:
        return None
    cells = labelled.cells
    # The engine maintains six of the measures. Its values are used, so that the timeline and the summary agree exactly.
    return Contingency.of(cells.cluster, cells.entity, cells.shared).measures() | snapshot.gold.observed
