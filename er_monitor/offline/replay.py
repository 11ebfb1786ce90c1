"""Feed finished logs to an engine, from start to end."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from er_monitor.analysis.comparison.compared_run import DecisionAttributes
from er_monitor.analysis.overview.derived_notices import GoldCoverage, snapshot_notices
from er_monitor.analysis.overview.timeline import Timeline
from er_monitor.analysis.questions.answers_as_labels import as_labels
from er_monitor.analysis.suspects.draw import sheet_checks
from er_monitor.core.engine import Engine
from er_monitor.core.segment_scores import SegmentScores
from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.answers import read_answers
from er_monitor.inputs.data_warnings import warn_unscored
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.kept_apart import read_kept_apart
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.inputs.records.loss_checks import LossChecks
from er_monitor.inputs.sources.files import Progress
from er_monitor.inputs.sources.open_source import is_state_folder, read_finished, source_name
from er_monitor.inputs.sources.read_ahead import read_ahead
from er_monitor.model import Acknowledgement, Batch, Entry, Gold, InvalidEvent, PairGold
from er_monitor.notices import Notices
from er_monitor.offline.replay_cutoff import ReplayCutoff
from er_monitor.offline.replayed_run import Run
from er_monitor.options import Options, Settings
from er_monitor.store.journal_reader import read_state, stored_settings
from er_monitor.store.replay_history import History

INITIAL = -1  # stands for --initial where the index of a source is expected


def settings_for(sources: Sequence[Any], options: Options) -> Settings:
    """Return the engine's settings: those given, and otherwise those of the first state folder among the sources."""
    folder = next(filter(is_state_folder, sources), None)
    return options.settings(stored_settings(Path(folder)) if folder else None)


def _count_shared(paths: Sequence[tuple[str, ...]]) -> int:
    """Count the leading parts that all the paths have in common."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def short_names(sources: Sequence[Any]) -> list[str]:
    """Return a short, distinct name for each source: its file name, or the part of its path that differs.

    >>> short_names(["a/one.csv", "b/two.csv"]), short_names(["out/v1/pairs.csv", "out/v2/pairs.csv"])
    (['one.csv', 'two.csv'], ['v1', 'v2'])
    """
    paths = [Path(source_name(source)).resolve().parts for source in sources]
    names = [path[-1] for path in paths]
    if len(set(names)) < len(set(paths)):
        start = _count_shared(paths)
        end = _count_shared([path[::-1] for path in paths])
        names = ["/".join(path[start : len(path) - end]) or path[-1] for path in paths]
    return [f"{name} ({at + 1})" if names.count(name) > 1 else name for at, name in enumerate(names)]


def load_gold(options: Options, notices: Notices) -> Gold | PairGold | None:
    """Read the gold, if one was given."""
    return None if options.gold is None else read_gold(options.gold, ReadContext.of_gold(options, notices))


def _read_entries(
    sources: Sequence[Any], initial: Any, reading: ReadContext, run: Run, progress: Progress | None
) -> Iterator[tuple[int, Entry]]:
    """Yield each entry with the index of its source. One thread reads, while the caller's interns the ids."""

    def read() -> Iterator[tuple[int, Entry]]:
        if initial is not None:
            yield from ((INITIAL, entry) for entry in read_finished(initial, reading.for_initial(), read_state))
        for index, source in enumerate(sources):
            kept = run.history.entries() if run.history and not index else None
            yield from ((index, entry) for entry in kept or read_finished(source, reading, read_state, progress))

    ahead = not any(map(is_state_folder, (initial, *sources)))  # a journal's gold would race with the interning
    for index, entry in filter(None, read_ahead(read())):
        yield index, run.engine.numbered(entry) if ahead and isinstance(entry, Batch) else entry


def start_run(sources: Sequence[Any], options: Options, notices: Notices, segments: SegmentScores | None = None) -> Run:
    """Create a run that has read no event yet. It reads --records and --answers, so an error in them comes early."""
    settings = settings_for(sources, options)
    state = next(filter(is_state_folder, sources), None)
    records = RecordFields(options, settings, notices, Path(state) if state else None)
    answers = read_answers(options.answers, notices)
    engine = Engine(settings, segments)
    return Run(engine, notices, records, answers, events_per_source=[0] * (len(sources) + 1), group_by=options.group_by)


def read_context_for(run: Run, options: Options, all_fields: bool) -> ReadContext:
    """Return the context for reading a run's logs. Without `all_fields`, only the fields with a limit are read."""
    reading = replace(
        ReadContext.of_log(options, run.view.settings, run.notices), stop_on_invalid=options.on_invalid != "skip"
    )
    return replace(reading, fields=None) if all_fields else reading


def _resume(run: Run, history: History, options: Options, gold: Gold | PairGold | None) -> None:
    """Load a state folder's oldest checkpoint into a new run, so that the history after it can be replayed."""
    until = ReplayCutoff(options.until)
    view = run.view
    history.check_until(until.position, until.time)
    run.history = history
    run.events_per_source[0] = history.folded
    run.engine = history.base_engine(view.settings, run.notices, view.segments, gold, run.timeline)
    run.records.mark_seen(history.notes.fields_met)
    run.has_scores = not np.isnan(run.view.pairs().score).all()
    run.apply(Batch())  # re-evaluates the checkpoint under this run's settings


def invalid_event_error(invalid: InvalidEvent) -> InputError:
    """Build the error that ends a replay at an invalid event."""
    return InputError(f"{invalid} (--on-invalid skip counts such events and goes on)")


def feed(
    run: Run,
    sources: Sequence[Any],
    options: Options,
    reading: ReadContext,
    progress: Progress | None = None,
    own_gold: bool = True,
) -> None:
    """Apply the table of records and then each source to a run, up to --until.

    Args:
        run: The run, which is changed in place.
        sources: The logs, in order.
        options: The command's options.
        reading: The context for reading the logs.
        progress: Called as files are read.
        own_gold: Whether the run has a gold of its own, so that any gold in a journal is skipped.

    Raises:
        InputError: An event is invalid and --on-invalid is not `skip`, or --until names a time and no event has one.
    """
    until = ReplayCutoff(options.until)
    reading = replace(reading, infers_row_order=run.view.settings.row_order is None)
    stored = any(map(is_state_folder, sources))  # then the table that is given now must outrank the stored one
    apart: list[Entry] = [] if options.keep_apart is None else [read_kept_apart(options, run.notices)]
    for limits in () if stored else chain(apart, run.records.table_values()):
        run.apply(limits)
    with closing(read_ahead(_read_entries(sources, options.initial, reading, run, progress))) as ahead:
        for index, entry in filter(None, ahead):
            if isinstance(entry, Batch):
                entry = until.clip(entry, run.view.position)
                if entry.invalid and reading.stop_on_invalid:
                    raise invalid_event_error(entry.invalid[0])
                run.events_per_source[index] += len(entry.events)
                if stored and index != INITIAL and is_state_folder(sources[index]) and not reading.is_unscored:
                    warn_unscored(entry.events, str(sources[index]), run.notices)
            if not (own_gold and isinstance(entry, Gold | PairGold)):
                run.apply(entry)
            if until.reached:
                run.until = str(options.until)
                break
    for limits in chain(apart, run.records.table_values()) if stored else ():
        run.apply(limits)
    if until.time < float("inf") and not until.reached and run.view.snapshot().time is None:
        raise UsageError("--until names a time, but no event has one; give a position instead")
    if run.invalid:
        run.notices.log_once(f"the first invalid event: {run.invalid[0]}")


def replay(
    sources: Sequence[Any],
    options: Options,
    notices: Notices | None = None,
    *,
    gold: Gold | PairGold | None = None,
    segments: SegmentScores | None = None,
    timeline: Timeline | None = None,
    progress: Progress | None = None,
    check_gold: bool = True,
    all_fields: bool = False,
    attributes: DecisionAttributes | None = None,
) -> Run:
    """Replay the sources to their end, and then apply the answers and acknowledgements.

    Args:
        sources: The logs, in order.
        options: The command's options.
        notices: Receives the run's notices.
        gold: A gold that was read already, in place of --gold.
        segments: Receives the judged decisions by segment.
        timeline: Receives a series of snapshots.
        progress: Called as files are read.
        check_gold: Whether to add the notices about an empty log and unseen gold.
        all_fields: Whether to keep all record fields that the logs carry, which causes need.
        attributes: Receives the rule, segment and agreement levels of each event.

    Returns:
        The finished run.

    Raises:
        InputError: An option or an input is wrong.
    """
    run = start_run(sources, options, notices or Notices(), segments)
    run.timeline = timeline
    run.attributes = attributes
    reading = read_context_for(run, options, all_fields)
    gold = gold or load_gold(options, run.notices)
    with ExitStack() as opened:
        if sources and options.initial is None and is_state_folder(sources[0]):
            history = opened.enter_context(closing(History(Path(sources[0]))))
            if run.view.settings.limits and (len(sources) > 1 or options.records is not None):
                history.check_key()
            _resume(run, history, options, gold)
        if gold:
            run.apply(gold)
        feed(run, sources, options, reading, progress, own_gold=gold is not None)
    run.records.check_limits(finished=True)
    run.records.check_ids(run.view)
    for check in LossChecks(run.records).at_end(run.view, whole=not run.until):
        run.apply(check)
    coverage = GoldCoverage.of(run.view)
    for entry in [*as_labels(run.view, run.answers), sheet_checks(run.answers)] if run.answers else ():
        run.apply(entry)
    for acknowledgement in map(Acknowledgement, options.acknowledge):
        run.engine.check(acknowledgement)
        run.apply(acknowledgement)
    if check_gold:
        run.add_notices((*snapshot_notices(run.view.snapshot()), *coverage.notices()))
    return run
