"""The records, their pairs and their clusters: the owner of the compiled state."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa

from er_monitor.core.compiled import state as tables
from er_monitor.core.compiled.census import LARGEST_COUNTED, SMALLEST_SUSPECT, refresh_norms
from er_monitor.core.compiled.events import Rows, admit, apply
from er_monitor.core.compiled.evidence import find_hubs
from er_monitor.core.compiled.overlap import load_gold
from er_monitor.core.compiled.state import LABEL, LIVE, NONE, Census, Overlap, State
from er_monitor.core.declared import Declared
from er_monitor.core.growth import copied, with_room, with_slots
from er_monitor.core.ids import Ids, NumberedEvents
from er_monitor.core.judge import accepted
from er_monitor.errors import NotFound, quoted, spellings
from er_monitor.model import NO_MATCH_GIVEN, Array, Events, Finding, Gold, Values
from er_monitor.options import Settings

NO_ROWS = Rows(np.zeros(0, np.uint8), np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, bool), np.zeros(0))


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
    """Numbers events, makes room for them, and hands them to the kernels."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ids, self.declared = Ids(), Declared(settings)
        self.gold_records: Array = np.zeros(0, np.int32)
        self.findings: list[Finding] = []  # those that confirm a black hole
        self._start()

    def _start(self) -> None:
        counts = np.zeros(2, np.int32), np.zeros(LARGEST_COUNTED + 1, np.int32), np.zeros(32, np.int32)
        name_offsets, name_text = self.ids.raw()
        self.state = State(
            totals=np.zeros(1, tables.TOTALS_ROW),
            records=np.zeros(0, tables.RECORD_ROW),
            clusters=np.zeros(0, tables.CLUSTER_ROW),
            pairs=np.zeros(0, tables.PAIR_ROW),
            pair_slots=np.zeros(16, np.uint64),
            pair_times=np.zeros(0),
            pair_matched=np.zeros(0, bool),
            queue=np.zeros(0, np.int32),
            touched=np.zeros(0, np.int32),
            tracked=np.zeros(1, tables.TRACKED_ROW),
            rejections=np.zeros(0, np.int32),
            rules=np.zeros(1, tables.RULES_ROW),
            findings=np.zeros(0, np.int32),
            name_offsets=name_offsets,
            name_text=name_text,
            census=Census(*counts, norms=np.zeros(1, tables.NORMS_ROW)),
            limits=self.declared.limits,
            overlap=_empty_overlap(0, 0),
        )
        self.totals = self.state.totals[0]
        self.totals["unused_cluster"], self.totals["census_moved"] = NONE, 1
        self.totals["count_unseen"] = self.settings.unseen == "singleton"

    @property
    def position(self) -> int:
        """How many valid events have been applied."""
        return int(self.totals["position"])

    @property
    def rows(self) -> int:
        """The rows of the record table that are in use."""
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
        self.make_room(rows)
        admit(self.state, rows)
        self.declared.admit(self.state.records, known, self.ids.names()[known:rows])
        self.state = self.state._replace(limits=self.declared.limits)

    def make_room(self, rows: int) -> None:
        """Make room for this many records in all, and show the kernels their ids."""
        known, tracked = self.rows, int(self.totals["tracked"])
        used = {"records": known, "clusters": known, "queue": 0, "touched": 0, "tracked": tracked + 1}
        used["rejections"] = known if tracked else 0
        for name, kept in used.items():  # one at a time, to spare memory
            needed = {"touched": 2 * rows, "tracked": rows // 2}.get(name, rows) + 2
            table: Any = with_room(getattr(self.state, name), needed, kept)
            self.state = self.state._replace(**{name: table})
        sizes = with_room(self.state.census.sizes, rows + 2, int(self.totals["largest"]) + 1)
        census, (name_offsets, name_text) = self.state.census._replace(sizes=sizes), self.ids.raw()
        self.state = self.state._replace(census=census, name_offsets=name_offsets, name_text=name_text)

    def reserve(self, pairs: int, timed: bool, matched: bool) -> None:
        """Make room for this many more pairs. Their times and `match` flags take none until an event has one."""
        state, most = self.state, int(self.totals["pairs"]) + pairs
        self.state = state = state._replace(pair_slots=with_slots(state.pair_slots, most))
        self.state = state._replace(
            pairs=with_room(state.pairs, most),
            pair_times=with_room(state.pair_times, most if timed or len(state.pair_times) else 0),
            pair_matched=with_room(state.pair_matched, most if matched or len(state.pair_matched) else 0),
        )

    def prepare(self, events: Events) -> Rows:
        """Number a batch, settle its verdicts, and make room for all that it could add."""
        numbered = events if isinstance(events, NumberedEvents) else self.ids.numbered(events)
        left, right = numbered.left_number, numbered.right_number
        self._admit(int(max(left.max(), right.max())) + 1)
        matched = events.match != NO_MATCH_GIVEN
        self.reserve(len(events), events.time is not None, bool(matched.any()))
        time = np.zeros(0) if events.time is None else np.nan_to_num(events.time)
        values = self.declared.in_events(events)
        return Rows(
            events.kind.copy(), left, right, accepted(events, self.settings), events.score.copy(), time, matched, values
        )

    def apply(self, rows: Rows, start: int, stop: int) -> int:
        """Apply `rows[start:stop]` up to an event that bears on the alerts, and return the next row."""
        return apply(self.state, rows, start, stop)

    def review(self, clusters: Array) -> None:
        """Judge again clusters that were changed from outside. `due` then lists those that bear on the alerts."""
        rows, declared = self.state.clusters, self.declared.columns or self.settings.max_size or self.findings
        large = rows["records"][clusters] >= (2 if declared else SMALLEST_SUSPECT)
        chosen = np.unique(clusters[large | (rows["slot"][clusters] > 0) | (rows["entities"][clusters] > 1)])
        self.state.touched[: len(chosen)], self.totals["touched"] = chosen, len(chosen)
        self.apply(NO_ROWS, 0, 0)

    def due(self) -> list[int]:
        """The clusters whose alerts the kernel has paused for."""
        return self.state.touched[: self.totals["due"]].tolist() if self.totals["wake"] else []

    def set_values(self, values: Values) -> Array:
        """Give records the values that a table holds for them, and return the clusters to review."""
        if not self.declared.columns:
            return np.zeros(0, np.int32)
        records = self.number(values.records)[0]
        self.declared.give(self.state.records, records, values.digests, lasting=True)
        return self.state.records["cluster"][records]

    def set_findings(self, findings: Sequence[Finding]) -> Array:
        """Replace the findings from answers, and return the clusters to review."""
        wanted = "many-entities" not in self.settings.disable_rule
        self.findings = [each for each in findings if wanted and each.records and each.entities >= self.settings.max_ec]
        names = [name for finding in self.findings for name in (*finding.records, "")]  # an empty id is NONE
        records = np.append(self.state.findings, numbers := self.number(pa.array(names, pa.string()))[0])
        self.state = self.state._replace(findings=numbers)
        return self.state.records["cluster"][records[records != NONE]]

    def set_gold(self, gold: Gold | None) -> None:
        """Replace the gold, and count its overlap with the clusters. The caller must review them."""
        records, clusters = self.state.records, self.state.clusters
        for column in ("labelled", "entities", "top", "squares"):
            clusters[column][records["cluster"][self.gold_records]] = 0
        records["entity"][self.gold_records] = NONE
        for total in ("gold_records", "gold_entities", "gold_unseen", "labelled", "most_labelled"):
            self.totals[total] = 0
        self.totals["clustered_pairs"] = self.totals["true_pairs"] = 0
        self.gold_records = self.number(gold.records)[0] if gold else np.zeros(0, np.int32)
        overlap = _empty_overlap(len(self.gold_records), len(gold.names) if gold else 0)
        self.state = self.state._replace(overlap=overlap)
        if gold:
            load_gold(self.state, self.gold_records, np.array(gold.entity, np.int32))

    def unlinked_copy(self) -> "Graph":
        """A graph of the same ids, with no gold, in which every link is a rejection and each record is alone."""
        other, state, rows = copy(self), self.state, self.rows
        other.gold_records = np.zeros(0, np.int32)
        other._start()
        other.make_room(rows)
        records, clusters = other.state.records[:rows], other.state.clusters[:rows]
        records.view(np.uint8)[:] = state.records[:rows].view(np.uint8)
        records["cluster"] = records["next"] = records["previous"] = clusters["member"] = np.arange(rows)
        records["links"], records["entity"], records["assignment"] = 0, NONE, NONE
        clusters["records"] = records["status"] == LIVE
        pairs = copied(state.pairs[: self.totals["pairs"]])
        pairs["since"] = -np.abs(pairs["since"])
        if (labels := records["status"] == LABEL).any():
            pairs["since"][labels[pairs["right"]]] = 0
        other.declared = self.declared.recounted(records)
        # The slots are only read, as no pair is added.
        other.state = other.state._replace(pairs=pairs, pair_slots=state.pair_slots, limits=other.declared.limits)
        other.state = other.state._replace(findings=state.findings)
        for total in ("position", "rows", "pairs", "records"):
            other.totals[total] = self.totals[total]
        other.state.census.sizes[1] = other.totals["clusters"] = self.totals["records"]
        other.totals["largest"] = min(1, self.totals["records"])
        return other

    def record(self, name: str) -> int:
        """The number of a record that has been seen and is not deleted, by its id as typed or as pages show it."""
        for spelling in spellings(name := name.strip()):
            text = spelling.encode(errors="replace").decode()
            record = self.ids.number(text)
            if 0 <= record < self.rows and text == spelling and self.state.records[record]["status"] == LIVE:
                return record
        raise NotFound(
            f"no record {quoted(name)} is in the clusters: it was never seen, or it was deleted "
            "(where the log has source columns, an id reads source:id)"
        )

    def cluster_of(self, record: int) -> int:
        """The number of the cluster that a record is in."""
        return int(self.state.records[record]["cluster"])

    def size_of(self, cluster: int) -> int:
        """The live records of a cluster."""
        return int(self.state.clusters[cluster]["records"])

    def ec_of(self, cluster: int) -> int:
        """The gold entities in a cluster."""
        return int(self.state.clusters[cluster]["entities"])

    @property
    def norms(self) -> np.record:
        """What size is usual, as a NORMS_ROW. With no cluster tracked, the kernel leaves it until it is asked for."""
        if self.totals["census_moved"]:
            refresh_norms(self.state.census, self.state.totals, self.state.rules)
        return self.state.census.norms[0]

    def tracked(self) -> Array:
        """The evidence on every cluster that a rule could apply to."""
        return self.state.tracked[1 : self.totals["tracked"] + 1]

    def evidence(self, cluster: int) -> np.record:
        """A cluster's TRACKED_ROW. That of an untracked one is blank, and must stay so."""
        return self.state.tracked[self.state.clusters[cluster]["slot"]]

    def hubs(self, clusters: Sequence[int] | Array) -> tuple[Array, Array]:
        """Each cluster's member with the most links and then the smallest id, and a lot drawn from that id."""
        hubs, lots = np.empty(len(clusters), np.int32), np.empty(len(clusters), np.uint64)
        find_hubs(self.state, np.array(clusters, np.int32), hubs, lots)
        return hubs, lots

    def hub_of(self, cluster: int) -> int:
        """The hub of one cluster."""
        return int(self.hubs([cluster])[0][0])

    def live_records(self) -> Array:
        """All that were seen and are not deleted."""
        return np.flatnonzero(self.state.records["status"][: self.rows] == LIVE)
