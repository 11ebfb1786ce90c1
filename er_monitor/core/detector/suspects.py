"""Rank the clusters that are likeliest to be black holes, whether or not a rule flags them.

A cluster's score is the sum, over its members, of 1 / (1 + links). That is 1 for a clique, and grows with the number of
groups that the cluster chains together. No fixed line on it holds from one run to another, but its order within a run
is nearly perfect.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.compiled.black_hole_rules import LARGE
from er_monitor.core.compiled.size_norms import SMALLEST_OUTSIZED
from er_monitor.core.compiled.state import LIVE
from er_monitor.core.detector.suspect_answers import ONE, SEVERAL, UNCHECKED, UNCLEAR, ClusterCheck, ClusterChecks
from er_monitor.core.detector.tracked_alert import TrackedAlert
from er_monitor.core.graph import Graph
from er_monitor.json_conversion import not_in_json
from er_monitor.model import Array

SUSPECTS_LISTED = 100

# Beside the outcomes of a check: gold shows fewer than --max-ec entities, or a user has acknowledged the alert.
FEW, ACKNOWLEDGED = "few", "acknowledged"

# Clusters known to be black holes come first, and those known not to be come last.
TIERS = {SEVERAL: 0, UNCHECKED: 1, UNCLEAR: 1, FEW: 2, ONE: 2, ACKNOWLEDGED: 2}
_STATES = list(TIERS)


@dataclass(frozen=True)
class Suspect:
    """A cluster of 10 records or more, named by its hub."""

    record: str
    size: int
    alert: str | None  # the id of its open alert
    state: str = not_in_json()  # what labels show of it: a key of TIERS
    unjudged: bool = not_in_json()  # whether it is outsized, but the rules cannot tell it from a large entity
    treelike: bool = not_in_json()  # whether it has no more links than it takes to join it, or none at all


def checks_by_cluster(graph: Graph, checks: ClusterChecks) -> dict[int, list[ClusterCheck]]:
    """Group the checks whose members are all live and in one cluster by that cluster."""
    found: dict[int, list[ClusterCheck]] = {}
    if not checks.all:
        return found
    numbers = graph.ids.find(pa.array([name for check in checks.all for name in check.members], pa.string()))
    known = (numbers >= 0) & (numbers < graph.rows)
    rows = graph.state.records[numbers[known]]
    clusters = np.full(len(numbers), -1)
    clusters[known] = np.where(rows["status"] == LIVE, rows["cluster"], -1)
    of_member = iter(clusters.tolist())
    for check in checks.all:
        first, *others = (next(of_member) for _ in check.members)
        if first >= 0 and all(other == first for other in others):
            found.setdefault(first, []).append(check)
    return found


def rank_suspects(
    graph: Graph, checks: ClusterChecks, alerts: Mapping[int, TrackedAlert], most: int = SUSPECTS_LISTED
) -> tuple[Suspect, ...]:
    """Return up to `most` suspects, the likeliest black hole first. Size and then the hub's id break ties."""
    rows = graph.tracked()
    rows = rows[np.flatnonzero(rows["records"] >= SMALLEST_OUTSIZED)]
    if not len(rows):
        return ()
    states = _states(rows, graph, checks, alerts)
    tiers = np.array(list(TIERS.values()))[states]
    key = tiers * 2.0**62 - rows["link_groups"]  # only to narrow the choice, so rounding does no harm
    near = np.flatnonzero(key <= np.partition(key, min(most, len(key)) - 1)[min(most, len(key)) - 1])
    rows, states = rows[near], states[near]
    hubs = graph.ids.names().take(graph.hubs(rows["cluster"])[0])
    columns = {"tier": tiers[near], "score": -rows["link_groups"], "size": -rows["records"], "hub": hubs}
    order = pc.sort_indices(pa.table(columns), [(name, "ascending") for name in columns]).to_numpy()[:most]
    rows = rows[order]
    ids = [alerts[cluster].alert.id if cluster in alerts else None for cluster in rows["cluster"].tolist()]
    unjudged = (rows["matched_rules"] == LARGE) & (rows["alert_rules"] == 0)
    treelike = rows["links"] < rows["records"]
    named = hubs.take(order).to_pylist(), rows["records"].tolist(), ids, [_STATES[at] for at in states[order]]
    return tuple(map(Suspect, *named, unjudged.tolist(), treelike.tolist()))


def _states(rows: Array, graph: Graph, checks: ClusterChecks, alerts: Mapping[int, TrackedAlert]) -> Array:
    """Return the state of each evidence row's cluster, as an index into `_STATES`."""
    max_ec = graph.settings.max_ec
    unclear = [
        cluster
        for cluster, own in checks_by_cluster(graph, checks).items()
        if any(graph.size_of(cluster) < check.lapses_at and checks.outcome(check) == UNCLEAR for check in own)
    ]
    most_entities = rows["entities"] + rows["records"] - rows["labelled"]
    conditions = {
        ACKNOWLEDGED: np.isin(rows["cluster"], [cluster for cluster, tracked in alerts.items() if tracked.seen]),
        SEVERAL: (rows["answer_set"] > 0) | (rows["entities"] >= max_ec),
        FEW: (most_entities < max_ec) & (2 * rows["labelled"] > rows["records"]),
        ONE: rows["answer_set"] < 0,
        UNCLEAR: np.isin(rows["cluster"], unclear),
    }
    return np.select(list(conditions.values()), list(map(_STATES.index, conditions)), _STATES.index(UNCHECKED))
