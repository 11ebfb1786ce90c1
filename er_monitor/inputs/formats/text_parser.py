"""Parse a stream of CSV or JSON Lines incrementally, in blocks of whole rows, wherever the reads end."""

import codecs
import re
from collections.abc import Iterator
from functools import partial

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import MAX_LINE_BYTES, TOO_LONG, Chunk
from er_monitor.inputs.formats.delimited import DelimitedParser, find_header
from er_monitor.inputs.formats.json_lines import JsonLinesParser, without_fields
from er_monitor.inputs.formats.ntriples import NTriplesParser, is_ntriples
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import InvalidEvent

READ_BYTES = 2 * 2**20
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

RowFormat = DelimitedParser | JsonLinesParser | NTriplesParser


class TextParser:
    """An incremental parser of UTF-8 text, which tells CSV, JSON Lines and N-Triples apart by the first lines.

    Attributes:
        format: The parser of the rows, once the format is known.
        consumed: How many bytes the chunks so far cover.
        line: How many lines they cover.
        header: The header line as it was written, once one has been found in the text.
    """

    def __init__(self, name: str, catalogue: Catalogue, context: ReadContext, is_json: bool = False) -> None:
        self._name = name
        self._catalogue = catalogue
        self._context = context
        self.format: RowFormat | None = JsonLinesParser(catalogue, context, name) if is_json else None
        self._pending = b""
        self._in_long_line = self._cr_line_ends = False
        self.consumed = self.line = 0
        self.header = b""

    @property
    def open_quote(self) -> bool:
        """Whether whole lines are held back, because a quoted field may still be closed."""
        return self.format is not None and b"\n" in self._pending

    def skip_to(self, consumed: int, line: int) -> None:
        """Drop any pending text, and continue from a later byte offset and line of the same text."""
        self._pending, self.consumed, self.line = b"", consumed, line

    def feed(self, data: bytes, final: bool = False, impatient: bool = False) -> Iterator[Chunk]:
        """Add text, and yield the rows that it completes.

        Args:
            data: The next bytes of the text.
            final: Whether the text ends here, so that a last line needs no line break.
            impatient: Whether to treat a quote that is still open as stray, instead of waiting for it to close.
        """
        if not self.consumed and not self._pending:
            self._refuse_other_encodings(data)
            self._cr_line_ends = b"\r" in data[:-1] and b"\n" not in data
        self._pending += data.replace(b"\r", b"\n") if self._cr_line_ends else data
        if not self.consumed and self._pending.startswith(codecs.BOM_UTF8):
            self._take(len(codecs.BOM_UTF8))
        if final and self._pending and not self._pending.endswith(b"\n"):
            self._pending += b"\n"
        while self._pending:
            first_end = self._pending.find(b"\n") + 1
            if self._in_long_line:
                self._in_long_line = not first_end
                self._take(first_end or len(self._pending))
            elif (first_end or len(self._pending)) > MAX_LINE_BYTES + 1:
                self._in_long_line = True
                yield self._too_long()
            elif not first_end or not (form := self.format or self._detect_format(final)):
                return
            elif whole := form.whole_rows(self._pending[: self._pending.rfind(b"\n") + 1]) or (
                first_end if final or impatient or len(self._pending) > MAX_LINE_BYTES else 0
            ):
                origin = partial(self._origin, self.line)
                yield form.parse(self._take(whole), origin)
            else:
                return

    def _origin(self, lines_before: int, line: int) -> str:
        return f"{self._name}, line {lines_before + line + 1}"

    def _take(self, count: int) -> bytes:
        taken, self._pending = self._pending[:count], self._pending[count:]
        self.consumed += count
        self.line += taken.count(b"\n")
        return taken

    def _too_long(self) -> Chunk:
        start = without_fields(self._pending[:200]) if isinstance(self.format, JsonLinesParser) else ""
        return Chunk(self._name, {}, str, [InvalidEvent(self._origin(self.line, 0), TOO_LONG, start)])

    def _refuse_other_encodings(self, start: bytes) -> None:
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or (
            b"\0" in start[:200].partition(b"\n")[0].strip(b"\0")
        ):
            for_gold = " (--gold-encoding utf-16, if only the gold is)" if self._catalogue.role == "gold" else ""
            raise InputError(f"{self._name}: this is not UTF-8 text; if it is UTF-16, add --encoding utf-16{for_gold}")

    def _detect_format(self, final: bool) -> RowFormat | None:
        lines = self._pending[: self._pending.rfind(b"\n") + 1]
        if any(re.match(rb'\s*\{\s*("|\}|$)', line) for line in lines.lstrip().split(b"\n", 2)[:2]):
            self.format = JsonLinesParser(self._catalogue, self._context, self._name)
        elif is_ntriples(lines):
            self.format = NTriplesParser(self._name, self._catalogue, self._context)
        elif found := find_header(self._name, lines, self._catalogue, self._context, final):
            self.format = found[0]
            above = self._take(found[1])
            self.header = b"" if self._context.header else above[above.rfind(b"\n", 0, -1) + 1 :]
        return self.format
