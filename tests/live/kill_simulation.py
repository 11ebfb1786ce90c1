"""A monitor's life as a list of steps, lived with no thread or clock, and killed at chosen places.

A kill falls on a line of `store/` or `live/`, or inside the SQL statement that such a line runs.
"""

import json
import os
import random
import shutil
import signal
import sqlite3
import sys
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from er_monitor import audit
from er_monitor.live.maintenance.compaction import Compactor, Retention
from er_monitor.model import Batch, InvalidEvent
from er_monitor.store.maintenance_requests import Request
from tests.helpers import ROOT, chain, random_events
from tests.watching import SECRET, all_bytes, events_of, gold_of, opened, star

TRACED = tuple(str(ROOT / "er_monitor" / folder) for folder in ("store", "live"))
SQL_STEPS = 25  # of SQLite's machine, between two places for a kill


def script(folder):
    """The steps after the start, each an entry or a piece of upkeep, with the name of its kind."""
    rng = random.Random(0)
    noise = [events_of(random_events(rng, 300, 200), folder) for _ in range(3)]
    bad = [InvalidEvent("line 1", "unparsable", f"{SECRET},,"), InvalidEvent("line 2", "unparsable", "other")]

    def checkpoint(committer, _):
        Compactor(committer).checkpoint(Retention(0))

    return [
        ("ingest", gold_of({SECRET: "e0", "r1": "e0", "r2": "e1"})),
        ("ingest", Batch(events_of(star(SECRET, 40) + chain(30, "c"), folder), bad)),
        ("checkpoint", checkpoint),
        ("ingest", Batch(noise[0])),
        ("compaction", lambda _, scheduler: scheduler.ask(Request(keep_events=100))),
        ("ingest", Batch(noise[1])),
        ("erasure", lambda _, scheduler: scheduler.ask(Request([SECRET, "r5"]))),
        ("checkpoint", checkpoint),
        ("ingest", Batch(noise[2])),
        ("compaction", lambda _, scheduler: scheduler.ask(Request())),
    ]


@contextmanager
def _traced(visit):
    def line(frame, event, _):
        if not frame.f_code.co_filename.startswith(TRACED):
            return None
        if event == "line":
            visit(f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}")
        return line

    _traced.visit = visit
    sys.settrace(line)
    try:
        yield
    finally:
        sys.settrace(None)
        _traced.visit = None


def _connect(connect, *arguments, **options):
    def progress():
        if _traced.visit:
            caller = sys._getframe(1)
            _traced.visit(f"SQL of {Path(caller.f_code.co_filename).name}:{caller.f_lineno}")

    db = connect(*arguments, **options)
    db.set_progress_handler(progress, SQL_STEPS)
    return db


def _live(state, steps, visit, last):
    """Go on from the step that the journal has reached, to the end of the `last`. Step 0 is the start."""
    sqlite3.connect, _traced.visit = partial(_connect, sqlite3.connect), None
    start = opened(state)
    with _traced(partial(visit, 0)):
        committer, scheduler = start.__enter__()
    for number in range(committer.notes.event_counts.get("step", 0) + 1, last + 1):
        with _traced(partial(visit, number)):
            if callable(step := steps[number - 1][1]):
                step(committer, scheduler)
            committer.commit(Batch() if callable(step) else step, partial(replace, event_counts={"step": number}))
    start.__exit__(None, None, None)


def _in_child(work):
    """Whether the child was killed."""
    if not (pid := os.fork()):
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL), "the monitor failed"
    return bool(status)


def _outcome(state):
    assert SECRET.encode() not in all_bytes(state)
    return audit(state).to_dict(), (state / "alerts.jsonl").read_text()


class Lives:
    """Each starts from a journal of format 1, and is killed once in every step."""

    def __init__(self, folder):
        self._state, self._steps, self.kills, self.hit = folder / "state", script(folder), Counter(), set()
        self._kinds = ["migration", *(kind for kind, _ in self._steps)]
        visits = [Counter() for _ in self._kinds]

        def count():
            _live(self._state, self._steps, lambda step, place: visits[step].update([place]), len(self._steps))
            (folder / "visits.json").write_text(json.dumps(visits))

        self._born()
        _in_child(count)
        self._visits, self.expected = json.loads((folder / "visits.json").read_text()), _outcome(self._state)
        self.places = {(kind, place) for kind, each in zip(self._kinds, self._visits, strict=True) for place in each}

    def _born(self):
        shutil.rmtree(self._state, ignore_errors=True)
        shutil.copytree(ROOT / "tests/journals/format-1", self._state)

    def live(self, rng):
        """The outcome of one life. Places that no kill has hit yet come first."""
        self._born()
        for step, (kind, visits) in enumerate(zip(self._kinds, self._visits, strict=True)):
            aim = rng.choice([place for place in visits if (kind, place) not in self.hit] or list(visits))
            left = rng.randint(1, visits[aim])

            def visit(at, place, step=step, aim=aim):
                nonlocal left
                if (at, place) == (step, aim) and not (left := left - 1):
                    os.kill(os.getpid(), signal.SIGKILL)

            if _in_child(partial(_live, self._state, self._steps, visit, step)):
                self.kills[kind] += 1
                self.hit.add((kind, aim))
        _in_child(partial(_live, self._state, self._steps, lambda *_: None, len(self._steps)))
        return _outcome(self._state)
