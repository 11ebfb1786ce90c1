"""Doubts that only the rows can raise. What is said in the end depends on the rows, not on how they were batched."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import quoted
from er_monitor.inputs.values import content, lengths
from er_monitor.model import DECISION, NO_MATCH_GIVEN, RECORD, Array, Events
from er_monitor.notices import Notices

_ROWS_SAMPLED = 10_000
_SHARED_NUMBERS = 5
_MAX_SEGMENTS = 10_000
_MAX_LISTED = 20_000_000  # at 17 bytes each


def mind_unscored(events: Events, name: str, notices: Notices) -> None:
    """Point out decisions that are accepted for want of a score or a verdict."""
    if ((events.kind == DECISION) & (events.match == NO_MATCH_GIVEN) & np.isnan(events.score)).any():
        notices.add(
            "no_scores",
            f"{name}: decisions that have no score and no match are accepted. "
            "If the log has such a column, name it with --columns score=NAME or match=NAME",
        )


class Numbering:
    """Whether `left` and `right` seem to number two tables, judged on the first pairs of a log.

    Ids must all be whole numbers. Then a record that is scored against itself gives it away. So do numbers that
    stand in both columns and yet close few triangles: within one table, a-b and b-c mostly come with a-c.
    Within one table, too, matchers often put the lower id first. If every pair is in order like that, it takes
    most of the numbers to stand in both columns, as they do in a chain.
    """

    def __init__(self) -> None:
        self._room = _ROWS_SAMPLED
        self._sides: tuple[set[str], set[str]] = set(), set()
        self._neighbours: defaultdict[str, set[str]] = defaultdict(set)
        self._triangles = 0
        self._with_itself = False
        self._orders: tuple[set[bool], set[bool]] = set(), set()  # whether left is lower: as text, and as a number

    def mind(self, events: Events, name: str, notices: Notices, flag: str = "--sides") -> None:
        """Take in more events, and raise or withdraw the notice."""
        if not self._room:
            return
        judged = (events.match != NO_MATCH_GIVEN) | ~np.isnan(events.score)
        rows = np.flatnonzero((events.kind == DECISION) | ((events.kind == RECORD) & judged))[: self._room]
        self._room -= len(rows)
        for left, right in zip(events.left.take(rows).to_pylist(), events.right.take(rows).to_pylist(), strict=True):
            if not (left + right).isdecimal():
                self._room = 0
                notices.withdraw("two_tables", name)
                return
            self._add(left, right)
        shared = len(self._sides[0] & self._sides[1])
        least = max(_SHARED_NUMBERS, len(self._neighbours) / 2 if min(map(len, self._orders)) == 1 else 0)
        if self._with_itself or (shared >= least and 10 * self._triangles < shared):
            notices.add(
                "two_tables",
                f"{name}: left and right hold the same numbers, as two tables that are numbered alike would. "
                f"If so, give {flag} A,B, or else records of both are taken for one. "
                f"For one table, {flag.replace('sides', 'columns')} left_source= says so",
                about=name,
            )
        else:
            notices.withdraw("two_tables", name)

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
    """A 64-bit hash of each string, mixed in eight bytes at a time."""
    sizes = lengths(column).astype(np.int64)
    data = np.append(content(column), np.zeros(8, np.uint8))
    word_at = np.ndarray(len(data) - 7, "<u8", data, strides=1)
    hashes, rows, starts = np.zeros(len(sizes), np.uint64), np.arange(len(sizes)), np.cumsum(sizes) - sizes
    while len(rows):
        beyond_end = (8 * np.maximum(8 - sizes, 0)).astype(np.uint64)
        mixed = (hashes[rows] ^ word_at[starts] << beyond_end) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> 32) * np.uint64(0xBF58476D1CE4E5B9)
        hashes[rows], more = mixed ^ mixed >> 29, sizes > 8
        rows, starts, sizes = rows[more], starts[more] + 8, sizes[more] - 8
    return hashes


class Listing:
    """Counts the records that a table of clusters lists under more than one label."""

    def __init__(self) -> None:
        # Sorted runs of (record, its first label, whether it is counted), each under half as long as the one before.
        self._runs: list[tuple[Array, Array, Array]] = []
        self._count = 0

    def mind(self, records: pa.StringArray, labels: pa.StringArray, name: str, notices: Notices) -> None:
        """Take in more rows, and bring the notice up to date."""
        if not len(records):
            return
        label = _hashes(labels)
        record, first, group = np.unique(_hashes(records), return_index=True, return_inverse=True)
        several = np.zeros(len(record), bool)
        several[group[label != label[first][group]]] = True
        label, new = label[first], np.ones(len(record), bool)
        for known, known_label, counted in self._runs:
            at = np.minimum(np.searchsorted(known, record), len(known) - 1)
            met = known[at] == record
            clash = at[met & (several | (known_label[at] != label)) & ~counted[at]]
            counted[clash] = True
            self._count += len(clash)
            new &= ~met
        self._count += int(several[new].sum())
        if new.any() and sum(len(run[0]) for run in self._runs) < _MAX_LISTED:
            self._keep(record[new], label[new], several[new])
        if self._count:
            notices.add(
                "record_in_several_clusters",
                f"{name}: {self._count:,} {'record is' if self._count == 1 else 'records are'} listed under more than "
                "one cluster, and only the last counts. A linking job lists a record once for each match; "
                "if instead ids repeat across sources, add --columns source=NAME",
                about=name,
            )

    def _keep(self, record: Array, label: Array, counted: Array) -> None:
        while self._runs and len(self._runs[-1][0]) <= 2 * len(record):
            record, label, counted = map(np.concatenate, zip(self._runs.pop(), (record, label, counted), strict=True))
            order = np.argsort(record, kind="stable")
            record, label, counted = record[order], label[order], counted[order]
        self._runs.append((record, label, counted))


@dataclass
class Memory:
    """What the rows so far have shown, and later rows are judged by."""

    scored: bool = False  # whether a decision had a score
    first_blank: str = ""  # where a score was left blank before that
    numbering: defaultdict[str, Numbering] = field(default_factory=lambda: defaultdict(Numbering))  # by source
    listing: defaultdict[str, Listing] = field(default_factory=lambda: defaultdict(Listing))
    segments: dict[str, str] = field(default_factory=dict)  # the first spelling of each
    position: float = -np.inf  # of the last row that had one

    def mind_positions(self, positions: Array, name: str, notices: Notices) -> None:
        """Point out rows that do not come in the order of their `position` column."""
        positions = np.append(self.position, positions[~np.isnan(positions)])
        self.position = positions[-1]
        if (positions[1:] < positions[:-1]).any():
            message = f"{name}: the rows are not in the order of their positions, and count in the order that they have"
            notices.add("out_of_order", f"{message}. Sort them first, or use --spark")

    def mind_segments(self, segments: pa.StringArray, notices: Notices) -> None:
        """Point out segments that differ only in case or spaces."""
        for segment in pc.unique(segments).drop_null().to_pylist() if len(self.segments) < _MAX_SEGMENTS else ():
            if (first := self.segments.setdefault(re.sub(r"\s", "", segment).casefold(), segment)) != segment:
                notices.add(
                    "similar_segments",
                    f"the segments {quoted(first)} and {quoted(segment)} differ only in case or spaces, "
                    "and are kept apart",
                )
