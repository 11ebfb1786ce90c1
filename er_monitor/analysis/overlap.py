"""Copy out of a monitor how its clusters meet the gold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from er_monitor.core.compiled.tables import LIVE, UNSEEN
from er_monitor.core.judge import PairJudge
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import PairGoldView
from er_monitor.model import Array, Gold


class Cells(NamedTuple):
    """One row for each cluster and entity that share labelled records."""

    cluster: Array
    entity: Array
    shared: Array  # n(c,e)
    size: Array  # of the cluster; 0 for a record that the log never mentions
    record: Array  # the index in the gold of one such record


@dataclass(frozen=True)
class Labelled:
    """The labelled records. Copying them is quick, and the rest can be done while the monitor moves on."""

    gold: Gold
    index: Array  # into the gold
    cluster: Array
    size: Array

    @classmethod
    def of(cls, monitor: Monitor) -> "Labelled | None":
        if not isinstance(monitor.gold, Gold):
            return None
        graph = monitor.graph
        status = graph.state.records["status"][graph.gold_records]
        index = np.flatnonzero((status == LIVE) | ((status == UNSEEN) & (monitor.settings.unseen == "singleton")))
        cluster = graph.state.records["cluster"][graph.gold_records[index]]
        return cls(monitor.gold, index, cluster, graph.state.clusters["records"][cluster])

    @cached_property
    def cells(self) -> Cells:
        entity = self.gold.entity[self.index]
        _, first, count = np.unique(self.cluster.astype(np.int64) << 32 | entity, return_index=True, return_counts=True)
        return Cells(self.cluster[first], entity[first], count, self.size[first], self.index[first])

    @cached_property
    def ed(self) -> Array:
        return np.bincount(self.cells.entity, minlength=len(self.gold.names))

    def fragments(self, entity: int) -> dict[str, Any]:
        cells = self.cells
        own = np.flatnonzero(cells.entity == entity)
        own = own[np.lexsort((cells.record[own], -cells.shared[own]))]
        return {
            "entity": self.gold.names[entity].as_py(),
            "ed": len(own),
            "records": int(cells.shared[own].sum()),
            "fragments": [
                {
                    "record": self.gold.records[int(cells.record[cell])].as_py(),
                    "labelled": int(cells.shared[cell]),
                }
                for cell in own[:30]
            ],
        }

    def most_fragmented(self, count: int = 10) -> list[dict[str, Any]]:
        return [self.fragments(entity) for entity in largest(self.ed, count) if self.ed[entity] > 1]


def largest(values: Array, count: int) -> list[int]:
    """Where the largest values are, by falling value and then by rising index."""
    if len(values) <= count:
        candidates = np.arange(len(values))
    else:
        floor = np.partition(values, -count)[-count]
        candidates = np.append(np.flatnonzero(values > floor), np.flatnonzero(values == floor)[:count])
    return candidates[np.argsort(-values[candidates], kind="stable")][:count].tolist()


def pair_gold_view(monitor: Monitor) -> PairGoldView | None:
    judge, graph = monitor.judge, monitor.graph
    if not isinstance(judge, PairJudge):
        return None
    together = np.equal(*(graph.state.records["cluster"][side] for side in (judge.left, judge.right)))
    wrong = np.flatnonzero(together & ~judge.match)
    return PairGoldView(
        matches=int(judge.match.sum()),
        matches_together=int((together & judge.match).sum()),
        non_matches=int((~judge.match).sum()),
        non_matches_together=len(wrong),
        examples=[[graph.ids.name(judge.left[pair]), graph.ids.name(judge.right[pair])] for pair in wrong[:20]],
    )


def gold_warning(monitor: Monitor) -> str | None:
    """Gold that the log hardly mentions usually spells its ids another way."""
    graph, judge = monitor.graph, monitor.judge
    records = np.union1d(judge.left, judge.right) if isinstance(judge, PairJudge) else graph.gold_records
    unseen = records[graph.state.records["status"][records] == UNSEEN]
    if 2 * len(unseen) <= len(records):
        return None
    sides = [graph.ids.names().take(side[:100]) for side in (unseen, graph.live_records())]
    in_gold, in_log = (", ".join(map(repr, side[:3].to_pylist())) or "none" for side in sides)
    warning = (
        f"only {len(records) - len(unseen):,} of the {len(records):,} gold records appear in the log. "
        f"Unseen ids in the gold: {in_gold}. Ids in the log: {in_log}."
    )
    gold_sourced, log_sourced = (pc.all(pc.match_substring(side, ":")).as_py() for side in sides)
    if log_sourced and not gold_sourced:
        return f"{warning} The log's ids have sources and the gold's do not: add --gold-columns source=NAME"
    if gold_sourced and log_sourced is False:
        return (
            f"{warning} The gold's ids have sources and the log's do not: "
            "add --columns left_source=NAME,right_source=NAME"
        )
    return warning
