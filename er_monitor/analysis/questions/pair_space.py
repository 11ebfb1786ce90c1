"""The pairs that a run joins, numbered so that they can be drawn without being listed."""

from typing import NamedTuple

import numpy as np

from er_monitor.model import Array


class Pool(NamedTuple):
    """Distinct pairs that stand for all the pairs of a space."""

    left: Array  # record numbers
    right: Array
    size: Array  # of the pair's cluster
    importance: Array
    stands_for: Array  # how many pairs
    draws: int  # how many were drawn to make the pool, or 0 if it lists every pair


class PairSpace:
    """The pairs of records that share a cluster but not a piece of it.

    With the records lined up by cluster and then by piece, a record's partners are one stretch of the line: from the
    end of its piece to the end of its cluster. So memory grows with the records, however many pairs they make.
    """

    def __init__(self, records: Array, cluster: Array, piece: Array) -> None:
        keys = cluster.astype(np.int64) << 32 | piece
        order = np.argsort(keys)
        cluster_start, cluster_end = _stretches(cluster[order])
        self.records = records[order]  # the line
        self._first_partner = _stretches(keys[order])[1]
        self._partners = cluster_end - self._first_partner
        self.cluster_size = cluster_end - cluster_start  # by place in the line
        self.pairs = int(self._partners.sum())

    def pool(self, most: int, importance: Array, rng: np.random.Generator) -> Pool:
        """Every pair if there are at most `most`, and otherwise that many draws in proportion to `importance`.

        `importance` gives, for each place in the line, that of each of the record's pairs.
        """
        if self.pairs <= most:
            place = np.repeat(np.arange(len(self.records)), self._partners)
            nth = np.arange(self.pairs) - (np.cumsum(self._partners) - self._partners)[place]
            return self._pairs(place, nth, importance, np.ones(self.pairs), draws=0)
        reach = np.cumsum(importance * self._partners)
        step = reach[-1] / most
        points = (np.arange(most) + rng.random(most)) * step  # one in each of `most` equal steps
        place = np.searchsorted(reach, np.minimum(points, np.nextafter(reach[-1], 0)), side="right")
        keys, times = np.unique(place << 32 | rng.integers(self._partners[place]), return_counts=True)
        place, nth = np.divmod(keys, 2**32)
        return self._pairs(place, nth, importance, times * step / importance[place], draws=most)

    def _pairs(self, place: Array, nth: Array, importance: Array, stands_for: Array, draws: int) -> Pool:
        left, right = self.records[place], self.records[self._first_partner[place] + nth]
        return Pool(left, right, self.cluster_size[place], importance[place], stands_for, draws)


def _stretches(keys: Array) -> tuple[Array, Array]:
    """For each of these sorted keys, where its stretch of equal keys starts and ends."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    lengths = np.diff(starts, append=len(keys))
    return np.repeat(starts, lengths), np.repeat(starts + lengths, lengths)
