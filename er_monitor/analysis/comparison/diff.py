"""Compare two runs: what changed between their clusters, and the release verdict."""

from collections.abc import Container
from dataclasses import dataclass

from er_monitor.analysis.arrays import top_indices
from er_monitor.analysis.comparison import release_verdict
from er_monitor.analysis.comparison.black_hole_changes import BlackHoleChanges
from er_monitor.analysis.comparison.cluster_overlap import LISTED, ChangedGroups, ClusterOverlap, GroupedOverlap
from er_monitor.analysis.comparison.metric_changes import (
    LabelledRun,
    MetricChange,
    PairOutcomes,
    changes_by_gold,
    changes_by_pairs,
)
from er_monitor.analysis.comparison.release_verdict import DECIDING_MEASURES
from er_monitor.analysis.measures.gold_overlap import FragmentedEntity, LabelledRecords
from er_monitor.analysis.overview.cluster_lists import ListedCluster
from er_monitor.analysis.overview.summary import Summary, SummaryInputs
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.analysis.questions.change_estimates import ChangeEstimates
from er_monitor.core.snapshot import Histogram
from er_monitor.core.view import View
from er_monitor.json_conversion import not_in_json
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
class ShatteredEntity(FragmentedEntity):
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
    new_black_holes: list[ListedCluster]
    mended_black_holes: list[ListedCluster]
    ec_shift: Histogram
    ed_shift: Histogram
    shattered_entities: list[ShatteredEntity]
    accuracy: dict[str, MetricChange] | None
    audited: ChangeEstimates | None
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


def _shattered_entities(before: LabelledRecords | None, after: LabelledRecords | None) -> list[ShatteredEntity]:
    if not before or not after or before.gold is not after.gold:
        return []
    rise = after.ed - before.ed
    risen = (entity for entity in top_indices(rise, LISTED) if rise[entity] > 0)
    return [ShatteredEntity(**vars(after.fragments(entity)), ed_before=int(before.ed[entity])) for entity in risen]


def notices_of_run(name: str, run: Summary, shared: Container[Notice]) -> list[Notice]:
    """Return the notices of a run that are not `shared` with other runs, each prefixed with the run's name."""
    return [Notice(each.code, f"{name}: {each.message}") for each in run.notices if each not in shared]


def _merge_notices(before: Summary, after: Summary) -> tuple[Notice, ...]:
    """Merge the notices of both runs. One that only one run has is prefixed with BEFORE or AFTER."""
    both = [notice for notice in before.notices if notice in after.notices]
    runs = (("BEFORE", before), ("AFTER", after))
    return (*both, *(notice for name, run in runs for notice in notices_of_run(name, run, both)))


def _assess_without_evidence(records: RecordCounts, changed: bool) -> release_verdict.Assessment | None:
    """Give the release verdict of runs that are equal or cannot be compared. Neither labels nor gates alter it."""
    if records.mostly_gone:
        held = f"{records.shared:,} of BEFORE's {records.shared + records.removed:,} records"
        return release_verdict.Assessment(
            release_verdict.UNKNOWN, (f"AFTER holds only {held}, so the runs cannot be compared",)
        )
    if not records.shared:
        return release_verdict.Assessment(
            release_verdict.UNKNOWN, ("BEFORE holds no records, so the runs cannot be compared",)
        )
    return (
        None
        if changed
        else release_verdict.Assessment(release_verdict.SAME, ("the same records are together in both runs",))
    )


def diff(
    runs: tuple[View, View],
    contexts: tuple[VerdictContext, VerdictContext],
    gates: release_verdict.Gates,
    answers: ChangeEstimates | PairGold | None = None,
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
    captures = SummaryInputs.of(runs[0]), SummaryInputs.of(runs[1])
    old, new = map(SummaryInputs.summary, captures, contexts)
    shared = int(overlap.size.sum())
    records = RecordCounts(shared, old.records - shared, new.records - shared)
    changed = bool(records.removed or records.added or grouped.unchanged < len(overlap.size))
    holes = BlackHoleChanges.of(*runs, overlap)

    on_gold = changes_by_gold(LabelledRun.of(runs[0], captures[0]), LabelledRun.of(runs[1], captures[1]), overlap.size)
    audited = answers if isinstance(answers, ChangeEstimates) else None
    on_pairs = None
    if isinstance(answers, PairGold):
        on_pairs = changes_by_pairs(PairOutcomes.of(runs[0], answers), PairOutcomes.of(runs[1], answers), answers)
    measures = next((each.measures for each in (on_gold, on_pairs) if each), {})

    labels = release_verdict.strongest(
        release_verdict.assess_accuracy(on_gold),
        release_verdict.assess_accuracy(on_pairs),
        release_verdict.assess_answers(audited),
    )
    assessment = release_verdict.combine(labels, release_verdict.assess_black_holes(holes))
    if gates:
        assessment = release_verdict.apply_gates(
            gates, assessment, labels, release_verdict.changes_by_answers(audited) | measures, holes
        )
    assessment = _assess_without_evidence(records, changed) or assessment
    return Diff(
        verdict=assessment.verdict,
        verdict_reasons=assessment.reasons,
        notices=_merge_notices(old, new),
        inputs=(*old.inputs, *(each for each in new.inputs if each not in old.inputs)),
        changed=changed,
        worse=assessment.verdict == release_verdict.WORSE,
        significant_loss=any(each.significant_loss for name, each in measures.items() if name in DECIDING_MEASURES),
        records=records,
        unchanged=grouped.unchanged,
        merged=grouped.groups(many_before=True, many_after=False),
        split=grouped.groups(many_before=False, many_after=True),
        regrouped=grouped.groups(many_before=True, many_after=True),
        new_black_holes=[ListedCluster.of(runs[1], cluster) for cluster in holes.new[:HOLES_LISTED]],
        mended_black_holes=[ListedCluster.of(runs[0], cluster) for cluster in holes.mended[:HOLES_LISTED]],
        ec_shift=_histogram_shift(old.gold.ec, new.gold.ec) if old.gold and new.gold else {},
        ed_shift=_histogram_shift(old.gold.ed, new.gold.ed) if old.gold and new.gold else {},
        shattered_entities=_shattered_entities(captures[0].labelled, captures[1].labelled),
        accuracy=measures or None,
        audited=audited,
        before=old,
        after=new,
    )
