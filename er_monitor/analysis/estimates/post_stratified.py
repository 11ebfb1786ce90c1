"""The ratio estimator of accuracy, post-stratified on cluster size.

1. The labelled records are counted exactly. The size of every cluster's unlabelled remainder is known too.
2. Remainders are classed by size. So is each sampled cell, by the remainder that it would otherwise lie in.
3. In each class, the remainders are taken to hold true and missed pairs in the proportions that the cells do.
4. Each class also holds one pseudo-entity, a prior that matters where the sample is thin.
5. Intervals come from a Bayesian bootstrap of the entities, the pseudo-entity included.

`GoldSample` defines *cell* and *remainder*. docs/accuracy-methods.md has the limits and the measured errors.
"""

import numpy as np

from er_monitor.analysis.estimates.bootstrap_intervals import Estimate, six_measures
from er_monitor.analysis.estimates.gold_sample import GoldSample
from er_monitor.analysis.estimates.record_sums import RecordSums
from er_monitor.analysis.estimates.size_classes import SizeClasses
from er_monitor.analysis.estimates.unsampled_entity_prior import DECAY_PER_HIT, UnsampledEntityPrior
from er_monitor.model import Array

CLASS_STEP = 2  # this and DECAY_PER_HIT are scored leave-one-data-set-out in benchmarks/estimates.py


def post_stratified(sample: GoldSample, class_step: float = CLASS_STEP, decay: float = DECAY_PER_HIT) -> Estimate:
    """Estimate the six measures for the whole log, assuming that the gold was drawn from it.

    Args:
        sample: The gold, set against the log's cluster sizes.
        class_step: The ratio between the sizes of neighbouring classes.
        decay: See `UnsampledEntityPrior`.

    Returns:
        The estimate. It is exact if every record is labelled, and NaN if no labelled record is in the log.
    """
    if sample.covers_log:
        return Estimate.exact(measures(sample), sample)
    if not sample.in_log.any():
        return Estimate.exact(np.full(6, np.nan), sample)
    classes = SizeClasses.of(sample, class_step)
    prior = UnsampledEntityPrior(sample, classes, decay)

    def weighted_measures(batch_weights: Array, prior_sums: Array) -> Array:
        in_log = remainder_sums(classes, batch_weights, prior_sums)
        return measures(sample, in_log + classes.scale_unseen(batch_weights, classes.unseen))

    values = weighted_measures(np.ones(sample.batches), prior.likely())
    return Estimate(values, weighted_measures(sample.finite_bootstrap(), prior.draws()), sample)


def remainder_sums(classes: SizeClasses, batch_weights: Array, prior_sums: Array) -> Array:
    """Estimate the `RecordSums` of all remainders: in each class, a known total times a sampled ratio.

    Args:
        classes: The size classes.
        batch_weights: float64 (batches,), or (draws, batches) for the bootstrap.
        prior_sums: float64 (classes, 7) or (draws, classes, 7), added to the sampled sums.

    Returns:
        float64 (7,) or (draws, 7).
    """
    known = classes.remainders
    sampled = RecordSums.of(np.tensordot(batch_weights, classes.cells, 1) + prior_sums)
    filled = known._replace(
        true_pairs=known.pairs * _ratio(sampled.true_pairs, sampled.pairs),
        bcubed_true_pairs=known.bcubed_pairs * _ratio(sampled.bcubed_true_pairs, sampled.bcubed_pairs),
        missed_pairs=known.records * _ratio(sampled.missed_pairs, sampled.records),
        bcubed_found=known.records * _ratio(sampled.bcubed_found, sampled.records),
    )
    return filled.stacked().sum(axis=-2)


def _ratio(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.inf)  # the class of single records has no pairs


def measures(sample: GoldSample, others: Array | float = 0) -> Array:
    """Compute the six measures over the labelled records plus `others`, the stacked sums of the rest."""
    total = RecordSums.of(sample.sums.sum(axis=0) + others)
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
