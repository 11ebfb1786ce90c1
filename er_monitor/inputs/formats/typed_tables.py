"""Read inputs that are tables already: Parquet files, data frames and Excel workbooks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import IO, Any
from weakref import WeakValueDictionary

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from er_monitor.errors import InputError, printable, quoted
from er_monitor.inputs.chunk import ROWS, Chunk, as_bytes, columns_needed
from er_monitor.inputs.formats.delimited import TITLE_LINES, given_layout, is_header
from er_monitor.inputs.formats.dotted_paths import flatten_schema
from er_monitor.inputs.formats.pandas_series import as_frame, is_series
from er_monitor.inputs.layout_matching import Catalogue, Layout
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.unused_columns import SAMPLE_ROWS, ColumnProfile
from er_monitor.inputs.value_parsing import texts
from er_monitor.notices import NoticeCode

FRAME = "a data frame"

_streams_read: WeakValueDictionary[int, Any] = WeakValueDictionary()  # by id, as frames are not hashable


# Gives the batches of a table, with only the columns at these indexes.
Batches = Callable[[list[int]], Iterable[pa.RecordBatch]]


class TypedTable:
    """Matches an Arrow schema to a layout, and converts batches of the needed columns to chunks.

    Args:
        sample: Reads some columns from the start of the table. With it, an unused column is needed only if its first
            rows leave open that it holds match values or deletion marks.

    Attributes:
        layout: The layout of the schema, with any struct fields that --columns names as columns of their own.
        routes: For each column of the layout's header, its index in the schema and those of its struct fields.
        needed: The indexes in the schema of the columns that a batch must have, in that order.

    Raises:
        InputError: The schema fits no layout.
    """

    def __init__(
        self, name: str, schema: pa.Schema, catalogue: Catalogue, context: ReadContext, sample: Batches | None = None
    ) -> None:
        self._name = name
        self._context = context
        columns = flatten_schema(schema, context.columns)
        header = [column for column, _ in columns]
        self.routes = [route for _, route in columns]
        if not (layout := context.find_layout(catalogue, header)):
            raise catalogue.refusal(name, header, context.columns)
        self.layout = replace(layout, watched=self._still_watched(layout, schema, sample))
        context.report_layout(name, catalogue, self.layout)
        self.needed = sorted({self.routes[at][0] for at in columns_needed(self.layout, with_watched=True)})

    def _still_watched(self, layout: Layout, schema: pa.Schema, sample: Batches | None) -> dict[str, int]:
        if sample is None:
            return dict(layout.watched)
        kept = {name: at for name, at in layout.watched.items() if at in layout.constants}
        indexes = {name: self.routes[at][0] for name, at in layout.watched.items() if name not in kept}
        indexes = {name: index for name, index in indexes.items() if not pa.types.is_nested(schema.types[index])}
        for rows in islice(sample(list(indexes.values())), 1) if indexes else ():
            for name, column in zip(indexes, rows.columns, strict=True):
                profile = ColumnProfile(name, only_known_words=False)
                profile.add(column[:SAMPLE_ROWS])
                if not profile.is_cleared:
                    kept[name] = layout.watched[name]
        return kept

    def column(self, rows: pa.RecordBatch, at: int) -> pa.Array:
        """Return the column of a batch that has this index in the layout's header."""
        index, *within = self.routes[at]
        column = rows.column(self.needed.index(index))
        return pc.struct_field(column, within) if within else column

    def chunks(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Chunk]:
        """Convert batches of the `needed` columns to chunks of at most ROWS rows."""
        first = 1
        for batch in batches:
            for rows in (batch[start : start + ROWS] for start in range(0, len(batch), ROWS)):
                chunk = Chunk.of(
                    self._name,
                    self.layout,
                    len(rows),
                    partial(self.column, rows),
                    partial(self._origin, first),
                    decimal_comma="if unambiguous",
                )
                yield replace(chunk, fields=self._text(chunk.fields), right_fields=self._text(chunk.right_fields))
                first += len(rows)

    def _origin(self, first: int, row: int) -> str:
        return f"{self._name}, row {first + row}"

    def _text(self, fields: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """Leave out the fields that hold bytes, such as pictures. Older writers store text as binary, which stays."""
        binary = [name for name, column in fields.items() if "binary" in str(column.type)]
        dropped = [
            name for name in binary if not pa.types.is_nested(fields[name].type) and texts(fields[name])[1].any()
        ]
        for name in dropped:
            self._context.notices.add(
                NoticeCode.BINARY_FIELD,
                f"{self._context.source or self._name}: the field {quoted(name)} is left out, as it holds bytes that "
                "are not UTF-8 text. If it is text, store it as UTF-8",
            )
        return {name: column for name, column in fields.items() if name not in dropped}


def read_batches(
    name: str, schema: pa.Schema, batches: Batches, catalogue: Catalogue, context: ReadContext
) -> Iterator[Chunk]:
    """Read a table that can be scanned more than once as chunks. Only the columns that are needed are requested."""
    table = TypedTable(name, schema, catalogue, context, batches)
    yield from table.chunks(batches(table.needed))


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
    table = TypedTable(FRAME, reader.schema, catalogue, context)
    return table.chunks(rows.select(table.needed) for rows in _stream_batches(frame, reader))


def _stream_batches(frame: Any, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Yield the batches of a stream. Raise InputError if it fails, or if an earlier reader has used it up."""
    rows = 0
    try:
        for batch in reader:
            rows += len(batch)
            with suppress(TypeError):  # not every object can be weakly referenced
                _streams_read[id(frame)] = frame
            yield batch
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"the Arrow stream failed after {rows:,} rows: {printable(error)}") from None
    if not rows and not hasattr(frame, "__len__") and _streams_read.get(id(frame)) is frame:
        raise InputError("this Arrow stream has been read already; pass a new one, or a table")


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
