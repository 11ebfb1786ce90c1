"""The table and charts of accuracy by group (`--by`)."""

from collections.abc import Sequence

from er_monitor.analysis.groups.accuracy_by_group import FEW_LABELS, AccuracyByGroup, GroupAccuracy
from er_monitor.analysis.groups.grouping import NO_VALUE
from er_monitor.analysis.intervals import Interval
from er_monitor.outputs.charts import BLUE, GREY, RED, Chart, PlotlyJson, escape_label, figure
from er_monitor.outputs.formatting import MEASURE_NAMES, NOTHING, count, interval, share
from er_monitor.outputs.tables import Table

SHOWN = ("pair_precision", "pair_recall", "bcubed_precision", "bcubed_recall")
GROUPS_CHARTED = 12
NAME_WIDTH = 18

_UNKNOWN = Interval(None, None, None)


def _name(value: str) -> str:
    return "(no value)" if value == NO_VALUE else value


def _figures(groups: AccuracyByGroup) -> tuple[dict[str, dict[str, Interval]], str]:
    """Return the figures by measure and group, from the best evidence, and a sentence that names that evidence."""
    each = groups.by_value.items()
    if any(group.estimated for _, group in each):
        found = {name: {value: g.estimated[name] if g.estimated else _UNKNOWN for value, g in each} for name in SHOWN}
        return found, "Estimated for all the group's records from the gold, with 95% intervals."
    if any(group.audited for _, group in each):
        found = {name: {value: getattr(g.audited, name, _UNKNOWN) for value, g in each} for name in SHOWN}
        return found, "From the answers, with 95% intervals."
    found = {name: {value: Interval((g.observed or {}).get(name), None, None) for value, g in each} for name in SHOWN}
    return found, "Observed on the labelled records alone."


def _measures(groups: AccuracyByGroup) -> dict[str, dict[str, Interval]]:
    figures = _figures(groups)[0]
    return {name: row for name, row in figures.items() if any(each.value is not None for each in row.values())}


def _cell(found: Interval) -> str:
    return share(found.value) + (f" ({interval(found.low, found.high)})" if found.low != found.high else "")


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
            *(_cell(row[value]) for row in measures.values()),
        ]
        for value, group in groups.by_value.items()
    ]
    header = ["Value", ">Records", ">In black holes", *([">Labels"] if labelled else [])]
    header += [MEASURE_NAMES[name] for name in measures]
    note = _figures(groups)[1] if measures else "Accuracy needs gold or answers."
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


def _dots(found: list[Interval], groups: list[GroupAccuracy]) -> PlotlyJson:
    def reach(end: str) -> list[float]:
        return [0 if each[end] is None else abs((each[end] or 0) - (each.value or 0)) for each in found]

    return {
        "x": [each.value for each in found],
        "mode": "markers",
        "cliponaxis": False,
        "marker": {"size": 9, "color": [GREY if group.too_few_labels else BLUE for group in groups]},
        "error_x": {"array": reach("high"), "arrayminus": reach("low"), "color": GREY, "width": 0},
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
            _figures(groups)[1] + few + cut,
            _by_group(_dots([row[value] for value in values], shown), values, MEASURE_NAMES[measure], range=[0, 1.02]),
        )
        for measure, row in _measures(groups).items()
    ]
    if any(group.in_black_holes for group in shown):
        bars = {"type": "bar", "orientation": "h", "x": [g.in_black_holes for g in shown], "marker": {"color": RED}}
        chart = _by_group(bars, values, "Share of the group's records", tickformat=".2~%", rangemode="tozero")
        drawn.append(Chart("In black holes", "This needs no labels." + cut, chart))
    return drawn
