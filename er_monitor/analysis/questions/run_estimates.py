"""Estimates of one run's precision, from answers about pairs that share a cluster."""

from collections.abc import Collection
from dataclasses import dataclass

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.questions.partition_hash import fingerprint
from er_monitor.analysis.questions.proportions import WeightedAnswers, share_of_yes
from er_monitor.analysis.questions.tickets import Answers, SheetDraw
from er_monitor.core.view import View
from er_monitor.notices import NoticeCode, Notices

OTHER_CLUSTERS = NoticeCode.ANSWERS_FOR_OTHER_CLUSTERS
OPEN_QUESTIONS = NoticeCode.OPEN_QUESTIONS
USED_AS_LABELS = "so it gives no estimate here. Its answers still count as labelled pairs"


@dataclass(frozen=True)
class AnswerEstimates:
    """Estimates for all records, from answers. This is `audited` in a summary."""

    pair_precision: Interval
    bcubed_precision: Interval
    asked: int
    answered: int  # with yes or no


def estimate_from_answers(view: View, answers: Answers, notices: Notices) -> AnswerEstimates | None:
    """Estimate precision from the sheets that were drawn from exactly these clusters.

    Args:
        view: The run.
        answers: The answered sheets.
        notices: Receives a notice for sheets about other clusters, and one for unanswered questions.

    Returns:
        The estimates, or None if no such sheet has a yes or a no.
    """
    draws = matching_draws(view, answers)
    if draws == answers.draws:
        notices.withdraw(OTHER_CLUSTERS)  # a live monitor may have caught up with them
    if not draws:
        notices.withdraw(OPEN_QUESTIONS)
    for draw in answers.draws:
        if draw not in draws:
            origin = "what changed between two runs (give it to `diff`)" if draw.against else "other clusters"
            notices.add(OTHER_CLUSTERS, f"a sheet of answers was drawn from {origin}, {USED_AS_LABELS}")
    note_open_questions(answers, draws, notices)
    return precision_of(answers, draws)


def matching_draws(view: View, answers: Answers) -> list[SheetDraw]:
    """Return the sheets that were drawn from the current clusters. Counts are compared first, as that is cheap."""
    now = view.snapshot()
    draws = [draw for draw in answers.draws if not draw.against]
    draws = [draw for draw in draws if (draw.records, draw.clusters) == (now.records, now.clusters)]
    run = fingerprint(view) if draws else None
    return [draw for draw in draws if draw.run == run]


def precision_of(answers: Answers, draws: list[SheetDraw]) -> AnswerEstimates | None:
    """Estimate precision from `draws`, sheets about one partition. Return None if they hold no yes or no.

    A record's B-cubed precision is (1 + its true mates) / its cluster's size. The 1s add up to the number of clusters,
    so only the rest has to be estimated.
    """
    by_pair = share_of_yes(WeightedAnswers.of(answers, draws, lambda question: question.pair_share))
    by_record = share_of_yes(WeightedAnswers.of(answers, draws, lambda question: question.record_share))
    if not by_pair or not by_record:
        return None
    rest = 1 - draws[0].clusters / draws[0].records
    return AnswerEstimates(
        by_pair.interval(), by_record.scaled(rest, 1 - rest).interval(), *count_answered(answers, draws)
    )


def count_answered(answers: Answers, draws: Collection[SheetDraw]) -> tuple[int, int]:
    """Return how many questions these sheets ask, and how many of them have a yes or a no."""
    answered = sum(question.draw in draws and question.pair in answers.same for question in answers.questions)
    return sum(draw.asked for draw in draws), answered


def note_open_questions(answers: Answers, draws: Collection[SheetDraw], notices: Notices) -> None:
    """Add a notice if any question of these sheets is unsure, empty or deleted."""
    asked, answered = count_answered(answers, draws)
    if answered < asked:
        effect = "The intervals allow for any answer to them" if answered else "So there is no estimate"
        counted = f"{asked - answered:,} of {asked:,} questions are unsure, empty or deleted"
        notices.add(OPEN_QUESTIONS, f"{counted}. {effect}")
