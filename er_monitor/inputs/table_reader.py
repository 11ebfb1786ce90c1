"""Read a table other than a log (gold, records or answers) from any kind of file or data frame."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.member_lists import expand_members
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.row_parser import RowParser
from er_monitor.inputs.sources.files import is_frame, read_chunks
from er_monitor.inputs.sources.object_stores import without_credentials
from er_monitor.inputs.value_parsing import lengths, texts
from er_monitor.options import each_given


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
    """Read a source, or a list of sources in turn, in batches. Parse a batch's columns before asking for errors."""
    for each in each_given(source):
        yield from row_parsers(read_chunks(each, catalogue, context), context)


def table_name(source: Any, frame_name: str) -> str:
    """Name a source, or a list of them, for messages. The name holds no credentials."""
    return " and ".join(
        dict.fromkeys(frame_name if is_frame(each) else without_credentials(each) for each in each_given(source))
    )


def row_parsers(chunks: Iterable[Chunk], context: ReadContext) -> Iterator[RowParser]:
    """Wrap chunks for parsing by column, and skip those that hold nothing."""
    for chunk in chunks:
        if len(chunk) or chunk.unreadable:
            chunk = expand_members(chunk, "entity")
            context.check_unused(chunk)
            yield RowParser(_with_line_numbers(chunk, cache(chunk.reparse)) if chunk.reparse else chunk, context)
