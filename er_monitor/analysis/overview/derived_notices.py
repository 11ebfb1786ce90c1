"""Notices derived from the current state, which disappear when their cause does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.analysis.measures.gold_overlap import LabelledRecords, OverlapCells
from er_monitor.core.detector.over_merging import BEST_MATCH_ONLY, CLUSTER_TABLE, FEW_CANDIDATES, LARGE_GROUPS
from er_monitor.core.gold_judge import PairJudge
from er_monitor.core.snapshot import Snapshot
from er_monitor.core.view import View
from er_monitor.errors import quoted
from er_monitor.model import Array, PairGold
from er_monitor.notices import Notice, NoticeCode

# Gold records that are missing from the log get a notice if they change a recall by at least this much.
MATERIAL_RECALL_GAP = 0.02

_WHY_NOT_JUDGED = {
    CLUSTER_TABLE: "a table of clusters has no links",
    BEST_MATCH_ONLY: "this log holds only each record's best match",
    FEW_CANDIDATES: "this log compares each record with few others",
    LARGE_GROUPS: "this run has many large clusters, made of large groups that were all compared with each other",
}


def snapshot_notices(snapshot: Snapshot) -> Iterator[Notice]:
    """Yield the notices that can be read off a snapshot, with no pass over the records or the gold."""
    if not snapshot.position:
        yield Notice(NoticeCode.NO_EVENTS, "the log holds no events")
    if snapshot.invalid:
        events = "1 invalid event was" if snapshot.invalid == 1 else f"{snapshot.invalid:,} invalid events were"
        yield Notice(NoticeCode.INVALID_EVENTS, f"{events} skipped, so the clusters may differ from the pipeline's")
    if snapshot.no_matches:
        yield Notice(
            NoticeCode.NO_MATCHES,
            f"none of the {snapshot.records:,} records has matched another. Unless the data has no duplicates, check "
            "that the matcher works, and that --threshold and the columns of scores and matches are right",
        )
    if snapshot.unjudged_rules and not snapshot.lost_matches:
        yield Notice(
            NoticeCode.RULES_UNJUDGED,
            "matches may be lost with no alert yet: the latest batch is sorted by rule, and so far has no rows of "
            f"these rules: {', '.join(map(quoted, snapshot.unjudged_rules))}. If that batch is complete, they have "
            "stopped. They are judged when the next batch begins",
        )
    if over_merging := snapshot.over_merging:
        yield Notice(
            NoticeCode.OVER_MERGED,
            f"the whole run is over-merged: suspect clusters hold {over_merging.share:.0%} of the matched records. "
            "That points to one fault, in the threshold or the model, so do not repair them one by one. "
            "`er-monitor sweep` shows the threshold at which the over-merging begins",
        )
    if snapshot.position and snapshot.kept_apart_unseen:
        yield Notice(
            NoticeCode.KEEP_APART_UNSEEN,
            "--keep-apart has checked nothing yet, as the log names none of its records. Are the ids spelled alike?",
        )
    if large := snapshot.large_clusters:
        clusters = "1 cluster is" if large.count == 1 else f"{large.count:,} clusters are"
        yield Notice(
            NoticeCode.LARGE_CLUSTERS,
            f"black holes may be going unnoticed: {clusters} unusually large, with up to {large.largest[0].size:,} "
            f"records. There is no alert, as {_WHY_NOT_JUDGED[large.kind]}, so a large true entity would look the "
            "same. To judge them, use `er-monitor questions --about suspects`, --gold, --one-per-entity or --max-size",
        )


def gold_records(view: View) -> Array:
    """Return the number of every record that the gold names, whether it is a gold of entities or of pairs."""
    judge = view.judge
    return np.union1d(judge.left, judge.right) if isinstance(judge, PairJudge) else view.gold_records


@dataclass(frozen=True)
class GoldCoverage:
    """How many of the gold's records appear in the log.

    Attributes:
        records: The number of records in the gold.
        seen: How many of them the log has mentioned.
        unseen_ids: Example ids of the others. Empty unless suspiciously few were seen.
        log_ids: Example ids from the log, to compare with `unseen_ids`.
    """

    records: int = 0
    seen: int = 0
    unseen_ids: Sequence[str] = ()
    log_ids: Sequence[str] = ()

    @classmethod
    def of(cls, view: View) -> Self:
        """Measure the coverage of the view's gold."""
        if not view.judge or not view.position or view.gold_is_answers:
            return cls()
        records = gold_records(view)
        unseen = records[view.is_unseen(records)]
        # An ontology alignment lists only the records that it matches, so most of its reference may be absent.
        expected = 1 if isinstance(view.gold, PairGold) and view.gold.exhaustive else len(records) / 2
        seen = len(records) - len(unseen)
        if seen >= expected:
            return cls(len(records), seen)
        in_gold, in_log = (list(map(view.name, side[:100].tolist())) for side in (unseen, view.live_records()))
        return cls(len(records), seen, in_gold, in_log)

    def notices(self) -> Iterator[Notice]:
        """Yield a notice if few gold records were seen, which usually means that the ids are spelled differently."""
        if not self.unseen_ids:
            return
        in_gold, in_log = (", ".join(map(quoted, ids[:3])) or "none" for ids in (self.unseen_ids, self.log_ids))
        yield Notice(
            NoticeCode.GOLD_UNSEEN,
            f"accuracy may be wrong, as only {self.seen:,} of the {self.records:,} gold records appear in the log. "
            "Check that both spell ids alike. "
            f"Unseen ids in the gold: {in_gold}. Ids in the log: {in_log}.{self._suggest_source_options()}",
        )

    def _suggest_source_options(self) -> str:
        gold_sourced, log_sourced = (all(":" in name for name in ids) for ids in (self.unseen_ids, self.log_ids))
        if gold_sourced == log_sourced or not self.log_ids:
            return ""
        if log_sourced:
            return " The log's ids have sources and the gold's do not: add --gold-columns source=NAME, or --gold-sides"
        return (
            " The gold's ids have sources and the log's do not: "
            "add --columns left_source=NAME,right_source=NAME, or --sides"
        )


def _pairwise_and_bcubed_recall(cells: OverlapCells, counted: Array) -> tuple[float, float]:
    """Return both recalls over the cells that the boolean mask `counted` selects. NaN if undefined."""
    shared, entity = cells.shared[counted].astype(float), cells.entity[counted]
    whole = np.bincount(entity, shared)[entity]
    with np.errstate(invalid="ignore"):
        return (shared @ (shared - 1)) / (shared @ (whole - 1)), (shared @ (shared / whole)) / shared.sum()


def unseen_gold_notices(labelled: LabelledRecords) -> Iterator[Notice]:
    """Yield a notice if gold records that are missing from the log lower recall materially.

    Such records count as missed matches, which is wrong if the pipeline was never given them.
    """
    cells = labelled.cells
    seen = cells.size > 0
    if seen.all() or not seen.any():
        return
    recalls = zip(
        ("pairwise", "B-cubed"),
        _pairwise_and_bcubed_recall(cells, cells.size >= 0),
        _pairwise_and_bcubed_recall(cells, seen),
        strict=True,
    )
    for name, of_all, of_seen in recalls:
        if abs(of_seen - of_all) >= MATERIAL_RECALL_GAP:
            yield Notice(
                NoticeCode.UNSEEN_GOLD_COUNTS,
                f"recall may be misleading, as {np.count_nonzero(~seen) / len(labelled.index):.0%} of the gold records "
                f"are not in the log, and count as missed: {name} recall is {of_all:.3f} with them, and {of_seen:.3f} "
                "on the records present. If the pipeline has not been given them, add --unseen ignore",
            )
            return
