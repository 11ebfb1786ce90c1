"""The sentences, table and charts of a threshold sweep."""

from collections.abc import Callable, Sequence
from math import ceil

import numpy as np
from rich.console import Group

from er_monitor.analysis.thresholds.sweep import Sweep, ThresholdOutcome
from er_monitor.outputs import terminal
from er_monitor.outputs.charts import AMBER, BLUE, GREEN, GREY, RED, Chart, PlotlyJson, figure, line, vertical_line
from er_monitor.outputs.formatting import EC_MEANING, ED_MEANING, NOTHING, count, counted, highest, score, share, signed
from er_monitor.outputs.pages import notices_and_inputs
from er_monitor.outputs.pages.accuracy_page import figure_text
from er_monitor.outputs.tables import Table

_NO_ADVICE = (
    "No threshold can be recommended without gold that the log matches, or answers about both precision and recall: "
    "`er-monitor questions --about recall --records TABLE` draws those."
)


def _f1(outcome: ThresholdOutcome) -> str:
    return figure_text(outcome.accuracy["pair_f1"]) if "pair_f1" in outcome.accuracy else share(outcome.closure_f1)


def _best(sweep: Sweep) -> ThresholdOutcome | None:
    return next((outcome for outcome in sweep.thresholds if outcome.threshold == sweep.recommended), None)


def _best_without_black_holes(sweep: Sweep) -> ThresholdOutcome | None:
    """Return the best threshold above the onset of black holes, if the best of all builds some."""
    best, onset = _best(sweep), sweep.black_holes_from
    if not best or not best.black_holes or onset is None:
        return None
    safe = (outcome for outcome in sweep.thresholds if outcome.threshold > onset and outcome.closure_f1)
    return max(safe, key=lambda outcome: outcome.closure_f1 or 0, default=None)


def _advice(sweep: Sweep, best: ThresholdOutcome) -> list[str]:
    f1 = best.accuracy.get("pair_f1")
    found = f"a pairwise F1 of {_f1(best)}" + (f", from {f1.source}" if f1 else "")
    gain = sweep.gain
    at = score(best.threshold)
    now = "the log's own decisions" if sweep.current is None else score(sweep.current)
    change = signed(gain.change if gain else None)
    if gain and gain.low != gain.high:
        change += f" (95% interval: {signed(gain.low)} to {signed(gain.high)})"
    if sweep.move_advised:
        lines = [f"Recommended threshold: {at}, with {found}.", f"Compared with {now}, F1 changes by {change}."]
    else:
        why = (
            "it builds black holes that these labels miss"
            if gain and gain.significant_gain
            else "that may be no gain at all"
        )
        lines = [
            f"No move from {now} is advised.",
            f"The best threshold here is {at}, with {found}. It would change F1 by {change}, but {why}.",
        ]
    if sweep.recommended_by == "observed" and best.ec_is_lower_bound:
        lines.append("Partial gold hides false matches, so it favours low thresholds. Prefer --sampling entities.")
    return lines


def sentences(sweep: Sweep) -> list[str]:
    """Say whether to move the threshold, and where black holes set in."""
    best = _best(sweep)
    lines = _advice(sweep, best) if best else [_NO_ADVICE]
    if sweep.black_holes_from is None:
        return [*lines, "No threshold here builds a black hole."]
    lines.append(f"Black holes set in at {score(sweep.black_holes_from)} and below.")
    if best and best.black_holes:
        lines.append(f"So the best F1 comes with {counted(best.black_holes, 'suspect cluster')}, to be repaired.")
    if clean := _best_without_black_holes(sweep):
        lines.append(f"To have none, use {score(clean.threshold)}, where F1 is {_f1(clean)}.")
    return lines


# The columns about accuracy. One that is empty in every row is left out.
_COLUMNS: dict[str, Callable[[ThresholdOutcome], str]] = {
    ">F1 of decisions": lambda each: share(each.decision_accuracy.f1 if each.decision_accuracy else None),
    ">Precision": lambda each: figure_text(each.accuracy.get("pair_precision")),
    ">Recall": lambda each: figure_text(each.accuracy.get("pair_recall")),
    ">F1": _f1,
    ">Top EC": lambda each: count(highest(each.ec)),
    ">Top ED": lambda each: count(highest(each.ed)),
}


def table(result: Sweep, most: int = 20) -> Table:
    """Build a table of about `most` thresholds, with the current one and those that the sentences name."""
    named = _best(result), _best_without_black_holes(result), None if result.current is None else result.at_current
    onset = (outcome for outcome in result.thresholds if outcome.threshold == result.black_holes_from)
    spaced = result.thresholds[:: ceil(len(result.thresholds) / most)]
    shown = {outcome.threshold: outcome for outcome in (*spaced, *onset, *filter(None, named))}
    columns = {name: cell for name, cell in _COLUMNS.items() if set(map(cell, shown.values())) != {NOTHING}}
    columns = columns if result.recommended_by else {}
    marks = ("current", result.current), ("best", result.recommended)
    rows: list[Sequence[str]] = [
        [
            " ".join([*(mark for mark, at in marks if at == threshold), score(threshold)]),
            count(outcome.largest_cluster),
            count(outcome.black_holes),
            *(cell(outcome) for cell in columns.values()),
        ]
        for threshold, outcome in sorted(shown.items())
    ]
    notes = []
    if (best := _best(result)) and (f1 := best.accuracy.get("pair_f1")):
        notes.append(f"Precision, recall and F1 are pairwise measures of the clusters, from {f1.source}.")
    if ">Top EC" in columns:
        notes += [EC_MEANING, ED_MEANING]
        if result.thresholds[0].ec_is_lower_bound:
            notes.append("EC is a lower bound, as not every record is labelled.")
    return Table("Thresholds", [">Threshold", ">Largest cluster", ">Black holes", *columns], rows, " ".join(notes))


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
    traces = [along([outcome.closure_f1 for outcome in outcomes], BLUE, "The clusters")]
    caption = "Estimated from the answers. Small differences between thresholds are chance."
    if result.recommended_by != "answers":
        traces.append(along(decisions, AMBER, "Decisions alone"))
        caption = "Decisions can look good where the clusters that they build are poor. Trust the clusters' F1."
    f1 = Chart(
        "F1 by threshold",
        caption,
        figure(traces, title, "Pairwise F1", xaxis=axis, yaxis={"range": [0, 1.03]}, shapes=rules),
    )
    return [f1, size]


def text(result: Sweep) -> Group:
    """Build the terminal output of `sweep`."""
    shown = notices_and_inputs.notices(result.notices), table(result), notices_and_inputs.inputs(result.inputs)
    return Group(terminal.sentences(sentences(result)), *map(terminal.table, shown))
