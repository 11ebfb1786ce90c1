"""Immutable snapshots of an engine's figures and alerts."""

from dataclasses import dataclass

import numpy as np

from er_monitor.core.auc import AucSnapshot
from er_monitor.core.compiled.state import PURITY_BINS
from er_monitor.core.detector.alerts import BLACK_HOLE, LOST_MATCHES, SCORE_DRIFT, Alert
from er_monitor.core.detector.match_rate import MatchRate
from er_monitor.core.detector.over_merging import LargeClusters, OverMerging
from er_monitor.core.detector.suspects import Suspect
from er_monitor.core.graph import Graph
from er_monitor.model import Array
from er_monitor.options import MEASURES, Settings

NO_MATCHES_FROM = 100  # records

Histogram = dict[int, int]
Accuracy = dict[str, float | None]


def ratio(part: float, whole: float) -> float | None:
    """Return part / whole, or None if the whole is 0."""
    return float(part / whole) if whole else None


def with_f1(precision: float | None, recall: float | None) -> tuple[float | None, float | None, float | None]:
    """Precision, recall and their harmonic mean."""
    if precision is None or recall is None:
        return precision, recall, None
    return precision, recall, ratio(2 * precision * recall, precision + recall) or 0.0


def histogram(counts: Array) -> Histogram:
    """Convert an array of counts to {index: count}, leaving out zeros."""
    values = np.flatnonzero(counts)
    return dict(zip(values.tolist(), counts[values].tolist(), strict=True))


@dataclass(frozen=True)
class GoldHistograms:
    """The EC and ED histograms, and the accuracy on labelled records, at one position."""

    records: int
    entities: int
    unseen: int
    ec: Histogram
    ed: Histogram
    ec_purity: dict[tuple[int, float], int]
    observed: Accuracy

    @classmethod
    def of(cls, graph: Graph) -> "GoldHistograms":
        """Read the figures from a graph's current overlap with the gold."""
        totals, overlap = graph.totals, graph.state.overlap
        labelled, end = int(totals["labelled"]), int(totals["most_labelled"]) + 1
        composition = overlap.composition[: end * PURITY_BINS]
        true_clustered = (int(overlap.cluster_squares[:end].sum()) - labelled) // 2
        pairwise = (ratio(true_clustered, totals[name]) for name in ("clustered_pairs", "true_pairs"))
        bcubed = (
            ratio(sum(squares / size for size, squares in histogram(by_size[:end]).items()), labelled)
            for by_size in (overlap.cluster_squares, overlap.entity_squares)
        )
        return cls(
            records=int(totals["gold_records"]),
            entities=int(totals["gold_entities"]),
            unseen=int(totals["gold_unseen"]),
            ec=histogram(composition.reshape(-1, PURITY_BINS).sum(axis=1)),
            ed=histogram(overlap.distribution[:end]),
            ec_purity={
                (cell // PURITY_BINS, (cell % PURITY_BINS + 1) / PURITY_BINS): clusters
                for cell, clusters in histogram(composition).items()
            },
            observed=dict(zip(MEASURES, (*with_f1(*pairwise), *with_f1(*bcubed)), strict=True)),
        )


@dataclass(frozen=True)
class Snapshot:
    """An engine's counts, histograms and alerts at one position. Taking one does not scan the records."""

    settings: Settings
    position: int
    time: float | None  # the latest that an event gave
    decisions: int
    accepted: int
    unscored: int  # decisions with neither a score nor a `match`
    invalid: int
    skipped: int
    records: int
    clusters: int
    sizes: Histogram
    gold: GoldHistograms | None
    gold_unmet: bool  # whether there is gold, of entities or of pairs, and no event has named any of its records
    curves: AucSnapshot
    match_rate: MatchRate
    alerts: tuple[Alert, ...]
    unlisted_suspects: int  # clusters to which a rule applies, but which have no alert for want of room
    over_merging: OverMerging | None
    large_clusters: LargeClusters | None
    kept_apart_unseen: bool  # whether there are pairs to keep apart, and no event has named any of their records
    suspects: tuple[Suspect, ...]  # the likeliest black holes, in the order that their links give
    unjudged_rules: tuple[str, ...]  # those that the latest batch, which is sorted by rule, has not come to

    @property
    def lost_matches(self) -> list[Alert]:
        """The open alert on lost matches, if there is one."""
        return [alert for alert in self.alerts if alert.kind == LOST_MATCHES and alert.firing]

    @property
    def no_matches(self) -> bool:
        """Whether the log has enough records to expect a merge, and has never had one."""
        return self.clusters == self.records >= NO_MATCHES_FROM and not self.match_rate.overall

    @property
    def storm(self) -> bool:
        """Whether so many clusters are suspect that some have no alert."""
        return self.unlisted_suspects > 0

    @property
    def largest_cluster(self) -> int:
        """The size of the largest cluster, or 0 if there is none."""
        return max(self.sizes, default=0)

    @property
    def sampled(self) -> bool:
        """Whether some records have no label, so that EC is a lower bound."""
        return self.gold is not None and self.gold.records - self.gold.unseen < self.records

    @property
    def black_holes(self) -> list[Alert]:
        """The open, unacknowledged black-hole alerts, largest first."""
        firing = (alert for alert in self.alerts if alert.kind == BLACK_HOLE and alert.firing)
        return sorted(firing, key=lambda alert: -alert.size)

    @property
    def drifting(self) -> bool:
        """Whether a score-drift alert is open and unacknowledged."""
        return any(alert.firing for alert in self.alerts if alert.kind == SCORE_DRIFT)
