"""Parse text into batches as it arrives, and decide when to stop waiting for the rest of a row."""

from dataclasses import replace

from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.data_warnings import ReadHistory
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.delimited import DelimitedParser
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.formats.text_parser import TextParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow.batches import joined
from er_monitor.inputs.sources.follow.polling import PATIENCE_SECONDS, Clock, UnchangedTimer
from er_monitor.inputs.sources.transient_notices import DiscardedNotices, ignoring_bad_data
from er_monitor.model import Batch


class IncrementalParser:
    """The parser of one growing file or stream.

    `add` buffers text, `parse` turns its complete rows into a batch, and `take` removes the parsed text from the
    buffer.
    """

    def __init__(self, name: str, reading: ReadContext, is_json: bool, clock: Clock) -> None:
        self.name = name
        self._reading = reading
        self._is_json = is_json
        self._parser = TextParser(name, LOGS, reading, is_json)
        self._timer = UnchangedTimer(clock)
        self._buffer = b""
        self._start = self._fed = 0  # byte offsets of the buffer's start, and of the end of what the parser has seen

    @property
    def unparsed(self) -> bytes:
        """The buffered text that has not been parsed yet."""
        return self._buffer[self._parser.consumed - self._start :]

    @property
    def whole_lines(self) -> bytes:
        """The unparsed text up to its last line break."""
        return (held := self.unparsed)[: held.rfind(b"\n") + 1]

    @property
    def line(self) -> int:
        """The number of lines before the unparsed text."""
        return self._parser.line

    @property
    def origin(self) -> str:
        """The file name and line at which the unparsed text starts, for messages."""
        return f"{self.name}, line {self.line + 1}"

    @property
    def header(self) -> bytes:
        """The header line, or nothing if the format has none or it has not been found yet."""
        return self._parser.header

    @property
    def other_header(self) -> str:
        """Where a header with other columns stood, if the rows are now under that one, and so are invalid."""
        return self._parser.format.other_header if isinstance(self._parser.format, DelimitedParser) else ""

    @property
    def has_format(self) -> bool:
        """Whether the format and columns have been determined."""
        return self._parser.format is not None

    @property
    def lacks_header(self) -> bool:
        """Whether there are complete lines, but no header among them."""
        return not self.has_format and bool(self.whole_lines.strip())

    @property
    def is_json(self) -> bool:
        """Whether the format is JSON Lines, where a row can be seen to be complete without its line break."""
        return isinstance(self._parser.format, JsonLinesParser)

    def add(self, data: bytes) -> None:
        """Append text to the buffer."""
        self._buffer += data

    def take(self) -> bytes:
        """Remove and return the text that was parsed or skipped since the last call."""
        count = self._parser.consumed - self._start
        taken, self._buffer = self._buffer[:count], self._buffer[count:]
        self._start = self._parser.consumed
        return taken

    def skip(self, count: int) -> None:
        """Skip `count` bytes of the unparsed text."""
        self._fed = self._parser.consumed + count
        self._parser.skip_to(self._fed, self.line + self.unparsed[:count].count(b"\n"))

    def learn_format(self, text: bytes) -> None:
        """Determine the format from a header, or from text that an earlier run read, whose notices are repeated."""
        consumed, line = self._parser.consumed, self.line
        self._parser.skip_to(0, 0)
        for chunk in self._parser.feed(text):
            to_batch(chunk, self._reading)
        self._parser.skip_to(consumed, line)
        self._fed = consumed

    def start_at(self, offset: int, line: int, other_header: str = "") -> None:
        """Empty the buffer, and continue from this byte offset and line, with the `other_header` that held there."""
        if isinstance(self._parser.format, DelimitedParser):
            self._parser.format.other_header = other_header
        self._parser.skip_to(offset, line)
        self._buffer = b""
        self._start = self._fed = offset

    def parse(self, final: bool = False, hurry: bool = False) -> Batch:
        """Parse the complete rows in the buffer.

        A quoted field may hold line breaks, so the lines after an open quote wait for it to close. Once they are
        overdue the quote is treated as a stray, but only if one of those lines is an event by itself. So a writer that
        pauses inside a multi-line address loses nothing.

        Args:
            final: Whether the input has ended, so that a last line needs no line break.
            hurry: Whether to treat waiting lines as overdue at once.
        """
        data = self._buffer[self._fed - self._start :]
        self._fed = self._start + len(self._buffer)
        chunks = list(self._parser.feed(data, final))
        overdue = self.overdue or hurry
        while overdue and self._parser.open_quote and self._event_follows():
            chunks += self._parser.feed(b"", impatient=True)
        return joined(to_batch(chunk, self._reading) for chunk in chunks)

    def give_up_quotes(self) -> Batch:
        """Parse the complete lines in the buffer, treating every unclosed quote as a stray."""
        chunks: list[Chunk] = []
        while self._parser.open_quote:
            chunks += self._parser.feed(b"", impatient=True)
        return joined(to_batch(chunk, self._reading) for chunk in chunks)

    @property
    def overdue(self) -> bool:
        """Whether buffered text has produced no row for `PATIENCE_SECONDS`."""
        waiting = bool(self.unparsed.strip())
        return self._timer.seconds_unchanged((self._parser.consumed, waiting)) >= PATIENCE_SECONDS and waiting

    @property
    def stall(self) -> str:
        """A message that says why parsing is overdue, or "" if it is not."""
        if not self.overdue:
            return ""
        if self.lacks_header:
            return f"{self.name}: no header that names the ids has come, so nothing is read; other names need --columns"
        if self._parser.open_quote:
            return f"{self.origin}: a quoted field is still open, so the lines from there on are not read yet"
        return f"{self.origin}: the line has no end, so it is not read yet"

    def parse_separately(self, text: bytes, quietly: bool = True) -> Batch:
        """Parse `text` as a complete log, leaving the buffer alone. The batch is empty if the text is not a log."""
        reading = self._trial_reading() if quietly else self._reading
        with ignoring_bad_data():
            chunks = TextParser(self.name, LOGS, reading, self._is_json).feed(text, True)
            return joined(to_batch(chunk, reading) for chunk in chunks)
        return Batch()

    def shows_format(self, text: bytes) -> bool:
        """Return whether `text` determines its own format, as by a header."""
        parser = TextParser(self.name, LOGS, self._trial_reading(), self._is_json)
        with ignoring_bad_data():
            next(parser.feed(text), None)
        return parser.format is not None

    def _event_follows(self) -> bool:
        return len(self.parse_separately(self.header + self.whole_lines.partition(b"\n")[2]).events) > 0

    def _trial_reading(self) -> ReadContext:
        return replace(self._reading, notices=DiscardedNotices(), history=ReadHistory(self._reading.history.scored))
