"""Copy one cluster out of a monitor, so that it can be studied elsewhere."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from er_monitor.analysis.causes.lookup import Lookup
from er_monitor.analysis.causes.surroundings import RunSample, Surroundings
from er_monitor.core.detector.alerts import Alert
from er_monitor.core.rehearsal import Rehearsal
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
    suspected: bool  # whether a rule applies to it and nobody has acknowledged it; in a storm it may have no alert
    ec: int  # of the whole cluster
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
    rehearsal: Rehearsal | None  # for a suspect that was copied whole
    # Only where the log has fields or rules:
    surroundings: Surroundings | None = None
    first_row: int = 0  # where its members begin among the fields of the surroundings
    rule: pa.DictionaryArray | None = None  # of each pair

    @property
    def linked(self) -> Array:
        """Whether each pair is a link, and not a rejection."""
        return self.since > 0

    @cached_property
    def decided(self) -> Array:
        """Whether each pair is a link that a decision made, and so that a rejection can retract. A label is none."""
        return self.linked & ~self.is_label[self.left] & ~self.is_label[self.right]

    @cached_property
    def records(self) -> int:
        """How many records were copied."""
        return int((~self.is_label).sum())

    @cached_property
    def rows(self) -> Array:
        """The row of each member among the fields of the surroundings."""
        return self.first_row + np.arange(len(self.names))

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
        alert, entity = view.alert_on(cluster), entity[1:] - 1
        suspected = alert.firing if alert else cluster in view.suspects()
        complete = len(members) - int(is_label.sum()) == size and len(rows) < MOST_PAIRS
        rehearsed = complete and (alert or suspected)
        return cls(
            size=size,
            complete=complete,
            position=view.position,
            usual_limit=view.usual_limit,
            alert=alert,
            suspected=suspected,
            ec=int(view.clusters().ec[cluster]),
            names=view.names(members).to_pylist(),
            is_label=is_label,
            entity=entity,
            entity_names=view.gold.names.take(entities[1:]).to_pylist() if isinstance(view.gold, Gold) else [],
            entity_ed=view.ed_of(entities[1:]),
            complete_gold=view.settings.complete_gold,
            left=left,
            right=right,
            score=pairs.score,
            since=pairs.since,
            time=view.pair_times(rows),
            rehearsal=Rehearsal.of(view, members, entity, left, right, pairs.since > 0) if rehearsed else None,
        )


def copy_clusters(
    view: View,
    records: Sequence[str],
    lookup: Lookup,
    lock: AbstractContextManager[object] | None = None,
    most_records: int = MOST_RECORDS,
) -> list[ClusterCopy]:
    """The cluster of each of these records, with its fields and rules. The table is read once, without the `lock`."""
    with lock or nullcontext():
        copies = [ClusterCopy.of(view, record, most_records) for record in records]
        if not copies or not (lookup.has_fields or lookup.has_rules):
            return copies
        sample = RunSample.of(view, [int(view.cluster_of(view.record(record))) for record in records])
    return surrounded(copies, sample, lookup)


def surrounded(copies: list[ClusterCopy], sample: RunSample, lookup: Lookup) -> list[ClusterCopy]:
    """These copies with the fields and rules of their members, and of a sample of their run."""
    surroundings = Surroundings.of(sample, [name for copy in copies for name in copy.names], lookup)
    starts = np.cumsum([len(sample.ids), *(len(copy.names) for copy in copies)])[:-1].tolist()
    rules = (lookup.rules_at(np.abs(copy.since)) if lookup.has_rules else None for copy in copies)
    return [
        replace(copy, surroundings=surroundings, first_row=start, rule=rule)
        for copy, start, rule in zip(copies, starts, rules, strict=True)
    ]
