"""The outcome at every threshold, from one pass down the sorted scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from er_monitor.analysis.overlap import largest
from er_monitor.analysis.summary import summarise
from er_monitor.core.alerts import Ledger
from er_monitor.core.auc import NO_CURVES
from er_monitor.core.black_holes import BlackHoles
from er_monitor.core.compiled.events import Rows
from er_monitor.core.compiled.tables import LABEL
from er_monitor.core.evidence import examine
from er_monitor.core.graph import NEVER
from er_monitor.core.judge import PairJudge
from er_monitor.core.monitor import Monitor
from er_monitor.core.norms import Norms
from er_monitor.core.rules import verdict
from er_monitor.core.snapshot import ratio, with_f1
from er_monitor.errors import InputError
from er_monitor.model import ASSIGNMENT, DECISION, Array, Gold

DEFAULT_THRESHOLDS = 100
MOST_THRESHOLDS = 10_000
LARGEST_EXAMINED = 30
_SHARED = (
    "records",
    "clusters",
    "largest_cluster",
    "ec",
    "ec_is_lower_bound",
    "ed",
    "observed",
    "estimated",
    "pair_gold",
)


def _shortened(score: float) -> float:
    """Four digits, counted after the leading nines of a probability near 1."""
    return round(1 - float(f"{1 - score:.3g}"), 15) if 0.9 < score < 1 else float(f"{score:.4g}")


def _default_thresholds(falling: Array) -> list[float]:
    """Every distinct score if there are few. Else even steps, and as many again where the scores crowd."""
    distinct = np.unique(falling)
    if len(distinct) <= DEFAULT_THRESHOLDS:
        return distinct.tolist()
    steps = np.linspace(0, 1, DEFAULT_THRESHOLDS // 2 + 1)[:-1]
    low, high = (0, 1) if distinct[0] >= 0 and distinct[-1] <= 1 else distinct[[0, -1]]
    even = [float(f"{low * (1 - step) + high * step:.4g}") for step in steps[1:]]
    return [*even, *map(_shortened, distinct[(steps * len(distinct)).astype(int)].tolist()), float(distinct[-1])]


def _black_holes(monitor: Monitor, suspects: Array) -> int:
    graph = monitor.graph
    norms = Norms.of(graph.state.sizes, int(graph.totals["clusters"]))
    rows = graph.state.clusters[suspects]
    settings = monitor.settings
    least = 2 if settings.duplicate_free else min(norms.limit, (settings.max_size or NEVER) + 1)
    suspects = suspects[(rows["records"] >= least) | (rows["entities"] >= settings.max_ec)]
    examined = suspects[largest(graph.state.clusters["records"][suspects], LARGEST_EXAMINED)]
    return sum(bool(verdict(examine(graph, cluster, norms))) for cluster in examined.tolist())


def _closure_f1(entry: dict[str, Any]) -> float | None:
    if entry["estimated"]:
        return entry["estimated"]["pair_f1"]["value"]
    if pairs := entry["pair_gold"]:
        together = pairs["matches_together"] + pairs["non_matches_together"]
        return ratio(2 * pairs["matches_together"], together + pairs["matches"])
    return entry["observed"] and entry["observed"]["pair_f1"]


def sweep(monitor: Monitor, thresholds: Sequence[float] | None = None) -> dict[str, Any]:
    """Take the monitor's clusters apart and link them again by falling score. This uses the monitor up."""
    graph = monitor.graph
    graph.unlink_all()
    monitor.black_holes = BlackHoles(graph, Ledger())
    graph.set_gold(monitor.gold if isinstance(monitor.gold, Gold) else None)
    pairs = graph.state.pairs[: graph.totals["pairs"]]
    standing = np.flatnonzero(pairs["since"])
    assigned = graph.state.records["status"][pairs["right"][standing]] == LABEL
    scores = pairs["score"][standing]
    scores[assigned | np.isnan(scores)] = np.inf  # they hold at every threshold
    order = np.argsort(-scores)
    left, right, scores = pairs["left"][standing[order]], pairs["right"][standing[order]], scores[order]
    kind = np.where(assigned[order], ASSIGNMENT, DECISION).astype(np.uint8)
    if thresholds is None:
        thresholds = _default_thresholds(scores[np.isfinite(scores)])
    if not len(thresholds):
        raise InputError("there is nothing to sweep: the log has no scored decisions")
    if len(thresholds) > MOST_THRESHOLDS or not np.isfinite(thresholds).all():
        raise InputError(f"--at takes up to {MOST_THRESHOLDS:,} finite numbers")

    verdicts = monitor.judge(left, right) * (kind == DECISION) if monitor.judge else np.zeros(len(left))
    true, false = (np.append(0, np.cumsum(np.maximum(sign * verdicts, 0))) for sign in (1, -1))
    rows = Rows(kind, left, right, np.ones(len(left), bool), scores, np.zeros(0))
    graph.totals["look_from"] = graph.totals["max_ec"] = graph.totals["max_size"] = NEVER
    entries: list[dict[str, Any]] = []
    done = 0
    for threshold in sorted(set(map(float, thresholds)), reverse=True):
        accepted = len(scores) - int(np.searchsorted(scores[::-1], threshold))
        for _ in graph.apply(rows, done, accepted):
            pass
        done = accepted
        summary = replace(summarise(monitor), curves=NO_CURVES).to_dict()
        judged = with_f1(ratio(true[done], true[done] + false[done]), ratio(true[done], true[-1]))
        suspects = np.flatnonzero(graph.state.clusters["records"][: graph.rows] > 1)
        entry = {"threshold": threshold, "links": done} | {name: summary[name] for name in _SHARED}
        entry["decision_accuracy"] = monitor.judge and dict(zip(("precision", "recall", "f1"), judged, strict=True))
        entries.append(entry | {"black_holes": _black_holes(monitor, suspects), "closure_f1": _closure_f1(entry)})

    scored = [entry for entry in entries if entry["closure_f1"] is not None]
    basis = (
        "labelled pairs"
        if isinstance(monitor.judge, PairJudge)
        else "estimated"
        if monitor.settings.complete_gold
        else "observed"
    )
    return {
        "thresholds": entries[::-1],
        "recommended": max(scored, key=lambda entry: entry["closure_f1"])["threshold"] if scored else None,
        "recommended_by": basis if scored else None,
        "black_holes_from": next((entry["threshold"] for entry in entries if entry["black_holes"]), None),
    }
