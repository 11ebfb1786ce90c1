"""The Spark job of one audit: its session, its task size and its cached frames.

`SparkJob.cache` and `_unpersist` are the only users of pyspark's private attributes.
"""

import pickle
import weakref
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

# Bounds memory: about this many rows go to a task, and at most this many of any table to the driver.
ROWS_SETTING, DEFAULT_ROWS = "spark.er_monitor.rowsPerTask", 1_000_000

# How many partial results one task, or the driver, merges.
FAN_IN = 16


def _unpersist(spark: SparkSession, frames: list[DataFrame]) -> None:
    while frames and spark.sparkContext._jsc:  # it is None once the session has stopped
        frames.pop().unpersist()


class SparkJob:
    """The resources of one audit. The session belongs to the caller, so its settings are never changed.

    Attributes:
        spark: The session.
        rows: The value of `ROWS_SETTING`.
        cores: The session's default parallelism.
    """

    def __init__(self, spark: SparkSession) -> None:
        given = str(spark.conf.get(ROWS_SETTING, str(DEFAULT_ROWS)))
        if not given.isdecimal() or int(given) < 1:
            raise UsageError(f"{ROWS_SETTING} must be a whole number from 1, not {quoted(given)}")
        self.spark = spark
        self.rows = int(given)
        self.cores = spark.sparkContext.defaultParallelism
        self._cached: list[DataFrame] = []
        weakref.finalize(self, _unpersist, spark, self._cached).atexit = False

    def cache(self, frame: DataFrame) -> DataFrame:
        """Cache a frame on the executors' disks, and return it without its query plan.

        Spark copies a cached frame's plan into each plan that uses it, so plans would grow exponentially. A local
        checkpoint prevents that too, but is lost with an executor, whereas these rows can be recomputed.
        """
        self._cached.append(frame.persist(StorageLevel.DISK_ONLY))
        cached = frame.select("*")._jdf
        rows = cached.queryExecution().toRdd()
        return DataFrame(self.spark._jsparkSession.internalCreateDataFrame(rows, cached.schema(), False), self.spark)

    def repartition(self, frame: DataFrame, rows: int, *keys: str) -> DataFrame:
        """Repartition a frame of about `rows` rows by `keys`, whatever the session's number of shuffle partitions."""
        return frame.repartition(max(self.cores, -(-rows // self.rows)), *keys)

    def frame_of(self, **columns: pa.Array) -> DataFrame:
        """Make a frame from Arrow arrays on the driver."""
        return self.spark.createDataFrame(pa.table(columns))


def packed(result: object) -> pa.RecordBatch:
    """Pickle a task's partial result into the one-row batch that `merge_results` reads."""
    return pa.record_batch({"packed": pa.array([pickle.dumps(result)], pa.binary())})


def _unpacked(batches: Iterable[pa.RecordBatch]) -> Iterator[object]:
    return (pickle.loads(value.as_py()) for batch in batches for value in batch["packed"])


def _merge_some(merge: Callable[[Result, Result], Result], initial: Result, batches: Batches) -> Batches:
    yield packed(reduce(merge, _unpacked(batches), initial))  # type: ignore[arg-type]


def merge_results(frame: DataFrame, merge: Callable[[Result, Result], Result], initial: Result) -> Result:
    """Merge the `packed` results of all tasks in a tree, so that the driver receives at most `FAN_IN` of them."""
    frame = frame.select("packed").where(F.col("packed").isNotNull())
    tasks = frame.rdd.getNumPartitions()
    while tasks > FAN_IN:
        tasks = -(-tasks // FAN_IN)
        frame = frame.repartition(tasks).mapInArrow(partial(_merge_some, merge, initial), "packed binary")
    return reduce(merge, _unpacked(frame.toArrow().to_batches()), initial)  # type: ignore[arg-type]
