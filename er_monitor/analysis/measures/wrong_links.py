"""Lists of false links and missed links, worst first, for error analysis."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.measures.decision_accuracy import PAIRS_AT_ONCE, is_counted
from er_monitor.analysis.measures.true_pairs import pairs_within
from er_monitor.core.gold_judge import PairJudge, pair_keys
from er_monitor.core.view import View
from er_monitor.model import Array, Gold, PairGold

MOST_LISTED = 100_000

_PAIR = np.dtype([("left", "i4"), ("right", "i4"), ("score", "f8"), ("since", "i8")])  # as in `Pairs`
_NO_PAIRS = np.zeros(0, _PAIR)
_ENDS = ("left", "right")


class WrongLink(NamedTuple):
    """One row of the list of false links or of missed links."""

    left: str
    right: str
    score: float | None
    position: int | None  # the position of the pair's latest decision
    cluster_size: int  # the larger of the two, if the records are in different clusters
    decision: str  # "accepted", "rejected" or "none"
    same_cluster: bool
    left_entity: str | None
    right_entity: str | None


@dataclass(frozen=True)
class LinkList:
    """The worst pairs of one kind, and the total number of such pairs."""

    rows: list[WrongLink]
    total: int


@dataclass(frozen=True)
class WrongLinks:
    """The lists of false links and of missed links."""

    false: LinkList
    missed: LinkList


def wrong_links(view: View, answers: PairGold | None = None, most: int = MOST_LISTED) -> WrongLinks | None:
    """List the pairs that the gold and the answers show to be wrong.

    False links are the links between different entities, highest score first, then non-matches that share a
    cluster with no link. Missed links are the true pairs with no link: those in two clusters first, by rising
    score with unscored ones last. Ties go to the larger cluster.

    Args:
        view: The engine, with its gold if it has one.
        answers: Further labelled pairs. An answer overrules the gold on its pair.
        most: The longest that either list may be.

    Returns:
        Both lists, or None if there is neither gold nor answers.
    """
    if view.judge is None and answers is None:
        return None
    labels = _PairLabels(view, answers)
    label_of = _cluster_labels(view)
    named = np.concatenate([labels.listed(), _false_assignments(view, label_of, labels)])
    named = named[np.unique(_keys(named), return_index=True)[1]]
    decided = _relevant_decisions(view, labels, named)
    pairs = np.concatenate([decided, _without(named, decided)])
    truth = labels.judge(pairs)

    false = pairs[(truth < 0) & _together(view, pairs)]
    false_order = false["since"] <= 0, -false["score"]

    missed = pairs[(truth > 0) & (pairs["since"] <= 0) & (label_of[pairs["left"]] != label_of[pairs["right"]])]
    unscored, unscored_count = _other_true_pairs(view, label_of, pairs, most)
    missed_count = len(missed) + unscored_count
    missed = np.concatenate([missed, unscored])
    missed_order = _together(view, missed), missed["score"]
    return WrongLinks(
        false=LinkList(_first_rows(view, false, false_order, most), len(false)),
        missed=LinkList(_first_rows(view, missed, missed_order, most), missed_count),
    )


class _PairLabels:
    """Labels pairs as true or false, from the answers and the gold together."""

    def __init__(self, view: View, answers: PairGold | None) -> None:
        self._view = view
        self._answers = None
        if answers is not None:
            left, right = view.find(answers.left), view.find(answers.right)
            known = (left >= 0) & (right >= 0) & (left != right)
            on_known = PairGold(answers.left.filter(known), answers.right.filter(known), answers.match[known])
            self._answers = PairJudge(on_known, left[known], right[known])

    def judge(self, pairs: Array) -> Array:
        """Return a positive number for each true pair, a negative one for each false pair, and 0 if unknown."""
        truth = np.zeros(len(pairs))
        for judge in filter(None, (self._view.judge, self._answers)):
            labels = judge(pairs["left"], pairs["right"])
            truth = np.where(labels == 0, truth, labels)
        return truth

    def listed(self) -> Array:
        """Return the pairs that the answers or a gold of pairs list explicitly."""
        judges = [judge for judge in (self._view.judge, self._answers) if isinstance(judge, PairJudge)]
        pairs = np.concatenate([_NO_PAIRS, *(_pairs(judge.left, judge.right) for judge in judges)])
        return pairs[is_counted(self._view, pairs["left"]) & is_counted(self._view, pairs["right"])]


def _pairs(left: Array, right: Array, score: Array | float = np.nan, since: Array | int = 0) -> Array:
    pairs = np.empty(len(left), _PAIR)
    pairs["left"], pairs["right"], pairs["score"], pairs["since"] = left, right, score, since
    return pairs


def _keys(pairs: Array) -> Array:
    return pair_keys(pairs["left"], pairs["right"])


def _without(pairs: Array, others: Array) -> Array:
    return pairs[~np.isin(_keys(pairs), _keys(others))]


def _together(view: View, pairs: Array) -> Array:
    return view.cluster_of(pairs["left"]) == view.cluster_of(pairs["right"])


def _cluster_labels(view: View) -> Array:
    """Return each record's assigned cluster label, or its own number if it has none."""
    pairs = view.pairs()
    label_of = np.arange(len(view.clusters().size))
    assigned = (pairs.since > 0) & view.is_label(pairs.right)
    label_of[pairs.left[assigned]] = pairs.right[assigned]
    return label_of


def _false_assignments(view: View, label_of: Array, labels: _PairLabels) -> Array:
    """Return false pairs for cluster assignments, which name no pairs themselves.

    Each record is paired with a record of the main entity under its label, and the pair is kept if it is false.
    """
    holders = np.flatnonzero(label_of != np.arange(len(label_of)))
    label, entity = label_of[holders], view.entity_of(holders)
    _, cell, shared = np.unique(label << 32 | entity + 1, return_inverse=True, return_counts=True)
    main_first = np.lexsort((-shared[cell] * (entity >= 0), label))
    main = holders[main_first[np.searchsorted(label[main_first], label)]]
    pairs = _pairs(main, holders)[main != holders]
    return pairs[labels.judge(pairs) < 0]


def _relevant_decisions(view: View, labels: _PairLabels, named: Array) -> Array:
    """Return the standing decisions on true pairs and on the `named` pairs, and the false links."""
    table = view.pairs()
    keys = pa.array(_keys(named))
    found = [_NO_PAIRS]
    for start in range(0, len(table.left), PAIRS_AT_ONCE):
        pairs = _pairs(*(column[start : start + PAIRS_AT_ONCE] for column in table))
        truth = labels.judge(pairs)
        is_relevant = (truth > 0) | (truth < 0) & (pairs["since"] > 0)
        if len(keys):
            is_relevant |= np.asarray(pc.is_in(_keys(pairs), keys))
        pairs = pairs.compress(is_relevant & (pairs["since"] != 0))
        found.append(pairs.compress(~view.is_label(pairs["right"])))
    return np.concatenate(found)


def _other_true_pairs(view: View, label_of: Array, known: Array, most: int) -> tuple[Array, int]:
    """Return the worst true pairs that are not in `known` and share no cluster label, and their total."""
    one, other = known["left"], known["right"]
    entity = view.entity_of(one)
    known = known[(entity >= 0) & (entity == view.entity_of(other)) & (label_of[one] != label_of[other])]
    records = view.gold_records[is_counted(view, view.gold_records)]
    cluster = view.cluster_of(records)
    left, right, count = pairs_within(
        view.entity_of(records), cluster, label_of[records], view.clusters().size[cluster], most + len(known)
    )
    return _without(_pairs(records[left], records[right]), known)[:most], count - len(known)


def _first_rows(view: View, pairs: Array, order: tuple[Array, Array], most: int) -> list[WrongLink]:
    """Return the first `most` pairs as rows, sorted by the keys in `order` (NaN last), then largest cluster first."""
    size = np.maximum(*(view.clusters().size[view.cluster_of(pairs[end])] for end in _ENDS)).clip(1)
    first = np.lexsort((np.abs(pairs["since"]), -size, *order[::-1]))[:most]
    pairs = pairs[first]
    since = pairs["since"]
    columns = (
        *(view.names(pairs[end]) for end in _ENDS),
        pa.array(pairs["score"], from_pandas=True),
        pa.array(np.abs(since), mask=since == 0),
        pa.array(size[first]),
        pa.array(["rejected", "none", "accepted"]).take(np.sign(since) + 1),
        pa.array(_together(view, pairs)),
        *(_entity_names(view, pairs[end]) for end in _ENDS),
    )
    return [WrongLink(*row) for row in zip(*(column.to_pylist() for column in columns), strict=True)]


def _entity_names(view: View, records: Array) -> pa.Array:
    if not isinstance(view.gold, Gold):
        return pa.nulls(len(records))
    entity = view.entity_of(records)
    return view.gold.names.take(pa.array(entity, mask=entity < 0))
