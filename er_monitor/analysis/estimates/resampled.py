"""An estimate that keeps its resampling draws, so that two runs under one gold can be compared draw by draw."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.arrays import known
from er_monitor.analysis.estimates.gold_sample import DRAWS, GoldSample
from er_monitor.analysis.intervals import Interval
from er_monitor.core.snapshot import MEASURES
from er_monitor.model import Array

TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """The six measures, in the order of `MEASURES`. NaN is undefined."""

    values: Array
    draws: Array  # a row of six for each resampling
    sample: GoldSample

    @classmethod
    def certain(cls, values: Array, sample: GoldSample) -> Self:
        """Values that no resampling would move."""
        return cls(values, np.tile(values, (DRAWS, 1)), sample)

    def value(self, measure: str) -> float:
        """One measure, by its name."""
        return float(self.values[MEASURES.index(measure)])

    def intervals(self) -> dict[str, Interval]:
        """Each measure with its 95% interval.

        The truth can lie right at an end, as when the sample holds every error there is. So the ends are rounded
        outwards, to the three decimals that are shown.
        """
        low, high = _tails(self.draws, least=0)
        if not self.sample.covers_log:
            low, high = np.floor(np.round(low * 1000, 6)) / 1000, np.ceil(np.round(high * 1000, 6)) / 1000
        rows = np.column_stack([self.values, np.minimum(low, self.values), np.maximum(high, self.values)])
        return {measure: Interval(*map(known, row)) for measure, row in zip(MEASURES, rows.tolist(), strict=True)}


def _tails(draws: Array, least: int) -> tuple[Array, Array]:
    """The two quantiles. A draw in which a measure is undefined widens both."""
    low, high = np.nan_to_num(draws, nan=least), np.nan_to_num(draws, nan=1)
    return np.quantile(low, TAIL, axis=0), np.quantile(high, 1 - TAIL, axis=0)


def change_bounds(before: Estimate, after: Estimate, pieces: Array | None = None) -> Array:
    """The 95% interval of `after` minus `before` under one gold: a row of six low ends, and one of high ends.

    The runs are resampled alike, so what they share cancels. A rare change that the sample missed would cancel too.
    So the interval reaches, each way, at least as far as one more changed entity would move a measure, unless less
    than that has changed. `pieces` tells how much has: the sizes of the intersections of the runs' clusters.
    Without it, one run's clusters are taken to lie inside the other's, as those of two thresholds do.
    """
    change = after.values - before.values
    low, high = _tails(after.draws - before.draws, least=-1)
    one_entity = max(before.sample.share_of_one_entity, after.sample.share_of_one_entity)
    reach = min(one_entity, _share_changed(before.sample, after.sample, pieces))
    return np.clip([np.minimum(low, change - reach), np.maximum(high, change + reach)], -1, 1)


def _share_changed(before: GoldSample, after: GoldSample, pieces: Array | None) -> float:
    """Roughly the most that a measure can have moved: by the pairs won and lost, or by two records a merge or split."""
    pairs, clusters = (before.log_pairs, after.log_pairs), (before.log_clusters, after.log_clusters)
    if pieces is None:
        shared_pairs, piece_count = min(pairs), max(clusters)
    else:
        shared_pairs, piece_count = int(pieces @ (pieces.astype(np.int64) - 1)), len(pieces)
    merges_and_splits = sum(abs(piece_count - count) for count in clusters)
    return max((sum(pairs) - 2 * shared_pairs) / max(*pairs, 1), 2 * merges_and_splits / max(after.log_records, 1))


def six_measures(
    *,
    true_pairs: Array,
    clustered_pairs: Array | int,
    missed_pairs: Array,
    bcubed_precision: Array,
    bcubed_recall: Array,
    records: Array,
) -> Array:
    """The measures, as a last axis, from sums over records."""
    measures = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for precision, recall in (
            (true_pairs / clustered_pairs, true_pairs / (true_pairs + missed_pairs)),
            (bcubed_precision / records, bcubed_recall / records),
        ):
            f1 = np.where(precision + recall == 0, 0, 2 * precision * recall / (precision + recall))
            measures += [precision, recall, f1]
    return np.clip(np.stack(measures, axis=-1), 0, 1)
