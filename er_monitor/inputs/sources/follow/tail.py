"""Read one file of a followed log, from a stored position onwards."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from er_monitor.inputs.formats.delimited import DELIMITERS
from er_monitor.inputs.sources.follow import rotated_files
from er_monitor.inputs.sources.follow.batches import is_empty, joined
from er_monitor.inputs.sources.follow.incremental_parser import IncrementalParser
from er_monitor.inputs.sources.follow.polling import PATIENCE_SECONDS, Clock, UnchangedTimer
from er_monitor.inputs.sources.follow.position import FilePosition, ends_of, opening_of
from er_monitor.inputs.sources.follow.rotated_files import HEAD_BYTES, LogFile
from er_monitor.model import Batch, InvalidEvent
from er_monitor.notices import NoticeCode

# A rotated file stays open for so long after its last write, in case it has been deleted or moved away.
LINGER_SECONDS = 60
_SEPARATORS = re.compile(f"[{DELIMITERS}]".encode())


@dataclass
class LogContext:
    """The state that the tails of one log share."""

    new_parser: Callable[[], IncrementalParser]
    keep_notice: Callable[[NoticeCode, str], None]  # adds a notice that survives restarts
    clock: Clock
    header: bytes = b""  # the latest header line


class Tail:
    """The reader of one file: its position, and the open file while there may be more to read."""

    def __init__(self, log: LogContext, position: FilePosition) -> None:
        self.position = position
        self._log = log
        self._parser = log.new_parser()
        self._timer = UnchangedTimer(log.clock)
        self.file: LogFile | None = None
        self.broken = False  # the open file no longer holds what was read from it
        self._first = self._last = b""  # the two ends of what was read
        self._read_to = self._size = 0
        self._ended = False  # for a compressed file, whose size says nothing
        self._in_long_line = False  # inside an overlong line that an earlier run reported

    @property
    def is_open(self) -> bool:
        """Whether the file is open and intact, even if it has been renamed or deleted."""
        return self.file is not None and not self.broken

    @property
    def has_more(self) -> bool:
        """Whether there were unread bytes at the last `refresh`."""
        if not self.file or self.broken:
            return False
        return not self._ended if self.file.compressed else self._read_to < self._size

    @property
    def lag(self) -> int:
        """The number of bytes not yet parsed. A compressed file counts in full until its end is reached."""
        if not self.file or self.broken or (self.position.done and not self.has_more):
            return 0
        if self.file.compressed:
            return self._size if self.has_more else self._read_to - self.position.offset
        return max(self._size, self._read_to) - self.position.offset

    @property
    def stall(self) -> str:
        """A message that says why reading is overdue, or "" if it is not."""
        return self._parser.stall if self.is_open and not self.position.done else ""

    @property
    def lacks_header(self) -> bool:
        """Whether complete lines are held back because no header has been found."""
        return self._parser.lacks_header

    def take_last_line(self, is_complete: bool) -> Batch:
        """Read a last line that has no line break, if the file `is_complete` or the line is a whole JSON event."""
        if self._parser.is_json:
            batch = self._take_json_line()
        else:
            batch = self._parser.parse(final=True) if is_complete else Batch()
        self._advance_position(batch)
        return batch

    def move_to(self, file: LogFile, is_live: bool) -> None:
        """Continue in `file`, which has been found to hold this tail's content."""
        position, stamp = self.position, None if is_live else file.stamp
        self.position = replace(position, inode=file.inode, stamp=stamp, done=position.done and not is_live)
        unchanged = (position.inode, position.stamp) == (file.inode, stamp)
        if self.is_open and self.file:
            if self.file.inode == file.inode:
                return
            if file.compressed and (unchanged or not file.read(max(self._size, self._read_to), 1)):
                return  # a writer may still hold the file that was compressed, and so do we
        self.close()
        if is_live or not position.done or not (position.passed or unchanged or not file.read(position.offset, 1)):
            self._open(file)

    def refresh(self) -> None:
        """Update the file's size, and check that it still holds what was read."""
        if self.file and not self.file.compressed:
            self._size = self.file.status().st_size
            self._verify(self.file)

    def close(self) -> None:
        """Close the file. The position is kept."""
        if self.file:
            self.file.close()
        self.file, self.broken = None, False

    def advance(self, before: "Tail | None", rotated: bool, superseded: bool) -> Batch:
        """Read one block, or resolve an incomplete last row once it has been waited for.

        Args:
            before: The tail of the file that was written before this one.
            rotated: Whether this is no longer the live file.
            superseded: Whether a later file has text, which shows that the writer has moved on.
        """
        if not self.file or self.broken:
            return Batch()
        if self.has_more:
            self._fill(self.file)
        if self.broken:
            return Batch()
        at_end = not self.has_more
        batches = []
        quiet_seconds = self._timer.seconds_unchanged((self._read_to, superseded))
        abandoned = superseded and at_end and quiet_seconds >= PATIENCE_SECONDS
        if before and self.position.line == 0 and self._parser.whole_lines:
            batches.append(self._finish_line_of(before))
        if self._knows_format(abandoned):
            batches.append(self._parser.parse(hurry=superseded and at_end))
        if superseded and at_end and self._parser.unparsed.strip():
            batches.append(self._resolve_incomplete_end(abandoned))
        self._advance_position(batch := joined(batches))
        self.position = replace(
            self.position, done=rotated and at_end and (self.position.cut or not self._parser.unparsed.strip())
        )
        if self.position.done and quiet_seconds >= LINGER_SECONDS:
            self.close()
        return batch

    def _open(self, file: LogFile) -> None:
        position, parser = self.position, self._log.new_parser()
        start = file.read(0, min(position.offset, rotated_files.READ_BYTES + HEAD_BYTES)).lstrip(b"\0")
        parser.learn_format(position.header.encode(errors="surrogateescape") + start)
        parser.start_at(position.offset, position.line, position.other_header)
        self._first, self._last = ends_of(file, position.offset)
        self.file = file
        self._parser = parser
        self._read_to = position.offset
        self._size = file.size
        self._ended = False
        self.broken = zlib.crc32(self._first + self._last) != position.ends
        self._log.header = self._log.header or parser.header
        self._in_long_line = len(self._last) == HEAD_BYTES and not re.search(rb"[\0\r\n]", self._last)

    def _verify(self, file: LogFile) -> None:
        recent = self._last + self._parser.unparsed[:HEAD_BYTES]
        self.broken |= (
            self._size < self._read_to
            or file.read(0, len(self._first)) != self._first
            or file.read(self.position.offset - len(self._last), len(recent)) != recent
        )

    def _fill(self, file: LogFile) -> None:
        if file.compressed:
            data = file.read(self._read_to, rotated_files.READ_BYTES)
            self._ended = len(data) < rotated_files.READ_BYTES
        else:
            data = file.read(self._read_to, min(rotated_files.READ_BYTES, self._size - self._read_to))
            self._verify(file)  # after the read, so that nothing is taken from a file that was truncated under it
        if self.broken:
            return
        self._read_to += len(data)
        self._parser.add(data)
        held = self._parser.unparsed
        if self._in_long_line:
            self._parser.skip(held.find(b"\n") + 1 or len(held))
            self._in_long_line = b"\n" not in held
        elif self._parser.line == 0 and held.startswith(b"\0"):  # the hole that a writer leaves after a truncation
            self._parser.skip(len(held) - len(held.lstrip(b"\0")))

    def _borrow_header(self) -> None:
        self._parser.learn_format(self._log.header)
        self.position = replace(self.position, header=self._log.header.decode(errors="surrogateescape"))

    def _knows_format(self, abandoned: bool) -> bool:
        """Return whether the text can be parsed yet. A file without a header gets that of the file before it."""
        parser, header = self._parser, self._log.header
        if parser.has_format or not header or not (lines := parser.whole_lines).strip() or parser.shows_format(lines):
            return True
        trial = parser.parse_separately(header + lines)
        if not len(trial.events) and not (abandoned or parser.overdue):
            return False  # a title, perhaps
        as_wide = len(_SEPARATORS.findall(lines.partition(b"\n")[0])) >= len(_SEPARATORS.findall(header))
        if trial.invalid and trial.invalid[0].after == 0 and as_wide:
            self._log.keep_notice(
                NoticeCode.HEADER_ASSUMED,
                f"{parser.name} begins anew with a line that is neither a known header nor an event. "
                "Its rows are read under the header that it had before",
            )
        self._borrow_header()
        return True

    def _finish_line_of(self, before: "Tail") -> Batch:
        """Rejoin a row that a rotation cut in two, if this file's first line is valid only as its second half."""
        start, parser = before._half_line(), self._parser
        rest = parser.unparsed[: parser.unparsed.find(b"\n") + 1]
        if not start or parser.line or len(parser.parse_separately(self._log.header + rest).events):
            return Batch()
        row = self._log.header + start + rest
        if (self._log.header and parser.shows_format(rest)) or len(parser.parse_separately(row).events) != 1:
            return Batch()
        batch = parser.parse_separately(row, quietly=False)
        before._parser.skip(len(start))
        before._advance_position(batch)
        parser.skip(len(rest))
        if self._log.header:
            self._borrow_header()
        return batch

    def _half_line(self) -> bytes:
        return b"" if not self.is_open or self.has_more or self._parser.whole_lines else self._parser.unparsed

    def _take_json_line(self) -> Batch:
        """Parse the remaining text if it is an event that lacks only its line break."""
        text = self._parser.unparsed
        if not len(self._parser.parse_separately(text).events):
            return Batch()
        self._parser.skip(len(text))
        return self._parser.parse_separately(text, quietly=False)

    def _resolve_incomplete_end(self, abandoned: bool) -> Batch:
        """Resolve the incomplete text at the end of a file that its writer has left."""
        parser = self._parser
        if parser.is_json and not is_empty(batch := self._take_json_line()):
            return batch
        if not abandoned or self.position.cut:
            return Batch()
        batch = parser.give_up_quotes()
        if not parser.unparsed.strip():
            return batch
        self._advance_position(batch)
        self.position = replace(self.position, cut=True)
        self._log.keep_notice(
            NoticeCode.SOURCE_GAP,
            f"{parser.origin}: the file was rotated in the middle of this line. The half line is counted as invalid, "
            "so its event may be missing, and the first line of the next file may be its other half",
        )
        cut = InvalidEvent(parser.origin, "the file was rotated before the line ended")
        return joined([batch, Batch(invalid=[cut])])

    def _advance_position(self, batch: Batch) -> None:
        """Advance the position past the parsed text. Checksums are taken of that text, not of a second read."""
        if not (taken := self._parser.take()):
            return
        position = self.position
        self._first += taken[: HEAD_BYTES - len(self._first)]
        self._last = (self._last + taken[-HEAD_BYTES:])[-HEAD_BYTES:]
        if not position.has_rows and not is_empty(batch):
            position = replace(position, has_rows=True, opening=opening_of(self._through_first_row()))
        if self._parser.has_format and position.line == 0:
            self._log.header = self._parser.header
        self.position = replace(
            position,
            offset=position.offset + len(taken),
            line=self._parser.line,
            checksum=zlib.crc32(taken, position.checksum),
            ends=zlib.crc32(self._first + self._last),
            other_header=self._parser.other_header,
            cut=False,
        )

    def _through_first_row(self) -> bytes:
        header = re.escape(self._parser.header.strip())
        found = re.match(rb"(?s)(?:.*?%b)?\s*[^\r\n]+[\r\n]" % header, self._first)
        return found[0] if found else self._first
