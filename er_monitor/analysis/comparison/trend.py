"""The result of `trend`: a row of figures for each run of a series."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from er_monitor.analysis.comparison.diff import Diff
from er_monitor.analysis.comparison.lost_merge_causes import LostMergeCause
from er_monitor.analysis.comparison.merges import MergeChanges
from er_monitor.analysis.comparison.metric_changes import MetricChange
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.overview.cluster_lists import ListedCluster
from er_monitor.analysis.overview.summary import Summary
from er_monitor.core.snapshot import Accuracy, Histogram
from er_monitor.notices import InputInfo, Notice


@dataclass(frozen=True)
class TrendRow:
    """One run's figures as `replay` gives them, and the `diff` from the run before, which the first run lacks."""

    name: str
    verdict: str
    records: int
    clusters: int
    largest_cluster: int
    black_holes: int
    gold: Mapping[str, int] | None
    ec: Histogram
    ec_is_lower_bound: bool
    ed: Histogram
    observed: Accuracy | None
    estimated: Mapping[str, Interval] | None
    largest_clusters: list[ListedCluster]
    change: str | None
    change_reasons: tuple[str, ...]
    changed_company: int | None  # among the records of both runs, those whose cluster-mates changed
    regression: bool  # whether --fail-on-regression would stop the step
    merges: MergeChanges | None
    causes: list[LostMergeCause]
    change_accuracy: Mapping[str, MetricChange] | None  # the figures by which the step was judged

    @classmethod
    def of(cls, name: str, now: Summary, largest: list[ListedCluster], step: Diff | None) -> Self:
        """Build the row from a run's summary and its diff, keeping nothing that grows with the run."""
        regrouped = step.merged.records + step.split.records + step.regrouped.records if step else None
        return cls(
            name=name,
            verdict=now.verdict,
            records=now.records,
            clusters=now.clusters,
            largest_cluster=now.largest_cluster,
            black_holes=len(now.black_holes) + now.unlisted_suspects,
            gold=now.gold_counts,
            ec=now.gold.ec if now.gold else {},
            ec_is_lower_bound=now.sampled,
            ed=now.gold.ed if now.gold else {},
            observed=now.observed,
            estimated=now.estimated,
            largest_clusters=largest,
            change=step.verdict if step else None,
            change_reasons=step.verdict_reasons if step else (),
            changed_company=regrouped,
            regression=bool(step and step.regression),
            merges=step.merges if step else None,
            causes=step.causes if step else [],
            change_accuracy=step.accuracy if step else None,
        )

    def best_estimate(self, measure: str) -> Interval:
        """Return a measure as estimated for all records where the gold allows it, or else as observed."""
        if self.estimated and self.ec_is_lower_bound:
            return self.estimated[measure]
        return Interval((self.observed or {}).get(measure), None, None)


@dataclass(frozen=True)
class Trend:
    """The result of `trend`, with the oldest run first."""

    runs: list[TrendRow]
    notices: tuple[Notice, ...]
    inputs: tuple[InputInfo, ...]
