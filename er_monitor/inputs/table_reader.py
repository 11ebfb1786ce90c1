"""Read a table other than a log (gold, records or answers) from any kind of file or data frame."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.row_parser import RowParser
from er_monitor.inputs.sources.files import read_chunks
from er_monitor.inputs.value_parsing import lengths, texts


def _with_line_numbers(chunk: Chunk, reparse: Callable[[], Chunk]) -> Chunk:
    """Drop a bulk-parsed chunk's empty rows and give it exact line numbers.

    Both need the slow line-by-line parse, which runs only if there is an empty row or a line number is asked for.
    """
    empty = np.ones(len(chunk), bool)
    for role, column in chunk.columns.items():
        if empty.any() and role != "fields":
            empty &= lengths(texts(column)[0]) == 0
    return reparse() if empty.any() else replace(chunk, origin=lambda row: reparse().origin(row))


def read_rows(source: Any, catalogue: Catalogue, context: ReadContext) -> Iterator[RowParser]:
    """Read a source in batches of rows. Parse the columns of each batch first, and then ask for its errors."""
    return row_parsers(read_chunks(source, catalogue, context), context)


def row_parsers(chunks: Iterable[Chunk], context: ReadContext) -> Iterator[RowParser]:
    """Wrap chunks for parsing by column, and skip those that hold nothing."""
    for chunk in chunks:
        if len(chunk) or chunk.unreadable:
            yield RowParser(_with_line_numbers(chunk, cache(chunk.reparse)) if chunk.reparse else chunk, context)
