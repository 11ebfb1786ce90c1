"""Find the black holes that a later run created, and those that it mended.

Comparing the two runs' alerts is not enough: an alert can open or resolve only because the usual cluster size has
changed. So a black hole is new only if records were joined to make it, and mended only if it was taken apart.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.arrays import top_indices
from er_monitor.analysis.comparison.cluster_overlap import ClusterOverlap
from er_monitor.core.view import View
from er_monitor.model import Array

# Two clusters count as the same one if they share over this much of the larger. So one that grows by half is new.
SAME_CLUSTER_SHARE = 2 / 3


def _count_pairs(sizes: Array) -> float:
    return float((sizes.astype(float) * (sizes - 1) / 2).sum())


def _max_by_cluster(cluster: Array, values: Array, clusters: int) -> Array:
    maximum = np.zeros(clusters, np.int64)
    np.maximum.at(maximum, cluster, values)
    return maximum


@dataclass(frozen=True)
class BlackHoleChanges:
    """How the black holes differ between two runs.

    Attributes:
        new: The new black holes, as cluster numbers of AFTER, largest first.
        mended: The mended black holes, as cluster numbers of BEFORE, largest first.
        pairs_joined: The pairs of records that the new black holes joined.
        pairs_parted: The pairs that were parted within BEFORE's black holes, mended or not.
        f1_effect: Roughly how far these pairs would move F1, if none of them is true.
    """

    new: list[int]
    mended: list[int]
    pairs_joined: int
    pairs_parted: int
    f1_effect: float

    @classmethod
    def of(cls, before: View, after: View, cells: ClusterOverlap) -> Self:
        """Compare the clusters to which a black-hole rule applies in each run."""
        old_holes, new_holes = before.suspects(), after.suspects()
        old_sizes, new_sizes = before.clusters().size, after.clusters().size
        was_hole, is_hole = np.isin(cells.before, old_holes), np.isin(cells.after, new_holes)

        largest_cell = _max_by_cluster(cells.after[is_hole], cells.size[is_hole], len(new_sizes))[new_holes]
        inherited = _max_by_cluster(cells.after[was_hole], cells.size[was_hole], len(new_sizes))[new_holes]
        size = new_sizes[new_holes]
        new = new_holes[(largest_cell < size) & (inherited <= SAME_CLUSTER_SHARE * size)]

        # What remains of an old black hole is measured by the largest cluster that any of its records is now in.
        remains = _max_by_cluster(cells.before[was_hole], new_sizes[cells.after[was_hole]], len(old_sizes))[old_holes]
        shared = np.bincount(cells.before, cells.size, len(old_sizes))[old_holes]
        taken_apart = (remains <= SAME_CLUSTER_SHARE * shared) & (2 * shared >= old_sizes[old_holes])
        mended = old_holes[taken_apart & ~np.isin(old_holes, cells.before[is_hole])]

        joined = _count_pairs(new_sizes[new]) - _count_pairs(cells.size[np.isin(cells.after, new)])
        parted = _count_pairs(shared) - _count_pairs(cells.size[was_hole])
        return cls(
            new=new[top_indices(new_sizes[new], len(new))].tolist(),
            mended=mended[top_indices(old_sizes[mended], len(mended))].tolist(),
            pairs_joined=int(joined),
            pairs_parted=int(parted),
            # Precision moves by these pairs' share of all clustered pairs, and F1 by about half of that.
            f1_effect=abs(joined - parted) / max(1, _count_pairs(old_sizes), _count_pairs(new_sizes)) / 2,
        )
