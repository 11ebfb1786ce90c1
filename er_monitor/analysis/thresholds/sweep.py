"""The threshold sweep: the clusters and their accuracy at many thresholds, from one pass down the sorted scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from er_monitor.analysis.comparison.metric_changes import LabelledRun, MetricChange, changes_by_gold
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.measures.decision_accuracy import DecisionAccuracy, count_true_pairs
from er_monitor.analysis.measures.gold_overlap import LabelledPairs
from er_monitor.analysis.overview.summary import Summary, SummaryInputs
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.core.gold_judge import PairJudge
from er_monitor.core.snapshot import Accuracy, Histogram
from er_monitor.core.threshold_sweep import ThresholdSweep
from er_monitor.core.view import View
from er_monitor.errors import InputError, UsageError
from er_monitor.model import Array
from er_monitor.notices import InputInfo, Notice

DEFAULT_THRESHOLDS = 100
MOST_THRESHOLDS = 10_000

# Past so many pairs, a brief sweep takes every fourth threshold, and ends once the clusters have collapsed.
MANY_PAIRS = 1_000_000
COLLAPSE = 10  # times the largest cluster of the run as it stands


@dataclass(frozen=True)
class ThresholdOutcome:
    """The figures that a replay at one threshold would give."""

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
    """The result of a sweep: the outcomes by rising threshold, the best threshold, and whether to move to it."""

    thresholds: list[ThresholdOutcome]
    recommended: float | None
    recommended_by: str | None
    black_holes_from: float | None
    current: float | None  # the threshold of the run as it stands; None if `match` decides
    gain: MetricChange | None  # in pairwise F1, from that run to the recommended threshold
    move_advised: bool
    notices: tuple[Notice, ...]
    inputs: tuple[InputInfo, ...]


def _shortened(score: float) -> float:
    """Round a score to four digits, counted after the leading nines of a probability near 1."""
    return round(1 - float(f"{1 - score:.3g}"), 15) if 0.9 < score < 1 else float(f"{score:.4g}")


def _default_thresholds(falling: Array) -> list[float]:
    """Choose the thresholds: all distinct scores if few, or else even steps plus as many quantiles of the scores."""
    distinct = np.unique(falling)
    if len(distinct) <= DEFAULT_THRESHOLDS:
        return distinct.tolist()
    steps = np.linspace(0, 1, DEFAULT_THRESHOLDS // 2 + 1)[:-1]
    low, high = (0, 1) if distinct[0] >= 0 and distinct[-1] <= 1 else distinct[[0, -1]]
    even = [float(f"{low * (1 - step) + high * step:.4g}") for step in steps[1:]]
    return [*even, *map(_shortened, distinct[(steps * len(distinct)).astype(int)].tolist()), float(distinct[-1])]


def _closure_f1(now: Summary) -> float | None:
    accuracy = {name: each.value for name, each in now.estimated.items()} if now.estimated else now.observed or {}
    return 0.0 if accuracy.get("pair_recall") == 0 else accuracy.get("pair_f1")


def _outcome(
    threshold: float, ladder: ThresholdSweep, now: Summary, decisions: DecisionAccuracy | None
) -> ThresholdOutcome:
    return ThresholdOutcome(
        threshold=threshold,
        links=ladder.links,
        records=now.records,
        clusters=now.clusters,
        largest_cluster=now.largest_cluster,
        ec=now.gold.ec if now.gold else {},
        ec_is_lower_bound=now.sampled,
        ed=now.gold.ed if now.gold else {},
        observed=now.observed,
        estimated=now.estimated,
        pair_gold=now.pair_gold,
        decision_accuracy=decisions,
        black_holes=ladder.black_holes(),
        closure_f1=_closure_f1(now),
    )


def _outcomes(
    view: View, thresholds: Sequence[float] | None, brief: bool, largest: int
) -> tuple[list[ThresholdOutcome], tuple[ThresholdOutcome, LabelledRun] | None]:
    """Return the outcomes by falling threshold, and the one with the best F1 (the highest threshold on a tie)."""
    ladder = ThresholdSweep(view)
    best = None
    brief = brief and len(ladder.scores) > MANY_PAIRS
    if thresholds is None:
        thresholds = _default_thresholds(ladder.scores[np.isfinite(ladder.scores)])
    if not len(thresholds):
        raise InputError("there is nothing to sweep: the log has no scored decisions")
    if len(thresholds) > MOST_THRESHOLDS or not np.isfinite(thresholds).all():
        raise UsageError(f"--at takes up to {MOST_THRESHOLDS:,} finite numbers")

    truth = view.judge(ladder.left, ladder.right) * ladder.decided if view.judge else np.zeros(len(ladder.left))
    true, false = (np.append(0, np.cumsum(sign * truth > 0)) for sign in (1, -1))
    true_pairs = count_true_pairs(view) if view.judge else 0
    falling = []
    for threshold in sorted(set(map(float, thresholds)), reverse=True)[:: 4 if brief else 1]:
        ladder.lower_threshold(threshold)
        decisions = DecisionAccuracy.of(int(true[ladder.links]), int(false[ladder.links]), true_pairs)
        capture = SummaryInputs.of(ladder.view, links=False)
        falling.append(outcome := _outcome(threshold, ladder, capture.summary(), decisions if view.judge else None))
        if capture.coverage.seen and (outcome.closure_f1 or 0) > ((best[0].closure_f1 or 0) if best else 0):
            best = outcome, LabelledRun.of(ladder.view, capture)
        elif brief and outcome.black_holes and outcome.largest_cluster > min(COLLAPSE * largest, outcome.records / 2):
            break
    return falling, best


def _advice(
    view: View, now: SummaryInputs, best: ThresholdOutcome, best_side: LabelledRun
) -> tuple[MetricChange | None, bool]:
    """Return the gain in F1 from moving to the best threshold, and whether the move is advised.

    Partial gold cannot see what a new black hole costs, so with it a move that adds one is not advised.
    """
    if not (moves := changes_by_gold(LabelledRun.of(view, now), best_side)):
        return None, False
    gain = moves.measures["pair_f1"]
    safe = best.black_holes <= len(view.suspects())
    return gain, gain.significant_gain and moves.bears and (moves.for_all_records or safe)


def sweep(
    view: View,
    thresholds: Sequence[float] | None = None,
    context: VerdictContext = VerdictContext(),
    brief: bool = False,
) -> Sweep:
    """Compute the outcome at each threshold, leaving the run unchanged.

    Args:
        view: The run.
        thresholds: The thresholds to try. By default, about a hundred that span the scores.
        context: The notices and inputs to pass on to the result.
        brief: Whether to try fewer thresholds on a large log, as reports do.

    Raises:
        InputError: If the log has no scored decisions.
        UsageError: If there are too many thresholds, or one is not finite.
    """
    now = SummaryInputs.of(view, links=False)
    falling, best_with_side = _outcomes(view, thresholds, brief, now.snapshot.largest_cluster)
    best = best_with_side[0] if best_with_side else None
    gain, advised = _advice(view, now, *best_with_side) if best_with_side else (None, False)
    basis = "estimated" if view.settings.complete_gold else "observed"
    return Sweep(
        thresholds=falling[::-1],
        recommended=best.threshold if best else None,
        recommended_by=None if not best else "labelled pairs" if isinstance(view.judge, PairJudge) else basis,
        black_holes_from=next((outcome.threshold for outcome in falling if outcome.black_holes), None),
        current=view.settings.cutoff,
        gain=gain,
        move_advised=advised,
        notices=now.summary(context).notices,
        inputs=context.inputs,
    )
