"""Decide which candidates are causes of a cluster, and rank them.

A cause passes three tests. The cluster falls apart without the links that rest on it. It is rare elsewhere. And the
records that have it (its *holders*) are not one entity, judging by their other fields.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np

from er_monitor.analysis.causes.candidates import LIFT, MOSTLY, PAIRS_JUDGED, Candidate, candidates_of
from er_monitor.analysis.causes.record_similarity import draw_pairs
from er_monitor.analysis.causes.results import RULE, Cause
from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.analysis.explanation.repairs import Repair
from er_monitor.errors import quoted
from er_monitor.model import Array

LISTED = 10
# Cutting the links that rest on a cause must separate at least this share of the pairs of members.
MIN_HOLD = 0.25
# Records with a dissimilarity under the first look like one entity, and over the second like several.
ONE_ENTITY, SEVERAL_ENTITIES = 0.25, 0.75
# A cause that scores under this share of the best score is not listed.
MIN_SHARE_OF_BEST = 0.25


@dataclass(frozen=True)
class CauseTest:
    """Tests and scores one candidate cause of a cluster."""

    cluster: ClusterCopy
    candidate: Candidate

    @cached_property
    def repair(self) -> Repair:
        """The repair that retracts the links that rest on the candidate."""
        field = self.candidate.field
        value = quoted(self.candidate.value)
        what = f"of the rule {value}" if self.candidate.kind == RULE else f"that rest on {value} in {field}"
        return Repair(self.cluster, "cut_cause", f"Cut the links {what}", self.candidate.resting)

    @cached_property
    def hold(self) -> float:
        """The share of member pairs that the repair separates. With no links, the share in which both are holders."""
        if not self.cluster.decided.any():
            return self.candidate.inside**2
        if not self.candidate.resting.any():
            return 0
        sizes = self.repair.sizes
        count = self.cluster.records
        return 1 - float(sizes @ (sizes - 1)) / (count * (count - 1))

    @cached_property
    def score(self) -> float:
        """Higher if the candidate holds more together, by more doubtful links, and is rarer elsewhere."""
        doubt = 1 if self.candidate.doubt is None else self.candidate.doubt
        return self.hold * doubt * log(2 + self.candidate.lift)

    def is_cause(self) -> bool:
        """Whether the candidate passes the tests. Values that are common elsewhere never become candidates."""
        if self.hold < MIN_HOLD:
            return False
        dissimilarity = self.candidate.dissimilarity()
        if not self.cluster.suspected:  # no rule flags the cluster, so the fields alone must show a fault
            return self._parts_are_unrelated(dissimilarity)
        if self.candidate.kind == RULE and self.candidate.is_common:
            return self._joins_groups() if dissimilarity is None else dissimilarity >= SEVERAL_ENTITIES
        if dissimilarity is None:
            return self.candidate.kind == RULE or self._seldom_linked() or self._neighbours_are_unrelated()
        return dissimilarity >= ONE_ENTITY

    def _are_unrelated(self, left: Array, right: Array) -> bool:
        assert self.cluster.background
        similarity = self.cluster.background.similarity
        rows = self.cluster.rows
        return similarity is not None and (similarity.dissimilarity(rows[left], rows[right]) or 0) >= SEVERAL_ENTITIES

    def _parts_are_unrelated(self, holders: float | None) -> bool:
        """Whether the holders, and the repair's parts, look like several entities.

        A single odd record does not count as a second entity, as it may just be badly typed.
        """
        sizes, parts = self.repair.sizes, self.repair.parts
        if holders is None or holders < (ONE_ENTITY + SEVERAL_ENTITIES) / 2 or sizes[1:].sum() < 2:
            return False
        left, right = draw_pairs(np.flatnonzero(~self.cluster.is_label), PAIRS_JUDGED)
        apart = parts[left] != parts[right]
        return self._are_unrelated(left[apart], right[apart])

    def _joins_groups(self) -> bool:
        """Whether the parts are dense groups: the links that are left close at least one cycle for each part."""
        parts = len(self.repair.sizes)
        spanning_links = len(self.cluster.names) - parts
        return (self.cluster.linked & ~self.candidate.resting).sum() - spanning_links >= parts

    def _seldom_linked(self) -> bool:
        """Whether under half of the pairs of its holders are links. A table of clusters cannot show that."""
        cluster = self.cluster
        holds = self.candidate.holders
        count = int(holds.sum())
        return 0 < (cluster.decided & holds[cluster.left] & holds[cluster.right]).sum() < count * (count - 1) / 4

    def _neighbours_are_unrelated(self) -> bool:
        """Whether many other members are linked to the holders, and are unlike each other."""
        cluster = self.cluster
        holds = self.candidate.holders
        left, right = cluster.left[cluster.decided], cluster.right[cluster.decided]
        around = np.union1d(left[holds[right] & ~holds[left]], right[holds[left] & ~holds[right]])
        return 2 * len(around) >= holds.sum() and self._are_unrelated(*draw_pairs(around, PAIRS_JUDGED))

    def adds_nothing_to(self, better: "CauseTest") -> bool:
        """Whether this repeats a better cause in its field, or the run is too small to show it is rare."""
        own, other = self.candidate, better.candidate
        if own.kind != RULE and own.lift < LIFT:
            return True
        mine, theirs = (own.resting, other.resting) if own.resting.any() else (own.holders, other.holders)
        return own.field == other.field and (mine & theirs).sum() >= MOSTLY * mine.sum()

    def cause(self) -> Cause:
        """Return the result that users see."""
        candidate = self.candidate
        found, among = candidate.elsewhere
        linked = candidate.resting.any()
        return Cause(
            field=candidate.field,
            value=candidate.value,
            kind=candidate.kind,
            records=int(candidate.holders.sum()),
            share_inside=candidate.inside,
            share_elsewhere=found / among if among else None,
            links=int(candidate.resting.sum()),
            parts=len(self.repair.sizes) if linked else None,
            sizes=self.repair.sizes[:20].tolist() if linked else [],
        )


def find_causes(cluster: ClusterCopy) -> list[tuple[float, CauseTest]]:
    """Return the causes of one cluster with their scores, best first. An acknowledged cluster has none."""
    if cluster.records < 2 or (cluster.alert and not cluster.alert.firing):
        return []
    assessed = (CauseTest(cluster, candidate) for candidate in candidates_of(cluster))
    causes = [each for each in assessed if each.is_cause()]
    scored = sorted(((_ranked_score(each, causes), each) for each in causes), key=lambda pair: -pair[0])
    kept = scored[:1]
    for score, each in scored[1:]:
        if score >= MIN_SHARE_OF_BEST * kept[0][0] and not any(each.adds_nothing_to(better) for _, better in kept):
            kept.append((score, each))
    return kept[:LISTED]


def _ranked_score(cause: CauseTest, causes: list[CauseTest]) -> float:
    """Return a cause's score. That of a rule is capped at that of any value on which most of its links rest."""
    if cause.candidate.kind != RULE:
        return cause.score
    made = cause.candidate.resting
    values = (each for each in causes if each.candidate.kind != RULE)
    behind = (each.score for each in values if (made & each.candidate.resting).sum() >= MOSTLY * made.sum())
    return min(cause.score, max(behind, default=np.inf))
