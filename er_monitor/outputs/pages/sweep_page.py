"""The sentences, table and charts of a threshold sweep."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from rich.console import Group

from er_monitor.analysis.thresholds.sweep import Sweep, ThresholdOutcome
from er_monitor.outputs import terminal
from er_monitor.outputs.charts import AMBER, BLUE, GREEN, GREY, RED, Chart, PlotlyJson, figure, line, vertical_line
from er_monitor.outputs.formatting import count, counted, highest, score, share, signed
from er_monitor.outputs.pages import notices_and_inputs
from er_monitor.outputs.tables import Table


def _advice(sweep: Sweep, best: ThresholdOutcome) -> list[str]:
    basis = "on the labelled pairs" if sweep.recommended_by == "labelled pairs" else sweep.recommended_by
    found = f"a pairwise F1 after closure of {share(best.closure_f1)} ({basis})"
    gain = sweep.gain
    at = score(best.threshold)
    now = "the log's own decisions" if sweep.current is None else score(sweep.current)
    change = signed(gain.change if gain else None)
    if gain and gain.low != gain.high:
        change += f" (95% interval: {signed(gain.low)} to {signed(gain.high)})"
    if sweep.move_advised:
        lines = [f"Recommended threshold: {at}, with {found}.", f"Against {now}, that is {change}."]
    else:
        why = (
            "it builds black holes that these labels miss" if gain and gain.significant_gain else "that is no sure gain"
        )
        lines = [
            f"No move from {now} is advised.",
            f"The best threshold here is {at}, with {found}: {change} against the run as it stands, and {why}.",
        ]
    if sweep.recommended_by == "observed" and best.ec_is_lower_bound:
        lines.append("Partial gold hides false matches, so it favours low thresholds. Prefer --sampling entities.")
    return lines


def sentences(sweep: Sweep) -> list[str]:
    """Say whether to move the threshold, and where black holes set in."""
    best = next((outcome for outcome in sweep.thresholds if outcome.threshold == sweep.recommended), None)
    lines = _advice(sweep, best) if best else ["No threshold can be recommended without gold that the log matches."]
    if (onset := sweep.black_holes_from) is None:
        return [*lines, "No threshold here builds a black hole."]
    lines.append(f"Black holes set in at {score(onset)} and below.")
    if best and best.black_holes:
        safe = (outcome for outcome in sweep.thresholds if outcome.threshold > onset and outcome.closure_f1)
        lines.append(f"So the best F1 comes with {counted(best.black_holes, 'suspect cluster')}, to be repaired.")
        if clean := max(safe, key=lambda outcome: outcome.closure_f1 or 0, default=None):
            lines.append(f"To have none, use {score(clean.threshold)}, where F1 is {share(clean.closure_f1)}.")
    return lines


def _accuracy(outcome: ThresholdOutcome) -> list[str]:
    after = {name: each.value for name, each in outcome.estimated.items()} if outcome.estimated else outcome.observed
    return [
        share(outcome.decision_accuracy.f1 if outcome.decision_accuracy else None),
        *(share((after or {}).get(name)) for name in ("pair_precision", "pair_recall")),
        share(outcome.closure_f1),
        count(highest(outcome.ec)),
        count(highest(outcome.ed)),
    ]


def table(result: Sweep, most: int = 20) -> Table:
    """Build a table of about `most` thresholds, including those that the sentences name."""
    step = ceil(len(result.thresholds) / most)
    judged = bool(result.recommended_by)
    rows: list[Sequence[str]] = [
        [
            ("best " if outcome.threshold == result.recommended else "") + score(outcome.threshold),
            count(outcome.largest_cluster),
            count(outcome.black_holes),
            *(_accuracy(outcome) if judged else []),
        ]
        for index, outcome in enumerate(result.thresholds)
        if index % step == 0 or outcome.threshold in (result.recommended, result.black_holes_from)
    ]
    gold = [">F1 of decisions", ">Precision", ">Recall", ">F1", ">Top EC", ">Top ED"] if judged else []
    note = "Precision, recall and F1 are pairwise, after closure. " if judged else ""
    if result.thresholds[0].ec_is_lower_bound:
        note += "EC is a lower bound. "
    return Table("Thresholds", [">Threshold", ">Largest cluster", ">Black holes", *gold], rows, note)


def _axis(result: Sweep) -> PlotlyJson:
    """Build the threshold axis. Each tried threshold gets an equal step, since probabilities crowd near 1."""
    thresholds = [outcome.threshold for outcome in result.thresholds]
    ticks = sorted({round(step * (len(thresholds) - 1) / 6) for step in range(7)})
    return {"tickvals": ticks, "ticktext": [_tick(thresholds[at]) for at in ticks]}


def _tick(threshold: float) -> str:
    return f"{round(1 - float(f'{1 - threshold:.1g}'), 15):.15g}" if 0.99 < threshold < 1 else f"{threshold:.3g}"


def charts(result: Sweep) -> list[Chart]:
    """Chart F1 and the largest cluster against the threshold."""
    outcomes = result.thresholds
    axis = _axis(result)
    thresholds = [outcome.threshold for outcome in outcomes]
    title = "Threshold (in steps that follow the scores)"
    marks = (
        (result.current, GREY, "This run"),
        (result.recommended, GREEN, "Best F1"),
        (result.black_holes_from, RED, "Black holes set in"),
    )
    rules = [
        vertical_line(float(np.interp(at, thresholds, range(len(outcomes)))), colour, label)
        for at, colour, label in marks
        if at is not None and thresholds[0] <= at <= thresholds[-1]
    ]

    def along(values: Sequence[float | None], colour: str, name: str) -> PlotlyJson:
        hover = {"text": list(map(score, thresholds)), "hovertemplate": "%{y} at %{text}"}
        return line(range(len(outcomes)), values, colour, name) | hover

    largest = along([outcome.largest_cluster for outcome in outcomes], BLUE, "Records") | {"showlegend": False}
    log_axis = {"type": "log", "dtick": 1}
    size = Chart(
        "Largest cluster by threshold",
        "Lower thresholds accept more pairs, until clusters collapse into each other.",
        figure([largest], title, "Records (log scale)", xaxis=axis, yaxis=log_axis, shapes=rules, showlegend=True),
    )
    if not result.recommended_by:
        return [size]
    decisions = [outcome.decision_accuracy.f1 if outcome.decision_accuracy else None for outcome in outcomes]
    traces = [
        along([outcome.closure_f1 for outcome in outcomes], BLUE, "After closure"),
        along(decisions, AMBER, "Decisions alone"),
    ]
    f1 = Chart(
        "F1 by threshold",
        "Decisions can look good where the clusters that they build are poor. Trust the F1 after closure.",
        figure(traces, title, "Pairwise F1", xaxis=axis, yaxis={"range": [0, 1.03]}, shapes=rules),
    )
    return [f1, size]


def text(result: Sweep) -> Group:
    """Build the terminal output of `sweep`."""
    shown = notices_and_inputs.notices(result.notices), table(result), notices_and_inputs.inputs(result.inputs)
    return Group(terminal.sentences(sentences(result)), *map(terminal.table, shown))
