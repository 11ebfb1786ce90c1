"""Replay and compare runs: the two of `diff`, or the series of `trend`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from er_monitor.analysis.comparison.diff import Diff, diff, notices_of_run
from er_monitor.analysis.comparison.release_verdict import parse_gates
from er_monitor.analysis.comparison.trend import Trend, TrendRow
from er_monitor.analysis.overview.cluster_lists import largest_clusters
from er_monitor.analysis.overview.summary import SummaryInputs
from er_monitor.analysis.questions.change_estimates import estimate_change
from er_monitor.inputs.answers import read_answers
from er_monitor.notices import Notices
from er_monitor.offline.replay import load_gold, replay, short_names
from er_monitor.offline.replayed_run import Run
from er_monitor.options import Options


def share_gold(before: Run, after: Run) -> None:
    """Give both runs the same gold. Where state folders brought their own, the later run's is used."""
    if gold := after.view.gold or before.view.gold:
        for run in (before, after):
            if run.view.gold is not gold:
                run.apply(gold)


def compare(
    before: Sequence[Any], after: Sequence[Any], options: Options, notices: Notices
) -> tuple[Diff, tuple[Run, Run]]:
    """Replay two runs under one gold, and compare them.

    Args:
        before: The sources of the earlier run.
        after: The sources of the later run.
        options: The options of `diff`.
        notices: Receives the notices of both runs.

    Returns:
        The diff, and the two runs.

    Raises:
        InputError: An option or an input is wrong.
    """
    gates = parse_gates(options.gate)
    answers = read_answers(options.answers, notices)
    gold = load_gold(options, notices)
    # Answers judge the change. Applied to a run, they could confirm a black hole in one and not in the other.
    options = replace(options, answers=None)
    before_notices, after_notices = Notices(notices), Notices(notices)
    first = replay(before, options, before_notices, gold=gold)
    second = replay(after, options.with_values(threshold=options.after_threshold), after_notices, gold=gold)
    share_gold(first, second)

    sheet_notices = Notices()
    audited = estimate_change(first.view, second.view, answers, sheet_notices) if answers else None
    for run in (first, second):
        run.add_notices(sheet_notices.all)
    labels = audited or (answers.labelled_pairs() if answers and answers.same else None)
    return diff((first.view, second.view), (first.context, second.context), gates, labels), (first, second)


def compare_series(
    sources: Sequence[Any],
    options: Options,
    notices: Notices,
    on_step: Callable[[int, Diff, tuple[Run, Run]], None] = lambda *_: None,
) -> Trend:
    """Replay each source as one run, and compare it with the one before. At most two runs are in memory.

    Args:
        sources: The runs, oldest first.
        options: The options of `trend`.
        notices: Receives the notices of all runs.
        on_step: Called for each run after the first, with its number (from 2), its diff and the two runs.
    """
    gold = load_gold(options, notices)
    shared = Notices(notices)
    rows = []
    before = None
    all_notices = list(shared.all)
    for number, (name, source) in enumerate(zip(short_names(sources), sources, strict=True), 1):
        own = Notices(notices)
        own.all, own.inputs = shared.all, shared.inputs  # it starts with nothing of the earlier runs
        run = replay([source], options, own, gold=gold)
        now = SummaryInputs.of(run.view, links=False).summary(run.context)
        step = None
        if before:
            share_gold(before, run)
            step = diff((before.view, run.view), (before.context, run.context), {})
            on_step(number, step, (before, run))
        rows.append(TrendRow.of(name, now, largest_clusters(run.view), step))
        all_notices += notices_of_run(name, now, shared.all)
        before = run
    return Trend(rows, tuple(all_notices), notices.inputs)
