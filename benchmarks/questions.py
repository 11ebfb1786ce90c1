"""How well a sheet of questions measures precision, with the real logs' labels as the answers.

python -m benchmarks.questions precision [DRAWS]    error, coverage and width, beside uniform pairs
python -m benchmarks.questions changes [DRAWS]      the verdict on a change, and on changes that are none
python -m benchmarks.questions speed FOLDER [DECISIONS]
"""

import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from scipy.stats import binom, norm

from benchmarks import workloads
from benchmarks.real import events_of, runs, truth_of
from er_monitor.analysis.questions.change_estimates import estimate_change
from er_monitor.analysis.questions.pair_sampling import ask_about_changes, ask_about_clusters
from er_monitor.analysis.questions.question_encoding import Answers, Question
from er_monitor.analysis.questions.run_estimates import estimates_of
from er_monitor.core.engine import Engine
from er_monitor.core.view import View
from er_monitor.model import Batch, Events
from er_monitor.notices import Notices
from er_monitor.options import Settings

SIZE, COPIES = 300, ("a/", "b/")
OTHER_RUNS = {"febrl4": (0.78, 0.7, 0.68), "abt_buy": (0.7, 0.55, 0.4), "affiliations": (0.85, 0.65, 0.55)}


class Run:
    """A log's clusters at one threshold, with what its labels say of them."""

    def __init__(self, log, threshold, events=None, copies=("",)):
        monitor = Engine(Settings(threshold=threshold))
        monitor.apply(Batch(events or events_of(log)))
        self.name, self.view, truth = f"{log} {threshold}", View(monitor), truth_of(log)
        labels = zip(truth.records.to_pylist(), truth.entity.tolist(), strict=True)
        self.entity = {copy + name: (copy, entity) for name, entity in labels for copy in copies}
        records = self.view.live_records()
        self.cluster = dict(zip(self.view.names(records).to_pylist(), self.view.cluster_of(records), strict=True))
        sizes = Counter(self.cluster.values())
        cells = Counter((cluster, self.entity[name]) for name, cluster in self.cluster.items())
        self.pairs, self.true = pairs_in(sizes), pairs_in(cells)
        self.precision = self.true / self.pairs
        self.bcubed = sum(count**2 / sizes[cluster] for (cluster, _), count in cells.items()) / len(records)

    def answered(self, sheet):
        questions = tuple(Question.from_ticket(row.ticket) for row in sheet.rows)
        return Answers(questions, {q.pair: self.entity[q.left] == self.entity[q.right] for q in questions})


def pairs_in(groups):
    return sum(size * (size - 1) // 2 for size in groups.values())


def holds(interval, truth):
    return interval.low - 1e-9 <= truth <= interval.high + 1e-9


def uniform(run):
    """The root-mean-square error of SIZE uniform pairs, and the mean width of Wilson's interval on them. Both exact."""
    p, z, yes = run.precision, norm.ppf(0.975), np.arange(SIZE + 1)
    widths = 2 * z * np.sqrt(yes * (SIZE - yes) / SIZE + z**2 / 4) / (SIZE + z**2)
    return np.sqrt(p * (1 - p) / SIZE), float(binom.pmf(yes, SIZE, p) @ widths)


def print_header(*names):
    print(f"| {' | '.join(names)} |\n{'|---' * len(names)}|")


def precision(draws=200):
    print_header("Run", "Precision", "Error", "Against uniform", "Holds", "Holds, B-cubed", "Width against Wilson's")
    ratios = []
    for log, threshold in [*runs(), *((log, each) for log, thresholds in OTHER_RUNS.items() for each in thresholds)]:
        run = Run(log, threshold)
        sheets = (run.answered(ask_about_clusters(run.view, SIZE, seed)) for seed in range(int(draws)))
        found = [estimates_of(answers, answers.draws) for answers in sheets]
        pairwise, (uniform_error, wilson) = [each.pair_precision for each in found], uniform(run)
        error = np.sqrt(np.mean([(each.value - run.precision) ** 2 for each in pairwise]))
        ratios.append(error / uniform_error)
        print(
            f"| {run.name} | {run.precision:.3f} | {error:.4f} | {ratios[-1]:.2f} "
            f"| {np.mean([holds(each, run.precision) for each in pairwise]):.1%} "
            f"| {np.mean([holds(each.bcubed_precision, run.bcubed) for each in found]):.1%} "
            f"| {np.mean([each.high - each.low for each in pairwise]) / wilson:.2f} |",
            flush=True,
        )
    print(f"\nAgainst uniform: {np.exp(np.mean(np.log(ratios))):.2f} in geometric mean, {max(ratios):.2f} at worst")


def thinned(log, threshold, seed):
    """The run with one link in 20 rejected at random. Two of these are equally accurate, but for chance."""
    events = events_of(log)
    kept = np.random.default_rng(seed).random(len(events)) > 0.05
    return Run(log, threshold, replace(events, match=(kept & (events.score >= threshold)).astype(np.int8)))


def mirrored(log, thresholds):
    """Two copies of the data, each at a threshold of its own. Swapping the two leaves every measure as it is."""
    events, copies = events_of(log), []
    for copy, threshold in zip(COPIES, thresholds, strict=True):
        left, right = (pc.binary_join_element_wise(copy, end, "") for end in (events.left, events.right))
        copies.append(replace(events, left=left, right=right, match=(events.score >= threshold).astype(np.int8)))
    return Run(log, thresholds[0], Events.concatenate(copies), COPIES)


def pairs_of_runs():
    historical = Run("historical_50k", 0.9)
    yield "historical_50k to its `_no_tf` model, at 0.9", historical, Run("historical_50k_no_tf", 0.9)
    for log, was, now in (("historical_50k", 0.5, 0.9), ("dblp_acm", 0.1, 0.99), ("patstat", 0.8, 0.5)):
        yield f"{log}, {was} to {now}", Run(log, was), Run(log, now)
    for log, was, now in (("febrl4", 0.78, 0.7), ("abt_buy", 0.7, 0.55), ("affiliations", 0.65, 0.85)):
        yield f"{log}, {was} to {now}", Run(log, was), Run(log, now)
    for log, both in (("historical_50k", (0.9, 0.8)), ("patstat", (0.8, 0.5)), ("abt_buy", (0.7, 0.55))):
        yield f"Equal: {log}, mirrored", mirrored(log, both), mirrored(log, both[::-1])
    for log, threshold in (("historical_50k", 0.9), ("febrl4", 0.78)):
        yield f"Equal but for chance: {log}, thinned", *(thinned(log, threshold, seed) for seed in (1, 2))


def changes(draws=100):
    print_header("Change", "Good changes", "Verdicts", "Holds", "Change of precision", "Holds")
    for name, before, after in pairs_of_runs():
        sheets = (after.answered(ask_about_changes(before.view, after.view, SIZE, seed)) for seed in range(int(draws)))
        found = [estimate_change(before.view, after.view, answers, Notices()) for answers in sheets]
        # The good changes are the true pairs that were gained, and the parted pairs less the true ones that were lost.
        good = (after.true - before.true + found[0].parted) / (found[0].joined + found[0].parted)
        change, verdicts = after.precision - before.precision, Counter(each.verdict for each in found)
        print(
            f"| {name} | {good:.3f} | {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())} "
            f"| {np.mean([holds(each.good_changes, good) for each in found]):.0%} | {change:+.3f} "
            f"| {np.mean([holds(each.pair_precision_change, change) for each in found]):.0%} |",
            flush=True,
        )


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "er_monitor", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def speed(folder, decisions=10_000_000):
    """`giant` and `star` are one cluster each, of millions of records and so of trillions of pairs."""
    print_header("Log", "`replay`", "`questions`", "Ratio")
    for shape in ("usual", "giant", "star"):
        log = workloads.log(Path(folder), shape, int(decisions))
        seconds("replay", log, "--until", 1)  # compile, if need be
        replay, questions = seconds("replay", log, "--json"), seconds("questions", log, "--size", SIZE)
        print(f"| {shape} | {replay:.1f} s | {questions:.1f} s | {questions / replay:.2f} |", flush=True)


if __name__ == "__main__":
    {"precision": precision, "changes": changes, "speed": speed}[sys.argv[1]](*sys.argv[2:])
