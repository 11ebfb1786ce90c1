"""The plain ratio estimator of Binette et al., the one that er-evaluation uses.

Each measure is one ratio of weighted sums over the sampled entities. Of the log it uses only the sizes of the clusters
that they lie in, so it describes whatever population the gold was drawn from, even if the log holds only a part of it.
"""

import numpy as np

from er_monitor.analysis.estimates.bootstrap_intervals import Estimate, six_measures
from er_monitor.analysis.estimates.gold_sample import GoldSample
from er_monitor.model import Array


def plain_ratio(sample: GoldSample) -> Estimate:
    """Estimate the six measures, with a Bayesian bootstrap. The result is exact if every record is labelled."""
    if not sample.covers_log and not sample.in_log.any():
        return Estimate.exact(np.full(6, np.nan), sample)
    records = sample.records
    entity_size = sample.entity_size[sample.entity]
    weighted = records if sample.covers_log else records * (sample.weight / sample.weight.max())[sample.entity]

    def measures(batch_weights: Array) -> Array:
        def total(per_record: Array | int) -> Array:
            return batch_weights @ sample.by_batch(weighted * per_record)

        return six_measures(
            true_pairs=total(records - 1),
            clustered_pairs=total(sample.cluster_size - 1),
            missed_pairs=total(entity_size - records),
            bcubed_precision=total(records / sample.cluster_size),
            bcubed_recall=total(records / entity_size),
            records=total(1),
        )

    values = measures(np.ones(sample.batches))
    if sample.covers_log:
        return Estimate.exact(values, sample)
    return Estimate(values, measures(sample.bootstrap()), sample)
