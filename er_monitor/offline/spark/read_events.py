"""Read a log into a Spark frame of valid events, each with bounds on its position in the log."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.core.gold_judge import accepted
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.data_warnings import ReadHistory
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import DECISION, NO_MATCH_GIVEN
from er_monitor.notices import NoticeCode, Notices
from er_monitor.offline.replay import INITIAL, invalid_event_error
from er_monitor.offline.replayed_run import INVALID_KEPT
from er_monitor.offline.spark.executor_readers import ExecutorReader, ReadStats, run_readers, task_number
from er_monitor.offline.spark.job import SparkJob
from er_monitor.options import Options, Settings

_EVENTS = pa.schema(
    {
        "kind": pa.int8(),
        "left": pa.string(),
        "right": pa.string(),
        "accepted": pa.bool_(),
        "score": pa.float64(),
        "order": pa.float64(),
        "source": pa.int32(),
    }
)

# Bounds every time and position. The rows of --initial are at minus infinity, and so still come first.
_FAR = np.finfo(float).max


def _events(
    settings: Settings, source: int, chunks: Iterator[Chunk], reading: ReadContext, stats: ReadStats
) -> Iterator[pa.Table]:
    """Validate chunks and yield their events. `stats` counts them by kind, by ("source", number) and by name."""
    for batch in (to_batch(chunk, reading) for chunk in chunks):
        if batch.invalid and reading.stop_on_invalid:
            raise invalid_event_error(batch.invalid[0])
        stats.invalid += [(task_number(), bad) for bad in batch.invalid[: INVALID_KEPT - len(stats.invalid)]]
        events, linked = batch.events, accepted(batch.events, settings)
        order = events.position if "position" in reading.columns else events.time
        order = np.full(len(events), np.nan) if order is None or source == INITIAL else order
        unscored = (events.kind == DECISION) & np.isnan(events.score)
        counts: dict[Any, Any] = {
            **dict(enumerate(np.bincount(events.kind))),
            ("source", source): len(events),
            "accepted": linked.sum(),
            "unscored": (unscored & (events.match == NO_MATCH_GIVEN)).sum(),
            "invalid": batch.invalid_count,
            "skipped": batch.skipped,
            "ordered": (~np.isnan(order)).sum(),
            "scores": reading.history.scored,
            "blank scores": bool(reading.history.first_blank_score),
        }
        for what, count in counts.items():
            stats.add(what, count)
        score, order = (pa.array(column, mask=np.isnan(column)) for column in (events.score, order))
        columns = events.kind, events.left, events.right, linked, score, order, np.full(len(events), source)
        yield pa.table(list(columns), _EVENTS.names)


def read_log(job: SparkJob, sources: Sequence[Any], options: Options, notices: Notices) -> tuple[DataFrame, ReadStats]:
    """Read the sources and --initial on the executors.

    Returns:
        A frame of `kind`, `left`, `right`, `accepted`, `score`, `earliest` and `latest`, and the statistics of the
        reading. The last two columns bound the event's position, and are equal if its row has a time or a position. If
        no row has one, the sources are taken to follow each other.
    """
    settings = options.settings()
    reading = replace(ReadContext.of_log(options, settings, notices), stop_on_invalid=options.on_invalid != "skip")

    def read(reading: ReadContext) -> tuple[DataFrame, ReadStats]:
        reader = ExecutorReader(LOGS, reading, partial(_events, settings), _EVENTS)
        frames = reader.read(job, dict(enumerate(sources)))
        if options.initial is not None:
            frames += replace(reader, reading=reading.for_initial()).read(job, {INITIAL: options.initial})
        return run_readers(job, frames)

    rows, stats = read(reading)
    if stats["scores"] and stats["blank scores"]:  # a task took blanks for a column that is empty throughout
        rows, stats = read(replace(reading, history=ReadHistory(scored=True)))
    stats.notices = tuple(notice for notice in stats.notices if notice.code != NoticeCode.OUT_OF_ORDER)
    stats.tell(notices)
    order = F.col("order") if stats["ordered"] else F.col("source").cast("double")
    order = F.when(F.col("source") == INITIAL, -np.inf).otherwise(order)
    bounds = {"earliest": F.coalesce(order, F.lit(-_FAR)), "latest": F.coalesce(order, F.lit(_FAR))}
    return rows.withColumns(bounds).drop("order", "source"), stats
