"""The fields that came in events. They live in memory alone, so a restart loses them."""

from collections.abc import Sequence
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.model import Array

# A log of pairs repeats each record's fields many times. Repeats are dropped once this many rows wait,
# or as many as are kept if that is more, so that the work stays in proportion to the log.
ROWS_WAITING = 2**16
TABLES_WAITING = 256

# A field's name is trimmed, so a leading space keeps these columns apart from the fields.
RECORD, GONE = " record", " gone"


def last_rows(codes: Array, given: Array, count: int) -> Array:
    """For each of `count` codes, the last row that has it and is `given`, or -1."""
    last, rows = np.full(count, -1), np.flatnonzero(given)
    np.maximum.at(last, codes[rows], rows)
    return last


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Tables end to end, with nulls where one lacks a column."""
    return pa.concat_tables(tables, promote_options="default")


def _latest(changes: pa.Table) -> pa.Table:
    """One row for each record: the last value of each field since the record was last deleted."""
    records = changes[RECORD].combine_chunks().dictionary_encode()
    codes, count = records.indices.to_numpy(), len(records.dictionary)
    deleted = last_rows(codes, changes[GONE].to_numpy(), count)
    kept = last_rows(codes, np.ones(len(codes), bool), count) > deleted
    columns = {RECORD: records.dictionary.filter(kept), GONE: pa.array(np.zeros(kept.sum(), bool))}
    for name in changes.drop_columns([RECORD, GONE]).column_names:
        rows = last_rows(codes, pc.is_valid(changes[name]).to_numpy(), count)
        columns[name] = changes[name].take(pa.array(rows[kept], mask=(rows <= deleted)[kept]))
    return pa.table(columns)


class CarriedFields:
    """One thread may add while others look."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._kept = pa.table({RECORD: pa.array([], pa.string()), GONE: pa.array([], pa.bool_())})
        self._waiting: list[pa.Table] = []
        self._rows_waiting = 0

    def add(self, changes: pa.Table) -> None:
        """Rows in the order of the log: a `RECORD`, whether it is `GONE`, and its fields as text or null."""
        with self._lock:
            self._waiting.append(changes)
            self._rows_waiting += len(changes)
            if self._rows_waiting > max(ROWS_WAITING, len(self._kept)):
                self._settle()
            elif len(self._waiting) > TABLES_WAITING:
                self._waiting = [stacked(self._waiting).combine_chunks()]

    def latest(self) -> tuple[pa.StringArray, pa.Table]:
        """Every record that has fields, and those fields."""
        with self._lock:
            self._settle()
            return self._kept[RECORD].combine_chunks(), self._kept.drop_columns([RECORD, GONE])

    def _settle(self) -> None:
        if self._waiting:
            self._kept = _latest(stacked([self._kept, *self._waiting]))
            self._waiting, self._rows_waiting = [], 0
