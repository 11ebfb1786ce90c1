"""The entity that the sample missed.

A large cluster that gold hardly touches is either many ordinary entities or one large one, and a sample with no error
does not show that there is none. So one more entity is imagined in each class, as in Laplace's rule of succession.
"""

import numpy as np

from er_monitor.analysis.estimates.gold_sample import DRAWS, GoldSample
from er_monitor.analysis.estimates.size_classes import SizeClasses
from er_monitor.analysis.estimates.tally import FOR_RECALL, Tally, tally_cells
from er_monitor.model import Array

DOUBT_PER_TOUCH = 0.5  # were half of a class one entity, each touch by another would be half as likely


class ImaginedEntity:
    """The largest entity that each class may hold unsampled. Each touch of the class by the gold halves its weight.

    Its size follows a Pareto tail, whose slope Hill's method takes from the largest sqrt(m) of m sampled entities.
    """

    def __init__(self, sample: GoldSample, classes: SizeClasses, doubt: float = DOUBT_PER_TOUCH) -> None:
        remainders, cells = classes.remainders, Tally.of(classes.cells.sum(axis=0))
        self._records, self._room = remainders.records, 1 + remainders.pairs / remainders.records
        self._weight = doubt**classes.touches
        in_log = Tally.of((sample.stands_for[sample.entity] * sample.in_log) @ sample.tallies)
        self._recall = in_log.bcubed_found / in_log.records

        present = np.flatnonzero(sample.entity_size)  # all the records of an entity may have been deleted
        rising = present[np.argsort(sample.entity_size[present], kind="stable")]
        self._sizes, self._odds = sample.entity_size[rising], sample.stands_for[rising]
        self._in_tail = int(np.ceil(np.sqrt(len(rising))))
        tail = self._sizes[-self._in_tail - 1 :]
        self._log_excess = np.log(tail / tail[0]).sum()
        # The size that one unsampled entity is expected to reach. Drawn by record, larger ones were hard to miss.
        at = max(int((np.cumsum(self._odds[::-1]) >= 1).sum()) - 1, 0)
        self._largest, self._largest_odds = self._sizes[at], self._odds[at]

        # Had ordinary entities filled a class, gold would have touched it. A count's square root has a standard
        # deviation of 1/2: where even four of those cannot explain the shortfall, it is taken for one entity.
        missed = (np.sqrt(classes.touches + 1) + 2) ** 2 - classes.touches
        shortfall = self._records - cells.records
        whole = np.maximum(1, self._room / self._records)  # a lone cluster is shared between two classes
        self._unexplained = np.where(shortfall > missed * self._largest * self._largest_odds, shortfall * whole, 0)

    def likely(self) -> Array:
        """Its tally in each class, for the values: of the median size, and found as well as the others."""
        records = np.minimum(self._room, self._size(self._log_excess / self._in_tail, luck=np.log(2)))
        return tally_cells(records, records / self._recall, self._room, self._room) * self._weight[:, None]

    def draws(self, share: Array | float = 1) -> Array:
        """Its tally in each draw and class, for the intervals. A subgroup has only its `share` of a class's touches.

        As in a mid-p interval, it counts as one more sampled entity, which is flawless in half of the draws. In the
        others, a random part of it lies in this cluster and the rest elsewhere.
        """
        rng = np.random.default_rng(1)  # the same for every run, so that their draws pair up
        weight, luck, part = rng.exponential(size=(DRAWS, 1)), rng.exponential(size=(DRAWS, 1)), rng.random((DRAWS, 1))
        flawed = np.arange(DRAWS)[:, None] % 2 == 1
        # The slope's prior is one entity of twice the tail's least size, so that a few equal sizes rule nothing out.
        size = self._size((self._log_excess + np.log(2)) / rng.gamma(self._in_tail, size=(DRAWS, 1)), luck)
        fits = np.minimum(self._room, size)
        records, size = np.where(flawed, 1 + part * (fits - 1), fits), np.where(flawed, size, fits)
        stands_for = np.interp(size, self._sizes, self._odds) / min(self._largest_odds, 1)
        tally = tally_cells(records, size, self._room, self._room) * (weight * stands_for)[..., None]
        # Each class has a precision of its own. Recall differs less, so for it the well-touched classes share one.
        tally[..., FOR_RECALL] *= np.maximum(self._weight**share, self._records / self._records.sum())[:, None]
        return tally

    def _size(self, slope: Array | float, luck: Array | float) -> Array:
        """The largest of n Pareto sizes is (n / luck) ** slope times their least, where luck is exponential."""
        log_growth = np.minimum(slope * np.log1p(self._largest_odds * self._weight / luck), np.log(self._room.max()))
        return np.maximum(self._largest * np.exp(log_growth), np.minimum(self._unexplained, self._room))
