"""Cut a stream of text into blocks of whole rows, wherever the reads happen to end."""

import codecs
from collections.abc import Iterator, Mapping
from functools import partial

from er_monitor.inputs.chunk import MAX_LINE_BYTES, TOO_LONG, Chunk
from er_monitor.inputs.formats.delimited import Delimited, find_header
from er_monitor.inputs.formats.json_lines import JsonLines
from er_monitor.inputs.layouts import Catalogue
from er_monitor.model import Invalid

READ_BYTES = 2 * 2**20
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


class TextParser:
    """Feed it UTF-8. `consumed` and `line` say how far the chunks that it has given reach."""

    def __init__(self, name: str, catalogue: Catalogue, chosen: Mapping[str, str], is_json: bool = False) -> None:
        self._name, self._catalogue, self._chosen = name, catalogue, chosen
        self.format: Delimited | JsonLines | None = JsonLines(catalogue, chosen) if is_json else None
        self._pending = b""
        self._in_long_line = self._bare_returns = False
        self.consumed = self.line = 0

    def skip_to(self, consumed: int, line: int) -> None:
        self._pending, self.consumed, self.line = b"", consumed, line

    def feed(self, data: bytes, final: bool = False) -> Iterator[Chunk]:
        if not self.consumed and not self._pending:
            self._bare_returns = b"\r" in data[:-1] and b"\n" not in data
        self._pending += data.replace(b"\r", b"\n") if self._bare_returns else data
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
                yield self._unreadable(TOO_LONG, 0)
            elif not first_end or not (form := self.format or self._recognise(final)):
                return
            elif whole := form.whole_rows(self._pending[: self._pending.rfind(b"\n") + 1]):
                origin = partial(self._origin, self.line)
                yield form.parse(self._take(whole), origin)
            elif b"\n" in self._pending and (final or len(self._pending) > MAX_LINE_BYTES):
                yield self._unreadable("a quoted field is never closed", self._pending.find(b"\n") + 1)
            else:
                return

    def _origin(self, lines_before: int, line: int) -> str:
        return f"{self._name}, line {lines_before + line + 1}"

    def _take(self, count: int) -> bytes:
        taken, self._pending = self._pending[:count], self._pending[count:]
        self.consumed += count
        self.line += taken.count(b"\n")
        return taken

    def _unreadable(self, cause: str, length: int) -> Chunk:
        invalid = Invalid(self._origin(self.line, 0), cause, self._pending[:200].decode(errors="replace"))
        self._take(length)
        return Chunk("", {}, str, [invalid])

    def _recognise(self, final: bool) -> Delimited | JsonLines | None:
        lines = self._pending[: self._pending.rfind(b"\n") + 1]
        if any(line.lstrip().startswith(b"{") for line in lines.lstrip().split(b"\n", 2)[:2]):
            self.format = JsonLines(self._catalogue, self._chosen)
        elif found := find_header(self._name, lines, self._catalogue, self._chosen, final):
            self.format = found[0]
            self._take(found[1])
        return self.format
