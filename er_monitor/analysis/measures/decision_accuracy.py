"""Accuracy of the matcher's standing decisions, pair by pair, before transitive closure."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.core.gold_judge import EntityJudge, PairJudge
from er_monitor.core.snapshot import ratio, with_f1
from er_monitor.core.view import View
from er_monitor.model import Array

# Pairs are checked against the gold in chunks, as that takes several times the memory of the pairs themselves.
PAIRS_AT_ONCE = 2**18


@dataclass(frozen=True)
class DecisionAccuracy:
    """Counts of true links (`tp`), false links (`fp`) and true pairs with no link (`fn`), with their measures."""

    tp: int
    fp: int
    fn: int
    precision: float | None
    recall: float | None
    f1: float | None

    @classmethod
    def of(cls, tp: int, fp: int, true_pairs: int) -> Self:
        """Compute the measures from the counts of links and the number of true pairs in the gold.

        >>> DecisionAccuracy.of(tp=3, fp=0, true_pairs=5)
        DecisionAccuracy(tp=3, fp=0, fn=2, precision=1.0, recall=0.6, f1=0.7499999999999999)
        """
        return cls(tp, fp, true_pairs - tp, *with_f1(ratio(tp, tp + fp), ratio(tp, true_pairs)))


@dataclass(frozen=True)
class StandingLinks:
    """A copy of the links, to be checked against the gold after the engine's lock is released.

    `left` and `right` are record numbers: int32, shape (links,).
    """

    left: Array
    right: Array
    judge: EntityJudge | PairJudge
    true_pairs: int

    @classmethod
    def of(cls, view: View) -> Self | None:
        """Copy the links from a view. Return None without gold, or if the log holds only cluster assignments."""
        if view.judge is None or view.gold_is_answers:
            return None
        pairs = view.pairs()
        linked = pairs.since > 0
        left, right = pairs.left[linked], pairs.right[linked]
        assigned = view.is_label(right)
        if assigned.any():
            if assigned.all() and view.is_label(pairs.right).all():
                return None
            left, right = left[~assigned], right[~assigned]
        return cls(left, right, view.judge, count_true_pairs(view))

    def accuracy(self) -> DecisionAccuracy:
        """Check every link against the gold."""
        tp = fp = 0
        for start in range(0, len(self.left), PAIRS_AT_ONCE):
            chunk = slice(start, start + PAIRS_AT_ONCE)
            truth = self.judge(self.left[chunk], self.right[chunk])
            tp += int((truth > 0).sum())
            fp += int((truth < 0).sum())
        return DecisionAccuracy.of(tp, fp, self.true_pairs)


def is_counted(view: View, records: Array) -> Array:
    """Return whether each gold record counts in the measures: never if deleted, and as --unseen says if unseen."""
    return view.is_live(records) | view.is_unseen(records) & (view.settings.unseen == "singleton")


def count_true_pairs(view: View) -> int:
    """Return the number of true pairs among the gold records that count."""
    judge = view.judge
    if isinstance(judge, PairJudge):
        return int((judge.match & is_counted(view, judge.left) & is_counted(view, judge.right)).sum())
    sizes = np.bincount(view.entity_of(view.gold_records[is_counted(view, view.gold_records)]))
    return int(sizes @ (sizes - 1)) // 2
