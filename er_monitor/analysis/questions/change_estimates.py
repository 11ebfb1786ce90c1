"""Estimates of whether a later run is better, from answers about the pairs that changed."""

from dataclasses import dataclass
from math import inf

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.questions.partition_hash import fingerprint
from er_monitor.analysis.questions.proportions import Bounds, WeightedAnswers, share_of_yes
from er_monitor.analysis.questions.question_encoding import PRECISION, SUSPECTS, Answers, Question, SheetDraw
from er_monitor.analysis.questions.run_estimates import (
    OTHER_CLUSTERS,
    USED_AS_LABELS,
    count_answered,
    note_open_questions,
    threshold_hint,
)
from er_monitor.core.view import View
from er_monitor.notices import Notices

# A gate runs on every release, so it calls a tie `worse` or `better` at most once in 100.
VERDICT_CONFIDENCE = 0.99

# `same` needs evidence: the answers must rule out 3 bad changes to each good one, and the reverse.
LOPSIDED = 0.75

# Any two runs of one model differ by chance. So short of being lopsided, a change must gain or lose, on balance, this
# share of the pairs that a run joins. That is about a quarter of a point of pairwise F1.
NEGLIGIBLE = 0.005

_NO_CLEAR_ANSWER = Interval(None, None, None)


@dataclass(frozen=True)
class ChangeEstimates:
    """Estimates about the pairs that changed, among the records that both runs hold.

    A pair is *joined* if only the later run has it in one cluster, and *parted* if only the earlier one does. A share
    is None if there is no pair of its kind.
    """

    good_merges: Interval | None  # the share of newly joined pairs that are true
    good_splits: Interval | None  # the share of parted pairs that are false
    good_changes: Interval | None  # the share of both together that are now right
    pair_precision_change: Interval | None
    verdict: str  # "worse", "better", "same" or "unknown"
    joined: int
    parted: int
    asked: int
    answered: int  # with yes or no
    unchanged_pairs_audited: bool  # if not, `pair_precision_change` has to allow for a range of precision among them


def estimate_change(before: View, after: View, answers: Answers, notices: Notices) -> ChangeEstimates | None:
    """Estimate the change from the sheets that were drawn from exactly these two runs.

    Args:
        before: The earlier run.
        after: The later run.
        answers: The answered sheets.
        notices: Receives a notice for sheets that do not apply, and one for unanswered questions.

    Returns:
        The estimates, or None if the runs differ and no such sheet has a yes or a no.
    """
    runs = fingerprint(after), fingerprint(before)
    draws = [draw for draw in answers.draws if (draw.run, draw.against) == runs]
    for draw in answers.draws:
        if draw not in draws and draw.about != SUSPECTS and not (draws and _is_about_either(draw, draws[0])):
            differs = (draw.threshold, draw.against_threshold) != (after.settings.threshold, before.settings.threshold)
            hint = threshold_hint(draw, differs) if draw.against and (draw.against, draw.run) != runs else ""
            use = USED_AS_LABELS if draw.against else "so it cannot judge the change, and is not used"
            notices.add(OTHER_CLUSTERS, f"a sheet of answers was drawn from {_origin(draw, runs)}, {use}{hint}")
    note_open_questions(answers, draws, notices)
    if runs[0] == runs[1]:
        return ChangeEstimates(None, None, None, None, "same", 0, 0, 0, 0, False)
    return change_of(answers, draws, black_hole_pairs=min(_pairs_in_black_holes(before), _pairs_in_black_holes(after)))


def _pairs_in_black_holes(view: View) -> int:
    sizes = view.clusters().size[list(view.open_clusters().values())].tolist()
    return sum(size * (size - 1) // 2 for size in sizes)


def _is_about_either(draw: SheetDraw, change: SheetDraw) -> bool:
    return not draw.against and draw.run in (change.run, change.against) and draw.records == change.records


def _origin(draw: SheetDraw, runs: tuple[int, int]) -> str:
    if (draw.against, draw.run) == runs:
        return "these runs in the other order (`questions AFTER --against BEFORE` goes with `diff BEFORE AFTER`)"
    if not draw.against and draw.run in runs:
        return "one run alone (`questions --against` draws from the change)"
    return "other clusters"


def change_of(answers: Answers, draws: list[SheetDraw], black_hole_pairs: float = inf) -> ChangeEstimates | None:
    """Estimate from `draws`, sheets about one change. Return None if they hold no yes or no.

    At most `black_hole_pairs` pairs lie in a black hole in both runs.
    """
    if not draws:
        return None
    joined, parted = draws[0].joined, draws[0].parted

    def good(of_joined: float, of_parted: float, confidence: float = 0.95) -> Bounds | None:
        return _good_share(answers, draws, of_joined, of_parted, confidence)

    changes, strict = good(joined, parted), good(joined, parted, VERDICT_CONFIDENCE)
    if not changes or not strict:
        return None
    merges, splits = (share.interval() if share else _NO_CLEAR_ANSWER for share in (good(1, 0), good(0, 1)))
    precision, audited = _precision_change(answers, draws, black_hole_pairs)
    asked, answered = count_answered(answers, draws)
    return ChangeEstimates(
        good_merges=merges if joined else None,
        good_splits=splits if parted else None,
        good_changes=changes.interval(),
        pair_precision_change=precision.interval() if precision else None,
        verdict=release_verdict(strict, changed=(joined + parted) / (draws[0].kept + max(joined, parted))),
        joined=joined,
        parted=parted,
        asked=asked,
        answered=answered,
        unchanged_pairs_audited=audited,
    )


def release_verdict(good_changes: Bounds, changed: float) -> str:
    """Return "worse", "better", "same" or "unknown", from the share of changed pairs that are now right.

    A run is worse if it gets more pairs wrong than the one before. A lost true pair counts as much as a false merge.
    Each changed pair was either wrong and is now right, or the reverse, and no other pair differs. So the run is
    worse exactly if under half of the changes are good. `changed` is their number over that of a run's pairs.

    >>> [release_verdict(Bounds(*share), 0.5) for share in [(0.4, 0.3, 0.49), (0.5, 0.4, 0.6), (0.5, 0.1, 0.9)]]
    ['worse', 'same', 'unknown']
    >>> [release_verdict(Bounds(*share), 0.001) for share in [(0.4, 0.3, 0.49), (0.1, 0.05, 0.2)]]
    ['same', 'worse']
    """
    margin = min(NEGLIGIBLE / changed / 2, LOPSIDED - 0.5)
    _, low, high = good_changes
    if high < 0.5 - margin:
        return "worse"
    if low > 0.5 + margin:
        return "better"
    return "same" if low > 1 - LOPSIDED and high < LOPSIDED else "unknown"


def _good_share(
    answers: Answers, draws: list[SheetDraw], of_joined: float, of_parted: float, confidence: float = 0.95
) -> Bounds | None:
    """Estimate the weighted mean of `good_merges` and `good_splits`."""

    def weight(question: Question) -> float:
        return question.pair_share * (of_parted if question.parted else of_joined) / (of_joined + of_parted)

    return share_of_yes(WeightedAnswers.of(answers, draws, weight), confidence)


def _precision_change(answers: Answers, draws: list[SheetDraw], black_hole_pairs: float) -> tuple[Bounds | None, bool]:
    """Estimate the change in pairwise precision. Also return whether a sheet about either run narrowed it.

    Precision is true pairs over all pairs. The changed pairs tell how the first count moves, but not where it stood: if
    the runs join different numbers of pairs, that matters too. A sheet about either run tells it. Without one, the
    value takes the pairs that both runs join as true. The interval assumes only that at least half of them are, those
    in black holes aside.
    """
    change = draws[0]
    joined, parted, kept = change.joined, change.parted, change.kept
    after = kept + joined
    before = kept + parted
    if not after or not before:
        return None, False

    kept_at_least = max(0, kept - black_hole_pairs) / max(1, kept) / 2
    # Each decomposition gives the term for the unchanged pairs, and the weights of the joined and parted pairs.
    ways = [(Bounds(1, kept_at_least, 1).scaled(kept / after - kept / before), joined / after, parted / before)]
    for run, other_pairs in ((change.run, before), (change.against, after)):
        own = [draw for draw in answers.draws if _is_about_either(draw, change) and draw.run == run]
        own = [draw for draw in own if draw.about == PRECISION]
        if precision := share_of_yes(WeightedAnswers.of(answers, own, lambda question: question.pair_share)):
            ways.append((precision.scaled((parted - joined) / other_pairs), joined / other_pairs, parted / other_pairs))
    unchanged, of_joined, of_parted = min(ways, key=lambda way: way[0].high - way[0].low)
    good = _good_share(answers, draws, of_joined, of_parted)
    if not good:
        return None, False
    moved = good.scaled(of_joined + of_parted, -of_parted)
    return Bounds(*(max(-1, min(1, one + other)) for one, other in zip(unchanged, moved, strict=True))), len(ways) > 1
