"""Which black holes a later run made, and which it mended.

Alerts alone cannot tell: one may come or go because the rest of the run has moved the norm. So a black hole is new
only if records were joined to make it, and mended only if it was really taken apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.partitions import Pieces
from er_monitor.core.view import View
from er_monitor.model import Array

# A cluster is much the same one while this share of it stays together. So one that grows by half is another.
MUCH_THE_SAME = 2 / 3


def _pairs(sizes: Array) -> Array:
    return sizes.astype(float) * (sizes - 1) / 2


def _most(cluster: Array, values: Array, length: int) -> Array:
    most = np.zeros(length, np.int64)
    np.maximum.at(most, cluster, values)
    return most


@dataclass(frozen=True)
class HoleChanges:
    """Clusters are by their numbers, largest first."""

    new: list[int]  # in the later run
    mended: list[int]  # in the earlier run
    pairs_joined: int  # by the new black holes
    pairs_parted: int  # within the old ones, mended or not
    weight: float  # roughly how far all this would move F1, if none of those pairs is true

    @classmethod
    def of(cls, before: View, after: View, pieces: Pieces) -> Self:
        """Compare the clusters to which a rule applies in each run."""
        holes, sizes = (before.suspects(), after.suspects()), (before.clusters().size, after.clusters().size)
        lengths = len(sizes[0]), len(sizes[1])
        old, new = pieces.cluster
        was_hole, is_hole = np.isin(old, holes[0]), np.isin(new, holes[1])

        size = sizes[1][holes[1]]
        grew = _most(new[is_hole], pieces.size[is_hole], lengths[1])[holes[1]] < size
        inherited = _most(new[was_hole], pieces.size[was_hole], lengths[1])[holes[1]]
        made = holes[1][grew & (inherited <= MUCH_THE_SAME * size)]

        # What is left of an old one is measured by the largest cluster that any of its records is now in.
        size, shared = sizes[0][holes[0]], np.bincount(old, pieces.size, lengths[0])[holes[0]]
        left = _most(old[was_hole], sizes[1][new[was_hole]], lengths[0])[holes[0]]
        mended = holes[0][(left <= MUCH_THE_SAME * shared) & (2 * shared >= size) & ~np.isin(holes[0], old[is_hole])]

        joined = _pairs(sizes[1][made]).sum() - _pairs(pieces.size[np.isin(new, made)]).sum()
        parted = _pairs(shared).sum() - _pairs(pieces.size[was_hole]).sum()
        # Precision moves by the share of such pairs, and F1 by about half of that.
        weight = abs(joined - parted) / max(1, *(_pairs(side).sum() for side in sizes)) / 2
        ranked = (
            each[np.argsort(-side[each], kind="stable")].tolist()
            for each, side in zip((made, mended), sizes[::-1], strict=True)
        )
        return cls(next(ranked), next(ranked), int(joined), int(parted), float(weight))
