"""The precision of one run's clusters, from the answers about them."""

from collections.abc import Collection
from dataclasses import dataclass

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.questions.fingerprint import fingerprint
from er_monitor.analysis.questions.shares import Sample, share_of_yes
from er_monitor.analysis.questions.tickets import Answers, Draw
from er_monitor.core.view import View
from er_monitor.notices import Notices

OTHER_CLUSTERS, OPEN_QUESTIONS = "answers_for_other_clusters", "open_questions"
STILL_LABELS = "so it gives no estimate here. Its answers still count as labelled pairs"


@dataclass(frozen=True)
class Audited:
    """Precision over all records. Questions say nothing of recall: they never meet a pair that the run keeps apart."""

    pair_precision: Interval
    bcubed_precision: Interval
    asked: int
    answered: int  # with yes or no


def audit_clusters(view: View, answers: Answers, notices: Notices) -> Audited | None:
    """What the sheets that were drawn from these very clusters show. Any other sheet gets a notice."""
    draws = draws_from(view, answers)
    if draws == answers.draws:
        notices.withdraw(OTHER_CLUSTERS)  # a live monitor may have caught up with them
    if not draws:
        notices.withdraw(OPEN_QUESTIONS)
    for draw in answers.draws:
        if draw not in draws:
            origin = "what changed between two runs (give it to `diff`)" if draw.against else "other clusters"
            notices.add(OTHER_CLUSTERS, f"a sheet of answers was drawn from {origin}, {STILL_LABELS}")
    note_open_questions(answers, draws, notices)
    return precision_of(answers, draws)


def draws_from(view: View, answers: Answers) -> list[Draw]:
    """The sheets about the clusters as they stand. Counts come first, as they rule out most at no cost."""
    now = view.snapshot()
    draws = [draw for draw in answers.draws if not draw.against]
    draws = [draw for draw in draws if (draw.records, draw.clusters) == (now.records, now.clusters)]
    run = fingerprint(view) if draws else None
    return [draw for draw in draws if draw.run == run]


def precision_of(answers: Answers, draws: list[Draw]) -> Audited | None:
    """The estimates from these sheets, which are about one partition. None if they hold no clear answer.

    A record's B-cubed precision is (1 + its true mates) / its cluster's size. The 1s add up to the number of clusters,
    so only the rest has to be estimated.
    """
    by_pair = share_of_yes(Sample.of(answers, draws, lambda question: question.pair_share))
    by_record = share_of_yes(Sample.of(answers, draws, lambda question: question.record_share))
    if not by_pair or not by_record:
        return None
    rest = 1 - draws[0].clusters / draws[0].records
    return Audited(by_pair.interval(), by_record.scaled(rest, 1 - rest).interval(), *progress(answers, draws))


def progress(answers: Answers, draws: Collection[Draw]) -> tuple[int, int]:
    """How many questions these sheets ask, and how many of them have a yes or a no."""
    answered = sum(question.draw in draws and question.pair in answers.same for question in answers.questions)
    return sum(draw.asked for draw in draws), answered


def note_open_questions(answers: Answers, draws: Collection[Draw], notices: Notices) -> None:
    """Say so if questions are unsure, empty or deleted."""
    asked, answered = progress(answers, draws)
    if answered < asked:
        effect = "The intervals allow for any answer to them" if answered else "So there is no estimate"
        counted = f"{asked - answered:,} of {asked:,} questions are unsure, empty or deleted"
        notices.add(OPEN_QUESTIONS, f"{counted}. {effect}")
