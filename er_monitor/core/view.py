"""The one way to read a monitor from outside the core."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from er_monitor.core.compiled.shapes import gather
from er_monitor.core.compiled.state import LABEL, LIVE, UNSEEN
from er_monitor.core.detector.alerts import Alert
from er_monitor.core.detector.findings import suspects
from er_monitor.core.judge import EntityJudge, PairJudge
from er_monitor.core.monitor import Monitor
from er_monitor.core.segments import Segments
from er_monitor.core.snapshot import Snapshot
from er_monitor.model import Array, Gold, PairGold

_IDS_AT_ONCE = 2**20


class Pairs(NamedTuple):
    """Pairs with their latest verdicts. The right end of an assignment is a cluster label."""

    left: Array
    right: Array
    score: Array  # NaN where there is none
    since: Array  # the position at which it was linked, minus that at which it was rejected, or 0 if it is gone


class Clusters(NamedTuple):
    """Columns by cluster number. A number that is not in use has a size of 0."""

    size: Array
    labelled: Array
    ec: Array


def _read_only(column: Array) -> Array:
    column = column.view()
    column.flags.writeable = False
    return column


class View:
    """A read-only window on a monitor. Records and clusters are numbers, which hold until the monitor next changes.

    Where one thread writes and another looks, the two must take turns.
    """

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._graph = monitor, monitor.graph
        self.settings = monitor.settings

    @property
    def position(self) -> int:
        """How many valid events have been applied."""
        return self._graph.position

    def snapshot(self) -> Snapshot:
        """The counts, histograms and alerts as they stand."""
        return self._monitor.snapshot()

    # Records

    def record(self, name: str) -> int:
        """The number of a record that was seen and is not deleted. Any other is `NotFound`."""
        return self._graph.record(name)

    def find(self, names: pa.Array) -> Array:
        """The number of each id, or -1 where it was never seen or is deleted."""
        numbers = np.empty(len(names), np.int32)
        for start in range(0, len(names), _IDS_AT_ONCE):
            some = slice(start, start + _IDS_AT_ONCE)
            numbers[some] = self._graph.ids.find(names[some].cast(pa.string()))
        known = (numbers >= 0) & (numbers < self._graph.rows)
        known[known] = self.is_live(numbers[known])
        return np.where(known, numbers, -1)

    def name(self, record: int) -> str:
        """The id of one record."""
        return self._graph.ids.name(record)

    def names(self, records: Array) -> pa.LargeStringArray:
        """The id of each record."""
        return self._graph.ids.names().take(records)

    def live_records(self) -> Array:
        """All that were seen and are not deleted."""
        return self._graph.live_records()

    def is_live(self, records: Array) -> Array:
        """Whether each was seen and is not deleted."""
        return self._status(records) == LIVE

    def is_unseen(self, records: Array) -> Array:
        """Whether each is named by the gold alone."""
        return self._status(records) == UNSEEN

    def is_label(self, records: Array) -> Array:
        """Whether each is a cluster label: a record of no weight, to which its holders are linked."""
        return self._status(records) == LABEL

    def _status(self, records: Array) -> Array:
        column = self._graph.state.records["status"][: self._graph.rows]
        return (column.copy() if np.size(records) > len(column) / 2 else column)[records]  # a copy fits in the cache

    # Clusters and pairs

    def cluster_of(self, records: Array | int) -> Array:
        """The cluster of each record."""
        return self._graph.state.records["cluster"][records]

    def clusters(self) -> Clusters:
        """The size and the gold of every cluster."""
        rows = self._graph.state.clusters[: self._graph.rows]
        return Clusters(*(_read_only(rows[column]) for column in ("records", "labelled", "entities")))

    def hub_of(self, cluster: int) -> int:
        """The member with the most links, and of those the smallest id, by which to name the cluster."""
        return self._graph.hub_of(cluster)

    def pairs(self, rows: Array | None = None) -> Pairs:
        """Every pair that was compared, or those in these rows."""
        table = self._graph.state.pairs[: self._graph.totals["pairs"]]
        table = table if rows is None else table[rows]
        return Pairs(*(_read_only(table[column]) for column in Pairs._fields))

    def pair_times(self, rows: Array) -> Array:
        """When the pairs in these rows got their verdicts, in seconds since the epoch; NaN where no time was given."""
        times = self._graph.state.pair_times
        times = times[rows] if len(times) else np.zeros(len(rows))
        return np.where(times == 0, np.nan, times)

    def around(self, record: int, most_records: int, most_pairs: int = 0) -> tuple[Array, Array]:
        """The members of a record's cluster, nearest first and labels included, and the rows of their pairs."""
        members, rows = np.empty(most_records, np.int32), np.empty(most_pairs, np.int32)
        found, verdicts = gather(self._graph.state, record, members, rows)
        return members[:found], rows[:verdicts]

    # Gold

    @property
    def gold(self) -> Gold | PairGold | None:
        """The gold in force."""
        return self._monitor.gold

    @property
    def judge(self) -> EntityJudge | PairJudge | None:
        """What the gold says of any pair of records."""
        return self._monitor.judge

    @property
    def segments(self) -> Segments | None:
        """The judged decisions by segment, if the monitor keeps them."""
        return self._monitor.segments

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
    def usual_limit(self) -> int:
        """The size from which a cluster of this stream is outsized."""
        return int(self._graph.norms["limit"])

    def suspects(self) -> Array:
        """Every cluster that a rule applies to and nobody has acknowledged, whether or not it has room for an alert.

        One whose alert is open only by its margin is left out, so the order of the events has no part in this.
        """
        return suspects(self._graph, self._monitor.black_holes.acknowledged())["cluster"]

    def open_clusters(self) -> dict[str, int]:
        """The cluster of each open black-hole alert, by the alert's id, largest first."""
        return self._monitor.black_holes.open_clusters()

    def alert_on(self, cluster: int) -> Alert | None:
        """A cluster's open alert, with its size, reasons and member as they stand."""
        holes = self._monitor.black_holes
        return holes.refreshed(cluster, case) if (case := holes.cases.get(cluster)) else None
