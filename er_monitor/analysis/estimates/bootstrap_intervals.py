"""Estimates that keep their bootstrap draws, so that two runs under one gold can be compared draw by draw."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.arrays import nan_to_none
from er_monitor.analysis.estimates.gold_sample import DRAWS, GoldSample
from er_monitor.analysis.intervals import Interval
from er_monitor.core.snapshot import MEASURES
from er_monitor.model import Array

TAIL = 0.025  # the probability beyond each end of a 95% interval


@dataclass(frozen=True)
class Estimate:
    """Estimates of the six measures, in the order of `MEASURES`, with their bootstrap draws. NaN means undefined."""

    values: Array  # float64 (6,)
    draws: Array  # float64 (draws, 6)
    sample: GoldSample

    @classmethod
    def exact(cls, values: Array, sample: GoldSample) -> Self:
        """Build an estimate with no sampling error: every draw equals the values."""
        return cls(values, np.tile(values, (DRAWS, 1)), sample)

    def value(self, measure: str) -> float:
        """Return the point estimate of the named measure."""
        return float(self.values[MEASURES.index(measure)])

    def intervals(self) -> dict[str, Interval]:
        """Return each measure with its 95% interval.

        The truth can lie right at an end, as when the sample holds every error there is. So the ends are rounded
        outwards, to the three decimals that are shown.
        """
        low, high = _quantiles(self.draws, least=0)
        if not self.sample.covers_log:
            low, high = np.floor(np.round(low * 1000, 6)) / 1000, np.ceil(np.round(high * 1000, 6)) / 1000
        rows = np.column_stack([self.values, np.minimum(low, self.values), np.maximum(high, self.values)])
        return {measure: Interval(*map(nan_to_none, row)) for measure, row in zip(MEASURES, rows.tolist(), strict=True)}


def _quantiles(draws: Array, least: int) -> tuple[Array, Array]:
    """Return the low and high quantiles of the draws. An undefined draw counts as `least` and as 1."""
    low, high = np.nan_to_num(draws, nan=least), np.nan_to_num(draws, nan=1)
    return np.quantile(low, TAIL, axis=0), np.quantile(high, 1 - TAIL, axis=0)


def change_bounds(before: Estimate, after: Estimate, pieces: Array | None = None) -> Array:
    """Compute the 95% interval of `after` minus `before`, for two runs under one gold.

    The runs are resampled alike, so what they share cancels. A rare change that the sample missed would cancel too. So
    the interval reaches, each way, at least as far as one more changed entity would move a measure, unless less than
    that has changed.

    Args:
        before: The estimate for the earlier run.
        after: The estimate for the later run.
        pieces: int (n,), the sizes of the intersections of the runs' clusters, which bound how much has changed. If
            None, one run's clusters are taken to lie inside the other's, as those of two thresholds do.

    Returns:
        float64 (2, 6): the low ends, and then the high ends.
    """
    change = after.values - before.values
    low, high = _quantiles(after.draws - before.draws, least=-1)
    one_entity = max(before.sample.share_of_one_entity, after.sample.share_of_one_entity)
    reach = min(one_entity, _share_changed(before.sample, after.sample, pieces))
    return np.clip([np.minimum(low, change - reach), np.maximum(high, change + reach)], -1, 1)


def _share_changed(before: GoldSample, after: GoldSample, pieces: Array | None) -> float:
    """Bound roughly how far a measure can have moved: by the pairs changed, or by two records per merge or split."""
    pairs = before.log_pairs, after.log_pairs
    clusters = before.log_clusters, after.log_clusters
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
    """Compute pairwise and B-cubed precision, recall and F1 from sums over records, as a new last axis of 6."""
    measures = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for precision, recall in (
            (true_pairs / clustered_pairs, true_pairs / (true_pairs + missed_pairs)),
            (bcubed_precision / records, bcubed_recall / records),
        ):
            f1 = np.where(precision + recall == 0, 0, 2 * precision * recall / (precision + recall))
            measures += [precision, recall, f1]
    return np.clip(np.stack(measures, axis=-1), 0, 1)
