"""Estimates of pairwise recall and F1, from answers about pairs in different clusters.

Recall is T / (T + M). T, the true pairs that share a cluster, comes from the answers about precision. M, the missed
pairs, is the weighted count of yes among the pairs that `recall_sampling` drew.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import hypot
from typing import NamedTuple

import numpy as np

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.questions.proportions import Bounds, Weight
from er_monitor.analysis.questions.question_encoding import RECALL, Answers, SheetDraw

THRESHOLD = "threshold"
BLOCKING = "blocking"

# Missed pairs look less alike than the matched ones on which the reach is measured. The low end of recall assumes that
# the search reaches only this share of what was measured. docs/accuracy-methods.md has the figures behind it.
REACH_OF_MISSED = 0.9


@dataclass(frozen=True)
class MissedPair:
    """Two records that were answered as the same, and lie in different clusters."""

    left: str
    right: str
    lost_to: str  # THRESHOLD if the matcher rejected a pair between their clusters, or BLOCKING if it compared none
    stands_for: int  # how many missed pairs this answer adds to the estimate


class RecallEstimates(NamedTuple):
    """The fields about recall of `AnswerEstimates`, which defines them."""

    pair_recall: Interval | None = None
    pair_f1: Interval | None = None
    recall_is_upper_bound: bool = False
    lost_to_threshold: Interval | None = None
    lost_to_blocking: Interval | None = None
    missed_pairs: tuple[MissedPair, ...] = ()


def usable(answers: Answers, draws: Sequence[SheetDraw]) -> list[SheetDraw]:
    """Return the draws about recall that have a yes or a no. If any had a search, the others are left out."""
    answered = {question.draw for question in answers.questions if question.pair in answers.same}
    draws = [draw for draw in draws if draw.about == RECALL and draw in answered]
    return [draw for draw in draws if draw.searched] or draws


def largest_share(answers: Answers, draw: SheetDraw) -> float:
    """Return the most that one yes may weigh in a point estimate, as a `pair_share`: twice the second heaviest.

    A lone yes far down the ranks, or a slip, would otherwise decide the value. Intervals use the full weights.
    """
    shares = sorted(each.pair_share for each in answers.questions if each.draw == draw and answers.same.get(each.pair))
    return 2 * shares[-2] if len(shares) > 1 else 1


def missed_count(answers: Answers, draws: Sequence[SheetDraw], part: Weight = lambda _: 1) -> Bounds:
    """Estimate the true pairs among the candidates, with a 95% gamma interval (after Fay and Feuer).

    The value takes an open question to be like its answered neighbours in rank. The low end counts it as a no, and the
    high end as a yes.

    Args:
        answers: All answers.
        draws: Sheets about the recall of one run, each with a yes or a no. Each counts in proportion to its length.
        part: The share of each question's pair that is to be counted, such as that in a group.
    """
    value = seen = unknown = variance = step = 0.0
    for draw in draws:
        own = [question for question in answers.questions if question.draw == draw]
        clear = sorted((question for question in own if question.pair in answers.same), key=lambda each: each.rank)
        scale = draw.parted * draw.asked / sum(each.asked for each in draws)
        weight = scale * np.array([question.pair_share for question in clear])
        yes = np.array([answers.same[question.pair] for question in clear])
        counted = weight * yes * [part(question) for question in clear]
        uncertain = 1 - np.array([question.chance for question in clear]).clip(0, 1)
        trimmed = counted * np.minimum(1, scale * largest_share(answers, draw) / weight)
        value += np.interp(np.arange(draw.asked), [question.rank for question in clear], trimmed).sum()
        seen += counted.sum()
        if len(clear) < draw.asked:
            outside = sum(
                (1 - part(question)) * question.pair_share for question in own if question.pair not in answers.same
            )
            unknown += max(0, scale * (1 - outside) - weight.sum())
        variance += (np.diff(counted * np.sqrt(uncertain), append=0) ** 2).sum() / 2
        # The high end allows for half a yes more, of the greatest weight down to the last one.
        step = max(step, (weight * uncertain)[: np.flatnonzero(yes).max(initial=0) + 1].max())
    low = _gamma_quantile(seen, variance, 0.025)
    high = _gamma_quantile(seen + step / 2, variance + step**2 / 2, 0.975) + unknown
    return Bounds(float(value), float(min(low, value)), float(max(high, value)))


def _gamma_quantile(mean: float, variance: float, probability: float) -> float:
    from scipy.special import gammaincinv

    return gammaincinv(mean**2 / variance, probability) * variance / mean if mean and variance > 1e-9 else mean


def least_reach(draws: Sequence[SheetDraw]) -> float:
    """Return the least share of the missed pairs that the searches behind these draws are taken to reach."""
    return REACH_OF_MISSED * float(np.mean([draw.reach for draw in draws]))


def recall_of(
    answers: Answers, draws: Sequence[SheetDraw], joined: float, true: Bounds, part: Weight
) -> RecallEstimates:
    """Estimate recall, F1 and where the missed pairs were lost.

    Args:
        answers: All answers.
        draws: The `usable` draws about the recall of one run.
        joined: The number of pairs that share a cluster.
        true: How many of those are true.
        part: The share of each question's pair that is to be counted.
    """
    missed = missed_count(answers, draws, part)
    unreached = missed.high * (1 / least_reach(draws) - 1) if draws[0].searched else 0
    missed = missed._replace(high=missed.high + unreached)
    if not true.value + missed.value:
        return RecallEstimates()
    recall = _propagated(lambda t, m: t / (t + m) if t else 0, true, missed).interval()
    f1 = _propagated(lambda t, m: 2 * t / (joined + t + m) if t else 0, true, missed).interval()
    listed = _missed_pairs(answers, draws, part)
    if not draws[0].searched:
        return RecallEstimates(Interval(None, 0.0, recall.high), Interval(None, 0.0, f1.high), True, None, None, listed)
    # Every rejection is a candidate, so whatever the search cannot reach was lost to blocking.
    rejected = missed_count(answers, draws, lambda question: part(question) * question.compared)
    found = missed_count(answers, draws, lambda question: part(question) * (not question.compared))
    blocked = found._replace(high=found.high + unreached)
    return RecallEstimates(recall, f1, False, _loss(true, rejected, blocked), _loss(true, blocked, rejected), listed)


def _propagated(measure: Callable[[float, float], float], true: Bounds, missed: Bounds) -> Bounds:
    """Bound a measure that rises with `true` and falls with `missed`. Their independent errors add in quadrature."""
    value = measure(true.value, missed.value)
    down = hypot(value - measure(true.low, missed.value), value - measure(true.value, missed.high))
    up = hypot(value - measure(true.high, missed.value), value - measure(true.value, missed.low))
    return Bounds(value, max(value - down, 0), min(value + up, 1))


def _loss(true: Bounds, own: Bounds, other: Bounds) -> Interval:
    """Estimate the share of all true pairs that `own` counts, beside the joined ones and the `other` missed ones."""
    rest = Bounds(*(one + two for one, two in zip(true, other, strict=True)))
    return _propagated(lambda lost, kept: lost / (lost + kept) if lost else 0, own, rest).interval()


def _missed_pairs(answers: Answers, draws: Sequence[SheetDraw], part: Weight) -> tuple[MissedPair, ...]:
    """List the pairs that were answered yes, those that weigh most in the estimate first."""
    asked = sum(draw.asked for draw in draws)
    found = {
        question.pair: MissedPair(
            question.left,
            question.right,
            THRESHOLD if question.compared else BLOCKING,
            max(1, round(question.pair_share * question.draw.parted * question.draw.asked / asked)),
        )
        for question in answers.questions
        if question.draw in draws and answers.same.get(question.pair) and part(question)
    }
    return tuple(sorted(found.values(), key=lambda pair: (-pair.stands_for, pair.left, pair.right)))
