"""How well a sheet measures recall, with the real logs' labels as answers. docs/accuracy-methods.md has the results.

python -m benchmarks.recall accuracy [SHEETS]       error, coverage and width
python -m benchmarks.recall speed FOLDER [RECORDS]  time and memory of the draw, at that size and at a tenth of it
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.questions import SIZE, holds, print_header
from benchmarks.real import DATA, log_path, truth_of
from er_monitor.analysis.questions.question_encoding import Answers
from er_monitor.analysis.questions.recall_sampling import RecallPool, ask_about_recall
from er_monitor.analysis.questions.run_estimates import estimates_of
from er_monitor.config import from_python
from er_monitor.offline.draw_questions import uncompared_in
from er_monitor.offline.replay import replay

# The first threshold of each log is the one that a user might run. The others over-merge it, some of them grossly.
THRESHOLDS = {
    "historical_50k": (0.9, 0.5),
    "historical_50k_no_tf": (0.999, 0.9),
    "dblp_acm": (0.99, 0.1),
    "febrl4": (0.9, 0.78, 0.7),
    "abt_buy": (0.7, 0.55, 0.4),
    "affiliations": (0.85, 0.65, 0.55),
    "aminer_authors": (0.98, 0.96, 0.5),
}
UNCOMPARED = 0.3
SHEETS_PER_SEARCH = 20


def records_path(log):
    return DATA / "records" / f"{log.removesuffix('_no_tf')}.csv.gz"


def pairs_in(*columns):
    counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2


class Run:
    """A log at one threshold, less every decision about a share of its records, with its true recall."""

    def __init__(self, log, threshold, uncompared=0.0):
        truth = truth_of(log)
        self.name = f"{log} {threshold}" + (f", {uncompared:.0%} never compared" if uncompared else "")
        self.entity = dict(zip(truth.records.to_pylist(), truth.entity.tolist(), strict=True))
        table = pyarrow.csv.read_csv(log_path(log))
        lost = truth.records.filter(np.random.default_rng(0).random(len(truth.records)) < uncompared)
        self.log = table.filter(pc.invert(pc.or_(pc.is_in(table["left"], lost), pc.is_in(table["right"], lost))))
        self.run = replay([self.log], from_python("replay", {"threshold": threshold, "records": records_path(log)}))
        numbers = self.run.view.find(truth.records)
        cluster = np.where(numbers >= 0, self.run.view.cluster_of(numbers), -1 - np.arange(len(numbers)))
        together, true, joined = pairs_in(cluster, truth.entity), pairs_in(truth.entity), pairs_in(cluster)
        self.precision, self.recall, self.f1 = together / joined, together / true, 2 * together / (joined + true)

    def answered_sheets(self, count):
        """The search takes most of the time, so one serves several sheets."""
        view = self.run.view
        for seed in range(count):
            rng = np.random.default_rng(seed)
            if seed % SHEETS_PER_SEARCH == 0:
                pool = RecallPool.of(view, self.run.records, uncompared_in(self.run), rng)
            questions = tuple(ask_about_recall(view, pool, SIZE, rng))
            yield Answers(questions, {q.pair: self.entity[q.left] == self.entity[q.right] for q in questions})


def cases():
    yield "Usual thresholds", [(log, thresholds[0]) for log, thresholds in THRESHOLDS.items()]
    yield "Never compared", [(log, each[0], UNCOMPARED) for log, each in THRESHOLDS.items() if "no_tf" not in log]
    yield "Lower thresholds", [(log, each) for log, thresholds in THRESHOLDS.items() for each in thresholds[1:]]


def scores(run, sheets):
    """The root-mean-square error of recall, how often its interval and that of F1 hold, and its mean width."""
    found = [estimates_of(answers, answers.draws) for answers in sheets]
    found = [each for each in found if each.pair_recall]
    return (
        np.sqrt(np.mean([(each.pair_recall.value - run.recall) ** 2 for each in found])),
        np.mean([holds(each.pair_recall, run.recall) for each in found]),
        np.mean([holds(each.pair_f1, run.f1) for each in found]),
        np.mean([each.pair_recall.high - each.pair_recall.low for each in found]),
    )


def accuracy(sheets=60):
    print_header("Run", "Precision", "Recall", "Error", "Holds", "Holds, F1", "Width")
    row = "| {} | {} | {:.3f} | {:.0%} | {:.0%} | {:.2f} |".format
    for title, runs in cases():
        results = []
        for run in (Run(*arguments) for arguments in runs):
            results.append(scores(run, run.answered_sheets(int(sheets))))
            print(row(run.name, f"{run.precision:.2f} | {run.recall:.3f}", *results[-1]), flush=True)
        error, *others = np.transpose(results)
        print(row(f"**{title}: mean**", " | ", np.exp(np.log(error).mean()), *np.mean(others, axis=1)))


def write_people(folder, count):
    """People whose fields are drawn from those of historical_50k, three records each, and a log that links some."""
    real = pyarrow.csv.read_csv(records_path("historical_50k"))
    rng = np.random.default_rng(0)
    ids = pa.array([f"p{number}" for number in range(count)])
    columns = {"record": ids}
    for name in real.column_names[1:]:
        shared = rng.integers(len(real), size=count)[np.arange(count) // 3]
        columns[name] = real[name].take(np.where(rng.random(count) < 0.2, rng.integers(len(real), size=count), shared))
    left = np.tile(np.arange(count), 5)
    right = np.append(np.arange(count) // 3 * 3, rng.integers(count, size=4 * count))
    score = np.where(left // 3 == right // 3, rng.beta(4, 2, len(left)), rng.beta(1, 20, len(left)))
    paths = folder / f"log-{count}.parquet", folder / f"records-{count}.parquet"
    pq.write_table(pa.table({"left": ids.take(left), "right": ids.take(right), "score": score}), paths[0])
    pq.write_table(pa.table(columns), paths[1])
    return paths


def speed(folder, records=1_000_000):
    print_header("Records", "Seconds", "Processor seconds", "Memory")
    for count in (int(records) // 10, int(records)):
        log, table = write_people(Path(folder), count)
        command = ["questions", log, "--records", table, "--about", "recall", "--size", str(SIZE)]
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "er_monitor", *command], stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        assert status == 0
        seconds = f"{time.perf_counter() - start:.0f} | {used.ru_utime + used.ru_stime:.0f}"
        print(f"| {count:,} | {seconds} | {used.ru_maxrss / 2**20:.1f} GB |", flush=True)


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed}[sys.argv[1]](*sys.argv[2:])
