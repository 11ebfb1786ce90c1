"""How accuracy moved between two runs, by whatever labels there are.

Labels on a sample leave doubt. Both runs are resampled with the same random weights (a Bayesian bootstrap), so that
what they share cancels, and the interval is that of the change itself.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from er_monitor.analysis.arrays import known
from er_monitor.analysis.estimates.estimator import TAIL, change_bounds
from er_monitor.analysis.labelled import Labelled
from er_monitor.analysis.summary import Capture
from er_monitor.core.snapshot import MEASURES
from er_monitor.core.view import View
from er_monitor.model import Array, Gold, PairGold

DRAWS = 1000
MOST_GROUPS = 2000  # entities are resampled in groups, so that the work is bounded

# A change that would not show in three decimals is no change, however sure it is.
NOTICEABLE = 0.001

# Other records are another test, which the same matcher passes a little better or worse.
OTHER_RECORDS = 0.01

PAIRS_RIGHT = "labelled_pairs_right"


@dataclass(frozen=True)
class Movement:
    """One measure in both runs, and the 95% interval of its change."""

    before: float | None
    after: float | None
    change: float | None
    low: float | None
    high: float | None
    significant_loss: bool = False
    significant_gain: bool = False


class Moves(NamedTuple):
    """What one set of labels shows."""

    measures: dict[str, Movement]
    bears: bool  # whether the runs differ in anything that the labels speak of
    for_all_records: bool  # if not, it is blind to false merges with unlabelled records


def _beyond(margin: float, moved: Movement) -> Movement:
    return replace(moved, significant_loss=(moved.high or 0) < -margin, significant_gain=(moved.low or 0) > margin)


def _movements(names: tuple[str, ...], old: Array, new: Array, bounds: Array) -> dict[str, Movement]:
    change = new - old
    low, high = np.minimum(bounds[0], change), np.maximum(bounds[1], change)
    rows = np.column_stack([old, new, change, low, high]).tolist()
    return {
        name: _beyond(NOTICEABLE, Movement(known(a), known(b), known(by), known(least), known(most)))
        for name, (a, b, by, least, most) in zip(names, rows, strict=True)
    }


def _bounds(before: Array, after: Array) -> Array:
    return np.quantile(after - before, [TAIL, 1 - TAIL], axis=0)


def _pairwise(true_together: Array, together: Array, true: Array) -> list[Array]:
    """Precision, recall and F1. A run that joins nothing has no precision, but its F1 is 0."""
    return [true_together / together, true_together / true, 2 * true_together / (together + true)]


def _observed(labelled: Labelled, weights: Array) -> Array:
    """The six measures on the labelled records, for each row of weights on the groups of entities."""
    cells = labelled.cells
    shared, cluster = cells.shared.astype(float), np.unique(cells.cluster, return_inverse=True)[1]
    in_cluster, in_entity = np.bincount(cluster, shared)[cluster], np.bincount(cells.entity, shared)[cells.entity]

    def total(per_record: Array | int) -> Array:
        return weights @ np.bincount(cells.entity % weights.shape[1], shared * per_record, weights.shape[1])

    with np.errstate(invalid="ignore"):
        precision, recall = total(shared / in_cluster) / total(1), total(shared / in_entity) / total(1)
        pairwise = _pairwise(total(shared - 1), total(in_cluster - 1), total(in_entity - 1))
        return np.column_stack([*pairwise, precision, recall, 2 * precision * recall / (precision + recall)])


def _labels_bear(before: Labelled, after: Labelled, complete: bool) -> bool:
    """Complete gold also speaks of a labelled record's unlabelled cluster-mates: they are foreign to it."""
    if complete and (before.size.clip(1) != after.size.clip(1)).any():
        return True
    clusters = before.cluster, after.cluster
    pieces = len(np.unique(clusters[0].astype(np.int64) << 32 | clusters[1]))
    return any(len(np.unique(side)) != pieces for side in clusters)


def _on_labelled(before: Labelled, after: Labelled, exact: bool) -> dict[str, Movement]:
    groups = min(len(before.gold.names), MOST_GROUPS)
    weights = np.ones((1, groups))
    if not exact:
        weights = np.vstack([weights, np.random.default_rng(0).exponential(size=(DRAWS, groups))])
    old, new = _observed(before, weights), _observed(after, weights)
    return _movements(MEASURES, old[0], new[0], _bounds(old, new))


def _for_all(before: Capture, after: Capture, pieces: Array | None) -> dict[str, Movement] | None:
    old, new = before.estimate, after.estimate
    if not old or not new or np.isnan([old.values, new.values]).any():
        return None
    return _movements(MEASURES, old.values, new.values, change_bounds(old, new, pieces))


def by_entities(before: Capture, after: Capture, pieces: Array | None) -> Moves | None:
    """Estimated for all records where the gold allows it, and else observed on the labelled ones."""
    if not (old := before.labelled) or not (new := after.labelled):
        return None
    whole = not before.snapshot.sampled and not after.snapshot.sampled
    same_records = np.array_equal(old.index, new.index)
    estimated = None if whole else _for_all(before, after, pieces)
    measures = estimated or _on_labelled(old, new, whole and same_records)
    if not same_records:
        # B-cubed falls as entities gain records, under the very same matcher. So it is compared on those of both runs.
        shared = _on_labelled(old.among(new.index), new.among(old.index), whole)
        measures = {
            name: shared[name] if "bcubed" in name else _beyond(OTHER_RECORDS, measures[name]) for name in MEASURES
        }
    bears = not same_records or _labels_bear(old, new, before.snapshot.settings.complete_gold)
    return Moves(measures, bears, whole or bool(estimated))


class Joined(NamedTuple):
    """What a run does with some labelled pairs."""

    together: Array  # whether each shares a cluster
    pairs: float  # how many pairs of any records do

    @classmethod
    def of(cls, view: View, labels: PairGold) -> Self:
        """A record that the run lacks is together with none."""
        left, right = view.find(labels.left), view.find(labels.right)
        together, sizes = (left >= 0) & (right >= 0), view.clusters().size.astype(np.int64)
        together[together] = view.cluster_of(left[together]) == view.cluster_of(right[together])
        return cls(together, float(sizes @ (sizes - 1) / 2))


def by_pairs(before: Joined, after: Joined, labels: PairGold) -> Moves:
    """The pairwise measures on labelled pairs, after closure, and the share of them that each run gets right."""
    runs = before.together, after.together
    # Pairs are of eight kinds, by their label and by what each run does. The weights of a kind add up to a gamma.
    kinds = np.arange(8)
    match, counts = kinds >> 2 == 1, np.bincount(labels.match * 4 + runs[0] * 2 + runs[1], minlength=8).astype(float)
    weights = counts[None]
    if not labels.exhaustive:
        weights = np.vstack([weights, np.random.default_rng(0).gamma(counts, size=(DRAWS, 8))])

    def measures(run: Joined, joined: Array) -> Array:
        together = np.array([run.pairs]) if labels.exhaustive else weights @ joined
        with np.errstate(invalid="ignore"):
            right = weights @ (joined == match) / weights.sum(axis=1)
            return np.column_stack([*_pairwise(weights @ (joined & match), together, weights @ match), right])

    old, new = measures(before, kinds & 2 == 2), measures(after, kinds & 1 == 1)
    found = _movements((*MEASURES[:3], PAIRS_RIGHT), old[0], new[0], _bounds(old, new))
    if labels.exhaustive:
        del found[PAIRS_RIGHT]  # it would overlook the false pairs, none of which is listed
    return Moves(found, labels.exhaustive or bool((runs[0] != runs[1]).any()), labels.exhaustive)


class Side(NamedTuple):
    """A copy of all that comparing a run by its gold takes."""

    capture: Capture
    gold: Gold | PairGold | None
    joined: Joined | None

    @classmethod
    def of(cls, view: View, capture: Capture) -> Self:
        """The capture must be of this very moment."""
        return cls(capture, view.gold, Joined.of(view, view.gold) if isinstance(view.gold, PairGold) else None)


def by_gold(before: Side, after: Side, pieces: Array | None = None) -> Moves | None:
    """By the gold that both runs have, if any of it is in either. `pieces` is as for `change_bounds`."""
    if not before.capture.coverage.seen and not after.capture.coverage.seen:
        return None
    if before.joined and after.joined and isinstance(after.gold, PairGold):
        return by_pairs(before.joined, after.joined, after.gold)
    return by_entities(before.capture, after.capture, pieces)
