"""What changed between two runs, and whether for the worse."""

from dataclasses import dataclass

from er_monitor.analysis import gate
from er_monitor.analysis.arrays import largest
from er_monitor.analysis.hole_changes import HoleChanges
from er_monitor.analysis.labelled import Fragmented, Labelled
from er_monitor.analysis.listing import Cluster
from er_monitor.analysis.movements import Joined, Movement, Side, by_gold, by_pairs
from er_monitor.analysis.partitions import LISTED, Groups, Pieces
from er_monitor.analysis.questions.changes import AuditedChange
from er_monitor.analysis.summary import Capture, Summary
from er_monitor.analysis.verdict import Context
from er_monitor.core.snapshot import Histogram
from er_monitor.core.view import View
from er_monitor.json_form import not_in_json
from er_monitor.model import PairGold
from er_monitor.notices import InputInfo, Notice

HOLES_LISTED = 200


@dataclass(frozen=True)
class Records:
    """How many records both runs hold, and how many only one does."""

    shared: int
    removed: int
    added: int

    @property
    def mostly_gone(self) -> bool:
        """Whether the later run lacks over half of the earlier one's records."""
        return self.removed > self.shared


@dataclass(frozen=True)
class Shattered(Fragmented):
    """An entity that is spread over more clusters than before."""

    ed_before: int


@dataclass(frozen=True)
class Diff:
    """What `diff` says of two runs."""

    verdict: str
    verdict_reasons: tuple[str, ...]
    notices: tuple[Notice, ...]
    inputs: tuple[InputInfo, ...]
    changed: bool
    worse: bool
    significant_loss: bool
    records: Records
    unchanged: int
    merged: Groups
    split: Groups
    regrouped: Groups
    new_black_holes: list[Cluster]
    mended_black_holes: list[Cluster]
    ec_shift: Histogram
    ed_shift: Histogram
    shattered_entities: list[Shattered]
    accuracy: dict[str, Movement] | None
    audited: AuditedChange | None
    before: Summary
    after: Summary
    names: tuple[str, str] = not_in_json(default=("", ""))  # what to call the runs

    @property
    def fails(self) -> bool:
        """Whether `--fail-on-regression` stops the release."""
        return self.worse or self.records.mostly_gone


def _shift(before: Histogram, after: Histogram) -> Histogram:
    changes = {value: after.get(value, 0) - before.get(value, 0) for value in sorted({*before, *after})}
    return {value: change for value, change in changes.items() if change}


def _shattered(before: Labelled | None, after: Labelled | None) -> list[Shattered]:
    if not before or not after or before.gold is not after.gold:
        return []
    rise = after.ed - before.ed
    risen = (entity for entity in largest(rise, LISTED) if rise[entity] > 0)
    return [Shattered(**vars(after.fragments(entity)), ed_before=int(before.ed[entity])) for entity in risen]


def _notices(before: Summary, after: Summary) -> tuple[Notice, ...]:
    """One that concerns a single run says which."""
    both = [notice for notice in before.notices if notice in after.notices]
    runs = (("BEFORE", before), ("AFTER", after))
    own = (
        Notice(each.code, f"{name}: {each.message}") for name, run in runs for each in run.notices if each not in both
    )
    return (*both, *own)


def _beyond_doubt(records: Records, changed: bool) -> gate.Opinion | None:
    """The verdicts that need no labels, and that no gate alters."""
    if records.mostly_gone:
        held = f"{records.shared:,} of BEFORE's {records.shared + records.removed:,} records"
        return gate.Opinion(gate.UNKNOWN, (f"AFTER holds only {held}, so the runs cannot be compared",))
    if not records.shared:
        return gate.Opinion(gate.UNKNOWN, ("BEFORE holds no records, so the runs cannot be compared",))
    return None if changed else gate.Opinion(gate.SAME, ("the same records are together in both runs",))


def diff(
    runs: tuple[View, View],
    contexts: tuple[Context, Context],
    gates: gate.Gates,
    answers: AuditedChange | PairGold | None = None,
) -> Diff:
    """Compare two runs that have one gold. Answers that were not drawn from this change are labelled pairs."""
    pieces, captures = Pieces(*runs), (Capture.of(runs[0]), Capture.of(runs[1]))
    old, new = map(Capture.summary, captures, contexts)
    records = Records(pieces.shared, old.records - pieces.shared, new.records - pieces.shared)
    changed = bool(records.removed or records.added or pieces.unchanged < len(pieces.size))
    holes, moves = (
        HoleChanges.of(*runs, pieces),
        by_gold(Side.of(runs[0], captures[0]), Side.of(runs[1], captures[1]), pieces.size),
    )
    audited = answers if isinstance(answers, AuditedChange) else None
    asked = None
    if isinstance(answers, PairGold):
        asked = by_pairs(Joined.of(runs[0], answers), Joined.of(runs[1], answers), answers)
    accuracy = next((each.measures for each in (moves, asked) if each), None)

    labels = gate.strongest([gate.on_accuracy(moves), gate.on_accuracy(asked), gate.on_answers(audited)])
    opinion = gate.weigh(labels, gate.on_black_holes(holes))
    if gates:
        opinion = gate.gated(gates, opinion, labels, gate.answered(audited) | (accuracy or {}), holes)
    opinion = _beyond_doubt(records, changed) or opinion
    return Diff(
        verdict=opinion.verdict,
        verdict_reasons=opinion.reasons,
        notices=_notices(old, new),
        inputs=(*old.inputs, *(each for each in new.inputs if each not in old.inputs)),
        changed=changed,
        worse=opinion.verdict == gate.WORSE,
        significant_loss=any(each.significant_loss for name, each in (accuracy or {}).items() if name in gate.DECIDING),
        records=records,
        unchanged=pieces.unchanged,
        merged=pieces.groups(many_before=True, many_after=False),
        split=pieces.groups(many_before=False, many_after=True),
        regrouped=pieces.groups(many_before=True, many_after=True),
        new_black_holes=[Cluster.of(runs[1], cluster) for cluster in holes.new[:HOLES_LISTED]],
        mended_black_holes=[Cluster.of(runs[0], cluster) for cluster in holes.mended[:HOLES_LISTED]],
        ec_shift=_shift(old.gold.ec, new.gold.ec) if old.gold and new.gold else {},
        ed_shift=_shift(old.gold.ed, new.gold.ed) if old.gold and new.gold else {},
        shattered_entities=_shattered(captures[0].labelled, captures[1].labelled),
        accuracy=accuracy,
        audited=audited,
        before=old,
        after=new,
    )
