"""The `sample` command's draw: uniformly random records, each with the records that might be the same entity."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from er_monitor.analysis.arrays import nan_to_none
from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.core.view import View
from er_monitor.errors import UsageError
from er_monitor.model import Array

MAX_DRAWS = 100_000
MOST_MATES = 1000
NEAR_MISSES = 20

# The values of the column `why`, each with the pipeline's guess at the answer.
DRAWN, CLUSTER_MATE, NEAR_MISS, LOOK_ALIKE = "drawn", "cluster-mate", "near miss", "look-alike"
GUESSES = {DRAWN: "yes", CLUSTER_MATE: "yes?", NEAR_MISS: "no?", LOOK_ALIKE: "no?"}

_NO_IDS = pa.array([], pa.string())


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


def sample(
    view: View, size: int, seed: int = 0, lookup: FieldLookup | None = None, uncompared: pa.StringArray = _NO_IDS
) -> RecordSample:
    """Draw records, and list with each its cluster-mates, its cluster's best rejected pairs, and its look-alikes.

    Args:
        view: The run.
        size: How many records to draw.
        seed: The seed of the draw.
        lookup: The records' fields. Without any, there are no look-alikes.
        uncompared: The ids of the records that the log never names. They can be drawn, and be look-alikes.

    Raises:
        UsageError: If `size` or `seed` is out of range.
    """
    if not 1 <= size <= MAX_DRAWS or seed < 0:
        raise UsageError(f"--size must be from 1 to {MAX_DRAWS:,}, and --seed 0 or more")
    live = view.live_records()
    ids = pa.concat_arrays([view.names(live).cast(pa.string()), uncompared])
    drawn = ids.take(np.random.default_rng(seed).choice(len(ids), min(size, len(ids)), replace=False))
    numbers = view.find(drawn)
    near = _near_misses(view, view.cluster_of(numbers[numbers >= 0]))
    similar: list[list[str]] = [[]] * len(drawn)
    if lookup and lookup.has_fields and len(drawn):
        from er_monitor.analysis.questions.similar_cluster_search import (  # scipy is slow to load
            Population,
            RecordSearch,
        )

        similar = RecordSearch(Population.of(view, uncompared), lookup).look_alikes(drawn)
    rows: list[SampleRow] = []
    cut_short = 0
    for at, (name, record) in enumerate(zip(drawn.to_pylist(), numbers.tolist(), strict=True)):
        listed: dict[str, tuple[str, float | None]] = {name: (DRAWN, None)}
        if record >= 0:
            cluster = int(view.cluster_of(record))
            members = view.members_and_pairs(record, MOST_MATES + 1)[0]
            members = members[view.is_live(members)]
            cut_short += len(members) < int(view.clusters().size[cluster])
            listed |= {view.name(mate): (CLUSTER_MATE, None) for mate in members[1:]}
            listed |= {view.name(miss): (NEAR_MISS, score) for miss, score in near[cluster].items()}
        listed |= {other: (LOOK_ALIKE, None) for other in similar[at] if other not in listed}
        rows += [SampleRow(f"draw-{at + 1}", name, other, GUESSES[why], why, s) for other, (why, s) in listed.items()]
    return RecordSample(len(drawn), seed, cut_short, rows)
