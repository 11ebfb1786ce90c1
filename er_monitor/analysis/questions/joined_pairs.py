"""The pairs of records that share a cluster, indexed so that they can be sampled without being listed."""

from typing import NamedTuple

import numpy as np

from er_monitor.model import Array


class PairPool(NamedTuple):
    """A weighted sample of distinct pairs, or all of them. Each array has shape (pairs,)."""

    left: Array  # record numbers
    right: Array
    size: Array  # of the pair's cluster
    importance: Array
    expansion: Array  # how many pairs of the population each represents
    draws: int  # how many were drawn to make the pool, or 0 if it lists every pair


class JoinedPairs:
    """The pairs of records that share a cluster but not a piece of it.

    With the records sorted by cluster and then by piece, a record's partners are one range: from the end of its piece
    to the end of its cluster. So memory grows with the records, however many pairs they make.

    Args:
        records: int (n,), record numbers.
        cluster: int (n,), the cluster of each.
        piece: int (n,), the piece of each, such as its cluster in another run.
    """

    def __init__(self, records: Array, cluster: Array, piece: Array) -> None:
        keys = cluster.astype(np.int64) << 32 | piece
        order = np.argsort(keys)
        keys, cluster = keys[order], cluster[order]
        cluster_end = np.searchsorted(cluster, cluster, "right")
        self.records = records[order]  # sorted by cluster and then by piece
        self._first_partner = np.searchsorted(keys, keys, "right")
        self._partners = cluster_end - self._first_partner
        self.cluster_size = np.bincount(cluster)[cluster]  # in the order of `records`
        self.pairs = int(self._partners.sum())

    def pool(self, most: int, importance: Array, rng: np.random.Generator) -> PairPool:
        """Return every pair if there are at most `most`, or else that many draws in proportion to `importance`.

        `importance` is float64 (n,), in the order of `records`, and applies to each pair with a later record.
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

    def _pairs(self, place: Array, nth: Array, importance: Array, expansion: Array, draws: int) -> PairPool:
        right = self.records[self._first_partner[place] + nth]
        return PairPool(self.records[place], right, self.cluster_size[place], importance[place], expansion, draws)
