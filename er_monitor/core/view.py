"""Read-only access to an engine, for code outside the core."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from er_monitor.core.compiled.cluster_members import collect_members
from er_monitor.core.compiled.state import DELETED, LABEL, LIVE, UNSEEN
from er_monitor.core.detector.alerts import Alert
from er_monitor.core.detector.over_merging import flagged_clusters
from er_monitor.core.detector.suspect_answers import ClusterCheck, ClusterChecks
from er_monitor.core.detector.suspects import Suspect, checks_by_cluster, rank_suspects
from er_monitor.core.engine import Engine
from er_monitor.core.gold_judge import EntityJudge, PairJudge
from er_monitor.core.segment_scores import SegmentScores
from er_monitor.core.snapshot import Snapshot
from er_monitor.model import Array, EntityBound, Gold, KeptApart, PairGold

_IDS_AT_ONCE = 2**20


class PairColumns(NamedTuple):
    """Columns of the pair table: each pair's latest decision. The right end of an assignment is a cluster label."""

    left: Array
    right: Array
    score: Array  # NaN where there is none
    since: Array  # the position at which it was linked, minus that at which it was rejected, or 0 if removed


class ClusterColumns(NamedTuple):
    """Columns by cluster number. A number that is not in use has a size of 0."""

    size: Array
    labelled: Array
    ec: Array


def _read_only(column: Array) -> Array:
    column = column.view()
    column.flags.writeable = False
    return column


class View:
    """Read-only queries on an engine.

    Records and clusters are identified by number, in int32 arrays. Numbers and returned columns are valid only until
    the engine next changes, so a reader in another thread must hold the writer's lock.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._graph = engine, engine.graph
        self.settings = engine.settings

    @property
    def position(self) -> int:
        """How many valid events have been applied."""
        return self._graph.position

    def snapshot(self) -> Snapshot:
        """Return the current counts, histograms and alerts."""
        return self._engine.snapshot()

    # Records

    def record(self, name: str) -> int:
        """Return the number of a live record. Raises `NotFound` if it was never seen, or is deleted."""
        return self._graph.record(name)

    def find(self, names: pa.Array, deleted_too: bool = False) -> Array:
        """The number of each id, or -1 where it was never seen or, unless `deleted_too`, is deleted."""
        return self._find(names, (LIVE, DELETED) if deleted_too else (LIVE,))

    def was_named(self, names: pa.Array) -> Array:
        """Whether some event has named each id, even if it is deleted now; a bool array."""
        return self._find(names, (LIVE, DELETED)) >= 0

    def _find(self, names: pa.Array, statuses: tuple[int, ...]) -> Array:
        numbers = np.empty(len(names), np.int32)
        for start in range(0, len(names), _IDS_AT_ONCE):
            some = slice(start, start + _IDS_AT_ONCE)
            numbers[some] = self._graph.ids.find(names[some].cast(pa.string()))
        known = (numbers >= 0) & (numbers < self._graph.rows)
        known[known] = np.isin(self._status(numbers[known]), statuses)
        return np.where(known, numbers, -1)

    def name(self, record: int) -> str:
        """The id of one record."""
        return self._graph.ids.name(record)

    def names(self, records: Array) -> pa.LargeStringArray:
        """The id of each record."""
        return self._graph.ids.names().take(records)

    def latest_ids(self, most: int) -> pa.LargeStringArray:
        """The ids that were met last, whether or not they are live records. This copies nothing, and needs no lock."""
        return self._graph.ids.names()[-most:]

    def live_records(self) -> Array:
        """The numbers of all records that were seen and are not deleted."""
        return self._graph.live_records()

    def is_live(self, records: Array) -> Array:
        """Whether each record was seen and is not deleted."""
        return self._status(records) == LIVE

    def is_unseen(self, records: Array) -> Array:
        """Whether each record is named only by a side input, such as the gold, and by no event."""
        return self._status(records) == UNSEEN

    def is_label(self, records: Array) -> Array:
        """Whether each row is a cluster label: a placeholder of size 0, to which assigned records are linked."""
        return self._status(records) == LABEL

    def _status(self, records: Array) -> Array:
        column = self._graph.state.records["status"][: self._graph.rows]
        return (column.copy() if np.size(records) > len(column) / 2 else column)[records]  # a copy fits in the cache

    # Clusters and pairs

    def cluster_of(self, records: Array | int) -> Array:
        """The cluster of each record."""
        return self._graph.state.records["cluster"][records]

    def clusters(self) -> ClusterColumns:
        """The size, labelled records and EC of every cluster."""
        rows = self._graph.state.clusters[: self._graph.rows]
        return ClusterColumns(*(_read_only(rows[column]) for column in ("records", "labelled", "entities")))

    def hub_of(self, cluster: int) -> int:
        """The cluster's hub, by which it is named: the member with the most links, and of those the smallest id."""
        return self._graph.hub_of(cluster)

    def pairs(self, rows: Array | None = None) -> PairColumns:
        """Every pair that was compared, or those in these rows."""
        table = self._graph.state.pairs[: self._graph.totals["pairs"]]
        table = table if rows is None else table[rows]
        return PairColumns(*(_read_only(table[column]) for column in PairColumns._fields))

    def links_in(self, cluster: int) -> int:
        """The number of accepted decisions that stand inside a cluster."""
        return int(self._graph.state.clusters["links"][cluster])

    def pair_rows_of(self, records: Array, most_each: int = 2000) -> Array:
        """The rows of the pairs that these records are in, wherever the other end is: the latest few of each."""
        table = self._graph.state.pairs
        rows = self._graph.state.records["first_pair"][records]
        found = [np.zeros(0, np.int32)]
        while len(found) <= most_each and (rows >= 0).any():
            records, rows = records[rows >= 0], rows[rows >= 0]
            found.append(rows)
            pairs = table[rows]
            rows = np.where(pairs["left"] == records, pairs["next_of_left"], pairs["next_of_right"])
        return np.unique(np.concatenate(found))

    def pair_times(self, rows: Array) -> Array:
        """When the pairs in these rows were decided, as float64 seconds since the epoch; NaN where unknown."""
        times = self._graph.state.pair_times
        times = times[rows] if len(times) else np.zeros(len(rows))
        return np.where(times == 0, np.nan, times)

    def members_and_pairs(self, record: int, most_records: int, most_pairs: int = 0) -> tuple[Array, Array]:
        """List a record's cluster, up to the given limits.

        Returns:
            Its members, nearest first and including labels; and the rows of the pairs among them, for `pairs`.
        """
        members, rows = np.empty(most_records, np.int32), np.empty(most_pairs, np.int32)
        found, pair_count = collect_members(self._graph.state, record, members, rows)
        return members[:found], rows[:pair_count]

    # Gold

    @property
    def gold(self) -> Gold | PairGold | None:
        """The current gold, if any."""
        return self._engine.gold

    @property
    def gold_is_answers(self) -> bool:
        """Whether the only labels are answers to questions. No measure is taken on those as on gold."""
        return isinstance(self.gold, PairGold) and self.gold.from_answers

    @property
    def judge(self) -> EntityJudge | PairJudge | None:
        """The function that judges pairs of records by the current gold."""
        return self._engine.judge

    @property
    def segments(self) -> SegmentScores | None:
        """The judged decisions by segment, if the engine keeps them."""
        return self._engine.segments

    @property
    def gold_records(self) -> Array:
        """The number of each record of an entity gold, in its order."""
        return _read_only(self._graph.gold_records)

    def entity_of(self, records: Array) -> Array:
        """The gold entity of each record, or -1."""
        return self._graph.state.records["entity"][records]

    def ed_of(self, entities: Array) -> Array:
        """The Entity Distribution of each gold entity."""
        return self._graph.state.overlap.entities["clusters"][entities]

    # Alerts

    @property
    def has_agreement_levels(self) -> bool:
        """Whether the log gives each field's level of agreement, as Splink's gamma_ columns do."""
        return any(kind == "field" for kind, _ in self._engine.lost_matches.tracker.names.names)

    @property
    def accepted_table_rows(self) -> int:
        """How many rows the table of records had when a person last accepted a loss of matches."""
        return self._engine.lost_matches.backlog.accepted_rows

    @property
    def usual_limit(self) -> int:
        """The size from which a cluster of this stream is outsized."""
        return int(self._graph.norms["limit"])

    def suspects(self) -> Array:
        """The unacknowledged clusters that a rule applies to, including those left without an alert in a storm.

        A cluster whose alert stays open only by its margin is left out, so the result does not depend on event order.
        """
        return flagged_clusters(self._graph, self._engine.black_holes.acknowledged())["cluster"]

    def ranked_suspects(self, most: int) -> tuple[Suspect, ...]:
        """Up to `most` clusters of 10 records or more, the likeliest black hole first, flagged or not."""
        return rank_suspects(self._graph, self.checks, self._engine.black_holes.cases, most)

    @property
    def checks(self) -> ClusterChecks:
        """The answers about suspects."""
        return self._engine.checks

    def checks_on(self, cluster: int) -> list[ClusterCheck]:
        """The checks whose members are all in this cluster."""
        return checks_by_cluster(self._graph, self.checks).get(cluster, [])

    def entity_bounds(self) -> list[EntityBound]:
        """The sets of records that answers show to be several entities. A cluster that holds one has an alert."""
        return self._graph.findings

    def kept_apart_in(self, cluster: int) -> KeptApart:
        """The pairs of --keep-apart that are joined in this cluster."""
        left, right = self._graph.declared.joined_pairs(self._graph.state.records, cluster)
        return KeptApart(tuple(self.names(left).to_pylist()), tuple(self.names(right).to_pylist()))

    def open_clusters(self) -> dict[str, int]:
        """The cluster of each open black-hole alert, by the alert's id, largest first."""
        return self._engine.black_holes.open_clusters()

    def alert_on(self, cluster: int) -> Alert | None:
        """A cluster's open alert, with its current size, reasons and member; or None."""
        holes = self._engine.black_holes
        return holes.refreshed(cluster, case) if (case := holes.cases.get(cluster)) else None
