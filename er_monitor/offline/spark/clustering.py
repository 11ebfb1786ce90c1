"""Assign every record to its cluster, and sum the evidence on each cluster, without collecting a cluster's members."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.core.black_holes_from_counts import SUMS, TERMS, member_terms
from er_monitor.core.constraints import free_sources
from er_monitor.offline.spark.connected_components import distributed_components
from er_monitor.offline.spark.job import Batches, SparkJob
from er_monitor.offline.spark.standing_decisions import SIDES, StandingDecisions


@dataclass(frozen=True)
class Clustering:
    """The clusters at the end of a log."""

    nodes: DataFrame  # node, cluster: the records that have a link, and the labels
    records: DataFrame  # record, cluster, live, links, rejections, assigned: all that were seen

    @classmethod
    def of(cls, job: SparkJob, standing: StandingDecisions) -> "Clustering":
        """Cluster the standing links. A record with no link is a cluster named by itself."""
        pairs = standing.pairs
        nodes = job.cache(distributed_components(job, pairs.where("linked").select(*SIDES), standing.links))
        rejected = pairs_within_clusters(pairs.where("not linked"), nodes)

        def ends(pairs: DataFrame, rejections: int) -> DataFrame:
            records = F.when(F.col("assigned"), F.array("left")).otherwise(F.array(*SIDES))
            counts = F.col("linked").cast("long").alias("links"), F.lit(rejections).alias("rejections"), "assigned"
            return pairs.select(F.explode(records).alias("record"), F.lit(True).alias("live"), *counts)

        mentions = ends(pairs, 0).union(ends(rejected, 1)).unionByName(standing.others, allowMissingColumns=True)
        sums = (F.sum(F.col(name).cast("long")).alias(name) for name in ("links", "rejections", "assigned"))
        records = mentions.groupBy("record").agg(F.max("live").alias("live"), *sums).fillna(0)
        records = records.join(nodes.withColumnRenamed("node", "record"), "record", "left")
        return cls(nodes, job.cache(records.withColumn("cluster", F.coalesce("cluster", "record"))))


def pairs_within_clusters(pairs: DataFrame, nodes: DataFrame) -> DataFrame:
    """Return the pairs whose two ends are in the same cluster of `nodes`, with that `cluster` as a column."""
    left, right = (nodes.select(F.col("node").alias(side), F.col("cluster").alias(f"of_{side}")) for side in SIDES)
    both = pairs.join(left, "left").join(right, "right").where(F.col("of_left") == F.col("of_right"))
    return both.withColumnRenamed("of_left", "cluster").drop("of_right")


def _with_terms(duplicate_free: tuple[str, ...], batches: Batches) -> Batches:
    for batch in batches:
        own = member_terms(*(batch[name].to_numpy() for name in ("links", "rejections", "assigned")))
        source = free_sources(batch["record"], duplicate_free).cast(pa.string())
        yield pa.record_batch({name: batch[name] for name in ("cluster", "record", "links")} | {"source": source} | own)


def cluster_sums(
    job: SparkJob, clustering: Clustering, cells: DataFrame | None, duplicate_free: tuple[str, ...]
) -> DataFrame:
    """Return a frame with one row per `cluster`.

    Its columns are the detector's `SUMS`, the best-linked record `hub` with its `hub_links`, and the first
    duplicate-free `source` that occurs twice. `cells` is the contingency table of `cluster`, `entity` and the number of
    records `shared`, or None without gold.
    """
    schema = "cluster string, record string, links long, source string, " + ", ".join(f"{n} long" for n in TERMS)
    members = clustering.records.where("live").mapInArrow(partial(_with_terms, duplicate_free), schema)
    hub = F.min(F.struct((-F.col("links")).alias("lack"), "record")).alias("hub")
    sums = members.groupBy("cluster").agg(hub, *(F.sum(name).alias(name) for name in TERMS))
    sums = sums.withColumns({"hub_links": -F.col("hub.lack"), "hub": F.col("hub.record")})
    if cells is not None:
        gold = cells.groupBy("cluster").agg(F.sum("shared").alias("labelled"), F.count("*").alias("entities"))
        sums = sums.join(gold, "cluster", "left")
    if duplicate_free:
        holders = members.dropna(subset="source").groupBy("cluster", "source").count().where("count > 1")
        repeats = F.sum(F.col("count") - 1).alias("repeats"), F.min("source").alias("source")
        sums = sums.join(holders.groupBy("cluster").agg(*repeats), "cluster", "left")
    absent = {name: F.lit(0).cast("long") for name in SUMS} | {"source": F.lit("")}
    sums = sums.withColumns({name: value for name, value in absent.items() if name not in sums.columns})
    return job.cache(sums.fillna(0).fillna(""))
