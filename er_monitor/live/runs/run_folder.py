"""The source of `watch --runs`: a folder in which each file or subfolder is a whole run."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from itertools import takewhile

from er_monitor.analysis.comparison.merges import LARGE_MERGE_LOSS
from er_monitor.analysis.comparison.run_series import RunSeries
from er_monitor.analysis.overview.status import MonitorHealth
from er_monitor.core.detector.run_regression_alert import open_regression
from er_monitor.errors import InputError, NotFound, SourceUnavailable, StateError, UsageError, quoted
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.files import read_chunks
from er_monitor.inputs.sources.follow.finished_runs import SUCCESS, FinishedRuns, RunFiles
from er_monitor.inputs.sources.interface import Bookmark, Source
from er_monitor.inputs.sources.object_stores import is_in_object_store, locate
from er_monitor.inputs.sources.read_ahead import read_ahead
from er_monitor.live.commit import Committer
from er_monitor.live.runs.switching import RunSwitcher
from er_monitor.model import Batch
from er_monitor.notices import NoticeCode, Notices, log
from er_monitor.options import Options
from er_monitor.store.journal_notes import Notes, StoredNotices

LOOK_SECONDS = 0.25
STORE_LOOK_SECONDS = 10  # each listing of an object store is paid for
RETRY_SECONDS = 10
UNFINISHED_SECONDS = 3600  # a subfolder that has lacked its marker for this long gets a notice


def check_runs_options(options: Options, sources: list[str], notes: Notes, holds_events: bool) -> None:
    """Raise `UsageError` unless the sources, the options and the state folder agree on whether this is --runs."""
    if not options.runs:
        if options.gate:
            raise UsageError("--gate judges one run against another, so with `watch` it needs --runs")
        if notes.runs:
            raise UsageError("this state folder belongs to a `watch --runs`; add --runs, or choose another folder")
        return
    if len(sources) != 1 or options.initial is not None:
        raise UsageError("--runs takes one folder of runs, and no other source or --initial")
    if not is_in_object_store(sources[0]) and not locate(sources[0]).is_dir():
        raise NotFound(f"{sources[0]} is not a folder; --runs needs one, with a file or a subfolder for each run")
    if holds_events and not notes.runs:
        raise UsageError("this state folder holds a stream of events; --runs needs a state folder of its own")


class RunFolder(Source):
    """Takes each finished run of a folder in turn. It commits whole runs itself, so `read` yields no events.

    Args:
        address: The folder.
        committer: The monitor's commit path.
        switcher: Does the commits.
        read_context: Returns the context for reading a run, given the notices to add to.
        new_notices: Returns a new collection of notices that the monitor reports.

    Attributes:
        pause_maintenance: Returns a context in which no checkpoint is written and no record is erased.
    """

    name = "runs"

    def __init__(
        self,
        address: str,
        committer: Committer,
        switcher: RunSwitcher,
        read_context: Callable[[Notices], ReadContext],
        new_notices: Callable[[], Notices],
    ) -> None:
        super().__init__()
        self.pause_maintenance: Callable[[], AbstractContextManager[object]] = nullcontext
        self._folder = FinishedRuns(locate(address))
        self._look_seconds = STORE_LOOK_SECONDS if is_in_object_store(address) else LOOK_SECONDS
        self._committer = committer
        self._switcher = switcher
        self._read_context = read_context
        self._own_notices = new_notices()
        self._run_notices = new_notices()
        self._series: RunSeries | None = None
        self._unreadable: dict[RunFiles, str] = {}  # why each run since the latest cannot be read
        self._unfinished_since: dict[str, float] = {}
        committer.runs.on_erase = self._show

    def added_to(self, health: MonitorHealth) -> MonitorHealth:
        """Return the monitor's health with the series of runs in it. Any thread may call this, and it never waits."""
        if not (series := self._series):
            return health
        latest, snapshot = series.latest, self._committer.state.snapshot
        if not latest.passed and snapshot and (alert := open_regression(snapshot.alerts)) and not alert.firing:
            series = replace(series, runs=[*series.runs[:-1], replace(latest, accepted=True)])
        return replace(health, last_event=latest.time, context=replace(health.context, run=series))

    def finish_switch(self) -> None:
        """Compare the latest run with its baseline if that is still to be done, and show the result."""
        with self._committer.exclusive():
            self._switcher.judge()
            self._show()
            self._switcher.remove_unused_files()

    def _show(self) -> None:
        self._series = self._switcher.series()
        self._own_notices.withdraw(NoticeCode.GRADUAL_LOSS)
        if not self._series:
            return
        stored = self._committer.runs.notices(self._series.latest.number)
        self._run_notices.all, self._run_notices.inputs = stored.notices, stored.inputs
        change = self._switcher.notes.unreviewed
        if self._series.latest.passed and change and (change.lost or 0) > LARGE_MERGE_LOSS:
            self._own_notices.add(
                NoticeCode.GRADUAL_LOSS,
                f"small losses have added up: the latest run passed, but it lacks {change.lost:.1%} of the merges of "
                f"{quoted(change.since)}. `er-monitor diff` of those two runs gives the causes",
            )

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        while not self.stop.is_set():
            pause = self._look_seconds
            try:
                trouble = self._take_finished_runs()
            except (OSError, SourceUnavailable, StateError) as error:
                trouble = f"no further run can be taken for now: {error}"
                pause = RETRY_SECONDS if isinstance(error, InputError) else pause
            if trouble:
                self._own_notices.add(NoticeCode.RUN_UNREADABLE, trouble, about=self.name)
            else:
                self._own_notices.withdraw(NoticeCode.RUN_UNREADABLE)
            self.up = not trouble
            self.stop.wait(pause)
        yield from ()

    def _take_finished_runs(self) -> str:
        """Take the runs that are due. Return why the newest finished one cannot be read, or ""."""
        kept = self._switcher.notes.kept
        if kept and kept[-1].passed is None:  # the second commit of a switch found no room
            self.finish_switch()
        due = self._folder.after(kept[-1].name, kept[-1].stamp) if kept else self._folder.after("", "")
        self._warn_of_unfinished()
        self.up = not self._own_notices.count(NoticeCode.RUN_UNREADABLE)
        if not self._folder.settling:
            self._unreadable = {files: why for files, why in self._unreadable.items() if files in due}
        for files in due:
            if files not in self._unreadable and not self.stop.is_set():
                self.lag = None
                self._try_to_take(files)
        self.lag = None if self._folder.settling else 0
        return next(reversed(self._unreadable.values()), "")

    def _try_to_take(self, files: RunFiles) -> None:
        try:
            self._take(files)
        except (SourceUnavailable, StateError):
            raise
        except InputError as error:
            self._unreadable[files] = f"the run {quoted(files.name)} is not judged, as it cannot be read: {error}"
            log.warning("%s", self._unreadable[files])
        else:
            self._unreadable.clear()

    def _warn_of_unfinished(self) -> None:
        now = time.monotonic()
        self._unfinished_since = {name: self._unfinished_since.get(name, now) for name in self._folder.unmarked}
        if late := [name for name, since in self._unfinished_since.items() if now - since > UNFINISHED_SECONDS]:
            message = f"the run {quoted(late[0])} is not judged, as it has had no {SUCCESS} file for over an hour"
            self._own_notices.add(NoticeCode.RUN_UNFINISHED, message, about=self.name)
        else:
            self._own_notices.withdraw(NoticeCode.RUN_UNFINISHED)

    def _batches(self, files: RunFiles, notices: Notices) -> Iterator[Batch]:
        context = replace(self._read_context(notices), fields=None)
        with closing(read_ahead(to_batch(chunk, context) for chunk in read_chunks(files.path, LOGS, context))) as ahead:
            yield from filter(None, takewhile(lambda _: not self.stop.is_set(), ahead))

    def _take(self, files: RunFiles) -> None:
        notices = Notices()
        with self.pause_maintenance():
            run = self._switcher.read(files, self._batches(files, notices))
            with self._committer.exclusive():
                if self.stop.is_set() or RunFiles.at(files.path) != files:  # it was not finished after all
                    return

                def count_events(notes: Notes) -> Notes:
                    return replace(notes, event_counts={**notes.event_counts, self.name: run.engine.position})

                self._switcher.replace_shown(run, StoredNotices(notices.all, notices.inputs), count_events)
                self.finish_switch()
