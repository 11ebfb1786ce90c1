"""Each group's precision and recall, estimated from the answers to questions."""

from collections.abc import Mapping

from er_monitor.analysis.groups.grouping import Grouping
from er_monitor.analysis.questions.proportions import Bounds, Weight, WeightedAnswers, share_of_yes
from er_monitor.analysis.questions.question_encoding import PRECISION, Answers, Question, SheetDraw
from er_monitor.analysis.questions.run_estimates import AnswerEstimates, combined, matching_draws
from er_monitor.core.view import View


def estimate_by_group(view: View, grouping: Grouping, answers: Answers) -> list[AnswerEstimates | None]:
    """Estimate each group's accuracy. A question counts half for the group of each of its two records.

    Returns:
        One item for each of `grouping.names`. It is None for a group with no yes or no.
    """
    draws = matching_draws(view, answers)
    questions = [question for question in answers.questions if question.draw in draws]
    ids = list({end for question in questions for end in question.pair})
    group_of = dict(zip(ids, grouping.group_of(view, ids), strict=True))
    about_precision = [draw for draw in draws if draw.about == PRECISION]
    live = view.live_records()
    cluster_size = view.clusters().size[view.cluster_of(live)]
    own_shares = grouping.totals(live, 1 / cluster_size) / grouping.totals(live).clip(1)
    joined = grouping.totals(live, cluster_size - 1) / 2

    def estimate(group: int) -> AnswerEstimates | None:
        part = {question: sum(group_of[end] == group for end in question.pair) / 2 for question in questions}
        by_pair = _share(answers, about_precision, part, lambda question: question.pair_share)
        by_record = _share(answers, about_precision, part, lambda question: question.record_share)
        asked = [question for question in questions if part[question]]
        if not (answered := sum(question.pair in answers.same for question in asked)):
            return None
        counts = len(asked), answered
        return combined(answers, draws, joined[group], by_pair, by_record, own_shares[group], counts, part.__getitem__)

    return [estimate(group) for group in range(len(grouping.names))]


def _share(answers: Answers, draws: list[SheetDraw], part: Mapping[Question, float], weight: Weight) -> Bounds | None:
    """Estimate one group's share of yes. `part` gives the share of each question's records that is in the group.

    A deleted row's group is unknown, so the group is taken to have lost the same share of rows as the sheet.
    """
    own = WeightedAnswers.of(answers, draws, weight, part.__getitem__)
    if not own.weight.any():
        return None
    present = WeightedAnswers.of(answers, draws, weight).weight.sum()
    return share_of_yes(own._replace(weight=own.weight * present / own.weight.sum()))
