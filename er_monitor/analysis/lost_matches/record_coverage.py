"""Find the records that are listed in the table of records but never reach the log, as when blocking dies.

Only rows up to the last one that the log has are judged, so a table may run ahead of the matcher. The rows must be in
order of arrival. In any other order the missing ones are spread evenly, and show nothing.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from er_monitor.analysis.causes.field_lookup import IdFinder
from er_monitor.core.view import View
from er_monitor.model import Array, RecordCoverage

BLOCK = 100  # rows
LEAST_BLOCKS = 3
FALL = 0.75  # the test is for a fall of the share of rows that reach the log to this share of the usual
LIMIT = 25  # of the log likelihood ratio
IN_ORDER = 0.5  # the least correlation of a record's row with its first pair, for the table to be in order of arrival


def lasting_fall(seen: Array) -> int | None:
    """Find the row from which the share of seen rows is low to the end, with a binomial CUSUM. `seen` is bool (n,)."""
    found = blocks = held = start = 0  # the seen rows of the healthy blocks, their number, and the same held back
    cusum, down = 0.0, False
    for block, count in enumerate(seen[: len(seen) // BLOCK * BLOCK].reshape(-1, BLOCK).sum(axis=1).tolist()):
        if blocks >= LEAST_BLOCKS:
            usual = (found + 1) / (blocks * BLOCK + 2)
            evidence = count * math.log(FALL) + (BLOCK - count) * math.log((1 - FALL * usual) / (1 - usual))
            cusum = max(0.0, cusum + (-evidence if down else evidence))
        held += count
        if cusum >= LIMIT:
            cusum, down = 0.0, not down
            if not down:
                held, start = 0, block + 1
        elif not cusum and not down:
            found, blocks = found + held, blocks + block + 1 - start
            held, start = 0, block + 1
    return start * BLOCK if down else None


def _first_pairs(view: View, records: Array) -> Array:
    """Return the row of each record's first pair, or -1. Pairs are in the order in which they were first decided."""
    pairs = view.pairs()
    first = np.full(len(view.clusters().size), len(pairs.left))
    for end in (pairs.left, pairs.right):
        np.minimum.at(first, end, np.arange(len(end)))
    return np.where(first[records] < len(pairs.left), first[records], -1)


def record_coverage(
    view: View,
    scan: Callable[[IdFinder], Iterator[Array]],
    lock: AbstractContextManager[object],
    most_rows: int | None = None,
) -> tuple[RecordCoverage, int]:
    """Compare the table of records with the log.

    Args:
        view: The engine.
        scan: Yields the record number of each row of the table, or -1, in pieces.
        lock: Guards the view. It is released while the table is read.
        most_rows: How many rows to judge at most, if the matcher may still be at work on the later ones.

    Returns:
        The entry for the engine, and how many rows there are up to the last that the log has.
    """

    def find(ids: pa.StringArray) -> Array:
        with lock:
            return view.find(ids, deleted_too=True)

    numbers = np.concatenate([np.zeros(0, np.int32), *scan(find)])
    seen_rows = np.flatnonzero(numbers >= 0)
    reached = int(seen_rows.max(initial=-1)) + 1
    with lock:
        first_row = view.accepted_table_rows
    coverage = RecordCoverage(len(numbers), len(seen_rows), first_row)
    seen = numbers[:reached][first_row:most_rows] >= 0
    if (start := lasting_fall(seen)) is None:
        return coverage, reached
    with lock:
        first = _first_pairs(view, numbers[seen_rows])
        rows, first = seen_rows[first >= 0], first[first >= 0]
        later = first[rows >= first_row + start]
        if not len(later) or not np.ptp(first) or np.corrcoef(rows, first)[0, 1] < IN_ORDER:
            return coverage, reached
        pair = later.min(keepdims=True)
        since, time = abs(int(view.pairs(pair).since[0])), float(view.pair_times(pair)[0])
    return replace(
        coverage,
        since=since or view.position,
        since_time=None if math.isnan(time) else time,
        share_before=float(seen[:start].mean()),
        share_after=float(seen[start:].mean()),
        passed_over=int(np.count_nonzero(~seen[start:])),
    ), reached
