"""The outcome at every threshold, from one pass down the sorted scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.labelled import LabelledPairs
from er_monitor.analysis.summary import Summary, summarise
from er_monitor.core.judge import PairJudge
from er_monitor.core.ladder import Ladder
from er_monitor.core.snapshot import Accuracy, Histogram, ratio, with_f1
from er_monitor.core.view import View
from er_monitor.errors import InputError, UsageError
from er_monitor.model import Array

DEFAULT_THRESHOLDS = 100
MOST_THRESHOLDS = 10_000


@dataclass(frozen=True)
class DecisionAccuracy:
    """How right the decisions are, pair by pair, with no closure."""

    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class Outcome:
    """What a replay at one threshold would give."""

    threshold: float
    links: int
    records: int
    clusters: int
    largest_cluster: int
    ec: Histogram
    ec_is_lower_bound: bool
    ed: Histogram
    observed: Accuracy | None
    estimated: Mapping[str, Interval] | None
    pair_gold: LabelledPairs | None
    decision_accuracy: DecisionAccuracy | None
    black_holes: int
    closure_f1: float | None


@dataclass(frozen=True)
class Sweep:
    """The outcomes by rising threshold, and the best of them."""

    thresholds: list[Outcome]
    recommended: float | None
    recommended_by: str | None
    black_holes_from: float | None


def _shortened(score: float) -> float:
    """Four digits, counted after the leading nines of a probability near 1."""
    return round(1 - float(f"{1 - score:.3g}"), 15) if 0.9 < score < 1 else float(f"{score:.4g}")


def _default_thresholds(falling: Array) -> list[float]:
    """Every distinct score if there are few. Else even steps, and as many again where the scores crowd."""
    distinct = np.unique(falling)
    if len(distinct) <= DEFAULT_THRESHOLDS:
        return distinct.tolist()
    steps = np.linspace(0, 1, DEFAULT_THRESHOLDS // 2 + 1)[:-1]
    low, high = (0, 1) if distinct[0] >= 0 and distinct[-1] <= 1 else distinct[[0, -1]]
    even = [float(f"{low * (1 - step) + high * step:.4g}") for step in steps[1:]]
    return [*even, *map(_shortened, distinct[(steps * len(distinct)).astype(int)].tolist()), float(distinct[-1])]


def _closure_f1(now: Summary) -> float | None:
    if now.estimated:
        return now.estimated["pair_f1"].value
    if pairs := now.pair_gold:
        together = pairs.matches_together + pairs.non_matches_together
        return ratio(2 * pairs.matches_together, together + pairs.matches)
    return now.gold.observed["pair_f1"] if now.gold else None


def _outcome(threshold: float, ladder: Ladder, decisions: DecisionAccuracy | None) -> Outcome:
    now = summarise(ladder.view)
    return Outcome(
        threshold=threshold,
        links=ladder.links,
        records=now.records,
        clusters=now.clusters,
        largest_cluster=now.largest_cluster,
        ec=now.gold.ec if now.gold else {},
        ec_is_lower_bound=now.sampled,
        ed=now.gold.ed if now.gold else {},
        observed=now.gold.observed if now.gold else None,
        estimated=now.estimated,
        pair_gold=now.pair_gold,
        decision_accuracy=decisions,
        black_holes=ladder.black_holes(),
        closure_f1=_closure_f1(now),
    )


def sweep(view: View, thresholds: Sequence[float] | None = None) -> Sweep:
    """The outcome at these thresholds, or at about a hundred that span the scores. The monitor is left as it was."""
    ladder = Ladder(view)
    if thresholds is None:
        thresholds = _default_thresholds(ladder.scores[np.isfinite(ladder.scores)])
    if not len(thresholds):
        raise InputError("there is nothing to sweep: the log has no scored decisions")
    if len(thresholds) > MOST_THRESHOLDS or not np.isfinite(thresholds).all():
        raise UsageError(f"--at takes up to {MOST_THRESHOLDS:,} finite numbers")

    verdicts = view.judge(ladder.left, ladder.right) * ladder.decided if view.judge else np.zeros(len(ladder.left))
    true, false = (np.append(0, np.cumsum(np.maximum(sign * verdicts, 0))) for sign in (1, -1))
    falling = []
    for threshold in sorted(set(map(float, thresholds)), reverse=True):
        ladder.descend(threshold)
        tp, fp = true[ladder.links], false[ladder.links]
        decisions = DecisionAccuracy(*with_f1(ratio(tp, tp + fp), ratio(tp, true[-1]))) if view.judge else None
        falling.append(_outcome(threshold, ladder, decisions))

    scored = [outcome for outcome in falling if outcome.closure_f1 is not None]
    basis = "estimated" if view.settings.complete_gold else "observed"
    return Sweep(
        thresholds=falling[::-1],
        recommended=max(scored, key=lambda outcome: outcome.closure_f1 or 0).threshold if scored else None,
        recommended_by=None if not scored else "labelled pairs" if isinstance(view.judge, PairJudge) else basis,
        black_holes_from=next((outcome.threshold for outcome in falling if outcome.black_holes), None),
    )
