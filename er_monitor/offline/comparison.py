"""Replay and compare runs: the two of `diff`, or the series of `trend`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from er_monitor.analysis.comparison.compared_run import DecisionAttributes
from er_monitor.analysis.comparison.diff import Diff, diff, notices_of_run
from er_monitor.analysis.comparison.gates import parse_gates
from er_monitor.analysis.comparison.trend import Trend, TrendRow
from er_monitor.analysis.overview.cluster_lists import largest_clusters
from er_monitor.analysis.overview.summary import SummaryInputs
from er_monitor.analysis.questions.change_estimates import estimate_change
from er_monitor.analysis.questions.question_encoding import Answers
from er_monitor.inputs.answers import read_answers
from er_monitor.inputs.records.uncompared import add_uncompared
from er_monitor.model import Gold, PairGold
from er_monitor.notices import Notices
from er_monitor.offline.replay import load_gold, replay, short_names
from er_monitor.offline.replayed_run import Run
from er_monitor.options import Options


def _replay_to_compare(sources: Sequence[Any], options: Options, notices: Notices, gold: Gold | PairGold | None) -> Run:
    return replay(sources, options, notices, gold=gold, all_fields=True, attributes=DecisionAttributes())


def add_uncompared_to_both(before: Run, after: Run) -> None:
    """Where --records lists a record that only one run names, make it a cluster of one in the other."""
    for run, other in ((before, after), (after, before)):
        if table := run.records.table:
            run.uncompared = add_uncompared(run.engine, other.view.names(other.view.live_records()), table)


def _align(before: Run, after: Run) -> None:
    """Give both runs the same records, and the same gold. Of the golds of two state folders, the later is used."""
    add_uncompared_to_both(before, after)
    if gold := after.view.gold or before.view.gold:
        for run in (before, after):
            if run.view.gold is not gold:
                run.apply(gold)


def _without_one_run_sheets(answers: Answers) -> PairGold | None:
    """Return the answers that may judge a change, as labelled pairs.

    A sheet about one run was drawn from the pairs that this run joins, or parts. It cannot show the errors that only
    the other run makes, so it would favour one side.
    """
    about_changes = {question.pair for question in answers.questions if question.draw.against}
    one_sided = {question.pair for question in answers.questions} - about_changes
    same = {pair: answer for pair, answer in answers.same.items() if pair not in one_sided}
    return replace(answers, same=same).labelled_pairs() if same else None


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
    first = _replay_to_compare(before, options, before_notices, gold)
    second = _replay_to_compare(after, options.with_values(threshold=options.after_threshold), after_notices, gold)
    _align(first, second)

    sheet_notices = Notices()
    audited = estimate_change(first.view, second.view, answers, sheet_notices) if answers else None
    for run in (first, second):
        run.add_notices(sheet_notices.all)
    labels = audited or (_without_one_run_sheets(answers) if answers else None)
    return diff(first.compared(), second.compared(), gates, labels), (first, second)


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
        step = None  # the last one holds on to the run before last
        run = _replay_to_compare([source], options, own, gold)
        if before:
            _align(before, run)
            step = diff(before.compared(), run.compared(), {})
            on_step(number, step, (before, run))
        now = step.after if step else SummaryInputs.of(run.view, links=False).summary(run.context)
        rows.append(TrendRow.of(name, now, largest_clusters(run.view), step))
        all_notices += notices_of_run(name, now, shared.all)
        before = run
    return Trend(rows, tuple(all_notices), notices.inputs)
