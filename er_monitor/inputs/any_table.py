"""Read a table that is no log, from any kind of file or frame, with the checks that logs get."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from er_monitor.inputs.catalogue import Catalogue
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.rows import Rows
from er_monitor.inputs.sources.files import read_chunks
from er_monitor.inputs.values import lengths, texts


def _with_line_numbers(chunk: Chunk, carefully: Callable[[], Chunk]) -> Chunk:
    """The chunk without empty rows. It is parsed line by line only if it has one, or if a row's origin is asked for."""
    empty = np.ones(len(chunk), bool)
    for role, column in chunk.columns.items():
        if empty.any() and role != "fields":
            empty &= lengths(texts(column)[0]) == 0
    return carefully() if empty.any() else replace(chunk, origin=lambda row: carefully().origin(row))


def read_rows(source: Any, catalogue: Catalogue, reading: Reading) -> Iterator[Rows]:
    """A table in stretches. Read the columns of each, and then ask for its `faults`."""
    return rows_in(read_chunks(source, catalogue, reading), reading)


def rows_in(chunks: Iterable[Chunk], reading: Reading) -> Iterator[Rows]:
    """The same, of chunks that have been read already."""
    for chunk in chunks:
        if len(chunk) or chunk.unreadable:
            yield Rows(_with_line_numbers(chunk, cache(chunk.carefully)) if chunk.carefully else chunk, reading)
