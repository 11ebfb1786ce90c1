"""Connected components, by contracting the graph until one task can finish it.

In a round, every node's links go to one task, which runs union-find on all that it has, and names the root of each
node that it met. A node that several tasks met has several roots, which must then be one cluster: those are the
links of the next round, between roots only. Each root is the member of least rank, and ranks are drawn afresh in each
round. So a chain loses at least half of its nodes, and a component that lies around its root is done at once.

No task holds more than a slice of links, however large a component or a node's neighbourhood is. What a task gives
depends on its rows and not on their order of arrival, so one that is run again agrees with what others have read of it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from er_monitor.analysis.arrays import connected_components
from er_monitor.offline.spark.job import Batches, SparkJob

_ROOTS = "node string, root string, rank long"


def _slices(batches: Batches, most: int) -> Iterator[pa.Table]:
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        while rows >= most:
            table = pa.Table.from_batches(held)
            yield table[:most]
            held, rows = table[most:].to_batches(), rows - most
    if rows:
        yield pa.Table.from_batches(held)


def _contract(most: int, batches: Batches) -> Batches:
    """Run union-find on each slice of `most` links, and yield each node with its root and the root's rank."""
    for links in _slices(batches, most):
        ends = pa.chunked_array(links["left"].chunks + links["right"].chunks).cast(pa.large_string())
        coded = ends.combine_chunks().dictionary_encode()
        names, codes = coded.dictionary, coded.indices.to_numpy()
        rank = np.empty(len(names), np.int64)
        rank[codes] = np.append(links["left_rank"], links["right_rank"])
        by_rank = np.argsort(rank, kind="stable")
        place = np.argsort(by_rank)
        root = by_rank[connected_components(len(names), *place[codes].reshape(2, -1))[place]]
        for some in pa.table({"node": names, "root": root}).to_batches(2**16):
            roots = some["root"].to_numpy()
            named = some["node"].cast(pa.string()), names.take(roots).cast(pa.string()), rank[roots]
            yield pa.record_batch(list(named), ["node", "root", "rank"])


def _roots(job: SparkJob, links: DataFrame, seed: int) -> DataFrame:
    ranks = {f"{side}_rank": F.xxhash64(F.lit(seed), side) for side in ("left", "right")}
    return links.withColumns(ranks).mapInArrow(partial(_contract, 2 * job.rows), _ROOTS)


def distributed_components(job: SparkJob, links: DataFrame, count: int, seed: int = 0) -> DataFrame:
    """Find the connected components of a graph.

    Args:
        job: The Spark job.
        links: The edges, as `left` and `right`.
        count: The number of edges.
        seed: Seeds the ranks of this round.

    Returns:
        A frame of each `node` and its `cluster`, which is named by one of its members.
    """
    if count <= job.rows:
        return _roots(job, links.repartition(1), seed).select("node", F.col("root").alias("cluster"))

    ends = F.array(F.struct("left", "right"), F.struct(F.col("right").alias("left"), F.col("left").alias("right")))
    around = job.repartition(links.select(F.inline(ends)), 2 * count, "left").sortWithinPartitions("left", "right")
    roots = job.repartition(_roots(job, around, seed), 2 * count, "node")
    of_node = Window.partitionBy("node").orderBy("rank", "root")
    first = {"first": F.first("root").over(of_node), "once": F.row_number().over(of_node) == 1}
    roots = job.cache(roots.withColumns(first).drop("rank"))

    rest = roots.where(F.col("root") != F.col("first")).select(
        F.col("first").alias("left"), F.col("root").alias("right")
    )
    assigned = roots.where("once").select("node", "first")
    if not (remaining := rest.count()):
        return assigned.withColumnRenamed("first", "cluster")
    inner = distributed_components(job, rest, remaining, seed + 1).withColumnRenamed("node", "first")
    return assigned.join(inner, "first", "left").select("node", F.coalesce("cluster", "first").alias("cluster"))
