"""Read CSV and TSV: find the header, and parse blocks of whole rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from er_monitor.inputs.chunk import MAX_LINE_BYTES, Chunk, DecimalComma, as_bytes, columns_needed
from er_monitor.inputs.column_names import normalised
from er_monitor.inputs.formats.csv_quoting import Quoting, Span, line_end
from er_monitor.inputs.layout_matching import Catalogue, Layout
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.value_parsing import lengths
from er_monitor.model import InvalidEvent
from er_monitor.notices import NoticeCode

DELIMITERS = ",\t;|"
TITLE_LINES = 30  # how many lines are tried as the header
# If a quoted field holds this many lines that look like rows, its two quotes are taken to be stray.
SWALLOWED_ROWS = 10

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))


def _split(row: str, delimiter: str, escape: str | None = None) -> list[str]:
    if '"' not in row:
        return row.split(delimiter)
    return next(csv.reader([row], delimiter=delimiter, skipinitialspace=True, escapechar=escape))


class DelimitedParser:
    """Parses the delimited rows under one header: in bulk with Arrow where that is safe, or else line by line."""

    def __init__(
        self, name: str, delimiter: str, layout: Layout, context: ReadContext, has_header: bool = False
    ) -> None:
        self._name = name
        self.delimiter = delimiter
        self.layout = layout
        self._context = context
        # A header recurs where files were concatenated. It is known by the names of the id columns.
        id_roles = ("left", "right") if "left" in layout.columns else ("record", "members")
        self._id_columns = [at for role in id_roles if (at := layout.columns.get(role, -1)) in columns_needed(layout)]
        self._header = [normalised(name) for name in layout.header[: len(layout.header) - len(layout.constants)]]
        self._has_header = has_header
        names = [name.strip() for name in layout.header if name.strip()]
        spellings = (str, str.lower, str.upper, str.title, "\ufeff".__add__)
        self._headings = as_bytes([spell(name) for name in names for spell in spellings])
        self.other_header = ""  # where a header with other columns stood, if the rows are now under that one
        self._width = len(layout.header) - len(layout.constants)
        named = [at for at in range(self._width) if layout.header[at].strip()]
        self._named_width = max(named + columns_needed(layout), default=-1) + 1
        self._decimal_comma: DecimalComma = "if unambiguous" if delimiter == "," else "always"
        self._quoting = Quoting(delimiter)
        self._last_simple = b""  # the last text that passed `Quoting.is_simple`, so that it is not tested twice

    def whole_rows(self, text: bytes) -> int:
        """Count the leading bytes of these whole lines that form whole rows. Quoted fields may span lines."""
        if self._quoting.is_simple(text):
            self._last_simple = text
            return len(text)
        return next((start for span, start, _ in self._quoting.spans(text) if span is Span.OPEN), len(text))

    def parse(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        """Parse whole rows. `origin` describes a line of the text, counted from 0."""
        reparse = partial(self._parse_by_line, text, origin, self.other_header)
        simple = text == self._last_simple or self._quoting.is_simple(text)
        if self.other_header or not (simple or self._is_regular(text)):
            return reparse()
        names = [str(at) for at in columns_needed(self.layout, with_watched=True)]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=list(map(str, range(self._width)))
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=not simple),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary()), include_columns=names),
            )
        except pa.ArrowInvalid:
            return reparse()
        if self._has_header and self._may_hold_header(table):
            return reparse()
        return Chunk.of(
            self._name,
            self.layout,
            len(table),
            lambda at: table[str(at)].combine_chunks(),
            origin,
            decimal_comma=self._decimal_comma,
            reparse=reparse,
        )

    def _may_hold_header(self, table: pa.Table) -> bool:
        """Whether an id is the name of a column. It tests only the ids that are as long as one, which is quicker."""
        sizes = np.zeros(pc.max(pc.binary_length(self._headings)).as_py() + 2, bool)
        sizes[lengths(self._headings)] = True
        for at in self._id_columns:
            ids = table[str(at)].combine_chunks()
            if pc.any(pc.is_in(ids.filter(sizes.take(lengths(ids), mode="clip")), self._headings)).as_py():
                return True
        return False

    def _header_in(self, row: str) -> list[str] | None:
        """Return a row's normalised cells if it is a header: one that names the id columns, in any place."""
        names = [self._header[at] for at in self._id_columns]
        if not (self._has_header and names and names[0][:2] in row.lower()):
            return None
        for delimiter in dict.fromkeys(self.delimiter + DELIMITERS):
            cells = [normalised(cell) for cell in _split(row, delimiter)]
            if set(names) <= set(cells) and len(set(self._header) & set(cells)) >= min(2, self._width):
                return cells if delimiter == self.delimiter else [row]
        return None

    def _is_regular(self, text: bytes) -> bool:
        """Whether the bulk parser would split this text as `_rows` does, and no notice is due."""
        return not any(pad in b"\n" + text for pad in (f'{self.delimiter} "'.encode(), b'\n "', b'  "')) and all(
            span is Span.LINES or (span is Span.LONG_ROW and not self._rows_inside(text[start:end]))
            for span, start, end in self._quoting.spans(text)
        )

    def _rows_inside(self, row: bytes) -> int:
        """Count the continuation lines of a multi-line row that look like rows. Return 0 unless most do."""
        lines = [line for line in row.splitlines() if line]
        shaped = [line.count(self.delimiter.encode()) == self._width - 1 for line in lines]
        return sum(shaped[1:]) if shaped[0] and 2 * sum(shaped[1:]) > len(lines) - 1 else 0

    def _warn(self, code: NoticeCode, message: str) -> None:
        self._context.notices.add(code, message, about=self._context.source or self._name, revise=False)

    def _rows(self, text: bytes, origin: Callable[[int], str]) -> Iterator[tuple[int, bytes, bool]]:
        """Yield the line number and text of each row, and whether it has a stray quote."""
        start = number = 0
        while start < len(text):
            span, end = self._quoting.span_at(text, start)
            swallowed = self._rows_inside(text[start:end]) if span is Span.LONG_ROW else 0
            if swallowed >= SWALLOWED_ROWS:
                span, end = Span.STRAY, line_end(text, start)
            elif swallowed:
                self._warn(
                    NoticeCode.ROWS_IN_FIELD,
                    f"{origin(number)}: a quoted field runs over lines that look like rows. They are read as its "
                    "text; if they are rows, remove the stray quotes",
                )
            for row in text[start:end].splitlines(keepends=True) if span is Span.LINES else [text[start:end]]:
                yield number, row.rstrip(b"\r\n"), span in (Span.STRAY, Span.OPEN)
                number += row.count(b"\n")
            start = end

    def _fields(self, row: str, stray: bool) -> list[str] | str:
        """Split a row into its fields. For a malformed row, return the error message instead."""
        fields = _split(row, self.delimiter)
        if stray:
            at = len(fields) - 1
            fields[at:] = f'"{fields[at]}'.split(self.delimiter)
            harmless = at not in self.layout.columns.values() and len(fields) == self._width
            return fields if harmless else "a quoted field is never closed"
        if len(fields) > self._width and '\\"' in row:  # Spark puts a backslash before a quote
            fields = _split(row, self.delimiter, "\\")
        if len(fields) < self._named_width or "".join(fields[self._width :]).strip():
            return f"the row has {len(fields)} fields, but the header has {self._width}"
        return fields

    def _parse_by_line(self, text: bytes, origin: Callable[[int], str], other_header: str) -> Chunk:
        rows: list[list[str]] = []
        lines, unreadable = [], []
        blank = f'{self.delimiter} \t"'.encode()
        # Any column that has no role may hold a record's field, which must not reach a log.
        shown = 0 if any(self.layout.unused()) else 200
        for number, raw, stray in self._rows(text, origin):
            if not raw.strip(blank):
                continue
            row = raw.decode(errors="surrogateescape")
            if header := self._header_in(row):
                self.other_header = other_header = "" if header == self._header else origin(number)
                continue
            if other_header:
                cause = (
                    f"the row is under a second header ({other_header}), whose columns differ from the first's. "
                    "Give the files one by one, or as a folder, instead of joining them"
                )
                self._warn(NoticeCode.SECOND_HEADER, f"{origin(number)}: {cause}")
                unreadable.append(InvalidEvent(origin(number), cause, after=len(rows)))
                continue
            if isinstance(fields := self._fields(row, stray), str):
                unreadable.append(InvalidEvent(origin(number), fields, row[:shown], len(rows)))
                continue
            if stray:
                self._warn(
                    NoticeCode.STRAY_QUOTE,
                    f"{origin(number)}: a field opens a quote that is not closed. Each such line is read as one row",
                )
            rows.append(fields)
            lines.append(number)
        return Chunk.of(
            self._name,
            self.layout,
            len(rows),
            lambda at: as_bytes([row[at] for row in rows]),
            lambda row: origin(lines[row]),
            unreadable=unreadable,
            decimal_comma=self._decimal_comma,
        )


def _content_lines(text: bytes, comment: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and text of each line that is neither empty nor a comment."""
    end = 0
    for raw in io.BytesIO(text):
        start, end = end, end + len(raw)
        line = raw.decode(errors="replace").strip("\r\n").replace("\r", " ")
        if line.strip(DELIMITERS + ' "') and not re.match(comment, line):
            yield start, end, line


def is_header(row: Sequence[str], header: Sequence[str]) -> bool:
    """Whether a row only repeats the names that --header gave."""
    return list(map(normalised, row)) == list(map(normalised, header))


def given_layout(name: str, catalogue: Catalogue, context: ReadContext) -> Layout:
    """Match the names that --header gives to a layout, or raise InputError."""
    if layout := context.find_layout(catalogue, context.header):
        return layout
    raise catalogue.refusal(f"{name} with {catalogue.header_flag.split()[0]}", context.header, context.columns)


def _under_given_header(
    name: str, text: bytes, catalogue: Catalogue, context: ReadContext
) -> tuple[DelimitedParser, int] | None:
    layout = given_layout(name, catalogue, context)
    for start, end, line in _content_lines(text, r"#([ #]|$)"):  # #7 would be an id
        splits = {delimiter: _split(line, delimiter) for delimiter in DELIMITERS + " "}
        delimiter = next((d for d, row in splits.items() if len(row) == len(context.header)), None)
        delimiter = delimiter or max(DELIMITERS, key=lambda d: len(splits[d]))
        context.report_layout(name, catalogue, layout)
        rows_start = end if is_header(splits[delimiter], context.header) else start
        return DelimitedParser(name, delimiter, layout, context), rows_start
    return None


def find_header(
    name: str, text: bytes, catalogue: Catalogue, context: ReadContext, final: bool
) -> tuple[DelimitedParser, int] | None:
    """Find the header and the delimiter in the first lines of a text, which is complete if `final`.

    Returns:
        A parser for the rows, and the offset at which they start; or None if more text is needed.

    Raises:
        InputError: No line fits a layout.
    """
    if context.header:
        return _under_given_header(name, text, catalogue, context)
    tried = 0
    widest: list[str] = []
    for _, end, line in _content_lines(text, rf'"?#(?!"?[{DELIMITERS}])'):  # a lone # would name a column
        splits = {delimiter: _split(line, delimiter) for delimiter in DELIMITERS}
        for delimiter, header in sorted(splits.items(), key=lambda split: -len(split[1])):
            if layout := context.find_layout(catalogue, header):
                context.report_layout(name, catalogue, layout)
                return DelimitedParser(name, delimiter, layout, context, has_header=True), end
        widest = max(widest, *([field for field in header if field] for header in splits.values()), key=len)
        if (tried := tried + 1) == TITLE_LINES:
            break
    if tried >= (1 if final else 4):
        raise catalogue.refusal(f"{name}, line 1", widest, context.columns, text=True)
    return None
