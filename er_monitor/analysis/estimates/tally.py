"""The sums over records from which the measures follow."""

from typing import NamedTuple, Self

import numpy as np

from er_monitor.model import Array


class Tally(NamedTuple):
    """The parts and wholes of the ratios that are estimated. Stacked in one array, they are its last axis."""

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
        """Name the last axis of an array."""
        return cls(*np.moveaxis(stacked, -1, 0))

    def stacked(self) -> Array:
        """One array, which can be weighted and summed."""
        return np.stack(np.broadcast_arrays(*self), axis=-1)


FOR_RECALL = slice(Tally._fields.index("records"), None)


def tally_cells(records: Array, entity_size: Array, room: Array, cluster_size: Array) -> Array:
    """The stacked tally of each cell of this many records, in a remainder of `room` records."""
    pairs, true_pairs = records * (room - 1.0), records * (records - 1.0)
    return Tally(
        pairs=pairs,
        true_pairs=true_pairs,
        bcubed_pairs=pairs / cluster_size,
        bcubed_true_pairs=true_pairs / cluster_size,
        records=records,
        missed_pairs=records * (entity_size - records),
        bcubed_found=records * records / entity_size,
    ).stacked()
