"""Follow a text file as it grows, through every kind of rotation."""

import time
from dataclasses import replace
from pathlib import Path

from er_monitor.inputs.formats.text_parser import JSON_SUFFIXES
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.files import format_suffix
from er_monitor.inputs.sources.follow import rotation
from er_monitor.inputs.sources.follow.batches import is_empty
from er_monitor.inputs.sources.follow.incremental_parser import IncrementalParser
from er_monitor.inputs.sources.follow.polling import PATIENCE_SECONDS, Clock, PolledSource, UnchangedTimer
from er_monitor.inputs.sources.follow.position import FilePosition
from er_monitor.inputs.sources.follow.rotated_files import DecompressionError, LogListing
from er_monitor.inputs.sources.follow.tail import LogContext, Tail
from er_monitor.inputs.sources.interface import Bookmark
from er_monitor.model import Batch
from er_monitor.notices import NoticeCode


class GrowingFile(PolledSource):
    """A text file that is appended to and may be rotated.

    The bookmark's `files` holds a `FilePosition` for each of the log's files, oldest first and the live file last.
    `header` is the latest header line. Unlisted files last modified before `horizon` are ignored.
    """

    name = "file"

    def __init__(
        self, path: Path, reading: ReadContext, accept_loss: bool = False, clock: Clock = time.monotonic
    ) -> None:
        super().__init__(str(path), reading, accept_loss)
        is_json = format_suffix(path) in JSON_SUFFIXES
        self._path = path
        self._timer = UnchangedTimer(clock)
        self._log = LogContext(
            lambda: IncrementalParser(str(path), reading, is_json, clock), self._state.keep_notice, clock
        )
        self._tails: list[Tail] = []
        self._horizon = 0
        self._last_bookmark: Bookmark = {}
        self._last_matched: object = None

    def resume(self, bookmark: Bookmark) -> None:
        """Restore the positions. A bookmark without `files` is empty or of format 1; the first listing resolves it."""
        self._last_bookmark = bookmark
        stored = self._state.restore(bookmark)
        self._tails = [Tail(self._log, FilePosition.from_json(position)) for position in stored.get("files", [])]
        self._horizon = stored.get("horizon", 0)
        self._log.header = stored.get("header", "").encode(errors="surrogateescape")

    def step(self) -> tuple[Batch, Bookmark] | None:
        """Check for rotation, and read a block of the oldest file that has unread bytes."""
        batch = Batch()
        try:
            for tail in self._tails:
                tail.refresh()
            listing = self._list()
            if not self._sync_tails(listing):
                return None
            # What was written to an older file before the live one was measured must be read first.
            for tail in reversed(self._tails[:-1]):
                tail.refresh()
            batch = self._advance()
            self._set_down("" if listing.live else f"{self._path}: there is no such file")
        except OSError as error:
            self._set_down(f"{self._path} cannot be read: {error.strerror or error}")
        if not self._tails:
            return None
        if self.up:
            self.lag = sum(tail.lag for tail in self._tails)
        self._stalled.set(next(filter(None, (tail.stall for tail in self._tails)), ""))
        before = self._last_bookmark
        self._last_bookmark = bookmark = self._bookmark()
        busy = self.up and any(tail.has_more for tail in self._tails)
        return (batch, bookmark) if busy or bookmark != before or not is_empty(batch) else None

    def close(self) -> None:
        for tail in self._tails:
            tail.close()

    def _bookmark(self) -> Bookmark:
        header = self._log.header.decode(errors="surrogateescape")
        files = [tail.position.to_json() for tail in self._tails]
        return self._state.with_position({"files": files, "header": header, "horizon": self._horizon})

    def _list(self) -> LogListing:
        return LogListing(self._path, {tail.position.inode for tail in self._tails}, self._horizon)

    def _sync_tails(self, listing: LogListing) -> bool:
        """Update the tails from a listing. Return False if files moved meanwhile, so that it must be repeated."""
        try:
            if not self._tails and (listing.live or "offset" not in self._last_bookmark):
                positions, self._horizon = rotation.initial_positions(listing, self._last_bookmark, self._log)
                self._tails = [Tail(self._log, position) for position in positions]
                return self._sync_tails(self._list())
            return not self._tails or self._match_files(listing)
        except FileNotFoundError:
            return False
        finally:
            for file in {*listing.files} - {tail.file for tail in self._tails}:
                file.close()

    def _match_files(self, listing: LogListing) -> bool:
        """Match the tails to the listed files, unless nothing has changed. Returns as `_sync_tails` does."""
        current, live = self._tails[-1], listing.live
        if current.has_more and current.position.opening and current.position.inode not in listing.names.values():
            return True  # replaced: finish reading it first, to compare its content with its successor
        # A live file with rows is identified by them. One without may have been truncated at any change.
        live_stamp = live.stamp if live and not current.position.opening else None
        state = listing.names, [file.stamp for file in listing.others], live_stamp
        if state == self._last_matched and not any(tail.broken for tail in self._tails):
            return True
        if live:
            live.status()  # if it may not be opened, the source is down, and nothing is lost
        patient = self._timer.seconds_unchanged((listing.names, live and live.stamp, current.broken)) < PATIENCE_SECONDS
        matching = rotation.RotationMatch(listing, self._tails, self._log, patient)
        if not matching.is_current() or self._list().names != listing.names:
            return False
        self._last_matched = None
        before, self._tails = self._tails, matching.apply()
        for tail in {*before} - {*self._tails}:
            tail.close()
        self._last_matched = None if matching.waits else state
        for tail in self._tails[: -rotation.FILES_REMEMBERED - 1]:
            if tail.position.done or not tail.position.opening:
                self._horizon = max(self._horizon, tail.position.stamp[1] if tail.position.stamp else 0)
                self._tails.remove(tail)
                tail.close()
        return True

    def _advance(self) -> Batch:
        """Read one block from the oldest tail that has unread bytes."""
        tails = self._tails
        for at, tail in enumerate(tails):
            if not tail.is_open:
                continue
            before = next((earlier for earlier in reversed(tails[:at]) if earlier.position.opening), None)
            had_more, had_rows = tail.has_more, tail.position.has_rows
            superseded = any(later.position.offset or later.lag for later in tails[at + 1 :])
            try:
                batch = tail.advance(before, tail is not tails[-1], superseded)
            except DecompressionError as error:
                self._log.keep_notice(
                    NoticeCode.SOURCE_GAP, f"{error}, so its events after line {tail.position.line:,} are missing"
                )
                tail.position = replace(tail.position, done=True)
                tail.close()
                continue
            if before and not had_rows and tail.position.has_rows:
                self._notice_repeats(before.position, tail)
            if had_more or not is_empty(batch):
                return batch
        return Batch()

    def _notice_repeats(self, before: FilePosition, tail: Tail) -> None:
        """Add a notice if a new file starts with the whole content of the file before it."""
        if before.has_rows and tail.file and before.opening == tail.position.opening and before.matches_all(tail.file):
            self._log.keep_notice(
                NoticeCode.SOURCE_REPEATS,
                f"{self._path} was rotated, and begins again with the same {before.line:,} lines. They are read again, "
                "so if it is a copy, their events are counted twice",
            )
