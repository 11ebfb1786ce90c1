"""The charts of the audit report and the live page."""

from math import log

import numpy as np

from er_monitor.analysis.summary import Summary
from er_monitor.analysis.timeline import Point
from er_monitor.core.snapshot import Snapshot
from er_monitor.outputs.figures import AMBER, BLUE, GREY, RED, Chart, Plotly, bars, figure, line, rule
from er_monitor.outputs.pages.audit_page import ec_caveat
from er_monitor.outputs.words import MEASURE_NAMES, counted

MARKED_ALERTS = 40

# An axis fitted to the data would make a wobble in the fourth decimal look like a collapse.
_AUC_AXIS = {"autorangeoptions": {"include": [0.95, 1]}}


def _count_axis(values: list[int | None]) -> Plotly:
    return {"rangemode": "tozero"} | ({"dtick": 1} if max(value or 0 for value in values) < 6 else {})


def _series(rows: list[Point], key: str) -> Plotly:
    """A figure that has only just become known, as when gold is added, would be too short a line to see."""
    values = [getattr(row, key) for row in rows]
    few = sum(value is not None for value in values) < 5
    style = {"mode": "lines+markers", "cliponaxis": False} if few else {}
    return line([row.position for row in rows], values, BLUE) | style | {"showlegend": False}


def timeline(rows: list[Point], now: Snapshot) -> list[Chart]:
    """The main figures along the stream, with a mark where each alert opened."""
    marked = sorted(now.alerts, key=lambda alert: (bool(alert.status), not alert.is_open, -alert.size))[:MARKED_ALERTS]
    first_of_kind = {alert.kind: alert for alert in marked}.values()
    rules = [
        rule(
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
            f"The most real entities in any one cluster: 1 is perfect. {ec_caveat(now)}",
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
            figure(
                [_series(rows, key)],
                "Events",
                unit,
                xaxis={"range": [0, max(1, now.position)]},
                yaxis=_AUC_AXIS if key == "rolling_auc" else _count_axis([getattr(row, key) for row in rows]),
                shapes=rules,
                showlegend=bool(rules),
            ),
        )
        for key, title, unit, caption in series
        if any(getattr(row, key) is not None for row in rows)
    ]


def histograms(now: Snapshot) -> list[Chart]:
    """Cluster sizes, and with gold EC, ED and purity."""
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
            f"{counted(number, 'cluster')} with EC {ec}, purity up to {purity}"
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
            f"How many real entities each cluster holds. Anything above 1 is a false merge. {ec_caveat(now)}",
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
            figure(
                [bubbles],
                "Entities in the cluster (log scale)",
                "Purity",
                xaxis=ticks,
                yaxis={"range": [0, 1.15], "dtick": 0.2},
            ),
        ),
        sizes,
    ]


def accuracy(now: Summary) -> list[Chart]:
    """The estimates with their intervals, and the ROC curve."""
    charts = []
    if now.estimated and now.sampled and now.gold:
        known = {key: value for key, value in now.estimated.items() if value.low is not None}
        names = [MEASURE_NAMES[key] for key in known]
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
        drawn = figure(traces, "", "", xaxis={"range": [0, 1.03]}, yaxis={"autorange": "reversed"})
        charts.append(Chart("Estimates for all records", "Each bar is a 95% interval.", drawn))
    tally = now.curves.overall
    if (auc := tally.auc()) is not None:
        true, false = (np.append(0, np.cumsum(weights[::-1])) / weights.sum() for weights in (tally.true, tally.false))
        kept = np.unique(np.searchsorted(true + false, np.linspace(0, 2, 300)).clip(1, len(true) - 1)[:, None] - [0, 1])
        traces = [
            line([0, 1], [0, 1], GREY, dash="dot"),
            line(false[kept].round(4).tolist(), true[kept].round(4).tolist(), BLUE),
        ]
        caption = (
            f"AUC is {auc:.3f} over {now.curves.judged:,} judged decisions. The nearer the curve to the top left, "
            "the better the scores."
        )
        charts.append(
            Chart(
                "ROC curve",
                caption,
                figure(traces, "Share of false pairs accepted", "Share of true pairs accepted"),
            )
        )
    return charts
