"""How many black holes the default rules catch, and how early, beside a rule on size alone and an earlier release.

    python -m benchmarks.detection [--orders N] [--released CHECKOUT] [--other-kinds]

A black hole ends with a true EC of 10 or more. A false alarm is an alert, however brief, on a cluster that ends with
2 or less. Each data set is scored with the two constants that do best on the other data sets.
"""

import argparse
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow as pa

from benchmarks.detection_scores import Run, Score, released
from benchmarks.detection_streams import best_candidates, cluster_table, simulated
from benchmarks.real import draw_gold, events_of, reordered, take, truth_of
from er_monitor import audit
from er_monitor.core.detector.black_hole_reasons import TIMES_DENSE, TIMES_USUAL

THRESHOLDS = {
    "historical_50k": (0.9, 0.5, 0.1),
    "historical_50k_no_tf": (0.999, 0.9, 0.5),
    "febrl3": (0.9, 0.5, 0.1),
    "dblp_acm": (0.99, 0.5, 0.1),
    "patstat": (0.8, 0.5, 0.3),
    "febrl4": (0.78, 0.7, 0.68),
    "abt_buy": (0.7, 0.55, 0.4),
    "affiliations": (0.85, 0.65, 0.55),
}
CONSTANTS = list(product((3.0, 3.5, 4.0, 5.0), (3.0, 4.0, 5.0)))  # TIMES_USUAL, TIMES_DENSE
FIRST_ORDER = 1000  # the rules were drawn up on other record orders than these


def total(scores: Iterable[Score]) -> Score:
    return sum(scores, Score())


def best_constants(scores: dict[tuple[float, float], Score]) -> tuple[float, float]:
    """The fewest mistakes, a false alarm counting as a miss does; of those, the earliest alerts."""

    def faults(score: Score) -> tuple[int, float]:
        return score.holes - len(score.ec_at_opening) + score.false_alarms, mean(score.ec_at_opening)

    return min(scores, key=lambda constants: faults(scores[constants]))


def show(name: str, *scores: Score, note: str = "") -> None:
    print(f"{name:42}" + " |".join(map(str, scores)), note, flush=True)


def held_out(orders: int, checkout: Path | None) -> None:
    ours: dict[str, dict[tuple[float, float], Score]] = {}  # by data set, which two logs may share
    peers: dict[str, list[Score]] = {}
    for log, thresholds in THRESHOLDS.items():
        name, streams = log.removesuffix("_no_tf"), (reordered(events_of(log), FIRST_ORDER + n) for n in range(orders))
        runs = [Run(events, truth_of(log), threshold) for events in streams for threshold in thresholds]
        scores, others = ours.setdefault(name, {}), peers.setdefault(name, [Score()] * (2 if checkout else 1))
        for usual, dense in CONSTANTS:
            found = total(run.ours(times_usual=usual, times_dense=dense) for run in runs)
            scores[usual, dense] = scores.get((usual, dense), Score()) + found
        others[0] += total(run.baseline() for run in runs)
        if checkout:
            others[1] += total(released(runs, checkout))

    def pooled(names: Iterable[str]) -> dict[tuple[float, float], Score]:
        return {constants: total(ours[name][constants] for name in names) for constants in CONSTANTS}

    chosen = {name: best_constants(pooled(ours.keys() - {name})) for name in ours}
    for name, constants in chosen.items():
        show(name, ours[name][constants], *peers[name], note=f"with {constants}")
    peer_totals = map(total, zip(*peers.values(), strict=True))
    show(f"held out, {orders} orders", total(ours[name][chosen[name]] for name in ours), *peer_totals)
    shipped = TIMES_USUAL, TIMES_DENSE
    show(f"as shipped, {shipped}", pooled(ours)[shipped], note=f"best on all: {best_constants(pooled(ours))}")


def report(name: str, runs: list[Run], checkout: Path | None) -> None:
    ours, theirs = total(run.ours() for run in runs), [total(released(runs, checkout))] if checkout else []
    standing = ", ".join(str(score.standing_false_alarms) for score in (ours, *theirs))
    show(name, ours, total(run.baseline() for run in runs), *theirs, note=f"false at the end: {standing}")


def other_kinds(checkout: Path | None) -> None:
    real = [Run(events_of(log), truth_of(log), each) for log, thresholds in THRESHOLDS.items() for each in thresholds]
    report("the logs' own order", real, checkout)
    rng = np.random.default_rng(0)
    golds = (draw_gold(run.truth, len(run.truth.names) // 25, "entities", rng) for run in real)
    show("with 4% complete gold", total(map(Run.ours, real, golds)))
    for name, derived in {
        "accepted pairs only": lambda run: take(run.events, np.flatnonzero(run.events.score >= run.threshold)),
        "3 candidates a record": lambda run: best_candidates(run.events, 3),
        "best match only": lambda run: best_candidates(run.events, 1),
        "as a cluster table": lambda run: cluster_table(run.events, run.threshold),
    }.items():
        report(name, [Run(derived(run), run.truth, run.threshold) for run in real], checkout)
    for name, exponent, compared in (
        ("heavy tail, all compared", 2.2, 500),
        ("heavy tail, 20 candidates", 2.2, 20),
        ("heavy tail, 5 candidates", 2.2, 5),
        ("light tail, best match only", 4.0, 1),
        ("heavy tail, best match only", 2.2, 1),
    ):
        report(f"simulated: {name}", [Run(*simulated(seed, exponent, compared), 0.5) for seed in range(3)], checkout)


def splice() -> None:
    good, bad = (
        events_of(log).to_arrow().select(["left", "right", "score"])
        for log in ("historical_50k", "historical_50k_no_tf")
    )
    alerts = audit(pa.concat_tables([good[:200_000], bad[200_000:]]), threshold=0.9).alerts
    print("the splice, changed at 200,000:", ", ".join(f"{alert.kind} at {alert.opened_at:,}" for alert in alerts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=3, help="how many new record orders")
    parser.add_argument("--released", type=Path, metavar="CHECKOUT", help="a checkout of an earlier release")
    parser.add_argument("--other-kinds", action="store_true", help="score other kinds of stream instead")
    arguments = parser.parse_args()
    print(f"{'caught, median EC, false alarms':42}{'er-monitor':^26} |{'baseline':^26} |{'released':^26}")
    if arguments.other_kinds:
        other_kinds(arguments.released)
        splice()
    else:
        held_out(arguments.orders, arguments.released)
