"""Copy one cluster out of a monitor, so that it can be studied elsewhere."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from er_monitor.core.compiled.shapes import gather
from er_monitor.core.compiled.tables import LABEL
from er_monitor.core.monitor import Monitor
from er_monitor.model import Array, Gold

# Of a larger cluster, the part nearest to the record is copied.
MOST_RECORDS = 200_000
MOST_PAIRS = 2_000_000


@dataclass(frozen=True)
class ClusterCopy:
    """Members are numbered from 0, which is the record that was asked for."""

    size: int  # of the whole cluster
    complete: bool
    position: int
    usual_limit: int  # the size from which a cluster of this stream is outsized
    alert: dict[str, Any] | None
    names: list[str]
    is_label: Array  # a cluster label stands among the members, linked to each of its holders
    entity: Array  # an index into `entity_names`, or -1
    entity_names: list[str]
    entity_ed: Array
    complete_gold: bool
    left: Array
    right: Array
    score: Array
    since: Array  # the position at which the pair was linked, or minus that at which it was rejected
    time: Array  # NaN where there is none

    @property
    def linked(self) -> Array:
        return self.since > 0

    @classmethod
    def of(cls, monitor: Monitor, record: str, most_records: int = MOST_RECORDS) -> "ClusterCopy":
        graph = monitor.graph
        state, start = graph.state, graph.record(record)
        cluster = graph.cluster_of(start)
        members, pairs = np.empty(most_records, np.int32), np.empty(MOST_PAIRS, np.int32)
        found, verdicts = gather(state, start, members, pairs)
        members, pairs = members[:found], pairs[:verdicts]
        rows, order = state.pairs[pairs], np.argsort(members)
        left, right = (order[np.searchsorted(members, rows[side], sorter=order)] for side in ("left", "right"))
        is_label = state.records["status"][members] == LABEL
        entities, entity = np.unique(np.append(-1, state.records["entity"][members]), return_inverse=True)
        time = state.pair_times[pairs] if len(state.pair_times) else np.zeros(verdicts)
        alert = monitor.black_holes.alert_on(cluster)
        return cls(
            size=graph.size_of(cluster),
            complete=found - int(is_label.sum()) == graph.size_of(cluster) and verdicts < MOST_PAIRS,
            position=monitor.position,
            usual_limit=monitor.black_holes.norms.limit,
            alert=monitor.black_holes.refreshed(cluster).to_dict() if alert else None,
            names=graph.ids.names().take(members).to_pylist(),
            is_label=is_label,
            entity=entity[1:] - 1,
            entity_names=monitor.gold.names.take(entities[1:]).to_pylist() if isinstance(monitor.gold, Gold) else [],
            entity_ed=state.overlap.entities["clusters"][entities[1:]],
            complete_gold=monitor.settings.complete_gold,
            left=left,
            right=right,
            score=rows["score"],
            since=rows["since"],
            time=np.where(time == 0, np.nan, time),
        )
