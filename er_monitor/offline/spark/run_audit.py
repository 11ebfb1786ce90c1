"""Run the steps of an audit on Spark in order, and build its summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.analysis.measures.decision_accuracy import DecisionAccuracy
from er_monitor.analysis.overview.accuracy_limits import check_limits
from er_monitor.analysis.overview.derived_notices import GoldCoverage
from er_monitor.analysis.overview.status import Overview
from er_monitor.analysis.overview.summary import Summary, SummaryInputs
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.core.detector.match_rate import MatchRate
from er_monitor.core.engine import Engine
from er_monitor.core.snapshot import Snapshot, ratio
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import ASSIGNMENT, DECISION, DELETE, Gold, PairGold
from er_monitor.notices import NoticeCode, Notices
from er_monitor.offline.spark.black_holes import DetectorResults, clusters_of
from er_monitor.offline.spark.clustering import Clustering, cluster_sums
from er_monitor.offline.spark.decision_accuracy import DecisionTally
from er_monitor.offline.spark.executor_readers import ReadStats
from er_monitor.offline.spark.gold_metrics import DistributedGold, DriverGold, GoldComparison, GoldMetrics
from er_monitor.offline.spark.job import ROWS_SETTING, SparkJob
from er_monitor.offline.spark.read_events import read_log
from er_monitor.offline.spark.read_gold import large_gold, small_gold
from er_monitor.offline.spark.standing_decisions import StandingDecisions
from er_monitor.offline.spark.suspects import ranked_suspects
from er_monitor.options import Options, Settings


@dataclass(frozen=True)
class SparkAudit:
    """The result of an audit on Spark. Its frames stay cached on the executors' disks for as long as it exists."""

    job: SparkJob
    sources: Sequence[Any]
    options: Options
    notices: Notices
    stats: ReadStats
    standing: StandingDecisions
    clustering: Clustering
    truth: GoldComparison | None
    sums: DataFrame  # see `cluster_sums`
    detected: DetectorResults
    measured: GoldMetrics
    summary: Summary

    def json_fields(self) -> Mapping[str, object]:
        return self.summary.json_fields()

    @cached_property
    def overview(self) -> Overview:
        """The summary with the worst clusters and, if the gold fits on the driver, the most fragmented entities."""
        labelled = self.measured.capture.labelled
        return Overview(
            self.summary, [], self.detected.worst(self.sums), labelled.most_fragmented() if labelled else []
        )

    def cluster_table(self) -> DataFrame:
        """Return a frame of each `record`, its `cluster` (named by its best-linked record) and the cluster's `size`."""
        members = self.clustering.records.where("live").join(self.sums.select("cluster", "hub", "records"), "cluster")
        return members.select("record", F.col("hub").alias("cluster"), F.col("records").alias("size"))


def run_audit(job: SparkJob, sources: Sequence[Any], options: Options) -> SparkAudit:
    """Read the inputs, find the clusters, apply the detector's rules, and measure the clusters against the gold.

    Raises:
        InputError: An input cannot be read, or the result depends on an order that the log does not give.
    """
    notices = Notices()
    settings = options.settings()
    gold = _read_gold(job, options, notices)
    events, stats = read_log(job, sources, options, notices)
    standing = StandingDecisions.of(job, events, stats)
    clustering = Clustering.of(job, standing)

    truth: GoldComparison | None = None
    if isinstance(gold, DataFrame):
        truth = DistributedGold(job, gold, clustering, settings)
    elif gold is not None:
        truth = DriverGold(job, gold, clustering, settings)
    sums = cluster_sums(job, clustering, truth.cells if truth else None, settings.duplicate_free)
    detected = DetectorResults.of(job, sums, settings, clusters_of(clustering, options.acknowledge))
    correctness = truth.judge_decisions(events, standing.pairs) if truth else DecisionTally()
    now = replace(_snapshot(settings, stats, detected, correctness), suspects=ranked_suspects(sums, detected))
    # The clusters show how many merges there were only if none was undone. An unordered log cannot undo any.
    keeps_links = not stats["ordered"] or standing.links == stats["accepted"] + stats[ASSIGNMENT]
    if keeps_links and not stats[DELETE]:
        now = replace(now, match_rate=MatchRate(ratio(now.records - now.clusters, now.records)))
    measured = GoldMetrics(SummaryInputs(now, None, None, None, GoldCoverage(), None), 0)
    if truth:
        measured = truth.measure(now, sums)

    _notice_limits(notices, detected)
    if isinstance(truth, DistributedGold) and settings.complete_gold:
        notices.add(
            NoticeCode.NO_ESTIMATES,
            f"`estimated` is null: the gold has over {job.rows:,} rows. Sample it, or raise {ROWS_SETTING}",
        )
    summary = measured.capture.summary(VerdictContext.of(notices))
    accuracy = None
    if truth and (stats[DECISION] or not standing.links):
        accuracy = DecisionAccuracy.of(correctness.true_links, correctness.false_links, measured.true_pairs)
    summary = replace(summary, observed=measured.observed or summary.observed, decision_accuracy=accuracy)
    summary = check_limits(summary).summary
    for notice in summary.notices:
        notices.add(notice.code, notice.message)
    return SparkAudit(
        job, sources, options, notices, stats, standing, clustering, truth, sums, detected, measured, summary
    )


def _read_gold(job: SparkJob, options: Options, notices: Notices) -> Gold | PairGold | DataFrame | None:
    """Read the gold onto the driver if it is small enough, and otherwise into a frame."""
    if options.gold is None:
        return None
    reading = ReadContext.of_gold(options, notices)
    gold = small_gold(job, options.gold, reading)
    return large_gold(job, options.gold, reading, options.sampling) if gold is None else gold


def _snapshot(settings: Settings, stats: ReadStats, detected: DetectorResults, correctness: DecisionTally) -> Snapshot:
    """Return the snapshot that an engine would publish at the end of the log, without its gold measures."""
    return replace(
        Engine(settings).snapshot(),
        position=stats.events,
        decisions=stats[DECISION],
        **{name: stats[name] for name in ("accepted", "unscored", "invalid", "skipped")},  # type: ignore[arg-type]
        records=sum(size * clusters for size, clusters in detected.sizes.items()),
        clusters=sum(detected.sizes.values()),
        sizes=detected.sizes,
        curves=correctness.curves(settings.window),
        alerts=tuple(alert for alert, _ in detected.holes.values()),
        unlisted_suspects=detected.unlisted,
        over_merging=detected.over_merging,
        large_clusters=detected.large,
    )


def _notice_limits(notices: Notices, detected: DetectorResults) -> None:
    """Add the notices of what cannot be known without replaying the events in order."""
    notices.add(
        NoticeCode.NO_HISTORY,
        "lost matches, score drift, resolved alerts and the causes among the records' fields were not looked for, as "
        "Spark judges only the clusters as they stand at the end. The time at which an alert opened, the rolling AUC "
        "and the recent match rate are null",
    )
    if marginal := detected.marginal:
        notices.add(
            NoticeCode.MARGINAL_CLUSTERS,
            f"{marginal:,} more {'cluster is' if marginal == 1 else 'clusters are'} just under a rule's limit. "
            "A replay on one machine keeps an alert open on such a cluster if it was once over that limit",
        )
