"""Notices that come from the values in the rows. They do not depend on how the rows were split into batches."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import quoted
from er_monitor.inputs.conflicting_labels import RepeatedRecordCheck
from er_monitor.inputs.id_warnings import CaseCheck, ChainCheck
from er_monitor.inputs.unused_columns import UnusedColumnCheck
from er_monitor.model import DECISION, NO_MATCH_GIVEN, RECORD, Array, Events
from er_monitor.notices import NoticeCode, Notices

_ROWS_SAMPLED = 10_000
_SHARED_NUMBERS = 5
_MAX_SEGMENTS = 10_000


def warn_unscored(events: Events, name: str, notices: Notices) -> None:
    """Add a notice if any decision is accepted only because it has neither a score nor a match value."""
    if ((events.kind == DECISION) & (events.match == NO_MATCH_GIVEN) & np.isnan(events.score)).any():
        notices.add(
            NoticeCode.NO_SCORES,
            f"{name}: clusters may be too large, as decisions that have no score and no match are accepted. "
            "If the log has such a column, name it with --columns score=NAME or match=NAME. "
            "If it has none, add --columns score= to end this notice. "
            "If it links devices to users, --sides device,user --duplicate-free user flags a shared device",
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
                f"{name}: different records may be read as one: left and right hold the same numbers, as two tables "
                f"that are numbered alike would. If there are two tables, give {flag} A,B. "
                f"If there is one, add {flag.replace('sides', 'columns')} left_source= to end this notice",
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


@dataclass
class ReadHistory:
    """What earlier rows of an input have shown, as far as the checks on later rows need it."""

    scored: bool = False  # whether a decision had a score
    first_blank_score: str = ""  # where a score was left blank before that
    two_tables: defaultdict[str, TwoTableCheck] = field(default_factory=lambda: defaultdict(TwoTableCheck))  # by source
    repeated_records: defaultdict[str, RepeatedRecordCheck] = field(
        default_factory=lambda: defaultdict(RepeatedRecordCheck)
    )
    cases: defaultdict[str, CaseCheck] = field(default_factory=lambda: defaultdict(CaseCheck))
    chains: defaultdict[str, ChainCheck] = field(default_factory=lambda: defaultdict(ChainCheck))
    unused: dict[str, UnusedColumnCheck] = field(default_factory=dict)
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
