"""The records, their pairs and their clusters: the owner of the compiled state."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.compiled import state as tables
from er_monitor.core.compiled.events import Rows, admit, apply
from er_monitor.core.compiled.overlap import load_gold
from er_monitor.core.compiled.state import LIVE, NONE, Overlap, State
from er_monitor.core.growth import with_room, with_slots
from er_monitor.core.ids import Ids, NumberedEvents
from er_monitor.errors import NotFound, quoted
from er_monitor.model import DECISION, NO_MATCH_GIVEN, Array, Events, Gold
from er_monitor.options import Settings

NEVER = 2**31


def _empty_overlap(records: int, entities: int) -> Overlap:
    return Overlap(
        entities=np.zeros(entities, tables.ENTITY_ROW),
        cells=np.zeros(2 * records + 2, tables.CELL_ROW),
        levels=np.zeros(records + 2, tables.CELL_ROW),
        composition=np.zeros((entities + 1) * tables.PURITY_BINS, np.int32),
        distribution=np.zeros(records + 1, np.int32),
        cluster_squares=np.zeros(records + 1, np.int64),
        entity_squares=np.zeros(records + 1, np.int64),
    )


class Graph:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ids = Ids()
        self.gold_records: Array = np.zeros(0, np.int32)
        self.state = State(
            totals=np.zeros(1, tables.TOTALS_ROW),
            records=np.zeros(0, tables.RECORD_ROW),
            clusters=np.zeros(0, tables.CLUSTER_ROW),
            sizes=np.zeros(1, np.int32),
            pairs=np.zeros(0, tables.PAIR_ROW),
            pair_slots=np.zeros(16, np.uint64),
            pair_times=np.zeros(0),
            queue=np.zeros(0, np.int32),
            notices=np.zeros(0, tables.NOTICE_ROW),
            overlap=_empty_overlap(0, 0),
        )
        self.totals = self.state.totals[0]
        self.totals["unused_cluster"] = NONE
        self.totals["count_unseen"] = settings.unseen == "singleton"
        self.totals["look_from"] = self.totals["max_ec"] = self.totals["max_size"] = NEVER

    @property
    def position(self) -> int:
        return int(self.totals["position"])

    @property
    def rows(self) -> int:
        return int(self.totals["rows"])

    def number(self, *columns: pa.StringArray) -> Array:
        """The record numbers of these ids, one row per column. New ones start as unseen."""
        numbers = self.ids.add(*columns)
        self._admit(self.ids.count)
        return numbers

    def _admit(self, rows: int) -> None:
        known = self.rows
        if rows <= known:
            return
        used = {"records": known, "clusters": known, "sizes": int(self.totals["largest"]) + 1, "queue": 0, "notices": 0}
        for name, kept in used.items():  # one at a time, to spare memory
            table: Any = with_room(getattr(self.state, name), rows + 2, kept)
            self.state = self.state._replace(**{name: table})
        admit(self.state, rows)
        for bit, source in enumerate(self.settings.duplicate_free):
            from_source = pc.starts_with(self.ids.names()[known:rows], f"{source}:")
            self.state.records["source"][known:rows][np.asarray(from_source)] = 1 << bit

    def prepare(self, events: Events) -> Rows:
        """Number a batch, settle its verdicts, and make room for all that it could add."""
        numbered = events if isinstance(events, NumberedEvents) else self.ids.numbered(events)
        left, right = numbered.left_number, numbered.right_number
        self._admit(int(max(left.max(), right.max())) + 1)
        state, most = self.state, int(self.totals["pairs"]) + len(events)
        timed = events.time is not None or len(state.pair_times)
        self.state = state = state._replace(pair_slots=with_slots(state.pair_slots, most))
        self.state = state._replace(
            pairs=with_room(state.pairs, most), pair_times=with_room(state.pair_times, most if timed else 0)
        )
        by_score = ~(events.score < self.settings.cutoff)  # NaN, which is no score, is accepted
        accepted = np.where(events.match == NO_MATCH_GIVEN, by_score, events.match == 1)
        time = np.zeros(0) if events.time is None else np.nan_to_num(events.time)
        decided = events.kind == DECISION
        return Rows(events.kind.copy(), left, right, accepted & decided, events.score.copy(), time)

    def apply(self, rows: Rows, start: int, stop: int) -> Iterator[list[tuple[int, int, int]]]:
        """Apply `rows[start:stop]`, pausing to yield the notices of each event that leaves any."""
        while start < stop:
            start = apply(self.state, rows, start, stop)
            if notices := self.totals["notices"]:
                yield self.state.notices[:notices].tolist()

    def set_gold(self, gold: Gold | None) -> None:
        records, clusters = self.state.records, self.state.clusters
        for column in ("labelled", "entities", "top", "squares"):
            clusters[column][records["cluster"][self.gold_records]] = 0
        records["entity"][self.gold_records] = NONE
        for total in (
            "gold_records",
            "gold_entities",
            "gold_unseen",
            "labelled",
            "clustered_pairs",
            "true_pairs",
        ):
            self.totals[total] = 0
        self.totals["most_labelled"] = 0
        self.gold_records = self.number(gold.records)[0] if gold else np.zeros(0, np.int32)
        overlap = _empty_overlap(len(self.gold_records), len(gold.names) if gold else 0)
        self.state = self.state._replace(overlap=overlap)
        if gold:
            load_gold(self.state, self.gold_records, np.array(gold.entity, np.int32))

    def unlinked_copy(self) -> "Graph":
        """A graph of the same ids, with no gold, in which every link is a rejection and each record is alone."""
        other, state, rows = copy(self), self.state, self.rows
        other.state = State(
            totals=state.totals.copy(),
            records=state.records[: rows + 2].copy(),
            clusters=state.clusters[: rows + 2].copy(),
            sizes=np.zeros(rows + 2, np.int32),
            pairs=state.pairs[: self.totals["pairs"]].copy(),
            pair_slots=state.pair_slots,  # only read, as no pair is added
            pair_times=np.zeros(0),
            queue=np.zeros(rows + 2, np.int32),
            notices=np.zeros(rows + 2, tables.NOTICE_ROW),
            overlap=state.overlap,
        )
        other.totals = other.state.totals[0]
        other._unlink_all()
        return other

    def _unlink_all(self) -> None:
        self.set_gold(None)
        state, rows = self.state, self.rows
        records, clusters, pairs = state.records[:rows], state.clusters[:rows], state.pairs
        clusters.view(np.uint8)[:] = 0
        records["cluster"] = records["next"] = records["previous"] = clusters["member"] = np.arange(rows)
        records["links"], pairs["since"] = 0, -np.abs(pairs["since"])
        clusters["records"], clusters["sources"] = records["status"] == LIVE, records["source"]
        state.sizes[1:2] = self.totals["clusters"] = self.totals["records"]
        self.totals["largest"] = min(1, self.totals["records"])
        self.totals["links"], self.totals["unused_cluster"] = 0, NONE

    def record(self, name: str) -> int:
        """The number of a record that has been seen and is not deleted."""
        name = name.strip()
        text = name.encode(errors="replace").decode()
        record = self.ids.number(text)
        if not 0 <= record < self.rows or text != name or self.state.records[record]["status"] != LIVE:
            raise NotFound(
                f"no record {quoted(name)} is in the clusters: it was never seen, or it was deleted "
                "(where the log has source columns, an id reads source:id)"
            )
        return record

    def cluster_of(self, record: int) -> int:
        return int(self.state.records[record]["cluster"])

    def size_of(self, cluster: int) -> int:
        return int(self.state.clusters[cluster]["records"])

    def live_records(self) -> Array:
        return np.flatnonzero(self.state.records["status"][: self.rows] == LIVE)
