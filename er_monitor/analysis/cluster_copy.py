"""Copy one cluster out of a monitor, so that it can be studied elsewhere."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.core.detector.alerts import Alert
from er_monitor.core.view import View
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
    alert: Alert | None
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
        """Whether each pair is a link, and not a rejection."""
        return self.since > 0

    @classmethod
    def of(cls, view: View, record: str, most_records: int = MOST_RECORDS) -> Self:
        """Copy the cluster of the record with this id."""
        start = view.record(record)
        cluster = int(view.cluster_of(start))
        members, rows = view.around(start, most_records, MOST_PAIRS)
        pairs, order = view.pairs(rows), np.argsort(members)
        left, right = (order[np.searchsorted(members, side, sorter=order)] for side in (pairs.left, pairs.right))
        is_label, size = view.is_label(members), int(view.clusters().size[cluster])
        entities, entity = np.unique(np.append(-1, view.entity_of(members)), return_inverse=True)
        return cls(
            size=size,
            complete=len(members) - int(is_label.sum()) == size and len(rows) < MOST_PAIRS,
            position=view.position,
            usual_limit=view.usual_limit,
            alert=view.alert_on(cluster),
            names=view.names(members).to_pylist(),
            is_label=is_label,
            entity=entity[1:] - 1,
            entity_names=view.gold.names.take(entities[1:]).to_pylist() if isinstance(view.gold, Gold) else [],
            entity_ed=view.ed_of(entities[1:]),
            complete_gold=view.settings.complete_gold,
            left=left,
            right=right,
            score=pairs.score,
            since=pairs.since,
            time=view.pair_times(rows),
        )
