"""How often a listed repair beats the recommended one, judged by the truth, with full gold and with none.

    python -m benchmarks.repairs

One repair beats another if it resolves the alert whenever that does, cuts fewer true links, and leaves no higher EC.
Each run gives its 25 largest alerts on clusters of at most 700 records and at least 3 true entities.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.real import events_of, truth_of
from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.analysis.explanation.repair_search import find_repairs
from er_monitor.analysis.explanation.repairs import Repair
from er_monitor.core.engine import Engine
from er_monitor.core.view import View
from er_monitor.model import Batch
from er_monitor.options import Settings

RUNS = {
    "historical_50k": (0.5, 0.1),
    "historical_50k_no_tf": (0.9,),
    "dblp_acm": (0.1,),
    "febrl4": (0.7, 0.68),
    "abt_buy": (0.55, 0.4),
    "affiliations": (0.65,),
    "aminer_authors": (0.5,),
}


class TrueOutcome(NamedTuple):
    """What a repair does, by the truth."""

    resolves: bool
    true_links_cut: int
    top_ec: int
    f1: float  # of the pairs of members

    @classmethod
    def of(cls, repair: Repair, entity: np.ndarray) -> "TrueOutcome":
        cluster = repair.cluster
        (part, _), cells = np.unique([repair.parts, entity], axis=1, return_counts=True)
        true, together, both = (sizes @ (sizes - 1) for sizes in (np.bincount(entity), repair.sizes, cells))
        cut = int((repair.cut & (entity[cluster.left] == entity[cluster.right])).sum())
        return cls(bool(repair.resolves), cut, int(np.bincount(part).max()), 2 * both / max(1, true + together))

    def beats(self, other: "TrueOutcome") -> bool:
        no_worse = self.resolves >= other.resolves and self.top_ec <= other.top_ec
        return no_worse and self.true_links_cut < other.true_links_cut


def alerted_clusters(log: str, threshold: float, gold: bool) -> Iterator[tuple[ClusterCopy, np.ndarray]]:
    """Yield each cluster with the true entity of each member."""
    engine, truth = Engine(Settings(threshold, max_ec=3)), truth_of(log)
    if gold:
        engine.apply(truth)
    engine.apply(Batch(events_of(log)))
    entity_of = dict(zip(truth.records.to_pylist(), truth.entity.tolist(), strict=True))
    for alert in engine.snapshot().black_holes[:25]:
        cluster = ClusterCopy.of(View(engine), alert.member)
        entity = np.array([entity_of[name] for name in cluster.names])
        if alert.size <= 700 and len(set(entity)) >= 3:
            yield cluster, entity


def outcomes(cluster: ClusterCopy, entity: np.ndarray) -> list[TrueOutcome]:
    """Return those of the listed repairs, the recommended one first. Empty if none is recommended."""
    repairs, recommended = find_repairs(cluster)
    return [TrueOutcome.of(repair, entity) for repair in repairs] if recommended else []


def show(name: str, found: list[list[TrueOutcome]]) -> None:
    best = [listed[0] for listed in found if listed]
    beaten = sum(any(other.beats(listed[0]) for other in listed) for listed in found if listed)
    resolves, _, ec, f1 = np.mean(best, axis=0)
    print(f"| {name} | {len(found)} | {len(best)} | {beaten} | {resolves:.0%} | {ec:.2f} | {f1:.3f} |", flush=True)


if __name__ == "__main__":
    print("| Labels | Alerts | With a recommendation | Beaten | Resolves | Mean top EC | Mean F1 |")
    for gold in (False, True):
        runs = (alerted_clusters(log, each, gold) for log, thresholds in RUNS.items() for each in thresholds)
        show("full gold" if gold else "none", [outcomes(*cluster) for run in runs for cluster in run])
