"""Draw records uniformly, and list who might share each one's entity."""

from typing import Any

import numpy as np

from er_monitor.core.compiled.shapes import gather
from er_monitor.core.compiled.tables import LIVE
from er_monitor.core.monitor import Monitor
from er_monitor.errors import InputError

MOST_DRAWS = 100_000
MOST_MATES = 1000
NEAR_MISSES = 20


def sample(monitor: Monitor, size: int, seed: int = 0) -> dict[str, Any]:
    graph = monitor.graph
    state, live = graph.state, graph.live_records()
    if not 1 <= size <= MOST_DRAWS or seed < 0:
        raise InputError(f"--size must be from 1 to {MOST_DRAWS:,}, and --seed 0 or more")
    drawn = np.random.default_rng(seed).choice(live, min(size, len(live)), replace=False)

    # The rejected pairs that lead out of a drawn cluster, by cluster and then by falling score.
    cluster_of, pairs = state.records["cluster"], state.pairs[: graph.totals["pairs"]]
    pairs = pairs[pairs["since"] < 0]
    inside, outside = (np.append(pairs[one], pairs[other]) for one, other in (("left", "right"), ("right", "left")))
    near = np.flatnonzero(np.isin(cluster_of[inside], cluster_of[drawn]) & (cluster_of[inside] != cluster_of[outside]))
    scores = np.tile(pairs["score"], 2)
    near = near[np.lexsort((-scores[near], cluster_of[inside[near]]))]
    near_cluster = cluster_of[inside[near]]

    rows, cut_short = [], 0
    buffer = np.empty(MOST_MATES + 1, np.int32)
    for number, record in enumerate(drawn.tolist(), 1):
        members = buffer[: gather(state, record, buffer, buffer[:0])[0]]
        members = members[state.records["status"][members] == LIVE].tolist()
        cut_short += len(members) < graph.size_of(cluster_of[record])
        listed: list[tuple[int, str, str, float | None]] = [
            (record, "drawn", "yes", None),
            *((mate, "cluster-mate", "yes?", None) for mate in members[1:]),
        ]
        misses: dict[int, float | None] = {}
        for pair in near[slice(*np.searchsorted(near_cluster, [cluster_of[record], cluster_of[record] + 1]))]:
            misses.setdefault(int(outside[pair]), None if np.isnan(scores[pair]) else float(scores[pair]))
            if len(misses) == NEAR_MISSES:
                break
        listed += [(miss, "near miss", "no?", score) for miss, score in misses.items()]
        rows += [
            {
                "entity": f"draw-{number}",
                "drawn": graph.ids.name(record),
                "record": graph.ids.name(other),
                "same": same,
                "why": why,
                "score": score,
            }
            for other, why, same, score in listed
        ]
    return {"draws": len(drawn), "seed": seed, "clusters_cut_short": cut_short, "rows": rows}
