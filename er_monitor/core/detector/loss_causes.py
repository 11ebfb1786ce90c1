"""Name the likely causes of lost matches, by comparing totals from before and after."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from er_monitor.errors import quoted

MOST_CAUSES = 8
LEAST_EXPECTED = 5  # a count that was expected to be smaller than this shows nothing
FALL = 0.6  # a figure has fallen if it is under this share of what it was,
COLLAPSE = 0.25  # and has collapsed under this share


@dataclass(frozen=True)
class LossCause:
    """One likely cause of lost matches.

    Attributes:
        kind: "rule", "segment", "source", "field", "candidates" or "scores".
        name: That of the rule, segment, source or field; otherwise None.
        before: The figure before the loss, or None if there was none. For a rule, segment or source it is merges for
            each new record; for a field, the share of compared pairs that agree fully; for "candidates", pairs for
            each new record; and for "scores", the share of pairs that are accepted.
        after: The same figure since.
        detail: What chooses the wording, if anything: "new", "stopped" or "empty". With "unseen", the figures of
            "candidates" are the shares of the records table that reach the log.
    """

    kind: str
    name: str | None
    before: float | None
    after: float
    detail: str = ""

    def json_fields(self) -> dict[str, object]:
        """Return the public fields."""
        return {"kind": self.kind, "name": self.name, "before": self.before, "after": self.after}

    @property
    def rank(self) -> int:
        """Its place among kinds of cause. A field that breaks also stops the rules that use it, and lowers scores."""
        if self.kind == "field":
            return 1 if self.detail == "empty" or self.after <= COLLAPSE * (self.before or 0) else 4
        return 0 if self.detail == "new" else {"source": 2, "segment": 2, "rule": 3}.get(self.kind, 5)

    def describe(self, per: str = "new record") -> str:
        """Return the cause as a clause for a reader. `per` says what rates are counted over."""
        subject, before, after = f"the {self.kind} {quoted(self.name)}", self.before or 0.0, self.after
        if self.kind == "field":
            change = "is now often empty" if self.detail == "empty" else "agrees less often"
            return f"{subject} {change}: it agrees in {after:.0%} of the compared pairs, down from {before:.0%}"
        if self.detail == "unseen":
            return f"fewer records are compared: {after:.0%} of those listed reach the log, down from {before:.0%}"
        if self.kind == "candidates":
            return f"each {per} is compared with fewer candidates: {after:,.1f}, down from {before:,.1f}"
        if self.kind == "scores":
            return f"the scores are lower: {after:.0%} of the compared pairs are accepted, down from {before:.0%}"
        if self.detail == "new":
            change = "is new" if self.before is None else "has grown"
            return f"{subject} {change}, and few of its records match: {after:.2f} merges for each"
        change = "has stopped" if self.detail == "stopped" else "matches less"
        return f"{subject} {change}: {after:.2f} merges for each {per}, down from {before:.2f}"


class GroupTotals(NamedTuple):
    """The counts of a stretch of a log, or of one rule, segment or source in it. A rule's `records` are the log's."""

    records: float = 0
    merges: float = 0
    pairs: float = 0
    links: float = 0  # the accepted pairs

    @property
    def rate(self) -> float:
        """Merges for each new record, or 0 if there is none."""
        return self.merges / self.records if self.records else 0.0


class FieldTotals(NamedTuple):
    """How many pairs were compared on a field, and in how many it agreed fully, or was empty."""

    compared: float
    agreed: float
    empty: float


@dataclass(frozen=True)
class LossTotals:
    """All that `rank_causes` needs to know of a stretch of a log, or of a whole run."""

    overall: GroupTotals
    has_scores: bool = False
    groups: Mapping[tuple[str, str], GroupTotals] = field(default_factory=dict)  # by kind and name
    fields: Mapping[str, FieldTotals] = field(default_factory=dict)


Sized = Iterator[tuple[float, LossCause]]  # each cause after its size, by which those of one rank are ordered


def _fell(count: float, expected: float, share: float = FALL) -> bool:
    """Whether a count is under this share of what was expected, by more than chance."""
    return expected >= LEAST_EXPECTED and count <= min(share * expected, expected - 2 * math.sqrt(expected))


def _groups(before: LossTotals, after: LossTotals) -> Sized:
    """Yield the rules, segments and sources that lost more than the rest of the log did."""
    for (kind, name), now in after.groups.items():
        was = before.groups.get((kind, name), GroupTotals())
        expected = was.rate * now.records
        rest_merges = after.overall.merges - now.merges
        rest_records = after.overall.records - (0 if kind == "rule" else now.records)
        earlier_rest = before.overall.records - (0 if kind == "rule" else was.records)
        rest_expected = rest_records * (before.overall.merges - was.merges) / earlier_rest if earlier_rest else 0
        rest_held = min(1.0, rest_merges / rest_expected) if rest_expected >= LEAST_EXPECTED else None
        alone = rest_held is not None and rest_held > FALL and _fell(now.merges, expected * rest_held)
        if kind == "rule":
            share = was.pairs / before.overall.pairs if was.pairs else 0
            stopped = _fell(now.pairs, share * after.overall.pairs, COLLAPSE)
            if _fell(now.merges, expected) and (alone or stopped):
                detail = "stopped" if now.merges <= 0.1 * expected else ""
                yield expected - now.merges, LossCause(kind, name, was.rate, now.rate, detail)
        elif alone or (rest_held is None and earlier_rest and _fell(now.merges, expected)):
            yield expected - now.merges, LossCause(kind, name, was.rate, now.rate)
        elif 3 * was.records / before.overall.records < now.records / after.overall.records:
            # Segments that are named by date are always new, so one is a cause only beside others that hold up.
            expected = before.overall.rate * now.records
            if _fell(now.merges, expected * (rest_held if rest_held is not None else kind == "source")):
                earlier = was.rate if was.records else None
                yield expected - now.merges, LossCause(kind, name, earlier, now.rate, "new")


def field_causes(before: Mapping[str, FieldTotals], after: Mapping[str, FieldTotals], dilution: float = 1) -> Sized:
    """Yield the fields that agree less than they did, unless all do, as they would among strangers.

    `dilution` is the factor by which each record's candidates have grown. More of them agree less, and that is no loss.
    """
    found, telling = [], 0
    for name, now in after.items():
        if not now.compared or not (was := before.get(name)) or not was.compared:
            continue
        expected = now.compared * was.agreed / was.compared / max(1, dilution)
        telling += expected >= LEAST_EXPECTED
        emptied = now.empty / now.compared - was.empty / was.compared > COLLAPSE
        if _fell(now.agreed, expected):
            shares = was.agreed / was.compared, now.agreed / now.compared
            cause = LossCause("field", name, *shares, "empty" if emptied else "")
            found.append((1 - now.agreed / expected, cause))
    all_alike = telling > 1 and len(found) == telling and len({cause.rank for _, cause in found}) == 1
    yield from (each for each in found if not all_alike or each[1].detail)


def _general(before: LossTotals, after: LossTotals) -> Sized:
    """Yield fewer candidates and lower scores, each with the share that it took of the links."""
    was, now = before.overall, after.overall
    if not was.pairs or not was.merges:
        return
    candidates = was.pairs / was.records, now.pairs / now.records
    kept = candidates[1] / candidates[0]
    if kept < 0.85:
        yield 1 - kept, LossCause("candidates", None, *candidates)
    if after.has_scores and was.links and (held := now.links / now.pairs * was.pairs / was.links) < 0.85:
        yield 1 - held, LossCause("scores", None, was.links / was.pairs, now.links / now.pairs)


def rank_causes(before: LossTotals, after: LossTotals) -> tuple[LossCause, ...]:
    """Return the likely causes of a loss of matches, best first. `after.groups` must list the groups that vanished."""
    if not before.overall.records or not after.overall.records:
        return ()
    was, now = before.overall, after.overall
    dilution = now.pairs / now.records * was.records / was.pairs if was.pairs else 1
    found = [*_groups(before, after), *field_causes(before.fields, after.fields, dilution), *_general(before, after)]
    return best_first(cause for _, cause in sorted(found, key=lambda each: (-each[0], each[1].kind, each[1].name)))


def best_first(causes: Iterable[LossCause]) -> tuple[LossCause, ...]:
    """Sort causes by rank, keeping the order within each rank, and drop all but the best."""
    return tuple(sorted(causes, key=lambda cause: cause.rank)[:MOST_CAUSES])
