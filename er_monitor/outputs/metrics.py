"""The Prometheus metrics. Each scrape is built from one snapshot, and holds no record id."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeHistogramMetricFamily, GaugeMetricFamily
from prometheus_client.utils import floatToGoString

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.status import Analysis, Health, SourceHealth
from er_monitor.analysis.summary import all_notices
from er_monitor.analysis.verdict import VERDICTS, Context, judge
from er_monitor.core.detector.rules import CONFIRMED, SUSPECTED
from er_monitor.core.snapshot import Accuracy, GoldView, Histogram, Snapshot, ratio
from er_monitor.notices import Notice
from er_monitor.outputs.bands import BAND_NAMES, BOUNDS, banded
from er_monitor.outputs.words import STABILITY_NAMES

LARGEST_ALERTS = 20


def _gauge(name: str, about: str, value: float | None) -> Iterator[Metric]:
    if value is not None:
        yield GaugeMetricFamily(name, about, value)


def _labelled(name: str, about: str, labels: list[str], values: Mapping[Any, float | None]) -> Iterator[Metric]:
    family = GaugeMetricFamily(name, about, labels=labels)
    for key, value in values.items():
        if value is not None:
            family.add_metric(key, value)
    if family.samples:
        yield family


def _histogram(name: str, about: str, histogram: Histogram) -> Metric:
    buckets = list(zip(map(floatToGoString, BOUNDS), accumulate(banded(histogram)), strict=True))
    return GaugeHistogramMetricFamily(name, about, buckets, sum(value * count for value, count in histogram.items()))


def snapshot_metrics(now: Snapshot, rolling_auc: float | None, slower: Accuracy | None = None) -> Iterator[Metric]:
    """The metrics that follow from the events alone. `slower` adds the measures that the engine does not keep."""
    decisions = CounterMetricFamily("er_decisions", "Decisions on pairs.", labels=["outcome"])
    decisions.add_metric(["accepted"], now.accepted)
    decisions.add_metric(["rejected"], now.decisions - now.accepted)
    yield decisions
    yield CounterMetricFamily("er_events", "Valid events of all kinds: the position.", now.position)
    yield CounterMetricFamily("er_invalid_events", "Invalid events, which were skipped.", now.invalid)
    yield CounterMetricFamily("er_skipped_events", "Tombstones, and mappings that are no equivalence.", now.skipped)
    yield from _gauge("er_records", "Records seen and not deleted.", now.records)
    yield from _gauge("er_clusters", "Clusters, singletons included.", now.clusters)
    yield from _gauge("er_largest_cluster_records", "Records in the largest cluster.", now.largest_cluster)
    yield _histogram("er_cluster_size", "Clusters by their number of records.", now.sizes)
    yield from _gauge("er_rolling_auc", "ROC-AUC of the latest judged decisions.", rolling_auc)
    holes = now.black_holes
    statuses = {(status,): sum(hole.status == status for hole in holes) for status in (SUSPECTED, CONFIRMED)}
    yield from _labelled("er_black_holes", "Open black-hole alerts that are not acknowledged.", ["status"], statuses)
    sizes = {(hole.id,): hole.size for hole in holes[:LARGEST_ALERTS]}
    yield from _labelled("er_black_hole_records", "Records in each of the 20 largest black holes.", ["alert"], sizes)
    acknowledged = sum(alert.is_open and not alert.firing for alert in now.alerts)
    yield from _gauge("er_black_holes_acknowledged", "Open alerts that a user has acknowledged.", acknowledged)
    yield from _gauge("er_alert_storm", "1 while so many clusters are suspect that some get no alert.", now.storm)
    yield from _gauge("er_unlisted_suspects", "The suspect clusters that get no alert.", now.unlisted_suspects)
    yield from _gauge("er_score_drift", "1 while a score-drift alert is open.", now.drifting)
    if now.gold:
        yield from _gold_metrics(now.gold, now.records)
    observed = (slower or {}) | (now.gold.observed if now.gold else {})
    yield from _labelled(
        "er_observed_accuracy",
        "Accuracy on labelled records alone; optimistic on a sample.",
        ["measure"],
        {(measure,): value for measure, value in observed.items()},
    )


def verdict_metrics(now: Snapshot, context: Context, findings: tuple[Notice, ...] = ()) -> Iterator[Metric]:
    """The verdict, and the notices that bear on it."""
    word = judge(now, context).word
    verdicts = {(each,): each == word for each in VERDICTS}
    yield from _labelled("er_verdict", "1 for the verdict that stands, and 0 for the other two.", ["verdict"], verdicts)
    codes = Counter((notice.code,) for notice in all_notices(now, context, findings))
    yield from _labelled("er_notices", "Warnings that bear on the result.", ["code"], codes)


def _gold_metrics(gold: GoldView, records: int) -> Iterator[Metric]:
    seen = gold.records - gold.unseen
    yield from _gauge(
        "er_gold_seen_ratio",
        "The share of gold records that the log has mentioned.",
        ratio(seen, gold.records),
    )
    yield from _gauge("er_gold_labelled_ratio", "The share of seen records that have a label.", ratio(seen, records))
    yield _histogram(
        "er_entity_composition", "Clusters by gold entities in them; a lower bound on sampled gold.", gold.ec
    )
    yield _histogram("er_entity_distribution", "Gold entities by the clusters that they are spread over.", gold.ed)
    yield from _gauge(
        "er_entity_composition_max",
        "The highest EC; a lower bound on sampled gold.",
        max(gold.ec, default=None),
    )
    yield from _gauge("er_entity_distribution_max", "The highest ED.", max(gold.ed, default=None))
    cells: Counter[tuple[str, ...]] = Counter()
    for (ec, purity), clusters in gold.ec_purity.items():
        cells[BAND_NAMES[bisect_left(BOUNDS, ec)], f"{purity:.1f}"] += clusters
    yield from _labelled("er_clusters_by_purity", "Clusters by band of EC and by purity.", ["ec", "purity"], cells)


def _intervals(name: str, about: str, found: Mapping[str, Interval]) -> Iterator[Metric]:
    values = {(measure, bound): value for measure, bounds in found.items() for bound, value in vars(bounds).items()}
    return _labelled(name, f"{about}, with a 95% interval.", ["measure", "bound"], values)


def _analysis_metrics(analysis: Analysis) -> Iterator[Metric]:
    yield from _intervals("er_estimated_accuracy", "Accuracy of all clusters", analysis.summary.estimated or {})
    if audited := analysis.summary.audited:
        found = {"pair_precision": audited.pair_precision, "bcubed_precision": audited.bcubed_precision}
        yield from _intervals("er_audited_accuracy", "Precision by the answers to questions", found)
    if decisions := analysis.summary.decision_accuracy:
        shares = {(measure,): getattr(decisions, measure) for measure in ("precision", "recall", "f1")}
        yield from _labelled("er_decision_accuracy", "Of the standing decisions, with no closure.", ["measure"], shares)
    if pairs := analysis.summary.pair_gold:
        yield from _gauge(
            "er_non_matches_clustered",
            "Labelled non-matches that share a cluster.",
            pairs.non_matches_together,
        )
    if unit := analysis.stability:
        measures = {(measure, analysis.stability_by): getattr(unit, measure) for measure in STABILITY_NAMES}
        yield from _labelled(
            "er_stability",
            "The measures of Niu et al. across segments or windows.",
            ["measure", "by"],
            measures,
        )
        best = {(name[:100],): each.max_f for name, each in unit.datasets.items()}
        yield from _labelled("er_segment_max_f", "The best F of each segment or window.", ["segment"], best)
        yield CounterMetricFamily(
            "er_stability_left_out", "Judged decisions in segments past the 32nd.", analysis.left_out
        )


def _source_metrics(sources: Sequence[SourceHealth]) -> Iterator[Metric]:
    by_name = {(each.name,): each for each in sources}
    up, last = ({key: getattr(each, name) for key, each in by_name.items()} for name in ("up", "last_event"))
    lags = {(each.name, each.lag_unit): each.lag for each in sources}
    yield from _labelled("er_input_up", "1 while this source can be read.", ["source"], up)
    yield from _labelled("er_input_lag", "What this source holds that is not read yet.", ["source", "unit"], lags)
    yield from _labelled("er_input_last_event_timestamp_seconds", "When it last gave an event.", ["source"], last)
    events = CounterMetricFamily("er_input_events", "Valid events from this source.", labels=["source"])
    for key, each in by_name.items():
        events.add_metric(key, each.events)
    yield events


def _health_metrics(health: Health) -> Iterator[Metric]:
    yield from _gauge("er_source_up", "1 while the source can be read.", health.source_up)
    yield from _labelled(
        "er_source_lag",
        "What the source holds that is not read yet.",
        ["unit"],
        {(health.lag_unit,): health.lag},
    )
    yield from _gauge("er_last_event_timestamp_seconds", "When an event last arrived.", health.last_event)
    yield from _source_metrics(health.sources)
    if sent := health.deliveries:
        yield CounterMetricFamily("er_notifications_sent", "Notifications that were delivered.", sent.sent)
        yield CounterMetricFamily("er_notification_failures", "Attempts to deliver one that failed.", sent.failed)
    yield from _gauge("er_journal_bytes", "The size of the journal.", health.journal_bytes)
    yield from _gauge(
        "er_gold_file_ok", "0 while the gold file is broken and an older gold is in force.", health.gold_ok
    )


def live_metrics(now: Snapshot | None, health: Health, analysis: Analysis | None) -> Iterator[Metric]:
    """All that a live monitor exports. It has no snapshot until its journal is replayed."""
    yield from _gauge("er_ready", "1 once the journal has been replayed.", now is not None)
    if now:
        yield from snapshot_metrics(now, now.curves.rolling_auc, analysis.summary.observed if analysis else None)
        yield from verdict_metrics(now, health.context, analysis.summary.findings if analysis else ())
        yield from _health_metrics(health)
    if analysis:
        yield from _analysis_metrics(analysis)
