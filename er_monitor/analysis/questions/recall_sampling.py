"""The sampling of pairs from different clusters, to estimate how many true pairs a run has missed.

1. A random sample of clusters is searched from. In a small run that is all of them.
2. Two clusters are a *candidate* if a rejected decision lies between them, or the search finds one from the other.
3. The record pairs of the candidates are ranked by how likely they look, and drawn with a chance that falls with rank.

Each pair's chance is known, so the estimate for the candidates is unbiased whatever the ranking is worth. What lies
beyond the candidates is allowed for by the search's *reach*, which is measured on records that the run has matched.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.questions.pair_sampling import clusters_draw, draw_joined, one_per_block, sealed
from er_monitor.analysis.questions.question_encoding import RECALL, Question, SheetDraw
from er_monitor.analysis.questions.similar_cluster_search import (
    NEIGHBOURS,
    Neighbours,
    Population,
    RecordSearch,
    ranges,
)
from er_monitor.core.view import View
from er_monitor.errors import UsageError
from er_monitor.model import Array
from er_monitor.notices import log

JOINED_SHARE = 0.27  # of the questions go to joined pairs
SEARCHED_CLUSTERS = 6000
REACH_TRIALS = 500
LEAST_REACH = 0.5  # a search that finds fewer of the known matches counts as none
POOLED_PAIRS = 100_000  # if the candidates hold more, a sample of each one's pairs is ranked
MAX_POOLED_PER_CANDIDATE = 40

# A pair's chance is proportional to (its rank + HEAD * the joined pairs) ** -FALL. The missed pairs may be a tenth or
# ten times as many as the joined ones, so every order of magnitude of rank needs its share of the questions.
HEAD = 0.1
FALL = 1.25


class _Candidates(NamedTuple):
    """Pairs of clusters. Each array has shape (candidates,)."""

    owner: Array  # the smaller cluster. The candidate counts if this one was sampled
    other: Array
    similarity: Array  # of the two clusters; 0 if the search did not find them
    score_margin: Array  # their best rejected score, over the best that each has with any cluster; NaN if one has none
    compared: Array  # bool, whether a rejected decision lies between them


class _SearchResult(NamedTuple):
    search: RecordSearch
    sampled: Array  # bool (clusters,)
    neighbours: Neighbours  # of the sampled clusters
    reach: float


@dataclass(frozen=True)
class RecallPool:
    """A weighted sample of the candidates' record pairs, likeliest first. Each array has shape (pairs,)."""

    draw: SheetDraw
    population: Population
    left: Array  # int64, records of the population
    right: Array
    expansion: Array  # float64, how many pairs each represents
    compared: Array  # bool, whether a rejected decision lies between its clusters

    @classmethod
    def of(cls, view: View, lookup: FieldLookup, uncompared: pa.StringArray, rng: np.random.Generator) -> Self:
        """Find and rank the pairs.

        Args:
            view: The run.
            lookup: The records' fields. Without any, only rejected decisions give candidates.
            uncompared: The ids of the records that the log never names.
            rng: The source of randomness.

        Raises:
            UsageError: If there are neither fields nor rejected decisions between clusters.
        """
        population = Population.of(view, uncompared)
        chance = _sampling_chances(population.size)
        sampled = rng.random(len(chance)) < chance
        found = _search(RecordSearch(population, lookup), sampled, rng) if lookup.has_fields and len(chance) else None
        candidates = _candidates(view, population, sampled, found, rng)
        if not found and not len(candidates.owner):
            raise UsageError(
                "recall cannot be asked about, as no rejected decision lies between two clusters. "
                "Add --records TABLE, which is searched for look-alikes"
            )
        pairs, left, right, expansion = _record_pairs(population, candidates, rng)
        expansion /= chance[pairs.owner]
        similarities = _similarities(found, pairs, left, right) if found else []
        order = _likeliest_first(population, pairs, similarities, expansion)
        reach = found.reach if found else 0.0
        if found and reach < LEAST_REACH:
            log.warning(
                "this sheet can give only an upper bound on recall: the records' fields say so little that the search "
                "finds only %d%% of the matches that the run has made",
                100 * reach,
            )
        draw = replace(clusters_draw(view, RECALL), searched=reach >= LEAST_REACH, reach=reach)
        return cls(draw, population, left[order], right[order], expansion[order], pairs.compared[order])

    def questions(self, size: int, rng: np.random.Generator) -> list[Question]:
        """Draw at most `size` pairs, one from each block of ranks."""
        rank = np.cumsum(self.expansion) - self.expansion / 2
        chosen, chance = one_per_block(self.expansion * (rank + HEAD * _scale(self.population)) ** -FALL, size, rng)
        weight = self.expansion[chosen] / chance
        draw = replace(self.draw, parted=round(weight.sum()))
        left, right = (self.population.ids.take(end[chosen]).to_pylist() for end in (self.left, self.right))
        questions = [
            Question(
                draw,
                left[place],
                right[place],
                parted=True,
                rank=place,
                pair_share=weight[place] / draw.parted,
                chance=1 / weight[place],
                compared=bool(self.compared[pair]),
            )
            for place, pair in enumerate(chosen)
        ]
        return sealed(questions)


def ask_about_recall(view: View, pool: RecallPool, size: int, rng: np.random.Generator) -> list[Question]:
    """Draw at most `size` questions: most from the pool, and the rest from the joined pairs, which recall needs too."""
    joined = draw_joined(view, max(round(JOINED_SHARE * size), size - len(pool.left), 1), rng)
    return joined + (pool.questions(size - len(joined), rng) if size > len(joined) else [])


def _sampling_chances(size: Array) -> Array:
    """Return each cluster's chance of being searched from. A large one has more pairs at stake."""
    if len(size) <= SEARCHED_CLUSTERS:
        return np.ones(len(size))
    return np.minimum(1, SEARCHED_CLUSTERS * np.sqrt(size) / np.sqrt(size).sum())


def _scale(population: Population) -> float:
    """Return the joined pairs, as a guess at the number of missed ones. The records set a floor under it."""
    return max(float(population.size @ (population.size - 1)) / 2, len(population.ids) / 10)


def _search(search: RecordSearch, sampled: Array, rng: np.random.Generator) -> _SearchResult:
    """Find the neighbours of the sampled clusters, and measure the search's reach.

    The reach is the share of true matches that it finds. To measure it, a record is taken out of its cluster, and
    counts as found if the rest of that cluster would be among its neighbours.
    """
    clusters = np.flatnonzero(sampled)
    size = search.population.size
    tried = rng.permutation(np.flatnonzero(size > 1))[:REACH_TRIALS]
    taken_out = search.population.first[tried] + rng.integers(size[tried])
    alone = search.vectors(taken_out)
    queries = sparse.vstack([search.centroids(clusters), alone], format="csr")
    cluster, similarity = search.nearest(queries, np.append(clusters, tried))
    with_mates = (alone * search.centroids(tried, without=taken_out)).sum(axis=1)
    reached = with_mates > similarity[len(clusters) :, -1] + 1e-4  # a tie with the last neighbour is not found
    # A record that the matcher missed may well lack the fields that the matched ones have.
    reach = min(reached.mean() if len(tried) else 1, search.has_text.mean())
    neighbours = Neighbours(cluster[: len(clusters)], similarity[: len(clusters)])
    return _SearchResult(search, sampled, neighbours, float(reach))


def _rejections(view: View, population: Population) -> tuple[Array, Array, Array]:
    """Return the two clusters and the score of each rejected decision between clusters. Scores are made positive."""
    pairs = view.pairs(np.flatnonzero(view.pairs().since < 0))
    left, right = (population.cluster(view.cluster_of(end)) for end in (pairs.left, pairs.right))
    between = (left != right) & view.is_live(pairs.left) & view.is_live(pairs.right)
    score = np.nan_to_num(pairs.score[between].astype(float), posinf=0, neginf=0)
    return left[between], right[between], score - score.min(initial=0) + 1e-12


def _candidates(
    view: View, population: Population, sampled: Array, found: _SearchResult | None, rng: np.random.Generator
) -> _Candidates:
    """List the candidates whose owner was sampled. A small cluster finds a large one more easily than the reverse."""
    left, right, score = _rejections(view, population)
    best_score = np.zeros(len(sampled))
    for end in (left, right):
        np.maximum.at(best_score, end, score)
    similarity = np.zeros(len(score))
    if found:
        real = found.neighbours.cluster >= 0
        left = np.append(left, np.flatnonzero(sampled).repeat(NEIGHBOURS)[real.ravel()])
        right = np.append(right, found.neighbours.cluster[real])
        score = np.append(score, np.zeros(real.sum()))
        similarity = np.append(similarity, found.neighbours.similarity[real])
    precedence = population.size + rng.random(len(sampled))
    owner, other = np.where(precedence[left] < precedence[right], [left, right], [right, left])
    kept = sampled[owner]
    keys, index = np.unique(owner[kept] << 32 | other[kept], return_inverse=True)
    top_score, top_similarity = np.zeros((2, len(keys)))
    np.maximum.at(top_score, index, score[kept])
    np.maximum.at(top_similarity, index, similarity[kept])
    owner, other = np.divmod(keys, 2**32)
    usual = np.sqrt(best_score[owner] * best_score[other])
    return _Candidates(owner, other, top_similarity, top_score / np.where(usual > 0, usual, np.nan), top_score > 0)


def _record_pairs(
    population: Population, candidates: _Candidates, rng: np.random.Generator
) -> tuple[_Candidates, Array, Array, Array]:
    """Sample each candidate's record pairs systematically. Return each one's candidate, records and expansion."""
    width = population.size[candidates.owner]
    pairs = width * population.size[candidates.other]
    taken = np.minimum(np.ceil(np.sqrt(pairs)).astype(np.int64), MAX_POOLED_PER_CANDIDATE)
    taken = pairs if pairs.sum() <= POOLED_PAIRS else taken
    row, nth = ranges(taken)
    expansion = (pairs / taken)[row]
    at = np.minimum((nth + rng.random(len(pairs))[row]) * expansion, pairs[row] - 1).astype(np.int64)
    in_other, in_owner = np.divmod(at, width[row])
    in_owner = (in_owner + in_other) % width[row]  # or a step equal to the width would meet one record only
    own = _Candidates(*(column[row] for column in candidates))
    return own, population.first[own.owner] + in_owner, population.first[own.other] + in_other, expansion


def _similarities(found: _SearchResult, pairs: _Candidates, left: Array, right: Array) -> list[Array]:
    """Return the similarity of each pair's records, and how far that of its clusters exceeds their last neighbours'."""
    log.info("ranking %s pairs of look-alikes and near misses", f"{len(left):,}")
    of_records = found.search.similarities(left, right)
    background = np.zeros(len(found.sampled))
    background[found.sampled] = found.neighbours.similarity[:, -1]
    of_owner = background[pairs.owner]
    of_other = np.where(found.sampled[pairs.other], background[pairs.other], of_owner)
    of_clusters = np.where(pairs.similarity > 0, pairs.similarity, np.minimum(of_records, of_owner))
    return [of_records, of_clusters - (of_owner + of_other) / 2]


def _likeliest_first(population: Population, pairs: _Candidates, similarities: list[Array], expansion: Array) -> Array:
    """Order the pairs by the product of their ranks in similarity, in score, and in the smallness of their clusters."""

    def log_ranks(predictor: Array) -> Array:
        index = np.unique(-predictor, return_inverse=True)[1]
        tied = np.bincount(index, expansion)
        # The first ranks are levelled, so that no one predictor decides alone.
        return np.log(np.cumsum(tied) - tied / 2 + _scale(population) / 50)[index]

    by_text = [log_ranks(each) for each in similarities]
    by_size = log_ranks(-population.size[pairs.owner] * population.size[pairs.other])
    by_score = log_ranks(np.nan_to_num(pairs.score_margin, nan=-1))
    if by_text:  # where the matcher has compared a cluster with no other, its silence is no evidence
        by_score = np.where(np.isnan(pairs.score_margin), np.mean(by_text, axis=0), by_score)
    return np.argsort(sum(by_text) + by_size + by_score, kind="stable")
