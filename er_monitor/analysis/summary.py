"""A snapshot with the figures added that take a walk over the gold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from er_monitor.analysis.causes.cause_results import RunCauses
from er_monitor.analysis.caveats import GoldCoverage, caveats, unseen_gold_effect
from er_monitor.analysis.estimates.estimator import Estimate, disagreement, estimate, plain_ratio
from er_monitor.analysis.groups.group_measures import Groups
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.labelled import Labelled, LabelledPairs
from er_monitor.analysis.measures.decisions import DecisionAccuracy, StandingLinks
from er_monitor.analysis.measures.observed import PairEnds, observed
from er_monitor.analysis.questions.audited import Audited
from er_monitor.analysis.verdict import Context, judge
from er_monitor.core.snapshot import Accuracy, Snapshot
from er_monitor.core.view import View
from er_monitor.json_form import to_json
from er_monitor.notices import InputInfo, Notice


@dataclass(frozen=True)
class Summary(Snapshot):
    """All that is known of a monitor at one position."""

    pair_gold: LabelledPairs | None
    observed: Accuracy | None
    estimated: Mapping[str, Interval] | None
    plain_ratio: Mapping[str, Interval] | None
    decision_accuracy: DecisionAccuracy | None
    findings: tuple[Notice, ...]  # the notices that took a walk over the gold
    context: Context
    audited: Audited | None = None
    causes: RunCauses = field(default_factory=RunCauses)
    groups: Groups | None = None

    @property
    def verdict(self) -> str:
        """`ok`, `alert` or `unknown`."""
        return judge(self, self.context).word

    @property
    def verdict_reasons(self) -> tuple[str, ...]:
        """All that keeps the verdict from being `ok`."""
        return judge(self, self.context).reasons

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Every warning that bears on the result."""
        return all_notices(self, self.context, self.findings)

    @property
    def inputs(self) -> tuple[InputInfo, ...]:
        """How each source and gold was read."""
        return self.context.inputs

    @property
    def gold_counts(self) -> dict[str, int] | None:
        """The size of an entity gold, and how much of it the log lacks."""
        return {name: getattr(self.gold, name) for name in ("records", "entities", "unseen")} if self.gold else None

    def to_dict(self) -> dict[str, Any]:
        """The object that `replay --json` prints."""
        return to_json(self)

    def json_fields(self) -> Mapping[str, object]:
        gold, judged = self.gold, ("verdict", "verdict_reasons", "notices", "inputs")
        same = ("position", "decisions", "accepted", "invalid", "skipped", "records", "clusters", "largest_cluster")
        return {name: getattr(self, name) for name in (*judged, *same)} | {
            "gold": self.gold_counts,
            "pair_gold": self.pair_gold,
            "ec": gold.ec if gold else {},
            "ec_is_lower_bound": self.sampled,
            "ed": gold.ed if gold else {},
            "ec_purity": [
                {"ec": ec, "purity": purity, "clusters": clusters}
                for (ec, purity), clusters in (gold.ec_purity if gold else {}).items()
            ],
            "observed": self.observed,
            "estimated": self.estimated,
            "plain_ratio": self.plain_ratio,
            "audited": self.audited,
            "groups": self.groups,
            "decision_accuracy": self.decision_accuracy,
            "auc": {"overall": self.curves.overall.auc(), "rolling": self.curves.rolling_auc},
            "alerts": self.alerts,
            "alert_storm": self.storm,
            "unlisted_suspects": self.unlisted_suspects,
            "over_merging": self.over_merging,
            "large_clusters": self.large_clusters,
            "causes": self.causes.causes,
            "fields": self.causes.fields,
        }


def all_notices(now: Snapshot, context: Context, findings: tuple[Notice, ...]) -> tuple[Notice, ...]:
    """Those from reading, from the snapshot and from the gold, each once."""
    return tuple(dict.fromkeys((*context.notices, *caveats(now), *findings)))


@dataclass(frozen=True)
class Capture:
    """All that a summary needs from the monitor, so that the slow part can run without it."""

    snapshot: Snapshot
    labelled: Labelled | None
    pair_gold: LabelledPairs | None
    pair_ends: PairEnds | None
    coverage: GoldCoverage
    links: StandingLinks | None

    @classmethod
    def of(cls, view: View, links: bool = True) -> Self:
        """Copy what is needed, quickly. The `links`, which only `decision_accuracy` needs, take the longest."""
        gold = Labelled.of(view), LabelledPairs.of(view), PairEnds.of(view), GoldCoverage.of(view)
        return cls(view.snapshot(), *gold, StandingLinks.of(view) if links else None)

    @cached_property
    def estimate(self) -> Estimate | None:
        """Accuracy for all records, where the gold is complete."""
        if not self.labelled or not self.snapshot.settings.complete_gold:
            return None
        return estimate(self.labelled, self.snapshot.sizes, self.snapshot.settings.sampling)

    def summary(self, context: Context = Context()) -> Summary:
        """Do the slow part."""
        estimated = self.estimate.intervals() if self.estimate else None
        found = (*self.coverage.notices(), *(unseen_gold_effect(self.labelled) if self.labelled else ()))
        plain = plain_ratio(self.estimate.sample) if self.estimate else None
        if self.estimate and plain and (notice := disagreement(self.estimate, plain)):
            found = (*found, notice)
        return Summary(
            **vars(self.snapshot),
            pair_gold=self.pair_gold,
            observed=observed(self.snapshot, self.labelled, self.pair_ends),
            estimated=estimated,
            plain_ratio=plain.intervals() if plain else None,
            decision_accuracy=self.links.accuracy() if self.links else None,
            findings=found,
            context=context,
        )


def summarise(view: View, context: Context = Context()) -> Summary:
    """The summary of a monitor as it stands."""
    return Capture.of(view).summary(context)
