"""A snapshot with the figures added that take a walk over the gold."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from er_monitor.analysis.estimates.estimator import Estimate, estimate
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.labelled import Labelled, LabelledPairs
from er_monitor.core.snapshot import Snapshot
from er_monitor.core.view import View
from er_monitor.json_form import to_json


@dataclass(frozen=True)
class Summary(Snapshot):
    """All that is known of a monitor at one position."""

    pair_gold: LabelledPairs | None
    estimated: Mapping[str, Interval] | None

    def to_dict(self) -> dict[str, Any]:
        """The object that `replay --json` prints."""
        return to_json(self)

    def json_fields(self) -> Mapping[str, object]:
        gold = self.gold
        same = ("position", "decisions", "accepted", "invalid", "skipped", "records", "clusters", "largest_cluster")
        return {name: getattr(self, name) for name in same} | {
            "gold": gold and {"records": gold.records, "entities": gold.entities, "unseen": gold.unseen},
            "pair_gold": self.pair_gold,
            "ec": gold.ec if gold else {},
            "ec_is_lower_bound": self.sampled,
            "ed": gold.ed if gold else {},
            "ec_purity": [
                {"ec": ec, "purity": purity, "clusters": clusters}
                for (ec, purity), clusters in (gold.ec_purity if gold else {}).items()
            ],
            "observed": gold and gold.observed,
            "estimated": self.estimated,
            "auc": {"overall": self.curves.overall.auc(), "rolling": self.curves.rolling_auc},
            "alerts": self.alerts,
            "alert_storm": self.storm,
        }


@dataclass(frozen=True)
class Capture:
    """All that a summary needs from the monitor, so that the slow part can run without it."""

    snapshot: Snapshot
    labelled: Labelled | None
    pair_gold: LabelledPairs | None

    @classmethod
    def of(cls, view: View) -> Self:
        """Copy what is needed, quickly."""
        return cls(view.snapshot(), Labelled.of(view), LabelledPairs.of(view))

    @cached_property
    def estimate(self) -> Estimate | None:
        """Accuracy for all records, where the gold is complete."""
        if not self.labelled or not self.snapshot.settings.complete_gold:
            return None
        return estimate(self.labelled, self.snapshot.sizes, self.snapshot.settings.sampling)

    def summary(self) -> Summary:
        """Do the slow part."""
        estimated = self.estimate.intervals() if self.estimate else None
        return Summary(**vars(self.snapshot), pair_gold=self.pair_gold, estimated=estimated)


def summarise(view: View) -> Summary:
    """The summary of a monitor as it stands."""
    return Capture.of(view).summary()
