"""The sentences, tables and chart of `stability`, for its report and for the terminal."""

from collections.abc import Sequence
from itertools import starmap

from rich.console import Group

from er_monitor.analysis.thresholds.stability import DataSetScores, Stability, UnitScores, best_units
from er_monitor.outputs import terminal
from er_monitor.outputs.charts import PALETTE, Chart, escape_label, figure
from er_monitor.outputs.formatting import STABILITY_NAMES, score, share
from er_monitor.outputs.pages import notices_and_inputs
from er_monitor.outputs.tables import Table, first_rows


def sentences(units: dict[str, UnitScores]) -> list[str]:
    """Say which matcher does best, and how well."""
    names = best_units(units)
    best = units[names[0]]
    if len(names) > 1:
        return [f"{', '.join(names[:-1])} and {names[-1]} tie for best, with a comF of {share(best.com_f)}."]
    return [
        f"{names[0]} {'does best, with' if len(units) > 1 else 'has'} a comF of {share(best.com_f)}.",
        f"That is the mean of two figures. With the best threshold for each data set, its F1 averages "
        f"{share(best.max_f)}. "
        f"With one threshold for all ({score(best.mean_ct)}), "
        f"it averages {share(best.uni_f)}.",
    ]


def _data_set_row(name: str, scores: DataSetScores) -> Sequence[str]:
    counts = " / ".join(f"{round(weight, 1):,.15g}" for weight in (scores.tp, scores.fp, scores.fn))
    return [name, share(scores.max_f), score(scores.max_f_ct), share(scores.auc), counts]


def tables(units: dict[str, UnitScores]) -> list[Table]:
    """Build an overview table, and then a table of each unit's data sets."""
    header = ["Test unit", *(f">{name}" for name in STABILITY_NAMES.values())]
    rows = [[name, *(share(getattr(unit, key)) for key in STABILITY_NAMES)] for name, unit in units.items()]
    note = (
        "maxF: F with each data set's own best threshold. uniF: F with one threshold for all. comF: their mean. "
        "STD score: 1 when the best thresholds agree. ROC-AUC: how well scores rank true pairs above false ones."
    )
    shown = [Table("Stability and credibility", header, [*rows], note)]
    header = ["Data set", ">maxF", ">At threshold", ">ROC-AUC", "True / false / missed links, with no threshold"]
    for name, unit in units.items():
        shown.append(first_rows(f"Data sets of {name}", header, starmap(_data_set_row, unit.datasets.items()), 100))
    return shown


def radar_chart(units: dict[str, UnitScores]) -> Chart:
    """Build a radar chart of the five measures of each unit."""
    keys = [*STABILITY_NAMES, "max_f"]
    traces = [
        {
            "type": "scatterpolar",
            "name": escape_label(name),
            "r": [getattr(unit, key) for key in keys],
            "theta": [STABILITY_NAMES[key] for key in keys],
            "line": {"color": PALETTE[index % len(PALETTE)]},
        }
        for index, (name, unit) in enumerate(units.items())
    ]
    polar = {
        "radialaxis": {"range": [0, 1], "angle": 90, "tickangle": 90, "dtick": 0.25},
        "angularaxis": {"rotation": 90, "direction": "clockwise"},
    }
    margin = {"l": 50, "r": 55, "t": 25, "b": 10}
    drawn = figure(traces, "", "", polar=polar, height=440, margin=margin, legend={"orientation": "h"})
    return Chart("The five measures", "Further out is better on every axis.", drawn)


def text(result: Stability) -> Group:
    """Render what `stability` prints on a terminal."""
    shown = notices_and_inputs.notices(result.notices), *tables(result.units)[: 2 if len(result.units) == 1 else 1]
    return Group(terminal.sentences(sentences(result.units)), *map(terminal.table, shown))
