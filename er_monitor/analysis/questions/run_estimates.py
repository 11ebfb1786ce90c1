"""Estimates of one run's precision and recall, from the sheets that were drawn from its clusters."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.questions.partition_hash import fingerprint
from er_monitor.analysis.questions.proportions import Bounds, Weight, WeightedAnswers, share_of_yes
from er_monitor.analysis.questions.question_encoding import PRECISION, SUSPECTS, Answers, SheetDraw
from er_monitor.analysis.questions.recall_estimates import MissedPair, recall_of, usable
from er_monitor.core.snapshot import MEASURES
from er_monitor.core.view import View
from er_monitor.notices import NoticeCode, Notices

OTHER_CLUSTERS = NoticeCode.ANSWERS_FOR_OTHER_CLUSTERS
OPEN_QUESTIONS = NoticeCode.OPEN_QUESTIONS
USED_AS_LABELS = "so it gives no estimate here. Its answers still count as labelled pairs"


@dataclass(frozen=True)
class AnswerEstimates:
    """Estimates for all records, from answers. This is `audited` in a summary.

    Attributes:
        pair_precision: Its three figures are None if the run joins no pair.
        bcubed_precision: The same for B-cubed precision.
        asked: The number of questions.
        answered: How many of them have a yes or a no.
        pair_recall: None without a sheet about recall, as is all that follows.
        pair_f1: Pairwise F1.
        recall_is_upper_bound: Whether the sheet was drawn with no records to search. Recall and F1 then have no value,
            and their `high` is the bound.
        lost_to_threshold: The share of all true pairs that lie in two clusters between which a pair was rejected.
        lost_to_blocking: The share that lie in two clusters that the matcher never compared.
        missed_pairs: The pairs in different clusters that were answered yes.
    """

    pair_precision: Interval
    bcubed_precision: Interval
    asked: int
    answered: int
    pair_recall: Interval | None = None
    pair_f1: Interval | None = None
    recall_is_upper_bound: bool = False
    lost_to_threshold: Interval | None = None
    lost_to_blocking: Interval | None = None
    missed_pairs: tuple[MissedPair, ...] = ()

    def measures(self) -> dict[str, Interval]:
        """Return the accuracy measures that have an estimate or an upper bound, by name."""
        found = {name: vars(self).get(name) for name in MEASURES}
        return {name: each for name, each in found.items() if each and each.high is not None}


def estimate_from_answers(view: View, answers: Answers, notices: Notices) -> AnswerEstimates | None:
    """Estimate accuracy from the sheets that were drawn from exactly these clusters.

    Args:
        view: The run.
        answers: The answered sheets.
        notices: Receives a notice for sheets about other clusters, and one for unanswered questions.

    Returns:
        The estimates, or None if no such sheet has a yes or a no.
    """
    draws = matching_draws(view, answers)
    others = [draw for draw in answers.draws if draw not in draws and draw.about != SUSPECTS]
    if not others:
        notices.withdraw(OTHER_CLUSTERS)  # a live monitor may have caught up with them
    if not draws:
        notices.withdraw(OPEN_QUESTIONS)
    for draw in others:
        origin = "what changed between two runs (give it to `diff`)" if draw.against else "other clusters"
        hint = "" if draw.against else threshold_hint(draw, draw.threshold != view.settings.threshold)
        notices.add(OTHER_CLUSTERS, f"a sheet of answers was drawn from {origin}, {USED_AS_LABELS}{hint}")
    note_open_questions(answers, draws, notices)
    found = estimates_of(answers, draws)
    notices.withdraw(NoticeCode.RECALL_NEEDS_PRECISION)
    if not found and usable(answers, draws):
        notices.add(
            NoticeCode.RECALL_NEEDS_PRECISION,
            "there is no estimate of recall, as no question about precision has an answer. Give the sheet about "
            "precision as another --answers",
        )
    return found


def threshold_hint(draw: SheetDraw, differs: bool) -> str:
    """Return a sentence to end a notice about a sheet from other clusters. The threshold is the usual cause."""
    if not differs:
        return ". Was it drawn from another log, or with another --threshold?" if draw.threshold is None else ""
    return f". To use it, give{draw.options()}" if draw.options() else ". Was it drawn with another --threshold?"


def matching_draws(view: View, answers: Answers) -> list[SheetDraw]:
    """Return the random draws from the current clusters. Counts are compared first, as that is cheap."""
    now = view.snapshot()
    draws = [draw for draw in answers.draws if not draw.against and draw.about != SUSPECTS]
    draws = [draw for draw in draws if (draw.records, draw.clusters) == (now.records, now.clusters)]
    run = fingerprint(view) if draws else None
    return [draw for draw in draws if draw.run == run]


def estimates_of(answers: Answers, draws: Sequence[SheetDraw]) -> AnswerEstimates | None:
    """Estimate from `draws` of any topic about one partition. Return None if their answers measure nothing."""
    draws = [draw for draw in draws if draw.about != SUSPECTS]
    if not draws:
        return None
    about_precision = [draw for draw in draws if draw.about == PRECISION]
    by_pair = share_of_yes(WeightedAnswers.of(answers, about_precision, lambda question: question.pair_share))
    by_record = share_of_yes(WeightedAnswers.of(answers, about_precision, lambda question: question.record_share))
    run = draws[0]
    own_share = run.clusters / max(run.records, 1)
    return combined(answers, draws, run.joined, by_pair, by_record, own_share, count_answered(answers, draws))


def combined(
    answers: Answers,
    draws: Sequence[SheetDraw],
    joined: float,
    by_pair: Bounds | None,
    by_record: Bounds | None,
    own_share: float,
    counts: tuple[int, int],
    part: Weight = lambda _: 1,
) -> AnswerEstimates | None:
    """Build the estimates for a run or for a group of its records. Return None if the answers measure nothing.

    Args:
        answers: All answers.
        draws: The draws from the run.
        joined: The number of pairs that share a cluster.
        by_pair: The share of them that is true, if it is known.
        by_record: The same share under B-cubed's weights.
        own_share: The part of B-cubed precision that records get from themselves: the mean of 1 / cluster size.
        counts: How many questions were asked, and how many answered.
        part: The share of each question's pair that belongs to the group.
    """
    about_recall = usable(answers, draws)
    if by_pair and by_record:
        found = AnswerEstimates(by_pair.interval(), by_record.scaled(1 - own_share, own_share).interval(), *counts)
    elif about_recall and not joined:
        found = AnswerEstimates(Interval(None, None, None), Interval(1.0, 1.0, 1.0), *counts)
    else:
        return None
    if not about_recall:
        return found
    true = by_pair.scaled(joined) if by_pair else Bounds(0, 0, 0)
    return replace(found, **recall_of(answers, about_recall, joined, true, part)._asdict())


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
