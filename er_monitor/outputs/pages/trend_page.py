"""The sentences, table and charts of `trend`, for its report and for the terminal."""

from collections.abc import Sequence

from rich.console import Group

from er_monitor.analysis.comparison.release_verdict import SAME, UNKNOWN, WORSE
from er_monitor.analysis.comparison.trend import Trend, TrendRow
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.overview.verdict import OK
from er_monitor.outputs import terminal
from er_monitor.outputs.charts import (
    AMBER,
    BLUE,
    GREEN,
    RED,
    Chart,
    PlotlyJson,
    escape_label,
    figure,
    line,
    vertical_line,
)
from er_monitor.outputs.formatting import NOTHING, count, counted, highest, sentence, share
from er_monitor.outputs.pages import notices_and_inputs
from er_monitor.outputs.tables import Table


def step_folder(number: int) -> str:
    """Name the subfolder for the diff that leads to run `number`, counting runs from 1."""
    return f"step-{number}"


def tone(trend: Trend) -> str:
    """Choose the headline's colour. Green needs no `worse` or `unknown` step, and a latest run that is `ok`."""
    changes = {run.change for run in trend.runs}
    return "bad" if WORSE in changes else "warn" if UNKNOWN in changes or trend.runs[-1].verdict != OK else "good"


def sentences(trend: Trend) -> list[str]:
    """Say which steps made things worse, and how the latest run stands."""
    runs = trend.runs
    last = runs[-1]
    worse, unsure = ([run for run in runs if run.change == change] for change in (WORSE, UNKNOWN))
    steps = counted(len(runs) - 1, "step")
    if worse:
        lines = [f"{len(worse):,} of {steps} made things worse."]
    elif unsure:
        lines = [f"{len(unsure):,} of {steps} cannot be judged."]
    else:
        lines = [f"None of {steps} made things worse." if len(runs) > 1 else "One run shows no trend."]
    lines += [sentence(f"to {run.name}: {run.change_reasons[0]}") for run in (worse or unsure)[:5]]
    lines.append(f"The latest run has {counted(last.black_holes, 'black hole')}, and the verdict {last.verdict}.")
    if last.ec_is_lower_bound and not last.estimated:
        lines.append("Precision on a partial sample is optimistic, and EC is a lower bound.")
    return lines


def _with_interval(found: Interval) -> str:
    return share(found.value) + (f" ({found.low:.2f} to {found.high:.2f})" if found.low is not None else "")


def table(trend: Trend) -> Table:
    """Build the table with a row for each run."""
    labelled = any(run.observed for run in trend.runs)
    rows: list[Sequence[str]] = []
    for run in trend.runs:
        precision, recall, f1 = (run.best_estimate(f"pair_{name}") for name in ("precision", "recall", "f1"))
        accuracy = [share(precision.value), share(recall.value), _with_interval(f1), count(highest(run.ec))]
        change = run.change.upper() if run.change == WORSE else run.change or NOTHING
        sizes = map(count, (run.changed_company, run.records, run.largest_cluster, run.black_holes))
        rows.append([run.name, change, *sizes, *(accuracy if labelled else [])])
    header = ["Run", "Step", ">Moved", ">Records", ">Largest", ">Black holes"]
    note = "Moved: records whose cluster-mates changed. "
    if labelled:
        header += [">Precision", ">Recall", ">F1", ">Top EC"]
        note += "Accuracy is pairwise."
    return Table("Runs", header, rows, note)


def steps(trend: Trend) -> list[tuple[str, str, TrendRow]]:
    """List each step that changed something: its report's path, the earlier run's name and the later run."""
    pairs = enumerate(zip(trend.runs, trend.runs[1:], strict=False), 2)
    return [
        (f"{step_folder(number)}/report.html", before.name, after)
        for number, (before, after) in pairs
        if after.change != SAME or after.changed_company
    ]


def _measure_trace(runs: list[TrendRow], measure: str, colour: str, name: str) -> PlotlyJson:
    found = [run.best_estimate(measure) for run in runs]
    above = [each.high - each.value if each.high is not None and each.value is not None else 0 for each in found]
    below = [each.value - each.low if each.low is not None and each.value is not None else 0 for each in found]
    errors = {"array": above, "arrayminus": below, "thickness": 1, "visible": any(above + below)}
    return line(range(len(runs)), [each.value for each in found], colour, name) | {"error_y": errors}


def charts(trend: Trend) -> list[Chart]:
    """Build the charts of accuracy, EC, ED, size and moved records, with a mark at each `worse` step."""
    runs = trend.runs
    worse = [at for at, run in enumerate(runs) if run.change == WORSE]
    marks = [vertical_line(at, RED, "Worse" if at == worse[0] else "") for at in worse]
    names = [escape_label(run.name if len(run.name) < 23 else f"{run.name[:8]}…{run.name[-13:]}") for run in runs]
    x = list(range(len(runs)))
    axis = {"tickvals": x, "ticktext": names, "tickangle": -30, "ticklabeloverflow": "allow"}

    def chart(title: str, caption: str, unit: str, traces: list[PlotlyJson]) -> list[Chart]:
        traces = [trace | {"mode": "lines+markers"} for trace in traces if any(y is not None for y in trace["y"])]
        scale = {"rangemode": "tozero"} if unit != "Share" else {"autorangeoptions": {"include": [0.9, 1]}}
        drawn = figure(traces, "", unit, xaxis=axis, yaxis=scale, shapes=marks, showlegend=True)
        return [Chart(title, caption, drawn)] if traces else []

    def accuracy(kind: str) -> list[PlotlyJson]:
        parts = (("precision", BLUE, "Precision"), ("recall", AMBER, "Recall"), ("f1", GREEN, "F1"))
        return [_measure_trace(runs, f"{kind}_{part}", colour, name) for part, colour, name in parts]

    ec, ed = [highest(run.ec) for run in runs], [highest(run.ed) for run in runs]
    worst = [line(x, ec, BLUE, "Highest EC"), line(x, ed, AMBER, "Highest ED")]
    largest = [line(x, [run.largest_cluster for run in runs], BLUE, "Largest cluster")]
    moved = [line(x, [run.changed_company for run in runs], BLUE, "Records that changed company")]
    return [
        *chart("Pairwise accuracy", "Large clusters weigh most. Bars are 95% intervals.", "Share", accuracy("pair")),
        *chart("B-cubed accuracy", "Each record weighs the same.", "Share", accuracy("bcubed")),
        *chart("Merging and splitting", "EC: entities in one cluster. ED: clusters of one entity.", "Count", worst),
        *chart("Largest cluster", "A jump means that clusters have merged.", "Records", largest),
        *chart("Movement", "Among the records that the run before also holds.", "Records", moved),
    ]


def text(trend: Trend) -> Group:
    """Render what `trend` prints on a terminal."""
    shown = notices_and_inputs.notices(trend.notices), table(trend)
    return Group(terminal.sentences(sentences(trend), tone(trend)), *map(terminal.table, shown))
