"""Read one file of a followed log, from its mark on."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from er_monitor.inputs.formats.delimited import DELIMITERS
from er_monitor.inputs.sources.follow import family
from er_monitor.inputs.sources.follow.batches import is_empty, joined
from er_monitor.inputs.sources.follow.family import HEAD_BYTES, LogFile
from er_monitor.inputs.sources.follow.feed import Feed
from er_monitor.inputs.sources.follow.marks import Mark, ends_of, opening_of
from er_monitor.inputs.sources.follow.polled import PATIENCE_SECONDS, Clock, Timer
from er_monitor.model import Batch, Invalid

# A rotated file stays open for so long after its last write, in case it has been deleted or moved away.
LINGER_SECONDS = 60
_SEPARATORS = re.compile(f"[{DELIMITERS}]".encode())


@dataclass
class Log:
    """What the files of one log share."""

    new_feed: Callable[[], Feed]
    doubt: Callable[[str, str], None]  # gives a notice that lasts
    clock: Clock
    header: bytes = b""  # the latest


class Tail:
    """A mark, and the open file that it stands in while there may be more to read."""

    def __init__(self, log: Log, mark: Mark) -> None:
        self._log, self.mark, self._feed, self._timer = log, mark, log.new_feed(), Timer(log.clock)
        self.file: LogFile | None = None
        self.broken = False  # the open file has lost what was read from it
        self._first = self._last = b""  # the two ends of what was read
        self._next = self._size = 0
        self._ended = False  # for a compressed file, whose size says nothing
        self._in_long_line = False  # an earlier run reported it

    @property
    def is_open(self) -> bool:
        """Whether it can be read on, whatever has become of the file's name."""
        return self.file is not None and not self.broken

    @property
    def has_more(self) -> bool:
        """Whether there were unread bytes at the last look."""
        if not self.file or self.broken:
            return False
        return not self._ended if self.file.compressed else self._next < self._size

    @property
    def lag(self) -> int:
        """How many bytes no batch covers. A compressed file counts whole until its end is reached."""
        if not self.file or self.broken or (self.mark.done and not self.has_more):
            return 0
        return self._size if self.file.compressed and self.has_more else max(self._size, self._next) - self.mark.offset

    @property
    def stall(self) -> str:
        """Why it is overdue, or "" if it is not."""
        return self._feed.stall if self.is_open and not self.mark.done else ""

    def move_to(self, file: LogFile, is_live: bool) -> None:
        """Its content has been found in this file."""
        mark, stamp = self.mark, None if is_live else file.stamp
        self.mark = replace(mark, inode=file.inode, stamp=stamp, done=mark.done and not is_live)
        unchanged = (mark.inode, mark.stamp) == (file.inode, stamp)
        if self.is_open and self.file:
            if self.file.inode == file.inode:
                return
            if file.compressed and (unchanged or not file.read(max(self._size, self._next), 1)):
                return  # a writer may still hold the file that was compressed, and so do we
        self.close()
        if is_live or not mark.done or not (mark.passed or unchanged or not file.read(mark.offset, 1)):
            self._open(file)

    def look(self) -> None:
        """See how long the file is, and whether it still holds what was read."""
        if self.file and not self.file.compressed:
            self._size = self.file.status().st_size
            self._verify(self.file)

    def close(self) -> None:
        """Let go of the file."""
        if self.file:
            self.file.close()
        self.file, self.broken = None, False

    def advance(self, before: "Tail | None", rotated: bool, left: bool) -> Batch:
        """Read one block, or else see whether the wait for the rest of a row is over.

        `before` is the file written before this one. It is `rotated` once it is not the live file, and `left` once
        a later file has text.
        """
        if not self.file or self.broken:
            return Batch()
        if self.has_more:
            self._fill(self.file)
        if self.broken:
            return Batch()
        at_end, batches = not self.has_more, []
        quiet_seconds = self._timer.seconds_at((self._next, left))
        abandoned = left and at_end and quiet_seconds >= PATIENCE_SECONDS
        if before and self.mark.line == 0 and self._feed.whole_lines:
            batches.append(self._finish_line_of(before))
        if self._knows_format(abandoned):
            batches.append(self._feed.parse(hurry=left and at_end))
        if left and at_end and self._feed.held.strip():
            batches.append(self._last_words(abandoned))
        self._settle(batch := joined(batches))
        self.mark = replace(self.mark, done=rotated and at_end and (self.mark.cut or not self._feed.held.strip()))
        if self.mark.done and quiet_seconds >= LINGER_SECONDS:
            self.close()
        return batch

    def _open(self, file: LogFile) -> None:
        mark, feed = self.mark, self._log.new_feed()
        start = file.read(0, min(mark.offset, family.READ_BYTES + HEAD_BYTES)).lstrip(b"\0")
        feed.learn(mark.header.encode(errors="surrogateescape") + start)
        feed.start_at(mark.offset, mark.line)
        self._first, self._last = ends_of(file, mark.offset)
        self.file, self._feed, self._next, self._size, self._ended = file, feed, mark.offset, file.size, False
        self.broken = zlib.crc32(self._first + self._last) != mark.ends
        self._log.header = self._log.header or feed.header
        self._in_long_line = len(self._last) == HEAD_BYTES and not re.search(rb"[\0\r\n]", self._last)

    def _verify(self, file: LogFile) -> None:
        recent = self._last + self._feed.held[:HEAD_BYTES]
        self.broken |= (
            self._size < self._next
            or file.read(0, len(self._first)) != self._first
            or file.read(self.mark.offset - len(self._last), len(recent)) != recent
        )

    def _fill(self, file: LogFile) -> None:
        if file.compressed:
            data = file.read(self._next, family.READ_BYTES)
            self._ended = len(data) < family.READ_BYTES
        else:
            data = file.read(self._next, min(family.READ_BYTES, self._size - self._next))
            self._verify(file)  # after the read, so that nothing is taken from a file that was truncated under it
        if self.broken:
            return
        self._next += len(data)
        self._feed.add(data)
        held = self._feed.held
        if self._in_long_line:
            self._feed.skip(held.find(b"\n") + 1 or len(held))
            self._in_long_line = b"\n" not in held
        elif self._feed.line == 0 and held.startswith(b"\0"):  # the hole that a writer leaves after a truncation
            self._feed.skip(len(held) - len(held.lstrip(b"\0")))

    def _borrow_header(self) -> None:
        self._feed.learn(self._log.header)
        self.mark = replace(self.mark, header=self._log.header.decode(errors="surrogateescape"))

    def _knows_format(self, abandoned: bool) -> bool:
        """Whether the parser may see the text. A file with no header is read under that of the file before it."""
        feed, header = self._feed, self._log.header
        if feed.has_format or not header or not (lines := feed.whole_lines).strip() or feed.shows_format(lines):
            return True
        trial = feed.apart(header + lines)
        if not len(trial.events) and not (abandoned or feed.overdue):
            return False  # a title, perhaps
        as_wide = len(_SEPARATORS.findall(lines.partition(b"\n")[0])) >= len(_SEPARATORS.findall(header))
        if trial.invalid and trial.invalid[0].after == 0 and as_wide:
            self._log.doubt(
                "header_assumed",
                f"{feed.name} begins anew with a line that is neither a known header nor an event. "
                "Its rows are read under the header that it had before",
            )
        self._borrow_header()
        return True

    def _finish_line_of(self, before: "Tail") -> Batch:
        """The row that a rotation cut in two, if this file's first line makes sense only as its second half."""
        start, feed = before._half_line(), self._feed
        rest = feed.held[: feed.held.find(b"\n") + 1]
        if not start or feed.line or len(feed.apart(self._log.header + rest).events):
            return Batch()
        row = self._log.header + start + rest
        if (self._log.header and feed.shows_format(rest)) or len(feed.apart(row).events) != 1:
            return Batch()
        batch = feed.apart(row, quietly=False)
        before._feed.skip(len(start))
        before._settle(batch)
        feed.skip(len(rest))
        if self._log.header:
            self._borrow_header()
        return batch

    def _half_line(self) -> bytes:
        return b"" if not self.is_open or self.has_more or self._feed.whole_lines else self._feed.held

    def _last_words(self, abandoned: bool) -> Batch:
        """What to make of the unfinished text at the end of a file that its writer has left."""
        feed = self._feed
        if feed.is_json and len(feed.apart(feed.held).events):  # it lacks only its line end
            batch = feed.apart(feed.held, quietly=False)
            feed.skip(len(feed.held))
            return batch
        if not abandoned or self.mark.cut:
            return Batch()
        batch = feed.give_up_quotes()
        if not feed.held.strip():
            return batch
        self._settle(batch)
        self.mark = replace(self.mark, cut=True)
        self._log.doubt(
            "source_gap",
            f"{feed.origin}: the file was rotated in the middle of this line. The half line is counted as invalid, so "
            "its event may be missing, and the first line of the next file may be its other half",
        )
        cut = Invalid(feed.origin, "the file was rotated before the line ended")
        return joined([batch, Batch(invalid=[cut])])

    def _settle(self, batch: Batch) -> None:
        """Move the mark past the text that has been read. Its checksums are of that text, not of a second reading."""
        if not (taken := self._feed.take()):
            return
        mark = self.mark
        self._first += taken[: HEAD_BYTES - len(self._first)]
        self._last = (self._last + taken[-HEAD_BYTES:])[-HEAD_BYTES:]
        if not mark.has_rows and not is_empty(batch):
            mark = replace(mark, has_rows=True, opening=opening_of(self._through_first_row()))
        if self._feed.has_format and mark.line == 0:
            self._log.header = self._feed.header
        self.mark = replace(
            mark,
            offset=mark.offset + len(taken),
            line=self._feed.line,
            checksum=zlib.crc32(taken, mark.checksum),
            ends=zlib.crc32(self._first + self._last),
            cut=False,
        )

    def _through_first_row(self) -> bytes:
        header = re.escape(self._feed.header.strip())
        found = re.match(rb"(?s)(?:.*?%b)?\s*[^\r\n]+[\r\n]" % header, self._first)
        return found[0] if found else self._first
