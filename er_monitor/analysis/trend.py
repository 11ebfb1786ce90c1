"""Quality over a series of runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from er_monitor.analysis.diff import Diff
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.listing import Cluster
from er_monitor.analysis.summary import Summary
from er_monitor.core.snapshot import Accuracy, Histogram
from er_monitor.notices import InputInfo, Notice


@dataclass(frozen=True)
class Release:
    """One run as `replay` gives it, and the step to it as `diff` does. The first has no step."""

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
    largest_clusters: list[Cluster]
    change: str | None
    change_reasons: tuple[str, ...]
    changed_company: int | None  # records of both runs whose cluster-mates among those are not the same

    @classmethod
    def of(cls, name: str, now: Summary, largest: list[Cluster], step: Diff | None) -> Self:
        """Keep only what is small."""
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
            changed_company=sum(groups.records for groups in (step.merged, step.split, step.regrouped))
            if step
            else None,
        )

    def best_known(self, measure: str) -> Interval:
        """Estimated for all records where the gold allows it, and else as observed."""
        if self.estimated and self.ec_is_lower_bound:
            return self.estimated[measure]
        return Interval((self.observed or {}).get(measure), None, None)


@dataclass(frozen=True)
class Trend:
    """What `trend` says of the runs, oldest first."""

    runs: list[Release]
    notices: tuple[Notice, ...]
    inputs: tuple[InputInfo, ...]
