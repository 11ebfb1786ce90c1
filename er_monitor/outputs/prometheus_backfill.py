"""Write a replay's metrics as OpenMetrics text, which `promtool` can backfill into Prometheus."""

from bisect import bisect_right
from collections.abc import Iterator
from math import ceil
from pathlib import Path

from prometheus_client import Metric
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.registry import Collector

from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.core.snapshot import Snapshot
from er_monitor.errors import InputError
from er_monitor.outputs.prometheus_metrics import snapshot_metrics, verdict_metrics

MAX_SAMPLES = 2000
LABELS = {"job": "er-monitor-replay", "instance": "replay"}

# A snapshot, and the rolling AUC at its position.
HistoryPoint = tuple[Snapshot, float | None]


class _HistoryCollector(Collector):
    def __init__(self, points: list[HistoryPoint]) -> None:
        self._points = [(snapshot, auc) for snapshot, auc in points if snapshot.time is not None]
        if not self._points:
            raise InputError("--openmetrics needs a log whose events have a time")

    def collect(self) -> Iterator[Metric]:
        """Yield each metric with evenly spaced samples, like scrapes. Each shows the last point before its time."""
        times = [snapshot.time or 0 for snapshot, _ in self._points]
        first, last = ceil(times[0]), ceil(times[-1])
        series: dict[str, tuple[Metric, dict[tuple[object, ...], Metric]]] = {}
        for scrape_time in [*range(first, last, max(15, ceil((last - first) / MAX_SAMPLES))), last]:
            snapshot, auc = self._points[bisect_right(times, scrape_time) - 1]
            for family in (*snapshot_metrics(snapshot, auc), *verdict_metrics(snapshot, VerdictContext())):
                for sample in family.samples:
                    _, by_labels = series.setdefault(family.name, (family, {}))
                    key = tuple(value for name, value in sample.labels.items() if name != "le")
                    group = by_labels.setdefault(key, Metric(family.name, "", family.type))
                    group.add_sample(sample.name, sample.labels | LABELS, sample.value, scrape_time)
        for family, by_labels in series.values():
            family.samples = [sample for group in by_labels.values() for sample in group.samples]
            yield family


def write_openmetrics(path: Path, points: list[HistoryPoint]) -> None:
    """Write the metrics at each point to a file, timestamped with the times of the events.

    Raises:
        InputError: If no event has a time.
    """
    path.write_bytes(generate_latest(_HistoryCollector(points)))
