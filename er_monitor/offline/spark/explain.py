"""Explain the largest black holes by loading a bounded part of each into an engine on the driver."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.analysis.explanation.explain import ClusterAnalysis, Explanation
from er_monitor.core.engine import Engine
from er_monitor.core.view import View
from er_monitor.model import ASSIGNMENT, DECISION, NO_MATCH_GIVEN, Batch, Events, Gold
from er_monitor.offline.report_folder import MAX_EXPLAINED_CLUSTERS, MAX_EXPLAINED_RECORDS
from er_monitor.offline.spark.clustering import pairs_within_clusters
from er_monitor.offline.spark.gold_metrics import GoldComparison
from er_monitor.offline.spark.job import SparkJob
from er_monitor.offline.spark.run_audit import SparkAudit
from er_monitor.offline.spark.standing_decisions import SIDES

# If a cluster is too large for the driver, only records within this many links of its hub are studied.
# Each step is a pass over the cluster's pairs.
MAX_SEARCH_DEPTH = 6


def explanations(log: SparkAudit) -> list[Explanation]:
    """Explain the largest black holes that are firing. Growth and merges are left out, as they need event order."""
    job, detected, truth = log.job, log.detected, log.truth
    holes = [(alert, sums) for alert, sums in detected.holes.values() if alert.firing][:MAX_EXPLAINED_CLUSTERS]
    if not holes:
        return []
    nodes = job.cache(log.clustering.nodes.where(F.col("cluster").isin([sums.cluster for _, sums in holes])))
    pairs = job.cache(pairs_within_clusters(log.standing.pairs, nodes))
    found = []
    for alert, sums in holes:
        own = pairs.where(F.col("cluster") == sums.cluster)
        whole = (sums.link_ends + sums.rejected_ends) // 2 + sums.assigned <= job.rows
        engine = Engine(detected.bench.settings)
        engine.apply(Batch(_as_events((own if whole else _near_hub(job, own, sums)).toArrow())))
        ed = _give_gold(job, engine, sums.hub, truth) if truth and sums.labelled else {}
        copy = ClusterCopy.of(View(engine), sums.hub, MAX_EXPLAINED_RECORDS)
        copy = replace(
            copy,
            size=sums.records,
            complete=whole and copy.complete,
            usual_limit=detected.bench.usual_limit,
            alert=alert,
            suspected=True,
            ec=sums.entities,
            entity_ed=np.array([ed[name] for name in copy.entity_names], np.int64),
        )
        limit = f"Only {copy.records:,} records near this one were studied. Previews describe that part alone."
        explanation = ClusterAnalysis(copy).explanation(drawn=True)
        found.append(replace(explanation, growth=[], merges=[], runaway=None, limit=None if copy.complete else limit))
    return found


def _near_hub(job: SparkJob, pairs: DataFrame, sums: Row) -> DataFrame:
    """Return a bounded part of a cluster: the links of a breadth-first search from its hub, and pairs among them."""
    links = pairs.where("linked")
    links = links.withColumns({"from": F.col("left"), "to": F.col("right")}).union(
        links.withColumns({"from": F.col("right"), "to": F.col("left")})
    )
    reached = {sums.hub}
    tree: list[pa.Table] = []
    most = min(MAX_EXPLAINED_RECORDS, job.rows // 2 + 1)

    def named(column: str) -> DataFrame:
        return F.broadcast(job.frame_of(**{column: pa.array(sorted(reached), pa.string())}))

    while (len(tree) < MAX_SEARCH_DEPTH and len(reached) < most) or not tree:
        onward = links.join(named("from"), "from", "semi").join(named("to"), "to", "anti")
        step = onward.orderBy("to", "from").limit(max(1, most - len(reached))).toArrow()
        reached |= {*step["to"].to_pylist()}
        tree.append(step.select(pairs.columns))
    among = pairs.join(named("left"), "left", "semi").join(named("right"), "right", "semi")
    among = among.orderBy(*SIDES).limit(job.rows // 2).select(pairs.columns)
    return among.union(job.spark.createDataFrame(pa.concat_tables(tree)))


def _as_events(pairs: pa.Table) -> Events:
    pairs = pairs.sort_by([(side, "ascending") for side in SIDES])
    assigned, linked, score = (pairs[name].to_numpy() for name in ("assigned", "linked", "score"))
    kind, match = np.where(assigned, ASSIGNMENT, DECISION), np.where(assigned, NO_MATCH_GIVEN, linked)
    left, right = (pairs[side].combine_chunks() for side in SIDES)
    return Events(kind.astype(np.uint8), left, right, score, match.astype(np.int8))


def _give_gold(job: SparkJob, engine: Engine, hub: str, truth: GoldComparison) -> dict[str, int]:
    """Give the engine the gold labels of the records to be studied, and return the ED of each of their entities."""
    view = View(engine)
    records = view.names(view.members_and_pairs(view.record(hub), MAX_EXPLAINED_RECORDS)[0]).cast(pa.string())
    labels = truth.gold_records.join(F.broadcast(job.frame_of(record=records)), "record").select("record", "entity")
    spread = truth.cells.join(F.broadcast(labels.select("entity").distinct()), "entity").groupBy("entity").count()
    rows = labels.join(spread, "entity").toArrow().sort_by("record")
    entities = pc.dictionary_encode(rows["entity"].combine_chunks())
    engine.apply(Gold(rows["record"].combine_chunks(), entities.indices.to_numpy(), entities.dictionary))
    return dict(zip(rows["entity"].to_pylist(), rows["count"].to_pylist(), strict=True))
