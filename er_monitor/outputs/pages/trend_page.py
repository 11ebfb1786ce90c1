"""The sentences, table and charts of `trend`, for its report and for the terminal."""

from collections.abc import Sequence

from rich.console import Group

from er_monitor.analysis.comparison.release_verdict import DECIDING_MEASURES, SAME, UNKNOWN, WORSE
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
from er_monitor.outputs.formatting import EC_MEANING, MEASURE_NAMES, NOTHING, count, counted, highest, sentence, share
from er_monitor.outputs.pages import notices_and_inputs
from er_monitor.outputs.pages.diff_page import percent
from er_monitor.outputs.tables import Table


def step_folder(number: int) -> str:
    """Name the subfolder for the diff that leads to run `number`, counting runs from 1."""
    return f"step-{number}"


def tone(trend: Trend) -> str:
    """Choose the headline's colour. Green needs no regression, no `unknown` step, and a latest run that is `ok`."""
    if any(run.regression for run in trend.runs):
        return "bad"
    return "warn" if any(run.change == UNKNOWN for run in trend.runs) or trend.runs[-1].verdict != OK else "good"


def sentences(trend: Trend) -> list[str]:
    """Say which steps made things worse, and how the latest run stands."""
    runs = trend.runs
    last = runs[-1]
    worse = [run for run in runs if run.regression]
    unsure = [run for run in runs if run.change == UNKNOWN]
    steps = counted(len(runs) - 1, "step")
    if worse:
        proven = all(run.change == WORSE for run in worse)
        lines = [f"{len(worse):,} of {steps} {'made things worse' if proven else 'would be stopped as a regression'}."]
    elif unsure:
        lines = [f"{len(unsure):,} of {steps} cannot be judged."]
    else:
        lines = [f"None of {steps} made things worse." if len(runs) > 1 else "One run shows no trend."]
    for run in (worse or unsure)[:5]:
        lines.append(sentence(f"in the step to {run.name}, {run.change_reasons[0]}"))
        if run.causes and run.merges and run.merges.is_large_loss:
            lines[-1] += f" The likeliest cause is that {run.causes[0].describe()}."
    lines.append(f"The latest run has {counted(last.black_holes, 'black hole')}, and the verdict {last.verdict}.")
    if any(run.ec_is_lower_bound and not run.estimated for run in runs):
        lines.append("Precision on a partial sample is optimistic.")
    if any(run.ec_is_lower_bound for run in runs):
        lines.append("The gold is a sample, so EC is a lower bound on the number of real entities in a cluster.")
    return lines


def _with_interval(found: Interval) -> str:
    return share(found.value) + (f" ({found.low:.2f} to {found.high:.2f})" if found.low is not None else "")


def table(trend: Trend) -> Table:
    """Build the table with a row for each run."""
    labelled = any(run.observed for run in trend.runs)
    rows: list[Sequence[str]] = []
    for run in trend.runs:
        precision, recall, f1 = (run.best_estimate(f"pair_{name}") for name in ("precision", "recall", "f1"))
        top_ec = ("≥ " if run.ec_is_lower_bound and run.ec else "") + count(highest(run.ec))
        accuracy = [share(precision.value), share(recall.value), _with_interval(f1), top_ec]
        sizes = map(count, (run.records, run.largest_cluster, run.black_holes))
        rows.append([run.name, *sizes, *(accuracy if labelled else [])])
    header = ["Run", ">Records", ">Largest", ">Black holes"]
    if not labelled:
        return Table("Runs", header, rows)
    note = f"Accuracy is pairwise, on each run's own records. {EC_MEANING}"
    return Table("Runs", [*header, ">Precision", ">Recall", ">F1", ">Top EC"], rows, note)


def _compared_figures(run: TrendRow, measure: str) -> str:
    moved = (run.change_accuracy or {}).get(measure)
    return f"{share(moved.before)} → {share(moved.after)}" if moved else NOTHING


def steps_table(trend: Trend) -> Table:
    """Build the table of the steps, with the figures by which each was judged."""
    runs = trend.runs[1:]
    measures = [name for name in DECIDING_MEASURES if any(name in (run.change_accuracy or ()) for run in runs)]
    rows: list[Sequence[str]] = []
    for run in runs:
        change = "WORSE" if run.change == WORSE else "REGRESSION" if run.regression else str(run.change)
        merges = (percent(run.merges.lost), percent(run.merges.gained)) if run.merges else (NOTHING, NOTHING)
        figures = (_compared_figures(run, measure) for measure in measures)
        rows.append([run.name, change, *merges, count(run.changed_company), *figures])
    names = (f">{MEASURE_NAMES.get(name, 'Labelled pairs right')}" for name in measures)
    note = "Merges, regrouped records and B-cubed F1 are among the records that both runs share."
    if measures:
        note += " A step is judged by the figures here, so it can be better while a run's own figure falls."
    return Table("Steps", ["To", "Verdict", ">Merges lost", ">Gained", ">Regrouped", *names], rows, note)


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


def axis_labels(names: list[str]) -> list[str]:
    """Shorten the names of runs for an axis. If that would make any two alike, each gets its number.

    >>> axis_labels([f"customers-{n}-final-predictions.csv" for n in (1, 2)])
    ['1: customer…edictions.csv', '2: customer…edictions.csv']
    """
    short = [name if len(name) < 23 else f"{name[:8]}…{name[-13:]}" for name in names]
    if len(set(short)) < len(short):
        short = [f"{number}: {name}" for number, name in enumerate(short, 1)]
    return list(map(escape_label, short))


def charts(trend: Trend) -> list[Chart]:
    """Build the charts of accuracy, EC, ED, size and moved records, with a mark at each regression."""
    runs = trend.runs
    worse = [at for at, run in enumerate(runs) if run.regression]
    marks = [vertical_line(at, RED, "Regression" if at == worse[0] else "") for at in worse]
    names = axis_labels([run.name for run in runs])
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
    worst = [
        line(x, ec, BLUE, "Highest EC (at least)" if any(run.ec_is_lower_bound for run in runs) else "Highest EC"),
        line(x, ed, AMBER, "Highest ED"),
    ]
    largest = [line(x, [run.largest_cluster for run in runs], BLUE, "Largest cluster")]
    moved = [line(x, [run.changed_company for run in runs], BLUE, "Records whose cluster-mates changed")]
    return [
        *chart("Pairwise accuracy", "Large clusters weigh most. Bars are 95% intervals.", "Share", accuracy("pair")),
        *chart("B-cubed accuracy", "Each record weighs the same.", "Share", accuracy("bcubed")),
        *chart("Merging and splitting", "EC: entities in one cluster. ED: clusters of one entity.", "Count", worst),
        *chart("Largest cluster", "A jump means that clusters have merged.", "Records", largest),
        *chart("Movement", "Among the records that the run before also holds.", "Records", moved),
    ]


def text(trend: Trend) -> Group:
    """Render what `trend` prints on a terminal."""
    shown = notices_and_inputs.notices(trend.notices), steps_table(trend), table(trend)
    return Group(terminal.sentences(sentences(trend), tone(trend)), *map(terminal.table, shown))
