"""Run the usual readers on the executors: on the parts of a folder, or on the partitions of a data frame."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any, Self
from uuid import UUID, uuid4

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.errors import InputError, NotFound
from er_monitor.inputs.chunk import Chunk, columns_needed
from er_monitor.inputs.formats.typed_tables import FRAME
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.delta import DeltaPart
from er_monitor.inputs.sources.files import current_parts, read_chunks, read_part
from er_monitor.inputs.sources.object_stores import Location, locate
from er_monitor.inputs.sources.transient_notices import DiscardedNotices
from er_monitor.model import ASSIGNMENT, DECISION, DELETE, RECORD, InvalidEvent
from er_monitor.notices import InputInfo, Notice, Notices
from er_monitor.offline.replayed_run import INVALID_KEPT
from er_monitor.offline.spark import is_spark_frame
from er_monitor.offline.spark.job import Batches, SparkJob, merge_results, packed

BYTES_PER_TASK = 2**27

Part = Location | DeltaPart


@dataclass
class ReadStats:
    """The counts, notices and errors of reading. Its size is bounded, however many tasks are merged into it."""

    counts: dict[object, int] = field(default_factory=dict)
    invalid: list[tuple[int, InvalidEvent]] = field(default_factory=list)  # the first few, each with its task
    failures: list[tuple[int, InputError]] = field(default_factory=list)  # the first
    notices: tuple[Notice, ...] = ()
    inputs: tuple[InputInfo, ...] = ()

    def add(self, what: object, count: int) -> None:
        """Add `count` to the counter `what`."""
        self.counts[what] = self[what] + int(count)

    def __getitem__(self, what: object) -> int:
        return self.counts.get(what, 0)

    @property
    def events(self) -> int:
        """The number of valid events."""
        return sum(self[kind] for kind in (DECISION, RECORD, DELETE, ASSIGNMENT))

    def tell(self, notices: Notices) -> None:
        """Copy the notices and the input descriptions to `notices`."""
        for notice in self.notices:
            notices.add(notice.code, notice.message)
        for info in self.inputs:
            notices.describe_input(info, merge=True)

    def merge(self, other: Self) -> "ReadStats":
        """Combine the statistics of two tasks."""
        notices = quiet_notices()
        for each in (self, other):
            each.tell(notices)
        return ReadStats(
            {what: self[what] + other[what] for what in self.counts | other.counts},
            sorted(self.invalid + other.invalid, key=lambda each: each[0])[:INVALID_KEPT],
            sorted(self.failures + other.failures, key=lambda each: each[0])[:1],
            notices.all,
            notices.inputs,
        )


def quiet_notices() -> Notices:
    """Return a collector that keeps notices without logging them. The driver logs each once."""
    return Notices(DiscardedNotices())


# Converts the chunks of the source with this number to tables, and updates the statistics.
Convert = Callable[[int, Iterator[Chunk], ReadContext, ReadStats], Iterator[pa.Table]]


def task_number() -> int:
    """Return the index of the partition that the current task reads."""
    return context.partitionId() if (context := TaskContext.get()) else 0


@dataclass(frozen=True)
class ExecutorReader:
    """Reads sources on the executors into frames of `schema`.

    Each task adds one row whose only value is `packed`, its pickled `ReadStats`. A Spark accumulator would count a
    retried task twice, which a row cannot.
    """

    catalogue: Catalogue
    reading: ReadContext
    convert: Convert
    schema: pa.Schema
    # Spark would answer an equal plan from the cache of an earlier audit, though the files had changed.
    token: UUID = field(default_factory=uuid4)

    def read(self, job: SparkJob, sources: dict[int, Any]) -> list[DataFrame]:
        """Return lazy frames for the sources, which are paths or data frames keyed by their numbers."""
        schema = job.spark.createDataFrame(self._schema_with_stats.empty_table()).schema
        frames, parts = [], []
        for number, source in sources.items():
            if is_spark_frame(source):
                frames.append(self._of_frame(source).mapInArrow(partial(self._rows, number, source.columns), schema))
            elif hasattr(source, "__arrow_c_stream__"):
                frames += self.read(job, {number: job.spark.createDataFrame(pa.table(source))})
            else:
                root = absolute_location(source)
                parts += [(number, root, part) for part in _parts(root)]
        if parts:
            size = sum((part.path if isinstance(part, DeltaPart) else part).stat().st_size for *_, part in parts)
            tasks = min(len(parts), max(job.cores, size // BYTES_PER_TASK))
            frames.append(job.spark.range(0, tasks, 1, tasks).mapInArrow(partial(self._files, parts, tasks), schema))
        return frames

    @property
    def _schema_with_stats(self) -> pa.Schema:
        return self.schema.append(pa.field("packed", pa.binary()))

    def _of_frame(self, frame: DataFrame) -> DataFrame:
        """Rename the columns by index, and null those that have no role, so that Spark need not read them."""
        if not (layout := self.reading.find_layout(self.catalogue, frame.columns)):
            raise self.catalogue.refusal(FRAME, frame.columns, self.reading.columns)
        self.reading.report_layout(FRAME, self.catalogue, layout)  # a frame may have no partition to do so
        names, needed = [f"c{at}" for at in range(len(frame.columns))], columns_needed(layout)
        blank = F.lit(None).cast("string")
        return frame.toDF(*names).select([name if at in needed else blank.alias(name) for at, name in enumerate(names)])

    def _rows(self, number: int, names: list[str], batches: Batches) -> Batches:
        def chunks(reading: ReadContext) -> Iterator[Chunk]:
            named = (batch.rename_columns(names) for batch in batches)
            for first in named:
                stream = pa.RecordBatchReader.from_batches(first.schema, chain([first], named))
                for chunk in read_chunks(stream, self.catalogue, reading):
                    yield replace(chunk, origin=partial(_in_partition, chunk.origin))

        return self._run([(number, chunks)])

    def _files(self, parts: Sequence[tuple[int, Location, Part]], tasks: int, _: Batches) -> Batches:
        own = parts[task_number() * len(parts) // tasks : (task_number() + 1) * len(parts) // tasks]
        return self._run((number, partial(read_part, root, part, self.catalogue)) for number, root, part in own)

    def _run(self, pieces: Iterable[tuple[int, Callable[[ReadContext], Iterator[Chunk]]]]) -> Batches:
        """Read one task's inputs. An `InputError` is returned in the statistics, as Spark would retry and bury it."""
        stats, reading = ReadStats(), replace(self.reading, notices=quiet_notices())
        try:
            for number, chunks in pieces:
                for table in self.convert(number, chunks(reading), reading, stats):
                    yield from self._filled(table)
        except InputError as error:
            stats.failures.append((task_number(), error))
        stats.notices, stats.inputs = reading.notices.all, reading.notices.inputs
        yield from self._filled(pa.table(packed(stats)))

    def _filled(self, table: pa.Table) -> list[pa.RecordBatch]:
        schema = self._schema_with_stats
        columns = [table[name] if name in table.column_names else pa.nulls(len(table)) for name in schema.names]
        return pa.table(columns, schema.names).cast(schema).to_batches()


def _in_partition(origin: Callable[[int], str], row: int) -> str:
    return f"{origin(row)} of partition {task_number()}"


def absolute_location(name: Any) -> Location:
    """Return an absolute path or a URL, which means the same on an executor as on the driver."""
    return found.absolute() if isinstance(found := locate(name), Path) else found


def _parts(root: Location) -> Sequence[Part]:
    if not root.exists():
        raise NotFound(f"{root}: cannot be read: No such file or directory")
    parts = current_parts(root)
    if not all(isinstance(part, DeltaPart) or part.is_file() for part in parts):
        raise InputError(f"{root} is a pipe or a device, which executors cannot read; save it as a file")
    return parts


def run_readers(job: SparkJob, frames: list[DataFrame]) -> tuple[DataFrame, ReadStats]:
    """Run the reading and cache it. Return the rows and the merged statistics, or raise the first task's error."""
    rows = job.cache(reduce(lambda one, other: one.union(other), frames))
    stats = merge_results(rows, ReadStats.merge, ReadStats())
    for _, error in stats.failures:
        raise error
    return rows.where(F.col("packed").isNull()).drop("packed"), stats
