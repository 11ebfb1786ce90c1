"""`watch` over a long life: kills during upkeep, churn, restarts, and posts.

python -m benchmarks.longevity kills [KILLS] | churn [EVENTS] | restart [PAIRS] | posts [EVENTS]
"""

import json
import os
import random
import sys
import tempfile
import time
from contextlib import closing
from functools import wraps
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import workloads
from er_monitor.cli import main
from er_monitor.core.engine import warm_up
from er_monitor.live.maintenance import scheduler
from er_monitor.live.maintenance.compaction import Compactor
from er_monitor.notices import log
from er_monitor.store.journal_reader import JournalReader
from tests import helpers
from tests.helpers import Watcher
from tests.live.kill_simulation import Lives

LIVE_PAIRS = 100
KEPT_EVENTS = 100_000
ROUNDS = 10
POST_EVENTS = 1000
UPKEEP_VARIABLE = "BENCHMARK_UPKEEP"  # "off", or a file in which a watch lists when it was busy with a checkpoint


def kills(folder: Path, count: int = 1000) -> None:
    warm_up()
    log.disabled = True
    lives, rng, outcomes = Lives(folder), random.Random(0), []
    while lives.kills.total() < count:
        outcomes.append(lives.live(rng) == lives.expected)
    print(f"{lives.kills.total():,} kills in {len(outcomes)} lives; equal to an unbroken run: {sum(outcomes)}")
    for kind, killed in lives.kills.items():
        hit, places = (sum(each == kind for each, _ in some) for some in (lives.hit, lives.places))
        print(f"  {kind}: {killed} kills, at {hit} of its {places} lines and statements")


def _churn_rows(start: int, stop: int) -> pa.Table:
    """Link a new pair, and delete the two records of an old one."""
    step, turn = np.divmod(np.arange(start, stop), 3)
    left = np.where(turn == 0, 2 * step, 2 * (step - LIVE_PAIRS) + turn - 1)
    left, right = (pc.binary_join_element_wise("r", pa.array(n).cast(pa.string()), "") for n in (left, left + 1))
    links = pa.array(turn == 0)
    op, score = pc.if_else(links, None, "delete"), pc.if_else(links, 0.9, None)
    return pa.table({"op": op, "left": left, "right": pc.if_else(links, right, None), "score": score})


def churn(folder: Path, events: int = 10_000_000) -> None:
    (path := folder / "log.csv").write_text("op,left,right,score\n")
    watcher = Watcher(folder / "out", path, "--state", folder / "state", "--keep-events", KEPT_EVENTS)
    watcher.wait_for("er_ready", 1)
    found, plain = [], pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")

    def use() -> tuple[int, float]:
        disk = sum(path.stat().st_size for path in (folder / "state").iterdir())
        return disk, watcher.metrics().get("process_resident_memory_bytes", 0)

    for start, stop in ((0, events // 10), (events // 10, events)):
        with path.open("ab") as file:
            pyarrow.csv.write_csv(_churn_rows(start, stop), file, plain)
        peak = np.zeros(2)
        while watcher.metrics().get("er_events_total") != stop:
            peak = np.maximum(peak, use())
            time.sleep(0.05)
        time.sleep(5)
        found.append(np.array([*use(), *peak]) / 1e6)
        print("{:,} events: {:.2f} MB on disk and {:.0f} in memory; peaks {:.1f} and {:.0f}".format(stop, *found[-1]))
    print("growth: disk {:.2f}, memory {:.2f}; of the peaks, {:.2f} and {:.2f}".format(*found[1] / found[0]))
    watcher.stop()


def _ingest(watcher: Watcher, parts: list[Path], watched: Path, position: int) -> tuple[float, np.ndarray]:
    """The seconds that these parts took, and when each scrape began with how long it took."""
    for part in parts:
        (watched / part.name).hardlink_to(part)
    started, scrapes = time.time(), []
    while True:
        asked, reached = time.time(), watcher.metrics().get("er_events_total") == position
        scrapes.append((asked, time.time() - asked))
        if reached:
            return time.time() - started, np.array(scrapes)
        time.sleep(0.1)


def _rescored_parts(folder: Path, pairs: int) -> list[Path]:
    """Write a file for each round. All of them score the same pairs."""
    table, parts, rng = pq.read_table(workloads.log(folder, "usual", pairs)), [], np.random.default_rng(0)
    for number in range(ROUNDS):
        scores = (table["score"].to_numpy() + rng.normal(0, 0.01, len(table))).clip(0, 1).round(6)
        parts.append(folder / f"part-{number}.parquet")
        pq.write_table(table.set_column(2, "score", [scores]), parts[-1], use_dictionary=False)
        os.utime(parts[-1], (0, 0))  # long settled
    return parts


def restart(folder: Path, pairs: int = 10_000_000) -> None:
    """Score the same pairs ten times at full speed, and time restarts after the first round and each of the last three.

    A kill may fall anywhere between two checkpoints, so the late restarts differ. Above 2 million, `pairs` must be a
    multiple of that.
    """
    parts, busy = _rescored_parts(folder, pairs), folder / "busy"
    warm_up()
    helpers.COMMAND[:] = [sys.executable, "-m", "benchmarks.longevity"]

    def start(name: str, position: int) -> tuple[Watcher, float]:
        (folder / name).mkdir(exist_ok=True)
        upkeep, keep = (str(busy), ["--keep-events", pairs]) if name == "with" else ("off", [])
        arguments = folder / name, "--state", folder / f"{name}-state", *keep
        started, watcher = time.time(), Watcher(folder / "out", *arguments, env=os.environ | {UPKEEP_VARIABLE: upkeep})
        watcher.wait_for("er_events_total", position, 900)
        return watcher, time.time() - started

    watcher, _ = start("without", 0)
    first_without, _ = _ingest(watcher, parts[:1], folder / "without", pairs)
    later_without = _ingest(watcher, parts[1:3], folder / "without", 3 * pairs)[0] / 2
    watcher.kill()

    watcher, _ = start("with", 0)
    ingest, scrapes, killed, stopped = [], [], [], []
    for done, rounds in pairwise((0, 1, ROUNDS - 2, ROUNDS - 1, ROUNDS)):
        seconds, more = _ingest(watcher, parts[done:rounds], folder / "with", rounds * pairs)
        watcher.kill()
        ingest.append(seconds / (rounds - done))
        scrapes.extend(more)
        with closing(JournalReader(folder / "with-state")) as stored:
            tail = rounds * pairs - max((info.position for info in stored.checkpoints), default=0)
        watcher, seconds = start("with", rounds * pairs)
        killed.append(seconds)
        ratio = seconds / killed[0]
        print(f"restart after kill -9 at {rounds * pairs:,}: {seconds:.1f} s, {ratio:.2f}; {tail:,} events replayed")
        if rounds in (1, ROUNDS):
            watcher.process.terminate()
            watcher.process.wait()
            watcher, seconds = start("with", rounds * pairs)
            stopped.append(seconds)
            print(f"restart after SIGTERM at {rounds * pairs:,}: {seconds:.1f} s, {seconds / stopped[0]:.2f}")
    watcher.kill()

    for what, without, seconds in (("new", first_without, ingest[0]), ("rescored", later_without, ingest[1])):
        print(
            f"{what} pairs: {pairs / without:,.0f} events a second without checkpoints, "
            f"{pairs / seconds:,.0f} with them: {1 - without / seconds:.1%} slower"
        )
    spans, scrapes = np.loadtxt(busy, ndmin=2), np.array(scrapes)
    during = scrapes[((scrapes[:, :1] >= spans[:, 0]) & (scrapes[:, :1] <= spans[:, 1])).any(axis=1), 1]
    print(f"scrapes during one: {np.quantile(during, 0.99) * 1000:.0f} ms at the 99th percentile of {len(during)}")


def posts(folder: Path, events: int = 2_000_000) -> None:
    """One sender, which waits for each answer."""
    rows = workloads.log(folder, "usual", events, "jsonl").read_bytes().splitlines(keepends=True)
    watcher = Watcher(folder / "out", "http", "--state", folder / "state")
    watcher.wait_for("er_ready", 1)
    connection, started = HTTPConnection("127.0.0.1", watcher.port), time.perf_counter()
    for first in range(0, len(rows), POST_EVENTS):
        body = b"".join(rows[first : first + POST_EVENTS])
        connection.request("POST", "/api/events", body, {"Idempotency-Key": str(first)})
        assert json.load(connection.getresponse())["position"] == min(first + POST_EVENTS, len(rows))
    print(f"{len(rows) / (time.perf_counter() - started):,.0f} events a second, in posts of {POST_EVENTS:,}")
    print(
        f"for each second of the monitor's CPU time: {len(rows) / watcher.metrics()['process_cpu_seconds_total']:,.0f}"
    )
    watcher.stop()


def _timed(method, path: str):
    @wraps(method)
    def timed(*arguments):
        started, result = time.time(), method(*arguments)
        with Path(path).open("a") as file:
            print(started, time.time(), file=file)
        return result

    return timed


def _watch(upkeep: str) -> int:
    if upkeep == "off":
        scheduler.TAIL_EVENTS = sys.maxsize
    else:
        Compactor.checkpoint, Compactor.read_back = (
            _timed(each, upkeep) for each in (Compactor.checkpoint, Compactor.read_back)
        )
    return main()


if __name__ == "__main__":
    if sys.argv[1] == "watch":
        sys.exit(_watch(os.environ[UPKEEP_VARIABLE]))
    with tempfile.TemporaryDirectory() as name:
        {"kills": kills, "churn": churn, "restart": restart, "posts": posts}[sys.argv[1]](
            Path(name), *map(int, sys.argv[2:])
        )
