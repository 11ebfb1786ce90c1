"""Rank the suspects on Spark, in the order of `core/detector/suspects.py`."""

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.core.black_holes_from_counts import SUMS, UNJUDGED
from er_monitor.core.detector.suspect_answers import SEVERAL, UNCHECKED
from er_monitor.core.detector.suspects import ACKNOWLEDGED, FEW, SMALLEST_OUTSIZED, SUSPECTS_LISTED, TIERS, Suspect
from er_monitor.offline.spark.black_holes import DetectorResults


def ranked_suspects(sums: DataFrame, detected: DetectorResults) -> tuple[Suspect, ...]:
    """Return the likeliest black holes. `sums` is the result of `cluster_sums`."""
    max_ec = detected.bench.settings.max_ec
    alerts = {cluster: alert for cluster, (alert, _) in detected.holes.items()}
    state = (
        F.when(F.col("cluster").isin([name for name, alert in alerts.items() if not alert.firing]), ACKNOWLEDGED)
        .when(F.col("entities") >= max_ec, SEVERAL)
        .when(F.expr(f"entities + records - labelled < {max_ec} and 2 * labelled > records"), FEW)
        .otherwise(UNCHECKED)
    )
    tier = F.create_map(*(F.lit(each) for pair in TIERS.items() for each in pair))[F.col("state")]
    large = sums.where(F.col("records") >= SMALLEST_OUTSIZED).withColumn("state", state)
    rows = large.orderBy(tier, F.desc("link_groups"), F.desc("records"), "hub").take(SUSPECTS_LISTED)
    outcomes = detected.bench.classify({name: np.array([row[name] for row in rows], np.int64) for name in SUMS})
    return tuple(
        Suspect(
            record=row.hub,
            size=row.records,
            alert=alerts[row.cluster].id if row.cluster in alerts else None,
            state=row.state,
            unjudged=outcome == UNJUDGED,
            treelike=row.link_ends < 2 * row.records,
        )
        for row, outcome in zip(rows, outcomes.tolist(), strict=True)
    )
