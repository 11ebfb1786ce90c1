"""Explain one cluster: how it grew, what is wrong inside it, and which repairs would split it."""

from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np

from er_monitor.analysis.arrays import nan_to_none, top_indices
from er_monitor.analysis.causes.member_fields import by_part, conflicts
from er_monitor.analysis.causes.results import Cause, Conflict, FieldRates, Part
from er_monitor.analysis.explanation.cluster_copy import MAX_PAIRS, MOST_RECORDS, ClusterCopy
from er_monitor.analysis.explanation.neighbours import Decision, Neighbour
from er_monitor.analysis.explanation.repair_search import find_repairs
from er_monitor.analysis.explanation.repairs import Preview, Repair
from er_monitor.core.detector.alerts import Alert
from er_monitor.json_conversion import not_in_json
from er_monitor.notices import Notice

if TYPE_CHECKING:
    from er_monitor.analysis.causes.ranking import CauseTest

LISTED = 10
MEMBERS_LISTED = 10_000
PATH_LISTED = 50
GROWTH_POINTS = 100
DRAWN_RECORDS = 400
DRAWN_LINKS = 2500


@dataclass(frozen=True)
class Step:
    """A moment at which the largest part of the cluster grew to this size."""

    position: int
    time: float | None
    size: int


@dataclass(frozen=True)
class Merge(Decision):
    """A link that joined two parts of these sizes."""

    left_size: int
    right_size: int


@dataclass(frozen=True)
class Contradiction(Decision):
    """A rejected pair, and a shortest path of links that joins it all the same."""

    path: list[str]
    path_links: int


@dataclass(frozen=True)
class JoinedPair:
    """A pair of --keep-apart, and a shortest path of links that joins it."""

    left: str
    right: str
    path: list[str]
    path_links: int


@dataclass(frozen=True)
class Hub:
    """A member with many links."""

    record: str
    degree: int


@dataclass(frozen=True)
class EntityInside:
    """A gold entity, and how many of its records the cluster holds."""

    entity: str
    records: int
    ed: int


@dataclass(frozen=True)
class GoldInside:
    """The gold entities inside the cluster."""

    ec: int
    ec_is_lower_bound: bool
    labelled: int
    known_foreign: int | None  # under complete gold, the members that belong to none of its entities
    entities: list[EntityInside]


@dataclass(frozen=True)
class Drawing:
    """A layout of the members nearest to the record, grouped `by` gold entity or else by repaired part."""

    by: str
    points: list[list[float]]
    names: list[str]
    groups: list[int]
    edges: list[tuple[int, int]]


@dataclass(frozen=True)
class Explanation:
    """The result of `explain` for one cluster."""

    record: str
    position: int
    size: int
    members: list[str]
    links: int  # standing decisions and assignments
    assigned: int  # how many of them are assignments
    alert: Alert | None
    suspected: bool
    limit: str | None  # a sentence, where only a part of the cluster was studied
    runaway: Step | None
    growth: list[Step]
    merges: list[Merge]
    hubs: list[Hub]
    gold: GoldInside | None
    rejected_pairs: int
    contradictions: list[Contradiction]
    kept_apart: list[JoinedPair]
    neighbours: list[Neighbour]  # empty for a flagged cluster
    repairs: list[Preview]
    causes: list[Cause]
    conflicts: list[Conflict]
    parts: list[Part]  # with their members' fields; one part, if no repair is recommended
    fields: list[FieldRates]
    notices: tuple[Notice, ...]
    searched: bool = not_in_json()  # whether there were fields or rules in which to look for a cause
    lacks_fields: bool = not_in_json()  # whether the run has fields, but none for any member
    outsized: bool = not_in_json()
    ec: int = not_in_json()
    drawing: Drawing | None = not_in_json()
    opened_time: float | None = not_in_json()  # of the event that opened its alert


@dataclass(frozen=True)
class ClusterAnalysis:
    """Computes the causes, repairs and explanation of one copied cluster."""

    cluster: ClusterCopy

    @cached_property
    def _causes(self) -> "list[CauseTest]":
        if not self.cluster.background:
            return []
        from er_monitor.analysis.causes.ranking import find_causes  # it loads SciPy

        return [assessment for _, assessment in find_causes(self.cluster)]

    @cached_property
    def repairs(self) -> tuple[list[Repair], bool]:
        """The repairs, and whether the first is recommended."""
        return find_repairs(self.cluster, self._causes[0].repair if self._causes else None)

    def explanation(self, drawn: bool = False, notices: tuple[Notice, ...] = ()) -> Explanation:
        """Build the explanation.

        Args:
            drawn: Whether to lay out a drawing of the links. That takes about a second, and only pages need it.
            notices: The run's notices, to include in the result.
        """
        cluster = self.cluster
        repairs, recommended = self.repairs
        members = [name for name, label in zip(cluster.names, cluster.is_label, strict=True) if not label]
        labelled = int((cluster.entity >= 0).sum())
        growth, merges = self._history()
        outsized = next((step for step in growth if step[1] >= cluster.usual_limit), None)
        growth = [step for step in growth if self._has_moment(step[0])]
        shown = np.unique(np.linspace(0, len(growth) - 1, min(len(growth), GROWTH_POINTS)).round().astype(int))
        background = cluster.background
        fields = None if cluster.lacks_fields else cluster.fields
        part = repairs[0].parts if recommended else np.zeros(len(cluster.names), int)
        limit = (
            f"Only the {len(members):,} records nearest to this one were studied (the limit is "
            f"{MOST_RECORDS:,} records and {MAX_PAIRS:,} pairs). Previews describe that part alone."
        )
        return Explanation(
            record=cluster.names[0],
            position=cluster.position,
            size=cluster.size,
            members=sorted(members[:MEMBERS_LISTED]),
            links=int(cluster.linked.sum()),
            assigned=int((cluster.linked & ~cluster.decided).sum()),
            alert=cluster.alert,
            suspected=cluster.suspected,
            limit=None if cluster.complete else limit,
            runaway=self._step(*outsized) if outsized and self._has_moment(outsized[0]) else None,
            growth=[self._step(*growth[at]) for at in shown],
            merges=merges,
            hubs=self._hubs(),
            gold=self._gold(labelled, len(members)) if labelled else None,
            rejected_pairs=int((~cluster.linked).sum()),
            contradictions=self._contradictions(),
            kept_apart=self._kept_apart(),
            neighbours=list(cluster.neighbours),
            repairs=[repair.preview(number, recommended and number == 1) for number, repair in enumerate(repairs, 1)],
            causes=[assessment.cause() for assessment in self._causes],
            conflicts=conflicts(fields) if fields else [],
            parts=by_part(cluster, fields, part) if fields else [],
            fields=background.rates if background else [],
            notices=notices,
            searched=background is not None,
            lacks_fields=cluster.lacks_fields,
            outsized=cluster.size >= cluster.usual_limit,
            ec=cluster.ec,
            drawing=self._drawing() if drawn else None,
            opened_time=self._time_at(cluster.alert.opened_at) if cluster.alert else None,
        )

    def _time_at(self, position: int) -> float | None:
        """The time of this event, if it was a decision that still stands in the cluster."""
        return next(map(nan_to_none, self.cluster.time[np.abs(self.cluster.since) == position]), None)

    def _has_moment(self, pair: int) -> bool:
        """Whether a link was made at a meaningful moment. An assignment with no time is just a row of a table."""
        return bool(self.cluster.decided[pair]) or not np.isnan(self.cluster.time[pair])

    def _moment(self, pair: int) -> tuple[int, float | None]:
        return abs(int(self.cluster.since[pair])), nan_to_none(self.cluster.time[pair])

    def _step(self, pair: int, size: int) -> Step:
        return Step(*self._moment(pair), size)

    def _decision(self, pair: int) -> tuple[str, str, float | None, int, float | None]:
        cluster = self.cluster
        left, right = (self._name(side[pair]) for side in (cluster.left, cluster.right))
        return left, right, nan_to_none(cluster.score[pair]), *self._moment(pair)

    def _name(self, member: int) -> str:
        return ("label" if self.cluster.is_label[member] else "") + self.cluster.names[member]

    def _history(self) -> tuple[list[tuple[int, int]], list[Merge]]:
        """Replay the standing links in order. Return each (pair, size) that set a new peak, and the largest merges."""
        cluster = self.cluster
        pairs = np.flatnonzero(cluster.linked)
        pairs = pairs[np.argsort(cluster.since[pairs])]
        parts = nx.utils.UnionFind()
        sizes = (~cluster.is_label).astype(int).tolist()
        merges = []
        growth = [(-1, 1)]
        for pair, left, right in np.transpose([pairs, cluster.left[pairs], cluster.right[pairs]]).tolist():
            one, other = parts[left], parts[right]
            if one != other:
                if cluster.decided[pair]:
                    merges.append((pair, sizes[one], sizes[other]))
                parts.union(one, other)
                sizes[parts[one]] = size = sizes[one] + sizes[other]
                if size > growth[-1][1]:
                    growth.append((pair, size))
        merges = nlargest(LISTED, merges, key=lambda merge: (min(merge[1:]), max(merge[1:])))
        return growth[1:], [Merge(*self._decision(pair), one, other) for pair, one, other in merges]

    def _hubs(self) -> list[Hub]:
        cluster = self.cluster
        ends = np.append(cluster.left[cluster.decided], cluster.right[cluster.decided])
        degrees = np.bincount(ends, minlength=len(cluster.names))
        return [Hub(cluster.names[hub], int(degrees[hub])) for hub in top_indices(degrees, LISTED) if degrees[hub]]

    def _gold(self, labelled: int, members: int) -> GoldInside:
        cluster = self.cluster
        counts = np.bincount(cluster.entity[cluster.entity >= 0])
        return GoldInside(
            ec=len(counts),
            ec_is_lower_bound=labelled < cluster.size,
            labelled=labelled,
            known_foreign=members - labelled if cluster.complete_gold else None,
            entities=[
                EntityInside(cluster.entity_names[entity], int(counts[entity]), int(cluster.entity_ed[entity]))
                for entity in top_indices(counts, 2 * LISTED)
            ],
        )

    def _contradictions(self) -> list[Contradiction]:
        """List the most firmly rejected pairs inside the cluster."""
        cluster = self.cluster
        rejected = np.flatnonzero(~cluster.linked)
        firmest = rejected[top_indices(-np.nan_to_num(cluster.score[rejected], nan=-np.inf), LISTED)].tolist()
        paths = ((pair, self._path(cluster.left[pair], cluster.right[pair])) for pair in firmest)
        return [Contradiction(*self._decision(pair), *path) for pair, path in paths if path]

    def _kept_apart(self) -> list[JoinedPair]:
        paths = ((ends, self._path(*ends)) for ends in self.cluster.kept_apart.T[:LISTED])
        return [JoinedPair(self._name(left), self._name(right), *path) for (left, right), path in paths if path]

    @cached_property
    def _links(self) -> nx.Graph:
        return self.cluster.graph(self.cluster.linked)

    def _path(self, start: int, end: int) -> tuple[list[str], int] | None:
        """Return the first ids of a shortest path, and its length. None if it needs links that were not copied."""
        try:
            path = nx.bidirectional_shortest_path(self._links, int(start), int(end))
        except (nx.NetworkXNoPath, nx.NodeNotFound):
            return None
        return list(map(self._name, path[:PATH_LISTED])), len(path) - 1

    def _drawing(self) -> Drawing:
        cluster = self.cluster
        repairs, _ = self.repairs
        count = min(len(cluster.names), DRAWN_RECORDS)
        shown = cluster.linked & (cluster.left < count) & (cluster.right < count)
        edges = list(zip(cluster.left[shown].tolist(), cluster.right[shown].tolist(), strict=True))
        graph = nx.empty_graph(count)
        graph.add_edges_from(edges)
        places = nx.spring_layout(graph, k=1.5 / count**0.5, iterations=80, seed=0)
        by_entity = 2 * (cluster.entity[:count] >= 0).sum() > count
        groups = cluster.entity if by_entity else repairs[0].parts if repairs else np.zeros(count, int)
        return Drawing(
            by="gold entity" if by_entity else "community",
            points=[places[member].round(3).tolist() for member in range(count)],
            names=[self._name(member) for member in range(count)],
            groups=groups[:count].tolist(),
            edges=edges[:: -(-len(edges) // DRAWN_LINKS) or 1],
        )
