"""How close the estimates come to the truth, beside the plain ratio estimator.

python -m benchmarks.estimates [DRAWS]
"""

import sys
from dataclasses import astuple

import numpy as np

from benchmarks.real import draw_gold, events_of, runs, truth_of
from er_monitor.analysis.diff import accuracy_change
from er_monitor.analysis.summary import Capture
from er_monitor.analysis.sweep import sweep
from er_monitor.core.monitor import Monitor
from er_monitor.core.view import View
from er_monitor.model import Batch, Gold
from er_monitor.options import Settings


def replayed(log: str, threshold: float, sampling: str) -> Monitor:
    monitor = Monitor(Settings(threshold, sampling))
    monitor.apply(Batch(events_of(log)))
    return monitor


def under(monitor: Monitor, gold: Gold) -> Capture:
    monitor.apply(gold)
    return Capture.of(View(monitor))


def plain_ratio(capture: Capture) -> tuple[float, float]:
    """Pairwise precision as one ratio over the sampled entities, and the width of its normal interval."""
    cells, weights = capture.labelled.cells, capture.labelled.gold.weights(capture.snapshot.settings.sampling)
    true, linked = (
        weights * np.bincount(cells.entity, cells.shared * (np.maximum(partners, 1) - 1))
        for partners in (cells.shared, cells.size)
    )
    value = true.sum() / linked.sum()
    return value, 2 * 1.96 * np.sqrt(((true - value * linked) ** 2).sum()) / linked.sum()


def accuracy(draws: int) -> None:
    print(f"{'run':28}{'sampling':10}  truth   RMSE  plain  ratio  width  plain  intervals that hold the truth, %")
    for sampling in ("entities", "by-record"):
        ratios, widths, least = [], [], 1.0
        for log, threshold in runs():
            monitor, rng = replayed(log, threshold, sampling), np.random.default_rng(1)
            truth = np.array(list(under(monitor, truth_of(log)).snapshot.gold.observed.values()))
            ours, plain = [], []
            for _ in range(draws):
                capture = under(monitor, draw_gold(truth_of(log), 30 if log == "patstat" else 200, sampling, rng))
                ours.append([astuple(bounds) for bounds in capture.estimate.intervals().values()])
                plain.append(plain_ratio(capture))
            (value, low, high), (plain_value, plain_width) = np.array(ours).T, np.array(plain).T
            errors = [np.sqrt(np.mean((each - truth[0]) ** 2)) for each in (value[0], plain_value)]
            held = ((truth + 1e-9 >= low.T) & (truth - 1e-9 <= high.T)).mean(axis=0)
            figures = truth[0], *errors, errors[0] / errors[1], (high - low)[0].mean(), plain_width.mean()
            ratios.append(figures[3])
            widths.append(figures[4] / figures[5])
            least = min(least, held.min())
            print(
                f"{f'{log} {threshold}':28}{sampling:10}",
                *(f"{x:6.3f}" for x in figures),
                "",
                *(f"{x:4.0%}" for x in held),
            )
        print(
            f"{sampling}: error ratio {np.exp(np.log(ratios).mean()):.2f} in geometric mean, "
            f"{max(ratios):.2f} at worst; "
            f"width ratio {np.exp(np.log(widths).mean()):.2f}; least coverage {least:.1%}\n"
        )


def decisions(draws: int) -> None:
    log, rng = "historical_50k", np.random.default_rng(2)
    monitor = replayed(log, 0.5, "entities")
    monitor.apply(truth_of(log))
    f1 = {entry.threshold: entry.closure_f1 for entry in sweep(View(monitor)).thresholds}
    both = [replayed(name, 0.9, "entities") for name in (log, f"{log}_no_tf")]
    close = significant = 0
    for _ in range(draws):
        gold = draw_gold(truth_of(log), 200, "entities", rng)
        monitor.apply(gold)
        close += f1[sweep(View(monitor)).recommended] >= max(f1.values()) - 0.02
        significant += accuracy_change(*(under(each, gold) for each in both))["pair_f1"].significant_loss
    print(f"sweep: within 0.02 of the best F1 in {close} of {draws} draws")
    print(f"diff: the loss of F1 is significant in {significant} of {draws} draws")


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    accuracy(count)
    decisions(count // 3)
