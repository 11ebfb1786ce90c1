"""The values, words and rules that might hold a cluster together, each with the links that rest on it.

A link *rests on* a value if both its ends have that value and are otherwise less alike than mates are. So a link
between two true duplicates that happen to share a placeholder does not rest on it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from er_monitor.analysis.arrays import largest
from er_monitor.analysis.causes.cause_results import RULE, VALUE, WORD
from er_monitor.analysis.causes.resemblance import LEAST_EVIDENCE, Likeness, draw_pairs, overlap
from er_monitor.analysis.causes.terms import words_of
from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.model import Array

# Unless it is this many times as common inside the cluster as elsewhere, a value is merely common.
LIFT = 5
# A link stands by itself if its ends have this much of the overlap that mates have.
ALIKE = 0.75
# A word gives way to a whole value that this share of its holders have.
MOSTLY = 0.8

# These bound the work.
TRIED = 30
PAIRS_JUDGED = 300
LINKS_SCREENED = 50_000


@dataclass(frozen=True)
class Suspect:
    """Something that some of a cluster's links have in common. Masks are over its members and its pairs."""

    field: str
    value: str
    kind: str
    holders: Array
    resting: Array
    inside: float
    elsewhere: tuple[int, int]  # so many of so many
    doubt: float | None  # how far its links fall short of mates' overlap, from 0 to 1; None with no fields
    strangeness: Callable[[], float | None]  # of its holders: 0 if they look like one entity

    @property
    def is_common(self) -> bool:
        """Whether it is about as common elsewhere."""
        return self.inside * self.elsewhere[1] < LIFT * self.elsewhere[0]

    @property
    def lift(self) -> float:
        """How many times as common it is inside, reckoning with one more holder elsewhere than was found."""
        return self.inside * (self.elsewhere[1] + 1) / (self.elsewhere[0] + 1)


class Links:
    """The decided links of a cluster, and the terms at their ends."""

    def __init__(self, cluster: ClusterCopy, likeness: Likeness) -> None:
        self._cluster, self._likeness, self._terms = cluster, likeness, likeness.terms
        self._pairs = np.flatnonzero(cluster.decided)
        self._left, self._right = cluster.left[self._pairs], cluster.right[self._pairs]
        held = likeness.terms.held[cluster.rows]
        # Only the cluster's own terms are kept, and numbered anew.
        self._term, columns, self._counts = np.unique(held.indices, return_inverse=True, return_counts=True)
        self._held = sparse.csr_array((held.data, columns, held.indptr), (held.shape[0], len(self._term)))
        self._holders = self._held.tocsc()
        # What most members have says little of any two, however rare it is in the run.
        self._weights = np.minimum(likeness.weights[self._term], np.log((held.shape[0] + 1) / self._counts))
        self._shared, self._each = overlap(self._held, self._left, self._right, self._weights)

    def _doubt(self, links: Array | slice, without: float = 0) -> Array:
        """How far each link falls short of mates' overlap, once shared words of this weight are set aside."""
        shared, each = self._shared[links] - without, self._each[links] - without
        return np.clip(1 - shared / (np.maximum(each, LEAST_EVIDENCE) * self._likeness.mates_overlap), 0, 1)

    def doubt_of(self, pairs: Array) -> float:
        """The mean doubt of the links in this mask."""
        return float(self._doubt(pairs[self._pairs]).mean())

    def suspects(self) -> Iterator[Suspect]:
        """Of the terms that are not merely common: those that most members have, and most doubtful links."""
        likeness, members = self._likeness, self._cluster.records
        rare = self._counts * likeness.ordinary >= LIFT * likeness.held_elsewhere[self._term] * members
        some = slice(None, None, 1 + len(self._pairs) // LINKS_SCREENED)
        doubtful = self._held[self._left[some]].multiply(self._held[self._right[some]]).T @ self._doubt(some)
        eligible = rare & (self._counts > 1)
        phrases: dict[tuple[int, bytes], list[int]] = {}
        for term in dict.fromkeys([*largest(doubtful * eligible, TRIED), *largest(self._counts * eligible, TRIED)]):
            holders = self._holders.indices[self._holders.indptr[term] : self._holders.indptr[term + 1]]
            field, is_word = self._terms.field[self._term[term]], self._terms.is_word[self._term[term]]
            if eligible[term] and not is_word:
                yield self._suspect([term], holders)
            elif eligible[term] and not self._is_one_value(field, holders):
                phrases.setdefault((field, holders.tobytes()), []).append(term)
        for (_, same_holders), terms in phrases.items():
            yield self._suspect(terms, np.frombuffer(same_holders, self._holders.indices.dtype))

    def _is_one_value(self, field: int, holders: Array) -> bool:
        values = self._terms.values[field][self._cluster.rows[holders]]
        return np.unique(values, return_counts=True)[1].max() >= MOSTLY * len(holders)

    def _suspect(self, terms: list[int], holders: Array) -> Suspect:
        """A whole value; or words that the very same members have, as those of a boilerplate phrase do."""
        cluster, likeness, overall = self._cluster, self._likeness, self._term[terms]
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
        doubt, resting = self._doubt(shared, self._weights[terms].sum()), np.zeros(len(cluster.left), bool)
        resting[self._pairs[shared[doubt > 1 - ALIKE]]] = True
        pairs = partial(draw_pairs, cluster.rows[holders], PAIRS_JUDGED)
        return Suspect(
            field=self._terms.fields.column_names[field],
            value=value,
            kind=WORD if is_word else VALUE,
            holders=holds,
            resting=resting,
            inside=len(holders) / cluster.records,
            elsewhere=(int(likeness.held_elsewhere[overall].min()), likeness.ordinary),
            doubt=float(doubt.mean()) if len(doubt) else None,
            strangeness=lambda: likeness.strangeness(*pairs(), without=-1 if is_word else field),
        )


def _rules(cluster: ClusterCopy, elsewhere: dict[str, int], likeness: Likeness | None) -> Iterator[Suspect]:
    assert cluster.rule is not None
    codes = cluster.rule.indices.to_numpy()
    counts = np.bincount(codes[cluster.decided])
    for code in largest(counts, TRIED):
        if not counts[code] or not (name := cluster.rule.dictionary[code].as_py()):
            continue
        made, holds = cluster.decided & (codes == code), np.zeros(len(cluster.names), bool)
        holds[cluster.left[made]] = holds[cluster.right[made]] = True
        some = np.flatnonzero(made)[:: 1 + counts[code] // PAIRS_JUDGED]
        ends = cluster.rows[cluster.left[some]], cluster.rows[cluster.right[some]]
        strangeness = partial(likeness.strangeness, *ends) if likeness else lambda: None
        seen = elsewhere.get(name, 0), sum(elsewhere.values())
        yield Suspect(RULE, name, RULE, holds, made, float(counts[code] / counts.sum()), seen, None, strangeness)


def suspects_of(cluster: ClusterCopy) -> Iterator[Suspect]:
    """Values and words first, and then rules."""
    assert cluster.surroundings
    likeness = cluster.surroundings.likeness
    if links := likeness and Links(cluster, likeness):
        yield from links.suspects()
    for rule in () if cluster.rule is None else _rules(cluster, cluster.surroundings.rules, likeness):
        yield replace(rule, doubt=links.doubt_of(rule.resting)) if links else rule
