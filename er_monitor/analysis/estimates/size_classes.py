"""The strata of the estimator: classes of cluster remainders by size, with their known and sampled totals."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from er_monitor.analysis.estimates.gold_sample import GoldSample
from er_monitor.analysis.estimates.record_sums import RecordSums, cell_sums
from er_monitor.model import Array


@dataclass(frozen=True)
class SizeClasses:
    """Size classes centred on the powers of `step`. Only those that hold an unlabelled record are kept.

    A size between two powers is shared between their classes. With hard borders, a cluster could fall on one side and
    the cells that were sampled from it on the other.
    """

    step: float
    kept: Array  # bool, for each power of the step
    remainders: RecordSums  # each (classes,). A remainder is summed as one entity, to count its records and pairs
    cells: Array  # float64 (batches, classes, 7), the cells' stacked sums times their expansion factors
    unseen: Array  # float64 (batches, 7), the same for the records that the log never mentions
    hits: Array  # float64 (classes,), the number of sampled cells. One that was certain to be drawn counts 0

    @classmethod
    def of(cls, sample: GoldSample, step: float, kept: Array | None = None) -> Self:
        """Sort the remainders and the cells into classes. For a subgroup, pass the whole log's `kept`."""
        size = sample.remainder_size
        host_size = sample.host_size
        in_log = sample.in_log
        classes = int(np.log2(max(size.max(), host_size.max())) / np.log2(step)) + 2 if kept is None else len(kept)

        def totals(rows: Array, size: Array, batch: Array | int = 0, batches: int = 1) -> Array:
            lower, upper = np.divmod(np.log2(size) / np.log2(step), 1)
            slot = batch * classes + lower.astype(np.int64)
            total = partial(np.bincount, minlength=batches * classes)
            sums = [total(slot, column * (1 - upper)) + total(slot + 1, column * upper) for column in rows.T]
            return np.stack(sums, axis=-1).reshape(batches, classes, -1)

        whole = cell_sums(size, size, size, sample.remainder_cluster_size)
        remainders = totals(whole * sample.remainder_count[:, None], size)[0]
        kept = RecordSums.of(remainders).records > 0 if kept is None else kept
        expansion = sample.expansion[sample.entity, None]
        batch = sample.batch[sample.entity]
        weighted = sample.sums * expansion
        return cls(
            step=step,
            kept=kept,
            remainders=RecordSums.of(remainders[kept]),
            cells=totals(weighted[in_log], host_size[in_log], batch[in_log], sample.batches)[:, kept],
            unseen=totals(weighted[~in_log], host_size[~in_log], batch[~in_log], sample.batches)[:, 0],
            hits=totals((expansion / (1 + expansion))[in_log], host_size[in_log])[0, kept, 0],
        )

    def scale_unseen(self, batch_weights: Array, unseen: Array) -> Array:
        """Scale the sums of unseen gold records up to the log, at their ratio to seen ones in the sample."""
        sampled = batch_weights @ RecordSums.of(self.cells).records.sum(axis=1, keepdims=True)
        return batch_weights @ unseen * self.remainders.records.sum() / np.where(sampled > 0, sampled, np.inf)
