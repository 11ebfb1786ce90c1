"""Accuracy after closure, under each kind of gold.

Entities are compared with the clusters on the labelled records. A list of all true pairs labels every record: the
pairs chain into entities, and a record in none of them is an entity of its own. Pairs that are merely labelled say
nothing of entities, so they give the pairwise measures on those pairs, and no others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.arrays import components
from er_monitor.analysis.labelled import Labelled
from er_monitor.analysis.measures.contingency import OBSERVED, Contingency
from er_monitor.analysis.measures.decisions import is_counted
from er_monitor.core.judge import PairJudge
from er_monitor.core.snapshot import Accuracy, Histogram, Snapshot, ratio, with_f1
from er_monitor.core.view import View
from er_monitor.model import Array, PairGold


@dataclass(frozen=True)
class PairEnds:
    """A copy of where the records of a pair gold lie. Arrays by end have two rows: left, then right."""

    exhaustive: bool
    match: Array
    record: Array
    counted: Array
    cluster: Array
    cluster_size: Array  # 0 for a record that the log never mentions

    @classmethod
    def of(cls, view: View) -> Self | None:
        """None unless the gold is one of pairs."""
        judge, gold = view.judge, view.gold
        if not isinstance(judge, PairJudge) or not isinstance(gold, PairGold):
            return None
        record = np.stack([judge.left, judge.right])
        cluster = view.cluster_of(record)
        return cls(
            gold.exhaustive, judge.match, record, is_counted(view, record), cluster, view.clusters().size[cluster]
        )

    def on_these_pairs(self) -> Accuracy:
        """The pairwise measures, where two records count as linked if they share a cluster."""
        counted = self.counted.all(axis=0)
        together, true = counted & (self.cluster[0] == self.cluster[1]), counted & self.match
        found = (together & true).sum()
        precision, recall, f1 = with_f1(ratio(found, together.sum()), ratio(found, true.sum()))
        return dict.fromkeys(OBSERVED) | {"pair_precision": precision, "pair_recall": recall, "pair_f1": f1}

    def on_all_records(self, sizes: Histogram) -> Accuracy:
        """Every measure, for a log with this many clusters of each size, if no other pair is true."""
        records, first, ends = np.unique(self.record.ravel(), return_index=True, return_inverse=True)
        entity = components(len(records), *ends.reshape(2, -1)[:, self.match])
        counted = self.counted.ravel()[first]
        entity, first = entity[counted], first[counted]
        cells = self.cluster.ravel()[first].astype(np.int64) << 32 | entity
        _, cell, shared = np.unique(cells, return_index=True, return_counts=True)
        cluster_size = self.cluster_size.ravel()[first[cell]]
        return Contingency.among_strangers(shared, entity[cell], cluster_size, sizes).measures()


def observed(snapshot: Snapshot, labelled: Labelled | None, pair_ends: PairEnds | None) -> Accuracy | None:
    """All of `OBSERVED`, from copies that were made at one position. None without gold."""
    if pair_ends:
        return pair_ends.on_all_records(snapshot.sizes) if pair_ends.exhaustive else pair_ends.on_these_pairs()
    if not labelled or not snapshot.gold:
        return None
    cells = labelled.cells
    # The engine keeps six of them itself. Its figures stand, so that a timeline ends on the summary's very digits.
    return Contingency.of(cells.cluster, cells.entity, cells.shared).measures() | snapshot.gold.observed
