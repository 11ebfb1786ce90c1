"""Read a complete file, a folder of parts, standard input or a data frame as chunks of rows."""

import codecs
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from er_monitor.errors import InputError, NotFound, UsageError
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.formats.json_array import is_json_document, read_document
from er_monitor.inputs.formats.pandas_series import is_series
from er_monitor.inputs.formats.text_parser import JSON_SUFFIXES, READ_BYTES, TextParser
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.delta import DeltaPart, DeltaVersion, is_delta
from er_monitor.inputs.sources.object_stores import Location, StoreError, StorePath, locate, prefetch
from er_monitor.inputs.sources.part_listing import folder_columns, parts_of, pure_path
from er_monitor.inputs.sources.sql.address import table_address
from er_monitor.notices import InputInfo

CODECS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_PARQUET = (".parquet", ".pq")
_XML = (".rdf", ".xml", ".owl")
_EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET_MAGIC = b"PAR1\x15"  # Hive and Athena give their parts no suffix

# A callback that receives the number of bytes read since its last call.
Progress = Callable[[int], None]


def format_suffix(path: Location) -> str:
    """Return the lower-case suffix that names a file's format: `.csv` for both `a.csv` and `a.csv.gz`."""
    name = pure_path(path)
    return (name.with_suffix("") if name.suffix.lower() in CODECS else name).suffix.lower()


def is_plain_text(path: Location) -> bool:
    """Return whether a path is a local, uncompressed, line-based file, which can be read while it grows."""
    if not isinstance(path, Path) or path.is_dir() or path.suffix.lower() in (*CODECS, *_PARQUET, *_XML, *_EXCEL):
        return False
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(1024)
            return not (is_json_document(start) or start.startswith(_PARQUET_MAGIC))
    return True


def is_frame(source: Any) -> bool:
    """Return whether a source is an in-memory table or a pandas Series."""
    return hasattr(source, "__arrow_c_stream__") or is_series(source)


def read_chunks(
    source: Any, catalogue: Catalogue, reading: ReadContext, progress: Progress | None = None
) -> Iterator[Chunk]:
    """Yield all rows of a source in chunks.

    Args:
        source: A path, an object-store URL, `-` for standard input, or a data frame.
        catalogue: The column layouts that the source may have.
        reading: The reading options, and the notices to add to.
        progress: Receives the number of bytes read.

    Raises:
        NotFound: The source does not exist.
        SourceUnavailable: Its object store cannot be reached.
        InputError: It cannot be read, or has none of the layouts.
    """
    catalogue.check(reading.columns)
    if is_frame(source):
        from er_monitor.inputs.formats.typed_tables import read_frame

        yield from read_frame(source, catalogue, reading)
    elif address := table_address(source):
        from er_monitor.inputs.sources.sql.table import read_table

        yield from read_table(address, catalogue, reading)
    elif not isinstance(source, str | os.PathLike | StorePath):
        raise UsageError(f"expected a path or a pandas, Polars or Arrow table, not {type(source).__name__}")
    elif source == "-":
        # Not sys.stdin itself: Python aborts at exit if a reading thread is still waiting on that.
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            yield from _read_text("standard input", stream, False, catalogue, reading)
    else:
        root = locate(source)
        with _naming_errors(root):
            for part in prefetch(current_parts(root)):
                yield from read_part(root, part, catalogue, reading, progress)
        if not any(info.path == str(root) for info in reading.notices.inputs):
            reading.notices.describe_input(InputInfo(reading.role or catalogue.role, str(root), "none", {}))


def current_parts(root: Location) -> Sequence[Location | DeltaPart]:
    """Return the files that make up a file, a folder or a Delta table, in reading order."""
    if is_delta(root):
        return DeltaVersion.of(root).parts
    if not (parts := parts_of(root)):
        raise InputError(f"{root}: the folder holds no files")
    return parts


@contextmanager
def _naming_errors(path: Location) -> Iterator[None]:
    """Turn errors of the file system and of Arrow into an `InputError` that names the file."""
    try:
        yield
    except StoreError:
        raise
    except (OSError, pa.ArrowException) as error:
        kind = NotFound if isinstance(error, FileNotFoundError) else InputError
        name = getattr(error, "filename", None) or path
        raise kind(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def read_part(
    root: Location,
    part: Location | DeltaPart,
    catalogue: Catalogue,
    reading: ReadContext,
    progress: Progress | None = None,
) -> Iterator[Chunk]:
    """Yield the rows of one of the `current_parts` of the source at `root`. See `read_chunks`."""
    path = part.path if isinstance(part, DeltaPart) else part
    reading = replace(reading, source=str(root), folders=folder_columns(path, root) if path is part else {})
    with _naming_errors(path), path.open("rb") as file:
        done = 0
        for chunk in _read_format(part, file, catalogue, reading):
            if progress and not file.closed and file.seekable() and file.tell() > done:
                progress(file.tell() - done)
                done = file.tell()
            yield chunk


def _read_format(
    part: Location | DeltaPart, file: BufferedReader, catalogue: Catalogue, reading: ReadContext
) -> Iterator[Chunk]:
    if isinstance(part, DeltaPart):
        from er_monitor.inputs.formats.typed_tables import read_batches

        yield from read_batches(str(part.path), part.schema, partial(part.batches, file), catalogue, reading)
        return
    name, kind, codec = str(part), format_suffix(part), CODECS.get(pure_path(part).suffix.lower())
    stream = pa.CompressedInputStream(file, codec) if codec else file
    if kind in _PARQUET or (not codec and file.peek().startswith(_PARQUET_MAGIC)):
        from er_monitor.inputs.formats.typed_tables import read_parquet

        yield from read_parquet(name, file, catalogue, reading)
    elif kind in _EXCEL:
        from er_monitor.inputs.formats.typed_tables import read_workbook

        yield read_workbook(name, file, catalogue, reading)
    elif kind in _XML:
        from er_monitor.inputs.formats.alignment_rdf import read_alignment

        yield read_alignment(name, stream, catalogue, reading)
    else:
        yield from _read_text(name, stream, kind in JSON_SUFFIXES, catalogue, reading)


def _utf8_blocks(name: str, stream: IO[bytes], reading: ReadContext) -> Iterator[bytes]:
    blocks = iter(partial(stream.read, READ_BYTES), b"")
    try:
        yield from blocks if reading.is_utf8 else map(str.encode, codecs.iterdecode(blocks, reading.encoding))
    except UnicodeError as error:
        raise InputError(f"{name}: this is not {reading.encoding} text ({error}); check --encoding") from None


def _read_text(
    name: str, stream: IO[bytes], is_json: bool, catalogue: Catalogue, reading: ReadContext
) -> Iterator[Chunk]:
    rest = _utf8_blocks(name, stream, reading)
    start = next(rest, b"")
    if is_json_document(start):
        yield from read_document(name, chain([start], rest), catalogue, reading)
        return
    parser = TextParser(name, catalogue, reading, is_json)
    for block in chain([start], rest):
        yield from parser.feed(block)
    yield from parser.feed(b"", final=True)
