"""The result that the review page shows once a sheet is answered. It is worked out from the sheet alone."""

import shlex
from collections import defaultdict
from typing import NamedTuple

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.questions.change_estimates import change_of
from er_monitor.analysis.questions.question_encoding import RECALL, SUSPECTS, Answers, SheetDraw
from er_monitor.analysis.questions.run_estimates import estimates_of
from er_monitor.outputs.pages.accuracy_page import answer_figures

_VERDICTS = {
    "worse": "The later run is worse: it gets more pairs wrong than the earlier one",
    "better": "The later run is better: it gets fewer pairs wrong than the earlier one",
    "same": "The answers show no difference between the two runs",
    "unknown": "There are too few clear answers to say which run is better",
}
_NEXT_STEPS = {  # for sheets that give no figure by themselves
    SUSPECTS: "With the log, they open an alert on each black hole that they show, and clear false alerts.",
    RECALL: "Recall also needs answers about precision: give that sheet as another --answers.",
}


class SheetOutcome(NamedTuple):
    """The result for one run, or for one change."""

    headline: str
    figures: list[tuple[str, Interval]]
    note: str
    command: str  # what to run next
    worse: bool = False


def outcomes(answers: Answers, sheet: str) -> list[SheetOutcome]:
    """Return an outcome for each run or change that the sheet is about: one, unless sheets were pasted together."""
    about = defaultdict(list)
    for draw in answers.draws:
        about[draw.run, draw.against].append(draw)
    option = f"--answers {shlex.quote(sheet)}"
    found = (_of_change(answers, d, option) if d[0].against else _of_run(answers, d, option) for d in about.values())
    return [outcome for outcome in found if outcome]


def sample_outcome(sheet: str) -> SheetOutcome:
    """Return the outcome for a sheet from `sample`, whose estimates need the log."""
    command = f"er-monitor replay LOG --gold {shlex.quote(sheet)} --sampling by-record"
    return SheetOutcome(
        "The sheet is ready to be used as gold", [], "Give it with the log and its --threshold.", command
    )


def _of_run(answers: Answers, draws: list[SheetDraw], option: str) -> SheetOutcome | None:
    command = f"er-monitor replay LOG{draws[0].options()} {option}"
    if not (audited := estimates_of(answers, draws)):
        notes = [_NEXT_STEPS[draw.about] for draw in draws if draw.about in _NEXT_STEPS and answers.same]
        return SheetOutcome("The answers are saved", [], notes[0], command) if notes else None
    return SheetOutcome(f"Accuracy over all {draws[0].records:,} records", *answer_figures(audited), command)


def _of_change(answers: Answers, draws: list[SheetDraw], option: str) -> SheetOutcome | None:
    if not (change := change_of(answers, draws)):
        return None
    shares = {
        f"True, of {change.joined:,} newly joined pairs": change.good_merges,
        f"False, of {change.parted:,} parted pairs": change.good_splits,
        "Changes for the better": change.good_changes,
    }
    figures = [(name, share) for name, share in shares.items() if share and share.value is not None]
    note = "A lost true pair counts as much as a false merge."
    command = f"er-monitor diff BEFORE AFTER{draws[0].options()} {option}"
    return SheetOutcome(_VERDICTS[change.verdict], figures, note, command, worse=change.verdict == "worse")
