"""Keep the records' fields that came in events. They are held only in memory, so a restart loses them."""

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
RECORD, DELETED = " record", " gone"


def last_rows(codes: Array, given: Array, count: int) -> Array:
    """For each code below `count`, return the last row that has it and is in the bool mask `given`; or -1."""
    last, rows = np.full(count, -1), np.flatnonzero(given)
    np.maximum.at(last, codes[rows], rows)
    return last


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate tables, with nulls where one lacks a column."""
    return pa.concat_tables(tables, promote_options="default")


def latest_values(fields: pa.Table, codes: Array, count: int) -> pa.Table:
    """Merge rows into one for each code below `count`, with the last non-null value of each field."""
    last = {name: last_rows(codes, pc.is_valid(fields[name]).to_numpy(), count) for name in fields.column_names}
    return pa.table({name: fields[name].take(pa.array(rows, mask=rows < 0)) for name, rows in last.items()})


def _latest(changes: pa.Table) -> pa.Table:
    """Reduce changes to one row for each record: the last value of each field since the record was last deleted."""
    records = changes[RECORD].combine_chunks().dictionary_encode()
    codes, count = records.indices.to_numpy(), len(records.dictionary)
    current = np.arange(len(codes)) > last_rows(codes, changes[DELETED].to_numpy(), count)[codes]
    return latest_values(changes.filter(current), codes[current], count).filter(np.bincount(codes, current, count) > 0)


class EventFieldStore:
    """The latest value of each field of each record, as events gave them. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._kept = pa.table({RECORD: pa.array([], pa.string()), DELETED: pa.array([], pa.bool_())})
        self._waiting: list[pa.Table] = []
        self._rows_waiting = 0

    def add(self, changes: pa.Table) -> None:
        """Append rows in log order: a `RECORD` id, whether it is `DELETED`, and its fields as text or null."""
        with self._lock:
            self._waiting.append(changes)
            self._rows_waiting += len(changes)
            if self._rows_waiting > max(ROWS_WAITING, len(self._kept)):
                self._compact()
            elif len(self._waiting) > TABLES_WAITING:
                self._waiting = [stacked(self._waiting).combine_chunks()]

    def latest(self) -> tuple[pa.StringArray, pa.Table]:
        """Return the ids of the records that have fields, and a table of those fields in the same order."""
        with self._lock:
            self._compact()
            return self._kept[RECORD].combine_chunks(), self._kept.drop_columns([RECORD, DELETED])

    def _compact(self) -> None:
        if self._waiting:
            self._kept = _latest(stacked([self._kept, *self._waiting]))
            self._waiting, self._rows_waiting = [], 0
