"""Copy one cluster out of the engine, so that it can be analysed without a lock, or in another process."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.causes.background import Background, RunSample
from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.explanation.neighbours import Neighbour, nearest_clusters
from er_monitor.core.detector.alerts import Alert
from er_monitor.core.gold_judge import PairJudge
from er_monitor.core.repair_simulation import RepairSimulation
from er_monitor.core.view import View
from er_monitor.model import Array, Gold

# Of a larger cluster, the part nearest to the record is copied.
MOST_RECORDS = 200_000
MAX_PAIRS = 2_000_000


@dataclass(frozen=True)
class ClusterCopy:
    """A picklable copy of a cluster and its pairs. Member 0 is the record that was asked for."""

    size: int  # of the whole cluster
    complete: bool  # whether all of it was copied
    position: int
    usual_limit: int  # the size from which a cluster of this stream is outsized
    alert: Alert | None
    suspected: bool  # whether a rule applies to it and nobody has acknowledged it; in a storm it may have no alert
    ec: int  # of the whole cluster
    names: list[str]
    is_label: Array  # bool, (members,): a cluster label counts as a member, linked to each of its holders
    entity: Array  # int, (members,): an index into `entity_names`, or -1
    entity_names: list[str]
    entity_ed: Array  # int, (entities,): the ED of each in the whole run
    complete_gold: bool
    left: Array  # int, (pairs,): a member number
    right: Array  # likewise
    score: Array  # float, (pairs,): NaN where there is none
    since: Array  # int, (pairs,): the position at which the pair was linked, or minus that at which it was rejected
    time: Array  # float, (pairs,): NaN where there is none
    judged: Array  # int, (pairs,): 1 if labels show the pair to be true, -1 if false, else 0
    kept_apart: Array  # int, (2, n): the members of each pair of --keep-apart that it joins
    different: Array  # int, (2, n): those, and the pairs that answers or labelled pairs show to differ
    simulation: RepairSimulation | None  # for a flagged cluster that was copied whole
    neighbours: Sequence[Neighbour] = ()  # only for a cluster that is explained and not flagged
    # Only where the log has fields or rules:
    background: Background | None = None
    first_row: int = 0  # where its members begin among the fields of the background
    rule: pa.DictionaryArray | None = None  # of each pair

    @property
    def linked(self) -> Array:
        """bool, (pairs,): whether each pair is a link, as opposed to a rejection."""
        return self.since > 0

    @cached_property
    def decided(self) -> Array:
        """bool, (pairs,): whether each pair is a link that a rejection can retract. An assignment is not."""
        return self.linked & ~self.is_label[self.left] & ~self.is_label[self.right]

    @cached_property
    def has_labels(self) -> bool:
        """Whether gold, answers or --keep-apart say anything of two of its members."""
        return bool(self.judged.any() or self.different.size or (self.entity >= 0).sum() > 1)

    @cached_property
    def records(self) -> int:
        """How many records were copied."""
        return int((~self.is_label).sum())

    @cached_property
    def rows(self) -> Array:
        """int, (members,): the row of each member in `background.fields`."""
        return self.first_row + np.arange(len(self.names))

    @cached_property
    def fields(self) -> pa.Table | None:
        """A row of fields for each member, or None if the run has no fields."""
        background = self.background
        return background.fields.take(self.rows) if background and background.fields.num_columns else None

    @property
    def lacks_fields(self) -> bool:
        """Whether the run has fields, but no member has any value. The table's ids then differ from the log's."""
        fields = self.fields
        return fields is not None and not any(pc.any(pc.not_equal(each, "")).as_py() for each in fields.columns)

    def graph(self, pairs: Array) -> nx.Graph:
        """Return the graph of member numbers that the pairs in this mask form."""
        return nx.Graph(zip(self.left[pairs].tolist(), self.right[pairs].tolist(), strict=True))

    @classmethod
    def of(cls, view: View, record: str, most_records: int = MOST_RECORDS) -> Self:
        """Copy the cluster of the record with this id, or its `most_records` nearest members, without fields."""
        start = view.record(record)
        cluster = int(view.cluster_of(start))
        members, rows = view.members_and_pairs(start, most_records, MAX_PAIRS)
        pairs = view.pairs(rows)
        order = np.argsort(members)
        left, right = (order[np.searchsorted(members, side, sorter=order)] for side in (pairs.left, pairs.right))
        is_label = view.is_label(members)
        size = int(view.clusters().size[cluster])
        entities, entity = np.unique(np.append(-1, view.entity_of(members)), return_inverse=True)
        entity = entity[1:] - 1
        alert = view.alert_on(cluster)
        suspected = alert.firing if alert else cluster in view.suspects()
        complete = len(members) - int(is_label.sum()) == size and len(rows) < MAX_PAIRS
        simulated = complete and (alert or suspected)
        names = view.names(members).to_pylist()
        apart = view.kept_apart_in(cluster)
        kept_apart = list(zip(apart.left, apart.right, strict=True))
        decided = ~is_label[left] & ~is_label[right]
        judged = np.sign(view.judge(pairs.left, pairs.right)) * decided if view.judge else np.zeros(len(rows))
        return cls(
            size=size,
            complete=complete,
            position=view.position,
            usual_limit=view.usual_limit,
            alert=alert,
            suspected=suspected,
            ec=int(view.clusters().ec[cluster]),
            names=names,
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
            judged=judged.astype(np.int8),
            kept_apart=_as_members(kept_apart, names),
            different=_as_members([*kept_apart, *_labelled_different(view, cluster)], names),
            simulation=RepairSimulation.of(view, members, entity, left, right, pairs.since > 0) if simulated else None,
        )


def _labelled_different(view: View, cluster: int) -> list[tuple[str, str]]:
    """List the pairs inside a cluster that answers about suspects, or labelled pairs, show to differ."""
    found = [pair for check in view.checks_on(cluster) for pair in check.pairs() if view.checks.is_same(*pair) is False]
    if isinstance(judge := view.judge, PairJudge):
        inside = ~judge.match & (view.cluster_of(judge.left) == cluster) & (view.cluster_of(judge.right) == cluster)
        found += zip(
            view.names(judge.left[inside]).to_pylist(), view.names(judge.right[inside]).to_pylist(), strict=True
        )
    return found


def _as_members(pairs: list[tuple[str, str]], names: list[str]) -> Array:
    """Turn pairs of ids into member numbers: int, (2, n). A pair with an end that was not copied is left out."""
    number = {name: at for at, name in enumerate(names)} if pairs else {}
    copied = [(number[left], number[right]) for left, right in sorted(pairs) if left in number and right in number]
    return np.array(copied, int).reshape(-1, 2).T


def _with_neighbours(view: View, copy: ClusterCopy) -> ClusterCopy:
    if copy.suspected:
        return copy
    members = view.find(pa.array(copy.names, pa.string()))
    return replace(copy, neighbours=nearest_clusters(view, members[members >= 0]))


def copy_clusters(
    view: View,
    records: Sequence[str],
    lookup: FieldLookup,
    lock: AbstractContextManager[object] | None = None,
    most_records: int = MOST_RECORDS,
) -> list[ClusterCopy]:
    """Copy the cluster of each record, with its fields and rules. The table of records is read once.

    Args:
        view: The engine.
        records: The id of one member of each cluster.
        lookup: The records' fields and the decisions' rules.
        lock: Held while the engine is read, but not while the records are.
        most_records: Of a larger cluster, only this many members are copied, nearest first.

    Raises:
        NotFound: A record is unknown or deleted.
    """
    with lock or nullcontext():
        copies = [_with_neighbours(view, ClusterCopy.of(view, record, most_records)) for record in records]
        if not copies or not (lookup.has_fields or lookup.has_rules):
            return copies
        sample = RunSample.of(view, [int(view.cluster_of(view.record(record))) for record in records])
    return with_background(copies, sample, lookup)


def with_background(copies: list[ClusterCopy], sample: RunSample, lookup: FieldLookup) -> list[ClusterCopy]:
    """Return these copies with their members' fields and rules, and those of a sample of their run."""
    background = Background.of(sample, [name for copy in copies for name in copy.names], lookup)
    starts = np.cumsum([len(sample.ids), *(len(copy.names) for copy in copies)])[:-1].tolist()
    rules = (lookup.rules_at(np.abs(copy.since)) if lookup.has_rules else None for copy in copies)
    return [
        replace(copy, background=background, first_row=start, rule=rule)
        for copy, start, rule in zip(copies, starts, rules, strict=True)
    ]
