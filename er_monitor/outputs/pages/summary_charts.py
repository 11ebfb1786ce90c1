"""The charts of the audit report and the live page."""

from math import log
from typing import Any

import numpy as np

from er_monitor.analysis.overview.summary import Summary
from er_monitor.analysis.overview.timeline import TimelinePoint
from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import BLACK_HOLE, LOST_MATCHES, REGRESSION, SCORE_DRIFT, moment
from er_monitor.core.snapshot import Snapshot
from er_monitor.outputs.charts import AMBER, BLUE, GREY, RED, Chart, PlotlyJson, bars, figure, line, vertical_line
from er_monitor.outputs.formatting import MEASURE_NAMES, counted, timestamp
from er_monitor.outputs.pages.summary_page import ec_caveat

MARKED_ALERTS = 40

# The alerts of limits are not marked: they open when the limits are checked, which in a replay is at the end.
_MARKER_COLOURS = {BLACK_HOLE: RED, LOST_MATCHES: "#7b52ab", REGRESSION: "#33415c", SCORE_DRIFT: AMBER}

# An axis fitted to the data would make a wobble in the fourth decimal look like a collapse.
_AUC_AXIS = {"autorangeoptions": {"include": [0.95, 1]}}
_PURITY_AXIS = {"range": [0, 1.15], "dtick": 0.2}
_HOVER = "%{y} at %{text}<extra></extra>"


def _date(point: TimelinePoint) -> str:
    return timestamp(point.time).rpartition(":")[0]  # to the minute


def _timeline_figure(
    points: list[TimelinePoint], values: list[Any], unit: str, markers: list[PlotlyJson]
) -> PlotlyJson:
    """Return the figure of one series, with a value (or None) for each point."""
    trace = line([point.position for point in points], values, BLUE) | {"showlegend": False}
    if timed := all(point.time is not None for point in points):
        trace |= {"text": [moment(point.position, point.time) for point in points], "hovertemplate": _HOVER}
    if sum(value is not None for value in values) < 5:  # the line would be too short to see
        trace |= {"mode": "lines+markers", "cliponaxis": False}
    counts = {"rangemode": "tozero"} | ({"dtick": 1} if max(value or 0 for value in values) < 6 else {})
    axes = {"xaxis": {"range": [0, max(1, points[-1].position)]}, "yaxis": _AUC_AXIS if unit == "AUC" else counts}
    title = f"Events, {_date(points[0])} to {_date(points[-1])} UTC" if timed else "Events"
    return figure([trace], title, unit, **axes, shapes=markers, showlegend=bool(markers))


def _alert_markers(snapshot: Snapshot) -> list[PlotlyJson]:
    """Return a vertical line where each alert opened. Black holes are left out first if there are too many."""
    alerts = [alert for alert in snapshot.alerts if alert.kind in _MARKER_COLOURS]
    alerts.sort(key=lambda alert: (alert.kind == BLACK_HOLE, not alert.is_open, -alert.size))
    in_legend = {alert.kind: alert.id for alert in alerts[:MARKED_ALERTS]}.values()
    return [
        vertical_line(a.opened_at, _MARKER_COLOURS[a.kind], KINDS[a.kind].title if a.id in in_legend else "")
        for a in alerts[:MARKED_ALERTS]
    ]


def _match_rate_chart(points: list[TimelinePoint], markers: list[PlotlyJson]) -> Chart:
    drawn = _timeline_figure(points, [point.match_rate for point in points], "Merges per new record", markers)
    expected = [point.expected_match_rate for point in points]
    drawn["data"].append(
        line([point.position for point in points], expected, GREY, dash="dash") | {"showlegend": False}
    )
    drawn["layout"]["yaxis"] |= {"dtick": None}
    caption = (
        "How often the latest records joined a cluster. The dashed line is the expected rate. "
        "If the rate falls far below it, matches are being lost."
    )
    return Chart("Match rate", caption, drawn)


def timeline(points: list[TimelinePoint], snapshot: Snapshot) -> list[Chart]:
    """Return charts of the main figures along the stream, with a marker where each alert opened."""
    markers = _alert_markers(snapshot)
    ec_caption = f"The most real entities in any one cluster: 1 is perfect. {ec_caveat(snapshot)}"
    auc_caption = "How well the latest scores rank true pairs above false ones: 1 is perfect, 0.5 is chance."
    series = (
        ("Largest cluster", "Records", "A jump means that clusters have merged.", [p.largest_cluster for p in points]),
        ("Highest Entity Composition (EC)", "Entities in one cluster", ec_caption, [p.max_ec for p in points]),
        ("Rolling AUC", "AUC", auc_caption, [p.rolling_auc for p in points]),
    )
    charts = [
        Chart(title, caption, _timeline_figure(points, values, unit, markers))
        for title, unit, caption, values in series
        if any(value is not None for value in values)
    ]
    if any(point.match_rate is not None for point in points):
        charts.insert(1, _match_rate_chart(points, markers))
    return charts


def histograms(snapshot: Snapshot) -> list[Chart]:
    """Return the chart of cluster sizes and, with gold, those of EC, ED and purity."""
    sizes = Chart(
        "Cluster sizes",
        "A bar that stands far to the right of the others deserves a look.",
        bars({"": snapshot.sizes}, "Records in the cluster", "Clusters"),
    )
    if not snapshot.gold or not snapshot.gold.ec:
        return [sizes]
    cells = snapshot.gold.ec_purity
    top = max(cells.values())
    bubbles = {
        "x": [ec for ec, _ in cells],
        "y": [purity for _, purity in cells],
        "text": [
            f"{counted(number, 'cluster')} with EC {ec}, purity up to {purity}"
            for (ec, purity), number in cells.items()
        ],
        "hoverinfo": "text",
        "mode": "markers",
        "marker": {
            "size": [10 + 24 * log(number) / log(top + 1) for number in cells.values()],
            "color": [RED if ec >= snapshot.settings.max_ec else BLUE for ec, _ in cells],
            "opacity": 0.65,
        },
    }
    ticks = {
        "type": "log",
        "tickvals": [1, 2, 3, 5, 10, 20, 50, 100, 300, 1000, 10_000],
        "range": [-0.15, np.log10(max(5, *snapshot.gold.ec)) + 0.15],
    }
    return [
        Chart(
            "Entity Composition (EC)",
            f"How many real entities each cluster holds. Anything above 1 is a false merge. {ec_caveat(snapshot)}",
            bars({"": snapshot.gold.ec}, "Entities in the cluster", "Clusters"),
        ),
        Chart(
            "Entity Distribution (ED)",
            "How many clusters each real entity is spread over. Anything above 1 is a missed match.",
            bars({"": snapshot.gold.ed}, "Clusters that the entity is in", "Entities"),
        ),
        Chart(
            "EC by purity",
            "Purity is the share of a cluster's labelled records that its main entity holds. "
            "Larger circles stand for more clusters. Top left is healthy; black holes lie to the lower right, in red.",
            figure([bubbles], "Entities in the cluster (log scale)", "Purity", xaxis=ticks, yaxis=_PURITY_AXIS),
        ),
        sizes,
    ]


def accuracy(summary: Summary) -> list[Chart]:
    """Return the chart of estimates with their intervals and the ROC curve, each if it is available."""
    charts = []
    if summary.estimated and summary.sampled and summary.gold:
        known = {key: value for key, value in summary.estimated.items() if value.low is not None}
        names = [MEASURE_NAMES[key] for key in known]
        value, low, high = (
            np.array([each[bound] for each in known.values()], float) for bound in ("value", "low", "high")
        )
        spread = {"array": (high - value).tolist(), "arrayminus": (value - low).tolist(), "color": BLUE}
        observed = [summary.gold.observed[key] for key in known]
        estimates = {"name": "Estimated", "x": value.tolist(), "error_x": spread, "marker": {"color": BLUE, "size": 9}}
        sample = {"name": "In the sample", "x": observed, "marker": {"color": GREY, "symbol": "x-thin-open", "size": 8}}
        traces: list[PlotlyJson] = [{**trace, "y": names, "mode": "markers"} for trace in (estimates, sample)]
        drawn = figure(traces, "", "", xaxis={"range": [0, 1.03]}, yaxis={"autorange": "reversed"})
        charts.append(Chart("Estimates for all records", "Each bar is a 95% interval.", drawn))
    counts = summary.curves.overall
    if (auc := counts.auc()) is not None:
        true, false = (np.append(0, np.cumsum(each[::-1])) / each.sum() for each in (counts.true, counts.false))
        kept = np.unique(np.searchsorted(true + false, np.linspace(0, 2, 300)).clip(1, len(true) - 1)[:, None] - [0, 1])
        curve = line(false[kept].round(4).tolist(), true[kept].round(4).tolist(), BLUE)
        traces = [line([0, 1], [0, 1], GREY, dash="dot"), curve]
        caption = (
            f"AUC is {auc:.3f} over {summary.curves.judged:,} judged decisions. The nearer the curve to the top left, "
            "the better the scores."
        )
        drawn = figure(traces, "Share of false pairs accepted", "Share of true pairs accepted")
        charts.append(Chart("ROC curve", caption, drawn))
    return charts
