"""The change in each accuracy measure between two runs, with its 95% interval.

Where the labels are a sample, both runs are resampled with the same random weights (a paired Bayesian bootstrap). What
the runs share then cancels, and the interval is that of the change itself.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from er_monitor.analysis.arrays import nan_to_none
from er_monitor.analysis.estimates.estimator import TAIL, change_bounds
from er_monitor.analysis.measures.gold_overlap import LabelledRecords
from er_monitor.analysis.overview.summary import SummaryInputs
from er_monitor.core.snapshot import MEASURES
from er_monitor.core.view import View
from er_monitor.model import Array, Gold, PairGold

DRAWS = 1000
MAX_GROUPS = 2000  # entities are resampled in groups, so that the work is bounded

# A change that would not show in three decimals is never significant, however narrow its interval.
MIN_CHANGE = 0.001

# The same matcher scores a little differently on different records, so there a change must be larger to count.
MIN_CHANGE_ON_OTHER_RECORDS = 0.01

PAIRS_RIGHT = "labelled_pairs_right"


@dataclass(frozen=True)
class MetricChange:
    """One measure in both runs, its change, and the 95% interval of the change. None means undefined."""

    before: float | None
    after: float | None
    change: float | None
    low: float | None
    high: float | None
    significant_loss: bool = False
    significant_gain: bool = False


class AccuracyChanges(NamedTuple):
    """The changes in accuracy that one set of labels shows.

    Attributes:
        measures: The change in each measure, by its name.
        bears: Whether the runs differ in anything that the labels cover.
        for_all_records: Whether the figures hold for all records. If not, they miss false merges with unlabelled ones.
    """

    measures: dict[str, MetricChange]
    bears: bool
    for_all_records: bool


def _with_significance(margin: float, moved: MetricChange) -> MetricChange:
    return replace(moved, significant_loss=(moved.high or 0) < -margin, significant_gain=(moved.low or 0) > margin)


def _metric_changes(names: tuple[str, ...], old: Array, new: Array, bounds: Array) -> dict[str, MetricChange]:
    change = new - old
    low, high = np.minimum(bounds[0], change), np.maximum(bounds[1], change)
    rows = np.column_stack([old, new, change, low, high]).tolist()
    changes = (
        MetricChange(nan_to_none(a), nan_to_none(b), nan_to_none(by), nan_to_none(lo), nan_to_none(hi))
        for a, b, by, lo, hi in rows
    )
    return {name: _with_significance(MIN_CHANGE, change) for name, change in zip(names, changes, strict=True)}


def _bootstrapped(names: tuple[str, ...], old: Array, new: Array) -> dict[str, MetricChange]:
    """Build the changes from arrays of shape (1 + draws, measures), whose first row is the unweighted sample."""
    return _metric_changes(names, old[0], new[0], np.quantile(new - old, [TAIL, 1 - TAIL], axis=0))


def _pairwise(true_together: Array, together: Array, true: Array) -> list[Array]:
    """Return precision, recall and F1 from counts of pairs. A run that joins nothing has no precision, and F1 0."""
    return [true_together / together, true_together / true, 2 * true_together / (together + true)]


def _observed(labelled: LabelledRecords, weights: Array) -> Array:
    """Compute the six measures on the labelled records, once for each bootstrap draw.

    Args:
        labelled: The labelled records of one run.
        weights: The weight of each group of entities in each draw; float64, shape (draws, groups).

    Returns:
        The measures in the order of MEASURES; float64, shape (draws, 6).
    """
    cells = labelled.cells
    shared = cells.shared.astype(float)
    cluster = np.unique(cells.cluster, return_inverse=True)[1]
    in_cluster, in_entity = np.bincount(cluster, shared)[cluster], np.bincount(cells.entity, shared)[cells.entity]

    def total(per_record: Array | int) -> Array:
        return weights @ np.bincount(cells.entity % weights.shape[1], shared * per_record, weights.shape[1])

    with np.errstate(invalid="ignore"):
        precision, recall = total(shared / in_cluster) / total(1), total(shared / in_entity) / total(1)
        pairwise = _pairwise(total(shared - 1), total(in_cluster - 1), total(in_entity - 1))
        return np.column_stack([*pairwise, precision, recall, 2 * precision * recall / (precision + recall)])


def _labelled_records_differ(before: LabelledRecords, after: LabelledRecords, complete: bool) -> bool:
    """Return whether the runs cluster the labelled records differently.

    With `complete` entities in the gold, an unlabelled cluster-mate is a known false merge, so sizes count too.
    """
    if complete and (before.size.clip(1) != after.size.clip(1)).any():
        return True
    cells = len(np.unique(before.cluster.astype(np.int64) << 32 | after.cluster))
    return any(len(np.unique(side)) != cells for side in (before.cluster, after.cluster))


def _observed_changes(before: LabelledRecords, after: LabelledRecords, exact: bool) -> dict[str, MetricChange]:
    groups = min(len(before.gold.names), MAX_GROUPS)
    weights = np.ones((1, groups))
    if not exact:
        weights = np.vstack([weights, np.random.default_rng(0).exponential(size=(DRAWS, groups))])
    return _bootstrapped(MEASURES, _observed(before, weights), _observed(after, weights))


def _estimated_changes(
    before: SummaryInputs, after: SummaryInputs, cell_sizes: Array | None
) -> dict[str, MetricChange] | None:
    old, new = before.estimate, after.estimate
    if not old or not new or np.isnan([old.values, new.values]).any():
        return None
    return _metric_changes(MEASURES, old.values, new.values, change_bounds(old, new, cell_sizes))


def _changes_by_entities(
    before: SummaryInputs, after: SummaryInputs, cell_sizes: Array | None
) -> AccuracyChanges | None:
    """Compare by entity gold: estimates for all records where the gold allows it, or else the observed measures."""
    if not (old := before.labelled) or not (new := after.labelled):
        return None
    whole = not before.snapshot.sampled and not after.snapshot.sampled
    same_records = np.array_equal(old.index, new.index)
    estimated = None if whole else _estimated_changes(before, after, cell_sizes)
    measures = estimated or _observed_changes(old, new, whole and same_records)
    if not same_records:
        # B-cubed falls as entities gain records, under the very same matcher. So it is compared on those of both runs.
        shared = _observed_changes(old.among(new.index), new.among(old.index), whole)
        pairwise = {name: _with_significance(MIN_CHANGE_ON_OTHER_RECORDS, measures[name]) for name in MEASURES[:3]}
        measures = shared | pairwise
    bears = not same_records or _labelled_records_differ(old, new, before.snapshot.settings.complete_gold)
    return AccuracyChanges(measures, bears, whole or bool(estimated))


class PairOutcomes(NamedTuple):
    """Which of some labelled pairs a run puts in one cluster."""

    together: Array  # bool, shape (labelled pairs,)
    pairs: float  # the number of all pairs of records, labelled or not, that share a cluster

    @classmethod
    def of(cls, view: View, labels: PairGold) -> Self:
        """Look the pairs up in a run. A record that the run lacks shares a cluster with no other."""
        left, right = view.find(labels.left), view.find(labels.right)
        sizes = view.clusters().size.astype(np.int64)
        together = (left >= 0) & (right >= 0)
        together[together] = view.cluster_of(left[together]) == view.cluster_of(right[together])
        return cls(together, float(sizes @ (sizes - 1) / 2))


def changes_by_pairs(before: PairOutcomes, after: PairOutcomes, labels: PairGold) -> AccuracyChanges:
    """Compare by labelled pairs: the pairwise measures after closure, and the share of the pairs that are right."""
    # Pairs are of eight kinds, by their label and by what each run does. The weights of a kind add up to a gamma.
    kinds = np.arange(8)
    match = kinds >= 4
    counts = np.bincount(labels.match * 4 + before.together * 2 + after.together, minlength=8).astype(float)
    weights = counts[None]
    if not labels.exhaustive:
        weights = np.vstack([weights, np.random.default_rng(0).gamma(counts, size=(DRAWS, 8))])

    def measures(run: PairOutcomes, joined: Array) -> Array:
        together = np.array([run.pairs]) if labels.exhaustive else weights @ joined
        with np.errstate(invalid="ignore"):
            right = weights @ (joined == match) / weights.sum(axis=1)
            return np.column_stack([*_pairwise(weights @ (joined & match), together, weights @ match), right])

    old, new = measures(before, kinds & 2 == 2), measures(after, kinds & 1 == 1)
    found = _bootstrapped((*MEASURES[:3], PAIRS_RIGHT), old, new)
    if labels.exhaustive:
        del found[PAIRS_RIGHT]  # it would overlook the false pairs, none of which is listed
    bears = labels.exhaustive or bool((before.together != after.together).any())
    return AccuracyChanges(found, bears, labels.exhaustive)


class LabelledRun(NamedTuple):
    """A copy of what is needed to compare one run with another by their gold."""

    capture: SummaryInputs
    gold: Gold | PairGold | None
    joined: PairOutcomes | None

    @classmethod
    def of(cls, view: View, capture: SummaryInputs) -> Self:
        """Copy from a view. `capture` must have been taken from it in its present state."""
        return cls(capture, view.gold, PairOutcomes.of(view, view.gold) if isinstance(view.gold, PairGold) else None)


def changes_by_gold(before: LabelledRun, after: LabelledRun, cell_sizes: Array | None = None) -> AccuracyChanges | None:
    """Compare the accuracy of two runs that have the same gold.

    Args:
        before: The earlier run.
        after: The later run.
        cell_sizes: `ClusterOverlap.size` of the two runs, or None if one's clusters are unions of the other's.

    Returns:
        The changes, or None if neither run holds a gold record.
    """
    if not before.capture.coverage.seen and not after.capture.coverage.seen:
        return None
    if before.joined and after.joined and isinstance(after.gold, PairGold):
        return changes_by_pairs(before.joined, after.joined, after.gold)
    return _changes_by_entities(before.capture, after.capture, cell_sizes)
