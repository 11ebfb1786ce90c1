"""Run a monitor over finished logs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from er_monitor.analysis.caveats import GoldCoverage, caveats
from er_monitor.analysis.questions.audited import audit_clusters
from er_monitor.analysis.questions.tickets import Answers
from er_monitor.analysis.summary import Capture, Summary
from er_monitor.analysis.sweep import Sweep, sweep
from er_monitor.analysis.timeline import Timeline
from er_monitor.analysis.verdict import Context
from er_monitor.audit.until import Until
from er_monitor.core.detector.alerts import Change
from er_monitor.core.monitor import Monitor
from er_monitor.core.segments import Segments
from er_monitor.core.view import View
from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.answers import read_answers
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.ahead import read_ahead
from er_monitor.inputs.sources.files import Progress
from er_monitor.inputs.sources.kinds import is_state_folder, read_finished
from er_monitor.model import DECISION, NO_MATCH_GIVEN, Acknowledgement, Batch, Entry, Gold, Invalid, PairGold
from er_monitor.notices import Notice, Notices
from er_monitor.options import Options, Settings
from er_monitor.store.journal import read_state, stored_settings

INVALID_KEPT = 100
INITIAL = -1  # in place of the number of a source


@dataclass
class Run:
    """A monitor that has read its logs, and what was learnt on the way."""

    monitor: Monitor
    notices: Notices
    events_per_source: list[int] = field(default_factory=list)  # the last is for --initial
    answers: Answers | None = None
    invalid: list[Invalid] = field(default_factory=list)  # the first few
    scored: bool = False  # whether any decision had a score
    matched: bool = False  # whether any had a `match`

    @property
    def view(self) -> View:
        """What analyses take."""
        return View(self.monitor)

    @property
    def context(self) -> Context:
        """What reading had to say."""
        return Context.of(self.notices)

    def heed(self, notices: Iterable[Notice]) -> None:
        """Keep and log notices that an analysis has found."""
        for notice in notices:
            self.notices.add(notice.code, notice.message)

    def summary(self, capture: Capture | None = None) -> Summary:
        """All that is known of the run as it stands."""
        audited = audit_clusters(self.view, self.answers, self.notices) if self.answers else None
        return replace((capture or Capture.of(self.view)).summary(self.context), audited=audited)

    def sweep(self, thresholds: Sequence[float] | None = None) -> Sweep:
        """The outcome at these thresholds, or at about a hundred."""
        if self.matched:
            self.notices.add(
                "match_ignored",
                "a sweep goes by scores alone, but this log has a `match` column, which outranks --threshold in a "
                "replay. To get these figures, set the threshold in the pipeline, or drop that column",
            )
        return sweep(self.view, thresholds, self.context)


def settings_for(sources: Sequence[Any], options: Options) -> Settings:
    """The settings that were given, over those of the first state folder among the sources."""
    folder = next(filter(is_state_folder, sources), None)
    return options.settings(stored_settings(Path(folder)) if folder else None)


def gold_of(options: Options, notices: Notices) -> Gold | PairGold | None:
    """Read the gold, if one was given."""
    return None if options.gold is None else read_gold(options.gold, Reading.of_gold(options, notices))


def _entries(
    sources: Sequence[Any], initial: Any, reading: Reading, monitor: Monitor, progress: Progress | None
) -> Iterator[tuple[int, Entry]]:
    """Each entry with the number of its source. Reading takes a thread, and numbering ids another."""

    def read() -> Iterator[tuple[int, Entry]]:
        if initial is not None:
            yield from ((INITIAL, entry) for entry in read_finished(initial, reading.for_initial(), read_state))
        for index, source in enumerate(sources):
            yield from ((index, entry) for entry in read_finished(source, reading, read_state, progress))

    ahead = not any(map(is_state_folder, (initial, *sources)))  # a journal's gold would race with the numbering
    for index, entry in filter(None, read_ahead(read())):
        yield index, monitor.numbered(entry) if ahead and isinstance(entry, Batch) else entry


def replay(
    sources: Sequence[Any],
    options: Options,
    notices: Notices | None = None,
    *,
    gold: Gold | PairGold | None = None,
    segments: Segments | None = None,
    timeline: Timeline | None = None,
    on_changes: Callable[[list[Change]], None] = lambda _: None,
    progress: Progress | None = None,
    check_gold: bool = True,
) -> Run:
    """Read the sources one after another. Runs that share a `gold` pass it in, so that it is read once."""
    settings, until, notices = settings_for(sources, options), Until(options.until), notices or Notices()
    reading, monitor = Reading.of_log(options, settings, notices), Monitor(settings, segments)
    run = Run(monitor, notices, [0] * (len(sources) + 1), read_answers(options.answers, notices))

    def apply(entry: Entry) -> None:
        on_changes(timeline.apply(monitor, entry) if timeline else monitor.apply(entry))

    if gold := gold or gold_of(options, notices):
        apply(gold)
    bare = 0  # decisions with neither a score nor a match
    with closing(read_ahead(_entries(sources, options.initial, reading, monitor, progress))) as ahead:
        for index, entry in filter(None, ahead):
            if isinstance(entry, Batch):
                entry = until.clip(entry, monitor.position)
                if entry.invalid and options.on_invalid != "skip":
                    raise InputError(f"{entry.invalid[0]} (--on-invalid skip counts such events and goes on)")
                run.invalid += entry.invalid[: INVALID_KEPT - len(run.invalid)]
                run.events_per_source[index] += len(entry.events)
                decided, unscored = entry.events.kind == DECISION, np.isnan(entry.events.score)
                bare += int(np.count_nonzero(decided & unscored & (entry.events.match == NO_MATCH_GIVEN)))
                run.scored = run.scored or bool((decided & ~unscored).any())
                run.matched = run.matched or bool((decided & (entry.events.match != NO_MATCH_GIVEN)).any())
            if not (gold and isinstance(entry, Gold | PairGold)):
                apply(entry)
            if until.reached:
                break
    for acknowledgement in map(Acknowledgement, options.acknowledge):
        monitor.check(acknowledgement)
        apply(acknowledgement)
    _warn(run, bare, until)
    if check_gold:
        run.heed((*caveats(monitor.snapshot()), *GoldCoverage.of(run.view).notices()))
    return run


def _warn(run: Run, bare: int, until: Until) -> None:
    now = run.monitor.snapshot()
    if until.time < float("inf") and now.time is None and not until.reached:
        raise UsageError("--until names a time, but no event has one; give a position instead")
    if bare:
        hint = "; name such a column with --columns score=NAME" if bare == now.decisions else ""
        run.notices.add(
            "no_scores",
            f"{bare:,} of {now.decisions:,} decisions have no score and no match, and so were accepted{hint}",
        )
    if run.invalid:
        run.notices.tell(f"the first invalid event: {run.invalid[0]}")
