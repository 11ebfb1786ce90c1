"""Read a log into a frame of valid events, each with what is known of its place in the order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.audit.replay import INITIAL, stop_at
from er_monitor.audit.run import INVALID_KEPT
from er_monitor.audit.spark.tasks import Account, Reader, gathered, task_number
from er_monitor.audit.spark.work import Work
from er_monitor.core.judge import accepted
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.doubts import Memory
from er_monitor.inputs.layouts import LOGS
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.validation import to_batch
from er_monitor.model import DECISION, NO_MATCH_GIVEN
from er_monitor.notices import Notices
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

# Beyond any time or position, and yet after --initial.
_FAR = np.finfo(float).max


def _events(
    settings: Settings, source: int, chunks: Iterator[Chunk], reading: Reading, account: Account
) -> Iterator[pa.Table]:
    """The account counts events by their kind, by ("source", its number), and under the words below."""
    for batch in (to_batch(chunk, reading) for chunk in chunks):
        if batch.invalid and reading.stops:
            raise stop_at(batch.invalid[0])
        account.invalid += [(task_number(), bad) for bad in batch.invalid[: INVALID_KEPT - len(account.invalid)]]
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
            "scores": reading.memory.scored,
            "blank scores": bool(reading.memory.first_blank),
        }
        for what, count in counts.items():
            account.add(what, count)
        score, order = (pa.array(column, mask=np.isnan(column)) for column in (events.score, order))
        columns = events.kind, events.left, events.right, linked, score, order, np.full(len(events), source)
        yield pa.table(list(columns), _EVENTS.names)


def read_log(work: Work, sources: Sequence[Any], options: Options, notices: Notices) -> tuple[DataFrame, Account]:
    """Events as `kind`, `left`, `right`, `accepted` and `score`. Each came between its `earliest` and its `latest`.

    The two are equal where a row has an order. If none has, the sources follow each other.
    """
    settings = options.settings()
    reading = replace(Reading.of_log(options, settings, notices), stops=options.on_invalid != "skip")

    def read(reading: Reading) -> tuple[DataFrame, Account]:
        reader = Reader(LOGS, reading, partial(_events, settings), _EVENTS)
        frames = reader.read(work, dict(enumerate(sources)))
        if options.initial is not None:
            frames += replace(reader, reading=reading.for_initial()).read(work, {INITIAL: options.initial})
        return gathered(work, frames)

    rows, account = read(reading)
    if account["scores"] and account["blank scores"]:  # a task took blanks for a column that is empty throughout
        rows, account = read(replace(reading, memory=Memory(scored=True)))
    account.notices = tuple(notice for notice in account.notices if notice.code != "out_of_order")
    account.tell(notices)
    order = F.col("order") if account["ordered"] else F.col("source").cast("double")
    order = F.when(F.col("source") == INITIAL, -np.inf).otherwise(order)
    bounds = {"earliest": F.coalesce(order, F.lit(-_FAR)), "latest": F.coalesce(order, F.lit(_FAR))}
    return rows.withColumns(bounds).drop("order", "source"), account
