"""Follow the match rate, which is merges for each new record, and find the series in which it has fallen."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled import match_rate_cusum as cusum
from er_monitor.core.compiled.apply_events import EventRows
from er_monitor.core.compiled.match_rate_cusum import LINKS, MERGES, PAIRS, RECORDS, SCORED, Observations, Series
from er_monitor.core.compiled.state import MERGED, NEW_LEFT, NEW_RIGHT
from er_monitor.core.detector.loss_causes import FieldTotals, GroupTotals, LossTotals
from er_monitor.core.detector.series_names import SeriesNames
from er_monitor.core.graph import Graph
from er_monitor.json_conversion import Json
from er_monitor.model import ASSIGNMENT, Array, Events

# A block closes after this many new records. A rule's test is for a deeper fall than the others', as its share changes
# when a collection fills. `benchmarks/lost_matches.py` chooses the last four.
CONSTANTS = {"block_records": 100, "rule_fall": 0.3, "fall": 0.6, "limit": 12, "least_dispersion": 0.5, "memory": 3}

BLOCKS_KEPT = 48
BLOCKS_BEFORE = 16  # causes compare at most this many blocks before a fall with the rest of those kept
RECENT_BLOCKS = 4  # the recent rate is over the latest blocks that hold as many records as this many small ones

_KINDS = ("stream", "ungrouped", "rule", "segment", "source", "field")  # in the order of the kernel's numbers
_CARRIED = ("kind", "key", "seen", "top_level")  # the columns that outlast a reset of the norms


@dataclass(frozen=True)
class MatchRate:
    """Merges for each new record.

    Attributes:
        overall: Over the whole log, or None if it has no record.
        recent: Over its latest few hundred records, or latest batch. None if there are too few, or rows are unordered.
        expected: What the stream's past leads one to expect. None until there is enough of it to test against.
    """

    overall: float | None = None
    recent: float | None = None
    expected: float | None = None


class Fall(NamedTuple):
    """Where the earliest of the falls that still last began."""

    block: int
    position: int
    time: float | None


class MatchRateTracker:
    """Owns the state of `match_rate_cusum`: it feeds it events, and reads figures from it.

    Attributes:
        batch_starts: The indexes, among the events last added, of those before which a matcher's batch ended.
    """

    def __init__(self) -> None:
        self.names = SeriesNames()
        self.records = self.merges = 0
        self.batch_starts = np.zeros(0, np.int64)
        self._state = Series(
            np.zeros(1, cusum.STREAM_ROW),
            np.zeros(0, cusum.SERIES_ROW),
            np.zeros((0, cusum.COLUMNS)),
            np.zeros((BLOCKS_KEPT, 0, cusum.COLUMNS)),
        )
        self._stream = self._state.stream[0]
        for name, value in (CONSTANTS | {"left": -1, "right": -1, "time": -np.inf}).items():
            self._stream[name] = value
        self._add_rows()
        self._state.rows["seen"][0] = 1

    def observations(self, graph: Graph, events: Events, rows: EventRows) -> Observations:
        """Convert events that the graph has applied for `add`, giving rows to the names that are new."""
        levels, field_rows = self.names.levels(events.levels)
        return Observations(
            rows.outcome,
            rows.left,
            rows.right,
            rows.accepted,
            rows.score,
            time=np.zeros(0) if events.time is None else events.time.copy(),
            unordered=np.zeros(0, bool) if events.unordered is None else events.unordered.copy(),
            rule=self.names.codes("rule", events.rule),
            segment=self.names.codes("segment", events.segment),
            sources=self.names.sources(graph),
            levels=levels,
            field_rows=field_rows,
        )

    def count(self, outcome: Array) -> None:
        """Add events to the overall rate, which does not depend on their order."""
        self.records += int(np.count_nonzero(outcome & NEW_LEFT) + np.count_nonzero(outcome & NEW_RIGHT))
        self.merges += int(np.count_nonzero(outcome & MERGED))

    def add(self, events: Observations, start: int) -> Iterator[int]:
        """Test the events that follow position `start`. Yield each position at which a series falls or recovers."""
        self._add_rows()
        ends = np.zeros(len(events.outcome), bool)
        done = cusum.observe(self._state, events, 0, start, False, ends)
        while done < len(events.outcome):
            yield start + done + 1
            done = cusum.observe(self._state, events, done, start, True, ends)
        self.batch_starts = np.flatnonzero(ends)

    @property
    def records_wanted(self) -> int:
        """How many more new records, in events with no time, can be added before any test is made."""
        return max(0, int(self._stream["block_records"] - self._stream["part_records"]))

    def rate(self) -> MatchRate:
        """Return the current figures."""
        whole, latest = self._state.rows[0], self._blocks(0)[::-1, 0]
        wanted = np.searchsorted(np.cumsum(latest[:, RECORDS]), RECENT_BLOCKS * self._stream["block_records"]) + 1
        records, merges = latest[:wanted, [RECORDS, MERGES]].sum(axis=0)
        if self.fall() and self._lump_is_open():
            records, merges = self._state.block[0, [RECORDS, MERGES]]
        recent = float(merges / records) if records else None
        expected = float(whole["merges"] / whole["records"]) if whole["blocks"] >= cusum.LEAST_BLOCKS else None
        return MatchRate(self.merges / self.records if self.records else None, recent, expected)

    def fall(self) -> Fall | None:
        """Return the start of the earliest fall that still lasts, if there is one."""
        down = self._state.rows[self._state.rows["down"] > 0]
        if not len(down):
            return None
        first = down[down["since_block"].argmin()]
        time = float(first["since_time"])
        return Fall(int(first["since_block"]), int(first["since_position"]), None if np.isnan(time) else time)

    def down(self) -> list[tuple[str, str]]:
        """Return the kind and the name of each series that has fallen."""
        return sorted(self.names.names[row] for row in np.flatnonzero(self._state.rows["down"]))

    def awaited(self) -> tuple[str, ...]:
        """Return the rules that cannot be judged, as the latest batch is sorted by rule and has not come to them."""
        return tuple(sorted(self.names.names[row][1] for row in np.flatnonzero(self._state.rows["awaited"])))

    def around(self, fall: Fall) -> tuple[LossTotals, LossTotals] | None:
        """Return the totals before a fall and since, or None if the blocks before it are no longer kept.

        It also has the kernel pause again once the fall has lasted twice as long, when the totals say more.
        """
        lasted = int(self._stream["blocks"]) - fall.block
        self._stream["pause_at_block"] = self._stream["blocks"] + lasted
        blocks = self._blocks(fall.block - BLOCKS_BEFORE)
        if lasted >= len(blocks):
            return None
        before, after = np.split(blocks, [len(blocks) - lasted])
        if self._lump_is_open():
            after = np.concatenate([after, [self._state.block]])
        elif lasted > 1:
            after = after[1:]  # the fall began somewhere inside the first
        totals = self._totals(after.sum(axis=0))
        unjudged = {("rule", name) for name in self.awaited()}.difference(self.down())
        groups = {group: counts for group, counts in totals.groups.items() if group not in unjudged}
        return self._totals(before.sum(axis=0)), replace(totals, groups=groups)

    def forget_norms(self, fallen_too: bool) -> Json:
        """Learn the norms afresh from the open block on. Return what `recall_norms` needs to undo that."""
        rows = self._state.rows
        saved: Json = {"rows": _rows_to_json(rows)}
        chosen = np.flatnonzero(fallen_too | (rows["down"] == 0))
        for column in set(rows.dtype.names or ()).difference(_CARRIED):
            rows[column][chosen] = _blank_rows(1)[column]
        for total in ("healthy_records", "healthy_merges", "healthy_in_runs"):
            saved[total] = float(self._stream[total])
            self._stream[total] *= 0 not in chosen
        return saved

    def recall_norms(self, saved: Json) -> None:
        """Go back to the norms, and the falls, that `forget_norms` dropped."""
        rows = _rows_from_json(saved["rows"])
        for column in set(rows.dtype.names or ()).difference(_CARRIED):
            self._state.rows[column][: len(rows)] = rows[column]
        for total in saved.keys() - {"rows"}:
            self._stream[total] = saved[total]

    def to_json(self) -> Json:
        """Return the state, for a checkpoint. `latest` holds record numbers, which the caller must translate."""
        self._add_rows()
        state = self._state
        stream = {name: values for name, values in _rows_to_json(state.stream).items() if name not in CONSTANTS}
        return {
            "names": [list(name) for name in self.names.names],
            "totals": [self.records, self.merges],
            "latest": [*stream.pop("left"), *stream.pop("right")],
            "stream": stream,
            "rows": _rows_to_json(state.rows),
            "block": state.block.tolist(),
            "past": state.past.tolist(),
        }

    def resume(self, saved: Json) -> None:
        """Restore the state from `to_json`."""
        self.names = SeriesNames((kind, name) for kind, name in saved["names"])
        self.records, self.merges = saved["totals"]
        self._stream["left"], self._stream["right"] = saved["latest"]
        for name, (value,) in saved["stream"].items():
            self._stream[name] = float(value)
        tables = _rows_from_json(saved["rows"]), np.array(saved["block"]), np.array(saved["past"])
        self._state = Series(self._state.stream, *tables)

    def _add_rows(self) -> None:
        stream, rows, block, past = self._state
        if added := self.names.names[len(rows) :]:
            new = _blank_rows(len(added))
            new["kind"] = [_KINDS.index(kind) for kind, _ in added]
            new["key"] = [
                int(name) if kind == "rule" and re.fullmatch("[0-9]{1,9}", name) else -1 for kind, name in added
            ]
            rows = np.append(rows, new).astype(cusum.SERIES_ROW)
            padding = (0, len(added)), (0, 0)
            self._state = Series(stream, rows, np.pad(block, padding), np.pad(past, ((0, 0), *padding)))

    def _lump_is_open(self) -> bool:
        return bool(self._stream["checked_at"])

    def _blocks(self, first: int) -> Array:
        """Return the closed blocks that are kept, from this one on."""
        count = int(self._stream["blocks"])
        return self._state.past[np.arange(max(0, first, count - BLOCKS_KEPT), count) % BLOCKS_KEPT]

    def _totals(self, counts: Array) -> LossTotals:
        groups, fields = {}, {}
        for (kind, name), row in zip(self.names.names[2:], counts[2:].tolist(), strict=True):
            if kind == "field":
                fields[name] = FieldTotals(row[PAIRS], row[cusum.AGREED], row[cusum.EMPTY])
            else:
                records = float(counts[0, RECORDS]) if kind == "rule" else row[RECORDS]
                groups[kind, name] = GroupTotals(records, row[MERGES], row[PAIRS], row[LINKS])
        whole = counts[0].tolist()
        overall = GroupTotals(whole[RECORDS], whole[MERGES], whole[PAIRS], whole[LINKS])
        return LossTotals(overall, whole[SCORED] > 0, groups, fields)


def history_of(loaded: list[EventRows]) -> Observations:
    """Rebuild the events behind a checkpoint's pairs, as far as those show them. Assignments count as unordered."""
    pairs = EventRows(*map(np.concatenate, zip(*loaded, strict=True)))
    unordered = pairs.kind == ASSIGNMENT
    ends = np.column_stack([pairs.left, pairs.right])
    first = np.zeros(ends.shape, bool)
    first.flat[np.unique(ends, return_index=True)[1]] = True
    outcome = pairs.outcome | (first[:, 0] * NEW_LEFT | (first[:, 1] & ~unordered) * NEW_RIGHT).astype(np.uint8)
    time = np.where(pairs.time == 0, np.nan, pairs.time)
    return Observations(outcome, pairs.left, pairs.right, pairs.accepted, pairs.score, time, unordered)


def _blank_rows(count: int) -> Array:
    rows = np.zeros(count, cusum.SERIES_ROW)
    rows["lump_low"], rows["lump_dip"] = np.inf, -1
    return rows


def _rows_to_json(rows: Array) -> Json:
    """Convert a table to lists by column. JSON has no infinity or NaN, so those become text."""
    columns = {name: rows[name].tolist() for name in rows.dtype.names or ()}
    return {name: [each if np.isfinite(each) else str(each) for each in values] for name, values in columns.items()}


def _rows_from_json(saved: Json) -> Array:
    rows = _blank_rows(len(saved["kind"]))
    for name, values in saved.items():
        rows[name] = list(map(float, values))
    return rows
