"""Measure Spark's clusters against the gold.

Small gold is kept on the driver. A scratch engine there is given the cluster of each gold record, and computes the
measures. Large gold stays on the executors: Spark counts the cells of the contingency table by shape, and the measures
are computed from that histogram.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.analysis.measures.contingency import Contingency
from er_monitor.analysis.measures.decision_accuracy import count_true_pairs
from er_monitor.analysis.overview.derived_notices import GoldCoverage
from er_monitor.analysis.overview.summary import SummaryInputs
from er_monitor.core.black_holes_from_counts import purity_histogram
from er_monitor.core.gold_judge import PairJudge
from er_monitor.core.scratch_engine import ScratchEngine
from er_monitor.core.snapshot import Accuracy, GoldHistograms, Snapshot
from er_monitor.model import ASSIGNMENT, DELETE, LABEL_PREFIX, NO_MATCH_GIVEN, Batch, Events, Gold, PairGold
from er_monitor.offline.spark.clustering import Clustering
from er_monitor.offline.spark.decision_accuracy import BatchJudge, DecisionTally, by_entities, by_numbers
from er_monitor.offline.spark.job import SparkJob
from er_monitor.options import Settings

_IDS_SHOWN = 100
# Deletes an id that no record can have, which advances the position and changes nothing else.
_EMPTY_EVENT = Events(
    np.full(1, DELETE, np.uint8), pa.array([LABEL_PREFIX]), pa.array([""]), np.ones(1), np.ones(1, np.int8)
)


@dataclass(frozen=True)
class GoldMetrics:
    """The parts of a summary that depend on the gold."""

    capture: SummaryInputs
    true_pairs: int
    observed: Accuracy | None = None  # set only where `capture` lacks the data to compute it


class GoldComparison:
    """Base class of the two ways to compare clusters with gold.

    Attributes:
        labels: The gold, with the columns `record`, `entity` and any that `judge` needs.
        gold_records: `labels` with each record's `cluster`, and whether it is `live`.
        cells: The contingency table, with the columns `cluster`, `entity` and `shared`.
    """

    judge: BatchJudge
    exhaustive = False  # whether every pair that it does not list is false

    def __init__(self, work: SparkJob, labels: DataFrame, placed: Clustering, settings: Settings) -> None:
        self.labels = labels
        self._placed = placed
        # `live` is null for a record that the log never mentions.
        joined = labels.join(placed.records.select("record", "cluster", "live"), "record", "left")
        self.gold_records = work.cache(joined.withColumn("cluster", F.coalesce("cluster", "record")))
        counted = self.gold_records.where(F.coalesce("live", F.lit(settings.unseen == "singleton"))).dropna(
            subset="entity"
        )
        self.cells = counted.groupBy("cluster", "entity").agg(F.count("*").alias("shared"))

    def judge_decisions(self, events: DataFrame, pairs: DataFrame) -> DecisionTally:
        """Count the true and false decisions among `events`, and the true and false links among `pairs`."""
        return DecisionTally.of(events, pairs, self.labels, self.judge, self.exhaustive)

    def measure(self, now: Snapshot, sums: DataFrame) -> GoldMetrics:
        """Compute the measures that need gold.

        Args:
            now: The run's snapshot without gold.
            sums: One row for each `cluster`, with its number of `records`.
        """
        raise NotImplementedError

    def _some_ids(self, frame: DataFrame) -> list[str]:
        return [row.record for row in frame.select("record").orderBy("record").take(_IDS_SHOWN)]

    def _log_ids(self) -> list[str]:
        return self._some_ids(self._placed.records.where("live"))


class DriverGold(GoldComparison):
    """Gold of entities or of pairs that fits on the driver."""

    def __init__(self, work: SparkJob, gold: Gold | PairGold, placed: Clustering, settings: Settings) -> None:
        self._engine = ScratchEngine(settings)
        self._engine.apply(gold)
        view = self._engine.view
        judge = view.judge
        assert judge
        numbers = np.union1d(judge.left, judge.right) if isinstance(judge, PairJudge) else view.gold_records
        entity = gold.names.take(gold.entity) if isinstance(gold, Gold) else pa.nulls(len(numbers), pa.string())
        labels = work.frame_of(record=view.names(numbers).cast(pa.string()), entity=entity, number=pa.array(numbers))
        super().__init__(work, work.cache(labels), placed, settings)
        self.labels = F.broadcast(self.labels)  # so that judging does not shuffle the log
        self.judge = by_numbers(judge)
        self.exhaustive = isinstance(gold, PairGold) and gold.exhaustive

    def measure(self, now: Snapshot, sums: DataFrame) -> GoldMetrics:
        """Measure in the scratch engine. It holds only gold records, so cluster sizes are taken from `sums`."""
        seen = self.gold_records.dropna(subset="live").join(sums.select("cluster", "records"), "cluster", "left")
        rows = seen.select("record", "cluster", "live", F.coalesce("records", F.lit(0)).alias("size")).toArrow()
        record, cluster, live, size = (column.combine_chunks() for column in rows.sort_by("record").columns)
        kind = np.where(live.to_numpy(zero_copy_only=False), ASSIGNMENT, DELETE).astype(np.uint8)
        label = pc.if_else(live, pc.binary_join_element_wise(LABEL_PREFIX, cluster, ""), "")
        unjudged = np.full(len(kind), np.nan), np.full(len(kind), NO_MATCH_GIVEN, np.int8)
        self._engine.apply(Batch(Events(kind, record, label, *unjudged)))
        if now.position and not len(kind):  # the engine reports unseen gold only once it has had an event
            self._engine.apply(Batch(_EMPTY_EVENT))

        view = self._engine.view
        sizes = np.zeros(len(view.clusters().size), np.int64)
        sizes[view.cluster_of(view.find(record.filter(live)))] = size.filter(live)
        own = SummaryInputs.of(view, links=False)
        labelled, ends, coverage = own.labelled, own.pair_ends, own.coverage
        capture = replace(
            own,
            snapshot=replace(now, gold=own.snapshot.gold, gold_unmet=own.snapshot.gold_unmet),
            labelled=labelled and replace(labelled, size=sizes[labelled.cluster]),
            pair_ends=ends and replace(ends, cluster_size=sizes[ends.cluster]),
            coverage=replace(coverage, log_ids=self._log_ids()) if coverage.unseen_ids else coverage,
        )
        return GoldMetrics(capture, count_true_pairs(view))


class DistributedGold(GoldComparison):
    """Gold of entities that is too large for the driver, and stays on the executors."""

    def __init__(self, work: SparkJob, labels: DataFrame, placed: Clustering, settings: Settings) -> None:
        super().__init__(work, labels, placed, settings)
        self.cells = work.cache(self.cells)
        self.judge = by_entities(settings)

    def measure(self, now: Snapshot, sums: DataFrame) -> GoldMetrics:
        """Measure on the executors, and collect only histograms."""
        in_cell = F.sum("shared"), F.count("*"), F.max("shared")
        clusters = self.cells.groupBy("cluster").agg(*in_cell).toDF("cluster", "labelled", "ec", "top")
        entities = self.cells.groupBy("entity").agg(*in_cell[:2]).toDF("entity", "size", "ed")
        cells = self.cells.join(clusters, "cluster").join(entities, "entity")
        shared, labelled, size, ed, count = _histogram(cells, "shared", "labelled", "size", "ed")
        observed = Contingency(shared, labelled, size, shared * count).measures()
        ec_purity = purity_histogram(*_histogram(clusters, "ec", "top", "labelled"))
        ec, spread = Counter[int](), Counter[int]()
        for (entities_in, _), clusters_with in ec_purity.items():
            ec[entities_in] += clusters_with
        for pieces, cells_with in sorted(zip(ed.tolist(), count.tolist(), strict=True)):
            spread[pieces] += cells_with

        left = F.when(F.coalesce("live", F.lit(True)), F.col("entity"))
        totals = self.gold_records.agg(F.count("*"), F.count("live"), F.count(left), F.count_distinct(left)).collect()
        listed, seen, records, remaining = totals[0]
        by_ed = {pieces: cells_with // pieces for pieces, cells_with in spread.items()}
        gold = GoldHistograms(records, remaining, listed - seen, dict(ec), by_ed, ec_purity, observed)
        coverage = GoldCoverage(listed, seen)
        if now.position and seen < listed / 2:
            coverage = GoldCoverage(
                listed, seen, self._some_ids(self.gold_records.where("live is null")), self._log_ids()
            )
        capture = SummaryInputs(replace(now, gold=gold, gold_unmet=not seen), None, None, None, coverage, None)
        return GoldMetrics(capture, int(shared * count @ (size - 1)) // 2, observed)


def _histogram(frame: DataFrame, *names: str) -> list[np.ndarray]:
    """Return the distinct rows of these columns, one array for each column, and then an array of their counts."""
    return [column.to_numpy() for column in frame.groupBy(*names).count().toArrow().columns]
