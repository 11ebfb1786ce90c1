"""The estimate of a proportion, with its interval, from the answers to a weighted and stratified sample of pairs."""

from collections.abc import Callable, Collection
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.questions.question_encoding import Answers, Question, SheetDraw
from er_monitor.model import Array

Weight = Callable[[Question], float]


class Bounds(NamedTuple):
    """A value with its low and high bounds. Unlike in `Interval`, none can be None."""

    value: float
    low: float
    high: float

    def scaled(self, factor: float, offset: float = 0) -> "Bounds":
        """Return the bounds of `figure * factor + offset`."""
        value, one_end, other_end = (figure * factor + offset for figure in self)
        return Bounds(value, min(one_end, other_end), max(one_end, other_end))

    def interval(self) -> Interval:
        """Convert to an `Interval`. Rounding makes the three equal where every pair was asked."""
        return Interval(*(round(float(figure), 12) + 0.0 for figure in self))


class WeightedAnswers(NamedTuple):
    """The answers to questions, in stratified order. The weights add up to 1, less those of deleted rows."""

    weight: Array  # float64 (questions,), as are `chance` and `pool`
    yes: Array  # bool
    no: Array  # bool. A question that is neither is open
    chance: Array  # see `Question`
    pool: Array

    @classmethod
    def of(cls, answers: Answers, draws: Collection[SheetDraw], weight: Weight, part: Weight = lambda _: 1) -> Self:
        """Collect the answers to some sheets. Each sheet counts in proportion to its length.

        For a parted pair, yes and no change places: a yes is always in favour of the later run.

        Args:
            answers: All answers.
            draws: The sheets to use.
            weight: Each question's weight within its sheet. Questions of weight 0 are left out.
            part: A further factor, for a subgroup. Questions of part 0 stay in, because chance decided which are inside
                the subgroup, and that belongs in the variance.
        """
        questions = [question for question in answers.questions if question.draw in draws and weight(question)]
        questions.sort(key=lambda question: (question.draw.mark, question.parted, question.rank))
        asked = sum(draw.asked for draw in draws)
        return cls(
            weight=np.array([weight(each) * part(each) * each.draw.asked / asked for each in questions], float),
            yes=np.array([answers.same.get(question.pair) == (not question.parted) for question in questions], bool),
            no=np.array([answers.same.get(question.pair) == question.parted for question in questions], bool),
            chance=np.array([question.chance for question in questions], float),
            pool=np.array([question.pool for question in questions], float),
        )


def share_of_yes(sample: WeightedAnswers, confidence: float = 0.95) -> Bounds | None:
    """Estimate the share of all pairs that would be answered yes. Return None if there is no yes or no.

    People are unsure of the hard pairs, not of random ones. So the low end counts every open question as a no, and the
    high end counts it as a yes. Only the value between them is taken from the clear answers alone.
    """
    yes, no = (float(sample.weight[said].sum()) for said in (sample.yes, sample.no))
    if not yes + no:
        return None
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    value = yes / (yes + no)
    negated = sample._replace(yes=sample.no, no=sample.yes)
    return Bounds(value, min(value, _lower_bound(sample, z)), max(value, 1 - _lower_bound(negated, z)))


def _lower_bound(sample: WeightedAnswers, z: float) -> float:
    """Return the lowest share of yes that a score test does not reject: Wilson's bound for a weighted sample.

    Suppose that each block held a fraction t fewer true pairs than it seems to. The share would be `seen * (1 - t)`,
    and its estimate would have the variance `(1 - t) * (variance + t * (squares - variance))`. This grows with t even
    where all answers agree, which is what covers rare errors that no question met. The bound is at the t for which
    the gap `seen * t` is z standard deviations. With equal weights and an order that predicts nothing, that is
    Wilson's equation.
    """
    seen = float(sample.weight[sample.yes].sum())
    squares = float((sample.weight**2 * (1 - sample.chance))[sample.yes].sum())
    if not squares:  # there is no yes, or each stands for itself alone
        return seen
    variance = min(squares, _variance(sample, seen))
    # A count of rare answers is skewed, and for that Wilson's interval holds only 84% of the time near 0 and 1. This is
    # the Cornish-Fisher term that mends it. Where it narrows the interval, we take only half of it.
    skew = (z**2 - 1) / 6 * (2 * seen - 1) * squares / seen
    skew = min(skew, skew / 2)
    # (seen * t + skew)^2 = z^2 * (the variance at t), as a t^2 + b t + c = 0
    a = seen**2 + z**2 * (squares - variance)
    b = 2 * seen * skew - z**2 * (squares - 2 * variance)
    c = skew**2 - z**2 * variance
    t = (-b + sqrt(max(0, b**2 - 4 * a * c))) / (2 * a)
    return seen * min(1, max(0, 1 - t))


def _variance(sample: WeightedAnswers, seen: float) -> float:
    """Estimate the variance by successive differences, as each block has one question. This errs on the high side."""
    residuals = sample.weight * (sample.yes - seen)
    between_neighbours = np.diff(residuals * np.sqrt(1 - sample.chance)) ** 2 / 2
    pooled = sample.pool > 0
    of_the_pool = residuals[pooled] ** 2 * pooled.sum() / sample.pool[pooled]
    return float(between_neighbours.sum() + of_the_pool.sum())
