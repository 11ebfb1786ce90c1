"""Compare decisions with the gold on the executors: scored decisions for the AUC, and standing links for accuracy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.core.auc import DISTINCT_SCORES, EMPTY_AUC, AucSnapshot, JudgedScores, ScoreWeights
from er_monitor.core.gold_judge import EntityJudge, PairJudge
from er_monitor.model import DECISION, Array, Gold
from er_monitor.offline.spark.job import Batches, merge_results, packed
from er_monitor.offline.spark.standing_decisions import SIDES
from er_monitor.options import Settings

# Maps pairs with their gold columns (`left_entity` and so on) to one value each: > 0 true, < 0 false, 0 unknown.
BatchJudge = Callable[[pa.RecordBatch], Array]

_NOT_GOLD = np.iinfo(np.int32).max


def by_numbers(judge: EntityJudge | PairJudge) -> BatchJudge:
    """Return a judge for gold that is on the driver. Each label carries its record's `number` in the engine."""
    return lambda pairs: judge(*(pairs[f"{side}_number"].fill_null(_NOT_GOLD).to_numpy() for side in SIDES))


def by_entities(settings: Settings) -> BatchJudge:
    """Return a judge for labels that carry an `entity` and a `weight`. It builds a small gold for each batch."""

    def correctness(pairs: pa.RecordBatch) -> Array:
        entities, weights = (pa.concat_arrays([pairs[f"{s}_{name}"] for s in SIDES]) for name in ("entity", "weight"))
        labelled = np.flatnonzero(entities.is_valid())
        coded = entities.drop_null().dictionary_encode()
        weight = np.zeros(len(coded.dictionary))
        weight[coded.indices] = weights.drop_null()
        gold = Gold(entities.drop_null(), coded.indices.to_numpy(), coded.dictionary, weight)
        return EntityJudge(gold, labelled, settings)(*np.arange(len(entities)).reshape(2, -1))

    return correctness


@dataclass(frozen=True)
class DecisionTally:
    """The comparison of decisions with the gold: a tally of their scores, and the counts of true and false links."""

    tally: ScoreWeights = field(default_factory=lambda: EMPTY_AUC.overall)
    judged: int = 0
    true_links: int = 0
    false_links: int = 0

    @classmethod
    def of(
        cls, events: DataFrame, pairs: DataFrame, labels: DataFrame, judge: BatchJudge, exhaustive: bool
    ) -> "DecisionTally":
        """Compare all scored `events` and the standing `pairs` with the gold's `labels`.

        If the gold is `exhaustive`, pairs with no labelled record are judged too.
        """
        scored = events.where((F.col("kind") == DECISION) & F.col("score").isNotNull()).select(*SIDES, "score")
        both = scored.unionByName(pairs.where("linked and not assigned").select(*SIDES), allowMissingColumns=True)
        for side in SIDES:
            own = labels.withColumn("gold", F.lit(True))
            both = both.join(own.toDF(*(side if n == "record" else f"{side}_{n}" for n in own.columns)), side, "left")
        both = (both if exhaustive else both.where("left_gold or right_gold")).drop(*SIDES)
        return merge_results(both.mapInArrow(partial(_judge_all, judge), "packed binary"), cls.merge, cls())

    def merge(self, other: Self) -> "DecisionTally":
        """Combine two results. Neighbouring scores are pooled past `DISTINCT_SCORES`, as in the engine."""
        scores, true, false = other.tally
        tally = ScoreWeights.of(np.append(scores, scores), np.append(true, -false), self.tally)
        tally = tally.pooled(DISTINCT_SCORES // 2) if len(tally.scores) > DISTINCT_SCORES else tally
        links = self.true_links + other.true_links, self.false_links + other.false_links
        return DecisionTally(tally, self.judged + other.judged, *links)

    def curves(self, window: int) -> AucSnapshot:
        """Return the ROC data. There is no rolling AUC, since the events have no order."""
        return AucSnapshot(self.tally, np.zeros(0), np.zeros(0), 0, window, self.judged)


def _judge_all(judge: BatchJudge, batches: Batches) -> Batches:
    scores, true, false = JudgedScores(window=1), 0, 0
    for pairs in batches:
        correctness, score = judge(pairs), pairs["score"].to_numpy(zero_copy_only=False)
        link = np.isnan(score)
        scores.add(score[judged := ~link & (correctness != 0)], correctness[judged])
        true, false = true + int((correctness[link] > 0).sum()), false + int((correctness[link] < 0).sum())
    curves = scores.curves()
    yield packed(DecisionTally(curves.overall, curves.judged, true, false))
