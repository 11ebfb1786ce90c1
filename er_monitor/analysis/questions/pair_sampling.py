"""The stratified sampling of pairs to ask about, for one run's precision or for the change between two runs.

Pairs are sorted by what predicts the answer and cut into as many blocks as there are questions. One is drawn from each
block, with a known chance. So the estimates are unbiased whatever the order is worth, and nothing is tuned.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from er_monitor.analysis.questions.joined_pairs import JoinedPairs
from er_monitor.analysis.questions.partition_hash import fingerprint
from er_monitor.analysis.questions.question_encoding import PRECISION, RECALL, SUSPECTS, Pair, Question, SheetDraw
from er_monitor.analysis.questions.stratification import stratified_order
from er_monitor.core.view import View
from er_monitor.errors import UsageError
from er_monitor.model import Array

MAX_QUESTIONS = 100_000

# Where pairs are too many to list, a pool is drawn first. At 100 pairs a question it adds 1% to a uniform sample's
# variance, and the intervals count that.
POOL_PER_QUESTION = 100
MAX_POOLED = 1_000_000


@dataclass(frozen=True)
class QuestionRow:
    """One row of a question sheet. `same` is empty until a person answers."""

    question: int  # counts from 1
    left: str
    right: str
    same: str
    ticket: str


@dataclass(frozen=True)
class QuestionSheet:
    """A drawn sheet of questions."""

    pairs: int  # how many they were drawn from
    seed: int
    rows: list[QuestionRow]


def check_size(size: int, seed: int) -> None:
    """Raise `UsageError` if the size or the seed is out of range. Call it before reading a log."""
    if not all(isinstance(number, int | np.integer) for number in (size, seed)):
        raise UsageError("--size and --seed must be whole numbers")
    if not 1 <= size <= MAX_QUESTIONS or seed < 0:
        raise UsageError(f"--size must be from 1 to {MAX_QUESTIONS:,}, and --seed 0 or more")


def ask_about_clusters(view: View, size: int, seed: int = 0, group: Array | None = None) -> QuestionSheet:
    """Draw pairs that share a cluster, to estimate both pairwise and B-cubed precision.

    Pairwise precision gives every pair the same weight, while B-cubed favours those of small clusters. A pair's
    importance is the larger of its two weights, so neither measure gets under half the questions it would ask for.

    Args:
        view: The run.
        size: The largest number of questions.
        seed: The seed of the draw.
        group: int8, the group of each record number. The groups together get about half of the questions, in equal
            shares.

    Raises:
        UsageError: If `size` or `seed` is out of range.
    """
    check_size(size, seed)
    rng = np.random.default_rng(seed)
    return shuffled_sheet(draw_joined(view, size, rng, group), seed, rng)


def clusters_draw(view: View, about: str) -> SheetDraw:
    """Describe a draw from this run. `sealed` completes the description."""
    now = view.snapshot()
    joined = sum(size * (size - 1) // 2 * clusters for size, clusters in now.sizes.items())
    threshold = view.settings.threshold
    return SheetDraw(fingerprint(view), 0, now.records, now.clusters, joined, about=about, threshold=threshold)


def draw_joined(view: View, size: int, rng: np.random.Generator, group: Array | None = None) -> list[Question]:
    """Draw the questions of `ask_about_clusters`."""
    records = view.live_records()
    if group is not None:  # A pair has the importance of its earlier record, so the smaller groups go first.
        records = records[np.argsort(np.bincount(group[records])[group[records]], kind="stable")]
    space = JoinedPairs(records, view.cluster_of(records), piece=np.arange(len(records)))
    importance = _importance(space.cluster_size, np.zeros(len(records), np.int8))
    if group is not None:
        importance = np.maximum(importance, _importance(space.cluster_size, group[space.records]))
    return sealed(_draw(view, clusters_draw(view, PRECISION), space, importance, size, rng, group=group))


def sheet_of_pairs(view: View, pairs: Sequence[Pair], seed: int = 0) -> QuestionSheet:
    """Build a sheet about suspects from chosen pairs of cluster-mates, in their order. They carry no weights."""
    draw = clusters_draw(view, SUSPECTS)
    sizes = view.clusters().size[view.cluster_of(view.find(pa.array([left for left, _ in pairs], pa.string())))]
    questions = [
        Question(draw, left, right, rank=rank, cluster_size=int(sizes[rank]))
        for rank, (left, right) in enumerate(pairs)
    ]
    return QuestionSheet(len(pairs), int(seed), _rows(sealed(questions)))


def _importance(cluster_size: Array, group: Array) -> Array:
    """Return, for each record, the weight of one of its pairs in its group's measures, over the number of groups."""
    records = np.bincount(group)
    pairs = np.bincount(group, cluster_size - 1) / 2
    in_group = np.maximum((1 / pairs.clip(min=0.5))[group], 2 / (cluster_size * records[group]))
    return in_group / max(1, np.count_nonzero(pairs))


def ask_about_changes(before: View, after: View, size: int, seed: int = 0) -> QuestionSheet:
    """Draw at most `size` pairs that one run joins and the other does not, among the records that both hold.

    Joined and parted pairs get half of the questions each, and either takes what the other cannot use.
    """
    check_size(size, seed)
    rng = np.random.default_rng(seed)
    old = before.live_records()
    new = after.find(before.names(old))
    old, new = old[new >= 0], new[new >= 0]
    was, now = before.cluster_of(old), after.cluster_of(new)
    joined, parted = JoinedPairs(new, now, piece=was), JoinedPairs(old, was, piece=now)
    for_parted = min(parted.pairs, max(size // 2, size - joined.pairs))
    sizes = np.bincount(now)
    draw = SheetDraw(
        run=fingerprint(after),
        against=fingerprint(before),
        records=len(old),
        clusters=int(np.count_nonzero(sizes)),
        joined=joined.pairs,
        parted=parted.pairs,
        kept=int((sizes * (sizes - 1) // 2).sum()) - joined.pairs,
        threshold=after.settings.threshold,
        against_threshold=before.settings.threshold,
    )
    alike = np.ones(len(old))
    questions = _draw(after, draw, joined, alike, size - for_parted, rng)
    questions += [replace(each, parted=True) for each in _draw(before, draw, parted, alike, for_parted, rng)]
    return shuffled_sheet(sealed(questions), seed, rng)


def _draw(
    view: View,
    draw: SheetDraw,
    space: JoinedPairs,
    importance: Array,
    size: int,
    rng: np.random.Generator,
    group: Array | None = None,
) -> list[Question]:
    if not size or not space.pairs:
        return []
    pool = space.pool(min(POOL_PER_QUESTION * size, MAX_POOLED), importance, rng)
    order = stratified_order(view, pool)
    if group is not None:
        order = order[np.argsort(group[pool.left[order]], kind="stable")]
    places, chance = one_per_block((pool.importance * pool.expansion)[order], size, rng)
    chosen = order[places]
    pairs = pool.expansion[chosen] / chance
    by_record = pairs / pool.size[chosen]
    figures = pairs / pairs.sum(), by_record / by_record.sum(), np.where(pool.draws, 0, chance)
    ids = (view.names(end[chosen]).to_pylist() for end in (pool.left, pool.right))
    return [
        Question(draw, left, right, False, rank, pair_share, record_share, chance, pool.draws)
        for rank, (pair_share, record_share, chance, left, right) in enumerate(zip(*figures, *ids, strict=True))
    ]


def one_per_block(mass: Array, blocks: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Cut a list into blocks of about equal mass, and draw one item from each in proportion to its mass.

    Args:
        mass: float64 (items,), positive.
        blocks: How many items to draw. All are taken if there are no more than that.
        rng: The source of randomness.

    Returns:
        The indices of the drawn items (int64, rising), and the chance with which each was drawn (float64).
    """
    if len(mass) <= blocks:
        return np.arange(len(mass)), np.ones(len(mass))
    mass = mass * blocks / mass.sum()
    while mass.max() > 1:  # an item that outweighed a block would leave the next block empty
        light = mass < 1
        mass = np.where(light, mass * (blocks - np.count_nonzero(~light)) / mass[light].sum(), 1)
    edges = np.append(0, np.cumsum(mass))
    first = np.searchsorted(edges, np.arange(blocks + 1) - 1e-6)  # the margin is for rounding in the sums
    first[-1] = len(mass)
    first = np.unique(first)
    start = edges[first[:-1]]
    width = np.diff(edges[first])
    places = np.searchsorted(edges, start + rng.random(len(start)) * width, side="right") - 1
    places = places.clip(first[:-1], first[1:] - 1)
    return places, np.where(np.diff(first) == 1, 1, mass[places] / width)


def sealed(questions: list[Question]) -> list[Question]:
    """Complete the draw that these questions share, with their number and their checksum."""
    mark = zlib.crc32("\n".join(f"{each.left}\t{each.right}" for each in questions).encode())
    return [replace(each, draw=replace(each.draw, asked=len(questions), mark=mark)) for each in questions]


def shuffled_sheet(questions: list[Question], seed: int, rng: np.random.Generator) -> QuestionSheet:
    """Build a sheet in random order, so that a row's place gives no hint of its answer."""
    draws = {question.draw for question in questions}
    pairs = sum(draw.parted + (0 if draw.about == RECALL else draw.joined) for draw in draws)
    return QuestionSheet(pairs, int(seed), _rows(questions[at] for at in rng.permutation(len(questions))))


def _rows(questions: Iterable[Question]) -> list[QuestionRow]:
    return [QuestionRow(number, each.left, each.right, "", each.ticket()) for number, each in enumerate(questions, 1)]
