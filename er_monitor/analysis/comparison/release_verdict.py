"""The release verdict on two runs (`worse`, `better`, `same` or `unknown`) and its reasons.

Labels and black holes are assessed apart and then combined. docs/detection-methods.md gives the rules.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from er_monitor.analysis.comparison.black_hole_changes import BlackHoleChanges
from er_monitor.analysis.comparison.cluster_ids import IdChanges
from er_monitor.analysis.comparison.merges import MergeChanges
from er_monitor.analysis.comparison.metric_changes import PAIRS_RIGHT, AccuracyChanges, MetricChange
from er_monitor.analysis.questions.change_estimates import ChangeEstimates

WORSE, BETTER, SAME, UNKNOWN = "worse", "better", "same", "unknown"

# The measures that decide the release verdict. Each weighs a lost match and a false merge alike.
DECIDING_MEASURES = ("pair_f1", "bcubed_f1", PAIRS_RIGHT)

# The release verdict is `same` only if the labels rule out a loss of this much. Otherwise it is `unknown`.
LARGE_LOSS = 0.05

MEASURE_WORDS = {
    "pair_precision": "pairwise precision",
    "pair_recall": "pairwise recall",
    "pair_f1": "pairwise F1",
    "bcubed_precision": "B-cubed precision",
    "bcubed_recall": "B-cubed recall",
    "bcubed_f1": "B-cubed F1",
    PAIRS_RIGHT: "the share of labelled pairs that are right",
}


class Assessment(NamedTuple):
    """The release verdict that one kind of evidence supports, with its reasons."""

    verdict: str
    reasons: tuple[str, ...]
    weight: float = 0.0  # how far F1 moved. Infinite where the evidence covers all records, black holes included


NO_LABELS = Assessment(UNKNOWN, ("the clusters changed, and no gold or answers show whether for better or worse",))


class Evidence(NamedTuple):
    """All that the release verdict and the gates rest on.

    Attributes:
        changed: Whether the runs differ in their records or their clusters.
        labels: The assessment of the strongest labels.
        measures: The change in each accuracy measure that the labels give.
    """

    changed: bool
    labels: Assessment
    measures: Mapping[str, MetricChange]
    holes: BlackHoleChanges
    merges: MergeChanges
    ids: IdChanges | None


def describe_lost_merges(merges: MergeChanges) -> str:
    """State the share of the merges that were lost, as a clause."""
    return f"{merges.lost or 0:.1%} of BEFORE's merges were lost"


def describe_change(name: str, moved: MetricChange) -> str:
    """State the change in a measure, as a clause."""
    way = "fell" if (moved.change or 0) < 0 else "rose"
    if moved.before is None or moved.after is None:
        return f"{MEASURE_WORDS[name]} {way} by {abs(moved.change or 0):.3f}"
    return f"{MEASURE_WORDS[name]} {way} from {moved.before:.3f} to {moved.after:.3f}"


def assess_accuracy(changes: AccuracyChanges | None) -> Assessment:
    """Assess changes in accuracy. `worse` or `better` needs one significant change, in the direction of their mean."""
    measures = changes.measures if changes else {}
    moved = {name: each for name, each in measures.items() if name in DECIDING_MEASURES and each.change is not None}
    if not changes or not changes.bears or not moved:
        return NO_LABELS
    net = sum(each.change or 0 for each in moved.values()) / len(moved)
    losses = tuple(describe_change(name, each) for name, each in moved.items() if each.significant_loss)
    gains = tuple(describe_change(name, each) for name, each in moved.items() if each.significant_gain)
    if ahead := losses if net < 0 else gains:
        behind = tuple(f"though {reason}" for reason in (gains if net < 0 else losses))
        weight = math.inf if changes.for_all_records else abs(net)
        return Assessment(WORSE if net < 0 else BETTER, ahead + behind, weight)
    if (worst := min(each.low or 0 for each in moved.values())) < -LARGE_LOSS:
        return Assessment(UNKNOWN, (f"too few labels cover the change to rule out a loss in accuracy of {-worst:.2f}",))
    return Assessment(SAME, ("the clusters changed, but accuracy moved by no more than its margin of error",))


def assess_answers(audited: ChangeEstimates | None) -> Assessment:
    """Assess the answers to a sheet about the change. It samples all changed pairs, so it holds for all records."""
    if not audited or not (good := audited.good_changes):
        return NO_LABELS
    found = f"{good.low:.0%} to {good.high:.0%} of the changed pairs are now right, from {audited.answered:,} answers"
    return Assessment(audited.verdict, (found,), math.inf if audited.verdict in (WORSE, BETTER) else 0)


def changes_by_answers(audited: ChangeEstimates | None) -> dict[str, MetricChange]:
    """Return the measures that answers let a gate check: pairwise precision, but not recall."""
    if not audited or not (moved := audited.pair_precision_change):
        return {}
    return {"pair_precision": MetricChange(None, None, moved.value, moved.low, moved.high)}


def describe_holes(count: int, kind: str) -> str:
    """State how many black holes are of a kind, such as "new", as a clause."""
    return f"{count:,} black hole{' is' if count == 1 else 's are'} {kind}"


def assess_black_holes(holes: BlackHoleChanges) -> Assessment:
    """Assess black holes by the pairs that new ones joined, against the pairs parted within old ones."""
    new = [describe_holes(len(holes.new), "new")] if holes.new else []
    mended = [describe_holes(len(holes.mended), "mended")] if holes.mended else []
    if holes.new and holes.pairs_joined > holes.pairs_parted:
        return Assessment(WORSE, (*new, *(f"though {each}" for each in mended)), holes.f1_effect)
    if holes.new or holes.mended:
        smaller = mended or ["the old black holes shrank"]
        return Assessment(BETTER, (*smaller, *(f"though {each}" for each in new)), holes.f1_effect)
    return Assessment(SAME, ())


def strongest(*options: Assessment) -> Assessment:
    """Choose among the assessments of several sets of labels: one for all records first, and `worse` on a tie."""
    order = (UNKNOWN, SAME, BETTER, WORSE)
    return max(options, key=lambda each: (each.weight == math.inf, order.index(each.verdict), each is not NO_LABELS))


def combine(labels: Assessment, holes: Assessment) -> Assessment:
    """Combine the assessments of labels and of black holes. Where they disagree, the greater weight decides.

    Mended black holes alone do not make a run `better`, as true matches may have been lost with them.
    """
    if holes.verdict == SAME or (labels.verdict, holes.verdict) == (UNKNOWN, BETTER):
        return labels
    if labels.verdict in (SAME, UNKNOWN):
        return holes
    if labels.verdict == holes.verdict:
        reasons = sorted(labels.reasons + holes.reasons, key=lambda reason: reason.startswith("though"))
        return labels._replace(reasons=tuple(reasons))
    heavier, lighter = (labels, holes) if labels.weight > holes.weight else (holes, labels)
    return heavier._replace(reasons=(*heavier.reasons, f"though {lighter.reasons[0]}"))
