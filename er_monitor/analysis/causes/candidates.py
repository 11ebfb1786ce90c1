"""Generate candidate causes for a cluster: values, words and rules, each with the links that rest on it.

A link *rests on* a value if both its ends have that value and are otherwise less similar than duplicates are. So a link
between two true duplicates that happen to share a placeholder does not rest on it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from er_monitor.analysis.arrays import top_indices
from er_monitor.analysis.causes.record_similarity import LEAST_EVIDENCE, RecordSimilarity, draw_pairs, overlap
from er_monitor.analysis.causes.results import RULE, VALUE, WORD
from er_monitor.analysis.causes.term_matrix import words_of
from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.model import Array

# A value is a candidate only if it is at least this many times as common inside the cluster as elsewhere.
LIFT = 5
# A link does not rest on a value if, without it, its ends have this share of the overlap that duplicates have.
ALIKE = 0.75
# A word is dropped in favour of a whole value that this share of its holders have.
MOSTLY = 0.8

# These bound the work.
TRIED = 30
PAIRS_JUDGED = 300
LINKS_SCREENED = 50_000


@dataclass(frozen=True)
class Candidate:
    """A value, phrase or rule that some of a cluster's links have in common, and that may be a cause."""

    field: str
    value: str
    kind: str
    holders: Array  # bool, (members,): the members that have it
    resting: Array  # bool, (pairs,): the links that rest on it
    inside: float  # its share of the members; for a rule, of the links
    elsewhere: tuple[int, int]  # its count outside the cluster, and the total there
    doubt: float | None  # how far its links fall short of the overlap of duplicates, from 0 to 1; None with no fields
    dissimilarity: Callable[[], float | None]  # of its holders: 0 if they look like one entity

    @property
    def is_common(self) -> bool:
        """Whether it is less than LIFT times as common inside the cluster as elsewhere."""
        return self.inside * self.elsewhere[1] < LIFT * self.elsewhere[0]

    @property
    def lift(self) -> float:
        """How many times as common it is inside as elsewhere, with add-one smoothing."""
        return self.inside * (self.elsewhere[1] + 1) / (self.elsewhere[0] + 1)


class LinkTerms:
    """The links of a cluster, with the terms that their two ends have."""

    def __init__(self, cluster: ClusterCopy, similarity: RecordSimilarity) -> None:
        self._cluster = cluster
        self._similarity = similarity
        self._terms = similarity.terms
        self._pairs = np.flatnonzero(cluster.decided)
        self._left, self._right = cluster.left[self._pairs], cluster.right[self._pairs]
        held = similarity.terms.held[cluster.rows]
        # Only the cluster's own terms are kept, and numbered anew.
        self._term, columns, self._counts = np.unique(held.indices, return_inverse=True, return_counts=True)
        self._held = sparse.csr_array((held.data, columns, held.indptr), (held.shape[0], len(self._term)))
        self._holders = self._held.tocsc()
        # A term that most members have is weak evidence for any one link, however rare it is in the run.
        self._weights = np.minimum(similarity.weights[self._term], np.log((held.shape[0] + 1) / self._counts))
        self._shared, self._each = overlap(self._held, self._left, self._right, self._weights)

    def _doubt(self, links: Array | slice, without: float = 0) -> Array:
        """Return how far each link falls short of the overlap of duplicates, less shared words of this weight."""
        shared, each = self._shared[links] - without, self._each[links] - without
        return np.clip(1 - shared / (np.maximum(each, LEAST_EVIDENCE) * self._similarity.duplicate_overlap), 0, 1)

    def doubt_of(self, pairs: Array) -> float:
        """Return the mean doubt of the links in this mask over the cluster's pairs."""
        return float(self._doubt(pairs[self._pairs]).mean())

    def candidates(self) -> Iterator[Candidate]:
        """Yield the terms that are rare elsewhere and that most members, or most doubtful links, have."""
        similarity = self._similarity
        members = self._cluster.records
        rare = self._counts * similarity.ordinary >= LIFT * similarity.counts_elsewhere[self._term] * members
        some = slice(None, None, 1 + len(self._pairs) // LINKS_SCREENED)
        doubtful = self._held[self._left[some]].multiply(self._held[self._right[some]]).T @ self._doubt(some)
        eligible = rare & (self._counts > 1)
        phrases: dict[tuple[int, bytes], list[int]] = {}
        for term in dict.fromkeys(
            [*top_indices(doubtful * eligible, TRIED), *top_indices(self._counts * eligible, TRIED)]
        ):
            holders = self._holders.indices[self._holders.indptr[term] : self._holders.indptr[term + 1]]
            field, is_word = self._terms.field[self._term[term]], self._terms.is_word[self._term[term]]
            if eligible[term] and not is_word:
                yield self._candidate([term], holders)
            elif eligible[term] and not self._is_one_value(field, holders):
                phrases.setdefault((field, holders.tobytes()), []).append(term)
        for (_, same_holders), terms in phrases.items():
            yield self._candidate(terms, np.frombuffer(same_holders, self._holders.indices.dtype))

    def _is_one_value(self, field: int, holders: Array) -> bool:
        values = self._terms.values[field][self._cluster.rows[holders]]
        return np.unique(values, return_counts=True)[1].max() >= MOSTLY * len(holders)

    def _candidate(self, terms: list[int], holders: Array) -> Candidate:
        """Build the candidate for a whole value, or for words with the same holders, such as a boilerplate phrase."""
        cluster = self._cluster
        similarity = self._similarity
        overall = self._term[terms]
        field, is_word = int(self._terms.field[overall[0]]), self._terms.is_word[overall[0]]
        first = int(cluster.rows[holders[0]])
        if is_word:
            chosen = set(self._terms.text.take(overall).to_pylist())
            written = words_of(pa.array([self._terms.text[self._terms.values[field][first]].as_py()]))[1].to_pylist()
            value = " ".join(word for word in dict.fromkeys(written) if word in chosen)
        else:
            value = self._terms.fields.column(field)[first].as_py()
            own = self._held.indices[self._held.indptr[holders[0]] : self._held.indptr[holders[0] + 1]]
            terms = own[self._terms.field[self._term[own]] == field]
        holds = np.zeros(len(cluster.names), bool)
        holds[holders] = True
        shared = np.flatnonzero(holds[self._left] & holds[self._right])
        doubt = self._doubt(shared, self._weights[terms].sum())
        resting = np.zeros(len(cluster.left), bool)
        resting[self._pairs[shared[doubt > 1 - ALIKE]]] = True
        pairs = partial(draw_pairs, cluster.rows[holders], PAIRS_JUDGED)
        return Candidate(
            field=self._terms.fields.column_names[field],
            value=value,
            kind=WORD if is_word else VALUE,
            holders=holds,
            resting=resting,
            inside=len(holders) / cluster.records,
            elsewhere=(int(similarity.counts_elsewhere[overall].min()), similarity.ordinary),
            doubt=float(doubt.mean()) if len(doubt) else None,
            dissimilarity=lambda: similarity.dissimilarity(*pairs(), without=-1 if is_word else field),
        )


def _rule_candidates(
    cluster: ClusterCopy, elsewhere: dict[str, int], similarity: RecordSimilarity | None
) -> Iterator[Candidate]:
    assert cluster.rule is not None
    codes = cluster.rule.indices.to_numpy()
    counts = np.bincount(codes[cluster.decided])
    for code in top_indices(counts, TRIED):
        if not counts[code] or not (name := cluster.rule.dictionary[code].as_py()):
            continue
        made = cluster.decided & (codes == code)
        holds = np.zeros(len(cluster.names), bool)
        holds[cluster.left[made]] = holds[cluster.right[made]] = True
        some = np.flatnonzero(made)[:: 1 + counts[code] // PAIRS_JUDGED]
        ends = cluster.rows[cluster.left[some]], cluster.rows[cluster.right[some]]
        dissimilarity = partial(similarity.dissimilarity, *ends) if similarity else lambda: None
        seen = elsewhere.get(name, 0), sum(elsewhere.values())
        yield Candidate(RULE, name, RULE, holds, made, float(counts[code] / counts.sum()), seen, None, dissimilarity)


def candidates_of(cluster: ClusterCopy) -> Iterator[Candidate]:
    """Yield the candidate values and words of a cluster, and then its rules. It must have a background."""
    assert cluster.background
    similarity = cluster.background.similarity
    if links := similarity and LinkTerms(cluster, similarity):
        yield from links.candidates()
    for rule in () if cluster.rule is None else _rule_candidates(cluster, cluster.background.rules, similarity):
        yield replace(rule, doubt=links.doubt_of(rule.resting)) if links else rule
