"""What the steps of one audit share: the session, the size of a task, and the frames that are kept."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import TypeVar

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from er_monitor.errors import UsageError, quoted

Result = TypeVar("Result")
Batches = Iterator[pa.RecordBatch]

# The one bound on memory: about so many rows go to a task, and at most so many of any table to the driver.
ROWS_SETTING, DEFAULT_ROWS = "spark.er_monitor.rowsPerTask", 1_000_000

# How many partial results one task, or the driver, merges.
FAN_IN = 16


class Work:
    """The session is the caller's: its settings are only read."""

    def __init__(self, spark: SparkSession) -> None:
        given = str(spark.conf.get(ROWS_SETTING, str(DEFAULT_ROWS)))
        if not given.isdecimal() or int(given) < 1:
            raise UsageError(f"{ROWS_SETTING} must be a whole number from 1, not {quoted(given)}")
        self.spark, self.rows = spark, int(given)
        self.cores = spark.sparkContext.defaultParallelism
        self._kept: list[DataFrame] = []

    def release(self) -> None:
        """Drop all that was kept, unless the session has ended."""
        while self._kept and self.spark.sparkContext._jsc:
            self._kept.pop().unpersist()

    def keep(self, frame: DataFrame) -> DataFrame:
        """Cache a frame on the executors' disks, and return it with no plan behind it.

        Spark copies a cached frame's plan into each plan that uses it, so plans would grow exponentially.
        A local checkpoint prevents that too, but is lost with an executor. These rows can be made again.
        """
        self._kept.append(frame.persist(StorageLevel.DISK_ONLY))
        cached = frame.select("*")._jdf
        rows = cached.queryExecution().toRdd()
        return DataFrame(self.spark._jsparkSession.internalCreateDataFrame(rows, cached.schema(), False), self.spark)

    def spread(self, frame: DataFrame, rows: int, *keys: str) -> DataFrame:
        """Partition about this many rows by their keys, whatever the session's number of shuffle partitions."""
        return frame.repartition(max(self.cores, -(-rows // self.rows)), *keys)

    def frame_of(self, **columns: pa.Array) -> DataFrame:
        """A few rows from the driver."""
        return self.spark.createDataFrame(pa.table(columns))


def packed(result: object) -> pa.RecordBatch:
    """A task's partial result, as the one row that `merged` takes."""
    return pa.record_batch({"packed": pa.array([pickle.dumps(result)], pa.binary())})


def _unpacked(batches: Iterable[pa.RecordBatch]) -> Iterator[object]:
    return (pickle.loads(value.as_py()) for batch in batches for value in batch["packed"])


def _merge_some(merge: Callable[[Result, Result], Result], nothing: Result, batches: Batches) -> Batches:
    yield packed(reduce(merge, _unpacked(batches), nothing))  # type: ignore[arg-type]


def merged(frame: DataFrame, merge: Callable[[Result, Result], Result], nothing: Result) -> Result:
    """Merge the `packed` result of every task in a tree, so that the driver meets only a few."""
    frame = frame.select("packed").where(F.col("packed").isNotNull())
    tasks = frame.rdd.getNumPartitions()
    while tasks > FAN_IN:
        tasks = -(-tasks // FAN_IN)
        frame = frame.repartition(tasks).mapInArrow(partial(_merge_some, merge, nothing), "packed binary")
    return reduce(merge, _unpacked(frame.toArrow().to_batches()), nothing)  # type: ignore[arg-type]
