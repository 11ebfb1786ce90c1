"""What size is usual for a cluster in this stream."""

from typing import NamedTuple

import numpy as np

from er_monitor.model import Array

SMALLEST_SUSPECT = 10
TIMES_USUAL = 3.25

# In a young stream the black holes would be their own norm, so the few largest clusters never set it.
NEVER_USUAL = 4

# It takes this many outsized clusters to show that the stream's sizes have a long tail.
LONG_TAIL_CLUSTERS = 10

# The norm counts every larger cluster as one of this size.
LARGEST_COUNTED = 4096


class Norms(NamedTuple):
    usual: int  # the 90th percentile of the sizes of clusters with two or more records
    limit: int  # the size from which a cluster is outsized
    long_tail: bool = False  # whether even the 99th percentile is outsized

    @classmethod
    def of(cls, sizes: Array, clusters: int) -> "Norms":
        """`sizes[n]` counts the clusters of n records."""
        at_most = np.cumsum(np.append(0, sizes[2:LARGEST_COUNTED]))
        total = clusters - int(sizes[1:2].sum())
        usual = max(2, 1 + int(np.searchsorted(at_most, min(0.9 * total, total - NEVER_USUAL))))
        limit = max(SMALLEST_SUSPECT, int(np.ceil(TIMES_USUAL * usual)))
        rare = 1 + int(np.searchsorted(at_most, min(0.99 * total, total - LONG_TAIL_CLUSTERS)))
        return cls(usual, limit, rare >= limit)


def next_review(position: int) -> int:
    """The norms are refreshed at fixed positions, more often while the stream is young."""
    return position + min(4096, max(16, position // 16))
