"""Score the alerts of a detector against the truth, and the three detectors that are compared."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq

from er_monitor.core.engine import Engine
from er_monitor.core.id_table import IdTable
from er_monitor.model import ASSIGNMENT, Batch, Events, Gold
from er_monitor.options import Settings

BLACK_HOLE_EC = 10
HARMLESS_EC = 2

Openings = list[tuple[int, str]]  # for each alert, in order: its position, and a member of its cluster


@dataclass(frozen=True)
class Score:
    """How a detector did on some runs. Scores add up."""

    holes: int = 0
    false_alarms: int = 0
    standing_false_alarms: int = 0  # those that are still open at the end
    ec_at_opening: tuple[int, ...] = ()  # one for each black hole that was caught

    def __add__(self, other: "Score") -> "Score":
        return Score(*(mine + getattr(other, name) for name, mine in vars(self).items()))

    def __str__(self) -> str:
        caught, ec = len(self.ec_at_opening), median(self.ec_at_opening or [float("nan")])
        return f"{caught:4}/{self.holes:<4}{caught / max(1, self.holes):5.0%} {ec:5.1f} {self.false_alarms:5}"


@dataclass(frozen=True)
class Run:
    """A log with no retraction, its full truth and a threshold."""

    events: Events
    truth: Gold
    threshold: float

    @cached_property
    def _history(self) -> tuple[IdTable, list[int], list[int], list[list[tuple[int, int, int]]], Openings]:
        """Replay with a plain union-find that knows the truth, and run the baseline on the way."""
        ids = IdTable()
        ids.add(self.truth.records)
        rows = np.flatnonzero(~(self.events.score < self.threshold))
        left, right = ids.add(self.events.left, self.events.right)[:, rows].tolist()
        labels = ids.count - len(self.truth.records)
        entities = [{entity} for entity in self.truth.entity.tolist()] + [set() for _ in range(labels)]
        parent, joined, size = list(range(ids.count)), [0] * ids.count, [len(each) for each in entities]
        growth = [[(0, records, records)] for records in size]  # of each root: position, size and EC
        sizes, flagged, limit, merges, baseline = Counter(), set(), 10, 0, []
        for position, one, other in zip((rows + 1).tolist(), left, right, strict=True):
            while parent[one] != one:
                one = parent[one]
            while parent[other] != other:
                other = parent[other]
            if one == other:
                continue
            small, large = sorted((one, other), key=size.__getitem__)
            sizes.subtract([size[small], size[large]])
            parent[small], joined[small], size[large] = large, position, size[large] + size[small]
            entities[large] |= entities[small]
            growth[large].append((position, size[large], len(entities[large])))
            sizes[size[large]] += 1
            if (merges := merges + 1) % 16 == 1 and (values := sorted(value for value in sizes if value > 1)):
                at_most = np.cumsum([sizes[value] for value in values])
                limit = max(10, 4 * values[np.searchsorted(at_most, 0.9 * at_most[-1])])
            if size[large] >= limit and not {small, large} & flagged:
                baseline.append((position, ids.name(large)))
            if size[large] >= limit or small in flagged:
                flagged.add(large)
        return ids, parent, joined, growth, baseline

    def _cluster(self, name: str, position: int) -> tuple[int, int]:
        """The root of a record's cluster at a position, and its true EC."""
        ids, parent, joined, growth, _ = self._history
        root = ids.number(name)
        while parent[root] != root and joined[root] <= position:
            root = parent[root]
        return root, next(ec for since, _, ec in reversed(growth[root]) if since <= position)

    @cached_property
    def _holes(self) -> int:
        _, parent, _, growth, _ = self._history
        return sum(up == root and growth[root][-1][2] >= BLACK_HOLE_EC for root, up in enumerate(parent))

    def score(self, openings: Openings, standing: list[str]) -> Score:
        """`standing` has a member for each alert that is open at the end."""
        end, first = len(self.events), {}
        for position, name in openings:
            first.setdefault(self._cluster(name, end), self._cluster(name, position)[1])
        false = sum(ec <= HARMLESS_EC for _, ec in first)
        still_false = sum(self._cluster(name, end)[1] <= HARMLESS_EC for name in standing)
        return Score(
            self._holes, false, still_false, tuple(then for (_, ec), then in first.items() if ec >= BLACK_HOLE_EC)
        )

    def baseline(self) -> Score:
        """Alert on 10 or more records, and 4 times the running 90th percentile of non-singleton sizes."""
        return self.score(self._history[-1], [])

    def ours(self, gold: Gold | None = None, **constants: float) -> Score:
        """The default rules, or those with other constants."""
        monitor = Engine(Settings(self.threshold, "entities", disable_rule=("score-drift",)))
        for name, value in constants.items():
            monitor.graph.state.rules[name] = value
        if gold:
            monitor.apply(gold)
        changes = monitor.apply(Batch(self.events))
        openings = [(change.position, change.alert.member) for change in changes if change.what == "opened"]
        return self.score(openings, [alert.member for alert in monitor.snapshot().black_holes])


_AUDIT = """
import json, sys, er_monitor
for path, threshold in json.load(sys.stdin):
    alerts = er_monitor.audit(path, threshold=threshold).to_dict()["alerts"]
    print(json.dumps([each for each in alerts if each["kind"] == "black_hole"]))
"""


def released(runs: list[Run], checkout: Path) -> list[Score]:
    """The scores of the code in another checkout, through its public API."""
    with TemporaryDirectory() as folder:
        jobs = [(f"{folder}/{number}.parquet", run.threshold) for number, run in enumerate(runs)]
        for (path, _), run in zip(jobs, runs, strict=True):
            table = run.events.to_arrow().select(["left", "right", "score"])
            if run.events.kind[0] == ASSIGNMENT:
                table = table.select(["left", "right"]).rename_columns(["record", "cluster"])
            pq.write_table(table, path)
        command, environment = [sys.executable, "-c", _AUDIT], os.environ | {"PYTHONPATH": str(checkout)}
        lines = subprocess.check_output(command, input=json.dumps(jobs), text=True, cwd=checkout, env=environment)
    return [
        run.score(
            [(alert["opened_at"], alert["record"]) for alert in alerts],
            [alert["record"] for alert in alerts if alert["resolved_at"] is None],
        )
        for run, alerts in zip(runs, map(json.loads, lines.splitlines()), strict=True)
    ]
