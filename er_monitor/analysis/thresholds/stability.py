"""The stability and credibility measures of Niu et al.: maxF, uniF, comF, the STD score and ROC-AUC."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, pstdev

import numpy as np

from er_monitor.core.auc import ScoreWeights
from er_monitor.core.gold_judge import last_of_each
from er_monitor.errors import UsageError
from er_monitor.model import Array
from er_monitor.notices import InputInfo, Notice
from er_monitor.options import Options

_ROUNDING = 1e-12  # two computations of one fraction may differ by this much


@dataclass(frozen=True)
class DataSetScores:
    """The scores of one data set: weighted counts with no threshold, the best F, its lowest threshold, and AUC."""

    tp: float
    fp: float
    fn: float
    max_f: float
    max_f_ct: float | None
    auc: float | None


@dataclass(frozen=True)
class UnitScores:
    """The scores of one test unit, which is one matcher across several data sets. docs/concepts.md defines them."""

    max_f: float
    uni_f: float
    com_f: float
    std_score: float | None
    auc: float | None
    mean_ct: float | None
    score_range: float  # what the spread of the thresholds was divided by, for the STD score
    datasets: dict[str, DataSetScores]


@dataclass(frozen=True)
class Stability:
    """The result of `stability`: the scores of each test unit, by name."""

    units: dict[str, UnitScores]
    best: list[str]  # all that share the highest comF
    notices: tuple[Notice, ...]
    inputs: tuple[InputInfo, ...]


def best_units(units: Mapping[str, UnitScores]) -> list[str]:
    """Return the names of the units whose comF is the highest, to the three decimals that are shown."""
    top = max(round(unit.com_f, 3) for unit in units.values())
    return [name for name, unit in units.items() if round(unit.com_f, 3) == top]


@dataclass(frozen=True)
class JudgedDataSet:
    """The pairs of one data set that the gold can judge.

    Attributes:
        scores: The latest score of each pair; float64, shape (pairs,).
        weights: The weight of each pair, positive if it is true and negative if it is false; floats, shape (pairs,).
        reference: The total weight of all true pairs, whether or not the matcher scored them.
    """

    scores: Array
    weights: Array
    reference: float

    @classmethod
    def of(cls, rows: Array, reference: float | None = None) -> "JudgedDataSet":
        """Build it from rows of dtype JUDGED_ROW. With no `reference`, recall is over the judged true pairs."""
        rows = rows[last_of_each(rows["pair"])]
        found = float(np.maximum(rows["verdict"], 0).sum())
        return cls(rows["score"], rows["verdict"], found if reference is None else reference)

    @cached_property
    def tally(self) -> ScoreWeights:
        """The weight of true and of false pairs at each distinct score."""
        return ScoreWeights.of(self.scores, self.weights)

    @cached_property
    def f(self) -> Array:
        """F with each distinct score as the threshold, by rising score."""
        true, false = (np.cumsum(weights[::-1])[::-1] for weights in (self.tally.true, self.tally.false))
        return 2 * true / (true + false + self.reference)

    @property
    def max_f(self) -> float:
        """The best F at any threshold."""
        return float(self.f.max(initial=0))

    def good_scores(self, tolerance: float) -> Array:
        """Return the thresholds, rising, whose F is within this share of the best."""
        return self.tally.scores[self.f >= (1 - tolerance) * self.max_f - _ROUNDING]

    @property
    def max_f_ct(self) -> float | None:
        """The lowest threshold that gives the best F."""
        return float(self.good_scores(0)[0]) if len(self.scores) else None

    def f_at(self, threshold: float) -> float:
        """Return F when the pairs that score at least `threshold` are accepted."""
        return float(np.append(self.f, 0)[np.searchsorted(self.tally.scores, threshold)])

    def relaxed_ct(self, target: float, tolerance: float) -> float:
        """Return the threshold of `good_scores` that is nearest to the target, the lower one on a tie."""
        scores = self.good_scores(tolerance)
        distances = np.abs(scores - target)
        return float(scores[distances <= distances.min() + _ROUNDING][0])

    def scored(self) -> DataSetScores:
        true, false = float(self.tally.true.sum()), float(self.tally.false.sum())
        counts = (true, false, max(0.0, round(self.reference - true, 9)))
        tp, fp, fn = (int(count) if count.is_integer() else count for count in counts)
        return DataSetScores(tp, fp, fn, self.max_f, self.max_f_ct, self.tally.auc())


def measure_unit(datasets: Mapping[str, JudgedDataSet], tolerance: float = Options.tolerance) -> UnitScores:
    """Compute the stability measures of one matcher.

    Args:
        datasets: Its data sets, by name. There must be at least one.
        tolerance: How far under the best F a threshold may be, as a share, and still count for the STD score.

    Raises:
        UsageError: The tolerance is not from 0 to 1.
    """
    if not 0 <= tolerance <= 1:
        raise UsageError("--tolerance must be from 0 to 1")
    sets = list(datasets.values())
    max_f = fmean(each.max_f for each in sets)
    uni_f = 0.0
    mean_ct = std_score = None
    pooled = ScoreWeights.of(
        np.concatenate([each.scores for each in sets]), np.concatenate([each.weights for each in sets])
    )
    # The STD score was made for scores from 0 to 1. On a range over 2 it could fall under 0, so that is scaled to 1.
    score_range = float(pooled.scores.max(initial=1) - pooled.scores.min(initial=0))
    score_range = score_range if score_range > 2 else 1.0
    if thresholds := [each.max_f_ct for each in sets if each.max_f_ct is not None]:
        mean_ct = fmean(thresholds)
        # The mean of 0.2 and 0.4 is not quite 0.3, yet it must accept that score.
        mean_ct = float(pooled.scores[np.isclose(pooled.scores, mean_ct, _ROUNDING, 0)].min(initial=mean_ct))
        uni_f = fmean(each.f_at(mean_ct) for each in sets)
        std_score = 1 - pstdev(each.relaxed_ct(mean_ct, tolerance) for each in sets if len(each.scores)) / score_range
    scored = {name: each.scored() for name, each in datasets.items()}
    return UnitScores(max_f, uni_f, (max_f + uni_f) / 2, std_score, pooled.auc(), mean_ct, score_range, scored)


def measure_segments(segments: Mapping[str, Array], tolerance: float = Options.tolerance) -> UnitScores:
    """Compute the stability measures of one log, taking each segment's rows of dtype JUDGED_ROW as a data set."""
    return measure_unit({name: JudgedDataSet.of(rows) for name, rows in segments.items()}, tolerance)
