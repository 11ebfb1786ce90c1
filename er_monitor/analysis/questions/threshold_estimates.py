"""Estimates of accuracy at other thresholds, from answers about both the joined and the missed pairs of one run.

Together those answers are a weighted sample of all true pairs. The true pairs that any other clusters of the same
records keep together are then a weighted count, and the number of all their pairs is known exactly.
"""

from dataclasses import dataclass
from math import ceil, floor
from typing import Self

import numpy as np
import pyarrow as pa

from er_monitor.analysis.measures.headline_accuracy import ANSWERS, ESTIMATE, Figure
from er_monitor.analysis.questions.question_encoding import PRECISION, Answers
from er_monitor.analysis.questions.recall_estimates import largest_share, least_reach, usable
from er_monitor.analysis.questions.run_estimates import count_answered, estimates_of, matching_draws
from er_monitor.core.snapshot import MEASURES
from er_monitor.core.view import View
from er_monitor.model import Array

DRAWS = 1000
PAIRWISE = MEASURES[:3]

# The answered questions stand in for the open ones, which is sound only while those are few.
LEAST_ANSWERED = 0.9


@dataclass(frozen=True)
class AnsweredPairs:
    """The answered pairs of a run, with bootstrap weights that every threshold shares."""

    left: pa.StringArray
    right: pa.StringArray
    same: Array  # bool (pairs,)
    joined: float  # the number of pairs that the run joins
    weights: Array  # float64 (1 + DRAWS, pairs): the pairs that each stands for, and then its bootstrap draws
    unreached: Array  # float64 (1 + DRAWS,), true pairs beyond the search
    rare: Array  # float64 (2, 1 + DRAWS), a prior of half a question that is false, and half a one that is true

    @classmethod
    def of(cls, view: View, answers: Answers) -> Self | None:
        """Collect the answers about this run. Return None unless they give an estimate of recall, and not a bound."""
        draws = matching_draws(view, answers)
        estimates = estimates_of(answers, draws)
        if not estimates or not estimates.pair_recall or estimates.recall_is_upper_bound:
            return None
        about_recall = usable(answers, draws)
        about_precision = [draw for draw in draws if draw.about == PRECISION]
        asked, answered = count_answered(answers, about_recall + about_precision)
        if answered < LEAST_ANSWERED * asked:
            return None
        questions = [each for each in answers.questions if each.pair in answers.same]
        questions = [each for each in questions if each.draw in about_recall + about_precision]
        parted = np.array([each.parted for each in questions])
        same = np.array([answers.same[each.pair] for each in questions])
        weight = np.array([each.pair_share * each.draw.asked * max(each.draw.parted, 1) for each in questions])
        weight[parted] /= count_answered(answers, about_recall)[1]

        rng = np.random.default_rng(0)
        weights = weight * np.vstack([np.ones(len(weight)), rng.exponential(size=(DRAWS, len(weight)))])
        most = {draw: largest_share(answers, draw) for draw in about_recall}
        weights[0, parted & same] *= [
            min(1, most[each.draw] / each.pair_share) for each in questions if each.parted and answers.same[each.pair]
        ]
        weights[:, ~parted] *= draws[0].joined / weights[:, ~parted].sum(axis=1, keepdims=True).clip(1e-300)
        reaches = np.append(1, rng.uniform(least_reach(about_recall), 1, DRAWS))
        unreached = weights @ (parted & same) * (1 / reaches - 1)
        rare = np.pad(rng.gamma(0.5, size=(2, DRAWS)), ((0, 0), (1, 0))) * np.median(weights[0, same])
        left, right = (pa.array([each.pair[end] for each in questions], pa.string()) for end in (0, 1))
        return cls(left, right, same, draws[0].joined, weights, unreached, rare)

    def draws(self, view: View) -> Array:
        """Return the pairwise measures of the view's clusters: float64 (3, 1 + DRAWS), the estimates first."""
        left, right = view.find(self.left), view.find(self.right)
        together = (left >= 0) & (right >= 0) & (view.cluster_of(left) == view.cluster_of(right))
        pairs = sum(size * (size - 1) / 2 * clusters for size, clusters in view.snapshot().sizes.items())
        sampled = self.weights @ together + self.rare.sum(axis=0)
        # A lower threshold also joins pairs that were no candidates. Those count as false, and scale nothing up.
        scale = pairs / sampled.clip(1e-9) if pairs <= self.joined else np.minimum(1, pairs / sampled.clip(1e-9))
        true = (self.weights @ (together & self.same) + self.rare[1]) * scale
        all_true = np.maximum(self.weights @ self.same + self.rare.sum(axis=0), true) + self.unreached
        with np.errstate(invalid="ignore"):
            return np.array([true / pairs, true / all_true, 2 * true / (pairs + all_true)])


def figures_of(draws: Array) -> dict[str, Figure]:
    """Turn the result of `AnsweredPairs.draws` into figures with 95% intervals, leaving out undefined ones."""
    figures = {}
    for name, (value, *resampled) in zip(PAIRWISE, draws.tolist(), strict=True):
        if not np.isnan(value):
            low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
            low, high = floor(low * 1000) / 1000, min(ceil(high * 1000) / 1000, 1)  # the truth may be exactly 0 or 1
            figures[name] = Figure(value, min(low, value), max(high, value), ESTIMATE, ANSWERS)
    return figures
