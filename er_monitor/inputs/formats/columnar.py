"""Sources that come as tables already: Parquet, data frames and Excel workbooks."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import ROWS, Chunk, as_bytes
from er_monitor.inputs.formats.delimited import TITLE_LINES
from er_monitor.inputs.layouts import Catalogue, Layout


def _chunks(name: str, layout: Layout, header: list[str], batches: Iterable[pa.RecordBatch]) -> Iterator[Chunk]:
    first = 1
    for batch in batches:
        for start in range(0, len(batch), ROWS):
            columns = {role: batch.column(header[at])[start : start + ROWS] for role, at in layout.columns.items()}
            yield Chunk(layout.name, columns, lambda row, first=first + start: f"{name}, row {first + row}")  # type: ignore[misc]
        first += len(batch)


def read_parquet(name: str, stream: IO[bytes], catalogue: Catalogue, chosen: Mapping[str, str]) -> Iterator[Chunk]:
    file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    header = file.schema_arrow.names
    layout = catalogue.require(name, header, chosen)
    needed = sorted({header[index] for index in layout.columns.values()})
    return _chunks(name, layout, header, file.iter_batches(ROWS, columns=needed, use_threads=False))


def read_frame(frame: Any, catalogue: Catalogue, chosen: Mapping[str, str]) -> Iterator[Chunk]:
    name = "the data frame"
    try:
        reader = pa.RecordBatchReader.from_stream(frame)
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise InputError(f"{name} cannot be read as Arrow columns; give each column one type: {error!a}") from None
    return _chunks(name, catalogue.require(name, reader.schema.names, chosen), reader.schema.names, reader)


def _cell_text(cell: object) -> str:
    """Excel holds every number as a float, which is exact for up to 15 digits."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14E}"
    return str(cell)


def read_workbook(path: Path, catalogue: Catalogue, chosen: Mapping[str, str]) -> Chunk:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(str(path))
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(f"{path}: the workbook cannot be read: {error}") from None
    found, widest = [], list[str]()
    for sheet, cells in sheets.items():
        rows = {number: list(map(_cell_text, row)) for number, row in enumerate(cells, 1)}
        numbers = [number for number, row in rows.items() if "".join(row).strip()]
        for at, number in enumerate(numbers[:TITLE_LINES]):
            widest = max(widest, [cell for cell in rows[number] if cell], key=len)
            if layout := catalogue.match(rows[number], chosen):
                found.append((sheet, layout, rows, numbers[at + 1 :]))
                break
    if not found:
        raise catalogue.refusal(str(path), widest, chosen)
    if len(found) > 1:
        raise InputError(f"{path}: the sheets {found[0][0]!r} and {found[1][0]!r} both hold a table; keep one")
    sheet, layout, rows, numbers = found[0]
    columns = {role: as_bytes([rows[number][at] for number in numbers]) for role, at in layout.columns.items()}
    return Chunk(layout.name, columns, lambda row: f"{path}, row {numbers[row]}")
