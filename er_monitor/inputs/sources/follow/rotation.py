"""Work out what has become of a followed file, and which other files hold events that have not been read.

1. Each marked file is sought by its inode, which counts only if the content agrees; then by its content alone, which
   finds it when it was compressed, copied and truncated, or replaced by a longer copy.
2. A file with a rotated name that no mark accounts for is a newcomer. Unless it is a copy of another file, it was
   written between the marked ones and the live one.
3. A marked file that is found nowhere brings a notice, unless it is certain that all of it was read.
"""

from contextlib import suppress

from er_monitor.inputs.sources.follow.family import HEAD_BYTES, CannotUnpack, Family, LogFile, oldest_first
from er_monitor.inputs.sources.follow.marks import Mark, opening_of
from er_monitor.inputs.sources.follow.tail import Log, Tail
from er_monitor.inputs.sources.source import Bookmark

# Marks are kept of so many rotated files. Older ones are known by their time of change alone.
FILES_REMEMBERED = 100


def _begins_with(file: LogFile, other: LogFile) -> bool:
    return bool(file.head and other.head and file.head.startswith(other.head))


def _alike(file: LogFile, other: LogFile) -> bool:
    return _begins_with(file, other) or _begins_with(other, file)


def first_marks(family: Family, format_1: Bookmark, log: Log) -> tuple[list[Mark], int]:
    """The marks and the horizon to start from: what was rotated before the first start is not read.

    A bookmark of format 1 names one file, by a checksum. What was rotated before that file is not read.
    """
    marks = ((file, Mark.of_format_1(format_1, file)) for file in family.files if format_1)
    home, current = next(((file, mark) for file, mark in marks if mark), (None, Mark()))
    if format_1 and not home:
        log.doubt("source_gap", _lost(family, format_1["line"]))
    past = [file for file in family.others if file.numbers and file is not home]
    if home and home is not family.live:
        past = [file for file in past if file.changed < home.changed]
    past.sort(key=lambda file: file.changed)
    horizon = max((file.changed for file in past[:-FILES_REMEMBERED]), default=0)
    past = [file for file in past[-FILES_REMEMBERED:] if not (family.live and _begins_with(family.live, file))]
    return [*map(Mark.passing, oldest_first(past)), current], horizon


def _lost(family: Family, line: int) -> str:
    return (
        f"{family.path} was truncated or replaced, and no whole copy of it is beside it. Events written after its line "
        f"{line:,} may be missing. The file is read from its start, so events that it repeats are counted twice"
    )


class Survey:
    """The tails of a log as one listing shows them. Nothing changes until `apply`, as the listing may prove stale."""

    def __init__(self, family: Family, tails: list[Tail], log: Log, patient: bool) -> None:
        """The last tail is that of the live file. While `patient`, a file that may be being written anew is awaited."""
        self._family, self._live, self._log, self._current = family, family.live, log, tails[-1]
        self._free = list(family.files)
        self._homes: dict[Tail, LogFile] = {}
        self._doubts: list[tuple[str, str]] = []
        self._tails = tails
        for find in (self._by_identity, self._by_content):
            for tail in reversed(tails):
                if tail not in self._homes and (file := find(tail)):
                    self._homes[tail] = file
                    self._free.remove(file)
        self._prefer_live_file()
        newcomers = self._newcomers()
        self.waits = not newcomers and self._should_wait(patient)
        if not self.waits:
            self._tails = self._arrange(newcomers)

    def holds(self) -> bool:
        """Whether a file that was found in place still is. If not, its copy may have been misjudged."""
        return not self._stays or not self._live or self._current.mark.fits(self._live)

    def apply(self) -> list[Tail]:
        """Put each tail in its file, give the notices, and return the tails, oldest first."""
        for tail, file in self._homes.items():
            with suppress(CannotUnpack):
                tail.move_to(file, is_live=tail is self._tails[-1])
        for doubt in self._doubts:
            self._log.doubt(*doubt)
        return self._tails

    @property
    def _stays(self) -> bool:
        return self._live is not None and self._homes.get(self._current) is self._live

    def _by_identity(self, tail: Tail) -> LogFile | None:
        mark = tail.mark
        file = next((file for file in self._free if file.inode == mark.inode), None)
        if not file or tail.broken or (file is self._live and mark.passed):
            return None
        if not mark.opening:  # a blank file's inode may have gone to any file; if it has rows it is a newcomer
            in_place = file is self._live and tail is self._current
            return file if in_place and (tail.is_open or mark.fits(file)) else None
        if mark.stamp == file.stamp or (tail.file and tail.file.inode == file.inode):
            return file
        return file if not file.compressed and mark.fits(file) else None

    def _by_content(self, tail: Tail) -> LogFile | None:
        if not tail.mark.opening:
            return None
        others = [file for file in self._free if file is not self._live]
        others.sort(key=lambda file: (not file.has_rotated_name, file.compressed, -file.size))
        if not tail.mark.has_rows:  # its opening is all that it held, which may be as little as half a line
            others.sort(key=lambda file: opening_of(file.head or b"") != tail.mark.opening)
        return next((file for file in others if tail.mark.fits(file)), None)

    def _prefer_live_file(self) -> None:
        """A copy that was put in the file's place continues it, unless the file itself was rotated."""
        home, live, mark = self._homes.get(self._current), self._live, self._current.mark
        if not live or live not in self._free or not mark.opening:
            return
        is_backup = home and home.inode != mark.inode and not home.compressed and _begins_with(live, home)
        if (not home or not home.has_rotated_name or is_backup) and mark.fits_whole(live):
            self._homes[self._current] = live
            self._free.remove(live)

    def _should_wait(self, patient: bool) -> bool:
        """Whether the live file is away, or holds so far only the start of what was read."""
        home, live, mark = self._homes.get(self._current), self._live, self._current.mark
        if self._stays or (home and home.has_rotated_name):
            return False
        if not live or (self._current.has_more and self._current.mark.inode not in self._family.names.values()):
            return True
        if not patient or not mark.opening or live not in self._free or live.size >= mark.offset:
            return False
        return live.size < mark.opening[0] or mark.opens(live)

    def _blank_tail_of(self, file: LogFile) -> Tail | None:
        """The tail that was blank when this file, or the one that was compressed to it, was last seen."""
        related = file.has_rotated_name or file.path.name.startswith(self._family.path.name)
        for tail in self._tails:
            if not tail.mark.opening and tail not in self._homes:
                if tail.is_open and tail.file:
                    unpacked = file.compressed and file.head and file.head == tail.file.read(0, HEAD_BYTES)
                    if tail.file.inode == file.inode or unpacked:
                        return tail
                elif tail.mark.inode == file.inode and related and not file.compressed:
                    return tail
        return None

    def _has_rows(self, head: bytes | None) -> bool:
        if head is None:
            return True
        text, header = head.strip(), self._log.header.strip()
        return bool(text) and not (header and text.endswith(header) and text.count(header) == 1)

    def _has_whole_row(self, file: LogFile) -> bool:
        return b"\n" in (file.head or b"").rpartition(self._log.header or b"\0")[2].lstrip()

    def _is_in_the_making(self, file: LogFile) -> bool:
        """Whether it is a copy, compressed or not, whose original is still there. It is judged once that has gone."""
        for twin in self._family.others:
            if file.compressed and twin.path.name == file.plain_name and (not file.head or _alike(twin, file)):
                return True
        if not self._live or not file.head:
            return False
        if self._stays and self._current.mark.opening and _begins_with(file, self._live):
            return True
        return self._live.read(0, HEAD_BYTES).startswith(file.head)

    def _newcomers(self) -> list[LogFile]:
        known = (file for tail, file in self._homes.items() if not tail.mark.passed and file is not self._live)
        shapes = {file.shape for file in known if file.numbers}
        newcomers = []
        for file in self._free:
            if file is not self._live:
                blank = self._blank_tail_of(file)
                certain = blank and blank.is_open and not file.compressed
                expected = blank or file.has_rotated_name or file.shape in shapes
                if expected and self._has_rows(file.head) and (certain or not self._is_in_the_making(file)):
                    newcomers.append(file)
        return newcomers

    def _arrange(self, newcomers: list[LogFile]) -> list[Tail]:
        last = next((tail for tail, file in self._homes.items() if file is self._live), None)
        superseded = set(map(self._blank_tail_of, newcomers))
        earlier = [tail for tail in self._tails if tail is not last and tail not in superseded]
        kept = [tail for tail in earlier if tail in self._homes or self._outlives_its_name(tail)]
        anchor = next((self._homes[tail] for tail in reversed(kept) if tail in self._homes), None)
        passed, unread = [], []
        for file in oldest_first(newcomers, anchor):
            if self._is_to_be_read(file, newcomers):
                self._homes[tail := Tail(self._log, Mark.unread(file))] = file
                unread.append(tail)
            else:
                passed.append(Tail(self._log, Mark.passing(file)))
        self._mind_gaps(newcomers)
        if not last:
            last = Tail(self._log, Mark())
            if self._live:
                self._homes[last] = self._live
        return [*passed, *kept, *unread, last]

    def _outlives_its_name(self, tail: Tail) -> bool:
        """Whether to keep a tail that was found in no file. If events may have gone with the file, say so."""
        mark, path, is_current = tail.mark, self._family.path, tail is self._current
        if tail.is_open and tail.file:
            if is_current and not tail.file.status().st_nlink and self._has_rows(text := tail.file.read(0, HEAD_BYTES)):
                if not mark.opening and any((file.head or b"").startswith(text) for file in self._free):
                    return False  # replaced by a copy before any row was read
                message = (
                    f"{path} was replaced by other content after its line {mark.line:,}. The file is read from its "
                    "start, so events that it repeats are counted twice, and those that it lacks stay in force"
                )
                self._doubts.append(("source_repeats", message))
            return True
        if mark.opening:
            if not mark.done:
                gone = f"a rotated copy of {path} has gone, and its events after line {mark.line:,} are missing"
                self._doubts.append(("source_gap", _lost(self._family, mark.line) if is_current else gone))
            return False
        others = [file for file in self._free if file is not self._live]
        if any(file.inode == mark.inode and not self._has_rows(file.head) for file in others):
            return True
        # It was blank when the monitor stopped. A compressed file, or a copy of a truncated one, may be what it became.
        truncated = self._live and self._live.inode == mark.inode
        accounted = any(file.has_rotated_name and (file.compressed or truncated) for file in others)
        if is_current and mark.inode is not None and not tail.broken and not accounted:
            message = f"{path} had no rows when the monitor stopped, and is another file now. Any between are missing"
            self._doubts.append(("source_gap", message))
        return False

    def _is_to_be_read(self, file: LogFile, newcomers: list[LogFile]) -> bool:
        if file.head is None:
            return self._pass_over(file, "cannot be opened or unpacked")
        if self._blank_tail_of(file):
            return True
        if self._stays and self._current.mark.opening:
            return self._pass_over(file, f"appeared though {self._family.path.name} was not rotated")
        lost = (tail.mark for tail in self._tails if tail not in self._homes and tail.mark.has_rows)
        with suppress(CannotUnpack):
            if any(mark.opens(file) and not file.read(mark.offset - 1, 1) for mark in lost):
                return False  # a copy made before the last lines were read; the loss of the original has its notice
        read = [other for tail, other in self._homes.items() if not tail.mark.passed and other is not self._live]
        longer = [other for other in newcomers if other.head != file.head and _begins_with(other, file)]
        whole = (other for other in (*read, *longer) if self._has_whole_row(other) and self._has_whole_row(file))
        if original := next((other for other in whole if _alike(other, file)), None):
            return self._pass_over(file, f"seems a copy of {original.path.name}")
        return True

    def _pass_over(self, file: LogFile, why: str) -> bool:
        self._doubts.append(("source_gap", f"{file.path} {why}, so it is not read, and its events may be missing"))
        return False

    def _mind_gaps(self, newcomers: list[LogFile]) -> None:
        """Say so if the names show that a file between the last one read and the live one is not being read."""
        if self._stays or not (home := self._homes.get(self._current)):
            return
        counters = [file.counter for file in newcomers if file.counter is not None]
        if counters and home.counter is not None:
            between = range(1, home.counter) if max(counters) < home.counter else range(home.counter, max(counters))
            if absent := set(between) - {file.counter for file in self._family.others}:
                message = f"rotated copy number {min(absent)} of {self._family.path} has gone; its events are missing"
                self._doubts.append(("source_gap", message))
        if not home.numbers:  # names such as log.csv.old tell no order
            for file in self._free:
                related = file is not self._live and file.path.name.startswith(self._family.path.name)
                if related and file not in newcomers and file.changed >= home.changed and self._has_rows(file.head):
                    self._pass_over(file, "has no number or date to give it a place")
