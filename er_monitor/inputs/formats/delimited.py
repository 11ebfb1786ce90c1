"""CSV and TSV: find the header, and parse blocks of whole rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.csv

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import MAX_LINE_BYTES, Chunk, as_bytes
from er_monitor.inputs.layouts import Catalogue, Layout
from er_monitor.model import Invalid

DELIMITERS = ",\t;|"
TITLE_LINES = 30

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))


@dataclass(frozen=True)
class Delimited:
    delimiter: str
    width: int
    layout: Layout

    def whole_rows(self, text: bytes) -> int:
        """How many bytes of these whole lines make whole rows: a quoted field may hold line breaks."""
        if b'"' not in text or text.count(b'"') % 2 == 0:
            return len(text)
        separator = re.escape(self.delimiter.encode())
        field = rb'(?:"(?:[^"]++|"")*+"|(?!"))[^%b\n]*+' % separator
        rows = re.match(rb"(?:%b(?:%b%b)*+\n)*+" % (field, separator, field), text)
        return rows.end() if rows else 0

    def parse(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        """`origin` names a line of the text, counted from 0."""
        carefully = partial(self._parse_by_line, text, origin)
        names = {role: str(index) for role, index in self.layout.columns.items()}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(text) + 1,
                    column_names=list(map(str, range(self.width))),
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=b'"' in text),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names.values(), pa.binary()),
                    include_columns=sorted(set(names.values())),
                ),
            )
        except pa.ArrowInvalid:
            return carefully()
        columns = {role: table[name].combine_chunks() for role, name in names.items()}
        if b'"' in text and any(b"\n" in column.buffers()[2].to_pybytes() for column in columns.values()):
            return carefully()  # perhaps a stray quote has swallowed rows
        return Chunk(self.layout.name, columns, origin, [], self.delimiter != ",", carefully)

    def _rows(self, text: bytes) -> Iterator[tuple[int, str, list[str] | str]]:
        """The line number, first line, and fields or fault of each row."""
        lines = io.StringIO(text.decode(errors="surrogateescape"), newline="").readlines()
        at = 0
        while at < len(lines):
            start, rest = at, (lines[index] for index in range(at, len(lines)))
            reader = csv.reader(rest, delimiter=self.delimiter, strict=True)
            try:
                for fields in reader:
                    yield at, lines[at], fields
                    at = start + reader.line_num
            except csv.Error:
                closed = lines[at].count('"') % 2 == 0
                fields = next(csv.reader([lines[at]], delimiter=self.delimiter))
                yield at, lines[at], fields if closed else "a quoted field is never closed"
                at += 1

    def _parse_by_line(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        rows: list[list[str]] = []
        lines, unreadable = [], []
        for number, line, fields in self._rows(text):
            if isinstance(fields, list):
                if not "".join(fields).strip():
                    continue
                if len(fields) >= self.width and not "".join(fields[self.width :]).strip():
                    rows.append(fields)
                    lines.append(number)
                    continue
                fields = f"the row has {len(fields)} fields, but the header has {self.width}"
            unreadable.append(Invalid(origin(number), fields, line[:200].rstrip(), len(rows)))
        columns = {role: as_bytes([row[index] for row in rows]) for role, index in self.layout.columns.items()}
        return Chunk(self.layout.name, columns, lambda row: origin(lines[row]), unreadable, self.delimiter != ",")


def find_header(
    name: str, text: bytes, catalogue: Catalogue, chosen: Mapping[str, str], final: bool
) -> tuple[Delimited, int] | None:
    """The format, and how many bytes it takes up with any title above it. None asks for more text."""
    end = tried = 0
    widest: list[str] = []
    for raw in io.BytesIO(text):
        end += len(raw)
        line = raw.decode(errors="replace").strip("\r\n")
        if "\0" in line:
            raise InputError(f"{name}: this is not UTF-8 text; if it is UTF-16, add --encoding utf-16")
        if not line.strip(DELIMITERS + " ") or (line.lstrip('"').startswith("#") and not line.startswith("#,")):
            continue
        splits = {
            d: next(csv.reader([line.replace("\r", " ")], delimiter=d, skipinitialspace=True)) for d in DELIMITERS
        }
        for delimiter, header in splits.items():
            if layout := catalogue.match(header, chosen):
                return Delimited(delimiter, len(header), layout), end
        widest = max(widest, *([field for field in header if field] for header in splits.values()), key=len)
        if (tried := tried + 1) == TITLE_LINES:
            break
    if tried >= (1 if final else 4):
        raise catalogue.refusal(f"{name}, line 1", widest, chosen)
    return None
