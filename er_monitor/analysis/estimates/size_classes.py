"""The strata: what is known of the remainders of each size, and what the sample says of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.estimates.gold_sample import GoldSample
from er_monitor.analysis.estimates.tally import Tally, tally_cells
from er_monitor.model import Array


@dataclass(frozen=True)
class SizeClasses:
    """Classes centred on the powers of a step. Only those that hold an unlabelled record are kept.

    A size between two powers is shared between their classes. With hard borders, a cluster could fall on one side and
    the cells that were sampled from it on the other.
    """

    step: float
    kept: Array  # for each power of the step
    remainders: Tally  # by class. Each remainder is tallied as one entity, which counts its records and its pairs
    cells: Array  # stacked tallies by batch and class, each times the unsampled entities that it stands for
    unseen: Array  # the same by batch, of the records that the log never mentions
    touches: Array  # the cells in each class. One that was bound to be drawn says nothing of others, and counts 0

    @classmethod
    def of(cls, sample: GoldSample, step: float, kept: Array | None = None) -> Self:
        """Class the remainders and the cells. A subgroup is given the classes that were `kept` for the whole log."""
        size, room, in_log = sample.remainder_size, sample.room, sample.in_log
        classes = int(np.log2(max(size.max(), room.max())) / np.log2(step)) + 2 if kept is None else len(kept)

        def totals(rows: Array, size: Array, batch: Array | int = 0, batches: int = 1) -> Array:
            lower, upper_share = np.divmod(np.log2(size) / np.log2(step), 1)
            slot, slots = batch * classes + lower.astype(np.int64), batches * classes
            sums = [
                np.bincount(slot, column * (1 - upper_share), slots)
                + np.bincount(slot + 1, column * upper_share, slots)
                for column in rows.T
            ]
            return np.stack(sums, axis=-1).reshape(batches, classes, -1)

        whole = tally_cells(size, size, size, sample.remainder_cluster_size)
        remainders = totals(whole * sample.remainder_count[:, None], size)[0]
        kept = Tally.of(remainders).records > 0 if kept is None else kept
        stands_for, batch = sample.stands_for[sample.entity, None], sample.batch[sample.entity]
        weighted = sample.tallies * stands_for
        return cls(
            step=step,
            kept=kept,
            remainders=Tally.of(remainders[kept]),
            cells=totals(weighted[in_log], room[in_log], batch[in_log], sample.batches)[:, kept],
            unseen=totals(weighted[~in_log], room[~in_log], batch[~in_log], sample.batches)[:, 0],
            touches=totals((stands_for / (1 + stands_for))[in_log], room[in_log])[0, kept, 0],
        )

    def all_unseen(self, batch_weights: Array, unseen: Array) -> Array:
        """The log lacks as many records, for each that it has, as it does among the sampled entities."""
        sampled = batch_weights @ Tally.of(self.cells).records.sum(axis=1, keepdims=True)
        return batch_weights @ unseen * self.remainders.records.sum() / np.where(sampled > 0, sampled, np.inf)
