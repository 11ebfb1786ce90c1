"""Each group's accuracy: observed on the gold, estimated from a gold sample, and estimated from answers.

Every measure is a ratio of sums over records, so a group's is that ratio over its own records. A pair is counted from
each of its ends, and so counts half for the group of each.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from er_monitor.analysis.arrays import connected_components
from er_monitor.analysis.estimates.gold_sample import GoldSample
from er_monitor.analysis.estimates.subgroups import Subgroup, for_subgroups
from er_monitor.analysis.estimates.unlisted_matches import allowing_for_unlisted
from er_monitor.analysis.groups.accuracy_from_answers import estimate_by_group
from er_monitor.analysis.groups.grouping import Grouping
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.measures.gold_overlap import LabelledRecords
from er_monitor.analysis.measures.headline_accuracy import Figure, choose_figures
from er_monitor.analysis.measures.observed_accuracy import PairGoldClusters
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.analysis.questions.question_encoding import Answers
from er_monitor.analysis.questions.run_estimates import AnswerEstimates
from er_monitor.core.snapshot import MEASURES, Accuracy, ratio, with_f1
from er_monitor.core.view import View
from er_monitor.model import Array

# With fewer, even flawless labels leave a quarter of the group in doubt (Wilson's bound for 10 of 10 is 0.72).
FEW_LABELS = 10


@dataclass(frozen=True)
class GroupAccuracy:
    """The size and accuracy of the records that have one value of a field."""

    records: int
    in_black_holes: float | None  # the share of them
    labels: int | None  # the gold entities or labelled pairs that it has a part in; None without gold
    too_few_labels: bool
    observed: Accuracy | None
    estimated: Mapping[str, Interval] | None
    audited: AnswerEstimates | None
    accuracy: Mapping[str, Figure]  # the best of those three, for each measure


@dataclass(frozen=True)
class AccuracyByGroup:
    """Every group of one field, largest first. Its JSON maps each value to its group."""

    field: str
    by_value: dict[str, GroupAccuracy]

    def json_fields(self) -> Mapping[str, object]:
        return self.by_value


def measure_groups(
    view: View, grouping: Grouping, answers: Answers | None = None, context: VerdictContext = VerdictContext()
) -> AccuracyByGroup:
    """Measure each group with all the evidence that there is.

    Args:
        view: The run, with its gold if it has one.
        grouping: The group of each record.
        answers: Answered question sheets, if any.
        context: How the gold was read.
    """
    live = view.live_records()
    nothing = [None] * len(grouping.names)
    records = grouping.totals(live)
    in_holes = grouping.totals(live[np.isin(view.cluster_of(live), view.suspects())])
    labelled = LabelledRecords.of(view)
    ends = PairGoldClusters.of(view)
    observed = None
    if labelled:
        observed = _observed_on_entities(
            view, grouping, view.gold_records[labelled.index], labelled.gold.entity[labelled.index]
        )
    elif ends and ends.exhaustive:
        counted = np.flatnonzero(grouping.group >= 0)
        entity = connected_components(len(grouping.group), *ends.record[:, ends.match])
        observed = _observed_on_entities(view, grouping, counted, entity[counted])
    elif ends:
        observed = _observed_on_pairs(ends, grouping)
    estimated = _estimated(view, grouping, labelled, context) if labelled and view.settings.complete_gold else nothing
    audited = estimate_by_group(view, grouping, answers) if answers else nothing
    full_gold = not view.snapshot().sampled if labelled else bool(ends and ends.exhaustive)
    groups = {}
    for at, name in enumerate(grouping.names):
        own = observed[at] if observed else None
        groups[name] = GroupAccuracy(
            records=int(records[at]),
            in_black_holes=ratio(in_holes[at], records[at]),
            labels=own.labels if own else None,
            too_few_labels=bool(own and own.labels < FEW_LABELS and own.records < records[at]),
            observed=own.accuracy if own else None,
            estimated=estimated[at],
            audited=audited[at],
            accuracy=choose_figures(own.accuracy if own else None, full_gold, estimated[at], audited[at], context),
        )
    return AccuracyByGroup(grouping.field, groups)


class _Observed(NamedTuple):
    accuracy: Accuracy
    labels: int
    records: int  # the live ones whose entity is known


def _observed_on_entities(view: View, grouping: Grouping, records: Array, entity: Array) -> list[_Observed]:
    cluster = view.cluster_of(records).astype(np.int64)
    shared, in_cluster, in_entity = map(_key_counts, (cluster << 32 | entity, cluster, entity))
    amounts = None, shared - 1, in_cluster - 1, in_entity - 1, shared / in_cluster, shared / in_entity
    sums = zip(*(grouping.totals(records, each).tolist() for each in amounts), strict=True)
    one_of_each = np.unique(entity.astype(np.int64) << 32 | grouping.group[records], return_index=True)[1]
    labels = grouping.totals(records[one_of_each])
    live = grouping.totals(records[view.is_live(records)])
    results = []
    for at, (count, both, clustered, true, precision, recall) in enumerate(sums):
        pairwise = with_f1(ratio(both, clustered), ratio(both, true))
        bcubed = with_f1(ratio(precision, count), ratio(recall, count))
        results.append(
            _Observed(dict(zip(MEASURES, (*pairwise, *bcubed), strict=True)), int(labels[at]), int(live[at]))
        )
    return results


def _key_counts(keys: Array) -> Array:
    _, index, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[index]


def _observed_on_pairs(ends: PairGoldClusters, grouping: Grouping) -> list[_Observed]:
    counted = ends.counted.all(axis=0)
    together = counted & (ends.cluster[0] == ends.cluster[1])
    true = counted & ends.match
    both, clustered, matches = (
        grouping.totals(ends.record[:, some].ravel()) for some in (together & true, together, true)
    )
    left, right = ends.record[:, counted]
    labels = grouping.totals(np.append(left, right[grouping.group[left] != grouping.group[right]]))
    results = []
    for at in range(len(grouping.names)):
        pairwise = with_f1(ratio(both[at], clustered[at]), ratio(both[at], matches[at]))
        results.append(_Observed(dict(zip(MEASURES, (*pairwise, None, None, None), strict=True)), int(labels[at]), 0))
    return results


def _estimated(
    view: View, grouping: Grouping, labelled: LabelledRecords, context: VerdictContext
) -> list[Mapping[str, Interval] | None]:
    sample = GoldSample.of(labelled, view.snapshot().sizes, view.settings.sampling)
    estimates = for_subgroups(sample, _subgroups(view, grouping, labelled))
    return [
        allowing_for_unlisted(each.intervals(), context) if each.sample.measured.any() else None for each in estimates
    ]


def _subgroups(view: View, grouping: Grouping, labelled: LabelledRecords) -> Iterator[Subgroup]:
    records = view.gold_records[labelled.index]
    cell_keys = labelled.cells.cluster.astype(np.int64) << 32 | labelled.cells.entity
    cell = np.searchsorted(cell_keys, labelled.cluster.astype(np.int64) << 32 | labelled.gold.entity[labelled.index])
    live = view.live_records()
    others = live[view.entity_of(live) < 0]
    cluster = view.cluster_of(others)
    # Clusters of one size and one remainder are alike to the estimator, so they are counted together.
    shapes, shape = np.unique(np.bincount(cluster)[cluster] << 32 | view.clusters().size[cluster], return_inverse=True)
    group = grouping.group[others]
    for at in range(len(grouping.names)):
        in_cells = np.bincount(cell[grouping.group[records] == at], minlength=len(cell_keys))
        by_shape = np.bincount(shape[group == at], minlength=len(shapes))
        yield Subgroup(in_cells, by_shape[by_shape > 0], *np.divmod(shapes[by_shape > 0], 2**32))
