"""Apply the black-hole rules to every cluster's sums, and collect a bounded list of the flagged clusters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from er_monitor.analysis.overview.cluster_lists import ListedCluster
from er_monitor.core.black_holes_from_counts import CLEAR, MARGINAL, SUMS, SUSPECT, UNJUDGED, AggregateRules
from er_monitor.core.detector.alerts import BLACK_HOLE, Alert
from er_monitor.core.detector.over_merging import LARGE_LISTED, LargeCluster, LargeClusters, OverMerging
from er_monitor.core.detector.storm_limit import PER_SIZE_CLASS
from er_monitor.core.snapshot import Histogram
from er_monitor.errors import NotFound, quoted
from er_monitor.offline.spark.clustering import Clustering
from er_monitor.offline.spark.job import Batches, SparkJob
from er_monitor.options import Settings

_ACKNOWLEDGED = "acknowledged"
_OF_HISTORY = ("opened_at", "opened_size", "doublings")


class EndOfLogAlert(Alert):
    """A black-hole alert found at the end of a log. The fields that need its history are null in JSON."""

    def json_fields(self) -> dict[str, object]:
        return super().json_fields() | dict.fromkeys(_OF_HISTORY)


def _flag_clusters(bench: AggregateRules, batches: Batches) -> Batches:
    for batch in batches:
        findings = bench.classify({name: batch[name].to_numpy() for name in SUMS})
        yield batch.append_column("finding", pa.array(findings)).filter(pa.array(findings != CLEAR))


@dataclass(frozen=True)
class DetectorResults:
    """The detector's results for all clusters."""

    bench: AggregateRules
    sizes: Histogram
    holes: dict[str, tuple[Alert, Row]]  # by cluster, largest first, each with its sums
    unlisted: int  # suspected clusters that are not in `holes`
    marginal: int  # clusters just under a rule's limit
    over_merging: OverMerging | None
    large: LargeClusters | None

    @classmethod
    def of(cls, job: SparkJob, sums: DataFrame, settings: Settings, acknowledged: dict[str, str]) -> "DetectorResults":
        """Compute the reference statistics in one pass, and apply the rules in a second.

        Args:
            job: The Spark job.
            sums: The result of `cluster_sums`.
            settings: The detector's settings.
            acknowledged: The cluster of each record that --acknowledge names.

        Raises:
            NotFound: An acknowledged cluster has no alert.
        """
        shapes = sums.groupBy("records", "link_ends").count().toArrow()
        records, link_ends, clusters = (column.to_numpy() for column in shapes.columns)
        bench = AggregateRules.of(settings, records, link_ends, clusters)
        sizes = Counter[int]()
        for size, count in sorted(zip(records.tolist(), clusters.tolist(), strict=True)):
            sizes[size] += count

        schema = sums.withColumn("finding", F.lit("")).schema
        flagged = sums.where("records > 1").mapInArrow(partial(_flag_clusters, bench), schema)
        excused = F.col("cluster").isin([*acknowledged.values()]) & (F.col("finding") != UNJUDGED)
        flagged = job.cache(flagged.withColumn("finding", F.when(excused, _ACKNOWLEDGED).otherwise(F.col("finding"))))
        sum_of = (F.count("*").alias("clusters"), F.sum("records").alias("records"), F.sum("assigned").alias("held"))
        group = F.max(F.col("records") / F.col("groups")).alias("group")
        totals = {row.finding: row for row in flagged.groupBy("finding").agg(*sum_of, group).collect()}
        listed = _largest(flagged) if totals.keys() - {MARGINAL} else []

        alerting = (row for row in listed if row.finding != UNJUDGED)
        holes = {row.cluster: (_alert(bench, row, rank), row) for rank, row in enumerate(alerting, 1)}
        for record, cluster in acknowledged.items():
            if cluster not in holes:
                raise NotFound(f"the cluster of {quoted(record)} has no open alert to acknowledge")
        unlisted, over_merging, large = 0, None, None
        if total := totals.get(SUSPECT):
            unlisted = total.clusters - sum(row.finding == SUSPECT for row in listed)
            over_merging = OverMerging.of(total.clusters, total.records, int(records @ clusters) - sizes[1])
        if total := totals.get(UNJUDGED):
            named = [LargeCluster(row.hub, row.records) for row in listed if row.finding == UNJUDGED][:LARGE_LISTED]
            kind = bench.why_unjudged(total.held, total.records, total.group)
            large = LargeClusters(kind, total.clusters, tuple(named))
        marginal = totals[MARGINAL].clusters if MARGINAL in totals else 0
        return cls(bench, dict(sizes), holes, unlisted, marginal, over_merging, large)

    def worst(self, sums: DataFrame, count: int = 5) -> list[ListedCluster]:
        """Return the clusters with the highest EC, then the largest that the gold does not show to be one entity."""
        by_size = F.desc("records"), F.asc("hub")
        mixed = sums.where("entities > 1").orderBy(F.desc("entities"), *by_size).take(count)
        large = sums.where("records > 1 and (labelled < records or entities > 1)").orderBy(*by_size).take(count)
        return [self._described(row) for row in dict.fromkeys(mixed + large)]

    def _described(self, row: Row) -> ListedCluster:
        alert = self.holes[row.cluster][0] if row.cluster in self.holes else None
        named = (alert.id, alert.reasons) if alert else (None, ())
        return ListedCluster(row.hub, row.records, row.labelled, row.entities or None, *named)


def _largest(flagged: DataFrame) -> list[Row]:
    """Collect the largest flagged clusters, at most `PER_SIZE_CLASS` for each power of two of size."""
    size_class = Window.partitionBy("finding", F.length(F.bin("records"))).orderBy(F.desc("records"), "hub")
    ranked = flagged.where(F.col("finding") != MARGINAL).withColumn("rank", F.row_number().over(size_class))
    return sorted(ranked.where(F.col("rank") <= PER_SIZE_CLASS).collect(), key=lambda row: (-row.records, row.hub))


def _alert(bench: AggregateRules, row: Row, rank: int) -> Alert:
    status, reasons = bench.status_and_reasons(row.asDict(), row.hub, row.hub_links, row.source)
    seen = row.records if row.finding == _ACKNOWLEDGED else None
    about = {"record": row.hub, "member": row.hub, "status": status, "size": row.records, "acknowledged_size": seen}
    return EndOfLogAlert(f"bh-{rank}", BLACK_HOLE, 0, reasons, **about)


def clusters_of(clustering: Clustering, records: Sequence[str]) -> dict[str, str]:
    """Map a few records to their clusters. Raises `NotFound` for one that was never seen or was deleted."""
    records = [str(record).strip() for record in records]
    rows = clustering.records.where(F.col("live") & F.col("record").isin(records)).collect() if records else []
    clusters = {row.record: row.cluster for row in rows}
    for record in sorted({*records} - clusters.keys()):
        raise NotFound(f"no record {quoted(record)} is in the clusters: it was never seen, or it was deleted")
    return clusters
