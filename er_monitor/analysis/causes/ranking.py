"""Decide which suspects are causes, and in what order.

A cause passes three tests. The cluster falls apart without the links that rest on it; it is not merely common;
and its holders are not one entity, which is judged by how they differ in their other fields.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np

from er_monitor.analysis.causes.findings import RULE, Cause
from er_monitor.analysis.causes.likeness import draw_pairs
from er_monitor.analysis.causes.suspects import LIFT, MOSTLY, PAIRS_JUDGED, Suspect, suspects_of
from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.analysis.repairs import WORTH_CUTTING, Repair
from er_monitor.errors import quoted
from er_monitor.model import Array

LISTED = 10
# Without a cause, at least this share of the pairs of members come apart.
HOLD = 0.25
# Records of a strangeness under the first look like one entity, and over the second like several.
MATES, STRANGERS = 0.25, 0.75
# One that scores under this share of the best is not listed.
BESIDE_THE_BEST = 0.25


@dataclass(frozen=True)
class Trial:
    """A suspect, and its cluster without it."""

    cluster: ClusterCopy
    suspect: Suspect

    @cached_property
    def repair(self) -> Repair:
        """Retracts the links that rest on it."""
        field, value = self.suspect.field, quoted(self.suspect.value)
        what = f"of the rule {value}" if self.suspect.kind == RULE else f"that rest on {value} in {field}"
        return Repair(self.cluster, "cut_cause", f"Cut the links {what}", self.suspect.resting)

    @cached_property
    def hold(self) -> float:
        """The share of the pairs of members that it keeps together. With no links, those that both have it."""
        if not self.cluster.decided.any():
            return self.suspect.inside**2
        if not self.suspect.resting.any():
            return 0
        sizes, count = self.repair.sizes, self.cluster.records
        return 1 - float(sizes @ (sizes - 1)) / (count * (count - 1))

    @cached_property
    def score(self) -> float:
        """More for holding more together, by more doubtful links, and for being rarer elsewhere."""
        doubt = self.suspect.doubt
        if doubt is None:  # the shape of the links must stand in: a cut between dense groups was a doubtful one
            doubt = max(self.repair.modularity, 0.1) if self.suspect.resting.any() else 1
        return self.hold * doubt * log(2 + self.suspect.lift)

    def is_cause(self) -> bool:
        """The three tests, the cheapest first."""
        if self.hold < HOLD:
            return False
        strangeness = self.suspect.strangeness()
        if strangeness is not None and strangeness < MATES:
            return False
        if not self.cluster.suspected:  # the detector saw nothing wrong, so the fields alone must make the case
            return not self.suspect.is_common and self._parts_are_strangers(strangeness)
        if self.suspect.kind == RULE:
            return not self.suspect.is_common or self._joins_groups(strangeness)
        return strangeness is not None or self._holders_are_many()

    def _strangeness(self, left: Array, right: Array) -> float:
        assert self.cluster.surroundings
        likeness, rows = self.cluster.surroundings.likeness, self.cluster.rows
        return (likeness.strangeness(rows[left], rows[right]) if likeness else None) or 0

    def _parts_are_strangers(self, holders: float | None) -> bool:
        """One odd record is no second entity: it may be a badly typed one."""
        sizes, parts = self.repair.sizes, self.repair.parts
        if holders is None or sizes[1:].sum() < 2:
            return False
        left, right = draw_pairs(np.flatnonzero(~self.cluster.is_label), PAIRS_JUDGED)
        apart = parts[left] != parts[right]
        return self._strangeness(left[apart], right[apart]) >= STRANGERS

    def _joins_groups(self, strangeness: float | None) -> bool:
        """A rule that is common elsewhere is still to blame here, if nearly all its links join strangers.

        With no fields, that means: its links lie between the parts, and the other links close cycles within them.
        """
        if strangeness is not None:
            return strangeness >= STRANGERS
        cluster, cut, parts = self.cluster, self.suspect.resting, self.repair.parts
        between = (parts[cluster.left[cut]] != parts[cluster.right[cut]]).mean()
        spare = (cluster.linked & ~cut).sum() - (len(parts) - len(self.repair.sizes))
        return between >= MOSTLY and spare >= len(self.repair.sizes) and self.repair.modularity >= WORTH_CUTTING

    def _holders_are_many(self) -> bool:
        """Where no other field can tell: too many for one entity, and seldom linked or with strangers around them."""
        cluster, holds = self.cluster, self.suspect.holders
        count, left, right = int(holds.sum()), cluster.left[cluster.decided], cluster.right[cluster.decided]
        if count < cluster.usual_limit:
            return False
        around = np.union1d(left[holds[right] & ~holds[left]], right[holds[left] & ~holds[right]])
        seldom = 0 < 4 * (holds[left] & holds[right]).sum() < count * (count - 1)
        return seldom or (
            2 * len(around) >= count and self._strangeness(*draw_pairs(around, PAIRS_JUDGED)) >= STRANGERS
        )

    def adds_nothing_to(self, better: "Trial") -> bool:
        """Whether its links are mostly those of a better cause, and it is in that field too or may just be common."""
        own = self.suspect
        mine, theirs = (
            (own.resting, better.suspect.resting) if own.resting.any() else (own.holders, better.suspect.holders)
        )
        return (mine & theirs).sum() >= MOSTLY * mine.sum() and (own.field == better.suspect.field or own.lift < LIFT)

    def cause(self) -> Cause:
        """As it is reported."""
        suspect, (found, among), linked = self.suspect, self.suspect.elsewhere, self.suspect.resting.any()
        return Cause(
            field=suspect.field,
            value=suspect.value,
            kind=suspect.kind,
            records=int(suspect.holders.sum()),
            share_inside=suspect.inside,
            share_elsewhere=found / among if among else None,
            links=int(suspect.resting.sum()),
            parts=len(self.repair.sizes) if linked else None,
            sizes=self.repair.sizes[:20].tolist() if linked else [],
        )


def find_causes(cluster: ClusterCopy) -> list[tuple[float, Trial]]:
    """The causes of one cluster with their scores, best first. One that a user has acknowledged has none."""
    if cluster.records < 2 or (cluster.alert and not cluster.alert.firing):
        return []
    causes = [trial for suspect in suspects_of(cluster) if (trial := Trial(cluster, suspect)).is_cause()]
    values = [trial for trial in causes if trial.suspect.kind != RULE]

    def score(trial: Trial) -> float:
        """A rule that only did the linking for a value comes after that value."""
        made = trial.suspect.resting
        behind = (each.score for each in values if (made & each.suspect.resting).sum() >= MOSTLY * made.sum())
        return min(trial.score, max(behind, default=np.inf)) if trial.suspect.kind == RULE else trial.score

    kept: list[tuple[float, Trial]] = []
    for merit, trial in sorted(((score(trial), trial) for trial in causes), key=lambda each: -each[0]):
        if not kept or (merit >= BESIDE_THE_BEST * kept[0][0] and not any(trial.adds_nothing_to(k) for _, k in kept)):
            kept.append((merit, trial))
    return kept[:LISTED]
