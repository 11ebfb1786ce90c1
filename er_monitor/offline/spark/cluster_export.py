"""Have the executors write the table of clusters as a folder of parts, on a shared disk or in an object store."""

import shutil
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from er_monitor.inputs.sources.object_stores import Location
from er_monitor.notices import log
from er_monitor.offline.spark.executor_readers import task_number
from er_monitor.offline.spark.job import Batches


def _write_part(folder: Location, batches: Batches) -> Batches:
    """Write one task's rows atomically. The name depends only on the partition, so a retried task overwrites it."""
    for first in batches:
        name = f"part-{task_number():05}.parquet"
        if isinstance(folder, Path):
            folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=folder if isinstance(folder, Path) else None) as scratch:
            with pq.ParquetWriter(part := Path(scratch, name), first.schema, compression="zstd") as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
            part.replace(folder / name) if isinstance(folder, Path) else (folder / name).upload(part)
        yield pa.record_batch({"name": [name]})


def write_parts(table: DataFrame, folder: Location) -> None:
    """Write a frame as Parquet parts, replacing whatever an earlier audit left in the folder."""
    if not isinstance(folder, Path):
        folder.empty()
    elif folder.is_dir():
        shutil.rmtree(folder)
    else:
        folder.unlink(missing_ok=True)
    written = table.mapInArrow(partial(_write_part, folder), "name string").count()
    if (found := len([*folder.iterdir()]) if folder.is_dir() else 0) < written:
        log.warning(
            "%s has only %d of its %d parts, as the executors do not share that folder. Give --out in an object store",
            *(folder, found, written),
        )
