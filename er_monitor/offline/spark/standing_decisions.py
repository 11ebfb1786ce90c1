"""Find the decisions that stand at the end of a log, and the records that remain.

The engine does this by applying events in order. On Spark rows have no order, so a decision stands if it is known to be
later than every decision that contradicts it. If that cannot be known, the log is refused.
"""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from er_monitor.errors import InputError, quoted
from er_monitor.model import ASSIGNMENT, DECISION, DELETE, RECORD
from er_monitor.offline.spark.executor_readers import ReadStats
from er_monitor.offline.spark.job import SparkJob

SIDES = "left", "right"


@dataclass(frozen=True)
class StandingDecisions:
    """The state at the end of a log. As in the engine, an assignment is a link whose right end is a cluster label."""

    pairs: DataFrame  # left, right, linked, assigned, score
    others: DataFrame  # record, live: mentions that leave no pair, and deletions
    links: int  # how many pairs are linked

    @classmethod
    def of(cls, job: SparkJob, events: DataFrame, stats: ReadStats) -> "StandingDecisions":
        """Reduce the events. Raises `InputError` if the result depends on an order that the log does not give."""
        others = events.where(F.col("kind") == RECORD).select(F.col("left").alias("record"), F.lit(True).alias("live"))
        if stats[DELETE]:
            events, others = _after_deletions(job, events, stats)
        pairs = job.cache(_latest(job, events, stats[DECISION] + stats[ASSIGNMENT]))
        for conflict in pairs.where("doubtful").orderBy(*SIDES).take(1):
            left, right = quoted(conflict.left), quoted(conflict.right)
            about = f"the record {left} is in several clusters" if conflict.assigned else None
            raise _no_order(about or f"the pair {left}, {right} is both accepted and rejected", stats)
        return cls(pairs.drop("doubtful"), others, pairs.where("linked").count())


def _no_order(conflict: str, stats: ReadStats) -> InputError:
    cause = "their times or positions are equal or missing" if stats["ordered"] else "rows have no order on Spark"
    return InputError(
        f"{conflict}, and {cause}, so it is not known which came last. Name a column that numbers the events with "
        "--columns position=NAME, give each its own `time`, or replay the log on one machine"
    )


def _after_deletions(job: SparkJob, events: DataFrame, stats: ReadStats) -> tuple[DataFrame, DataFrame]:
    """Return the events that no deletion undid, and a frame of the deleted and the merely mentioned records."""
    deleted = F.col("kind") == DELETE
    deletions = events.where(deleted).groupBy(F.col("left").alias("record"))
    last = job.cache(deletions.agg(F.max("earliest").alias("from"), F.max("latest").alias("until")))
    events = events.where(~deleted)
    for side in SIDES:
        after = F.col("until").isNull() | (F.col("earliest") > F.col("until"))
        before = F.col("latest") < F.col("from")
        events = events.join(last.withColumnRenamed("record", side), side, "left")
        events = events.withColumn(f"{side}_holds", F.when(after, True).when(before, False)).drop("from", "until")
    events = job.cache(events)
    doubtful = F.coalesce(*(F.when(F.col(f"{side}_holds").isNull(), F.col(side)) for side in SIDES))
    for row in events.select(doubtful.alias("record")).dropna().orderBy("record").take(1):
        raise _no_order(f"the record {quoted(row.record)} is both deleted and mentioned", stats)

    whole = F.col("left_holds") & F.col("right_holds")
    survivor = F.when(F.col("left_holds"), F.col("left")).when(
        F.col("right_holds") & (F.col("kind") == DECISION), F.col("right")
    )
    mentions = events.where(~whole | (F.col("kind") == RECORD)).select(survivor.alias("record")).dropna()
    others = mentions.withColumn("live", F.lit(True)).union(last.select("record", F.lit(False)))
    return events.where(whole), others


def _latest(job: SparkJob, events: DataFrame, rows: int) -> DataFrame:
    """Keep the latest decision on each pair and label of each record. It is `doubtful` if another may be later."""
    assigned = F.col("kind") == ASSIGNMENT

    def end(side: str, of_decision: Column) -> Column:
        return F.when(assigned, F.col(side)).otherwise(of_decision).alias(side)

    decisions = events.where(F.col("kind") != RECORD).select(
        end("left", F.least(*SIDES)),
        end("right", F.greatest(*SIDES)),
        (assigned | F.col("accepted")).alias("linked"),
        *("score", "earliest", "latest"),
        F.when(assigned, "").otherwise(F.greatest(*SIDES)).alias("partner"),
    )
    alike = job.repartition(decisions, rows, "left", "partner").groupBy("left", "partner", "right", "linked")
    decisions = alike.agg(
        F.max("earliest").alias("earliest"), F.max("latest").alias("latest"), F.max_by("score", "latest").alias("score")
    )
    competing = Window.partitionBy("left", "partner").orderBy(F.desc("latest"), "right")
    ranked = decisions.withColumns(
        {"rank": F.row_number().over(competing), "doubtful": F.lead("latest").over(competing) >= F.col("earliest")}
    )
    columns = *SIDES, "linked", (F.col("partner") == "").alias("assigned"), "score", "doubtful"
    return ranked.where(F.col("rank") == 1).select(*columns)
