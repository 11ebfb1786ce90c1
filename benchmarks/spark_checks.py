"""The checks on Spark that take too long for the test suite. Each compares with one machine, and stops if they differ.

python -m benchmarks.spark_checks FOLDER [real] [random] [strained]
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from benchmarks import workloads
from benchmarks.spark_speed import parts
from er_monitor import audit
from tests.helpers import DATA, assert_holds, gold_table, random_gold
from tests.offline.spark.test_run_audit import ROWS, as_table, assert_equal, standing, start, story, write_parts

EXECUTOR_MB = 512  # Spark takes no less than 450
STRAINED_DECISIONS = 12_000_000


def _compare(name: str, found: dict, expected: dict) -> None:
    assert_equal(found, expected)
    holes = f"{len(standing(found))} black holes, and {len(standing(expected))} open on one machine"
    print(f"{name:44}equal; {found['verdict']}; {holes}", flush=True)


def real(spark: SparkSession, _: Path) -> None:
    """The eleven expected runs. Every other one keeps its gold off the driver."""
    runs = json.loads((DATA / "expected.json").read_text())["replay"]
    for number, (name, threshold) in enumerate((each, at) for each in runs for at in runs[each]):
        log, gold = DATA / "logs" / f"{name}.csv.gz", DATA / "labels" / f"{name.removesuffix('_no_tf')}.csv.gz"
        spark.conf.set(ROWS, 50_000 if number % 2 else 1_000_000)
        found = audit(log, gold=gold, threshold=float(threshold), spark="local").to_dict()
        expected = runs[name][threshold]
        assert_holds(found, expected | {"auc": {"overall": expected["auc"]["overall"]}})
        _compare(f"{name} at {threshold}", found, audit(log, gold=gold, threshold=float(threshold)).to_dict())


def random_cases(spark: SparkSession, _: Path) -> None:
    """Shuffled parts, under each kind of gold."""
    for seed in range(6):
        rng = random.Random(100 + seed)
        log, labels = as_table(story(rng, 400)), random_gold(rng, 400)
        pairs = pa.table(
            {side: [f"r{n + step}" for n in range(0, 400, 3)] for step, side in enumerate(("left", "right"))}
        )
        labelled = pairs.append_column("match", [[rng.random() < 0.5 for _ in range(len(pairs))]])
        weighted = gold_table(labels).append_column("weight", [[len(entity) / 2 for entity in labels.values()]])
        rows, gold, options = [
            (40, gold_table(labels), {"sampling": "entities", "unseen": "ignore"}),
            (200, weighted, {"sampling": "by-record", "max_size": 3}),
            (
                1000,
                gold_table(labels),
                {"duplicate_free": "*", "initial": pa.table({"record": ["r1", "x"], "cluster": [1, 1]})},
            ),
            (200, labelled, {"threshold": 0.3}),
            (200, pairs, {"unseen": "ignore"}),
            (1000, None, {"threshold": 0.8}),
        ][seed]
        spark.conf.set(ROWS, rows)
        with tempfile.TemporaryDirectory() as scratch:
            shuffled = write_parts(Path(scratch, "parts"), log, rng, 20)
            frame = gold and spark.createDataFrame(gold)
            found = audit(shuffled, gold=frame, columns={"position": "seq"}, spark="local", **options).to_dict()
        _compare(f"seed {seed}, {rows} rows a task", found, audit(log, gold=gold, **options).to_dict())


def _executors(spark: SparkSession) -> list[int]:
    """The processes that this session's JVM has started."""
    driver = spark._jvm.ProcessHandle.current()
    return [child.pid() for child in driver.children().toArray()]


def strained(spark: SparkSession, folder: Path) -> None:
    """A log with one giant cluster, larger than an executor. One executor is killed once the rounds are under way."""
    log, gold = parts(folder, "giant", STRAINED_DECISIONS), workloads.gold(folder, STRAINED_DECISIONS, 1)
    spark.conf.set(ROWS, 500_000)
    context, options = spark.sparkContext, {"gold": gold, "sampling": "entities", "columns": {"position": "seq"}}
    kept = len(context._jsc.sc().getRDDStorageInfo())
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(audit, spark.read.parquet(str(log)), **options)
        while len(context._jsc.sc().getRDDStorageInfo()) < kept + 4:  # events, pairs and two rounds
            assert not running.done(), running.exception() or "it ended before an executor could be killed"
            time.sleep(0.5)
        os.kill(victim := _executors(spark)[0], signal.SIGKILL)
        found = running.result().to_dict()
    assert victim not in _executors(spark)
    size = pq.read_table(log).nbytes / 1e6
    _compare(f"{size:.0f} MB on executors of {EXECUTOR_MB} MB, one killed", found, audit(log, **options).to_dict())
    print(f"the largest cluster holds {found['largest_cluster']:,} records")


if __name__ == "__main__":
    checks = {"real": real, "random": random_cases, "strained": strained}
    (work := Path(sys.argv[1]).absolute()).mkdir(exist_ok=True)
    session = start(EXECUTOR_MB)
    for chosen in sys.argv[2:] or checks:
        checks[chosen](session, work)
    session.stop()
