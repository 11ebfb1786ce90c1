"""The stability and credibility measures of Niu et al.: maxF, uniF, comF, the STD score and ROC-AUC."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from er_monitor.core.auc import Tally
from er_monitor.core.judge import last_of_each
from er_monitor.errors import InputError
from er_monitor.model import Array

TOLERANCE = 0.01
_ROUNDING = 1e-12  # two computations of one fraction may differ by this much


@dataclass(frozen=True)
class DataSet:
    """The latest score and the verdict of each judged pair."""

    scores: Array
    verdicts: Array
    reference: float  # the weight of all true pairs, found or not

    @classmethod
    def of(cls, rows: Array, reference: float | None = None) -> "DataSet":
        """From rows of JUDGED_ROW. With no `reference`, recall is over the judged true pairs."""
        rows = rows[last_of_each(rows["pair"])]
        found = float(np.maximum(rows["verdict"], 0).sum())
        return cls(rows["score"], rows["verdict"], found if reference is None else reference)

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.scores, self.verdicts)

    @cached_property
    def f(self) -> Array:
        """F at each distinct score."""
        true, false = (np.cumsum(weights[::-1])[::-1] for weights in (self.tally.true, self.tally.false))
        return 2 * true / (true + false + self.reference)

    @property
    def max_f(self) -> float:
        return float(self.f.max(initial=0))

    def good_scores(self, tolerance: float) -> Array:
        return self.tally.scores[self.f >= (1 - tolerance) * self.max_f - _ROUNDING]

    @property
    def max_f_ct(self) -> float | None:
        return float(self.good_scores(0)[0]) if len(self.scores) else None

    def f_at(self, threshold: float) -> float:
        return float(np.append(self.f, 0)[np.searchsorted(self.tally.scores, threshold - _ROUNDING * abs(threshold))])

    def relaxed_ct(self, target: float, tolerance: float) -> float:
        scores = self.good_scores(tolerance)
        distances = np.abs(scores - target)
        return float(scores[distances <= distances.min() + _ROUNDING][0])

    def to_dict(self) -> dict[str, Any]:
        true, false = float(self.tally.true.sum()), float(self.tally.false.sum())
        counts = {"tp": true, "fp": false, "fn": max(0.0, round(self.reference - true, 9))}
        whole = {name: int(count) if count.is_integer() else count for name, count in counts.items()}
        return whole | {"max_f": self.max_f, "max_f_ct": self.max_f_ct, "auc": self.tally.auc()}


def measure_unit(datasets: Mapping[str, DataSet], tolerance: float = TOLERANCE) -> dict[str, Any]:
    if not 0 <= tolerance <= 1:
        raise InputError("--tolerance must be from 0 to 1")
    unit: dict[str, Any] = dict.fromkeys(("max_f", "uni_f", "com_f", "std_score", "auc", "mean_ct"))
    sets = list(datasets.values())
    if sets:
        unit["max_f"], unit["uni_f"] = fmean(each.max_f for each in sets), 0.0
        if thresholds := [each.max_f_ct for each in sets if each.max_f_ct is not None]:
            unit["mean_ct"] = mean = fmean(thresholds)
            unit["uni_f"] = fmean(each.f_at(mean) for each in sets)
            unit["std_score"] = 1 - pstdev(each.relaxed_ct(mean, tolerance) for each in sets if len(each.scores))
        unit["com_f"] = (unit["max_f"] + unit["uni_f"]) / 2
        pooled = (
            np.concatenate([each.scores for each in sets]),
            np.concatenate([each.verdicts for each in sets]),
        )
        unit["auc"] = Tally.of(*pooled).auc()
    return unit | {"datasets": {name: each.to_dict() for name, each in datasets.items()}}


def measure_segments(segments: Mapping[str, Array], tolerance: float = TOLERANCE) -> dict[str, Any]:
    return measure_unit({name: DataSet.of(rows) for name, rows in segments.items()}, tolerance)
