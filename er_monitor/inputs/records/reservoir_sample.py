"""Draw a uniform sample of rows from a table that is read in pieces."""

import numpy as np
import pyarrow as pa

from er_monitor.inputs.records.event_field_store import stacked
from er_monitor.model import Array


class ReservoirSample:
    """A uniform reservoir sample of rows that come in pieces. Each row gets a random key, and the lowest keys stay."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._random = np.random.default_rng(0)
        self._keys = np.zeros(0)
        self._cutoff = 1.0 if size else 0.0
        self.tables: list[pa.Table] = []

    def choose(self, rows: Array) -> Array:
        """Return the row numbers that enter the sample. Pass their fields to `add` next."""
        keys = self._random.random(len(rows))
        self._keys = np.append(self._keys, keys[keys < self._cutoff])
        return rows[keys < self._cutoff]

    def add(self, chosen: pa.Table) -> None:
        """Add the chosen rows, and drop those that they displace."""
        self.tables.append(chosen)
        if len(self._keys) > self._size:
            self._cutoff = np.partition(self._keys, self._size)[self._size]
            stay = self._keys < self._cutoff
            self.tables, self._keys = [stacked(self.tables).filter(stay).combine_chunks()], self._keys[stay]
