"""Charts, as figures for plotly.js."""

import html
from collections import Counter
from collections.abc import Sequence
from math import log
from typing import Any, NamedTuple

import numpy as np

from er_monitor.analysis.timeline import Point
from er_monitor.core.snapshot import Histogram, Snapshot
from er_monitor.errors import printable
from er_monitor.outputs import words
from er_monitor.outputs.metrics import BAND_NAMES, banded

BLUE, RED, AMBER, GREEN, GREY = "#2563a8", "#c0362c", "#b97a00", "#2c7a4b", "#8a94a0"
PALETTE = (
    BLUE,
    "#e4762f",
    GREEN,
    RED,
    "#7b52ab",
    "#14a0ab",
    "#d154a0",
    "#8c6239",
    "#97a11d",
    "#33415c",
    "#f0b429",
    "#6fb1f0",
)
MARKED_ALERTS = 40

# An axis fitted to the data would make a wobble in the fourth decimal look like a collapse.
_AUC_AXIS = {"autorangeoptions": {"include": [0.95, 1]}}


class Chart(NamedTuple):
    title: str
    caption: str
    figure: dict[str, Any]


def _text(value: object) -> str:
    """plotly.js reads tags and %{} templates in text, so users' text goes in as entities."""
    return html.escape(printable(value), quote=False).replace("%", "&#37;")


def _figure(
    traces: list[dict[str, Any]], x: str, y: str, *, xaxis: Any = None, yaxis: Any = None, **layout: Any
) -> dict[str, Any]:
    axis = {"automargin": True, "gridcolor": "#e8ebef", "zeroline": False, "fixedrange": True}
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    return {
        "data": traces,
        "layout": {
            "margin": {"l": 10, "r": 12, "t": 14, "b": 10},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#39424e"},
            "showlegend": sum("name" in trace for trace in traces) > 1,
            "legend": legend,
            "xaxis": axis | {"title": {"text": x, "standoff": 8}} | (xaxis or {}),
            "yaxis": axis | {"title": {"text": y, "standoff": 8}} | (yaxis or {}),
            **layout,
        },
    }


def _line(x: Sequence[Any], y: Sequence[Any], colour: str, name: str | None = None, **line: Any) -> dict[str, Any]:
    trace = {
        "x": list(x),
        "y": list(y),
        "mode": "lines" if len(x) > 1 else "markers",
        "line": {"color": colour, "width": 2, **line},
    }
    return trace | ({"name": name} if name else {})


def _rule(x: float, colour: str, label: str = "") -> dict[str, Any]:
    shape = {
        "type": "line",
        "x0": x,
        "x1": x,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": colour, "width": 1, "dash": "dot"},
    }
    return shape | ({"name": label, "showlegend": True} if label else {})


def _count_axis(values: list[int | None]) -> dict[str, Any]:
    return {"rangemode": "tozero"} | ({"dtick": 1} if max(value or 0 for value in values) < 6 else {})


def timeline(points: list[Point], now: Snapshot) -> list[Chart]:
    rows = [point.to_dict() for point in points]
    marked = sorted(now.alerts, key=lambda alert: (bool(alert.status), not alert.is_open, -alert.size))[:MARKED_ALERTS]
    first_of_kind = {alert.kind: alert for alert in marked}.values()
    rules = [
        _rule(
            alert.opened_at,
            RED if alert.status else AMBER,
            ("Black-hole alert" if alert.status else "Drift alert") * (alert in first_of_kind),
        )
        for alert in marked
    ]
    series = (
        ("largest_cluster", "Largest cluster", "Records", "A jump means that clusters have merged."),
        (
            "max_ec",
            "Highest Entity Composition",
            "Entities in one cluster",
            f"1 is perfect. {words.ec_caveat(now)}",
        ),
        (
            "rolling_auc",
            "Rolling AUC",
            "AUC",
            "How well the latest scores rank true pairs above false ones: 1 is perfect, 0.5 is chance.",
        ),
    )
    return [
        Chart(
            title,
            caption,
            _figure(
                [_line([row["position"] for row in rows], [row[key] for row in rows], BLUE) | {"showlegend": False}],
                "Events",
                unit,
                xaxis={"range": [0, max(1, now.position)]},
                yaxis=_AUC_AXIS if key == "rolling_auc" else _count_axis([row[key] for row in rows]),
                shapes=rules,
                showlegend=bool(rules),
            ),
        )
        for key, title, unit, caption in series
        if any(row[key] is not None for row in rows)
    ]


def bars(histograms: dict[str, Histogram], x: str, y: str) -> dict[str, Any]:
    counts = {name: banded(histogram) for name, histogram in histograms.items()}
    bands = max([5, *(band + 1 for each in counts.values() for band, number in enumerate(each) if number)])
    top = max(1, *(max(each) for each in counts.values()))
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": BAND_NAMES[:bands],
            "y": [number or None for number in each[:bands]],
            "text": [f"{number:,}" for number in each[:bands]],
            "textposition": "outside",
            "cliponaxis": False,
            "marker": {"color": colour},
        }
        for (name, each), colour in zip(counts.items(), (GREY, BLUE)[-len(counts) :], strict=True)
    ]
    return _figure(
        traces,
        x,
        f"{y} (log scale)",
        xaxis={"type": "category"},
        yaxis={"type": "log", "dtick": 1, "range": [-0.3, np.log10(top) * 1.08 + 0.3]},
    )


def histograms(now: Snapshot) -> list[Chart]:
    sizes = Chart(
        "Cluster sizes",
        "A bar that stands far to the right of the others deserves a look.",
        bars({"": now.sizes}, "Records in the cluster", "Clusters"),
    )
    if not now.gold or not now.gold.ec:
        return [sizes]
    cells = now.gold.ec_purity
    top = max(cells.values())
    bubbles = {
        "x": [ec for ec, _ in cells],
        "y": [purity for _, purity in cells],
        "text": [
            f"{words.counted(number, 'cluster')} with EC {ec}, purity up to {purity}"
            for (ec, purity), number in cells.items()
        ],
        "hoverinfo": "text",
        "mode": "markers",
        "marker": {
            "size": [10 + 24 * log(number) / log(top + 1) for number in cells.values()],
            "color": [RED if ec >= now.settings.max_ec else BLUE for ec, _ in cells],
            "opacity": 0.65,
        },
    }
    ticks = {
        "type": "log",
        "tickvals": [1, 2, 3, 5, 10, 20, 50, 100, 300, 1000, 10_000],
        "range": [-0.15, np.log10(max(5, *now.gold.ec)) + 0.15],
    }
    return [
        Chart(
            "Entity Composition (EC)",
            f"How many real entities each cluster holds. Anything above 1 is a false merge. {words.ec_caveat(now)}",
            bars({"": now.gold.ec}, "Entities in the cluster", "Clusters"),
        ),
        Chart(
            "Entity Distribution (ED)",
            "How many clusters each real entity is spread over. Anything above 1 is a missed match.",
            bars({"": now.gold.ed}, "Clusters that the entity is in", "Entities"),
        ),
        Chart(
            "EC by purity",
            "Purity is the share of a cluster's labelled records that its main entity holds. "
            "Larger circles stand for more "
            "clusters. Top left is healthy; black holes lie to the lower right, in red.",
            _figure(
                [bubbles],
                "Entities in the cluster (log scale)",
                "Purity",
                xaxis=ticks,
                yaxis={"range": [0, 1.15], "dtick": 0.2},
            ),
        ),
        sizes,
    ]


def accuracy(now: Snapshot) -> list[Chart]:
    charts = []
    if now.estimated and now.sampled and now.gold:
        known = {key: value for key, value in now.estimated.items() if None not in value.values()}
        names = [words.MEASURE_NAMES[key] for key in known]
        value, low, high = (
            np.array([each[bound] for each in known.values()], float) for bound in ("value", "low", "high")
        )
        spread = {"array": (high - value).tolist(), "arrayminus": (value - low).tolist(), "color": BLUE}
        traces = [
            {
                "name": "Estimated",
                "x": value.tolist(),
                "y": names,
                "mode": "markers",
                "error_x": spread,
                "marker": {"color": BLUE, "size": 9},
            },
            {
                "name": "In the sample",
                "x": [now.gold.observed[key] for key in known],
                "y": names,
                "mode": "markers",
                "marker": {"color": GREY, "symbol": "x-thin-open", "size": 8},
            },
        ]
        figure = _figure(traces, "", "", xaxis={"range": [0, 1.03]}, yaxis={"autorange": "reversed"})
        charts.append(Chart("Estimates for all records", "Each bar is a 95% interval.", figure))
    tally = now.curves.overall
    if (auc := tally.auc()) is not None:
        true, false = (np.append(0, np.cumsum(weights[::-1])) / weights.sum() for weights in (tally.true, tally.false))
        kept = np.unique(np.searchsorted(true + false, np.linspace(0, 2, 300)).clip(1, len(true) - 1)[:, None] - [0, 1])
        traces = [
            _line([0, 1], [0, 1], GREY, dash="dot"),
            _line(false[kept].round(4).tolist(), true[kept].round(4).tolist(), BLUE),
        ]
        caption = (
            f"AUC is {auc:.3f} over {now.curves.judged:,} judged decisions. The nearer the curve to the top left, "
            "the better the scores."
        )
        charts.append(
            Chart(
                "ROC curve",
                caption,
                _figure(traces, "Share of false pairs accepted", "Share of true pairs accepted"),
            )
        )
    return charts


def sweep(result: dict[str, Any]) -> list[Chart]:
    entries = result["thresholds"]
    x = [entry["threshold"] for entry in entries]
    marks = (("recommended", GREEN, "Recommended"), ("black_holes_from", RED, "Black holes set in"))
    rules = [_rule(result[key], colour, label) for key, colour, label in marks if result[key] is not None]
    largest = _line(x, [entry["largest_cluster"] for entry in entries], BLUE) | {"showlegend": False}
    charts = [
        Chart(
            "Largest cluster by threshold",
            "Lower thresholds accept more pairs, until clusters collapse into each other.",
            _figure(
                [largest],
                "Threshold",
                "Records (log scale)",
                yaxis={"type": "log", "dtick": "D2"},
                shapes=rules,
                showlegend=bool(rules),
            ),
        )
    ]
    if result["recommended_by"]:
        traces = [
            _line(x, [entry["closure_f1"] for entry in entries], BLUE, "After closure"),
            _line(x, [entry["decision_accuracy"]["f1"] for entry in entries], GREY, "Decisions alone"),
        ]
        caption = (
            "Decisions can look good at a threshold where the clusters that they build are poor. "
            "Trust the F1 after closure."
        )
        charts.insert(
            0,
            Chart(
                "F1 by threshold",
                caption,
                _figure(traces, "Threshold", "Pairwise F1", yaxis={"range": [0, 1.03]}, shapes=rules),
            ),
        )
    return charts


def cluster(found: dict[str, Any]) -> list[Chart]:
    drawing, growth = found["drawing"], found["growth"]
    points = drawing["points"]
    common = [group for group, _ in Counter(drawing["groups"]).most_common() if group >= 0]
    colours = dict(zip(common, PALETTE, strict=False))
    x, y = (
        [value for one, other in drawing["edges"] for value in (points[one][axis], points[other][axis], None)]
        for axis in (0, 1)
    )
    members = {
        "x": [point[0] for point in points],
        "y": [point[1] for point in points],
        "text": list(map(_text, drawing["names"])),
        "hoverinfo": "text",
        "mode": "markers",
        "marker": {
            "size": 7,
            "color": [colours.get(group, "#b9c0c9") for group in drawing["groups"]],
            "line": {"color": "white", "width": 0.5},
        },
    }
    hidden = {"visible": False}
    part = f"The {len(points):,} nearest of its records" if len(points) < found["size"] else "Its records"
    end = [{"position": found["position"], "size": found["size"]}]
    positions, sizes = ([point[key] for point in growth + end] for key in ("position", "size"))
    steps = _line(positions, sizes, RED, shape="hv")
    return [
        Chart(
            "Growth",
            "Its largest part, as the links that still stand were made.",
            _figure([steps], "Events", "Records", yaxis={"rangemode": "tozero"}),
        ),
        Chart(
            "Links",
            f"{part}, coloured by {drawing['by']}. All but the {len(PALETTE)} largest groups are grey.",
            _figure(
                [_line(x, y, "#c3cad3", width=0.6) | {"hoverinfo": "skip"}, members],
                "",
                "",
                xaxis=hidden,
                yaxis=hidden,
            ),
        ),
    ]


def spider(units: dict[str, Any]) -> Chart:
    keys = [*words.STABILITY_NAMES, "max_f"]
    traces = [
        {
            "type": "scatterpolar",
            "name": _text(name),
            "r": [unit[key] for key in keys],
            "theta": [words.STABILITY_NAMES[key] for key in keys],
            "line": {"color": PALETTE[index % len(PALETTE)]},
        }
        for index, (name, unit) in enumerate(units.items())
    ]
    polar = {
        "radialaxis": {"range": [0, 1], "angle": 90, "tickangle": 90, "dtick": 0.25},
        "angularaxis": {"rotation": 90, "direction": "clockwise"},
    }
    figure = _figure(
        traces, "", "", polar=polar, margin={"l": 60, "r": 60, "t": 30, "b": 30}, legend={"orientation": "h"}
    )
    return Chart("The five measures", "Further out is better on every axis.", figure)


def shifts(diff: dict[str, Any]) -> list[Chart]:
    measures = (
        (
            "ec",
            "Entity Composition (EC)",
            "Entities in the cluster",
            "Clusters",
            "A move to the right means more false merges.",
        ),
        (
            "ed",
            "Entity Distribution (ED)",
            "Clusters that the entity is in",
            "Entities",
            "A move to the right means more missed matches.",
        ),
    )
    return [
        Chart(
            title,
            caption,
            bars(
                {run.title(): {int(k): n for k, n in diff[run][key].items()} for run in ("before", "after")},
                x,
                y,
            ),
        )
        for key, title, x, y, caption in measures
        if diff["after"][key]
    ]
