"""Read Delta tables.

`deltalake` says which files and rows are current, and the files are read as ordinary Parquet. Its own scan returns rows
in no fixed order, and the order of a log determines which decision on a pair stands.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import pyarrow as pa

from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.sources.object_stores import Location, StorePath
from er_monitor.inputs.sources.part_listing import DELTA_LOG, natural_order
from er_monitor.model import Array

_OF_A_FILE = ("path", "modification_time")
_PHYSICAL_NAME = "delta.columnMapping.physicalName"


def is_delta(path: Location) -> bool:
    """Return whether a folder is a Delta table, that is, has a Delta log."""
    return (path / DELTA_LOG).is_dir()


@dataclass(frozen=True)
class DeltaPart:
    """One file of a table's current version."""

    path: Location
    schema: pa.Schema  # of the table
    stored_as: Mapping[str, str]  # each column's name in the file
    partition: Mapping[str, Any]  # the columns that the log gives
    kept: Array | None = field(repr=False)  # false for the rows that were deleted; it may end before the file does

    def batches(self, file: Any, needed: list[int]) -> Iterator[pa.RecordBatch]:
        """Yield the columns at the `needed` indices, without deleted rows. Columns that the file lacks are null."""
        import pyarrow.parquet as pq

        parquet, start = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False), 0
        columns = [self.schema.names[index] for index in needed]
        present = [name for name in columns if self.stored_as[name] in parquet.schema_arrow.names]
        for batch in parquet.iter_batches(ROWS, columns=[self.stored_as[name] for name in present], use_threads=False):
            rows = pa.record_batch(
                {
                    name: batch[self.stored_as[name]]
                    if name in present
                    else pa.repeat(self.partition.get(name), len(batch))
                    for name in columns
                }
            )
            if self.kept is not None:
                kept = self.kept[start : start + len(batch)]
                rows = rows.filter(np.pad(kept, (0, len(batch) - len(kept)), constant_values=True))
            start += len(batch)
            yield rows


@dataclass(frozen=True)
class DeltaVersion:
    """The current version of a table: its files, the oldest first."""

    number: int
    schema: pa.Schema
    parts: list[DeltaPart]

    @classmethod
    def of(cls, root: Location) -> Self:
        """Read the Delta log of the table at `root`."""
        try:
            from deltalake import DeltaTable
            from deltalake.exceptions import DeltaError
        except ImportError:
            raise UsageError(f"{root} is a Delta table, which needs: pip install 'er-monitor[delta]'") from None
        try:
            table = DeltaTable(str(root), storage_options=_storage_options(root))
            schema, files = pa.schema(table.schema().to_arrow()), pa.table(table.get_add_actions(flatten=True))
            mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
            names = {
                each.name: each.metadata[_PHYSICAL_NAME] if mapped else each.name for each in table.schema().fields
            }
            deletes = "deletionVectors" in (table.protocol().reader_features or ())
            vectors = pa.table(table.deletion_vectors()) if deletes else None
        except (DeltaError, OSError, ValueError) as error:
            cause = root.store.redact(error) if isinstance(root, StorePath) else error
            raise InputError(f"{root}: the log of this Delta table cannot be read: {cause}") from None
        listed = files.select(
            [name for name in files.column_names if name in _OF_A_FILE or name.startswith("partition.")]
        )
        ordered = sorted(listed.to_pylist(), key=lambda file: (file["modification_time"], natural_order(file["path"])))
        kept = _kept_rows(vectors, {unquote(file["path"]) for file in ordered})
        parts = []
        for file in ordered:
            if "://" in (key := unquote(file["path"])) or key.startswith(("/", "file:")):
                raise InputError(f"{root}: this Delta table is a shallow clone, whose files lie elsewhere; copy it")
            partition = {name: file.get(f"partition.{name}", file.get(f"partition.{names[name]}")) for name in names}
            parts.append(DeltaPart(root / key, schema, names, partition, kept.get(key)))
        return cls(table.version(), schema, parts)


def _kept_rows(vectors: pa.Table | None, keys: set[str]) -> dict[str, Array]:
    """Map each file's key in the table to its bool mask of kept rows. `deltalake` names the files by full URL."""
    kept = {}
    for address, vector in zip(*vectors.select(["filepath", "selection_vector"]), strict=True) if vectors else ():
        names = unquote(address.as_py()).split("/")
        endings = ("/".join(names[start:]) for start in range(len(names)))
        if not (key := next((ending for ending in endings if ending in keys), None)):
            raise InputError(f"the Delta log deletes rows of {names[-1]}, which it does not list")
        kept[key] = vector.values.to_numpy(zero_copy_only=False)
    return kept


def _storage_options(root: Location) -> dict[str, str] | None:
    """Translate the options in an S3 URL to those of `deltalake`, which reads the rest from the environment."""
    if isinstance(root, Path) or not root.store.name.startswith("s3:"):
        return None
    address = urlsplit(root.store.address)
    query = dict(parse_qsl(address.query))
    endpoint = query.get("endpoint_override") or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL", "")
    if endpoint and "://" not in endpoint:
        endpoint = f"{query.get('scheme', 'https')}://{endpoint}"
    options = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true" if endpoint.startswith("http:") else "",
        "AWS_REGION": query.get("region", ""),
        "AWS_ACCESS_KEY_ID": unquote(address.username or ""),
        "AWS_SECRET_ACCESS_KEY": unquote(address.password or ""),
    }
    return {name: value for name, value in options.items() if value}
