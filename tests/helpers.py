"""Small builders and checks that many tests share."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest

from er_monitor import Monitor

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("ER_MONITOR_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "er_monitor"]


def require(present, what):
    """CI has everything, so there a missing prerequisite is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return present


def program(*names):
    return require(next(filter(None, map(shutil.which, names)), None), f"{names[0]} on the PATH")


def links(text, **fields):
    """`a-b c-d` as decisions."""
    return [dict(zip(("left", "right"), pair.split("-"), strict=True), **fields) for pair in text.split()]


def chain(count, name="r", **fields):
    return [{"left": f"{name}{n}", "right": f"{name}{n + 1}", **fields} for n in range(count - 1)]


def clique(count, name="r", **fields):
    return [{"left": f"{name}{a}", "right": f"{name}{b}", **fields} for a in range(count) for b in range(a)]


def gold_table(gold):
    """From {record: entity}, or from `a,b c,d`."""
    if isinstance(gold, str):
        gold = {record: f"e{n}" for n, group in enumerate(gold.split()) for record in group.split(",")}
    return pa.table({"record": list(gold), "entity": list(gold.values())})


def table_of(clusters):
    """A table of assignments from `a,b c,d`, or from lists of records."""
    groups = [group.split(",") for group in clusters.split()] if isinstance(clusters, str) else clusters
    members = [(record, f"{group[0]}-{n}") for n, group in enumerate(groups) for record in group]
    return pa.table(dict(zip(("record", "cluster"), zip(*members, strict=True), strict=True)))


def monitor_of(events, gold=None, **options):
    monitor = Monitor(gold=gold and gold_table(gold), **options)
    monitor.extend(events)
    return monitor


def summary_of(events, gold=None, **options):
    return monitor_of(events, gold, **options).snapshot().to_dict()


def random_events(rng, count, records, kinds="ddddddrxa"):
    events = []
    for kind in rng.choices(kinds, k=count):
        left = rng.randrange(records)
        right = (left + rng.choice([0, 1, 1, 2, 3, rng.randrange(records)])) % records
        verdict = rng.choice([{}, {"match": rng.random() < 0.5}, {}])
        score = {"score": rng.randrange(11) / 10} if rng.random() < 0.9 else {}
        events.append(
            {
                "d": {"left": f"r{left}", "right": f"r{right}", **verdict, **score},
                "r": {"left": f"r{left}"},
                "x": {"op": "delete", "left": f"r{left}"},
                "a": {"record": f"r{left}", "cluster": f"r{rng.randrange(1 + records // 4)}"},
            }[kind]
        )
    return events


def random_gold(rng, records):
    return {"r0": "e0"} | {
        f"r{n}": f"e{n // rng.choice([3, 3, 5])}" for n in range(1, records + 3) if rng.random() < 0.7
    }


def assert_holds(actual, expected, where=""):
    """Every expected key is there, and numbers agree to nine places. Histograms must match whole."""
    if isinstance(expected, dict) and not where.endswith(("/ec", "/ed")):
        for key, value in expected.items():
            assert_holds(actual[key], value, f"{where}/{key}")
    else:
        assert actual == (pytest.approx(expected, abs=1e-9) if isinstance(expected, float) else expected), where


def write_lines(path, events):
    with path.open("a") as file:
        file.writelines(json.dumps(event) + "\n" for event in events)
    return path


# Each worker has ports of its own, below those that the system hands out: one must stay free until its server starts.
_FIRST_PORT = 12_000 + 2000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10)
_PORTS = (_FIRST_PORT + number % 2000 for number in itertools.count(os.getpid() * 37))


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def fetch(url, body=None, **headers):
    """The status and text of a response. The status is 0 while nothing listens."""
    if body is not None:
        body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, body, headers), timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


class Watcher:
    """`er-monitor watch` in a process of its own."""

    def __init__(self, log, *arguments, command="watch", **popen):
        self.port, self._log = free_port(), log
        self.url = f"http://127.0.0.1:{self.port}"
        with log.open("w") as file:
            line = [*COMMAND, command, "--listen", f"127.0.0.1:{self.port}", *map(str, arguments)]
            self.process = subprocess.Popen(line, stderr=file, stdout=file, **popen)

    @property
    def log(self):
        return self._log.read_text()

    def metrics(self):
        assert self.process.poll() is None, self.log
        lines = fetch(f"{self.url}/metrics")[1].splitlines()
        return {line.rpartition(" ")[0]: float(line.split()[-1]) for line in lines if line[0] != "#"}

    def wait_for(self, series, value, seconds=90):
        wait_for(lambda: self.metrics().get(series) == value, seconds)

    def summary_at(self, position):
        self.wait_for("er_events_total", position)
        self.wait_for("er_source_up", 1)  # just after a restart, it has not been tried yet
        return json.loads(fetch(f"{self.url}/api/summary")[1])

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()
