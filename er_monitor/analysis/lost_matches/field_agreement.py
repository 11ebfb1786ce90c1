"""Count how often each field of the records agrees in compared pairs, before and since matches began to be lost."""

from contextlib import AbstractContextManager

import numpy as np
import pyarrow.compute as pc

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.core.detector.alerts import Alert
from er_monitor.core.view import View
from er_monitor.model import Array, FieldAgreement

SAMPLE = 5000  # pairs, from each side of the start
BEFORE = 4  # the earlier pairs are drawn from a stretch this many times as long as that from the start to the alert


def _evenly(rows: Array) -> Array:
    return rows[:: 1 + len(rows) // SAMPLE]


def field_agreement(
    view: View, lookup: FieldLookup, alert: Alert, lock: AbstractContextManager[object]
) -> FieldAgreement | None:
    """Compare the pairs that led to a `lost_matches` alert with those just before. None if there are none to compare.

    Values are compared exactly, since a change of letter case is just what a broken normaliser leaves behind.
    """
    start, end = alert.since or 0, alert.opened_at
    with lock:
        pairs = view.pairs()
        position = np.abs(pairs.since)
        near = np.flatnonzero((position > max(0, start - BEFORE * (end - start))) & (position <= end))
        near = near[~view.is_label(pairs.right[near])]
        before, after = _evenly(near[position[near] < start]), _evenly(near[position[near] >= start])
        rows = np.append(before, after)
        ids = view.names(np.append(pairs.left[rows], pairs.right[rows]))
    if not len(before) or not len(after):
        return None
    table = lookup.fields_of(ids)
    counts: tuple[list[int], list[int]] = [], []
    for column in table.columns:
        left, right = column[: len(rows)], column[len(rows) :]
        empty = np.asarray(pc.or_(pc.equal(left, ""), pc.equal(right, "")))
        agreed = np.asarray(pc.equal(left, right)) & ~empty
        for totals, side in zip(counts, (slice(len(before)), slice(len(before), None)), strict=True):
            totals += [len(empty[side]), int(agreed[side].sum()), int(empty[side].sum())]
    return FieldAgreement(alert.id, tuple(table.column_names), tuple(counts[0]), tuple(counts[1]))
