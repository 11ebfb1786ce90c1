"""Follow a text file as it grows, through every kind of rotation."""

import time
from dataclasses import replace
from pathlib import Path

from er_monitor.inputs.formats.text import JSON_SUFFIXES
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.files import kind_of
from er_monitor.inputs.sources.follow import rotation
from er_monitor.inputs.sources.follow.batches import is_empty
from er_monitor.inputs.sources.follow.family import CannotUnpack, Family
from er_monitor.inputs.sources.follow.feed import Feed
from er_monitor.inputs.sources.follow.marks import Mark
from er_monitor.inputs.sources.follow.polled import PATIENCE_SECONDS, Clock, Polled, Timer
from er_monitor.inputs.sources.follow.tail import Log, Tail
from er_monitor.inputs.sources.source import Bookmark
from er_monitor.model import Batch


class GrowingFile(Polled):
    """Its bookmark holds a mark for each of the log's files, oldest first and the live one last."""

    name = "file"

    def __init__(self, path: Path, reading: Reading, accept_loss: bool = False, clock: Clock = time.monotonic) -> None:
        super().__init__(str(path), reading, accept_loss)
        is_json = kind_of(path) in JSON_SUFFIXES
        self._path, self._timer = path, Timer(clock)
        self._log = Log(lambda: Feed(str(path), reading, is_json, clock), self._carried.doubt, clock)
        self._tails: list[Tail] = []
        self._horizon = 0
        self._given: Bookmark = {}
        self._surveyed: object = None

    def resume(self, bookmark: Bookmark) -> None:
        """Take up from a bookmark. One without `files` is empty, or of format 1, and waits for the first listing."""
        self._given, stored = bookmark, self._carried.take_from(bookmark)
        self._tails = [Tail(self._log, Mark.from_json(mark)) for mark in stored.get("files", [])]
        self._horizon = stored.get("horizon", 0)
        self._log.header = stored.get("header", "").encode(errors="surrogateescape")

    def step(self) -> tuple[Batch, Bookmark] | None:
        """See what has become of the files, and read a block of the oldest that has one."""
        batch = Batch()
        try:
            for tail in self._tails:
                tail.look()
            family = self._list()
            if not self._keep_track(family):
                return None
            # What was written to an older file before the live one was measured must be read first.
            for tail in reversed(self._tails[:-1]):
                tail.look()
            batch = self._advance()
            self._set_down("" if family.live else f"{self._path}: there is no such file")
        except OSError as error:
            self._set_down(f"{self._path} cannot be read: {error.strerror or error}")
        if not self._tails:
            return None
        if self.up:
            self.lag = sum(tail.lag for tail in self._tails)
        self._stalled.set(next(filter(None, (tail.stall for tail in self._tails)), ""))
        bookmark, before = self._bookmark(), self._given
        self._given = bookmark
        busy = self.up and any(tail.has_more for tail in self._tails)
        return (batch, bookmark) if busy or bookmark != before or not is_empty(batch) else None

    def close(self) -> None:
        """Let go of the files that are open."""
        for tail in self._tails:
            tail.close()

    def _bookmark(self) -> Bookmark:
        header = self._log.header.decode(errors="surrogateescape")
        files = [tail.mark.to_json() for tail in self._tails]
        return self._carried.put_in({"files": files, "header": header, "horizon": self._horizon})

    def _list(self) -> Family:
        return Family(self._path, {tail.mark.inode for tail in self._tails}, self._horizon)

    def _keep_track(self, family: Family) -> bool:
        """Bring the tails in line with a listing. False if files moved meanwhile, so that it must be done again."""
        try:
            if not self._tails and (family.live or "offset" not in self._given):
                marks, self._horizon = rotation.first_marks(family, self._given, self._log)
                self._tails = [Tail(self._log, mark) for mark in marks]
                return self._keep_track(self._list())
            return not self._tails or self._survey(family)
        except FileNotFoundError:
            return False
        finally:
            for file in {*family.files} - {tail.file for tail in self._tails}:
                file.close()

    def _survey(self, family: Family) -> bool:
        current, live = self._tails[-1], family.live
        if current.has_more and current.mark.opening and current.mark.inode not in family.names.values():
            return True  # it has been replaced, and what it holds is needed to judge by what
        # A live file with rows is known by them. A blank one could have been truncated unseen whenever it changes.
        live_stamp = live.stamp if live and not current.mark.opening else None
        state = family.names, [file.stamp for file in family.others], live_stamp
        if state == self._surveyed and not any(tail.broken for tail in self._tails):
            return True
        if live:
            live.status()  # if it may not be opened, the source is down, and nothing is lost
        patient = self._timer.seconds_at((family.names, live and live.stamp, current.broken)) < PATIENCE_SECONDS
        survey = rotation.Survey(family, self._tails, self._log, patient)
        if not survey.holds() or self._list().names != family.names:
            return False
        self._surveyed, before, self._tails = None, self._tails, survey.apply()
        for tail in {*before} - {*self._tails}:
            tail.close()
        self._surveyed = None if survey.waits else state
        for tail in self._tails[: -rotation.FILES_REMEMBERED - 1]:
            if tail.mark.done or not tail.mark.opening:
                self._horizon = max(self._horizon, tail.mark.stamp[1] if tail.mark.stamp else 0)
                self._tails.remove(tail)
                tail.close()
        return True

    def _advance(self) -> Batch:
        tails = self._tails
        for at, tail in enumerate(tails):
            if not tail.is_open:
                continue
            before = next((earlier for earlier in reversed(tails[:at]) if earlier.mark.opening), None)
            had_more, had_rows = tail.has_more, tail.mark.has_rows
            left = any(later.mark.offset or later.lag for later in tails[at + 1 :])
            try:
                batch = tail.advance(before, tail is not tails[-1], left)
            except CannotUnpack as error:
                self._log.doubt("source_gap", f"{error}, so its events after line {tail.mark.line:,} are missing")
                tail.mark = replace(tail.mark, done=True)
                tail.close()
                continue
            if before and not had_rows and tail.mark.has_rows:
                self._mind_repeats(before.mark, tail)
            if had_more or not is_empty(batch):
                return batch
        return Batch()

    def _mind_repeats(self, before: Mark, tail: Tail) -> None:
        if before.has_rows and tail.file and before.opening == tail.mark.opening and before.fits_whole(tail.file):
            self._log.doubt(
                "source_repeats",
                f"{self._path} was rotated, and begins again with the same {before.line:,} lines. They are read again, "
                "so if it is a copy, their events are counted twice",
            )
