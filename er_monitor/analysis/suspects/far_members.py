"""Choose a few members of a cluster that are far apart, and so are the likeliest to be different entities."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.analysis.suspects.rank_by_fields import MEMBERS_READ, sample_members, similarities
from er_monitor.core.detector.suspect_answers import UNCHECKED, ClusterCheck
from er_monitor.core.view import View
from er_monitor.model import Array

MEMBERS_ASKED = 4

# Gives the distance from one candidate to each of them: float, (candidates,).
Distances = Callable[[int], Array]


def new_checks(
    view: View,
    records: Sequence[str],
    lookup: FieldLookup,
    lock: AbstractContextManager[object] | None = None,
    seed: int = 0,
) -> list[ClusterCheck]:
    """Choose MEMBERS_ASKED far-apart members in the cluster of each record. The first three are the farthest.

    Distance is measured along the links. In a table of clusters it is that of the fields, and without those the members
    are drawn at random. A cluster that was checked before keeps one member of each entity that was found, and gets new
    members that are far from all the earlier ones.

    Args:
        view: The engine.
        records: The id of one member of each cluster.
        lookup: The records' fields.
        lock: Held while the engine is read, but not while the records are.
        seed: Varies the members that are drawn at random.
    """
    with lock or nullcontext():
        clusters = [int(view.cluster_of(view.record(record))) for record in records]
        copies = [ClusterCopy.of(view, view.name(view.hub_of(cluster)), MEMBERS_READ) for cluster in clusters]
        earlier = [_checked_members(view, cluster) for cluster in clusters]
    tabled = {at: sample_members(_records(copy), seed) for at, copy in enumerate(copies) if _is_table(copy)}
    by_fields = dict(zip(tabled, similarities(list(tabled.values()), lookup), strict=True)) if tabled else {}
    checks = []
    for at, (copy, (kept, asked)) in enumerate(zip(copies, earlier, strict=True)):
        if at not in tabled:
            names, distances = _along_links(copy)
        elif len(by_fields[at][0]) >= MEMBERS_ASKED + len(asked):
            names, distances = by_fields[at][0], (1 - by_fields[at][1]).__getitem__
        else:
            names, distances = tabled[at], np.ones((len(tabled[at]),) * 2).__getitem__
        chosen = _farthest(names, distances, MEMBERS_ASKED - len(kept), asked)
        checks.append(ClusterCheck((*kept, *chosen), copy.size))
    return checks


def _records(cluster: ClusterCopy) -> list[str]:
    return [name for name, is_label in zip(cluster.names, cluster.is_label, strict=True) if not is_label]


def _is_table(cluster: ClusterCopy) -> bool:
    return 2 * (cluster.linked & ~cluster.decided).sum() > cluster.records


def _checked_members(view: View, cluster: int) -> tuple[list[str], set[str]]:
    """Return up to two members of finished checks that are known to differ, and all the members of those checks."""
    checks = view.checks
    asked = [name for check in view.checks_on(cluster) if checks.outcome(check) != UNCHECKED for name in check.members]
    different = [name for name in asked if checks.is_same(asked[0], name) is False]
    return asked[:1] + different[:1], set(asked)


def _along_links(cluster: ClusterCopy) -> tuple[list[str], Distances]:
    """Return the records, the hub first, and their distances along the links. A link with a low score is long."""
    from scipy.sparse import csgraph, csr_array

    links = np.flatnonzero(cluster.linked)
    scores = cluster.score[links]
    known = scores[np.isfinite(scores)]
    weakness = np.zeros(len(links))
    if len(known) and known.max() > known.min():
        weakness = np.nan_to_num((known.max() - scores) / (known.max() - known.min()), posinf=1, neginf=0)
    lengths = weakness + 1 / max(1, len(links))  # among equally strong links, the number of steps decides
    graph = csr_array((lengths, (cluster.left[links], cluster.right[links])), (len(cluster.names),) * 2)
    others = sorted(np.flatnonzero(~cluster.is_label)[1:].tolist(), key=cluster.names.__getitem__)
    members = np.array([0, *others])

    def distances(start: int) -> Array:
        return csgraph.dijkstra(graph, directed=False, indices=members[start])[members].round(9)

    return [cluster.names[member] for member in members], distances


def _farthest(names: Sequence[str], distances: Distances, count: int, asked: set[str]) -> list[str]:
    """Pick `count` names by farthest-point traversal: each is the farthest from the `asked` and those before it."""
    taken = [at for at, name in enumerate(names) if name in asked]
    nearest = np.min([distances(at) for at in taken], axis=0) if taken else None
    chosen = []
    for _ in range(min(count, len(names) - len(taken))):
        reach = (distances(0) if nearest is None else nearest).copy()
        reach[taken] = -1
        taken.append(at := int(reach.argmax()))
        chosen.append(names[at])
        nearest = distances(at) if nearest is None else np.minimum(nearest, distances(at))
    return chosen
