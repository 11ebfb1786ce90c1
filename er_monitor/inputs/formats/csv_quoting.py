"""Find where the rows of a CSV text end, when quoted fields may hold line breaks and quotes may be stray.

A quote that begins a field carries it over a line break only if it is closed as CSV requires: by a quote that
stands before a separator or the end of a line. Any other is stray, and its line is a row by itself.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from er_monitor.model import Array

_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")
_QUOTE, _NEWLINE = ord('"'), ord("\n")


class Span(Enum):
    """The kinds of span into which a CSV text is divided."""

    LINES = auto()  # rows of one line each
    LONG_ROW = auto()  # one row of several lines
    STRAY = auto()  # a line with a stray quote
    OPEN = auto()  # a line with a quote that later text might close


def line_end(text: bytes, start: int) -> int:
    """Return the offset just past the line that begins at `start`, including its line break."""
    line = _LINE.match(text, start)
    return line.end() if line else len(text)


def _bits(flags: Array) -> Array:
    """Pack a bool array into uint64 words, with the first flag in the lowest bit."""
    packed = np.packbits(flags, bitorder="little")
    return np.pad(packed, (0, -len(packed) % 8)).view("<u8")


class Quoting:
    """Finds the row boundaries of CSV text that has a given delimiter."""

    def __init__(self, delimiter: str) -> None:
        self._separator = ord(delimiter)
        mark, pad = re.escape(delimiter), "" if delimiter == " " else " *+"
        short = rf'{pad}"(?:[^"\r\n]++|"")*+"[^{mark}\r\n]*+|(?!{pad}")[^{mark}\r\n]*+'
        opened = rf'{pad}"(?:[^"]++|"")*+'
        field, end = rf'(?>{short}|{opened}"{pad})', r"(?:\r\n?|\n)"
        self._lines = re.compile(rf"(?:(?>{short})(?:{mark}(?>{short}))*+{end})*+".encode())
        self._row = re.compile(rf"{field}(?:{mark}{field})*+{end}".encode())
        self._open = re.compile(rf"(?:{field}{mark})*+{opened}\Z".encode())

    def is_simple(self, text: bytes) -> bool:
        """Whether every quoted field begins with its quote and ends on its line. This is far quicker than `spans`."""
        if b'"' not in text:
            return True
        data = np.frombuffer(text, np.uint8)
        quotes, breaks, separators = (_bits(data == byte) for byte in (_QUOTE, _NEWLINE, self._separator))
        # A running XOR of the quotes marks the bytes within them: first in each word, then from word to word.
        within = quotes.copy()
        for shift in (1, 2, 4, 8, 16, 32):
            within ^= within << shift
        within[1:] ^= -np.bitwise_xor.accumulate(within[:-1] >> 63)
        marks = quotes | breaks | separators
        after_mark = marks << 1 | np.append(np.uint64(1), marks[:-1] >> 63)
        return not (within & (breaks | (quotes & ~after_mark))).any()

    def span_at(self, text: bytes, start: int) -> tuple[Span, int]:
        """Return the kind and the end offset of the span that begins at `start`, which must begin a row."""
        if (lines := self._lines.match(text, start)) and lines.end() > start:
            return Span.LINES, lines.end()
        if row := self._row.match(text, start):
            return Span.LONG_ROW, row.end()
        return Span.OPEN if self._open.match(text, start) else Span.STRAY, line_end(text, start)

    def spans(self, text: bytes) -> Iterator[tuple[Span, int, int]]:
        """Divide whole lines into spans, and yield the kind, start and end of each."""
        start = 0
        while start < len(text):
            span, end = self.span_at(text, start)
            yield span, start, end
            start = end
