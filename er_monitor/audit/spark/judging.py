"""Judge decisions by the gold on the executors: the scored ones for the AUC, and the standing links for accuracy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.audit.spark.standing import SIDES
from er_monitor.audit.spark.work import Batches, merged, packed
from er_monitor.core.auc import DISTINCT_SCORES, NO_CURVES, Curves, JudgedScores, Tally
from er_monitor.core.judge import EntityJudge, PairJudge
from er_monitor.model import DECISION, Array, Gold
from er_monitor.options import Settings

# Gives the verdicts on pairs that carry the columns of their labels, as `left_entity` and so on.
Judge = Callable[[pa.RecordBatch], Array]

_NOT_GOLD = np.iinfo(np.int32).max


def by_numbers(judge: EntityJudge | PairJudge) -> Judge:
    """For labels that have their `number` in this judge's engine."""
    return lambda pairs: judge(*(pairs[f"{side}_number"].fill_null(_NOT_GOLD).to_numpy() for side in SIDES))


def by_entities(settings: Settings) -> Judge:
    """For labels that have an `entity` and a `weight`. The ends of each batch make a gold of their own."""

    def verdicts(pairs: pa.RecordBatch) -> Array:
        entities, weights = (pa.concat_arrays([pairs[f"{s}_{name}"] for s in SIDES]) for name in ("entity", "weight"))
        labelled = np.flatnonzero(entities.is_valid())
        coded = entities.drop_null().dictionary_encode()
        weight = np.zeros(len(coded.dictionary))
        weight[coded.indices] = weights.drop_null()
        gold = Gold(entities.drop_null(), coded.indices.to_numpy(), coded.dictionary, weight)
        return EntityJudge(gold, labelled, settings)(*np.arange(len(entities)).reshape(2, -1))

    return verdicts


@dataclass(frozen=True)
class Verdicts:
    """A tally of the judged scores, and how many links are true and false."""

    tally: Tally = field(default_factory=lambda: NO_CURVES.overall)
    judged: int = 0
    true_links: int = 0
    false_links: int = 0

    @classmethod
    def of(cls, events: DataFrame, pairs: DataFrame, labels: DataFrame, judge: Judge, exhaustive: bool) -> "Verdicts":
        """Of all `events` as they were made, and of the standing `pairs`. `exhaustive` gold judges strangers too."""
        scored = events.where((F.col("kind") == DECISION) & F.col("score").isNotNull()).select(*SIDES, "score")
        both = scored.unionByName(pairs.where("linked and not assigned").select(*SIDES), allowMissingColumns=True)
        for side in SIDES:
            own = labels.withColumn("gold", F.lit(True))
            both = both.join(own.toDF(*(side if n == "record" else f"{side}_{n}" for n in own.columns)), side, "left")
        both = (both if exhaustive else both.where("left_gold or right_gold")).drop(*SIDES)
        return merged(both.mapInArrow(partial(_judge_all, judge), "packed binary"), cls.merge, cls())

    def merge(self, other: Self) -> "Verdicts":
        """Both as one. Like the engine's, a tally of very many distinct scores pools neighbours."""
        scores, true, false = other.tally
        tally = Tally.of(np.append(scores, scores), np.append(true, -false), self.tally)
        tally = tally.pooled(DISTINCT_SCORES // 2) if len(tally.scores) > DISTINCT_SCORES else tally
        links = self.true_links + other.true_links, self.false_links + other.false_links
        return Verdicts(tally, self.judged + other.judged, *links)

    def curves(self, window: int) -> Curves:
        """With no latest decisions, and so no rolling AUC."""
        return Curves(self.tally, np.zeros(0), np.zeros(0), 0, window, self.judged)


def _judge_all(judge: Judge, batches: Batches) -> Batches:
    scores, true, false = JudgedScores(window=1), 0, 0
    for pairs in batches:
        verdicts, score = judge(pairs), pairs["score"].to_numpy(zero_copy_only=False)
        link = np.isnan(score)
        scores.add(score[judged := ~link & (verdicts != 0)], verdicts[judged])
        true, false = true + int((verdicts[link] > 0).sum()), false + int((verdicts[link] < 0).sum())
    curves = scores.curves()
    yield packed(Verdicts(curves.overall, curves.judged, true, false))
