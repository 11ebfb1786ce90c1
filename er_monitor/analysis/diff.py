"""Compare two runs by who is with whom. Cluster labels play no part."""

from typing import Any

import numpy as np
import pyarrow as pa

from er_monitor.analysis.estimates import TAIL
from er_monitor.analysis.overlap import Labelled, largest
from er_monitor.analysis.repairs import components
from er_monitor.analysis.summary import Capture, describe
from er_monitor.core.compiled.tables import LIVE
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import MEASURES
from er_monitor.model import Array

LISTED = 10

# A black hole is the same one in both runs if this share of its records was together in one before.
SAME_BLACK_HOLE = 0.5


class _Shared:
    """The records that both runs hold, and the pieces in which their clusters intersect."""

    def __init__(self, before: Monitor, after: Monitor) -> None:
        self.runs = before, after
        old = before.graph.live_records()
        names = before.graph.ids.names()
        found = [
            after.graph.ids.find(names.take(old[at : at + 2**20]).cast(pa.string())) for at in range(0, len(old), 2**20)
        ]
        new = np.concatenate(found or [old])
        both = np.flatnonzero((new >= 0) & (new < after.graph.rows))
        both = both[after.graph.state.records["status"][new[both]] == LIVE]
        self.count = len(both)
        clusters = [run.graph.state.records["cluster"][records[both]] for run, records in ((before, old), (after, new))]
        keys = clusters[0].astype(np.int64) << 32 | clusters[1]
        _, first, self.piece_size = np.unique(keys, return_index=True, return_counts=True)
        self.piece_record = old[both][first]
        self.piece_cluster = clusters[0][first], clusters[1][first]

    def changes(self) -> dict[str, Any]:
        """Group the clusters that exchanged records, and name each group by its shape."""
        old, new = (np.unique(side, return_inverse=True)[1] for side in self.piece_cluster)
        olds, news = old.max(initial=-1) + 1, new.max(initial=-1) + 1
        group = components(olds + news, old, new + olds)
        before, after = (np.bincount(side, minlength=olds) for side in (group[:olds], group[olds:]))
        records = np.bincount(group[old], self.piece_size, olds).astype(np.int64)
        shapes = {
            "merged": (before > 1) & (after == 1),
            "split": (before == 1) & (after > 1),
            "regrouped": (before > 1) & (after > 1),
        }
        result: dict[str, Any] = {"unchanged": int(((before == 1) & (after == 1)).sum())}
        for shape, groups in shapes.items():
            listed = [at for at in largest(records * groups, LISTED) if groups[at]]
            result[shape] = {
                "count": int(groups.sum()),
                "records": int(records[groups].sum()),
                "largest": [self._example(np.flatnonzero(group[old] == at)) for at in listed],
            }
        return result

    def _example(self, pieces: Array) -> dict[str, Any]:
        sizes, example = self.piece_size[pieces], dict[str, Any]()
        for run, side in zip(("before", "after"), self.piece_cluster, strict=True):
            parts = np.bincount(np.unique(side[pieces], return_inverse=True)[1], sizes).astype(int)
            example |= {
                f"clusters_{run}": len(parts),
                f"sizes_{run}": sorted(parts.tolist(), reverse=True)[:LISTED],
            }
        names = [self.runs[0].graph.ids.name(self.piece_record[pieces[at]]) for at in largest(sizes, 5)]
        return {"records": int(sizes.sum())} | example | {"examples": names}

    def black_holes_only_in(self, side: int) -> list[dict[str, Any]]:
        run, other = self.runs[side], self.runs[1 - side]
        alerted = list(other.black_holes.open_clusters().values())
        inherited = np.flatnonzero(np.isin(self.piece_cluster[1 - side], alerted))
        found = []
        for cluster in run.black_holes.open_clusters().values():
            pieces = inherited[self.piece_cluster[side][inherited] == cluster]
            kept = self.piece_size[pieces].max(initial=0)
            # One that has more than doubled is new; one is mended only when no part of it is left.
            if kept < SAME_BLACK_HOLE * run.graph.size_of(cluster) if side else not kept:
                found.append(describe(run, cluster) | {"reasons": list(run.black_holes.refreshed(cluster).reasons)})
        return found


def _shift(before: dict[str, int], after: dict[str, int]) -> dict[str, int]:
    changes = {value: after.get(value, 0) - before.get(value, 0) for value in sorted({*before, *after}, key=int)}
    return {value: change for value, change in changes.items() if change}


def _shattered(before: Labelled | None, after: Labelled | None) -> list[dict[str, Any]]:
    if not before or not after or before.gold is not after.gold:
        return []
    rise = after.ed - before.ed
    return [after.fragments(at) | {"ed_before": int(before.ed[at])} for at in largest(rise, LISTED) if rise[at] > 0]


def accuracy_change(before: Capture, after: Capture) -> dict[str, Any] | None:
    """Both runs are resampled with the same weights, so that what they share cancels out."""
    if not before.snapshot.gold or not after.snapshot.gold:
        return None
    old, new = before.estimate, after.estimate
    if old and new:
        values = old.values, new.values
        bounds = np.quantile((new.draws - old.draws).reshape(-1, 6), [TAIL, 1 - TAIL], axis=0)
    else:
        views = before.snapshot.gold, after.snapshot.gold
        values = tuple(np.array(list(view.observed.values()), float) for view in views)  # type: ignore[assignment]
        whole = not before.snapshot.sampled and not after.snapshot.sampled
        bounds = np.tile(values[1] - values[0] if whole else np.full(6, np.nan), (2, 1))
    change = values[1] - values[0]
    rows = np.column_stack([*values, change, np.minimum(bounds[0], change), np.maximum(bounds[1], change)])
    names = ("before", "after", "change", "low", "high")
    return {
        measure: {name: None if np.isnan(x) else x for name, x in zip(names, row, strict=True)}
        | {"significant_loss": row[4] < -1e-12}
        for measure, row in zip(MEASURES, rows.tolist(), strict=True)
    }


def diff(before: Monitor, after: Monitor) -> dict[str, Any]:
    shared, captures = _Shared(before, after), (Capture.of(before), Capture.of(after))
    old, new = (capture.summary().to_dict() for capture in captures)
    changes, accuracy = shared.changes(), accuracy_change(*captures)
    records = {
        "shared": shared.count,
        "removed": old["records"] - shared.count,
        "added": new["records"] - shared.count,
    }
    appeared = shared.black_holes_only_in(1)
    loss = bool(accuracy) and any((accuracy or {})[measure]["significant_loss"] for measure in ("pair_f1", "bcubed_f1"))
    return {
        "changed": bool(records["removed"] or records["added"] or changes["unchanged"] < len(shared.piece_size)),
        "worse": loss or bool(appeared),
        "significant_loss": loss,
        "records": records,
        **changes,
        "new_black_holes": appeared,
        "mended_black_holes": shared.black_holes_only_in(0),
        "ec_shift": _shift(old["ec"], new["ec"]),
        "ed_shift": _shift(old["ed"], new["ed"]),
        "shattered_entities": _shattered(captures[0].labelled, captures[1].labelled),
        "accuracy": accuracy,
        "before": old,
        "after": new,
    }
