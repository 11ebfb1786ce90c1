"""The steps of an audit on Spark, in order, and the summary that they add up to."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from er_monitor.analysis.caveats import GoldCoverage
from er_monitor.analysis.measures.decisions import DecisionAccuracy
from er_monitor.analysis.status import Overview
from er_monitor.analysis.summary import Capture, Summary
from er_monitor.analysis.verdict import Context
from er_monitor.audit.spark.event_rows import read_log
from er_monitor.audit.spark.gold_rows import large_gold, small_gold
from er_monitor.audit.spark.holes import Judged, clusters_of
from er_monitor.audit.spark.judging import Verdicts
from er_monitor.audit.spark.placing import Placed, cluster_sums
from er_monitor.audit.spark.standing import Standing
from er_monitor.audit.spark.truth import LargeTruth, Measured, SmallTruth, Truth
from er_monitor.audit.spark.work import ROWS_SETTING, Work
from er_monitor.core.monitor import Monitor
from er_monitor.inputs.reading import Reading
from er_monitor.model import DECISION
from er_monitor.notices import Notices
from er_monitor.options import Options


class AuditedLog:
    """Making one does the work. Its frames stay on the executors' disks for as long as it lasts."""

    def __init__(self, work: Work, sources: Sequence[Any], options: Options) -> None:
        self.work, self.sources, self.options = work, sources, options
        weakref.finalize(self, work.release).atexit = False
        self.notices, self.settings = Notices(), options.settings()
        reading = Reading.of_gold(options, self.notices)
        gold = large = None
        if options.gold is not None and (gold := small_gold(work, options.gold, reading)) is None:
            large = large_gold(work, options.gold, reading, options.sampling)
        events, self.account = read_log(work, sources, options, self.notices)
        self.standing = Standing.of(work, events, self.account)
        self.placed = Placed.of(work, self.standing)

        self.truth: Truth | None = None
        if gold is not None:
            self.truth = SmallTruth(work, gold, self.placed, self.settings)
        elif large is not None:
            self.truth = LargeTruth(work, large, self.placed, self.settings)
        truth = self.truth
        self.sums = cluster_sums(work, self.placed, truth.cells if truth else None, self.settings.duplicate_free)
        self.judged = Judged.of(work, self.sums, self.settings, clusters_of(self.placed, options.acknowledge))
        self._verdicts = truth.verdicts(events, self.standing.pairs) if truth else Verdicts()
        self._measured = self._measure()
        self._say_what_is_unknown()
        self.summary = self._summarise()
        for notice in self.summary.notices:
            self.notices.add(notice.code, notice.message)

    def _measure(self) -> Measured:
        account, judged = self.account, self.judged
        now = replace(
            Monitor(self.settings).snapshot(),
            position=account.events,
            decisions=account[DECISION],
            **{name: account[name] for name in ("accepted", "unscored", "invalid", "skipped")},  # type: ignore[arg-type]
            records=sum(size * clusters for size, clusters in judged.sizes.items()),
            clusters=sum(judged.sizes.values()),
            sizes=judged.sizes,
            curves=self._verdicts.curves(self.settings.window),
            alerts=tuple(alert for alert, _ in judged.holes.values()),
            unlisted_suspects=judged.unlisted,
            over_merging=judged.over_merging,
            large_clusters=judged.large,
        )
        if self.truth:
            return self.truth.measure(now, self.sums)
        return Measured(Capture(now, None, None, None, GoldCoverage(), None), 0)

    def _say_what_is_unknown(self) -> None:
        self.notices.add(
            "no_history",
            "Spark judges the clusters as they stand at the end. When an alert opened and the rolling AUC are null, "
            "and resolved alerts, score drift and the causes among the records' fields were not looked for",
        )
        if marginal := self.judged.marginal:
            self.notices.add(
                "marginal_clusters",
                f"{marginal:,} more {'cluster is' if marginal == 1 else 'clusters are'} just under a rule's limit. "
                "A replay on one machine keeps an alert open on such a cluster if it was once over that limit",
            )
        if isinstance(self.truth, LargeTruth) and self.settings.complete_gold:
            self.notices.add(
                "no_estimates",
                f"`estimated` is null: the gold has over {self.work.rows:,} rows. Sample it, or raise {ROWS_SETTING}",
            )

    def _summarise(self) -> Summary:
        measured, verdicts = self._measured, self._verdicts
        now, accuracy = measured.capture.summary(Context.of(self.notices)), None
        if self.truth and (self.account[DECISION] or not self.standing.links):
            accuracy = DecisionAccuracy.of(verdicts.true_links, verdicts.false_links, measured.true_pairs)
        return replace(now, observed=measured.observed or now.observed, decision_accuracy=accuracy)

    def json_fields(self) -> Mapping[str, object]:
        return self.summary.json_fields()

    @cached_property
    def overview(self) -> Overview:
        """The summary with the worst clusters, and under small gold the most fragmented entities."""
        labelled = self._measured.capture.labelled
        return Overview(self.summary, [], self.judged.worst(self.sums), labelled.most_fragmented() if labelled else [])

    def cluster_table(self) -> DataFrame:
        """Each `record`, the hub that names its `cluster`, and that cluster's `size`."""
        members = self.placed.records.where("live").join(self.sums.select("cluster", "hub", "records"), "cluster")
        return members.select("record", F.col("hub").alias("cluster"), F.col("records").alias("size"))
