"""Notices that come from the values in the rows. They do not depend on how the rows were split into batches."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import quoted
from er_monitor.inputs.value_parsing import lengths, string_bytes
from er_monitor.model import DECISION, NO_MATCH_GIVEN, RECORD, Array, Events
from er_monitor.notices import NoticeCode, Notices

_ROWS_SAMPLED = 10_000
_SHARED_NUMBERS = 5
_MAX_SEGMENTS = 10_000
_MAX_LISTED = 20_000_000  # at 17 bytes each


def warn_unscored(events: Events, name: str, notices: Notices) -> None:
    """Add a notice if any decision is accepted only because it has neither a score nor a match value."""
    if ((events.kind == DECISION) & (events.match == NO_MATCH_GIVEN) & np.isnan(events.score)).any():
        notices.add(
            NoticeCode.NO_SCORES,
            f"{name}: decisions that have no score and no match are accepted. "
            "If the log has such a column, name it with --columns score=NAME or match=NAME",
        )


class TwoTableCheck:
    """Detects that `left` and `right` are row numbers of two different tables, from the first pairs of a log.

    All ids must be whole numbers. There are then two signs. One is a record that is scored against itself. The other is
    that many numbers stand in both columns and yet close few triangles: within one table, a-b and b-c mostly come with
    a-c. Matchers of one table often put the lower id first, so if every pair is in order, most of the numbers must
    stand in both columns, as they do in a chain.
    """

    def __init__(self) -> None:
        self._rows_left = _ROWS_SAMPLED
        self._sides: tuple[set[str], set[str]] = set(), set()
        self._neighbours: defaultdict[str, set[str]] = defaultdict(set)
        self._triangles = 0
        self._with_itself = False
        self._orders: tuple[set[bool], set[bool]] = set(), set()  # whether left is lower: as text, and as a number

    def check(self, events: Events, name: str, notices: Notices, flag: str = "--sides") -> None:
        """Add events to the sample, and add or withdraw the `two_tables` notice."""
        if not self._rows_left:
            return
        judged = (events.match != NO_MATCH_GIVEN) | ~np.isnan(events.score)
        rows = np.flatnonzero((events.kind == DECISION) | ((events.kind == RECORD) & judged))[: self._rows_left]
        self._rows_left -= len(rows)
        for left, right in zip(events.left.take(rows).to_pylist(), events.right.take(rows).to_pylist(), strict=True):
            if not (left + right).isdecimal():
                self._rows_left = 0
                notices.withdraw(NoticeCode.TWO_TABLES, name)
                return
            self._add(left, right)
        shared = len(self._sides[0] & self._sides[1])
        least = max(_SHARED_NUMBERS, len(self._neighbours) / 2 if min(map(len, self._orders)) == 1 else 0)
        if self._with_itself or (shared >= least and 10 * self._triangles < shared):
            notices.add(
                NoticeCode.TWO_TABLES,
                f"{name}: left and right hold the same numbers, as two tables that are numbered alike would. "
                f"If so, give {flag} A,B, or else records of both are taken for one. "
                f"For one table, {flag.replace('sides', 'columns')} left_source= says so",
                about=name,
            )
        else:
            notices.withdraw(NoticeCode.TWO_TABLES, name)

    def _add(self, left: str, right: str) -> None:
        if right in ("", left):
            self._with_itself = True
        elif right not in self._neighbours[left]:
            self._orders[0].add(left < right)
            self._orders[1].add((len(left), left) < (len(right), right))
            self._triangles += len(self._neighbours[left] & self._neighbours[right])
            for side, one, other in ((0, left, right), (1, right, left)):
                self._sides[side].add(one)
                self._neighbours[one].add(other)


def _hashes(column: pa.StringArray) -> Array:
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
        self._count = 0

    def check(self, records: pa.StringArray, labels: pa.StringArray, name: str, notices: Notices) -> None:
        """Add assignments, and update the `record_in_several_clusters` notice."""
        if not len(records):
            return
        label = _hashes(labels)
        record, first, group = np.unique(_hashes(records), return_index=True, return_inverse=True)
        several = np.zeros(len(record), bool)
        several[group[label != label[first][group]]] = True
        label = label[first]
        new = np.ones(len(record), bool)
        for known, known_label, counted in self._levels:
            at = np.minimum(np.searchsorted(known, record), len(known) - 1)
            met = known[at] == record
            clash = at[met & (several | (known_label[at] != label)) & ~counted[at]]
            counted[clash] = True
            self._count += len(clash)
            new &= ~met
        self._count += int(several[new].sum())
        if new.any() and sum(len(level[0]) for level in self._levels) < _MAX_LISTED:
            self._add_level(record[new], label[new], several[new])
        if self._count:
            notices.add(
                NoticeCode.RECORD_IN_SEVERAL_CLUSTERS,
                f"{name}: {self._count:,} {'record is' if self._count == 1 else 'records are'} listed under more than "
                "one cluster, and only the last counts. A linking job lists a record once for each match; "
                "if instead ids repeat across sources, add --columns source=NAME",
                about=name,
            )

    def _add_level(self, record: Array, label: Array, counted: Array) -> None:
        while self._levels and len(self._levels[-1][0]) <= 2 * len(record):
            record, label, counted = map(np.concatenate, zip(self._levels.pop(), (record, label, counted), strict=True))
            order = np.argsort(record, kind="stable")
            record, label, counted = record[order], label[order], counted[order]
        self._levels.append((record, label, counted))


@dataclass
class ReadHistory:
    """What earlier rows of an input have shown, as far as the checks on later rows need it."""

    scored: bool = False  # whether a decision had a score
    first_blank_score: str = ""  # where a score was left blank before that
    two_tables: defaultdict[str, TwoTableCheck] = field(default_factory=lambda: defaultdict(TwoTableCheck))  # by source
    repeated_records: defaultdict[str, RepeatedRecordCheck] = field(
        default_factory=lambda: defaultdict(RepeatedRecordCheck)
    )
    segments: dict[str, str] = field(default_factory=dict)  # the first spelling of each
    position: float = -np.inf  # of the last row that had one

    def check_positions(self, positions: Array, name: str, notices: Notices) -> None:
        """Add a notice if the rows are not in the order of their `position` column."""
        positions = np.append(self.position, positions[~np.isnan(positions)])
        self.position = positions[-1]
        if (positions[1:] < positions[:-1]).any():
            message = f"{name}: the rows are not in the order of their positions, and count in the order that they have"
            notices.add(NoticeCode.OUT_OF_ORDER, f"{message}. Sort them first, or use --spark")

    def check_segments(self, segments: pa.StringArray, notices: Notices) -> None:
        """Add a notice for segments that differ only in case or spaces."""
        for segment in pc.unique(segments).drop_null().to_pylist() if len(self.segments) < _MAX_SEGMENTS else ():
            if (first := self.segments.setdefault(re.sub(r"\s", "", segment).casefold(), segment)) != segment:
                notices.add(
                    NoticeCode.SIMILAR_SEGMENTS,
                    f"the segments {quoted(first)} and {quoted(segment)} differ only in case or spaces, "
                    "and are kept apart",
                )
