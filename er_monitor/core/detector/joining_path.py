"""Find a short path of links between two members of a cluster, quickly enough to name it in an alert."""

import numpy as np

from er_monitor.core.compiled.cluster_members import collect_members
from er_monitor.core.graph import Graph

# The search looks no further from the first record than this. `explain` searches the whole cluster.
MEMBERS_SEARCHED = 512
PAIRS_SEARCHED = 8192


def joining_path(graph: Graph, start: str, end: str) -> list[str] | None:
    """Return the ids along a shortest path of links, cluster labels included. None if none is found nearby.

    Of several shortest paths the one with the smallest ids is chosen, so that every replay gives the same.
    """
    members, rows = np.empty(MEMBERS_SEARCHED, np.int32), np.empty(PAIRS_SEARCHED, np.int32)
    _, count = collect_members(graph.state, graph.ids.number(start), members, rows)
    pairs = graph.state.pairs[rows[:count]]
    links = pairs[pairs["since"] > 0]
    neighbours: dict[str, list[str]] = {}
    for left, right in zip(*(graph.ids.names().take(links[at]).to_pylist() for at in ("left", "right")), strict=True):
        neighbours.setdefault(left, []).append(right)
        neighbours.setdefault(right, []).append(left)
    paths = {start: [start]}
    queue = [start]
    for record in queue:
        if record == end:
            return paths[record]
        for other in sorted(neighbours.get(record, ())):
            if other not in paths:
                paths[other] = [*paths[record], other]
                queue.append(other)
    return None
