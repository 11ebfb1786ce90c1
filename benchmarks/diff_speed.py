"""The time and peak memory of `diff` on two runs of 10 million decisions, beside one `replay`.

    python -m benchmarks.diff_speed FOLDER [DECISIONS]

FOLDER keeps the generated logs. Processor time is given too, as it holds on a busy machine.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks import workloads

DECISIONS = 10_000_000
TURNS = 3


def damaged(log: Path) -> Path:
    """The same pairs in another order, with 30% of the scores halved, so that `diff` has a loss to explain."""
    path = log.with_name(f"damaged-{log.name}")
    if not path.exists():
        table, rng = pq.read_table(log), np.random.default_rng(0)
        scores = table["score"].to_numpy() * np.where(rng.random(len(table)) < 0.3, 0.5, 1)
        pq.write_table(table.set_column(2, "score", [scores]).take(rng.permutation(len(table))), path)
    return path


def cost(*arguments: object) -> tuple[float, float, float]:
    """The seconds, processor seconds and GB of one command."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "er_monitor", *map(str, arguments), "--json"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    assert not status, command
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main(folder: Path, decisions: int) -> None:
    before = workloads.log(folder, "usual", decisions)
    if not before.with_name(f"damaged-{before.name}").exists():  # a child's peak memory starts from its parent's
        damaged(before)
        os.execv(sys.executable, [sys.executable, "-m", __spec__.name, *sys.argv[1:]])
    commands = {"replay": ["replay", before], "diff": ["diff", before, damaged(before)]}
    costs = np.median([[cost(*command) for command in commands.values()] for _ in range(TURNS)], axis=0)
    for name, (seconds, processor, memory) in zip([*commands, "ratio"], [*costs, costs[1] / costs[0]], strict=True):
        print(f"{name:8}{seconds:7.2f} s {processor:7.2f} processor s {memory:6.2f} GB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else DECISIONS)
