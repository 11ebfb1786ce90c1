"""Read gold: whole on the driver if it is small, and otherwise on the executors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.gold import entity_labels, read_gold, two_entities_error, two_weights_error
from er_monitor.inputs.known_layouts import GOLD
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.files import read_chunks
from er_monitor.inputs.sources.open_source import source_name
from er_monitor.inputs.table_reader import row_parsers
from er_monitor.model import Gold, PairGold
from er_monitor.offline.spark import is_spark_frame
from er_monitor.offline.spark.executor_readers import ExecutorReader, ReadStats, quiet_notices, run_readers
from er_monitor.offline.spark.job import ROWS_SETTING, SparkJob

_LABELS = pa.schema({"record": pa.string(), "entity": pa.string(), "weight": pa.float64()})


def small_gold(job: SparkJob, source: Any, reading: ReadContext) -> Gold | PairGold | None:
    """Read the gold onto the driver, or return None if it has more rows than the driver may hold."""
    if is_spark_frame(source):
        return read_gold(source.toArrow(), reading) if source.limit(job.rows + 1).count() <= job.rows else None
    if not hasattr(source, "__arrow_c_stream__"):  # or it is on the driver already
        rows = 0
        for chunk in read_chunks(source, GOLD, replace(reading, notices=quiet_notices(), fields=None)):
            if (rows := rows + len(chunk)) > job.rows:
                return None
    return read_gold(source, reading)


def _labels(_: int, chunks: Iterator[Chunk], reading: ReadContext, stats: ReadStats) -> Iterator[pa.Table]:
    for rows in row_parsers(chunks, reading):
        name = reading.source or rows.chunk.name
        if (rows.has("left") | rows.has("pair")).any() or {"same", "set"} & rows.columns.keys():
            raise InputError(
                f"{name}: on Spark, gold of this size must be a table of record and entity. "
                f"Use a sample of it, or raise {ROWS_SETTING}"
            )
        stats.add("labels", len(labels := entity_labels(name, rows)))
        yield labels


def large_gold(job: SparkJob, source: Any, reading: ReadContext, sampling: str) -> DataFrame:
    """Read the gold on the executors, as a frame of each `record`, its `entity` and that entity's `weight`."""
    name = "the gold frame" if is_spark_frame(source) else source_name(source)
    rows, stats = run_readers(job, ExecutorReader(GOLD, reading, _labels, _LABELS).read(job, {0: source}))
    stats.tell(reading.notices)
    if not stats["labels"]:
        raise InputError(f"{name}: the gold holds no labels")

    labels = job.cache(job.repartition(rows, stats["labels"], "record").distinct())
    entities = labels.groupBy("entity").agg(
        F.count("*").alias("size"), F.min("weight").alias("least"), F.max("weight").alias("most")
    )
    entities = job.cache(entities)
    for row in entities.where("least != most").orderBy("entity").take(1):
        raise two_weights_error(name, row.entity)
    for row in labels.groupBy("record").count().where("count > 1").orderBy("record").take(1):
        one, other = labels.where(F.col("record") == row.record).orderBy("entity").take(2)
        raise two_entities_error(name, row.record, one.entity, other.entity)
    weight = F.coalesce("most", 1 / F.col("size") if sampling == "by-record" else F.lit(1.0))
    return job.cache(labels.drop("weight").join(entities.select("entity", weight.alias("weight")), "entity"))
