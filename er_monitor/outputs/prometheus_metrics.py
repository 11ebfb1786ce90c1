"""The Prometheus metrics. Each scrape is built from one snapshot, and contains no record id."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeHistogramMetricFamily, GaugeMetricFamily
from prometheus_client.utils import floatToGoString

from er_monitor.analysis.comparison.run_series import RunSeries
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.measures.headline_accuracy import Figure, best_figures
from er_monitor.analysis.overview.accuracy_limits import minimum_alert_id
from er_monitor.analysis.overview.status import BackgroundAnalysis, MonitorHealth
from er_monitor.analysis.overview.summary import all_notices
from er_monitor.analysis.overview.verdict import VERDICTS, VerdictContext, decide_verdict
from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import BLACK_HOLE, SCORE_DRIFT
from er_monitor.core.detector.black_hole_reasons import CONFIRMED, SUSPECTED
from er_monitor.core.snapshot import Accuracy, GoldHistograms, Histogram, Snapshot, ratio
from er_monitor.notices import Notice
from er_monitor.outputs.formatting import STABILITY_NAMES, highest
from er_monitor.outputs.histogram_bins import BIN_NAMES, BOUNDS, bin_counts

LARGEST_ALERTS = 20
BOUND_LABELS = ("value", "low", "high")


def _metric(name: str, help_text: str, value: float | Mapping[Any, float | None] | None, *labels: str) -> Metric:
    """Return a counter if the name ends in "_total", and otherwise a gauge. A value of None gives no sample.

    With `labels`, `value` maps each label value (or tuple of them, for several labels) to a number.
    """
    family = (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(name, help_text, labels=labels)
    for key, number in value.items() if isinstance(value, Mapping) else [((), value)]:
        if number is not None:
            family.add_metric([key] if isinstance(key, str) else key, number)
    return family


def _histogram(name: str, help_text: str, histogram: Histogram) -> Metric:
    buckets = list(zip(map(floatToGoString, BOUNDS), accumulate(bin_counts(histogram)), strict=True))
    total = sum(value * count for value, count in histogram.items())
    return GaugeHistogramMetricFamily(name, help_text, buckets, total)


def _intervals(name: str, help_text: str, found: Mapping[str, Interval | Figure]) -> Metric:
    values = {(measure, bound): getattr(each, bound) for measure, each in found.items() for bound in BOUND_LABELS}
    return _metric(name, f"{help_text}, with a 95% interval.", values, "measure", "bound")


def snapshot_metrics(snapshot: Snapshot, rolling_auc: float | None, extra: Accuracy | None = None) -> Iterator[Metric]:
    """Yield the metrics that depend only on the events. Some may have no samples.

    Args:
        snapshot: The engine's state.
        rolling_auc: The AUC of the latest judged decisions.
        extra: Observed accuracy measures beyond the six that the engine maintains.
    """
    outcomes = {"accepted": snapshot.accepted, "rejected": snapshot.decisions - snapshot.accepted}
    yield _metric("er_decisions_total", "Decisions on pairs.", outcomes, "outcome")
    yield _metric("er_events_total", "Valid events of all kinds: the position.", snapshot.position)
    yield _metric("er_invalid_events_total", "Invalid events, which were skipped.", snapshot.invalid)
    yield _metric("er_skipped_events_total", "Tombstones, and mappings that are no equivalence.", snapshot.skipped)
    yield _metric("er_records", "Records seen and not deleted.", snapshot.records)
    yield _metric("er_clusters", "Clusters, singletons included.", snapshot.clusters)
    yield _metric("er_largest_cluster_records", "Records in the largest cluster.", snapshot.largest_cluster)
    yield _histogram("er_cluster_size", "Clusters by their number of records.", snapshot.sizes)
    yield _metric("er_rolling_auc", "ROC-AUC of the latest judged decisions.", rolling_auc)
    holes = snapshot.black_holes
    statuses = {status: sum(hole.status == status for hole in holes) for status in (SUSPECTED, CONFIRMED)}
    yield _metric("er_black_holes", "Open black-hole alerts that are not acknowledged.", statuses, "status")
    sizes = {hole.id: hole.size for hole in holes[:LARGEST_ALERTS]}
    yield _metric("er_black_hole_records", "Records in each of the 20 largest black holes.", sizes, "alert")
    acknowledged = sum(a.kind == BLACK_HOLE and a.is_open and not a.firing for a in snapshot.alerts)
    yield _metric("er_black_holes_acknowledged", "Open black holes that a user has acknowledged.", acknowledged)
    yield _metric("er_alert_storm", "1 while so many clusters are suspect that some get no alert.", snapshot.storm)
    yield _metric("er_unlisted_suspects", "The suspect clusters that get no alert.", snapshot.unlisted_suspects)
    yield from _alert_metrics(snapshot)
    rates = {window: getattr(snapshot.match_rate, window) for window in ("overall", "recent", "expected")}
    yield _metric("er_match_rate", "Merges per new record.", rates, "window")
    if snapshot.gold:
        yield from _gold_metrics(snapshot.gold, snapshot.records)
    found = (extra or {}) | (snapshot.gold.observed if snapshot.gold else {})
    yield _metric("er_observed_accuracy", "Accuracy on labelled records; optimistic on a sample.", found, "measure")


def _alert_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    zeros = dict.fromkeys(KINDS, 0)
    firing = zeros | Counter(alert.kind for alert in snapshot.alerts if alert.firing)
    yield _metric("er_alerts", "Open alerts that are not acknowledged.", firing, "kind")
    silenced = zeros | Counter(alert.kind for alert in snapshot.alerts if alert.is_open and not alert.firing)
    yield _metric("er_alerts_acknowledged", "Open alerts that a user has acknowledged.", silenced, "kind")
    yield _metric("er_score_drift", "1 while a score-drift alert fires.", firing[SCORE_DRIFT])
    ids = {alert.id for alert in snapshot.alerts if alert.firing}
    below = {measure: minimum_alert_id(measure) in ids for measure in snapshot.settings.minimums}
    yield _metric("er_below_minimum", "1 while the alert on this measure's --min fires.", below, "measure")


def _run_metrics(series: RunSeries) -> Iterator[Metric]:
    run = series.latest
    yield _metric("er_run_passed", "1 if the latest run is no worse than its baseline, or was accepted.", run.is_good)
    yield _metric("er_run_timestamp_seconds", "When the latest run was taken.", run.time)
    merges = {"lost": run.lost, "gained": run.gained}
    yield _metric("er_run_merges_ratio", "The latest run's change, as a share of its baseline's.", merges, "change")
    yield _metric("er_run_moved_records_ratio", "The share of records whose cluster id changed.", run.moved)
    yield _metric(
        "er_run_overall_lost_merges_ratio", "The share of merges lost over all kept runs.", series.overall_lost
    )


def verdict_metrics(
    snapshot: Snapshot, context: VerdictContext, gold_notices: tuple[Notice, ...] = ()
) -> Iterator[Metric]:
    """Yield the verdict, and the count of notices by code."""
    verdict = decide_verdict(snapshot, context).value
    verdicts = {each: each == verdict for each in VERDICTS}
    yield _metric("er_verdict", "1 for the verdict that stands, and 0 for the other two.", verdicts, "verdict")
    codes = Counter(notice.code for notice in all_notices(snapshot, context, gold_notices))
    yield _metric("er_notices", "Warnings that bear on the result.", codes, "code")
    if context.run:
        yield from _run_metrics(context.run)


def _gold_metrics(gold: GoldHistograms, records: int) -> Iterator[Metric]:
    seen = gold.records - gold.unseen
    yield _metric("er_gold_seen_ratio", "The share of gold records that are in the log.", ratio(seen, gold.records))
    yield _metric("er_gold_labelled_ratio", "The share of seen records that have a label.", ratio(seen, records))
    yield _histogram("er_entity_composition", "Clusters by their gold entities; a lower bound on a sample.", gold.ec)
    yield _histogram("er_entity_distribution", "Gold entities by the clusters that they are spread over.", gold.ed)
    yield _metric("er_entity_composition_max", "The highest EC; a lower bound on sampled gold.", highest(gold.ec))
    yield _metric("er_entity_distribution_max", "The highest ED.", highest(gold.ed))
    cells: Counter[tuple[str, ...]] = Counter()
    for (ec, purity), clusters in gold.ec_purity.items():
        cells[BIN_NAMES[bisect_left(BOUNDS, ec)], f"{purity:.1f}"] += clusters
    yield _metric("er_clusters_by_purity", "Clusters by band of EC and by purity.", cells, "ec", "purity")


def _analysis_metrics(analysis: BackgroundAnalysis) -> Iterator[Metric]:
    yield _intervals("er_estimated_accuracy", "Accuracy of all clusters", analysis.summary.estimated or {})
    if audited := analysis.summary.audited:
        yield _intervals("er_audited_accuracy", "Accuracy by the answers to questions", audited.measures())
    figures = {name: figure for name, figure in best_figures(analysis.summary).items() if figure.for_all_records}
    yield _intervals("er_accuracy", "Accuracy for all records, from the best evidence", figures)
    if decisions := analysis.summary.decision_accuracy:
        shares = {"precision": decisions.precision, "recall": decisions.recall, "f1": decisions.f1}
        yield _metric("er_decision_accuracy", "Of the standing decisions, with no closure.", shares, "measure")
    if pairs := analysis.summary.pair_gold:
        yield _metric("er_non_matches_clustered", "Labelled non-matches in one cluster.", pairs.non_matches_together)
    if unit := analysis.stability:
        values = {(measure, analysis.stability_by): getattr(unit, measure) for measure in STABILITY_NAMES}
        yield _metric("er_stability", "The measures of Niu et al., by segment or window.", values, "measure", "by")
        best = {name[:100]: each.max_f for name, each in unit.datasets.items()}
        yield _metric("er_segment_max_f", "The best F of each segment or window.", best, "segment")
        yield _metric("er_stability_left_out_total", "Judged decisions in segments past the 32nd.", analysis.left_out)


def _health_metrics(health: MonitorHealth) -> Iterator[Metric]:
    yield _metric("er_source_up", "1 while the source can be read.", health.source_up)
    yield _metric("er_source_lag", "What the source holds that is unread.", {health.lag_unit: health.lag}, "unit")
    yield _metric("er_last_event_timestamp_seconds", "When an event last arrived.", health.last_event)
    sources = health.sources
    yield _metric("er_input_up", "1 while this source can be read.", {s.name: s.up for s in sources}, "source")
    lags = {(source.name, source.lag_unit): source.lag for source in sources}
    yield _metric("er_input_lag", "What this source holds that is unread.", lags, "source", "unit")
    last = {source.name: source.last_event for source in sources}
    yield _metric("er_input_last_event_timestamp_seconds", "When this source last gave an event.", last, "source")
    events = {source.name: source.events for source in sources}
    yield _metric("er_input_events_total", "Valid events from this source.", events, "source")
    if deliveries := health.deliveries:
        yield _metric("er_notifications_sent_total", "Notifications that were delivered.", deliveries.sent)
        yield _metric("er_notification_failures_total", "Failed attempts to deliver one.", deliveries.failed)
    yield _metric("er_journal_bytes", "The size of the journal.", health.journal_bytes)
    yield _metric("er_gold_file_ok", "0 while the gold file is broken and an older gold is in force.", health.gold_ok)


def live_metrics(
    snapshot: Snapshot | None, health: MonitorHealth, analysis: BackgroundAnalysis | None
) -> Iterator[Metric]:
    """Yield every metric of a live monitor that has a value. `snapshot` is None until the journal is replayed."""
    metrics = [_metric("er_ready", "1 once the journal has been replayed.", snapshot is not None)]
    if snapshot:
        observed = analysis.summary.observed if analysis else None
        metrics += snapshot_metrics(snapshot, snapshot.curves.rolling_auc, observed)
        metrics += verdict_metrics(snapshot, health.context, analysis.summary.gold_notices if analysis else ())
        metrics += _health_metrics(health)
    if analysis:
        metrics += _analysis_metrics(analysis)
    return (metric for metric in metrics if metric.samples)
