"""Time and peak memory of whole processes, each beside its peer.

    python -m benchmarks.speed FOLDER [targets] [formats] [shapes] [small] [peers] [scale]

FOLDER keeps the generated logs, about 4 GB with `scale`. `targets` has the figures that have a target, and takes about
six minutes on two cores.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat

import pyarrow as pa
import pyarrow.parquet as pq
from networkx.utils import UnionFind

from benchmarks import real, workloads
from er_monitor import Monitor, audit
from tests.helpers import Watcher, fetch, wait_for

USUAL = 10_000_000
RELEASED = "e426afb"
TURNS = 5
ER_MONITOR = [sys.executable, "-m", "er_monitor"]

# A child's peak memory starts from its parent's, so a small process stands between this one and the measured one.
MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=-3, stderr=-3).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9)
sys.exit(bool(status))
"""


def _run(command: Sequence[object]) -> tuple[float, ...]:
    """Seconds and GB."""
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, command)]).split()))


def _show(name: str, found: tuple[float, ...], against: tuple[float, ...] | None) -> tuple[float, ...]:
    seconds, memory = found
    ratios = f"   {seconds / against[0]:.2f} of the time, {memory / against[1]:.2f} of the memory" if against else ""
    print(f"{name:44}{seconds:7.2f} s {memory:6.2f} GB{ratios}", flush=True)
    return found


def measure(name: str, *command: object, against: tuple[float, ...] | None = None, runs: int = 2) -> tuple[float, ...]:
    """The better of some runs."""
    return _show(name, min(_run(command) for _ in range(runs)), against)


def medians(commands: dict[str, list]) -> dict[str, tuple[float, ...]]:
    """Each command's median seconds and GB. They take turns, so that a busy spell falls on all of them."""
    turns = [[_run(command) for command in commands.values()] for _ in range(TURNS)]
    by_command = zip(commands, zip(*turns, strict=True), strict=True)
    return {name: tuple(map(median, zip(*runs, strict=True))) for name, runs in by_command}


def in_turns(commands: dict[str, list]) -> None:
    """Show each command's medians, against the first's."""
    first = None
    for name, found in medians(commands).items():
        _show(name, found, first)
        first = first or found


def replay(folder: Path, shape: str = "usual", total: int = USUAL, suffix: str = "parquet", percent: int = 1) -> list:
    log, gold = workloads.log(folder, shape, total, suffix), workloads.gold(folder, total, percent)
    return [*ER_MONITOR, "replay", log, "--gold", gold, "--sampling", "entities", "--json"]


def peer(folder: Path, name: str, suffix: str = "parquet") -> list:
    inputs = workloads.log(folder, "usual", USUAL, suffix), workloads.gold(folder, USUAL, 1)
    return [sys.executable, "-m", "benchmarks.peers", name, *inputs]


def released_replay(folder: Path) -> list:
    """Unpack and compile the last release, and return its command for the usual workload."""
    if not (old := folder / RELEASED).exists():
        old.mkdir()
        subprocess.run(["tar", "-xC", old], input=subprocess.check_output(["git", "archive", RELEASED]), check=True)
    python = ["env", f"PYTHONPATH={old}", sys.executable, "-P"]
    _run([*python, *replay(folder, total=1000)[1:]])
    return [*python, *replay(folder)[1:]]


def first_replay(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        measure(
            "the first replay, of 1,000 rows", "env", f"NUMBA_CACHE_DIR={cache}", *replay(folder, total=1000), runs=1
        )


def targets(folder: Path) -> None:
    _run(replay(folder, total=1000))  # compiles this checkout, and its Python files as an install does
    first_replay(folder)
    first_demo(folder)
    with tempfile.TemporaryDirectory() as out:
        references = {"pyarrow and scipy": peer(folder, "batch"), RELEASED: released_replay(folder)}
        variants = {"with --out": [*replay(folder), "--out", out], "full gold": replay(folder, percent=100)}
        found = medians(references | {"usual": replay(folder)} | variants)
    for name in references:
        _show(name, found[name], None)
        _show("  the usual workload, against that", found["usual"], found[name])
    for name in variants:
        _show(f"{name}, against the usual workload", found[name], found["usual"])


def formats(folder: Path) -> None:
    for suffix in ("parquet", "csv", "jsonl"):
        theirs, ours = peer(folder, "batch", suffix), replay(folder, suffix=suffix)
        in_turns({f"pyarrow and scipy, {suffix}": theirs, f"er-monitor, {suffix}": ours})


def shapes(folder: Path) -> None:
    in_turns({shape: replay(folder, shape) for shape in ("usual", "giant", "star", "rescored")})


def peers(folder: Path) -> None:
    usual = measure("the usual workload", *replay(folder))
    measure("networkx and river in a loop", *peer(folder, "obvious"), against=usual, runs=1)
    measure("Splink's clustering", *peer(folder, "splink"), against=usual, runs=1)


def scale(folder: Path) -> None:
    usual = measure("the usual workload", *replay(folder))
    measure("100M decisions", *replay(folder, total=10 * USUAL), against=usual, runs=1)


def retraction(records: int) -> float:
    links = [{"left": f"r{n}", "right": f"r{n + 1}"} for n in range(records - 1)]
    (monitor := Monitor()).extend(links)
    random.Random(0).shuffle(links)
    rejections = pa.Table.from_pylist([link | {"match": False} for link in links])
    started = time.perf_counter()
    monitor.extend(rejections)
    return time.perf_counter() - started


def hub_churn(rounds: int = 10_000) -> None:
    """A record is linked and deleted again and again, beside as many events that leave no work behind."""
    times = []
    for name in (lambda _: "hub", "other{}".format):
        steps = ([{"left": name(n), "right": f"r{n}"}, {"op": "delete", "left": name(n)}] for n in range(rounds))
        events = [{"op": None, "right": None} | event for step in steps for event in step]
        times.append(min(repeat(partial(audit, pa.Table.from_pylist(events)), number=1, repeat=3)))
    print(f"deleting and relinking a hub {rounds:,} times: {times[0] / times[1]:.1f} times as long as with no hub")


def one_by_one(folder: Path, count: int = 200_000) -> None:
    events = pq.read_table(workloads.log(folder, "usual", count)).to_pylist()

    def ours() -> None:
        monitor = Monitor()
        for event in events:
            monitor.add(**event)

    def theirs() -> None:
        clusters = UnionFind()
        for event in events:
            if event["score"] >= 0.5:
                clusters.union(event["left"], event["right"])
            else:
                clusters[event["left"]], clusters[event["right"]]

    own, other = (min(repeat(loop, number=1, repeat=2)) for loop in (ours, theirs))
    print(f"Monitor.add: {own / count * 1e6:.0f} microseconds, {own / other:.1f} times a loop over UnionFind")


def first_demo(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        demo = Watcher(folder / "demo.log", command="demo", env=os.environ | {"NUMBA_CACHE_DIR": cache})
        for status, what in ((503, "the start-up page"), (200, "the live page")):
            wait_for(lambda status=status: fetch(demo.url)[0] == status, 300)
            print(f"the first demo, to {what}: {time.perf_counter() - started:.1f} s")
        demo.stop()


def small(folder: Path) -> None:
    measure("--help", *ER_MONITOR, "--help")
    measure("ten rows", *replay(folder, total=10, suffix="csv"))
    one_by_one(folder)
    hub_churn()
    short, long = (min(retraction(records) for _ in range(3)) for records in (20_000, 200_000))
    print(f"retracting a chain of 20,000: {short:.3f} s; of 200,000: {long:.3f} s, {long / short:.1f} times as long")
    inputs = real.log_path("historical_50k"), "--gold", real.DATA / "labels/historical_50k.csv.gz", "--json"
    once = measure("historical_50k, replay", *ER_MONITOR, "replay", *inputs)
    measure("historical_50k, sweep of 100 thresholds", *ER_MONITOR, "sweep", *inputs, against=once)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    parts = {part.__name__: part for part in (targets, formats, shapes, small, peers, scale)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen](folder)
