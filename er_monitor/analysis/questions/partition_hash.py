"""A 64-bit hash of a partition of records, which ignores the order of the log and the labels of the clusters.

Question sheets store it, so it must never change. It guards against mistakes, not against forgery.
"""

import numpy as np
import pyarrow as pa

from er_monitor.core.view import View
from er_monitor.model import Array

_WORD = 8


def fingerprint(view: View) -> int:
    """Hash the run's clusters: sum the hashes of each cluster's ids, mix each sum, and add those up. Never 0."""
    records = view.live_records()
    cluster = view.cluster_of(records)
    sums = np.zeros(cluster.max(initial=-1) + 1, np.uint64)
    np.add.at(sums, cluster, _hashes(view.names(records)))
    return int(_mix(sums).sum()) | 1  # a number that no cluster has adds nothing, as _mix(0) is 0


def _hashes(ids: pa.LargeStringArray) -> Array:
    """Hash all ids at once, giving uint64 (ids,): start from each one's length, and mix in eight bytes at a time."""
    if not len(ids):
        return np.zeros(0, np.uint64)
    offsets = np.frombuffer(ids.buffers()[1], np.int64)[ids.offset :][: len(ids) + 1]
    text = np.append(np.frombuffer(ids.buffers()[2], np.uint8), np.zeros(_WORD, np.uint8))
    word_from = np.lib.stride_tricks.sliding_window_view(text, _WORD).view("<u8")[:, 0]
    first_bytes = np.array([256**count - 1 for count in range(_WORD + 1)], np.uint64)
    lengths = np.diff(offsets)
    hashes = _mix(lengths.astype(np.uint64))
    longer = np.arange(len(ids))
    for done in range(0, lengths.max(), _WORD):
        longer = longer[lengths[longer] > done]
        words = word_from[offsets[longer] + done] & first_bytes[np.minimum(lengths[longer] - done, _WORD)]
        hashes[longer] = _mix(hashes[longer] ^ words)
    return hashes


def _mix(values: Array) -> Array:
    """Apply the finaliser of SplitMix64, in which each bit of the input flips about half of the output's."""
    values = (values ^ values >> 30) * 0xBF58476D1CE4E5B9
    values = (values ^ values >> 27) * 0x94D049BB133111EB
    return values ^ values >> 31
