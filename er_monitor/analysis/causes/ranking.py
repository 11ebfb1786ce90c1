"""Decide which suspects are causes, and in what order.

A cause passes three tests. The cluster falls apart without the links that rest on it; it is not merely common;
and its holders are not one entity, which is judged by how they differ in their other fields.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np

from er_monitor.analysis.causes.cause_results import RULE, Cause
from er_monitor.analysis.causes.resemblance import Likeness, draw_pairs
from er_monitor.analysis.causes.suspects import LIFT, MOSTLY, PAIRS_JUDGED, Suspect, suspects_of
from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.analysis.repair_search import WORTH_CUTTING
from er_monitor.analysis.repairs import Repair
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
        """Whether it passes the tests. A value that is merely common is no suspect at all."""
        if self.hold < HOLD:
            return False
        suspect, strangeness = self.suspect, self.suspect.strangeness()
        if not self.cluster.suspected:  # the detector saw nothing wrong, so the fields alone must make the case
            return not suspect.is_common and self._parts_are_strangers(strangeness)
        if suspect.kind == RULE:
            several = strangeness is None or strangeness >= MATES
            return self._joins_groups(strangeness) if suspect.is_common else several
        if strangeness is None:
            return self._too_many and (self._seldom_linked() or self._among_strangers())
        # Where mates differ much, as the listings of one product do, differing no more than they is no defence.
        noise = self._likeness.noise if self._likeness else 0
        differ = noise + strangeness * (1 - noise) >= MATES
        return strangeness >= MATES or (differ and self._too_many and self._seldom_linked())

    @property
    def _likeness(self) -> Likeness | None:
        return self.cluster.surroundings.likeness if self.cluster.surroundings else None

    def _are_strangers(self, left: Array, right: Array) -> bool:
        rows = self.cluster.rows
        return self._likeness is not None and (self._likeness.strangeness(rows[left], rows[right]) or 0) >= STRANGERS

    def _parts_are_strangers(self, holders: float | None) -> bool:
        """One odd record is no second entity: it may be a badly typed one."""
        sizes, parts = self.repair.sizes, self.repair.parts
        if holders is None or holders < (MATES + STRANGERS) / 2 or sizes[1:].sum() < 2:
            return False
        left, right = draw_pairs(np.flatnonzero(~self.cluster.is_label), PAIRS_JUDGED)
        apart = parts[left] != parts[right]
        return self._are_strangers(left[apart], right[apart])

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

    @property
    def _too_many(self) -> bool:
        """Whether it has more holders than an entity of this run has records."""
        return bool(self.suspect.holders.sum() >= self.cluster.usual_limit)

    def _seldom_linked(self) -> bool:
        """Whether under half of the pairs of its holders are links. A table of clusters cannot show that."""
        cluster, holds, count = self.cluster, self.suspect.holders, int(self.suspect.holders.sum())
        return 0 < (cluster.decided & holds[cluster.left] & holds[cluster.right]).sum() < count * (count - 1) / 4

    def _among_strangers(self) -> bool:
        """Whether many other members are linked to its holders, and are strangers to each other."""
        cluster, holds = self.cluster, self.suspect.holders
        left, right = cluster.left[cluster.decided], cluster.right[cluster.decided]
        around = np.union1d(left[holds[right] & ~holds[left]], right[holds[left] & ~holds[right]])
        return 2 * len(around) >= holds.sum() and self._are_strangers(*draw_pairs(around, PAIRS_JUDGED))

    def adds_nothing_to(self, better: "Trial") -> bool:
        """Whether it may be merely common, for all that the run shows; or repeats a better cause in its field."""
        own, other = self.suspect, better.suspect
        if own.kind != RULE and own.lift < LIFT:
            return True
        mine, theirs = (own.resting, other.resting) if own.resting.any() else (own.holders, other.holders)
        return own.field == other.field and (mine & theirs).sum() >= MOSTLY * mine.sum()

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
