"""Compare two runs: what changed between their clusters, and the release verdict."""

from collections.abc import Container
from dataclasses import dataclass

from er_monitor.analysis import gate
from er_monitor.analysis.arrays import largest
from er_monitor.analysis.gate import DECIDING_MEASURES
from er_monitor.analysis.hole_changes import BlackHoleChanges
from er_monitor.analysis.labelled import Fragmented, Labelled
from er_monitor.analysis.listing import Cluster
from er_monitor.analysis.movements import Movement, PairOutcomes, Side, by_gold, changes_by_pairs
from er_monitor.analysis.partitions import LISTED, ChangedGroups, ClusterOverlap, GroupedOverlap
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
class RecordCounts:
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
    """The result of `diff`. Its fields are the keys of `diff --json`, and `verdict` is the release verdict."""

    verdict: str
    verdict_reasons: tuple[str, ...]
    notices: tuple[Notice, ...]
    inputs: tuple[InputInfo, ...]
    changed: bool
    worse: bool
    significant_loss: bool
    records: RecordCounts
    unchanged: int
    merged: ChangedGroups
    split: ChangedGroups
    regrouped: ChangedGroups
    new_black_holes: list[Cluster]
    mended_black_holes: list[Cluster]
    ec_shift: Histogram
    ed_shift: Histogram
    shattered_entities: list[Shattered]
    accuracy: dict[str, Movement] | None
    audited: AuditedChange | None
    before: Summary
    after: Summary
    names: tuple[str, str] = not_in_json(default=("", ""))  # of BEFORE and AFTER, for display

    @property
    def fails(self) -> bool:
        """Whether `--fail-on-regression` stops the release."""
        return self.worse or self.records.mostly_gone


def _histogram_shift(before: Histogram, after: Histogram) -> Histogram:
    changes = {value: after.get(value, 0) - before.get(value, 0) for value in sorted({*before, *after})}
    return {value: change for value, change in changes.items() if change}


def _shattered_entities(before: Labelled | None, after: Labelled | None) -> list[Shattered]:
    if not before or not after or before.gold is not after.gold:
        return []
    rise = after.ed - before.ed
    risen = (entity for entity in largest(rise, LISTED) if rise[entity] > 0)
    return [Shattered(**vars(after.fragments(entity)), ed_before=int(before.ed[entity])) for entity in risen]


def notices_of_run(name: str, run: Summary, shared: Container[Notice]) -> list[Notice]:
    """Return the notices of a run that are not `shared` with other runs, each prefixed with the run's name."""
    return [Notice(each.code, f"{name}: {each.message}") for each in run.notices if each not in shared]


def _merge_notices(before: Summary, after: Summary) -> tuple[Notice, ...]:
    """Merge the notices of both runs. One that only one run has is prefixed with BEFORE or AFTER."""
    both = [notice for notice in before.notices if notice in after.notices]
    runs = (("BEFORE", before), ("AFTER", after))
    return (*both, *(notice for name, run in runs for notice in notices_of_run(name, run, both)))


def _assess_without_evidence(records: RecordCounts, changed: bool) -> gate.Assessment | None:
    """Give the release verdict of runs that are equal or cannot be compared. Neither labels nor gates alter it."""
    if records.mostly_gone:
        held = f"{records.shared:,} of BEFORE's {records.shared + records.removed:,} records"
        return gate.Assessment(gate.UNKNOWN, (f"AFTER holds only {held}, so the runs cannot be compared",))
    if not records.shared:
        return gate.Assessment(gate.UNKNOWN, ("BEFORE holds no records, so the runs cannot be compared",))
    return None if changed else gate.Assessment(gate.SAME, ("the same records are together in both runs",))


def diff(
    runs: tuple[View, View],
    contexts: tuple[Context, Context],
    gates: gate.Gates,
    answers: AuditedChange | PairGold | None = None,
) -> Diff:
    """Compare two runs that have the same gold.

    Args:
        runs: The earlier run and the later one.
        contexts: The notices and inputs from reading each.
        gates: The values of --gate. If there are any, they alone can make the release verdict `worse`.
        answers: The result of a sheet about this change, or else any answers as labelled pairs.

    Returns:
        The changes and the release verdict.
    """
    overlap = ClusterOverlap.of(*runs)
    grouped = GroupedOverlap(overlap, runs[0])
    captures = Capture.of(runs[0]), Capture.of(runs[1])
    old, new = map(Capture.summary, captures, contexts)
    shared = int(overlap.size.sum())
    records = RecordCounts(shared, old.records - shared, new.records - shared)
    changed = bool(records.removed or records.added or grouped.unchanged < len(overlap.size))
    holes = BlackHoleChanges.of(*runs, overlap)

    on_gold = by_gold(Side.of(runs[0], captures[0]), Side.of(runs[1], captures[1]), overlap.size)
    audited = answers if isinstance(answers, AuditedChange) else None
    on_pairs = None
    if isinstance(answers, PairGold):
        on_pairs = changes_by_pairs(PairOutcomes.of(runs[0], answers), PairOutcomes.of(runs[1], answers), answers)
    measures = next((each.measures for each in (on_gold, on_pairs) if each), {})

    labels = gate.strongest(gate.assess_accuracy(on_gold), gate.assess_accuracy(on_pairs), gate.assess_answers(audited))
    assessment = gate.combine(labels, gate.assess_black_holes(holes))
    if gates:
        assessment = gate.apply_gates(gates, assessment, labels, gate.changes_by_answers(audited) | measures, holes)
    assessment = _assess_without_evidence(records, changed) or assessment
    return Diff(
        verdict=assessment.verdict,
        verdict_reasons=assessment.reasons,
        notices=_merge_notices(old, new),
        inputs=(*old.inputs, *(each for each in new.inputs if each not in old.inputs)),
        changed=changed,
        worse=assessment.verdict == gate.WORSE,
        significant_loss=any(each.significant_loss for name, each in measures.items() if name in DECIDING_MEASURES),
        records=records,
        unchanged=grouped.unchanged,
        merged=grouped.groups(many_before=True, many_after=False),
        split=grouped.groups(many_before=False, many_after=True),
        regrouped=grouped.groups(many_before=True, many_after=True),
        new_black_holes=[Cluster.of(runs[1], cluster) for cluster in holes.new[:HOLES_LISTED]],
        mended_black_holes=[Cluster.of(runs[0], cluster) for cluster in holes.mended[:HOLES_LISTED]],
        ec_shift=_histogram_shift(old.gold.ec, new.gold.ec) if old.gold and new.gold else {},
        ed_shift=_histogram_shift(old.gold.ed, new.gold.ed) if old.gold and new.gold else {},
        shattered_entities=_shattered_entities(captures[0].labelled, captures[1].labelled),
        accuracy=measures or None,
        audited=audited,
        before=old,
        after=new,
    )
