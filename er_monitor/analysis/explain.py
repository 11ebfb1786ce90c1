"""How a cluster came to be, what is wrong inside it, and what would mend it."""

from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from typing import Any

import networkx as nx
import numpy as np

from er_monitor.analysis.cluster_copy import MOST_PAIRS, MOST_RECORDS, ClusterCopy
from er_monitor.analysis.overlap import largest
from er_monitor.analysis.repairs import Repair, find_repairs

LISTED = 10
MEMBERS_LISTED = 10_000
GROWTH_POINTS = 100
DRAWN_RECORDS = 400
DRAWN_LINKS = 2500


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


@dataclass(frozen=True)
class Explanation:
    cluster: ClusterCopy

    @cached_property
    def repairs(self) -> tuple[list[Repair], bool]:
        return find_repairs(self.cluster)

    def to_dict(self) -> dict[str, Any]:
        cluster, (repairs, recommended) = self.cluster, self.repairs
        members = [name for name, label in zip(cluster.names, cluster.is_label, strict=True) if not label]
        labelled = int((cluster.entity >= 0).sum())
        return {
            "record": cluster.names[0],
            "position": cluster.position,
            "size": cluster.size,
            "members": sorted(members[:MEMBERS_LISTED]),
            "links": int(cluster.linked.sum()),
            "alert": cluster.alert,
            "limit": None
            if cluster.complete
            else (
                f"Only the {len(members):,} records nearest to this one were studied (the limit is "
                f"{MOST_RECORDS:,} records and {MOST_PAIRS:,} pairs). Previews describe that part alone."
            ),
            **self._history(),
            "hubs": self._hubs(),
            "gold": self._gold(labelled, len(members)) if labelled else None,
            "rejected_pairs": int((~cluster.linked).sum()),
            "contradictions": self._contradictions(),
            "repairs": [
                {"number": number, "recommended": recommended and number == 1} | repair.to_dict()
                for number, repair in enumerate(repairs, 1)
            ],
        }

    def _moment(self, pair: int) -> dict[str, Any]:
        return {"position": abs(int(self.cluster.since[pair])), "time": _number(self.cluster.time[pair])}

    def _pair(self, pair: int) -> dict[str, Any]:
        cluster = self.cluster
        left, right = (self._name(side[pair]) for side in (cluster.left, cluster.right))
        return {"left": left, "right": right, "score": _number(cluster.score[pair])} | self._moment(pair)

    def _name(self, member: int) -> str:
        return ("label" if self.cluster.is_label[member] else "") + self.cluster.names[member]

    def _history(self) -> dict[str, Any]:
        """Replay the links that stand, in the order in which they were made."""
        cluster = self.cluster
        pairs = np.flatnonzero(cluster.linked)
        pairs = pairs[np.argsort(cluster.since[pairs])]
        parts, sizes = nx.utils.UnionFind(), (~cluster.is_label).astype(int).tolist()
        merges, growth = [], [(-1, 1)]
        for pair, left, right in zip(
            pairs.tolist(), cluster.left[pairs].tolist(), cluster.right[pairs].tolist(), strict=True
        ):
            one, other = parts[left], parts[right]
            if one != other:
                merges.append((pair, sizes[one], sizes[other]))
                parts.union(one, other)
                sizes[parts[one]] = size = sizes[one] + sizes[other]
                if size > growth[-1][1]:
                    growth.append((pair, size))
        points = growth[1:]
        shown = np.unique(np.linspace(0, len(points) - 1, min(len(points), GROWTH_POINTS)).round().astype(int))
        runaway = next(((pair, size) for pair, size in points if size >= cluster.usual_limit), None)
        return {
            "runaway": runaway and self._moment(runaway[0]) | {"size": runaway[1]},
            "growth": [self._moment(points[at][0]) | {"size": points[at][1]} for at in shown],
            "merges": [
                self._pair(pair) | {"left_size": one, "right_size": other}
                for pair, one, other in nlargest(LISTED, merges, key=lambda merge: (min(merge[1:]), max(merge[1:])))
                if one and other
            ],
        }

    def _hubs(self) -> list[dict[str, Any]]:
        cluster = self.cluster
        ends = np.append(cluster.left[cluster.linked], cluster.right[cluster.linked])
        degrees = np.bincount(ends, minlength=len(cluster.names)) * ~cluster.is_label
        return [
            {"record": cluster.names[hub], "degree": int(degrees[hub])}
            for hub in largest(degrees, LISTED)
            if degrees[hub]
        ]

    def _gold(self, labelled: int, members: int) -> dict[str, Any]:
        cluster = self.cluster
        counts = np.bincount(cluster.entity[cluster.entity >= 0])
        return {
            "ec": len(counts),
            "ec_is_lower_bound": labelled < cluster.size,
            "labelled": labelled,
            "known_foreign": members - labelled if cluster.complete_gold else None,
            "entities": [
                {
                    "entity": cluster.entity_names[entity],
                    "records": int(counts[entity]),
                    "ed": int(cluster.entity_ed[entity]),
                }
                for entity in largest(counts, 2 * LISTED)
            ],
        }

    def _contradictions(self) -> list[dict[str, Any]]:
        """The most firmly rejected pairs inside the cluster, each with a shortest path that joins it."""
        cluster = self.cluster
        rejected = np.flatnonzero(~cluster.linked)
        if not len(rejected):
            return []
        graph = nx.Graph(
            zip(cluster.left[cluster.linked].tolist(), cluster.right[cluster.linked].tolist(), strict=True)
        )
        found = []
        for pair in rejected[largest(-np.nan_to_num(cluster.score[rejected], nan=-np.inf), LISTED)].tolist():
            try:
                path = nx.bidirectional_shortest_path(graph, int(cluster.left[pair]), int(cluster.right[pair]))
            except (nx.NetworkXNoPath, nx.NodeNotFound):  # it runs through links that were not copied
                continue
            shown = [self._name(member) for member in path[:50]]
            found.append(self._pair(pair) | {"path": shown, "path_links": len(path) - 1})
        return found

    def drawing(self) -> dict[str, Any]:
        """A layout of the members nearest to the record, grouped by gold entity or else by repaired part."""
        cluster, (repairs, _) = self.cluster, self.repairs
        count = min(len(cluster.names), DRAWN_RECORDS)
        shown = np.flatnonzero(cluster.linked & (cluster.left < count) & (cluster.right < count))
        edges = list(zip(cluster.left[shown].tolist(), cluster.right[shown].tolist(), strict=True))
        graph = nx.empty_graph(count)
        graph.add_edges_from(edges)
        places = nx.spring_layout(graph, k=1.5 / count**0.5, iterations=80, seed=0)
        by_entity = 2 * (cluster.entity[:count] >= 0).sum() > count
        groups = cluster.entity if by_entity else repairs[0].parts if repairs else np.zeros(count, int)
        return {
            "by": "gold entity" if by_entity else "community",
            "points": [places[member].round(3).tolist() for member in range(count)],
            "names": [self._name(member) for member in range(count)],
            "groups": groups[:count].tolist(),
            "edges": edges[:: -(-len(edges) // DRAWN_LINKS) or 1],
        }


def explain_with_drawing(cluster: ClusterCopy) -> dict[str, Any]:
    explanation = Explanation(cluster)
    return explanation.to_dict() | {"drawing": explanation.drawing()}
