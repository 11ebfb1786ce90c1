"""The threshold sweep: the clusters and their accuracy at many thresholds, from one pass down the sorted scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from er_monitor.analysis.arrays import nan_to_none
from er_monitor.analysis.comparison.metric_changes import MIN_CHANGE, LabelledRun, MetricChange, changes_by_gold
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.measures.decision_accuracy import DecisionAccuracy, count_true_pairs
from er_monitor.analysis.measures.gold_overlap import LabelledPairs
from er_monitor.analysis.measures.headline_accuracy import ESTIMATE, EXACT, Figure, best_figures
from er_monitor.analysis.overview.summary import Summary, SummaryInputs
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.analysis.questions.question_encoding import Answers
from er_monitor.analysis.questions.threshold_estimates import AnsweredPairs, figures_of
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
    closure_f1: float | None  # the pairwise F1 by which thresholds are compared
    accuracy: Mapping[str, Figure]  # from the best evidence


@dataclass(frozen=True)
class Sweep:
    """The result of a sweep: the outcomes by rising threshold, the best threshold, and whether to move to it."""

    thresholds: list[ThresholdOutcome]
    recommended: float | None
    recommended_by: str | None
    black_holes_from: float | None
    current: float | None  # the threshold of the run as it stands; None if `match` decides
    at_current: ThresholdOutcome  # at --threshold, whether or not that is among `thresholds`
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


class _Step(NamedTuple):
    """One threshold's outcome, and the evidence with which to compare it to the run as it stands."""

    outcome: ThresholdOutcome
    by_gold: LabelledRun
    by_answers: Array | None  # the draws of F1


def _steps(
    view: View,
    thresholds: Iterable[float],
    context: VerdictContext,
    answered: AnsweredPairs | None,
    engine: ThresholdSweep,
) -> Iterator[_Step]:
    """Lower the threshold of `engine` to each of these falling values in turn."""
    judge = None if view.gold_is_answers else view.judge
    truth = judge(engine.left, engine.right) * engine.decided if judge else np.zeros(len(engine.left))
    true, false = (np.append(0, np.cumsum(sign * truth > 0)) for sign in (1, -1))
    true_pairs = count_true_pairs(view) if judge else 0
    for threshold in thresholds:
        engine.lower_threshold(threshold)
        capture = SummaryInputs.of(engine.view, links=False)
        now = capture.summary(context)
        draws = answered.draws(engine.view) if answered else None
        accuracy = best_figures(now) if draws is None else figures_of(draws)
        decisions = DecisionAccuracy.of(int(true[engine.links]), int(false[engine.links]), true_pairs)
        outcome = ThresholdOutcome(
            threshold=threshold,
            links=engine.links,
            records=now.records,
            clusters=now.clusters,
            largest_cluster=now.largest_cluster,
            ec=now.gold.ec if now.gold else {},
            ec_is_lower_bound=now.sampled,
            ed=now.gold.ed if now.gold else {},
            observed=now.observed,
            estimated=now.estimated,
            pair_gold=now.pair_gold,
            decision_accuracy=decisions if judge else None,
            black_holes=engine.black_holes(),
            closure_f1=_closure_f1(now) if draws is None else nan_to_none(draws[2, 0]),
            accuracy=accuracy,
        )
        yield _Step(outcome, LabelledRun.of(engine.view, capture), None if draws is None else draws[2])


def _chosen_thresholds(scores: Array, thresholds: Sequence[float] | None) -> list[float]:
    """Check the given thresholds, or choose some from the scores. Return them falling."""
    if thresholds is None:
        thresholds = _default_thresholds(scores[np.isfinite(scores)])
    if not len(thresholds):
        raise InputError("there is nothing to sweep: the log has no scored decisions")
    if len(thresholds) > MOST_THRESHOLDS or not np.isfinite(thresholds).all():
        raise UsageError(f"--at takes up to {MOST_THRESHOLDS:,} finite numbers")
    return sorted(set(map(float, thresholds)), reverse=True)


def _advice_by_gold(view: View, now: SummaryInputs, best: _Step) -> tuple[MetricChange | None, bool]:
    """Return the gain in F1 from moving to the best threshold, and whether the move is advised.

    Partial gold cannot see what a new black hole costs, so with it a move that adds one is not advised.
    """
    if not (moves := changes_by_gold(LabelledRun.of(view, now), best.by_gold)):
        return None, False
    gain = moves.measures["pair_f1"]
    safe = best.outcome.black_holes <= len(view.suspects())
    return gain, gain.significant_gain and moves.bears and (moves.for_all_records or safe)


def _advice_by_answers(before: Array, after: Array) -> tuple[MetricChange, bool]:
    """Return the same from draws of F1. The best of many thresholds is flattered by chance, so the test is at 99%."""
    change = after - before
    sure, low, high = np.quantile(change[1:], [0.005, 0.025, 0.975]).tolist()
    advised = sure > MIN_CHANGE
    gain = float(change[0])
    return MetricChange(
        float(before[0]), float(after[0]), gain, min(low, gain), max(high, gain), False, advised
    ), advised


def sweep(
    view: View,
    thresholds: Sequence[float] | None = None,
    context: VerdictContext = VerdictContext(),
    brief: bool = False,
    answers: Answers | None = None,
) -> Sweep:
    """Compute the outcome at each threshold, leaving the run unchanged.

    Args:
        view: The run.
        thresholds: The thresholds to try. By default, about a hundred that span the scores.
        context: The notices and inputs to pass on to the result.
        brief: Whether to try fewer thresholds on a large log, as reports do.
        answers: They judge the thresholds if they cover both precision and recall, and no gold speaks for all records.

    Raises:
        InputError: If the log has no scored decisions.
        UsageError: If there are too many thresholds, or one is not finite.
    """
    now = SummaryInputs.of(view, links=False)
    summary = now.summary(context)
    f1_by_gold = best_figures(summary).get("pair_f1")
    gold_suffices = f1_by_gold and f1_by_gold.kind in (EXACT, ESTIMATE)
    answered = AnsweredPairs.of(view, answers) if answers and not gold_suffices else None

    engine = ThresholdSweep(view)
    brief = brief and len(engine.scores) > MANY_PAIRS
    listed = set(_chosen_thresholds(engine.scores, thresholds)[:: 4 if brief else 1])
    current = view.settings.cutoff
    collapsed = min(COLLAPSE * summary.largest_cluster, summary.records / 2)
    tried, best = {}, None
    for step in _steps(view, sorted(listed | {current}, reverse=True), context, answered, engine):
        tried[step.outcome.threshold] = outcome = step.outcome
        best_f1 = best.outcome.closure_f1 if best else 0
        # On a tie the higher threshold stays.
        if (
            outcome.threshold in listed
            and (answered or now.coverage.seen)
            and (outcome.closure_f1 or 0) > (best_f1 or 0)
        ):
            best = step
        elif brief and current in tried and outcome.black_holes and outcome.largest_cluster > collapsed:
            break

    gain, advised, basis = None, False, None
    if best and answered and best.by_answers is not None:
        gain, advised = _advice_by_answers(answered.draws(view)[2], best.by_answers)
        basis = "answers"
    elif best:
        gain, advised = _advice_by_gold(view, now, best)
        basis = "estimated" if view.settings.complete_gold else "observed"
        basis = "labelled pairs" if isinstance(view.judge, PairJudge) else basis
    falling = [outcome for outcome in tried.values() if outcome.threshold in listed]
    return Sweep(
        thresholds=falling[::-1],
        recommended=best.outcome.threshold if best else None,
        recommended_by=basis,
        black_holes_from=next((outcome.threshold for outcome in falling if outcome.black_holes), None),
        current=current,
        at_current=tried[current],
        gain=gain,
        move_advised=advised,
        notices=summary.notices,
        inputs=context.inputs,
    )
