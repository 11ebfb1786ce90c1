"""Each group's precision, estimated from the answers to questions."""

from collections.abc import Mapping

import pyarrow as pa

from er_monitor.analysis.groups.grouping import Grouping
from er_monitor.analysis.questions.proportions import Bounds, Weight, WeightedAnswers, share_of_yes
from er_monitor.analysis.questions.run_estimates import AnswerEstimates, matching_draws
from er_monitor.analysis.questions.tickets import Answers, Question, SheetDraw
from er_monitor.core.view import View


def estimate_by_group(view: View, grouping: Grouping, answers: Answers) -> list[AnswerEstimates | None]:
    """Estimate each group's precision. A question counts half for the group of each of its two records.

    Returns:
        One item for each of `grouping.names`. It is None for a group with no yes or no.
    """
    draws = matching_draws(view, answers)
    questions = [question for question in answers.questions if question.draw in draws]
    ids = list({end for question in questions for end in question.pair})
    group_of = dict(zip(ids, grouping.group[view.find(pa.array(ids, pa.string()))].tolist(), strict=True))
    live = view.live_records()
    records = grouping.totals(live)
    clusters = grouping.totals(live, 1 / view.clusters().size[view.cluster_of(live)])
    estimates: list[AnswerEstimates | None] = []
    for group in range(len(grouping.names)):
        ends = {question: sum(group_of[end] == group for end in question.pair) for question in questions}
        by_pair = _share(answers, draws, ends, lambda question: question.pair_share)
        by_record = _share(answers, draws, ends, lambda question: question.record_share)
        if not by_pair or not by_record:
            estimates.append(None)
            continue
        asked = [question for question in questions if ends[question]]
        itself = clusters[group] / records[group]  # the part of B-cubed precision that each record gets from itself
        answered = sum(question.pair in answers.same for question in asked)
        estimates.append(
            AnswerEstimates(by_pair.interval(), by_record.scaled(1 - itself, itself).interval(), len(asked), answered)
        )
    return estimates


def _share(answers: Answers, draws: list[SheetDraw], ends: Mapping[Question, int], weight: Weight) -> Bounds | None:
    """Estimate one group's share of yes. `ends` gives how many of each question's records are in the group.

    A deleted row's group is unknown, so the group is taken to have lost the same share of rows as the sheet.
    """
    own = WeightedAnswers.of(answers, draws, weight, ends.__getitem__)
    if not own.weight.any():
        return None
    present = WeightedAnswers.of(answers, draws, weight).weight.sum()
    return share_of_yes(own._replace(weight=own.weight * present / own.weight.sum()))
