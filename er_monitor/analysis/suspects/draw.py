"""Draw the questions of a sheet about suspects, and turn the answered sheets into an entry for the engine."""

from collections import defaultdict
from itertools import combinations

import networkx as nx

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.questions.question_encoding import SUSPECTS, Answers, Pair, SheetDraw
from er_monitor.analysis.suspects.far_members import new_checks
from er_monitor.analysis.suspects.rank_by_fields import ordered_suspects
from er_monitor.core.detector.suspect_answers import NO, UNCHECKED, YES, ClusterCheck, suspect_answers
from er_monitor.core.detector.suspects import SUSPECTS_LISTED
from er_monitor.core.view import View
from er_monitor.errors import UsageError
from er_monitor.model import SuspectAnswers


def draw_suspects(view: View, lookup: FieldLookup, size: int, seed: int = 0) -> list[Pair]:
    """Draw at most `size` pairs from the likeliest suspects that labels have not settled.

    Each suspect gets the three pairs of three members. If questions are left after 100 suspects, or after the last, the
    likeliest get a fourth member, which finds more black holes and makes up for a wrong answer.

    Raises:
        UsageError: `size` is too small for one suspect.
    """
    if size < 3:
        raise UsageError("a suspect takes 3 questions, so --size must be at least 3")
    unchecked = [suspect.record for suspect in ordered_suspects(view, lookup) if suspect.state == UNCHECKED]
    records = unchecked[: min(size // 3, SUSPECTS_LISTED)]
    with_four = size // 3 - len(records)
    pairs: list[Pair] = []
    for place, check in enumerate(new_checks(view, records, lookup, seed=seed)):
        pairs += check._replace(members=check.members[: 4 if place < with_four else 3]).pairs()
    return pairs


def sheet_checks(answers: Answers) -> SuspectAnswers:
    """Return the checks that sheets about suspects ask for, with the answers to their pairs from any sheet."""
    graphs: dict[SheetDraw, nx.Graph] = defaultdict(nx.Graph)
    sizes: dict[tuple[SheetDraw, str], int] = {}
    for question in answers.questions:
        if question.draw.about == SUSPECTS:
            graphs[question.draw].add_edge(*question.pair)
            sizes |= {(question.draw, name): question.cluster_size for name in question.pair}
    checks = []
    given: dict[Pair, str] = {}
    for draw, graph in graphs.items():
        for members in map(sorted, nx.connected_components(graph)):  # the rows of one cluster share their records
            answered = [pair for pair in combinations(members, 2) if pair in answers.same]
            if answered and len(members) > 2:
                checks.append(ClusterCheck(tuple(members), sizes[draw, members[0]]))
                given |= {pair: YES if answers.same[pair] else NO for pair in answered}
    return suspect_answers(sorted(checks), [(*pair, word) for pair, word in sorted(given.items())], from_sheets=True)
