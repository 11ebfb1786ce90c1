"""The outcome at every threshold."""

from collections.abc import Sequence

from rich.console import Group

from er_monitor.analysis.sweep import Outcome, Sweep
from er_monitor.outputs import terminal
from er_monitor.outputs.figures import BLUE, GREEN, GREY, RED, Chart, figure, line, rule
from er_monitor.outputs.pages import reading_page
from er_monitor.outputs.tables import Table
from er_monitor.outputs.words import count, counted, highest, score, share, signed


def _advice(sweep: Sweep, best: Outcome) -> list[str]:
    basis = "on the labelled pairs" if sweep.recommended_by == "labelled pairs" else sweep.recommended_by
    found = f"a pairwise F1 after closure of {share(best.closure_f1)} ({basis})"
    gain, at = sweep.gain, score(best.threshold)
    now = "the log's own verdicts" if sweep.current is None else score(sweep.current)
    change = signed(gain.change if gain else None)
    if gain and gain.low != gain.high:
        change += f" (95% interval: {signed(gain.low)} to {signed(gain.high)})"
    if sweep.move_advised:
        lines = [f"Recommended threshold: {at}, with {found}.", f"Against {now}, that is {change}."]
        if best.black_holes:
            lines.append(
                f"It leaves {counted(best.black_holes, 'suspect cluster')}, which repairs can mend one by one."
            )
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
    """Whether to move the threshold, and where black holes set in."""
    best = next((entry for entry in sweep.thresholds if entry.threshold == sweep.recommended), None)
    lines = _advice(sweep, best) if best else ["No threshold can be recommended without gold that the log matches."]
    onset = sweep.black_holes_from
    return [
        *lines,
        "No threshold here builds a black hole."
        if onset is None
        else f"Black holes set in at {score(onset)} and below.",
    ]


def _accuracy(outcome: Outcome) -> list[str]:
    after = {name: each.value for name, each in outcome.estimated.items()} if outcome.estimated else outcome.observed
    return [
        share(outcome.decision_accuracy.f1 if outcome.decision_accuracy else None),
        *(share((after or {}).get(name)) for name in ("pair_precision", "pair_recall")),
        share(outcome.closure_f1),
        count(highest(outcome.ec)),
        count(highest(outcome.ed)),
    ]


def table(result: Sweep, most: int = 20) -> Table:
    """About so many of the thresholds, with those that the sentences name."""
    step, judged = -(-len(result.thresholds) // most), bool(result.recommended_by)
    rows: list[Sequence[str]] = [
        [
            "best " * (outcome.threshold == result.recommended) + score(outcome.threshold),
            count(outcome.largest_cluster),
            count(outcome.black_holes),
            *(_accuracy(outcome) if judged else []),
        ]
        for index, outcome in enumerate(result.thresholds)
        if index % step == 0 or outcome.threshold in (result.recommended, result.black_holes_from)
    ]
    gold = [">F1 of decisions", ">Precision", ">Recall", ">F1", ">Top EC", ">Top ED"] * judged
    note = (
        "Precision, recall and F1 are pairwise, after closure. " * judged
        + "EC is a lower bound. " * result.thresholds[0].ec_is_lower_bound
    )
    return Table("Thresholds", [">Threshold", ">Largest cluster", ">Black holes", *gold], rows, note)


def charts(result: Sweep) -> list[Chart]:
    """F1 and the largest cluster, by threshold."""
    entries = result.thresholds
    x = [entry.threshold for entry in entries]
    marks = ((result.recommended, GREEN, "Best F1"), (result.black_holes_from, RED, "Black holes set in"))
    rules = [rule(at, colour, label) for at, colour, label in marks if at is not None]
    largest = line(x, [entry.largest_cluster for entry in entries], BLUE) | {"showlegend": False}
    charts = [
        Chart(
            "Largest cluster by threshold",
            "Lower thresholds accept more pairs, until clusters collapse into each other.",
            figure(
                [largest],
                "Threshold",
                "Records (log scale)",
                yaxis={"type": "log", "dtick": "D2"},
                shapes=rules,
                showlegend=bool(rules),
            ),
        )
    ]
    if result.recommended_by:
        traces = [
            line(x, [entry.closure_f1 for entry in entries], BLUE, "After closure"),
            line(
                x,
                [entry.decision_accuracy and entry.decision_accuracy.f1 for entry in entries],
                GREY,
                "Decisions alone",
            ),
        ]
        caption = (
            "Decisions can look good at a threshold where the clusters that they build are poor. "
            "Trust the F1 after closure."
        )
        charts.insert(
            0,
            Chart(
                "F1 by threshold",
                caption,
                figure(traces, "Threshold", "Pairwise F1", yaxis={"range": [0, 1.03]}, shapes=rules),
            ),
        )
    return charts


def text(result: Sweep) -> Group:
    """All that `sweep` prints."""
    shown = reading_page.notices(result.notices), table(result), reading_page.inputs(result.inputs)
    return Group(terminal.sentences(sentences(result)), *map(terminal.table, shown))
