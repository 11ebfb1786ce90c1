"""Count the records that come with more than one label, in bounded memory."""

import numpy as np
import pyarrow as pa

from er_monitor.inputs.value_parsing import lengths, string_bytes
from er_monitor.model import Array
from er_monitor.notices import NoticeCode, Notices

_MAX_LISTED = 20_000_000  # at 17 bytes each


def string_hashes(column: pa.StringArray) -> Array:
    """Hash each string to a uint64, eight bytes at a time."""
    sizes = lengths(column).astype(np.int64)
    data = np.append(string_bytes(column), np.zeros(8, np.uint8))
    word_at = np.ndarray(len(data) - 7, "<u8", data, strides=1)
    hashes, rows, starts = np.zeros(len(sizes), np.uint64), np.arange(len(sizes)), np.cumsum(sizes) - sizes
    while len(rows):
        beyond_end = (8 * np.maximum(8 - sizes, 0)).astype(np.uint64)
        mixed = (hashes[rows] ^ word_at[starts] << beyond_end) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> 32) * np.uint64(0xBF58476D1CE4E5B9)
        hashes[rows], more = mixed ^ mixed >> 29, sizes > 8
        rows, starts, sizes = rows[more], starts[more] + 8, sizes[more] - 8
    return hashes


class RepeatedRecordCheck:
    """Counts the records that a table of clusters lists under more than one label."""

    def __init__(self) -> None:
        # Sorted arrays of (record hash, hash of its first label, whether it is counted). Each level is under half
        # as long as the one before, as in a log-structured merge tree.
        self._levels: list[tuple[Array, Array, Array]] = []
        self.count = 0

    def check(self, records: pa.StringArray, labels: pa.StringArray, name: str, notices: Notices) -> None:
        """Add assignments, and update the `record_in_several_clusters` notice."""
        self.add(string_hashes(records), string_hashes(labels))
        if self.count:
            notices.add(
                NoticeCode.RECORD_IN_SEVERAL_CLUSTERS,
                f"{name}: {self.count:,} {'record is' if self.count == 1 else 'records are'} listed under more than "
                "one cluster, and only the last counts. A linking job lists a record once for each match; "
                "if instead ids repeat across sources, add --columns source=NAME",
                about=name,
            )

    def add(self, records: Array, labels: Array) -> Array:
        """Add uint64 hashes of records and their labels. Return the records that now have a second label."""
        if not len(records):
            return records
        record, first, group = np.unique(records, return_index=True, return_inverse=True)
        label = labels[first]
        several = np.zeros(len(record), bool)
        several[group[labels != label[group]]] = True
        new = np.ones(len(record), bool)
        clashes = []
        for known, known_label, counted in self._levels:
            at = np.minimum(np.searchsorted(known, record), len(known) - 1)
            met = known[at] == record
            clash = at[met & (several | (known_label[at] != label)) & ~counted[at]]
            counted[clash] = True
            clashes.append(known[clash])
            new &= ~met
        if new.any() and sum(len(level[0]) for level in self._levels) < _MAX_LISTED:
            self._add_level(record[new], label[new], several[new])
        found = np.concatenate([*clashes, record[new & several]])
        self.count += len(found)
        return found

    def _add_level(self, record: Array, label: Array, counted: Array) -> None:
        while self._levels and len(self._levels[-1][0]) <= 2 * len(record):
            record, label, counted = map(np.concatenate, zip(self._levels.pop(), (record, label, counted), strict=True))
            order = np.argsort(record, kind="stable")
            record, label, counted = record[order], label[order], counted[order]
        self._levels.append((record, label, counted))
