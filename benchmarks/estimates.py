"""How close the estimates come to the truth, beside the plain ratio. docs/accuracy-methods.md has the results.

python -m benchmarks.estimates [DRAWS]
"""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from benchmarks.real import draw_gold, events_of, truth_of
from er_monitor.analysis.estimates.estimator import Estimate, change_bounds, disagreement, estimate, plain_ratio
from er_monitor.analysis.estimates.gold_sample import GoldSample
from er_monitor.analysis.estimates.post_stratified import CLASS_STEP, post_stratified
from er_monitor.analysis.estimates.unsampled_entity_prior import DECAY_PER_HIT
from er_monitor.analysis.measures.gold_overlap import LabelledRecords
from er_monitor.analysis.thresholds.sweep import sweep
from er_monitor.core.engine import Engine
from er_monitor.core.snapshot import MEASURES
from er_monitor.core.view import View
from er_monitor.model import NO_MATCH_GIVEN, Batch, Events, Gold
from er_monitor.options import Settings

THRESHOLDS = {
    "historical_50k": (0.9, 0.5, 0.1),
    "historical_50k_no_tf": (0.999, 0.9),
    "febrl3": (0.5,),
    "dblp_acm": (0.99, 0.1),
    "patstat": (0.8, 0.5, 0.3),
    "febrl4": (0.78, 0.7, 0.68),
    "abt_buy": (0.7, 0.55, 0.4),
    "affiliations": (0.85, 0.65, 0.55),
}
LABELS_ALONE = ("cora", "chicago_ece")
SAMPLINGS = ("entities", "by-record")

Choice = tuple[float, float]  # the step between classes, and the prior's decay per hit
SHIPPED = CLASS_STEP, DECAY_PER_HIT
CHOICES = list(product((2, 3), (0.5, 0.75)))


class Run:
    """A log at one threshold, under which samples of its gold are tried."""

    def __init__(self, log: str, threshold: float, sampling: str = "entities") -> None:
        self.name, self.data_set, self.gold = f"{log} {threshold}", log.removesuffix("_no_tf"), truth_of(log)
        self.monitor = Engine(Settings(threshold, sampling))
        self.monitor.apply(Batch(simulated_events(self.gold) if log in LABELS_ALONE else events_of(log)))
        self.monitor.apply(self.gold)
        snapshot = self.monitor.snapshot()
        self.sizes, self.truth = snapshot.sizes, np.array([snapshot.gold.observed[name] for name in MEASURES])

    def draw(self, sampling: str, rng: np.random.Generator) -> Gold:
        return draw_gold(self.gold, min(200, int(0.3 * len(self.gold.names))), sampling, rng)

    def under(self, gold: Gold) -> LabelledRecords:
        self.monitor.apply(gold)
        return LabelledRecords.of(View(self.monitor))


def simulated_events(gold: Gold) -> Events:
    """A made-up matcher for labels that have no log: each record meets two of its entity, and one stranger."""
    rng, count = np.random.default_rng(0), len(gold.entity)
    members, sizes = np.argsort(gold.entity), np.bincount(gold.entity)
    starts = (np.cumsum(sizes) - sizes)[gold.entity]
    mates = members[starts + rng.integers(sizes[gold.entity], size=(2, count))]
    left, right = np.tile(np.arange(count), 3), np.append(mates, rng.integers(count, size=count))
    left, right = left[left != right], right[left != right]
    true = gold.entity[left] == gold.entity[right]
    score = np.where(true, rng.beta(4, 2, len(left)), rng.beta(1, 5, len(left)))
    ends = (gold.records.take(pa.array(end)) for end in (left, right))
    return Events(np.zeros(len(left), np.uint8), *ends, score, np.full(len(left), NO_MATCH_GIVEN, np.int8))


class Score(NamedTuple):
    """Of one estimator on one run, for each of the six measures."""

    error: np.ndarray  # root mean square
    held: np.ndarray  # the share of intervals that hold the truth
    width: np.ndarray

    @classmethod
    def of(cls, results: list[np.ndarray], truth: np.ndarray) -> "Score":
        value, low, high = np.moveaxis(results, -1, 0)
        held = (low <= truth + 1e-9) & (truth - 1e-9 <= high)
        return cls(np.sqrt(((value - truth) ** 2).mean(axis=0)), held.mean(axis=0), (high - low).mean(axis=0))


class Trial(NamedTuple):
    run: Run
    choice: Choice
    ours: Score
    plain: Score
    notices: float  # the share of these honest samples that brought one
    notices_on_blocks: float  # and that would, were the log cut down to the clusters that the gold touches


def figures(found: Estimate) -> np.ndarray:
    return np.array([astuple(interval) for interval in found.intervals().values()], float)


def trial(run: Run, sampling: str, draws: int, choice: Choice = SHIPPED) -> Trial:
    rng, ours, plain, notices, on_blocks = np.random.default_rng(7), [], [], [], []
    for draw in range(draws):
        labelled = run.under(run.draw(sampling, rng))
        sample = GoldSample.of(labelled, run.sizes, sampling)
        found, theirs = post_stratified(sample, *choice), plain_ratio(sample)
        ours.append(figures(found))
        plain.append(figures(theirs))
        notices.append(disagreement(found, theirs) is not None)
        if draw % 10 == 0:
            touched = labelled.size[np.unique(labelled.cluster, return_index=True)[1]]
            cut = estimate(labelled, Counter(touched[touched > 0].tolist()), sampling)
            if abs(cut.values[0] - theirs.values[0]) >= 0.1:
                on_blocks.append(disagreement(cut, plain_ratio(cut.sample)) is not None)
    scores = Score.of(ours, run.truth), Score.of(plain, run.truth)
    return Trial(run, choice, *scores, np.mean(notices), np.mean(on_blocks) if on_blocks else np.nan)


def geometric_mean(values: object) -> np.ndarray:
    return np.exp(np.log(values).mean(axis=0))


def held_out_choices(runs: list[Run], sampling: str, draws: int) -> Iterator[Choice]:
    """For each run, the choice with the least error of pairwise precision on the other data sets, in other draws."""
    rng, errors = np.random.default_rng(8), []
    for run in runs:
        samples = (GoldSample.of(run.under(run.draw(sampling, rng)), run.sizes, sampling) for _ in range(draws))
        values = np.array([[post_stratified(sample, *choice).values[0] for choice in CHOICES] for sample in samples])
        errors.append(((values - run.truth[0]) ** 2).mean(axis=0))
    for run in runs:
        others = [error for other, error in zip(runs, errors, strict=True) if other.data_set != run.data_set]
        yield CHOICES[geometric_mean(others).argmin()]


def report(title: str, trials: list[Trial]) -> None:
    def row(label: str, values: np.ndarray, form: str = ".2f") -> None:
        print(f"  {label:42}", *(f"{value:7{form}}" for value in values))

    print(f"\n{title}\n{'run':28}choice     truth  error  plain  width  plain  notices  coverage of the six measures")
    for each in trials:
        ours, plain = each.ours, each.plain
        numbers = each.run.truth[0], ours.error[0], plain.error[0], ours.width[0], plain.width[0]
        print(f"{each.run.name:28}{each.choice!s:9}", *(f"{x:6.3f}" for x in numbers), f"{each.notices:8.1%}", end=" ")
        print(*(f"{share:6.1%}" for share in ours.held))
    error, held, width = np.moveaxis([each.ours for each in trials], 1, 0)
    plain_error, plain_held, plain_width = np.moveaxis([each.plain for each in trials], 1, 0)
    print(" ", *MEASURES)
    row("error against the plain ratio's", geometric_mean(error / plain_error))
    row("  at worst", (error / plain_error).max(axis=0))
    row("coverage", held.mean(axis=0), ".1%")
    row("  at worst", held.min(axis=0), ".1%")
    row("the plain ratio's coverage", plain_held.mean(axis=0), ".1%")
    row("  at worst", plain_held.min(axis=0), ".1%")
    row("width against the plain ratio's", geometric_mean(width / plain_width))
    row("width against 3.92 times the error, median", np.median(width / (3.92 * error), axis=0))
    notices, on_blocks = np.array([(each.notices, each.notices_on_blocks) for each in trials]).T
    print(f"  notices on honest samples: {notices.mean():.1%}, at worst {notices.max():.1%}")
    print(f"  notices on the gold's own blocks, where precision differs by 0.1: {np.nanmean(on_blocks):.0%}")


def decisions(draws: int) -> None:
    """What `sweep` and `diff` make of the estimates."""
    rng, f1 = np.random.default_rng(2), MEASURES.index("pair_f1")
    good, near, bad = Run("historical_50k", 0.9), Run("historical_50k", 0.85), Run("historical_50k_no_tf", 0.9)
    true_f1 = {entry.threshold: entry.closure_f1 for entry in sweep(View(good.monitor)).thresholds}
    close = significant = held = 0
    for _ in range(draws):
        gold = good.draw("entities", rng)
        before, nearby, worse = (estimate(run.under(gold), run.sizes, "entities") for run in (good, near, bad))
        close += true_f1[sweep(View(good.monitor)).recommended] >= max(true_f1.values()) - 0.02
        significant += change_bounds(before, worse)[1, f1] < 0
        low, high = change_bounds(before, nearby)[:, f1]
        held += low <= near.truth[f1] - good.truth[f1] <= high
    print(f"\nsweep: within 0.02 of the best F1 in {close} of {draws} draws")
    print(f"diff: the worse model's loss of F1 is significant in {significant} of {draws} draws")
    print(f"diff: from 0.9 to 0.85, the interval holds the true change of F1 in {held} of {draws} draws")


def main(draws: int = 500) -> None:
    real = [Run(log, threshold) for log, thresholds in THRESHOLDS.items() for threshold in thresholds]
    simulated = [Run(log, threshold) for log in LABELS_ALONE for threshold in (0.7, 0.55, 0.4)]
    for sampling in SAMPLINGS:
        choices = held_out_choices(real, sampling, draws // 5)
        held_out = [trial(run, sampling, draws, choice) for run, choice in zip(real, choices, strict=True)]
        report(f"{sampling}, leave one data set out", held_out)
        shipped = [each if each.choice == SHIPPED else trial(each.run, sampling, draws) for each in held_out]
        report(f"{sampling}, as shipped", shipped)
        report(f"{sampling}, simulated matcher", [trial(run, sampling, draws) for run in simulated])
    decisions(draws // 5)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
