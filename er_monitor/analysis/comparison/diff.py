"""Compare two runs: what changed between their clusters, and the release verdict."""

from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np

from er_monitor.analysis.arrays import top_indices
from er_monitor.analysis.causes.run_causes import run_causes
from er_monitor.analysis.comparison.black_hole_changes import BlackHoleChanges
from er_monitor.analysis.comparison.cluster_ids import IdChanges, IdComparison
from er_monitor.analysis.comparison.cluster_overlap import LISTED, ChangedGroups, ClusterOverlap, GroupedOverlap
from er_monitor.analysis.comparison.compared_run import ComparedRun
from er_monitor.analysis.comparison.gates import Gates, apply_gates
from er_monitor.analysis.comparison.lost_merge_causes import LostMergeCause, lost_merge_causes
from er_monitor.analysis.comparison.merges import MergeChanges
from er_monitor.analysis.comparison.metric_changes import (
    AccuracyChanges,
    LabelledRun,
    MetricChange,
    PairOutcomes,
    changes_by_gold,
    changes_by_pairs,
)
from er_monitor.analysis.comparison.release_verdict import (
    BETTER,
    DECIDING_MEASURES,
    NO_LABELS,
    SAME,
    UNKNOWN,
    WORSE,
    Assessment,
    Evidence,
    assess_accuracy,
    assess_answers,
    assess_black_holes,
    changes_by_answers,
    combine,
    describe_lost_merges,
    strongest,
)
from er_monitor.analysis.comparison.split_examples import SplitMember, split_examples
from er_monitor.analysis.measures.gold_overlap import FragmentedEntity, LabelledRecords
from er_monitor.analysis.overview.cluster_lists import ListedCluster
from er_monitor.analysis.overview.summary import Summary, SummaryInputs
from er_monitor.analysis.questions.change_estimates import ChangeEstimates
from er_monitor.core.snapshot import Histogram
from er_monitor.core.view import View
from er_monitor.json_conversion import not_in_json
from er_monitor.model import PairGold
from er_monitor.notices import InputInfo, Notice, NoticeCode

HOLES_LISTED = 200

# If over this share of BEFORE's matched records are missing from AFTER, it matters whether they still exist.
MANY_ABSENT = 0.1


@dataclass(frozen=True)
class RecordCounts:
    """How many records both runs hold, and how many only one does.

    Attributes:
        uncompared: The shared records that AFTER never names, and that count as clusters of one there.
    """

    shared: int
    removed: int
    added: int
    uncompared: int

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
    """The result of `diff`. Its fields are the keys of `diff --json`, and `verdict` is the release verdict.

    Attributes:
        regression: Whether `--fail-on-regression` stops the release.
        causes: Why merges were lost, the likeliest first.
        id_tables: Gives the rows of `changes.csv` and `stable_ids.csv`. It keeps both runs in memory.
    """

    verdict: str
    verdict_reasons: tuple[str, ...]
    notices: tuple[Notice, ...]
    inputs: tuple[InputInfo, ...]
    changed: bool
    worse: bool
    regression: bool
    significant_loss: bool
    records: RecordCounts
    merges: MergeChanges
    causes: list[LostMergeCause]
    ids: IdChanges | None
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
    split_examples: list[list[SplitMember]] = not_in_json()
    id_tables: IdComparison = not_in_json()
    names: tuple[str, str] = not_in_json(default=("", ""))  # of BEFORE and AFTER, for display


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


def _absent_records(before: View, after: ComparedRun, overlap: ClusterOverlap) -> str:
    """Return a clause if many matched records are missing from AFTER and nothing says that they are gone; or ""."""
    records = before.live_records()
    matched = records[before.clusters().size[before.cluster_of(records)] > 1]
    missing = np.setdiff1d(matched, overlap.records_before, assume_unique=True)
    absent = np.count_nonzero(~after.view.was_named(before.names(missing)))
    if after.uncompared.table_fits or absent <= MANY_ABSENT * len(matched):
        return ""
    return f"{absent / len(matched):.0%} of BEFORE's matched records are absent from AFTER"


def _decide(evidence: Evidence, gates: Gates, records: RecordCounts, absent: str) -> tuple[Assessment, bool]:
    """Return the release verdict, and whether the change is a regression."""
    if records.mostly_gone:
        held = f"{records.shared:,} of BEFORE's {records.shared + records.removed:,} records"
        return Assessment(UNKNOWN, (f"AFTER holds only {held}, so the runs cannot be compared",)), True
    if not records.shared:
        return Assessment(UNKNOWN, ("BEFORE holds no records, so the runs cannot be compared",)), False
    found = Assessment(SAME, ("the same records are together in both runs",))
    if evidence.changed:
        found = combine(evidence.labels, assess_black_holes(evidence.holes))
    if gates:
        found = apply_gates(gates, evidence, found)
    if absent and found.verdict != WORSE:
        doubt = f"{absent}, and no --records says whether they still exist"
        found = Assessment(UNKNOWN, (doubt, *found.reasons) if found.verdict == UNKNOWN else (doubt,))
    if evidence.merges.is_large_loss and not gates and evidence.labels.verdict not in (SAME, BETTER):
        loss = describe_lost_merges(evidence.merges)
        if found.verdict == WORSE:
            return found._replace(reasons=(*found.reasons, loss)), True
        unlabelled = evidence.labels is NO_LABELS
        doubt = f"{'no gold or answers show' if unlabelled else 'the labels do not show'} that they were false merges"
        others = (reason for reason in found.reasons if reason not in NO_LABELS.reasons)
        return Assessment(UNKNOWN, (f"{loss}, and {doubt}", *others)), True
    return found, found.verdict == WORSE


def _changes_by_answered_pairs(before: View, after: View, answers: PairGold) -> AccuracyChanges:
    return changes_by_pairs(PairOutcomes.of(before, answers), PairOutcomes.of(after, answers), answers)


def diff(
    before: ComparedRun, after: ComparedRun, gates: Gates, answers: ChangeEstimates | PairGold | None = None
) -> Diff:
    """Compare two runs that have the same gold.

    Args:
        before: The earlier run.
        after: The later run.
        gates: The values of --gate. If there are any, they alone can make the release verdict `worse`.
        answers: The result of a sheet about this change, or else answers as labelled pairs.

    Returns:
        The changes and the release verdict.
    """
    views = before.view, after.view
    overlap = ClusterOverlap.of(*views)
    grouped = GroupedOverlap(overlap, before.view)
    inputs = [SummaryInputs.of(view) for view in views]
    old, new = inputs[0].summary(before.context), inputs[1].summary(after.context)
    shared = len(overlap.records_before)
    records = RecordCounts(shared, old.records - shared, new.records - shared, len(after.uncompared.ids))
    changed = bool(records.removed or records.added or grouped.unchanged < len(overlap.size))
    holes = BlackHoleChanges.of(*views, overlap)
    if holes.new:
        new = replace(new, causes=run_causes(after.view, after.fields))
    in_black_hole = np.isin(overlap.before, before.view.suspects())
    merges = MergeChanges.of(overlap.before, overlap.after, overlap.size, in_black_hole)
    id_tables = IdComparison(*views, overlap)

    on_gold = changes_by_gold(LabelledRun.of(views[0], inputs[0]), LabelledRun.of(views[1], inputs[1]), overlap.size)
    on_pairs = _changes_by_answered_pairs(*views, answers) if isinstance(answers, PairGold) else None
    audited = answers if isinstance(answers, ChangeEstimates) else None
    measures = next((each.measures for each in (on_gold, on_pairs) if each), {})
    labels = strongest(assess_accuracy(on_gold), assess_accuracy(on_pairs), assess_answers(audited))
    evidence = Evidence(changed, labels, changes_by_answers(audited) | measures, holes, merges, id_tables.counts())

    notices = _merge_notices(old, new)
    if absent := _absent_records(before.view, after, overlap):
        remedy = "Give the table that the matcher read as --records, with the same ids, and they will count"
        message = f"lost matches may be hidden: {absent}, and may be gone or just not compared. {remedy}"
        notices += (Notice(NoticeCode.RECORDS_ABSENT, message),)
    assessment, regression = _decide(evidence, gates, records, absent)
    return Diff(
        verdict=assessment.verdict,
        verdict_reasons=assessment.reasons,
        notices=notices,
        inputs=(*old.inputs, *(each for each in new.inputs if each not in old.inputs)),
        changed=changed,
        worse=assessment.verdict == WORSE,
        regression=regression,
        significant_loss=any(each.significant_loss for name, each in measures.items() if name in DECIDING_MEASURES),
        records=records,
        merges=merges,
        causes=lost_merge_causes(before, after, overlap) if merges.lost else [],
        ids=evidence.ids,
        unchanged=grouped.unchanged,
        merged=grouped.groups(many_before=True, many_after=False),
        split=grouped.groups(many_before=False, many_after=True),
        regrouped=grouped.groups(many_before=True, many_after=True),
        new_black_holes=[ListedCluster.of(after.view, cluster) for cluster in holes.new[:HOLES_LISTED]],
        mended_black_holes=[ListedCluster.of(before.view, cluster) for cluster in holes.mended[:HOLES_LISTED]],
        ec_shift=_histogram_shift(old.gold.ec, new.gold.ec) if old.gold and new.gold else {},
        ed_shift=_histogram_shift(old.gold.ed, new.gold.ed) if old.gold and new.gold else {},
        shattered_entities=_shattered_entities(inputs[0].labelled, inputs[1].labelled),
        accuracy=measures or None,
        audited=audited,
        before=old,
        after=new,
        split_examples=split_examples(before, after, overlap, in_black_hole) if merges.lost else [],
        id_tables=id_tables,
    )
