"""Notices that follow from a monitor as it stands, and so come and go with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.labelled import Cells, Labelled
from er_monitor.core.detector.findings import BEST_MATCH_ONLY, CLUSTER_TABLE, FEW_CANDIDATES
from er_monitor.core.judge import PairJudge
from er_monitor.core.snapshot import Snapshot
from er_monitor.core.view import View
from er_monitor.errors import quoted
from er_monitor.model import Array, PairGold
from er_monitor.notices import Notice

# Unseen gold gets a notice where it lowers a recall by this much.
MATERIAL = 0.02

_UNJUDGED = {
    CLUSTER_TABLE: "a table of clusters has no links",
    BEST_MATCH_ONLY: "this log holds only each record's best match",
    FEW_CANDIDATES: "this log compares each record with few others",
}


def caveats(now: Snapshot) -> Iterator[Notice]:
    """Those that take no work to find."""
    if not now.position:
        yield Notice("no_events", "the log holds no events")
    if now.invalid:
        events = "1 invalid event was" if now.invalid == 1 else f"{now.invalid:,} invalid events were"
        yield Notice("invalid_events", f"{events} skipped, so the clusters may differ from the pipeline's")
    if found := now.over_merging:
        yield Notice(
            "over_merged",
            f"{found.suspects:,} suspect clusters hold {found.share:.0%} of the matched records. That is one fault, in "
            "the threshold or the model, and not so many to mend one by one: `sweep` shows where it sets in",
        )
    if large := now.large_clusters:
        clusters = "1 cluster is" if large.count == 1 else f"{large.count:,} clusters are"
        yield Notice(
            "large_clusters",
            f"{clusters} outsized, with up to {large.largest[0].size:,} records. There is no alert, as "
            f"{_UNJUDGED[large.kind]}, so a large true entity would look the same. To judge them, use `questions`, "
            "--gold, --one-per-entity or --max-size",
        )


def gold_records(view: View) -> Array:
    """Each record that a gold of either kind names."""
    judge = view.judge
    return np.union1d(judge.left, judge.right) if isinstance(judge, PairJudge) else view.gold_records


@dataclass(frozen=True)
class GoldCoverage:
    """How much of the gold the log has mentioned, with a few ids from each side."""

    records: int = 0
    seen: int = 0
    unseen_ids: Sequence[str] = ()
    log_ids: Sequence[str] = ()

    @classmethod
    def of(cls, view: View) -> Self:
        """Ids are taken only where most of the gold is unseen."""
        if not view.judge or not view.position:
            return cls()
        records = gold_records(view)
        unseen = records[view.is_unseen(records)]
        # An alignment names only what it matches, so it is no surprise if it lacks most of its reference.
        expected = 1 if isinstance(view.gold, PairGold) and view.gold.exhaustive else len(records) / 2
        sides = (unseen, view.live_records()) if len(records) - len(unseen) < expected else (unseen[:0], unseen[:0])
        in_gold, in_log = (list(map(view.name, side[:100].tolist())) for side in sides)
        return cls(len(records), len(records) - len(unseen), in_gold, in_log)

    def notices(self) -> Iterator[Notice]:
        """Gold that the log hardly mentions usually spells its ids another way."""
        if not self.unseen_ids:
            return
        in_gold, in_log = (", ".join(map(quoted, ids[:3])) or "none" for ids in (self.unseen_ids, self.log_ids))
        yield Notice(
            "gold_unseen",
            f"only {self.seen:,} of the {self.records:,} gold records appear in the log. "
            f"Unseen ids in the gold: {in_gold}. Ids in the log: {in_log}.{self._remedy()}",
        )

    def _remedy(self) -> str:
        gold_sourced, log_sourced = (all(":" in name for name in ids) for ids in (self.unseen_ids, self.log_ids))
        if gold_sourced == log_sourced or not self.log_ids:
            return ""
        if log_sourced:
            return " The log's ids have sources and the gold's do not: add --gold-columns source=NAME, or --gold-sides"
        return (
            " The gold's ids have sources and the log's do not: "
            "add --columns left_source=NAME,right_source=NAME, or --sides"
        )


def _recalls(cells: Cells, counted: Array) -> tuple[float, float]:
    """Pairwise and B-cubed recall over some cells. NaN where it is undefined."""
    shared, entity = cells.shared[counted].astype(float), cells.entity[counted]
    whole = np.bincount(entity, shared)[entity]
    with np.errstate(invalid="ignore"):
        return (shared @ (shared - 1)) / (shared @ (whole - 1)), (shared @ (shared / whole)) / shared.sum()


def unseen_gold_effect(labelled: Labelled) -> Iterator[Notice]:
    """A gold record that the log lacks counts as missed. That is wrong if it was never in the pipeline's input."""
    cells = labelled.cells
    seen = cells.size > 0
    if seen.all() or not seen.any():
        return
    recalls = zip(("pairwise", "B-cubed"), _recalls(cells, cells.size >= 0), _recalls(cells, seen), strict=True)
    for name, of_all, of_seen in recalls:
        if abs(of_seen - of_all) >= MATERIAL:
            yield Notice(
                "unseen_gold_counts",
                f"{np.count_nonzero(~seen) / len(labelled.index):.0%} of the gold records are not in the log, and "
                f"count as missed: {name} recall is {of_all:.3f} with them, and {of_seen:.3f} on the records present. "
                "If the pipeline has not been given them, add --unseen ignore",
            )
            return
