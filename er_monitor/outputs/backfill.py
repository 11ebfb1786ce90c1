"""A replay's metrics as OpenMetrics text, which `promtool` turns into blocks for Prometheus."""

from bisect import bisect_right
from collections.abc import Iterator
from math import ceil
from pathlib import Path

from prometheus_client import Metric
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.registry import Collector

from er_monitor.analysis.verdict import Context
from er_monitor.core.snapshot import Snapshot
from er_monitor.errors import InputError
from er_monitor.outputs.metrics import snapshot_metrics, verdict_metrics

MOST_SAMPLES = 2000
LABELS = {"job": "er-monitor-replay", "instance": "replay"}

# A snapshot, and the rolling AUC at that moment.
Moment = tuple[Snapshot, float | None]


class _History(Collector):
    def __init__(self, points: list[Moment]) -> None:
        self._points = [(now, auc) for now, auc in points if now.time is not None]
        if not self._points:
            raise InputError("--openmetrics needs a log whose events have a time")

    def collect(self) -> Iterator[Metric]:
        """Samples fall on an even grid, as scrapes would, each showing the last point before it."""
        times = [now.time or 0 for now, _ in self._points]
        first, last = ceil(times[0]), ceil(times[-1])
        series: dict[str, tuple[Metric, dict[tuple[object, ...], Metric]]] = {}
        for moment in [*range(first, last, max(15, ceil((last - first) / MOST_SAMPLES))), last]:
            now, auc = self._points[bisect_right(times, moment) - 1]
            for family in (*snapshot_metrics(now, auc), *verdict_metrics(now, Context())):
                _, by_labels = series.setdefault(family.name, (family, {}))
                for sample in family.samples:
                    key = tuple(value for name, value in sample.labels.items() if name != "le")
                    group = by_labels.setdefault(key, Metric(family.name, "", family.type))
                    group.add_sample(sample.name, sample.labels | LABELS, sample.value, moment)
        for family, by_labels in series.values():
            family.samples = [sample for group in by_labels.values() for sample in group.samples]
            yield family


def write_openmetrics(path: Path, points: list[Moment]) -> None:
    """Write the metrics at each of these points, under the times of their events."""
    path.write_bytes(generate_latest(_History(points)))
