"""The outcome at every threshold."""

from collections.abc import Sequence

from rich.console import Group

from er_monitor.analysis.sweep import Outcome, Sweep
from er_monitor.outputs import terminal
from er_monitor.outputs.figures import BLUE, GREEN, GREY, RED, Chart, figure, line, rule
from er_monitor.outputs.tables import Table
from er_monitor.outputs.words import count, counted, highest, score, share


def sentences(sweep: Sweep) -> list[str]:
    """The recommended threshold, and where black holes set in."""
    lines = []
    if (best := sweep.recommended) is None:
        lines.append("Without gold, no threshold can be recommended.")
    else:
        f1 = next(entry.closure_f1 for entry in sweep.thresholds if entry.threshold == best)
        basis = "on the labelled pairs" if sweep.recommended_by == "labelled pairs" else sweep.recommended_by
        lines.append(f"Recommended threshold: {score(best)}, with a pairwise F1 after closure of {f1:.3f} ({basis}).")
        if sweep.recommended_by == "observed" and sweep.thresholds[0].ec_is_lower_bound:
            lines.append(
                "Partial gold hides false matches, so this is probably too low. "
                "Prefer --sampling entities or by-record."
            )
        if holes := next(entry.black_holes for entry in sweep.thresholds if entry.threshold == best):
            lines.append(f"It still leaves {counted(holes, 'suspect cluster')}, which a repair can mend one by one.")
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
        + "Black holes are counted among the 30 largest suspects."
    )
    return Table("Thresholds", [">Threshold", ">Largest cluster", ">Black holes", *gold], rows, note)


def charts(result: Sweep) -> list[Chart]:
    """F1 and the largest cluster, by threshold."""
    entries = result.thresholds
    x = [entry.threshold for entry in entries]
    marks = ((result.recommended, GREEN, "Recommended"), (result.black_holes_from, RED, "Black holes set in"))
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
    return Group(terminal.sentences(sentences(result)), terminal.table(table(result)))
