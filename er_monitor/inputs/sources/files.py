"""Read a finished file, a folder of parts, standard input or a data frame, as chunks."""

import codecs
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from er_monitor.errors import InputError, NotFound, UsageError
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.formats.text import JSON_SUFFIXES, READ_BYTES, TextParser
from er_monitor.inputs.layouts import Catalogue
from er_monitor.inputs.reading import Reading

CODECS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_PARQUET, _XML, _EXCEL = (".parquet", ".pq"), (".rdf", ".xml", ".owl"), (".xlsx", ".xlsm", ".xls", ".ods")

# Told how many more bytes of the file have been read.
Progress = Callable[[int], None]


def kind_of(path: Path) -> str:
    """The suffix that names a file's format, under any that names its compression."""
    return (path.with_suffix("") if path.suffix.lower() in CODECS else path).suffix.lower()


def is_plain_text(path: Path) -> bool:
    return not path.is_dir() and path.suffix.lower() not in (*CODECS, *_PARQUET, *_XML, *_EXCEL)


def parts_of(path: Path) -> list[Path]:
    """A file itself, or a folder's files in natural order, less the markers that Spark leaves."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.is_file())
    parts = [file for file in files if not any(name[0] in "._" for name in file.relative_to(path).parts)]
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))


def read_chunks(
    source: Any, catalogue: Catalogue, reading: Reading, progress: Progress | None = None
) -> Iterator[Chunk]:
    catalogue.check(reading.columns)
    if hasattr(source, "__arrow_c_stream__"):
        from er_monitor.inputs.formats.columnar import read_frame

        yield from read_frame(source, catalogue, reading.columns)
    elif not isinstance(source, str | os.PathLike):
        raise UsageError(f"expected a path or a pandas, Polars or Arrow table, not {type(source).__name__}")
    elif source == "-":
        # Not sys.stdin itself: Python aborts at exit if a reading thread is still waiting on that.
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            yield from _read_text("standard input", stream, False, catalogue, reading)
    elif not (parts := parts_of(Path(source))):
        raise InputError(f"{source}: the folder holds no files")
    else:
        for part in parts:
            yield from _read_file(part, catalogue, reading, progress or (lambda _: None))


def _read_file(path: Path, catalogue: Catalogue, reading: Reading, progress: Progress) -> Iterator[Chunk]:
    try:
        with path.open("rb") as file:
            done = 0
            for chunk in _read_format(path, file, catalogue, reading):
                if not file.closed and file.seekable() and file.tell() > done:
                    progress(file.tell() - done)
                    done = file.tell()
                yield chunk
    except (OSError, pa.ArrowException) as error:
        kind = NotFound if isinstance(error, FileNotFoundError) else InputError
        raise kind(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _read_format(path: Path, file: IO[bytes], catalogue: Catalogue, reading: Reading) -> Iterator[Chunk]:
    kind, codec = kind_of(path), CODECS.get(path.suffix.lower())
    stream = pa.CompressedInputStream(file, codec) if codec else file
    if kind in _PARQUET:
        from er_monitor.inputs.formats.columnar import read_parquet

        yield from read_parquet(str(path), file, catalogue, reading.columns)
    elif kind in _EXCEL:
        from er_monitor.inputs.formats.columnar import read_workbook

        yield read_workbook(path, catalogue, reading.columns)
    elif kind in _XML:
        from er_monitor.inputs.formats.alignment import read_alignment

        yield read_alignment(str(path), stream)
    else:
        yield from _read_text(str(path), stream, kind in JSON_SUFFIXES, catalogue, reading)


def _read_text(name: str, stream: IO[bytes], is_json: bool, catalogue: Catalogue, reading: Reading) -> Iterator[Chunk]:
    parser = TextParser(name, catalogue, reading.columns, is_json)
    decoder = codecs.getincrementaldecoder(reading.encoding)()
    final = False
    while not final:
        data = stream.read(READ_BYTES)
        final = not data
        try:
            text = data if reading.is_utf8 else decoder.decode(data, final).encode()
        except UnicodeError as error:
            raise InputError(f"{name}: this is not {reading.encoding} text ({error}); check --encoding") from None
        yield from parser.feed(text, final)
