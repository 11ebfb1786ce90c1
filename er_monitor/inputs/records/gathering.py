"""Put pieces of fields together: a row for each id that was asked for, and a random draw of the others."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.inputs.records.carried_fields import last_rows, stacked
from er_monitor.model import Array


def laid_over(pieces: Iterable[tuple[Array, pa.Table]], count: int) -> pa.Table:
    """A row for each of `count` numbered records, with its last value of each field that is not null."""
    numbers, tables = zip(*pieces, strict=True)
    number, fields, columns = np.concatenate(numbers), stacked(tables), {}
    for name in fields.column_names:
        at = last_rows(number, pc.is_valid(fields[name]).to_numpy(), count)
        columns[name] = fields[name].take(pa.array(at, mask=at < 0))
    return pa.table(columns)


class Draw:
    """A uniform sample of rows that come in pieces: each gets a random ticket, and the lowest tickets stay."""

    def __init__(self, size: int) -> None:
        self._size, self._random = size, np.random.default_rng(0)
        self._tickets = np.zeros(0)
        self._bar = 1.0 if size else 0.0
        self.tables: list[pa.Table] = []

    def choose(self, rows: Array) -> Array:
        """Those of these rows that may stay. Their fields go to `add` next."""
        tickets = self._random.random(len(rows))
        self._tickets = np.append(self._tickets, tickets[tickets < self._bar])
        return rows[tickets < self._bar]

    def add(self, chosen: pa.Table) -> None:
        """Keep these rows, and let go of any that they displace."""
        self.tables.append(chosen)
        if len(self._tickets) > self._size:
            self._bar = np.partition(self._tickets, self._size)[self._size]
            stay = self._tickets < self._bar
            self.tables, self._tickets = [stacked(self.tables).filter(stay).combine_chunks()], self._tickets[stay]
