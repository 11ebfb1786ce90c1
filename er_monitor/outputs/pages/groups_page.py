"""The table and charts of accuracy by group (`--by`)."""

from collections import defaultdict
from collections.abc import Sequence

from er_monitor.analysis.groups.accuracy_by_group import FEW_LABELS, AccuracyByGroup, GroupAccuracy
from er_monitor.analysis.groups.grouping import NO_VALUE
from er_monitor.analysis.measures.headline_accuracy import ESTIMATE, EXACT, LABELLED_ONLY, UPPER_BOUND, Figure
from er_monitor.outputs.charts import BLUE, GREY, RED, Chart, PlotlyJson, escape_label, figure
from er_monitor.outputs.formatting import MEASURE_NAMES, NOTHING, count
from er_monitor.outputs.pages.accuracy_page import figure_text
from er_monitor.outputs.tables import Table

SHOWN = ("pair_precision", "pair_recall", "bcubed_precision", "bcubed_recall")
GROUPS_CHARTED = 12
NAME_WIDTH = 18

_CLAIMS = {
    EXACT: "Exact, from {}",
    ESTIMATE: "Estimated for all the group's records from {}, with 95% intervals",
    UPPER_BOUND: "Upper bounds, from {}",
    LABELLED_ONLY: "Observed on {} alone",
}


def _name(value: str) -> str:
    return "(no value)" if value == NO_VALUE else value


def _measures(groups: AccuracyByGroup) -> list[str]:
    return [name for name in SHOWN if any(name in group.accuracy for group in groups.by_value.values())]


def _evidence(groups: AccuracyByGroup, measures: Sequence[str]) -> str:
    """Say where the figures of these measures come from."""
    by_claim: dict[str, dict[str, None]] = defaultdict(dict)
    for name in measures:
        for found in filter(None, (group.accuracy.get(name) for group in groups.by_value.values())):
            by_claim[_CLAIMS[found.kind].format(found.source)][MEASURE_NAMES[name]] = None
    if len(by_claim) == 1:
        return f"{next(iter(by_claim))}."
    return " ".join(f"{claim}: {', '.join(names)}." for claim, names in by_claim.items())


def _labels(group: GroupAccuracy) -> str:
    return f"{count(group.labels)} (too few)" if group.too_few_labels else count(group.labels)


def table(groups: AccuracyByGroup | None) -> Table:
    """Build the table with one row for each group."""
    if not groups:
        return Table("", [], [])
    measures = _measures(groups)
    labelled = any(group.labels is not None for group in groups.by_value.values())
    rows: list[Sequence[str]] = [
        [
            _name(value),
            count(group.records),
            NOTHING if group.in_black_holes is None else f"{group.in_black_holes:.1%}",
            *([_labels(group)] if labelled else []),
            *(figure_text(group.accuracy.get(name)) for name in measures),
        ]
        for value, group in groups.by_value.items()
    ]
    header = ["Value", ">Records", ">In black holes", *([">Labels"] if labelled else [])]
    header += [MEASURE_NAMES[name] for name in measures]
    note = _evidence(groups, measures) if measures else "Accuracy needs gold or answers."
    if any(group.too_few_labels for group in groups.by_value.values()):
        note += f" A group with under {FEW_LABELS} labelled entities or pairs has too few to be judged by."
    return Table(f"By {groups.field}", header, rows, note)


def _by_group(trace: PlotlyJson, values: list[str], title: str, **xaxis: object) -> PlotlyJson:
    """Build a chart with one row per group. Rows are numbered, so two names that shorten alike stay apart."""
    names = [_name(value) for value in values]
    short = [name if len(name) <= NAME_WIDTH else name[: NAME_WIDTH - 1] + "\N{HORIZONTAL ELLIPSIS}" for name in names]
    rows = list(range(len(values)))
    yaxis = {"tickvals": rows, "ticktext": list(map(escape_label, short)), "range": [len(rows) - 0.5, -0.5]}
    return figure([trace | {"y": rows, "hoverinfo": "x"}], title, "", xaxis=xaxis, yaxis=yaxis)


def _dots(measure: str, groups: list[GroupAccuracy]) -> PlotlyJson:
    """Draw each group's figure with its interval. An upper bound is an arrow that points down the scale."""
    points, below, above, symbols = [], [], [], []
    for found in (group.accuracy.get(measure, Figure(None, None, None, LABELLED_ONLY, "")) for group in groups):
        point = found.high if found.kind == UPPER_BOUND else found.value
        points.append(point)
        below.append(0 if point is None or found.low is None else point - found.low)
        above.append(0 if point is None or found.high is None else found.high - point)
        symbols.append("triangle-left" if found.kind == UPPER_BOUND else "circle")
    return {
        "x": points,
        "mode": "markers",
        "cliponaxis": False,
        "marker": {"size": 9, "symbol": symbols, "color": [GREY if group.too_few_labels else BLUE for group in groups]},
        "error_x": {"array": above, "arrayminus": below, "color": GREY, "width": 0},
    }


def charts(groups: AccuracyByGroup) -> list[Chart]:
    """Chart each measure, and the share of records in black holes, for the largest groups."""
    values = sorted(groups.by_value, key=lambda value: -groups.by_value[value].records)[:GROUPS_CHARTED]
    shown = [groups.by_value[value] for value in values]
    cut = f" The {GROUPS_CHARTED} largest groups are drawn." if len(values) < len(groups.by_value) else ""
    few = " Grey marks too few labels." if any(group.too_few_labels for group in shown) else ""
    drawn = [
        Chart(
            MEASURE_NAMES[measure],
            _evidence(groups, [measure]) + few + cut,
            _by_group(_dots(measure, shown), values, MEASURE_NAMES[measure], range=[0, 1.02]),
        )
        for measure in _measures(groups)
    ]
    if any(group.in_black_holes for group in shown):
        bars = {"type": "bar", "orientation": "h", "x": [g.in_black_holes for g in shown], "marker": {"color": RED}}
        chart = _by_group(bars, values, "Share of the group's records", tickformat=".2~%", rangemode="tozero")
        drawn.append(Chart("In black holes", "This needs no labels." + cut, chart))
    return drawn
