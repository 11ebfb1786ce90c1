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
from er_monitor.analysis.estimates.imagined import DOUBT_PER_TOUCH, ImaginedEntity
from er_monitor.analysis.estimates.resampled import Estimate, six_measures
from er_monitor.analysis.estimates.size_classes import SizeClasses
from er_monitor.analysis.estimates.tally import Tally
from er_monitor.model import Array

CLASS_STEP = 2  # this and DOUBT_PER_TOUCH are scored leave-one-data-set-out in benchmarks/estimates.py


def by_size(sample: GoldSample, class_step: float = CLASS_STEP, doubt: float = DOUBT_PER_TOUCH) -> Estimate:
    """The six measures for the whole log, given that the gold was drawn from it."""
    if sample.covers_log:
        return Estimate.certain(measures(sample), sample)
    if not sample.in_log.any():
        return Estimate.certain(np.full(6, np.nan), sample)
    classes = SizeClasses.of(sample, class_step)
    imagined = ImaginedEntity(sample, classes, doubt)

    def under(batch_weights: Array, imagined_cells: Array) -> Array:
        in_log = unlabelled(classes, batch_weights, imagined_cells)
        return measures(sample, in_log + classes.all_unseen(batch_weights, classes.unseen))

    values = under(np.ones(sample.batches), imagined.likely())
    return Estimate(values, under(sample.finite_bootstrap(), imagined.draws()), sample)


def unlabelled(classes: SizeClasses, batch_weights: Array, imagined_cells: Array) -> Array:
    """The stacked tally of all remainders: in each class, a known total times a ratio from the sample."""
    known, like = classes.remainders, Tally.of(np.tensordot(batch_weights, classes.cells, 1) + imagined_cells)
    filled = known._replace(
        true_pairs=known.pairs * _ratio(like.true_pairs, like.pairs),
        bcubed_true_pairs=known.bcubed_pairs * _ratio(like.bcubed_true_pairs, like.bcubed_pairs),
        missed_pairs=known.records * _ratio(like.missed_pairs, like.records),
        bcubed_found=known.records * _ratio(like.bcubed_found, like.records),
    )
    return filled.stacked().sum(axis=-2)


def _ratio(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, np.inf)  # the class of single records has no pairs


def measures(sample: GoldSample, others: Array | float = 0) -> Array:
    """The six measures of the labelled records together with these others."""
    total = Tally.of(sample.tallies.sum(axis=0) + others)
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
