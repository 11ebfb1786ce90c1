"""The graph of records, decisions and clusters: the Python side of the compiled state."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa

from er_monitor.core.array_growth import copied, with_capacity, with_slots
from er_monitor.core.compiled import state as tables
from er_monitor.core.compiled.apply_events import EventRows, apply, init_records
from er_monitor.core.compiled.cluster_evidence import find_hubs
from er_monitor.core.compiled.gold_overlap import load_gold
from er_monitor.core.compiled.size_norms import LARGEST_COUNTED, SMALLEST_SUSPECT, refresh_norms
from er_monitor.core.compiled.state import LABEL, LIVE, NONE, Overlap, SizeCounts, State
from er_monitor.core.constraints import Constraints
from er_monitor.core.gold_judge import accepted
from er_monitor.core.id_table import IdTable, NumberedEvents
from er_monitor.errors import NotFound, possible_ids, quoted
from er_monitor.model import NO_MATCH_GIVEN, Array, EntityBound, Events, FieldDigests, Gold, KeptApart
from er_monitor.options import Settings

NO_ROWS = EventRows(np.zeros(0, np.uint8), np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, bool), np.zeros(0))

_OF_GOLD = (
    "gold_records",
    "gold_entities",
    "gold_unseen",
    "labelled",
    "most_labelled",
    "clustered_pairs",
    "true_pairs",
)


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
    """Owns the compiled state. It interns ids, reserves memory, and calls the kernels.

    Records and clusters are numbers: indices into the tables of `state`. Growth replaces those tables, so do not keep
    one across a call that adds records or pairs.

    Attributes:
        state: The tables that the kernels read and write.
        totals: The one row of `state.totals`.
        ids: The mapping between ids and record numbers.
        gold_records: int32 numbers of the gold's records, in the gold's order.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ids, self.declared = IdTable(), Constraints(settings)
        self.gold_records: Array = np.zeros(0, np.int32)
        self.findings: list[EntityBound] = []  # those that confirm a black hole
        self._reset_state()

    def _reset_state(self) -> None:
        counts = np.zeros(2, np.int32), np.zeros(LARGEST_COUNTED + 1, np.int32), np.zeros(32, np.int32)
        name_offsets, name_text = self.ids.raw()
        self.state = State(
            totals=np.zeros(1, tables.TOTALS_ROW),
            pair_slots=np.zeros(16, np.uint64),
            tracked=np.zeros(1, tables.TRACKED_ROW),
            rules=np.zeros(1, tables.RULES_ROW),
            name_offsets=name_offsets,
            name_text=name_text,
            census=SizeCounts(*counts, norms=np.zeros(1, tables.NORMS_ROW)),
            limits=self.declared.limits,
            overlap=_empty_overlap(0, 0),
        )
        self.totals = self.state.totals[0]
        self.totals["unused_cluster"], self.totals["norms_stale"] = NONE, 1
        self.totals["count_unseen"] = self.settings.unseen == "singleton"

    @property
    def position(self) -> int:
        """How many valid events have been applied."""
        return int(self.totals["position"])

    @property
    def rows(self) -> int:
        """How many rows of the record table are in use, including labels, and unseen and deleted records."""
        return int(self.totals["rows"])

    def number(self, *columns: pa.StringArray) -> Array:
        """Return the int32 (columns, n) record numbers of these ids. Unknown ids are added as unseen records."""
        numbers = self.ids.add(*columns)
        self._add_records(self.ids.count)
        return numbers

    def _add_records(self, rows: int) -> None:
        known = self.rows
        if rows <= known:
            return
        self.reserve_records(rows)
        init_records(self.state, rows)
        self.declared.admit(self.state.records, known, self.ids.names()[known:rows])
        self.state = self.state._replace(limits=self.declared.limits)

    def reserve_records(self, rows: int) -> None:
        """Reserve space for this many records in total, and point the kernels at the current id table."""
        known, tracked = self.rows, int(self.totals["tracked"])
        used = {"records": known, "clusters": known, "queue": 0, "touched": 0, "tracked": tracked + 1}
        used["rejections"] = known if tracked else 0
        for name, kept in used.items():  # one at a time, to spare memory
            needed = {"touched": 2 * rows, "tracked": rows // 2}.get(name, rows) + 2
            table: Any = with_capacity(getattr(self.state, name), needed, kept)
            self.state = self.state._replace(**{name: table})
        sizes = with_capacity(self.state.census.sizes, rows + 2, int(self.totals["largest"]) + 1)
        census = self.state.census._replace(sizes=sizes)
        name_offsets, name_text = self.ids.raw()
        self.state = self.state._replace(census=census, name_offsets=name_offsets, name_text=name_text)

    def reserve_pairs(self, pairs: int, timed: bool, matched: bool) -> None:
        """Reserve space for this many more pairs. Times and `match` flags take no space until first needed."""
        most = int(self.totals["pairs"]) + pairs
        self.state = state = self.state._replace(pair_slots=with_slots(self.state.pair_slots, most))
        self.state = state._replace(
            pairs=with_capacity(state.pairs, most),
            pair_times=with_capacity(state.pair_times, most if timed or len(state.pair_times) else 0),
            pair_matched=with_capacity(state.pair_matched, most if matched or len(state.pair_matched) else 0),
        )

    def prepare(self, events: Events) -> EventRows:
        """Convert events for the kernel, and reserve space for every record and pair that they could add."""
        numbered = events if isinstance(events, NumberedEvents) else self.ids.numbered(events)
        left, right = numbered.left_number, numbered.right_number
        self._add_records(int(max(left.max(), right.max())) + 1)
        matched = events.match != NO_MATCH_GIVEN
        self.reserve_pairs(len(events), events.time is not None, bool(matched.any()))
        time = np.zeros(0) if events.time is None else np.nan_to_num(events.time)
        values = self.declared.in_events(events)
        linked = accepted(events, self.settings)
        outcome = np.empty(len(events), np.uint8)
        return EventRows(events.kind.copy(), left, right, linked, events.score.copy(), time, matched, values, outcome)

    def apply(self, rows: EventRows, start: int, stop: int) -> int:
        """Apply `rows[start:stop]`, pausing after an event that may change an alert. Return the next row's index."""
        return apply(self.state, rows, start, stop)

    def evaluate_rules(self, clusters: Array) -> None:
        """Evaluate the rules on clusters that changed other than by an event, such as by new gold.

        Afterwards, `clusters_to_check` lists those whose alerts may have to change.
        """
        rows = self.state.clusters
        any_size_matters = self.declared.columns or self.settings.max_size or self.findings or self.declared.apart.size
        large = rows["records"][clusters] >= (2 if any_size_matters else SMALLEST_SUSPECT)
        chosen = np.unique(clusters[large | (rows["slot"][clusters] > 0) | (rows["entities"][clusters] > 1)])
        self.state.touched[: len(chosen)], self.totals["touched"] = chosen, len(chosen)
        self.apply(NO_ROWS, 0, 0)

    def clusters_to_check(self) -> list[int]:
        """Return the clusters for which the kernel paused, because their alerts may have to change."""
        return self.state.touched[: self.totals["due"]].tolist() if self.totals["paused"] else []

    def set_values(self, values: FieldDigests) -> Array:
        """Set field values from a records table. Return the clusters to pass to `evaluate_rules`."""
        if not self.declared.columns:
            return np.zeros(0, np.int32)
        records = self.number(values.records)[0]
        self.declared.set_values(self.state.records, records, values.digests, lasting=True)
        return self.state.records["cluster"][records]

    def set_findings(self, findings: Sequence[EntityBound], cleared: Sequence[tuple[Sequence[str], int]]) -> Array:
        """Replace what answers show, and return the clusters to evaluate.

        Args:
            findings: The sets of records that are several entities.
            cleared: The sets that are one entity, each with the cluster size at which that lapses.
        """
        self.findings = list(findings)
        sets = [*(each.records for each in findings), *(members for members, _ in cleared)]
        names = [name for records in sets for name in (*records, "")]  # an empty id is NONE
        numbers = self.number(pa.array(names, pa.string()))[0]
        numbers[np.flatnonzero(numbers == NONE)[len(findings) :]] = [-size for _, size in cleared]
        records = np.append(self.state.findings, numbers)
        self.state = self.state._replace(findings=numbers)
        return self.state.records["cluster"][records[records >= 0]]

    def set_kept_apart(self, pairs: KeptApart) -> Array:
        """Replace the pairs that must be kept apart, and return the clusters to evaluate."""
        earlier = self.declared.apart
        numbers = self.number(pa.array(pairs.left, pa.string()), pa.array(pairs.right, pa.string()))
        self.declared.keep_apart(self.state.records[: self.rows], numbers)
        self.state = self.state._replace(limits=self.declared.limits)
        return self.state.records["cluster"][np.append(earlier[0], numbers[0])]

    def set_gold(self, gold: Gold | None) -> None:
        """Replace the gold, and count its overlap with the clusters. The caller must then call `evaluate_rules`."""
        records, clusters = self.state.records, self.state.clusters
        for column in ("labelled", "entities", "top", "squares"):
            clusters[column][records["cluster"][self.gold_records]] = 0
        records["entity"][self.gold_records] = NONE
        for total in _OF_GOLD:
            self.totals[total] = 0
        self.gold_records = self.number(gold.records)[0] if gold else np.zeros(0, np.int32)
        overlap = _empty_overlap(len(self.gold_records), len(gold.names) if gold else 0)
        self.state = self.state._replace(overlap=overlap)
        if gold:
            load_gold(self.state, self.gold_records, np.array(gold.entity, np.int32))

    def unlinked_copy(self) -> "Graph":
        """Return a copy with no gold, in which every link has become a rejection, so that each record is alone."""
        other, state, rows = copy(self), self.state, self.rows
        other.gold_records = np.zeros(0, np.int32)
        other._reset_state()
        other.reserve_records(rows)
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
        """Return the number of a live record, given its id as typed or as pages show it.

        Raises:
            NotFound: The record was never seen, or is deleted.
        """
        name = name.strip()
        for spelling in possible_ids(name):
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
        """The number of live records in a cluster."""
        return int(self.state.clusters[cluster]["records"])

    def ec_of(self, cluster: int) -> int:
        """The number of gold entities in a cluster: its EC."""
        return int(self.state.clusters[cluster]["entities"])

    @property
    def norms(self) -> np.record:
        """The run's size norms, as a NORMS_ROW. The kernel skips updating them while no cluster is tracked."""
        if self.totals["norms_stale"]:
            refresh_norms(self.state.census, self.state.totals, self.state.rules)
        return self.state.census.norms[0]

    def tracked(self) -> Array:
        """Return the TRACKED_ROW evidence on every cluster that a rule could apply to."""
        return self.state.tracked[1 : self.totals["tracked"] + 1]

    def evidence(self, cluster: int) -> np.record:
        """Return a cluster's TRACKED_ROW. Untracked clusters share one blank row, which must not be written."""
        return self.state.tracked[self.state.clusters[cluster]["slot"]]

    def hubs(self, clusters: Sequence[int] | Array) -> tuple[Array, Array]:
        """Return each cluster's hub (int32), and a hash of the hub's id (uint64) with which to break ties."""
        hubs, hashes = np.empty(len(clusters), np.int32), np.empty(len(clusters), np.uint64)
        find_hubs(self.state, np.array(clusters, np.int32), hubs, hashes)
        return hubs, hashes

    def hub_of(self, cluster: int) -> int:
        """Return a cluster's hub: the member with the most links, and of those the smallest id."""
        return int(self.hubs([cluster])[0][0])

    def live_records(self) -> Array:
        """Return the numbers of all records that were seen and are not deleted."""
        return np.flatnonzero(self.state.records["status"][: self.rows] == LIVE)
