"""Read JSON that is not one object a line: an array of objects, or indented objects one after another."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import MAX_LINE_BYTES, ROWS, Chunk
from er_monitor.inputs.formats.json_lines import DECODER, JsonLinesParser
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.read_context import ReadContext

_START = re.compile(rb'\s*(\[\s*[{\]]|\{[ \t]*\r?\n\s*")')
_BETWEEN = re.compile(r"[\s,\[\]]*")


def is_json_document(start: bytes) -> bool:
    """Whether a text that begins with these bytes is a JSON array or indented JSON."""
    return bool(_START.match(start.removeprefix(codecs.BOM_UTF8)))


def _values(name: str, blocks: Iterable[bytes]) -> Iterator[Any]:
    """Yield the top-level values or array elements, holding at most one block and one value in memory."""
    pieces = codecs.iterdecode(blocks, "utf-8-sig", "surrogateescape")
    text, at, line, depth = "", 0, 1, 0
    while True:
        between = _BETWEEN.match(text, at)
        assert between
        at, depth = between.end(), depth + between[0].count("[") - between[0].count("]")
        try:
            value, at = DECODER.raw_decode(text, at)
        except RecursionError:
            raise InputError(f"{name}: the JSON nests too deeply") from None
        except json.JSONDecodeError as error:
            if len(text) - at <= MAX_LINE_BYTES and (more := next(pieces, "")):
                text, at, line = text[at:] + more, 0, line + text.count("\n", 0, at)
            elif at < len(text):
                raise InputError(f"{name}, line {line + error.lineno - 1}: this is not JSON ({error.msg})") from None
            elif depth:
                raise InputError(f"{name}: the JSON array is never closed; the file may be cut short") from None
            else:
                return
        else:
            yield value


def read_document(name: str, blocks: Iterable[bytes], catalogue: Catalogue, context: ReadContext) -> Iterator[Chunk]:
    """Read blocks of UTF-8 that hold a JSON document as chunks."""
    objects = JsonLinesParser(catalogue, context, name)
    numbered = enumerate(_values(name, blocks), 1)
    while some := list(islice(numbered, ROWS)):
        yield objects.parse_each(some, lambda number: f"{name}, object {number}", from_json=True)
