"""Run a monitor over finished logs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from er_monitor.analysis.overlap import gold_warning
from er_monitor.analysis.timeline import Timeline
from er_monitor.core.alerts import Change
from er_monitor.core.monitor import Monitor
from er_monitor.core.segments import Segments
from er_monitor.errors import InputError, quoted
from er_monitor.inputs.ahead import read_ahead
from er_monitor.inputs.events import to_batch
from er_monitor.inputs.files import Progress, read_chunks
from er_monitor.inputs.kafka_client import is_kafka
from er_monitor.inputs.layouts import LOGS
from er_monitor.inputs.options import Reading
from er_monitor.inputs.values import parse_time
from er_monitor.job import Job
from er_monitor.journal import JournalReader, is_state_folder
from er_monitor.model import DECISION, NO_MATCH_GIVEN, Acknowledgement, Batch, Entry, Gold, Invalid, PairGold

INVALID_KEPT = 100

# A smaller number given to --until is a position; a larger one, epoch seconds or milliseconds.
EPOCH_FROM = 10**9


def read_entries(source: Any, reading: Reading, progress: Progress | None = None) -> Iterator[Entry]:
    if is_kafka(source):
        from er_monitor.inputs.kafka import KafkaTopic

        yield from (batch for batch, _ in KafkaTopic(source, reading, follow=False).read({}))
    elif is_state_folder(source):
        with closing(JournalReader(Path(source))) as journal:
            yield from journal.entries()
    else:
        yield from (to_batch(chunk, reading) for chunk in read_chunks(source, LOGS, reading, progress))


class _Until:
    """The end of a replay: a position, or just before the first event that is later than a time."""

    def __init__(self, until: int | str | None) -> None:
        self.position = self.time = float("inf")
        self.reached = False
        if str(until).isdecimal() and int(str(until)) < EPOCH_FROM:
            self.position = int(str(until))
        elif until is not None:
            try:
                if str(until).startswith("-"):  # a negative position, which would parse as an epoch time
                    raise ValueError(until)
                self.time = parse_time(str(until))
            except ValueError:
                raise InputError(f"--until takes a position or an ISO 8601 time, not {quoted(until)}") from None

    def clip(self, batch: Batch, position: int) -> Batch:
        count = int(min(len(batch.events), self.position - position))
        times = np.zeros(0) if batch.events.time is None else batch.events.time[:count]
        late = np.flatnonzero(times > self.time)
        count = int(late[0]) if len(late) else count
        self.reached = len(late) > 0 or position + count == self.position
        if not self.reached:
            return batch
        return replace(batch, events=batch.events[:count], invalid=[bad for bad in batch.invalid if bad.after < count])


@dataclass
class Run:
    monitor: Monitor
    events_per_source: list[int] = field(default_factory=list)
    invalid: list[Invalid] = field(default_factory=list)  # the first few
    scored: bool = False  # whether any decision had a score


def replay(
    sources: Sequence[Any],
    job: Job,
    *,
    segments: Segments | None = None,
    timeline: Timeline | None = None,
    on_changes: Callable[[list[Change]], None] = lambda _: None,
    progress: Progress | None = None,
    check_gold: bool = True,
) -> Run:
    settings, until = job.settings_for(sources), _Until(job.until)
    run = Run(monitor := Monitor(settings, segments))

    def apply(entry: Entry) -> None:
        on_changes(timeline.apply(monitor, entry) if timeline else monitor.apply(entry))

    def entries() -> Iterator[tuple[int, Entry]]:
        if job.initial is not None:
            yield from ((-1, entry) for entry in read_entries(job.initial, job.initial_reading(settings)))
        for index, source in enumerate(sources):
            yield from ((index, entry) for entry in read_entries(source, job.reading(settings), progress))

    def numbered() -> Iterator[tuple[int, Entry]]:
        """Numbering ids takes as long as clustering, so it gets a thread too. A journal's gold would race with it."""
        ahead = not any(map(is_state_folder, (job.initial, *sources)))
        for index, entry in filter(None, read_ahead(entries())):
            if ahead and isinstance(entry, Batch):
                entry = replace(entry, events=monitor.graph.ids.numbered(entry.events))
            yield index, entry

    if job.labels:
        apply(job.labels)
    run.events_per_source = [0] * (len(sources) + 1)  # the last is for --initial
    bare = 0  # decisions with neither a score nor a match
    with closing(read_ahead(numbered())) as ahead:
        for index, entry in filter(None, ahead):
            if isinstance(entry, Batch):
                entry = until.clip(entry, monitor.position)
                if entry.invalid and job.on_invalid != "skip":
                    raise InputError(f"{entry.invalid[0]} (--on-invalid skip counts such events and goes on)")
                run.invalid += entry.invalid[: INVALID_KEPT - len(run.invalid)]
                run.events_per_source[index] += len(entry.events)
                decided, unscored = entry.events.kind == DECISION, np.isnan(entry.events.score)
                bare += int(np.count_nonzero(decided & unscored & (entry.events.match == NO_MATCH_GIVEN)))
                run.scored = run.scored or bool((decided & ~unscored).any())
            if not (job.labels and isinstance(entry, Gold | PairGold)):
                apply(entry)
            if until.reached:
                break
    for record in job.acknowledge or ():
        monitor.black_holes.acknowledgeable(record)
        apply(Acknowledgement(record))
    _warn(run, job, bare, until)
    if check_gold:
        job.warn(gold_warning(monitor) if monitor.position else "the log holds no events")
    return run


def _warn(run: Run, job: Job, bare: int, until: _Until) -> None:
    now = run.monitor.snapshot()
    if until.time < float("inf") and now.time is None and not until.reached:
        raise InputError("--until names a time, but no event has one; give a position instead")
    if bare:
        hint = "; name such a column with --columns score=NAME" if bare == now.decisions else ""
        job.warn(f"{bare:,} of {now.decisions:,} decisions have no score and no match, and so were accepted{hint}")
    if run.invalid:
        job.warn(f"{now.invalid:,} invalid events were skipped. The first: {run.invalid[0]}")


def replay_both(
    before: Sequence[Any], after: Sequence[Any], job: Job, after_threshold: float | None = None
) -> tuple[Run, Run]:
    """Two runs under one gold: that of the job, or else whichever a state folder brings."""
    first = replay(before, job)
    later = job if after_threshold is None else replace(job, threshold=after_threshold)
    second = replay(after, later)
    if (gold := second.monitor.gold or first.monitor.gold) is not None:
        for monitor in (first.monitor, second.monitor):
            if monitor.gold is not gold:
                monitor.apply(gold)
    return first, second
