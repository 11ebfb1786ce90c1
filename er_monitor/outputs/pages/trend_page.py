"""Quality over a series of runs."""

from collections.abc import Callable, Sequence

from rich.console import Group

from er_monitor.analysis.gate import SAME, UNKNOWN, WORSE
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.trend import Release, Trend
from er_monitor.analysis.verdict import OK
from er_monitor.outputs import terminal
from er_monitor.outputs.figures import AMBER, BLUE, GREEN, RED, Chart, Plotly, figure, line, literal, rule
from er_monitor.outputs.pages import reading_page
from er_monitor.outputs.tables import Table
from er_monitor.outputs.words import NOTHING, count, counted, highest, sentence, share


def step_folder(number: int) -> str:
    """Where the report on the step to this run lies, counting runs from 1."""
    return f"step-{number}"


def tone(trend: Trend) -> str:
    """Green only if every step was judged, none hurt, and the latest run is clean."""
    changes = {run.change for run in trend.runs}
    return "bad" if WORSE in changes else "warn" if UNKNOWN in changes or trend.runs[-1].verdict != OK else "good"


def sentences(trend: Trend) -> list[str]:
    """Which steps hurt, and where things stand."""
    runs, last = trend.runs, trend.runs[-1]
    hurt, unsure = ([run for run in runs if run.change == change] for change in (WORSE, UNKNOWN))
    steps = counted(len(runs) - 1, "step")
    if hurt:
        lines = [f"{len(hurt):,} of {steps} made things worse."]
    elif unsure:
        lines = [f"{len(unsure):,} of {steps} cannot be judged."]
    else:
        lines = [f"None of {steps} made things worse." if len(runs) > 1 else "One run shows no trend."]
    lines += [sentence(f"to {run.name}: {run.change_reasons[0]}") for run in (hurt or unsure)[:5]]
    lines.append(f"The latest run has {counted(last.black_holes, 'black hole')}, and the verdict {last.verdict}.")
    if last.ec_is_lower_bound and not last.estimated:
        lines.append("Precision on a partial sample is optimistic, and EC is a lower bound.")
    return lines


def _spread(found: Interval) -> str:
    return share(found.value) + (f" ({found.low:.2f} to {found.high:.2f})" if found.low is not None else "")


def table(trend: Trend) -> Table:
    """A row for each run."""
    labelled = any(run.observed for run in trend.runs)
    rows: list[Sequence[str]] = []
    for run in trend.runs:
        precision, recall, f1 = (run.best_known(f"pair_{name}") for name in ("precision", "recall", "f1"))
        accuracy = [share(precision.value), share(recall.value), _spread(f1), count(highest(run.ec))]
        change = run.change.upper() if run.change == WORSE else run.change or NOTHING
        sizes = map(count, (run.changed_company, run.records, run.largest_cluster, run.black_holes))
        rows.append([run.name, change, *sizes, *(accuracy if labelled else [])])
    header = ["Run", "Step", ">Moved", ">Records", ">Largest", ">Black holes"]
    note = "Moved: records whose cluster-mates changed. " + "Accuracy is pairwise." * labelled
    return Table("Runs", header + [">Precision", ">Recall", ">F1", ">Top EC"] * labelled, rows, note)


def steps(trend: Trend) -> list[tuple[str, str, Release]]:
    """Each step in which something changed: its report, the run that it leaves, and the run that it reaches."""
    pairs = enumerate(zip(trend.runs, trend.runs[1:], strict=False), 2)
    return [
        (f"{step_folder(number)}/report.html", before.name, after)
        for number, (before, after) in pairs
        if after.change != SAME or after.changed_company
    ]


def _measure(runs: list[Release], measure: str, colour: str, name: str) -> Plotly:
    found = [run.best_known(measure) for run in runs]
    above = [each.high - each.value if each.high is not None and each.value is not None else 0 for each in found]
    below = [each.value - each.low if each.low is not None and each.value is not None else 0 for each in found]
    errors = {"array": above, "arrayminus": below, "thickness": 1, "visible": any(above + below)}
    return line(range(len(runs)), [each.value for each in found], colour, name) | {"error_y": errors}


def charts(trend: Trend) -> list[Chart]:
    """Accuracy, EC, ED, size and movement, with a mark at each step that hurt."""
    runs = trend.runs
    hurt = [at for at, run in enumerate(runs) if run.change == WORSE]
    marks = [rule(at, RED, "Worse" * (at == hurt[0])) for at in hurt]
    names = [literal(run.name if len(run.name) < 23 else f"{run.name[:8]}…{run.name[-13:]}") for run in runs]
    axis = {"tickvals": list(range(len(runs))), "ticktext": names, "tickangle": -30, "ticklabeloverflow": "allow"}

    def chart(title: str, caption: str, unit: str, traces: list[Plotly]) -> list[Chart]:
        traces = [trace | {"mode": "lines+markers"} for trace in traces if any(y is not None for y in trace["y"])]
        scale = {"rangemode": "tozero"} if unit != "Share" else {"autorangeoptions": {"include": [0.9, 1]}}
        drawn = figure(traces, "", unit, xaxis=axis, yaxis=scale, shapes=marks, showlegend=True)
        return [Chart(title, caption, drawn)] if traces else []

    def series(name: str, value: Callable[[Release], int | None], colour: str = BLUE) -> Plotly:
        return line(range(len(runs)), list(map(value, runs)), colour, name)

    def accuracy(kind: str) -> list[Plotly]:
        parts = (("precision", BLUE, "Precision"), ("recall", AMBER, "Recall"), ("f1", GREEN, "F1"))
        return [_measure(runs, f"{kind}_{part}", colour, name) for part, colour, name in parts]

    worst = [
        series("Highest EC", lambda run: highest(run.ec)),
        series("Highest ED", lambda run: highest(run.ed), AMBER),
    ]
    largest = [series("Largest cluster", lambda run: run.largest_cluster)]
    moved = [series("Records that changed company", lambda run: run.changed_company)]
    return [
        *chart("Pairwise accuracy", "Large clusters weigh most. Bars are 95% intervals.", "Share", accuracy("pair")),
        *chart("B-cubed accuracy", "Each record weighs the same.", "Share", accuracy("bcubed")),
        *chart("Merging and splitting", "EC: entities in one cluster. ED: clusters of one entity.", "Count", worst),
        *chart("Largest cluster", "A jump means that clusters have merged.", "Records", largest),
        *chart("Movement", "Among the records that the run before also holds.", "Records", moved),
    ]


def text(trend: Trend) -> Group:
    """All that `trend` prints."""
    shown = reading_page.notices(trend.notices), table(trend)
    return Group(terminal.sentences(sentences(trend), tone(trend)), *map(terminal.table, shown))
