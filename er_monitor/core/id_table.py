"""The table that turns ids into record numbers, and back."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from er_monitor.core.array_growth import with_capacity, with_slots
from er_monitor.core.compiled.id_interning import Names, intern
from er_monitor.model import Array, Events


@dataclass(frozen=True, kw_only=True)
class NumberedEvents(Events):
    """Events with the int32 record numbers of their two ends. An end with no id has -1."""

    left_number: Array
    right_number: Array


class IdTable:
    """Numbers ids in order of first appearance. It is append-only, so one thread may add ids while another reads."""

    def __init__(self) -> None:
        self._names = Names(np.zeros(16, np.uint64), np.zeros(16, np.int64), np.zeros(16, np.uint8))
        self.count = 0

    def add(self, *columns: pa.StringArray) -> Array:
        """Return the int32 (columns, n) numbers of these ids, adding new ones. An empty id is -1.

        New ids are numbered event by event, so the numbers do not depend on the size of batches.
        """
        return self._numbers(columns, add=True)

    def numbered(self, events: Events) -> NumberedEvents:
        """These events with the numbers of their ids. New ids are added."""
        left, right = self.add(events.left, events.right)
        return NumberedEvents(**vars(events), left_number=left, right_number=right)

    def find(self, ids: pa.StringArray) -> Array:
        """The number of each id, or -1 where it is unknown."""
        return self._numbers((ids,), add=False)[0]

    def number(self, name: str) -> int:
        """The number of one id, or -1."""
        return int(self.find(pa.array([name], pa.string()))[0])

    def name(self, record: int) -> str:
        """The id of one record."""
        offsets = self._names.offsets
        return self._names.text[offsets[record] : offsets[record + 1]].tobytes().decode()

    def names(self) -> pa.LargeStringArray:
        """Every id, by number. Rows are never rewritten, so the result stays valid as the table grows."""
        count, names = self.count, self._names
        return pa.LargeStringArray.from_buffers(count, pa.py_buffer(names.offsets), pa.py_buffer(names.text))

    def raw(self) -> tuple[Array, Array]:
        """Return the int64 offsets and the uint8 text of all ids, for kernels."""
        names = self._names
        return names.offsets, names.text

    def reserve(self, ids: int, text: int) -> Names:
        """Reserve space for this many more ids, and bytes of text. Return the table, to pass to `intern`."""
        names, most = self._names, self.count + ids
        self._names = Names(
            with_slots(names.slots, most),
            with_capacity(names.offsets, most + 1),
            with_capacity(names.text, int(names.offsets[self.count]) + text),
        )
        return self._names

    def _numbers(self, columns: tuple[pa.StringArray, ...], add: bool) -> Array:
        ids = pa.concat_arrays(columns)
        numbers = np.empty((len(columns), len(columns[0])), np.int32)
        if not len(ids):
            return numbers
        offsets = np.frombuffer(ids.buffers()[1], np.int32, len(ids) + 1)
        text = np.frombuffer(ids.buffers()[2], np.uint8)
        offsets.flags.writeable = text.flags.writeable = False  # one type, and so one compilation
        if add:
            self.reserve(len(ids), len(text))
        order = np.arange(len(ids), dtype=np.int32).reshape(numbers.shape).T.ravel()
        tags = np.empty(len(ids), np.uint64)
        self.count = intern(self._names, self.count, offsets, text, order, tags, numbers.ravel(), add)
        return numbers
