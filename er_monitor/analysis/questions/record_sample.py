"""The `sample` command's draw: uniformly random records, each with the records that might be the same entity."""

from dataclasses import dataclass

import numpy as np

from er_monitor.analysis.arrays import nan_to_none
from er_monitor.core.view import View
from er_monitor.errors import UsageError
from er_monitor.model import Array

MAX_DRAWS = 100_000
MOST_MATES = 1000
NEAR_MISSES = 20


@dataclass(frozen=True)
class SampleRow:
    """A row of the sheet, which asks whether `record` is the same entity as `drawn`. `same` is prefilled."""

    entity: str
    drawn: str
    record: str
    same: str
    why: str
    score: float | None


@dataclass(frozen=True)
class RecordSample:
    """The rows of a sheet to label, and how they were drawn."""

    draws: int
    seed: int
    clusters_cut_short: int
    rows: list[SampleRow]


def _near_misses(view: View, clusters: Array) -> dict[int, dict[int, float | None]]:
    """Return, for each of these clusters, the outside records of its best-scoring rejected pairs, with the scores."""
    pairs = view.pairs(np.flatnonzero(view.pairs().since < 0))
    outside = np.append(pairs.right, pairs.left)
    scores = np.tile(pairs.score, 2)
    origin = view.cluster_of(np.append(pairs.left, pairs.right))
    near = np.flatnonzero(np.isin(origin, clusters) & (origin != view.cluster_of(outside)))
    misses: dict[int, dict[int, float | None]] = {cluster: {} for cluster in clusters.tolist()}
    for pair in near[np.argsort(-scores[near], kind="stable")]:
        if len(misses[origin[pair]]) < NEAR_MISSES:
            misses[origin[pair]].setdefault(int(outside[pair]), nan_to_none(scores[pair]))
    return misses


def sample(view: View, size: int, seed: int = 0) -> RecordSample:
    """Draw records, and list each one's cluster-mates and the best-scoring rejected pairs that leave its cluster.

    Args:
        view: The run.
        size: How many records to draw.
        seed: The seed of the draw.

    Raises:
        UsageError: If `size` or `seed` is out of range.
    """
    if not 1 <= size <= MAX_DRAWS or seed < 0:
        raise UsageError(f"--size must be from 1 to {MAX_DRAWS:,}, and --seed 0 or more")
    live = view.live_records()
    drawn = np.random.default_rng(seed).choice(live, min(size, len(live)), replace=False)
    clusters = view.cluster_of(drawn)
    sizes = view.clusters().size
    near = _near_misses(view, clusters)
    rows: list[SampleRow] = []
    cut_short = 0
    for number, (record, cluster) in enumerate(zip(drawn.tolist(), clusters.tolist(), strict=True), 1):
        members = view.members_and_pairs(record, MOST_MATES + 1)[0]
        members = members[view.is_live(members)]
        cut_short += len(members) < int(sizes[cluster])
        draw = f"draw-{number}", view.name(record)
        rows.append(SampleRow(*draw, view.name(record), "yes", "drawn", None))
        rows += [SampleRow(*draw, view.name(mate), "yes?", "cluster-mate", None) for mate in members[1:]]
        rows += [SampleRow(*draw, view.name(miss), "no?", "near miss", s) for miss, s in near[cluster].items()]
    return RecordSample(len(drawn), seed, cut_short, rows)
