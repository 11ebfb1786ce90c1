"""The series of runs on the live page of `watch --runs`."""

from collections.abc import Sequence

from er_monitor.analysis.comparison.run_series import KeptRun, RunSeries
from er_monitor.outputs.charts import AMBER, BLUE, RED, Chart, figure, line, vertical_line
from er_monitor.outputs.formatting import count, timestamp
from er_monitor.outputs.pages.diff_page import percent
from er_monitor.outputs.pages.trend_page import axis_labels
from er_monitor.outputs.tables import Link, Table

RUNS_SHOWN = 60


def _outcome(run: KeptRun) -> str:
    if run.baseline is None:
        return "first run"
    return "passed" if run.passed else "regression, accepted" if run.accepted else "REGRESSION"


def sentences(series: RunSeries) -> list[str]:
    """Say how the latest run compares with its baseline, and with the oldest kept run."""
    latest = series.latest
    if latest.baseline is None:
        return [f"The latest run is {latest.name}. It is the first, so it has no baseline yet."]
    outcome = "passed against" if latest.passed else "is a regression from"
    lines = [f"The latest run, {latest.name}, {outcome} its baseline, {latest.baseline}."]
    if latest.accepted:
        lines.append("It has been accepted as the baseline of the next run.")
    if overall := series.overall:
        changes = f"{percent(overall.lost)} of the merges were lost, and {percent(overall.gained)} gained"
        lines.append(f"Over all kept runs, since {overall.since}, {changes}.")
    return lines


def table(series: RunSeries) -> Table:
    """Tabulate the latest runs, newest first, each with a link to its diff."""
    rows: list[Sequence[str]] = []
    for run in series.runs[: -RUNS_SHOWN - 1 : -1]:
        name = Link.to(f"diff?run={run.number}", run.name) if run.baseline else run.name
        sizes = map(count, (run.records, run.largest_cluster, run.black_holes))
        rows.append([name, _outcome(run), percent(run.lost), percent(run.gained), *sizes, timestamp(run.time)])
    header = ["Run", "Outcome", ">Merges lost", ">Gained", ">Records", ">Largest", ">Black holes", "Taken"]
    note = "Each run is compared with the last good run before it. Its name leads to that comparison."
    if len(series.runs) > RUNS_SHOWN:
        note += f" The {len(series.runs) - RUNS_SHOWN:,} older runs are in /api/summary."
    return Table("The series of runs", header, rows, note)


def charts(series: RunSeries) -> list[Chart]:
    """Chart the merges that each run lost and gained, and its merges for each record."""
    runs = series.runs[-RUNS_SHOWN:]
    if len(runs) < 2:
        return []
    x = list(range(len(runs)))
    step = 1 + len(runs) // 12
    axis = {"tickvals": x[::step], "ticktext": axis_labels([run.name for run in runs])[::step], "tickangle": -30}
    marks = [vertical_line(at, RED, "") for at, run in enumerate(runs) if not run.passed]
    changes = [
        line(x, [run.lost for run in runs], AMBER, "Lost"),
        line(x, [run.gained for run in runs], BLUE, "Gained"),
    ]
    rates = [line(x, [1 - run.clusters / run.records if run.records else None for run in runs], BLUE)]
    shares = {"rangemode": "tozero", "tickformat": ".0%"}
    return [
        Chart(
            "Merges against the baseline",
            "A red line marks a regression.",
            figure(changes, "", "Share of the baseline's", xaxis=axis, yaxis=shares, shapes=marks),
        ),
        Chart(
            "Merges per record, compared or not",
            "This also counts the rows of --records that a run never compared. "
            "A slow fall means that small losses are adding up.",
            figure(rates, "", "Merges", xaxis=axis, yaxis={"rangemode": "tozero"}, shapes=marks),
        ),
    ]
