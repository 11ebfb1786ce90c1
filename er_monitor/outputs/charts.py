"""Building blocks for charts, as JSON in the schema of plotly.js."""

import html
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from er_monitor.core.snapshot import Histogram
from er_monitor.errors import printable
from er_monitor.outputs.histogram_bins import BIN_NAMES, bin_counts

BLUE, RED, AMBER, GREEN, GREY = "#2563a8", "#c0362c", "#b97a00", "#2c7a4b", "#8a94a0"
_MORE_COLOURS = ("#7b52ab", "#14a0ab", "#d154a0", "#8c6239", "#97a11d", "#33415c", "#f0b429", "#6fb1f0")
PALETTE = (BLUE, "#e4762f", GREEN, RED, *_MORE_COLOURS)

# A part of a figure, in the schema of plotly.js.
PlotlyJson = dict[str, Any]


class Chart(NamedTuple):
    """A plotly.js figure with its title and caption."""

    title: str
    caption: str
    figure: PlotlyJson


def escape_label(value: object) -> str:
    """Escape users' text for a chart, since plotly.js interprets HTML tags and %{} templates in labels."""
    return html.escape(printable(value), quote=False).replace("%", "&#37;")


def figure(
    traces: list[PlotlyJson], x: str, y: str, *, xaxis: Any = None, yaxis: Any = None, **layout: Any
) -> PlotlyJson:
    """Return a figure in the project's style.

    Args:
        traces: The data series.
        x: The title of the horizontal axis.
        y: The title of the vertical axis.
        xaxis: Overrides for the horizontal axis's settings.
        yaxis: Overrides for the vertical axis's settings.
        **layout: Further layout settings.
    """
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


def line(x: Sequence[Any], y: Sequence[Any], colour: str, name: str | None = None, **line: Any) -> PlotlyJson:
    """Return a line trace through these points. With a `name`, it appears in the legend."""
    mode = "lines" if len(x) > 1 else "markers"
    trace = {"x": list(x), "y": list(y), "mode": mode, "line": {"color": colour, "width": 2, **line}}
    return trace | ({"name": name} if name else {})


def vertical_line(x: float, colour: str, label: str = "") -> PlotlyJson:
    """Return a dotted vertical line at `x`. With a `label`, it appears in the legend."""
    style = {"color": colour, "width": 1, "dash": "dot"}
    shape = {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": style}
    return shape | ({"name": label, "showlegend": True} if label else {})


def bars(histograms: dict[str, Histogram], x: str, y: str) -> PlotlyJson:
    """Return a bar chart of one or two named histograms, binned, with a logarithmic vertical axis."""
    counts = {name: bin_counts(histogram) for name, histogram in histograms.items()}
    bands = max([5, *(band + 1 for each in counts.values() for band, number in enumerate(each) if number)])
    top = max(1, *(max(each) for each in counts.values()))
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": BIN_NAMES[:bands],
            "y": [number or None for number in each[:bands]],
            "text": [f"{number:,}" for number in each[:bands]],
            "textposition": "outside",
            "cliponaxis": False,
            "marker": {"color": colour},
        }
        for (name, each), colour in zip(counts.items(), (GREY, BLUE)[-len(counts) :], strict=True)
    ]
    log_axis = {"type": "log", "dtick": 1, "range": [-0.3, np.log10(top) * 1.08 + 0.3]}
    return figure(traces, x, f"{y} (log scale)", xaxis={"type": "category"}, yaxis=log_axis)
