"""The accuracy of all clusters, by a ratio estimator that is post-stratified on cluster size.

1. The labelled records are counted exactly. The size of every cluster's unlabelled remainder is known too.
2. Remainders are classed by size. So is each sampled cell, by the remainder that it would otherwise lie in.
3. In each class, the remainders hold true and missed pairs in the proportions that the cells do.
4. Each class also holds one imagined entity, which decides where the gold has little to say.
5. Intervals come from a Bayesian bootstrap of the entities, the imagined one included.

docs/estimates.md has the limits and the measured errors.
"""

import numpy as np

from er_monitor.analysis.estimates.gold_sample import GoldSample
from er_monitor.analysis.estimates.imagined import ImaginedEntity
from er_monitor.analysis.estimates.resampled import Estimate, six_measures
from er_monitor.analysis.estimates.size_classes import SizeClasses
from er_monitor.analysis.estimates.tally import Tally
from er_monitor.model import Array


def by_size(sample: GoldSample, class_step: float = 2) -> Estimate:
    """The six measures for the whole log, given that the gold was drawn from it."""
    labelled = sample.tallies.sum(axis=0)
    if sample.covers_log:
        return Estimate.certain(_measures(sample, labelled), sample)
    if not sample.in_log.any():
        return Estimate.certain(np.full(6, np.nan), sample)
    classes = SizeClasses.of(sample, class_step)
    remainders, imagined = classes.remainders, ImaginedEntity(sample, classes)

    def measures(group_weights: Array, imagined_cells: Array) -> Array:
        cells = np.tensordot(group_weights, classes.cells, 1)
        like = Tally.of(cells + imagined_cells)
        unlabelled = remainders._replace(
            true_pairs=remainders.pairs * _ratio(like.true_pairs, like.pairs),
            bcubed_true_pairs=remainders.bcubed_pairs * _ratio(like.bcubed_true_pairs, like.bcubed_pairs),
            missed_pairs=remainders.records * _ratio(like.missed_pairs, like.records),
            bcubed_found=remainders.records * _ratio(like.bcubed_found, like.records),
        )
        # The log lacks as many records, for each that it has, as it does among the sampled entities.
        scale = _ratio(remainders.records.sum(), Tally.of(cells).records.sum(axis=-1, keepdims=True))
        unseen = scale * (group_weights @ classes.unseen)
        return _measures(sample, labelled + unlabelled.stacked().sum(axis=-2) + unseen)

    values = measures(np.ones(sample.groups), imagined.likely())
    return Estimate(values, measures(sample.finite_bootstrap(), imagined.draws()), sample)


def _ratio(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.inf)  # the class of single records has no pairs


def _measures(sample: GoldSample, totals: Array) -> Array:
    total = Tally.of(totals)
    # B-cubed precision also pairs each record with itself, which adds 1 for each cluster and each unseen record.
    clusters = sample.log_clusters + total.records - sample.log_records
    return six_measures(
        true_pairs=total.true_pairs,
        clustered_pairs=sample.log_pairs,
        missed_pairs=total.missed_pairs,
        bcubed_precision=clusters + total.bcubed_true_pairs,
        bcubed_recall=total.bcubed_found,
        records=total.records,
    )
