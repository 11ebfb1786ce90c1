"""A whole audit on Spark beside GraphFrames' connected components, in one session with two executors.

    python -m benchmarks.spark_speed FOLDER [--decisions N] [--shapes usual chain giant] [--algorithms NAME...]

FOLDER keeps the generated logs. Spark fetches GraphFrames from Maven Central, unless --jars names a folder that has it.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from graphframes import GraphFrame
from pyspark.sql import SparkSession

from benchmarks import workloads
from er_monitor import audit
from tests.offline.spark.test_run_audit import start

GRAPHFRAMES = "io.graphframes:graphframes-spark4_2.13:0.12.3"
PART = 250_000


def parts(folder: Path, shape: str, total: int) -> Path:
    """A workload in parts, with a `seq` for its order. A `chain` is one path, whose links come in no order."""
    path = folder / f"spark-{shape}-{total}"
    if not path.exists():
        if shape == "chain":
            ends = np.random.default_rng(0).permutation(total)
            log = pa.table({"left": workloads._ids(ends), "right": workloads._ids(ends + 1), "score": ends * 0 + 0.9})
        else:
            log = pq.read_table(workloads.log(folder, shape, total))
        log = log.append_column("seq", pa.array(np.arange(total)))
        path.mkdir(parents=True)
        for number, first in enumerate(range(0, total, PART)):
            pq.write_table(log[first : first + PART], path / f"part-{number}.parquet")
    return path


def made(make: Callable[..., Path], *arguments: object) -> Path:
    """In a process of its own, which leaves this one's memory as it is."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(make, *arguments).result()


def ours(spark: SparkSession, log: Path, gold: Path) -> int:
    frame = spark.read.parquet(str(log))
    return int(audit(frame, gold=gold, sampling="entities", columns={"position": "seq"}).clusters)


def theirs(spark: SparkSession, log: Path, algorithm: str) -> int:
    """Clusters alone: no gold, and no retraction, so any pair that was once accepted is linked."""
    frame = spark.read.parquet(str(log))
    records = frame.selectExpr("explode(array(left, right)) as id").distinct()
    links = frame.where("score >= 0.5").selectExpr("left as src", "right as dst")
    found = GraphFrame(records, links).connectedComponents(algorithm=algorithm)
    return found.select("component").distinct().count()


def _shuffled(spark: SparkSession) -> int:
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    executors = context.statusStore().executorList(False)
    return sum(executors.apply(at).totalShuffleWrite() for at in range(executors.size()))


def measure(spark: SparkSession, name: str, job: Callable[[], int]) -> float:
    """Driver memory is Python's peak, and the peak of the JVM's old generation."""
    spark.catalog.clearCache()
    spark._jvm.System.gc()
    pools = spark._jvm.java.lang.management.ManagementFactory.getMemoryPoolMXBeans()
    (old,) = (pool for pool in pools if re.search("Old|Tenured", pool.getName()))
    old.resetPeakUsage()
    Path("/proc/self/clear_refs").write_text("5")
    before, started = _shuffled(spark), time.perf_counter()
    clusters = job()
    seconds = time.perf_counter() - started
    python = int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
    print(
        f"{name:44}{seconds:7.1f} s {(_shuffled(spark) - before) / 1e6:7.0f} MB shuffled   driver: Python "
        f"{python / 1e6:.0f} MB, JVM {old.getPeakUsage().getUsed() / 1e6:.0f} MB   {clusters:,} clusters",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--decisions", type=int, default=2_000_000)
    parser.add_argument("--shapes", nargs="+", default=["usual", "chain", "giant"])
    parser.add_argument("--algorithms", nargs="*", default=["two_phase", "randomized_contraction"])
    parser.add_argument("--jars", type=Path)
    given = parser.parse_args()
    folder = given.folder.absolute()
    folder.mkdir(exist_ok=True)
    logs = {shape: made(parts, folder, shape, given.decisions) for shape in given.shapes}
    gold, small = made(workloads.gold, folder, given.decisions, 1), made(parts, folder, "usual", 2000)
    jars = {"spark.jars": ",".join(map(str, given.jars.glob("*.jar")))} if given.jars else {}
    partitions = {"spark.sql.shuffle.partitions": max(4, given.decisions // 1_000_000)}
    spark = start(4096, **(jars or {"spark.jars.packages": GRAPHFRAMES}), **partitions, **{"spark.driver.memory": "2g"})
    with tempfile.TemporaryDirectory() as checkpoints:
        spark.sparkContext.setCheckpointDir(checkpoints)
        measure(spark, "warming up, er-monitor", partial(ours, spark, small, gold))
        for algorithm in given.algorithms[:1]:
            measure(spark, "warming up, GraphFrames", partial(theirs, spark, small, algorithm))
        for shape, log in logs.items():
            own = measure(spark, f"{shape}, er-monitor", partial(ours, spark, log, gold))
            for algorithm in given.algorithms:
                peer = measure(spark, f"{shape}, GraphFrames {algorithm}", partial(theirs, spark, log, algorithm))
                print(f"    er-monitor takes {own / peer:.2f} of that time", flush=True)
    spark.stop()


if __name__ == "__main__":
    main()
