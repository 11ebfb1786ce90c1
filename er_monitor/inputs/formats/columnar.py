"""Sources that come as tables already: Parquet, data frames and Excel workbooks."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from er_monitor.errors import InputError
from er_monitor.inputs.catalogue import Catalogue, Layout
from er_monitor.inputs.chunk import ROWS, Chunk, as_bytes, places_read
from er_monitor.inputs.formats.delimited import TITLE_LINES, given_layout, is_header
from er_monitor.inputs.reading import Reading

FRAME = "a data frame"


def _layout(name: str, header: Sequence[str], catalogue: Catalogue, reading: Reading) -> Layout:
    if not (layout := reading.find(catalogue, header)):
        raise catalogue.refusal(name, header, reading.columns)
    reading.report(name, catalogue, layout)
    return layout


def _chunks(name: str, layout: Layout, batches: Iterable[pa.RecordBatch], by_name: bool = False) -> Iterator[Chunk]:
    def column(rows: pa.RecordBatch, at: int) -> pa.Array:
        return rows.column(layout.header[at] if by_name else at)

    def origin(first: int, row: int) -> str:
        return f"{name}, row {first + row}"

    first = 1
    for batch in batches:
        for rows in (batch[start : start + ROWS] for start in range(0, len(batch), ROWS)):
            details = partial(column, rows), partial(origin, first)
            yield Chunk.of(name, layout, len(rows), *details, decimal_comma="if unambiguous")
            first += len(rows)


def read_parquet(name: str, stream: IO[bytes], catalogue: Catalogue, reading: Reading) -> Iterator[Chunk]:
    """The rows of a Parquet file. Only the columns that are needed are decoded."""
    file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    layout = _layout(name, file.schema_arrow.names, catalogue, reading)
    needed = [layout.header[at] for at in places_read(layout)]
    by_name = all(layout.header.count(column) == 1 for column in needed)
    return _chunks(
        name, layout, file.iter_batches(ROWS, columns=needed if by_name else None, use_threads=False), by_name
    )


def read_frame(frame: Any, catalogue: Catalogue, reading: Reading) -> Iterator[Chunk]:
    """The rows of anything that can give Arrow batches."""
    try:
        reader = pa.RecordBatchReader.from_stream(frame)
    except (pa.ArrowException, UnicodeError, OverflowError, ValueError) as error:
        cause = "" if catalogue.private else f": {error!a}"
        raise InputError(f"the data frame cannot be read as Arrow columns; give each column one type{cause}") from None
    return _chunks(FRAME, _layout(FRAME, reader.schema.names, catalogue, reading), reader)


def _cell_text(cell: object) -> str:
    """Excel holds every number as a float, which is exact for up to 15 digits."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14E}"
    return str(cell)


def _filled_rows(path: Path) -> dict[str, dict[int, list[str]]]:
    """The rows of each sheet that are not empty, by number."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(str(path))
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"{path}: the workbook cannot be read: {error}") from None
    texts = {name: enumerate((list(map(_cell_text, row)) for row in cells), 1) for name, cells in sheets.items()}
    return {name: {number: row for number, row in rows if "".join(row).strip()} for name, rows in texts.items()}


def read_workbook(path: Path, catalogue: Catalogue, reading: Reading) -> Chunk:
    """The one table of a workbook, on whichever sheet it is."""
    found, widest = [], list[str]()
    for sheet, rows in _filled_rows(path).items():
        numbers = list(rows)
        if reading.header and rows:
            if (width := len(rows[numbers[0]])) != len(reading.header):
                raise InputError(f"{path}: {len(reading.header)} columns are named, but {sheet!r} has {width}")
            start = int(is_header(rows[numbers[0]], reading.header))
            found.append((sheet, given_layout(str(path), catalogue, reading), rows, numbers[start:]))
            continue
        for at, number in enumerate(numbers[:TITLE_LINES]):
            widest = max(widest, [cell for cell in rows[number] if cell], key=len)
            if layout := reading.find(catalogue, rows[number]):
                found.append((sheet, layout, rows, numbers[at + 1 :]))
                break
    if not found:
        raise catalogue.refusal(str(path), widest, reading.columns, text=True)
    if len(found) > 1:
        raise InputError(f"{path}: the sheets {found[0][0]!r} and {found[1][0]!r} both hold a table; keep one")
    sheet, layout, rows, numbers = found[0]
    reading.report(str(path), catalogue, layout)
    return Chunk.of(
        str(path),
        layout,
        len(numbers),
        lambda at: as_bytes([rows[number][at] for number in numbers]),
        lambda row: f"{path}, row {numbers[row]}",
        decimal_comma="if unambiguous",
    )
