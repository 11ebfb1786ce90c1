"""Read inputs that are tables already: Parquet files, data frames and Excel workbooks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import ROWS, Chunk, as_bytes, columns_needed
from er_monitor.inputs.formats.delimited import TITLE_LINES, given_layout, is_header
from er_monitor.inputs.formats.dotted_paths import flatten_schema
from er_monitor.inputs.formats.pandas_series import as_frame, is_series
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.read_context import ReadContext

FRAME = "a data frame"


# Gives the batches of a table, with only the columns at these indexes.
Batches = Callable[[list[int]], Iterable[pa.RecordBatch]]


def read_batches(
    name: str, schema: pa.Schema, batches: Batches, catalogue: Catalogue, context: ReadContext
) -> Iterator[Chunk]:
    """Read a table of Arrow batches as chunks. Only the columns that the layout needs are requested."""
    places = flatten_schema(schema, context.columns)
    header = [column for column, _ in places]
    if not (layout := context.find_layout(catalogue, header)):
        raise catalogue.refusal(name, header, context.columns)
    context.report_layout(name, catalogue, layout)
    needed = sorted({places[at][1][0] for at in columns_needed(layout)})

    def column(rows: pa.RecordBatch, at: int) -> pa.Array:
        index, *within = places[at][1]
        return pc.struct_field(rows.column(needed.index(index)), within) if within else rows.column(needed.index(index))

    def origin(first: int, row: int) -> str:
        return f"{name}, row {first + row}"

    first = 1
    for batch in batches(needed):
        for rows in (batch[start : start + ROWS] for start in range(0, len(batch), ROWS)):
            yield Chunk.of(
                name, layout, len(rows), partial(column, rows), partial(origin, first), decimal_comma="if unambiguous"
            )
            first += len(rows)


def read_parquet(name: str, stream: IO[bytes], catalogue: Catalogue, context: ReadContext) -> Iterator[Chunk]:
    """Read a Parquet file as chunks."""
    file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    names = file.schema_arrow.names

    def batches(needed: list[int]) -> Iterator[pa.RecordBatch]:
        wanted = [names[index] for index in needed]
        by_name = all(names.count(column) == 1 for column in wanted)
        for batch in file.iter_batches(ROWS, columns=wanted if by_name else None, use_threads=False):
            yield batch.select(wanted if by_name else needed)

    return read_batches(name, file.schema_arrow, batches, catalogue, context)


def read_frame(frame: Any, catalogue: Catalogue, context: ReadContext) -> Iterator[Chunk]:
    """Read a pandas Series, or any object that exports an Arrow stream, as chunks."""
    if is_series(frame):
        frame, context = as_frame(frame, catalogue.role == "gold"), replace(context, columns={})
    try:
        reader = pa.RecordBatchReader.from_stream(frame)
    except (pa.ArrowException, UnicodeError, OverflowError, ValueError) as error:
        cause = "" if catalogue.private else f": {error!a}"
        raise InputError(f"the data frame cannot be read as Arrow columns; give each column one type{cause}") from None
    return read_batches(
        FRAME, reader.schema, lambda needed: (rows.select(needed) for rows in reader), catalogue, context
    )


def _cell_text(cell: object) -> str:
    """Convert an Excel cell to text. Excel holds every number as a float, which is exact for up to 15 digits."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14E}"
    return str(cell)


def _filled_rows(name: str, file: IO[bytes]) -> dict[str, dict[int, list[str]]]:
    """Return the non-empty rows of each sheet, by sheet name and row number."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = {each: book.get_sheet_by_name(each).to_python(skip_empty_area=False) for each in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"{name}: the workbook cannot be read: {error}") from None
    texts = {sheet: enumerate((list(map(_cell_text, row)) for row in cells), 1) for sheet, cells in sheets.items()}
    return {sheet: {number: row for number, row in rows if "".join(row).strip()} for sheet, rows in texts.items()}


def read_workbook(name: str, file: IO[bytes], catalogue: Catalogue, context: ReadContext) -> Chunk:
    """Read the table of a workbook. Exactly one sheet must have a header that fits a layout."""
    found, widest = [], list[str]()
    for sheet, rows in _filled_rows(name, file).items():
        numbers = list(rows)
        if context.header and rows:
            if (width := len(rows[numbers[0]])) != len(context.header):
                raise InputError(f"{name}: {len(context.header)} columns are named, but {sheet!r} has {width}")
            start = int(is_header(rows[numbers[0]], context.header))
            found.append((sheet, given_layout(name, catalogue, context), rows, numbers[start:]))
            continue
        for at, number in enumerate(numbers[:TITLE_LINES]):
            widest = max(widest, [cell for cell in rows[number] if cell], key=len)
            if layout := context.find_layout(catalogue, rows[number]):
                found.append((sheet, layout, rows, numbers[at + 1 :]))
                break
    if not found:
        raise catalogue.refusal(name, widest, context.columns, text=True)
    if len(found) > 1:
        raise InputError(f"{name}: the sheets {found[0][0]!r} and {found[1][0]!r} both hold a table; keep one")
    sheet, layout, rows, numbers = found[0]
    context.report_layout(name, catalogue, layout)
    return Chunk.of(
        name,
        layout,
        len(numbers),
        lambda at: as_bytes([rows[number][at] for number in numbers]),
        lambda row: f"{name}, row {numbers[row]}",
        decimal_comma="if unambiguous",
    )
