"""The seven sums over records from which precision and recall are computed."""

from typing import NamedTuple, Self

import numpy as np

from er_monitor.model import Array


class RecordSums(NamedTuple):
    """The numerators and denominators of the estimated ratios. When stacked, they are an array's last axis."""

    # For precision:
    pairs: Array  # with the other records of the remainder
    true_pairs: Array
    bcubed_pairs: Array  # the same two, each divided by the size of the cluster
    bcubed_true_pairs: Array
    # For recall:
    records: Array
    missed_pairs: Array  # with records of the same entity in other clusters
    bcubed_found: Array  # the share of a record's entity that is in its cluster

    @classmethod
    def of(cls, stacked: Array) -> Self:
        """Unpack an array of shape (..., 7)."""
        return cls(*np.moveaxis(stacked, -1, 0))

    def stacked(self) -> Array:
        """Pack the sums into one array of shape (..., 7), which can be weighted and added."""
        return np.stack(np.broadcast_arrays(*self), axis=-1)


RECALL_SUMS = slice(RecordSums._fields.index("records"), None)


def cell_sums(records: Array, entity_size: Array, host_size: Array, cluster_size: Array) -> Array:
    """Return the stacked sums, float64 (..., 7), of cells of `records` records in remainders of `host_size`."""
    pairs, true_pairs = records * (host_size - 1.0), records * (records - 1.0)
    return RecordSums(
        pairs=pairs,
        true_pairs=true_pairs,
        bcubed_pairs=pairs / cluster_size,
        bcubed_true_pairs=true_pairs / cluster_size,
        records=records,
        missed_pairs=records * (entity_size - records),
        bcubed_found=records * records / entity_size,
    ).stacked()
