"""How well lost matches are caught: nine real logs in three orders, unbroken and broken in four ways.

    python -m benchmarks.lost_matches [--draws N] [--first-seed N] [--choose]

`--choose` also picks the detector's constants leave-one-data-set-out, and scores each data set with the constants that
the others chose.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.lost_match_streams import BREAKS, ORDERS, THRESHOLDS, stream
from er_monitor.core.compiled.state import NEW_LEFT, NEW_RIGHT
from er_monitor.core.detector.alerts import AlertStore
from er_monitor.core.detector.lost_matches import LostMatchDetector
from er_monitor.core.detector.match_rate import CONSTANTS
from er_monitor.core.engine import Engine
from er_monitor.model import Events
from er_monitor.options import Settings

GRID = {"fall": (0.5, 0.6, 0.7), "limit": (8, 12, 16, 24), "least_dispersion": (0.5, 1.0), "memory": (3, 6)}
UNBROKEN = "unbroken"

Constants = tuple[float, ...]  # in the order of GRID


class Trial(NamedTuple):
    log: str
    order: str
    how: str
    false_alerts: int  # opened before any break
    delay: int | None  # in new records; None if the break was missed
    named: bool  # whether the planted cause came first
    stayed: bool  # whether the alert was still open at the end


def _trials(events: Events, start: int, cause: object, choices: list[Constants], *labels: str) -> Iterator[Trial]:
    """Cluster the stream once, and run the detector on the outcome with each choice of constants."""
    engine = Engine(Settings(threshold=THRESHOLDS[labels[0]]))
    engine.black_holes.storm.close()
    rows, done = engine.graph.prepare(events), 0
    while done < len(events):
        done = engine.graph.apply(rows, done, len(events))
    tracker = engine.lost_matches.tracker
    observations = tracker.observations(engine.graph, events, rows)
    records = np.cumsum((rows.outcome & NEW_LEFT > 0).astype(int) + (rows.outcome & NEW_RIGHT > 0))
    for choice in choices:
        with patch.dict(CONSTANTS, zip(GRID, choice, strict=True)):
            detector = LostMatchDetector(ledger := AlertStore())
        detector.tracker.names = tracker.names
        detector.add(observations, 0)
        opened = [change.alert for change in ledger.take_changes() if change.what == "opened"]
        early = sum(alert.opened_at <= start for alert in opened)
        if len(opened) == early:
            yield Trial(*labels, early, None, False, False)
            continue
        alert = opened[early]
        delay = int(records[alert.opened_at - 1] - records[start - 1])
        named = [(each.kind, each.name) for each in alert.causes[:1]] == [cause]
        yield Trial(*labels, early, delay, named, ledger.alerts[alert.id].is_open)


def run(seeds: range, choices: list[Constants]) -> dict[Constants, list[Trial]]:
    found = defaultdict(list)
    for (number, log), (place, order), seed in product(enumerate(THRESHOLDS), enumerate(ORDERS), seeds):
        rng = np.random.default_rng([seed, number, place])
        whole = stream(log, order, rng)
        for how in (UNBROKEN, *BREAKS):
            planted = (whole.unbroken(), len(whole.events), None) if how == UNBROKEN else whole.broken(how, rng)
            for choice, trial in zip(choices, _trials(*planted, choices, log, order, how), strict=True):
                found[choice].append(trial)
    return found


def cost(trials: Iterable[Trial]) -> tuple[float, ...]:
    """False alerts count before misses and wrong causes, and those before delay."""
    trials = list(trials)
    delays = [trial.delay for trial in trials if trial.delay is not None]
    return (
        sum(trial.false_alerts for trial in trials),
        -len(delays) - sum(trial.named for trial in trials),
        median(delays or [0]),
    )


def show(name: str, trials: list[Trial]) -> None:
    unbroken = [trial for trial in trials if trial.how == UNBROKEN]
    caught = [trial for trial in trials if trial.delay is not None]
    alerted, delay = sum(trial.false_alerts > 0 for trial in unbroken), median([each.delay for each in caught] or [0])
    print(
        f"{name:22} unbroken with an alert {alerted}/{len(unbroken):<4} caught {len(caught)}/"
        f"{len(trials) - len(unbroken):<4} median delay {delay:<5.0f} cause first {sum(t.named for t in caught):<4} "
        f"open to the end {sum(trial.stayed for trial in caught)}"
    )


def report(title: str, trials: list[Trial]) -> None:
    show(title, trials)
    for column, values in (("how", BREAKS), ("order", ORDERS), ("log", THRESHOLDS)):
        for value in values:
            show(f"  {value}", [trial for trial in trials if getattr(trial, column) == value])


def held_out(found: dict[Constants, list[Trial]]) -> list[Trial]:
    """The two historical_50k logs are one data set."""
    trials = []
    for name in dict.fromkeys(log.removesuffix("_no_tf") for log in THRESHOLDS):
        best = min(found, key=lambda choice: cost(t for t in found[choice] if not t.log.startswith(name)))
        print(f"without {name}: {dict(zip(GRID, best, strict=True))}")
        trials += [trial for trial in found[best] if trial.log.startswith(name)]
    return trials


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1, help="how often to draw each order and break")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--choose", action="store_true")
    given = parser.parse_args()
    shipped = tuple(CONSTANTS[name] for name in GRID)
    grid = list(dict.fromkeys([shipped, *product(*GRID.values())])) if given.choose else [shipped]
    results = run(range(given.first_seed, given.first_seed + given.draws), grid)
    report("shipped constants", results[shipped])
    if given.choose:
        report("held out", held_out(results))
        print("best on all:", dict(zip(GRID, min(results, key=lambda choice: cost(results[choice])), strict=True)))
