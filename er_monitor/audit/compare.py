"""Replay two runs, and compare them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from er_monitor.analysis.diff import Diff, diff
from er_monitor.analysis.gate import read_gates
from er_monitor.analysis.questions.changes import audit_change
from er_monitor.audit.replay import gold_of, replay
from er_monitor.audit.run import Run
from er_monitor.inputs.answers import read_answers
from er_monitor.notices import Notices
from er_monitor.options import Options


def under_one_gold(before: Run, after: Run) -> None:
    """A state folder brings a gold of its own. The later run's stands for both."""
    if gold := after.view.gold or before.view.gold:
        for run in (before, after):
            if run.view.gold is not gold:
                run.apply(gold)


def replay_both(before: Sequence[Any], after: Sequence[Any], options: Options, notices: Notices) -> tuple[Run, Run]:
    """Two runs under one gold, which is read once."""
    gold = gold_of(options, notices)
    own = Notices(notices), Notices(notices)
    first = replay(before, options, own[0], gold=gold)
    second = replay(after, options.changed(threshold=options.after_threshold), own[1], gold=gold)
    under_one_gold(first, second)
    return first, second


def compare(
    before: Sequence[Any], after: Sequence[Any], options: Options, notices: Notices
) -> tuple[Diff, tuple[Run, Run]]:
    """What `diff` says, and the runs of which it says so."""
    gates, answers = read_gates(options.gate), read_answers(options.answers, notices)
    # Answers judge the change. Applied to a run, they could confirm a black hole in one and not in the other.
    first, second = runs = replay_both(before, after, replace(options, answers=None), notices)
    views, on_sheets = (first.view, second.view), Notices()
    audited = audit_change(*views, answers, on_sheets) if answers else None
    for run in runs:
        run.heed(on_sheets.all)
    labels = audited or (answers.labelled_pairs() if answers and answers.same else None)
    return diff(views, (first.context, second.context), gates, labels), runs
