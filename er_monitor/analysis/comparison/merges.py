"""Count the merges that a later run lost and gained. This needs no labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.core.snapshot import ratio
from er_monitor.json_conversion import not_in_json
from er_monitor.model import Array

# A run that loses over this share of the merges is a regression, unless labels show that it is no worse.
LARGE_MERGE_LOSS = 0.1


def _count_distinct(clusters: Array) -> int:
    return int(np.count_nonzero(np.bincount(clusters)))


@dataclass(frozen=True)
class MergeChanges:
    """The merges lost and gained among the records of both runs. A run's merges are its records less its clusters.

    Attributes:
        lost: As a share of BEFORE's merges; None if it has none. A cluster that ends in k parts has lost k - 1.
        gained: Likewise. A cluster that is made of k parts has gained k - 1.
    """

    lost: float | None
    gained: float | None
    lost_count: int = not_in_json()
    gained_count: int = not_in_json()

    @classmethod
    def of(cls, before: Array, after: Array, size: Array, in_black_hole: Array) -> Self:
        """Count from the cells of the overlap of two runs. All arrays have shape (cells,).

        Args:
            before: Each cell's cluster in BEFORE, as an integer from 0.
            after: Each cell's cluster in AFTER.
            size: The records of each cell.
            in_black_hole: Whether its cluster in BEFORE is a black hole. Splitting one loses no merge.
        """
        merges = int(size.sum()) - _count_distinct(before)
        lost = int(np.count_nonzero(~in_black_hole)) - _count_distinct(before[~in_black_hole])
        gained = len(after) - _count_distinct(after)
        return cls(ratio(lost, merges), ratio(gained, merges), lost, gained)

    @classmethod
    def of_records(cls, before: Array, after: Array, in_black_hole: Array) -> Self:
        """Count from the same arrays, but with an element for each record of both runs."""
        _, first, size = np.unique(before.astype(np.int64) << 32 | after, return_index=True, return_counts=True)
        return cls.of(before[first], after[first], size, in_black_hole[first])

    @property
    def is_large_loss(self) -> bool:
        """Whether over LARGE_MERGE_LOSS of the merges were lost."""
        return (self.lost or 0) > LARGE_MERGE_LOSS
