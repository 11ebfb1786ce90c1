"""A prior for the estimator: one pseudo-entity in each size class, for a large entity that the sample missed.

A large cluster that gold hardly hits is either many ordinary entities or one large one, and a sample with no error
does not show that there is none. So each class gets one more entity, as in Laplace's rule of succession.
Each term here has a test in tests/analysis/estimates/test_unsampled_entity_prior.py that fails without it.
"""

import numpy as np

from er_monitor.analysis.estimates.gold_sample import DRAWS, GoldSample
from er_monitor.analysis.estimates.record_sums import RECALL_SUMS, RecordSums, cell_sums
from er_monitor.analysis.estimates.size_classes import SizeClasses
from er_monitor.model import Array

DECAY_PER_HIT = 0.5  # were half of a class one entity, each hit by another would be half as likely


class UnsampledEntityPrior:
    """The largest entity that each size class may hold although the sample has no part of it.

    Its size follows a Pareto tail, whose slope Hill's method takes from the largest sqrt(m) of m sampled entities.

    Args:
        sample: The gold sample.
        classes: Its size classes.
        decay: The factor by which each sampled cell in a class lowers the weight of that class's pseudo-entity.
    """

    def __init__(self, sample: GoldSample, classes: SizeClasses, decay: float = DECAY_PER_HIT) -> None:
        self._records = classes.remainders.records
        self._host_size = 1 + classes.remainders.pairs / self._records
        self._weight = decay**classes.hits
        in_log = RecordSums.of((sample.expansion[sample.entity] * sample.in_log) @ sample.sums)
        self._recall = in_log.bcubed_found / in_log.records

        present = np.flatnonzero(sample.entity_size)  # all the records of an entity may have been deleted
        rising = present[np.argsort(sample.entity_size[present], kind="stable")]
        self._sizes, self._odds = sample.entity_size[rising], sample.expansion[rising]
        self._in_tail = int(np.ceil(np.sqrt(len(rising))))
        tail = self._sizes[-self._in_tail - 1 :]
        self._log_excess = np.log(tail / tail[0]).sum()
        # The size that one unsampled entity is expected to reach. Drawn by record, larger ones were hard to miss.
        at = max(int((np.cumsum(self._odds[::-1]) >= 1).sum()) - 1, 0)
        self._largest, self._largest_odds = self._sizes[at], self._odds[at]
        self._unexplained = self._unexplained_records(classes)

    def _unexplained_records(self, classes: SizeClasses) -> Array:
        """Return, for each class, the records that too few hits leave unexplained. They are taken for one entity.

        Had ordinary entities filled a class, the gold would have hit it. A count's square root has a standard
        deviation of 1/2, and the shortfall must exceed four of those.
        """
        missed = (np.sqrt(classes.hits + 1) + 2) ** 2 - classes.hits
        shortfall = self._records - RecordSums.of(classes.cells.sum(axis=0)).records
        whole = np.maximum(1, self._host_size / self._records)  # a lone cluster is shared between two classes
        return np.where(shortfall > missed * self._largest * self._largest_odds, shortfall * whole, 0)

    def likely(self) -> Array:
        """Return its sums for the point estimates, float64 (classes, 7): at its median size, with average recall."""
        records = np.minimum(self._host_size, self._size(self._log_excess / self._in_tail, luck=np.log(2)))
        return cell_sums(records, records / self._recall, self._host_size, self._host_size) * self._weight[:, None]

    def draws(self, share: Array | float = 1) -> Array:
        """Return its sums for the intervals, float64 (draws, classes, 7). A subgroup has a `share` of a class's hits.

        As in a mid-p interval, it counts as one more sampled entity, which is flawless in half of the draws. In the
        others, a random part of it lies in this cluster and the rest elsewhere.
        """
        rng = np.random.default_rng(1)  # the same for every run, so that their draws pair up
        weight, luck = rng.exponential(size=(2, DRAWS, 1))
        part = rng.random((DRAWS, 1))
        flawed = np.arange(DRAWS)[:, None] % 2 == 1
        # The slope's prior is one entity of twice the tail's least size, so that a few equal sizes rule nothing out.
        size = self._size((self._log_excess + np.log(2)) / rng.gamma(self._in_tail, size=(DRAWS, 1)), luck)
        fits = np.minimum(self._host_size, size)
        records, size = np.where(flawed, 1 + part * (fits - 1), fits), np.where(flawed, size, fits)
        expansion = np.interp(size, self._sizes, self._odds) / min(self._largest_odds, 1)
        sums = cell_sums(records, size, self._host_size, self._host_size) * (weight * expansion)[..., None]
        # Each class has a precision of its own. Recall differs less, so for it the well-sampled classes share one.
        sums[..., RECALL_SUMS] *= np.maximum(self._weight**share, self._records / self._records.sum())[:, None]
        return sums

    def _size(self, slope: Array | float, luck: Array | float) -> Array:
        """Return its size in each class. The largest of n Pareto sizes is (n / luck) ** slope times their least."""
        log_growth = slope * np.log1p(self._largest_odds * self._weight / luck)
        size = self._largest * np.exp(np.minimum(log_growth, np.log(self._host_size.max())))
        return np.maximum(size, np.minimum(self._unexplained, self._host_size))
