"""Read Delta tables, with columns resolved by name and rows in the order in which they were written.

`deltalake`'s scan returns rows in no fixed order, and the order of a log determines which decision on a pair stands. So
the scan is used where the rows have to be sorted anyway (see `delta_order`). Otherwise `deltalake` says which files and
rows are current, and the files are read one by one, oldest first. Spark's executors read them that way too.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np
import pyarrow as pa

from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.sources.object_stores import RETRY_SECONDS, SILENCE_SECONDS, Location, StorePath
from er_monitor.inputs.sources.part_listing import DELTA_LOG, natural_order
from er_monitor.model import Array

_OF_A_FILE = ("path", "modification_time")
_PHYSICAL_NAME = b"delta.columnMapping.physicalName"
# Operations that leave the existing rows in their files. Any other counts as a rewrite, unless it added no file.
_KEEPS_FILES = re.compile(
    r"WRITE|STREAMING UPDATE|COPY INTO|(CREATE|REPLACE|VACUUM|\w*SET) .*|.* (COLUMNS?|CONSTRAINT)"
)


def is_delta(path: Location) -> bool:
    """Return whether a folder is a Delta table, that is, has a Delta log."""
    return (path / DELTA_LOG).is_dir()


@dataclass(frozen=True)
class DeltaPart:
    """One file of a table's current version."""

    path: Location
    schema: pa.Schema  # of the table
    is_mapped: bool  # whether the files use the physical names in the schema's metadata
    partition: Mapping[str, Any]  # the columns that the log gives
    kept: Array | None = field(repr=False)  # false for the rows that were deleted; it may end before the file does

    def batches(self, file: Any, needed: list[int]) -> Iterator[pa.RecordBatch]:
        """Yield the columns at the `needed` indices, without deleted rows. Columns that the file lacks are null."""
        import pyarrow.parquet as pq

        parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        fields = [self.schema.field(index) for index in needed]
        stored = [name for each in fields if (name := self._stored_name(each)) in parquet.schema_arrow.names]
        start = 0
        for batch in parquet.iter_batches(ROWS, columns=stored, use_threads=False):
            columns = dict(zip(batch.column_names, batch.columns, strict=True))
            columns |= {
                self._stored_name(each): pa.repeat(self.partition[each.name], len(batch))
                for each in fields
                if self.partition.get(each.name) is not None
            }
            rows = pa.record_batch({each.name: self._resolved(each, columns, len(batch)) for each in fields})
            if self.kept is not None:
                kept = self.kept[start : start + len(batch)]
                rows = rows.filter(np.pad(kept, (0, len(batch) - len(kept)), constant_values=True))
            start += len(batch)
            yield rows

    def _stored_name(self, field: pa.Field) -> str:
        return field.metadata[_PHYSICAL_NAME].decode() if self.is_mapped else field.name

    def _resolved(self, field: pa.Field, columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
        """Find a field among stored columns by name. A struct gets the table's fields, in the table's order."""
        if (column := columns.get(self._stored_name(field))) is None:
            return pa.nulls(rows, field.type)
        if not pa.types.is_struct(field.type):
            return column
        stored = dict(zip(column.type.names, column.flatten(), strict=True))
        children = [self._resolved(child, stored, rows) for child in field.type]
        return pa.StructArray.from_arrays(children, field.type.names, mask=column.is_null())


@dataclass(frozen=True)
class DeltaVersion:
    """The current version of a table: its files, the oldest first."""

    number: int
    schema: pa.Schema
    parts: list[DeltaPart]
    root: Location
    table: Any  # deltalake's DeltaTable

    @classmethod
    def of(cls, root: Location) -> Self:
        """Read the Delta log of the table at `root`."""
        try:
            from deltalake import DeltaTable
        except ImportError:
            raise UsageError(f"{root} is a Delta table, which needs: pip install 'er-monitor[delta]'") from None
        with _naming_errors(root):
            table = DeltaTable(str(root), storage_options=_storage_options(root))
            schema, files = pa.schema(table.schema().to_arrow()), pa.table(table.get_add_actions(flatten=True))
            mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
            names = {each.name: each.metadata[_PHYSICAL_NAME].decode() if mapped else each.name for each in schema}
            deletes = "deletionVectors" in (table.protocol().reader_features or ())
            vectors = pa.table(table.deletion_vectors()) if deletes else None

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
            parts.append(DeltaPart(root / key, schema, mapped, partition, kept.get(key)))
        return cls(table.version(), schema, parts, root, table)

    @property
    def was_rewritten(self) -> bool:
        """Whether rows may have moved to newer files, so that the order of the files is no longer that of the rows."""
        seen = 0
        with _naming_errors(self.root):
            for commit in self.table.history():  # the latest first
                seen += 1
                parameters = commit.get("operationParameters") or {}
                metrics = commit.get("operationMetrics") or {}
                replaces_some = parameters.get("predicate") not in (None, "", "[]")
                if replaces_some or not _KEEPS_FILES.fullmatch(commit.get("operation") or ""):
                    if str(metrics.get("num_added_files", metrics.get("numAddedFiles"))) != "0":
                        return True
                elif parameters.get("mode") == "Overwrite" and parameters.get("partitionBy") in (None, "[]"):
                    return False  # nothing older is left
        return seen <= self.number  # the oldest commits have been cleaned up, so they are unknown

    def scan(self, needed: list[int]) -> pa.Table:
        """Load the columns at the `needed` indices with `deltalake`'s scan. The rows are in no fixed order."""
        schema = pa.schema([self.schema.field(index) for index in needed])
        with _naming_errors(self.root):
            batches = pa.RecordBatchReader.from_stream(self.table.scan(schema.names))
            # The scan gives string views, which Arrow cannot yet reorder.
            return pa.Table.from_batches((batch.cast(schema) for batch in batches), schema)


@contextmanager
def _naming_errors(root: Location) -> Iterator[None]:
    """Turn the errors of `deltalake` into an `InputError` that names the table, without its credentials."""
    from deltalake.exceptions import DeltaError

    try:
        yield
    except (DeltaError, OSError, ValueError, pa.ArrowException) as error:
        cause = root.store.redact(error) if isinstance(root, StorePath) else error
        raise InputError(f"{root}: this Delta table cannot be read: {cause}") from None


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
    """Return `deltalake`'s time limits, and the options of an S3 URL. It reads the rest from the environment."""
    if isinstance(root, Path):
        return None
    limits = {
        "retry_timeout": f"{RETRY_SECONDS}s",
        "connect_timeout": f"{SILENCE_SECONDS}s",
        "timeout": f"{RETRY_SECONDS}s",
    }
    if not root.store.name.startswith("s3:"):
        return limits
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
    return limits | {name: value for name, value in options.items() if value}
