"""Checks of suspects: a person's answers about the pairs among a few far-apart members of a cluster.

Three members that all differ show that the cluster is a black hole. If all its checked members are the same, the rules
that go by shape alone stop applying to it until it has grown by half.
"""

import math
from collections.abc import Iterable, Iterator, Set
from dataclasses import asdict
from itertools import combinations
from typing import NamedTuple

from er_monitor.core.detector.tracked_alert import ACKNOWLEDGED_GROWTH
from er_monitor.json_conversion import Json
from er_monitor.model import EntityBound, SuspectAnswers

YES, NO, UNSURE = "yes", "no", "unsure"

# The outcomes of a check. One that is UNCLEAR has no question left, and showed neither one entity nor three.
UNCHECKED, SEVERAL, ONE, UNCLEAR = "", "several", "one", "unclear"

Pair = tuple[str, str]

_NO_SHEETS = SuspectAnswers(from_sheets=True)
_NO_ANSWERS = SuspectAnswers()


class ClusterCheck(NamedTuple):
    """The members that are asked about, and the size of their cluster when they were chosen."""

    members: tuple[str, ...]
    size: int

    @property
    def lapses_at(self) -> int:
        """The size from which the cluster must be checked again."""
        return math.ceil(ACKNOWLEDGED_GROWTH * self.size)

    def pairs(self) -> Iterator[Pair]:
        """Yield the pairs of members in asking order, so that the first three settle the first three members."""
        return ((earlier, later) for at, later in enumerate(self.members) for earlier in self.members[:at])


def _key(left: str, right: str) -> Pair:
    return min(left, right), max(left, right)


class ClusterChecks:
    """All checks and their answers, from sheets and from the live page. An instance never changes.

    Attributes:
        sheets: What the answered sheets hold.
        page: What was answered on the live page. Where both answer a pair, this counts.
        all: Every check.
    """

    def __init__(self, sheets: SuspectAnswers = _NO_SHEETS, page: SuspectAnswers = _NO_ANSWERS) -> None:
        self.sheets = sheets
        self.page = page
        self.all = [*_checks_in(sheets), *_checks_in(page)]
        self._given = _answers_in(sheets) | _answers_in(page)
        self._entity = _entities(pair for pair, answer in self._given.items() if answer == YES)
        self._different = {self._entities_of(*pair) for pair, answer in self._given.items() if answer == NO}

    def updated(self, entry: SuspectAnswers) -> "ClusterChecks":
        """Return the checks after an entry. One from sheets replaces the last such, and one from the page adds."""
        if entry.from_sheets:
            return ClusterChecks(entry, self.page)
        answers = {pair: word for pair, word in (_answers_in(self.page) | _answers_in(entry)).items() if word}
        checks = dict([*_checks_in(self.page), *_checks_in(entry)])
        kept = [each for each in map(ClusterCheck, checks, checks.values()) if _has_answer(each, answers)]
        return ClusterChecks(self.sheets, suspect_answers(kept, [(*pair, word) for pair, word in answers.items()]))

    def to_json(self) -> list[Json]:
        """Return the form that a checkpoint stores. Applying each `entry_from_json` of it restores the checks."""
        return [asdict(self.sheets), asdict(self.page)]

    def is_same(self, left: str, right: str) -> bool | None:
        """Whether two records are one entity, by a direct answer or through others. None if that is not settled."""
        if (answer := self._given.get(_key(left, right))) in (YES, NO):
            return answer == YES
        one, other = entities = self._entities_of(left, right)
        return True if one == other else False if entities in self._different else None

    def next_question(self, check: ClusterCheck) -> Pair | None:
        """Return the first pair that is neither answered nor settled. None once the check has an outcome."""
        if self._different_trios(check):
            return None
        unasked = (pair for pair in check.pairs() if _key(*pair) not in self._given)
        return next((pair for pair in unasked if self.is_same(*pair) is None), None)

    def outcome(self, check: ClusterCheck) -> str:
        """Return SEVERAL, ONE or UNCLEAR, or UNCHECKED while a question is left."""
        if self._different_trios(check):
            return SEVERAL
        if all(self.is_same(*pair) for pair in check.pairs()):
            return ONE
        return UNCHECKED if self.next_question(check) else UNCLEAR

    def page_answers(self, check: ClusterCheck) -> list[tuple[str, str, str]]:
        """List each pair of a check that was answered on the live page, with its answer."""
        given = _answers_in(self.page)
        return [(*pair, given[_key(*pair)]) for pair in check.pairs() if _key(*pair) in given]

    def bounds(self) -> list[EntityBound]:
        """List every three members that all differ. A cluster that holds them has an alert."""
        reason = "answers show at least 3 entities in it (three far-apart members all differ)"
        trios = dict.fromkeys(trio for check in self.all for trio in self._different_trios(check))
        return [EntityBound(trio, 3, reason) for trio in trios]

    def cleared(self) -> list[tuple[tuple[str, ...], int]]:
        """List the members of each check that showed one entity, with the size at which it lapses."""
        return [(check.members, check.lapses_at) for check in self.all if check.size and self.outcome(check) == ONE]

    def _entities_of(self, left: str, right: str) -> Pair:
        return _key(self._entity.get(left, left), self._entity.get(right, right))

    def _different_trios(self, check: ClusterCheck) -> list[tuple[str, ...]]:
        trios = combinations(check.members, 3)
        return [trio for trio in trios if all(self.is_same(*pair) is False for pair in combinations(trio, 2))]


def suspect_answers(
    checks: Iterable[ClusterCheck], answers: Iterable[tuple[str, str, str]], from_sheets: bool = False
) -> SuspectAnswers:
    """Build the entry for these checks and answers."""
    checks = list(checks)
    members = tuple(check.members for check in checks)
    return SuspectAnswers(members, tuple(check.size for check in checks), tuple(answers), from_sheets)


def entry_from_json(saved: Json, erased: Set[str] = frozenset()) -> SuspectAnswers:
    """Rebuild a stored entry without the `erased` ids. A check that loses one can open an alert, but end none."""
    checks = (
        ClusterCheck(tuple(name for name in members if name not in erased), size if erased.isdisjoint(members) else 0)
        for members, size in zip(saved["members"], saved["sizes"], strict=True)
    )
    answers = ((left, right, word) for left, right, word in saved["answers"] if erased.isdisjoint((left, right)))
    return suspect_answers((check for check in checks if len(check.members) > 2), answers, saved["from_sheets"])


def _checks_in(entry: SuspectAnswers) -> list[ClusterCheck]:
    return list(map(ClusterCheck, map(tuple, entry.members), entry.sizes))


def _answers_in(entry: SuspectAnswers) -> dict[Pair, str]:
    return {_key(left, right): answer for left, right, answer in entry.answers}


def _has_answer(check: ClusterCheck, answers: dict[Pair, str]) -> bool:
    return any(_key(*pair) in answers for pair in check.pairs())


def _entities(same: Iterable[Pair]) -> dict[str, str]:
    """Map each record in these pairs to the smallest id that a chain of them joins it to."""
    groups: dict[str, set[str]] = {}
    for left, right in same:
        joined = groups.get(left, {left}) | groups.get(right, {right})
        groups |= dict.fromkeys(joined, joined)
    return {record: min(group) for record, group in groups.items()}
