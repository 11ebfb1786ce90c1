"""The summary of a monitor: its snapshot, its verdict, and the measures that need a pass over the gold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from er_monitor.analysis.causes.results import RunCauses
from er_monitor.analysis.estimates.estimator import Estimate, disagreement, estimate, plain_ratio
from er_monitor.analysis.estimates.unlisted_matches import allowing_for_unlisted
from er_monitor.analysis.groups.accuracy_by_group import AccuracyByGroup
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.measures.decision_accuracy import DecisionAccuracy, StandingLinks
from er_monitor.analysis.measures.gold_overlap import LabelledPairs, LabelledRecords
from er_monitor.analysis.measures.headline_accuracy import best_figures
from er_monitor.analysis.measures.observed_accuracy import PairGoldClusters, observed_accuracy
from er_monitor.analysis.overview.derived_notices import GoldCoverage, snapshot_notices, unseen_gold_notices
from er_monitor.analysis.overview.verdict import VerdictContext, decide_verdict
from er_monitor.analysis.questions.run_estimates import AnswerEstimates
from er_monitor.core.detector.suspects import Suspect
from er_monitor.core.snapshot import Accuracy, Snapshot
from er_monitor.core.view import View
from er_monitor.json_conversion import to_json
from er_monitor.notices import InputInfo, Notice, NoticeCode


@dataclass(frozen=True)
class Summary(Snapshot):
    """The state of a monitor at one position. `to_dict` gives the object that `replay --json` prints.

    Attributes:
        pair_gold: How the clusters treat labelled pairs, or None without a gold of pairs.
        observed: Accuracy on the labelled records alone, by measure, or None without gold.
        estimated: Accuracy for all records with 95% intervals, or None unless the gold lists whole entities.
        plain_ratio: The same estimates as plain weighted ratios, as a cross-check.
        decision_accuracy: Accuracy of the standing decisions before transitive closure.
        context: What bears on the verdict besides the clusters.
        audited: Accuracy estimated from answers to questions, or None without answers.
        causes: The likely causes of the black holes.
        groups: Accuracy by group, or None without --by.
        uncompared: The number of rows of --records that the log never names, or None if that was not counted.
    """

    pair_gold: LabelledPairs | None
    observed: Accuracy | None
    estimated: Mapping[str, Interval] | None
    plain_ratio: Mapping[str, Interval] | None
    decision_accuracy: DecisionAccuracy | None
    gold_notices: tuple[Notice, ...]  # the notices that need a pass over the gold
    context: VerdictContext
    audited: AnswerEstimates | None = None
    causes: RunCauses = field(default_factory=RunCauses)
    groups: AccuracyByGroup | None = None
    uncompared: int | None = None

    @property
    def verdict(self) -> str:
        """`ok`, `alert` or `unknown`."""
        return decide_verdict(self, self.context).value

    @property
    def verdict_reasons(self) -> tuple[str, ...]:
        """Every reason why the verdict is not `ok`."""
        return decide_verdict(self, self.context).reasons

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Every warning that bears on the result."""
        return all_notices(self, self.context, self.gold_notices)

    @property
    def inputs(self) -> tuple[InputInfo, ...]:
        """How each source and gold was read."""
        return self.context.inputs

    @property
    def causes_pending(self) -> bool:
        """Whether `causes` is about other black holes than those that fire now, as on a live page it can be."""
        studied = self.causes.studied
        return studied is not None and studied != {hole.id for hole in self.black_holes}

    @property
    def gold_counts(self) -> dict[str, int] | None:
        """The numbers of records and entities in an entity gold, and of its records that the log lacks."""
        gold = self.gold
        return {"records": gold.records, "entities": gold.entities, "unseen": gold.unseen} if gold else None

    @property
    def ranked_suspects(self) -> tuple[Suspect, ...]:
        """The likeliest black holes: in the order that fields give where links say too little, else as `suspects`."""
        if self.causes_pending:
            return self.suspects
        current = {suspect.record: suspect for suspect in self.suspects}
        return tuple(current.get(each.record, each) for each in self.causes.suspects or self.suspects)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `replay --json` prints."""
        return to_json(self)

    def json_fields(self) -> Mapping[str, object]:
        gold = self.gold
        outcome = ("verdict", "verdict_reasons", "notices", "inputs")
        counts = ("position", "decisions", "accepted", "invalid", "skipped", "records", "clusters", "largest_cluster")
        return {name: getattr(self, name) for name in (*outcome, *counts)} | {
            "uncompared": self.uncompared,
            "match_rate": self.match_rate,
            "run": self.context.run,
            "gold": self.gold_counts,
            "pair_gold": self.pair_gold,
            "ec": gold.ec if gold else {},
            "ec_is_lower_bound": self.sampled,
            "ed": gold.ed if gold else {},
            "ec_purity": [
                {"ec": ec, "purity": purity, "clusters": clusters}
                for (ec, purity), clusters in (gold.ec_purity if gold else {}).items()
            ],
            "accuracy": best_figures(self),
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
            "suspects": self.ranked_suspects,
            "causes": self.causes.causes,
            "fields": self.causes.fields,
        }


def all_notices(snapshot: Snapshot, context: VerdictContext, gold_notices: tuple[Notice, ...]) -> tuple[Notice, ...]:
    """Return the notices from reading the inputs, from the snapshot and from the gold, without duplicates."""
    # Which of two notices a reader raises first can depend on where its batches end.
    from_reading = sorted(context.notices, key=lambda notice: list(NoticeCode).index(notice.code))
    return tuple(dict.fromkeys((*from_reading, *snapshot_notices(snapshot), *gold_notices)))


@dataclass(frozen=True)
class SummaryInputs:
    """A copy of the engine's data from which a summary is computed, so that the slow part needs no lock."""

    snapshot: Snapshot
    labelled: LabelledRecords | None
    pair_gold: LabelledPairs | None
    pair_ends: PairGoldClusters | None
    coverage: GoldCoverage
    links: StandingLinks | None

    @classmethod
    def of(cls, view: View, links: bool = True) -> Self:
        """Copy the data from a view.

        Args:
            view: The engine, which must not change during the call.
            links: Whether to copy the links. That takes longest, and only `decision_accuracy` needs them.
        """
        gold = LabelledRecords.of(view), LabelledPairs.of(view), PairGoldClusters.of(view), GoldCoverage.of(view)
        return cls(view.snapshot(), *gold, StandingLinks.of(view) if links else None)

    @cached_property
    def estimate(self) -> Estimate | None:
        """The estimator of accuracy for all records, or None unless the gold lists whole entities."""
        if not self.labelled or not self.snapshot.settings.complete_gold:
            return None
        return estimate(self.labelled, self.snapshot.sizes, self.snapshot.settings.sampling)

    def summary(self, context: VerdictContext = VerdictContext()) -> Summary:
        """Compute the measures and return the summary."""
        estimated = allowing_for_unlisted(self.estimate.intervals(), context) if self.estimate else None
        gold_notices = (*self.coverage.notices(), *(unseen_gold_notices(self.labelled) if self.labelled else ()))
        plain = plain_ratio(self.estimate.sample) if self.estimate else None
        if self.estimate and plain and (notice := disagreement(self.estimate, plain)):
            gold_notices = (*gold_notices, notice)
        return Summary(
            **vars(self.snapshot),
            pair_gold=self.pair_gold,
            observed=observed_accuracy(self.snapshot, self.labelled, self.pair_ends),
            estimated=estimated,
            plain_ratio=plain.intervals() if plain else None,
            decision_accuracy=self.links.accuracy() if self.links else None,
            gold_notices=gold_notices,
            context=context,
        )


def summarise(view: View, context: VerdictContext = VerdictContext()) -> Summary:
    """Return the summary of the engine's current state."""
    return SummaryInputs.of(view).summary(context)
