"""Turn text into batches as it arrives, and decide when to stop waiting for the rest of a row."""

from contextlib import suppress
from dataclasses import replace

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.doubts import Memory
from er_monitor.inputs.formats.json_lines import JsonLines
from er_monitor.inputs.formats.text import TextParser
from er_monitor.inputs.layouts import LOGS
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.follow.batches import joined
from er_monitor.inputs.sources.follow.polled import PATIENCE_SECONDS, Clock, Timer
from er_monitor.inputs.sources.trouble import Unheard
from er_monitor.inputs.validation import to_batch
from er_monitor.model import Batch


class Feed:
    """One file's or stream's parser. Text is given to `add`, read by `parse`, and handed back by `take`."""

    def __init__(self, name: str, reading: Reading, is_json: bool, clock: Clock) -> None:
        self.name, self._reading, self._is_json = name, reading, is_json
        self._parser, self._timer = TextParser(name, LOGS, reading, is_json), Timer(clock)
        self._text = b""
        self._start = self._fed = 0  # where the text starts, and where the parser's share of it ends

    @property
    def held(self) -> bytes:
        """The text that no batch covers yet."""
        return self._text[self._parser.consumed - self._start :]

    @property
    def whole_lines(self) -> bytes:
        """The same, less any half line at its end."""
        return (held := self.held)[: held.rfind(b"\n") + 1]

    @property
    def line(self) -> int:
        """How many lines come before it."""
        return self._parser.line

    @property
    def origin(self) -> str:
        """Where it starts, for a message."""
        return f"{self.name}, line {self.line + 1}"

    @property
    def header(self) -> bytes:
        """The header line, where there is one and it has been found."""
        return self._parser.header

    @property
    def has_format(self) -> bool:
        """Whether it is known how to read a row."""
        return self._parser.format is not None

    @property
    def is_json(self) -> bool:
        """Whether a row shows by itself where it ends."""
        return isinstance(self._parser.format, JsonLines)

    def add(self, data: bytes) -> None:
        """More text has come."""
        self._text += data

    def take(self) -> bytes:
        """The text that was read or skipped since the last call."""
        count = self._parser.consumed - self._start
        taken, self._text, self._start = self._text[:count], self._text[count:], self._parser.consumed
        return taken

    def skip(self, count: int) -> None:
        """Pass over so many bytes of the text that is held."""
        self._fed = self._parser.consumed + count
        self._parser.skip_to(self._fed, self.line + self.held[:count].count(b"\n"))

    def learn(self, text: bytes) -> None:
        """Take the format from a header, or from text that was read before, whose notices are given again."""
        consumed, line = self._parser.consumed, self.line
        self._parser.skip_to(0, 0)
        for chunk in self._parser.feed(text):
            to_batch(chunk, self._reading)
        self._parser.skip_to(consumed, line)
        self._fed = consumed

    def start_at(self, offset: int, line: int) -> None:
        """The text to come follows so many bytes and lines."""
        self._parser.skip_to(offset, line)
        self._text, self._start, self._fed = b"", offset, offset

    def parse(self, final: bool = False, hurry: bool = False) -> Batch:
        """The whole rows that are held.

        A quoted field may hold line breaks, so the lines after an open quote wait for it to close. It is given up
        as a stray once they have waited, or in a `hurry`, but only if one of them is an event by itself: a writer that
        pauses inside a long address should lose nothing.
        """
        data, self._fed = self._text[self._fed - self._start :], self._start + len(self._text)
        chunks = list(self._parser.feed(data, final))
        overdue = self.overdue or hurry
        while overdue and self._parser.open_quote and self._event_follows():
            chunks += self._parser.feed(b"", impatient=True)
        return joined(to_batch(chunk, self._reading) for chunk in chunks)

    def give_up_quotes(self) -> Batch:
        """The whole lines that are held, though no quote among them will close."""
        chunks: list[Chunk] = []
        while self._parser.open_quote:
            chunks += self._parser.feed(b"", impatient=True)
        return joined(to_batch(chunk, self._reading) for chunk in chunks)

    @property
    def overdue(self) -> bool:
        """Whether text has been held for long without a row coming of it."""
        waiting = bool(self.held.strip())
        return self._timer.seconds_at((self._parser.consumed, waiting)) >= PATIENCE_SECONDS and waiting

    @property
    def stall(self) -> str:
        """Why reading is overdue, or "" if it is not."""
        if not self.overdue:
            return ""
        if not self.has_format and self.whole_lines.strip():
            return f"{self.name}: no header that names the ids has come, so nothing is read; other names need --columns"
        if self._parser.open_quote:
            return f"{self.origin}: a quoted field is still open, so the lines from there on are not read yet"
        return f"{self.origin}: the line has no end, so it is not read yet"

    def apart(self, text: bytes, quietly: bool = True) -> Batch:
        """Some text as a log of its own. If it is refused, the batch is empty."""
        reading = self._quiet() if quietly else self._reading
        with suppress(InputError):
            chunks = TextParser(self.name, LOGS, reading, self._is_json).feed(text, True)
            return joined(to_batch(chunk, reading) for chunk in chunks)
        return Batch()

    def shows_format(self, text: bytes) -> bool:
        """Whether some text says how it is to be read, as by a header."""
        parser = TextParser(self.name, LOGS, self._quiet(), self._is_json)
        with suppress(InputError):
            next(parser.feed(text), None)
        return parser.format is not None

    def _event_follows(self) -> bool:
        return len(self.apart(self.header + self.whole_lines.partition(b"\n")[2]).events) > 0

    def _quiet(self) -> Reading:
        return replace(self._reading, notices=Unheard(), memory=Memory(self._reading.memory.scored))
