"""Detect rotation: find where each tracked file is now, and which other files hold unread events.

1. Each tracked file is sought by its inode, which counts only if the content agrees; then by its content alone, which
   finds it when it was compressed, copied and truncated, or replaced by a longer copy.
2. An untracked file with a rotated name is a new file. Unless it is a copy of another, it was written after the
   tracked files and before the live one.
3. A tracked file that is found nowhere brings a notice, unless it is certain that all of it was read.
"""

from contextlib import suppress

from er_monitor.inputs.sources.follow.position import FilePosition, opening_of
from er_monitor.inputs.sources.follow.rotated_files import (
    HEAD_BYTES,
    DecompressionError,
    LogFile,
    LogListing,
    oldest_first,
)
from er_monitor.inputs.sources.follow.tail import LogContext, Tail
from er_monitor.inputs.sources.interface import Bookmark
from er_monitor.notices import NoticeCode

# Positions are kept for this many rotated files. Older files are ignored by their modification time.
FILES_REMEMBERED = 100


def _begins_with(file: LogFile, other: LogFile) -> bool:
    return bool(file.head and other.head and file.head.startswith(other.head))


def _share_prefix(file: LogFile, other: LogFile) -> bool:
    return _begins_with(file, other) or _begins_with(other, file)


def initial_positions(listing: LogListing, format_1: Bookmark, log: LogContext) -> tuple[list[FilePosition], int]:
    """Return the positions and the horizon for a first start, which ignores the files rotated before it.

    A bookmark of format 1 identifies one file by a checksum. Then the files rotated before that one are ignored.
    """
    positions = ((file, FilePosition.of_format_1(format_1, file)) for file in listing.files if format_1)
    matched, current = next(((file, position) for file, position in positions if position), (None, FilePosition()))
    if format_1 and not matched:
        log.keep_notice(NoticeCode.SOURCE_GAP, _truncated(listing, format_1["line"]))
    past = [file for file in listing.others if file.numbers and file is not matched]
    if matched and matched is not listing.live:
        past = [file for file in past if file.changed < matched.changed]
    past.sort(key=lambda file: file.changed)
    horizon = max((file.changed for file in past[:-FILES_REMEMBERED]), default=0)
    past = [file for file in past[-FILES_REMEMBERED:] if not (listing.live and _begins_with(listing.live, file))]
    return [*map(FilePosition.ignored, oldest_first(past)), current], horizon


def _truncated(listing: LogListing, line: int) -> str:
    return (
        f"{listing.path} was truncated or replaced, and no whole copy of it is beside it. Events written after its "
        f"line {line:,} may be missing. The file is read from its start, so events that it repeats are counted twice"
    )


class RotationMatch:
    """The assignment of a log's tails to the files of one listing.

    Nothing changes until `apply`, since the listing may turn out to be stale.

    Attributes:
        waits: Whether the live file seems to be in the middle of a rewrite, so that matching must be repeated.
    """

    def __init__(self, listing: LogListing, tails: list[Tail], log: LogContext, patient: bool) -> None:
        """Match `tails`, of which the last is the live file's. Only if `patient` is a possible rewrite waited for."""
        self._listing = listing
        self._live = listing.live
        self._log = log
        self._current = tails[-1]
        self._unmatched = list(listing.files)
        self._file_of: dict[Tail, LogFile] = {}
        self._notices: list[tuple[NoticeCode, str]] = []
        self._tails = tails
        for find in (self._by_identity, self._by_content):
            for tail in reversed(tails):
                if tail not in self._file_of and (file := find(tail)):
                    self._file_of[tail] = file
                    self._unmatched.remove(file)
        self._prefer_live_file()
        new_files = self._new_files()
        self.waits = not new_files and self._should_wait(patient)
        if not self.waits:
            self._tails = self._arrange(new_files)

    def is_current(self) -> bool:
        """Return whether the live file still matches its position. If not, the matching is stale."""
        return not self._is_in_place or not self._live or self._current.position.matches_ends(self._live)

    def apply(self) -> list[Tail]:
        """Move each tail to its file, add the notices, and return the tails, oldest first."""
        for tail, file in self._file_of.items():
            with suppress(DecompressionError):
                tail.move_to(file, is_live=tail is self._tails[-1])
        for keep_notice in self._notices:
            self._log.keep_notice(*keep_notice)
        return self._tails

    @property
    def _is_in_place(self) -> bool:
        """Whether the file that was being followed is still at the followed path."""
        return self._live is not None and self._file_of.get(self._current) is self._live

    def _by_identity(self, tail: Tail) -> LogFile | None:
        position = tail.position
        file = next((file for file in self._unmatched if file.inode == position.inode), None)
        if not file or tail.broken or (file is self._live and position.passed):
            return None
        if not position.opening:  # the inode of a file without rows may have been reused
            in_place = file is self._live and tail is self._current
            return file if in_place and (tail.is_open or position.matches_ends(file)) else None
        if position.stamp == file.stamp or (tail.file and tail.file.inode == file.inode):
            return file
        return file if not file.compressed and position.matches_ends(file) else None

    def _by_content(self, tail: Tail) -> LogFile | None:
        if not tail.position.opening:
            return None
        others = [file for file in self._unmatched if file is not self._live]
        others.sort(key=lambda file: (not file.has_rotated_name, file.compressed, -file.size))
        if not tail.position.has_rows:  # its opening is all that it held, which may be as little as half a line
            others.sort(key=lambda file: opening_of(file.head or b"") != tail.position.opening)
        return next((file for file in others if tail.position.matches_ends(file)), None)

    def _prefer_live_file(self) -> None:
        """Continue in the live file if it is a copy of the followed file, unless that file was itself rotated."""
        matched, live, position = self._file_of.get(self._current), self._live, self._current.position
        if not live or live not in self._unmatched or not position.opening:
            return
        is_backup = (
            matched and matched.inode != position.inode and not matched.compressed and _begins_with(live, matched)
        )
        if (not matched or not matched.has_rotated_name or is_backup) and position.matches_all(live):
            self._file_of[self._current] = live
            self._unmatched.remove(live)

    def _should_wait(self, patient: bool) -> bool:
        """Return whether the live file is missing, or so far holds only a prefix of what was read."""
        matched, live, position = self._file_of.get(self._current), self._live, self._current.position
        if self._is_in_place or (matched and matched.has_rotated_name):
            return False
        if not live or (self._current.has_more and self._current.position.inode not in self._listing.names.values()):
            return True
        if not patient or not position.opening or live not in self._unmatched or live.size >= position.offset:
            return False
        return live.size < position.opening[0] or position.matches_start(live)

    def _blank_tail_of(self, file: LogFile) -> Tail | None:
        """Return the tail that followed this file, or its uncompressed original, while it had no rows."""
        related = file.has_rotated_name or file.path.name.startswith(self._listing.path.name)
        for tail in self._tails:
            if not tail.position.opening and tail not in self._file_of:
                if tail.is_open and tail.file:
                    unpacked = file.compressed and file.head and file.head == tail.file.read(0, HEAD_BYTES)
                    if tail.file.inode == file.inode or unpacked:
                        return tail
                elif tail.position.inode == file.inode and related and not file.compressed:
                    return tail
        return None

    def _has_rows(self, head: bytes | None) -> bool:
        if head is None:
            return True
        text, header = head.strip(), self._log.header.strip()
        return bool(text) and not (header and text.endswith(header) and text.count(header) == 1)

    def _has_whole_row(self, file: LogFile) -> bool:
        return b"\n" in (file.head or b"").rpartition(self._log.header or b"\0")[2].lstrip()

    def _is_copy_in_progress(self, file: LogFile) -> bool:
        """Return whether `file` is a possibly incomplete copy, compressed or not, whose original still exists."""
        for twin in self._listing.others:
            if file.compressed and twin.path.name == file.plain_name and (not file.head or _share_prefix(twin, file)):
                return True
        if not self._live or not file.head:
            return False
        if self._is_in_place and self._current.position.opening and _begins_with(file, self._live):
            return True
        return self._live.read(0, HEAD_BYTES).startswith(file.head)

    def _new_files(self) -> list[LogFile]:
        """Return the untracked files that have rows and seem to be rotated copies of the log."""
        known = (file for tail, file in self._file_of.items() if not tail.position.passed and file is not self._live)
        shapes = {file.name_pattern for file in known if file.numbers}
        new_files = []
        for file in self._unmatched:
            if file is not self._live:
                blank = self._blank_tail_of(file)
                certain = blank and blank.is_open and not file.compressed
                expected = blank or file.has_rotated_name or file.name_pattern in shapes
                if expected and self._has_rows(file.head) and (certain or not self._is_copy_in_progress(file)):
                    new_files.append(file)
        return new_files

    def _arrange(self, new_files: list[LogFile]) -> list[Tail]:
        """Return the new list of tails: ignored files, tracked files, new files, and the live file."""
        last = next((tail for tail, file in self._file_of.items() if file is self._live), None)
        superseded = set(map(self._blank_tail_of, new_files))
        earlier = [tail for tail in self._tails if tail is not last and tail not in superseded]
        kept = [tail for tail in earlier if tail in self._file_of or self._keeps_unmatched(tail)]
        anchor = next((self._file_of[tail] for tail in reversed(kept) if tail in self._file_of), None)
        passed, unread = [], []
        for file in oldest_first(new_files, anchor):
            if self._is_to_be_read(file, new_files):
                self._file_of[tail := Tail(self._log, FilePosition.unread(file))] = file
                unread.append(tail)
            else:
                passed.append(Tail(self._log, FilePosition.ignored(file)))
        self._notice_gaps(new_files)
        if not last:
            last = Tail(self._log, FilePosition())
            if self._live:
                self._file_of[last] = self._live
        return [*passed, *kept, *unread, last]

    def _keeps_unmatched(self, tail: Tail) -> bool:
        """Return whether to keep a tail that matches no listed file. Add a notice if events may have been lost."""
        position, path, is_current = tail.position, self._listing.path, tail is self._current
        if tail.is_open and tail.file:
            if is_current and not tail.file.status().st_nlink and self._has_rows(text := tail.file.read(0, HEAD_BYTES)):
                if not position.opening and any((file.head or b"").startswith(text) for file in self._unmatched):
                    return False  # replaced by a copy before any row was read
                message = (
                    f"{path} was replaced by other content after its line {position.line:,}. The file is read from its "
                    "start, so events that it repeats are counted twice, and those that it lacks stay in force"
                )
                self._notices.append((NoticeCode.SOURCE_REPEATS, message))
            return True
        if position.opening:
            if not position.done:
                gone = f"a rotated copy of {path} has gone, and its events after line {position.line:,} are missing"
                self._notices.append(
                    (NoticeCode.SOURCE_GAP, _truncated(self._listing, position.line) if is_current else gone)
                )
            return False
        others = [file for file in self._unmatched if file is not self._live]
        if any(file.inode == position.inode and not self._has_rows(file.head) for file in others):
            return True
        # It was blank when the monitor stopped. A compressed file, or a copy of a truncated one, may be what it became.
        truncated = self._live and self._live.inode == position.inode
        accounted = any(file.has_rotated_name and (file.compressed or truncated) for file in others)
        if is_current and position.inode is not None and not tail.broken and not accounted:
            message = f"{path} had no rows when the monitor stopped, and is another file now. Any between are missing"
            self._notices.append((NoticeCode.SOURCE_GAP, message))
        return False

    def _is_to_be_read(self, file: LogFile, new_files: list[LogFile]) -> bool:
        """Return whether a new file must be read. If not, a notice says why."""
        if file.head is None:
            return self._ignore(file, "cannot be opened or unpacked")
        if self._blank_tail_of(file):
            return True
        if self._is_in_place and self._current.position.opening:
            return self._ignore(file, f"appeared though {self._listing.path.name} was not rotated")
        lost = (tail.position for tail in self._tails if tail not in self._file_of and tail.position.has_rows)
        with suppress(DecompressionError):
            if any(position.matches_start(file) and not file.read(position.offset - 1, 1) for position in lost):
                return False  # a copy made before the last lines were read; the loss of the original has its notice
        read = [other for tail, other in self._file_of.items() if not tail.position.passed and other is not self._live]
        longer = [other for other in new_files if other.head != file.head and _begins_with(other, file)]
        whole = (other for other in (*read, *longer) if self._has_whole_row(other) and self._has_whole_row(file))
        if original := next((other for other in whole if _share_prefix(other, file)), None):
            return self._ignore(file, f"seems a copy of {original.path.name}")
        return True

    def _ignore(self, file: LogFile, why: str) -> bool:
        self._notices.append(
            (NoticeCode.SOURCE_GAP, f"{file.path} {why}, so it is not read, and its events may be missing")
        )
        return False

    def _notice_gaps(self, new_files: list[LogFile]) -> None:
        """Add a notice if the file names show that a file between the last one read and the live one is missed."""
        if self._is_in_place or not (matched := self._file_of.get(self._current)):
            return
        counters = [file.counter for file in new_files if file.counter is not None]
        if counters and matched.counter is not None:
            between = (
                range(1, matched.counter) if max(counters) < matched.counter else range(matched.counter, max(counters))
            )
            if absent := set(between) - {file.counter for file in self._listing.others}:
                message = f"rotated copy number {min(absent)} of {self._listing.path} has gone; its events are missing"
                self._notices.append((NoticeCode.SOURCE_GAP, message))
        if not matched.numbers:  # names such as log.csv.old tell no order
            for file in self._unmatched:
                related = file is not self._live and file.path.name.startswith(self._listing.path.name)
                if related and file not in new_files and file.changed >= matched.changed and self._has_rows(file.head):
                    self._ignore(file, "has no number or date to give it a place")
