"""Ten nightly runs under `watch --runs`, in a process of its own, with and without a kill during a switch."""

import json
import sys

import pytest

from tests import helpers
from tests.clusterings import ENTITIES, linked
from tests.helpers import chain, fetch, free_port, wait_for, write_lines
from tests.live.notify.test_sender import webhook

# The command line, with short waits. It kills itself just before a given call of a step of the switch.
KILLABLE = """
import os, signal, sys
from er_monitor.cli import main
from er_monitor.inputs.sources.follow import finished_runs
from er_monitor.live.notify import sender
from er_monitor.live.runs.switching import RunSwitcher
from er_monitor.store.journal_writer import JournalWriter

finished_runs.SETTLED_SECONDS = sender.GATHER_SECONDS = 0
sender.POLL_SECONDS = 0.05
for owner, name in ((JournalWriter, "rebase"), (RunSwitcher, "_compare"), (RunSwitcher, "remove_unused_files")):
    def step(*given, real=getattr(owner, name), trigger=os.path.join(sys.argv[1], name), **named):
        if os.path.exists(trigger):
            os.unlink(trigger)
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*given, **named)
    setattr(owner, name, step)
sys.exit(main(sys.argv[2:]))
"""


def night(number):
    """Each night has two more entities and the same black hole. Night 4 has a dead rule, and 8 a new black hole."""
    entities = ENTITIES[: 100 + 2 * number]
    by_name = [] if number == 4 else linked(entities[::3], score=0.9, rule="name")
    by_address = linked([entity for at, entity in enumerate(entities) if at % 3], score=0.9, rule="address")
    placeholder = chain(80, "p", score=0.9, rule="phone") if number == 8 else []
    return by_name + by_address + chain(40, "h", score=0.9, rule="address") + placeholder


def ten_nights(watch, folder, kills):
    """Return the notifications of each night, the lines of alerts.jsonl, and the summary at the end."""
    (runs := folder / "runs").mkdir(parents=True)
    names = sorted({row[end] for number in (8, 10) for row in night(number) for end in ("left", "right")})
    (folder / "records.csv").write_text(
        "record,note\n" + "".join(f"{name},{name}\n" for name in names if name[0] != "p")
    )
    port, told = free_port(), {}
    arguments = runs, "--runs", "--state", folder / "state", "--records", folder / "records.csv"
    arguments += "--notify", f"json://127.0.0.1:{port}"

    def shown():
        assert monitor.process.poll() is None, monitor.log
        status, text = fetch(f"{monitor.url}/api/summary")
        return json.loads(text) if status == 200 else {}

    def all_is_told():
        firing = {alert["id"] for alert in shown()["alerts"] if alert["resolved_at"] is None}
        stored = [json.loads(path.read_text()) for path in (folder / "state").glob("notified-*.json")]
        return stored and set(stored[0]["firing"]) == firing

    with webhook(port) as received:
        monitor = watch(*arguments)
        for number in range(1, 11):
            if number in kills:
                (folder.parent / kills[number]).touch()
            write_lines(runs / "draft.tmp", night(number)).rename(runs / f"night-{number}.jsonl")
            if number in kills:
                assert monitor.process.wait(90) == -9
                monitor = watch(*arguments)
            wait_for(lambda name=f"night-{number}.jsonl": (shown().get("run") or {}).get("name") == name)
            wait_for(all_is_told)
            told[number], received[:] = [message["message"] for message in received], []
            (runs / f"night-{number}.jsonl").unlink()
        summary = shown()
        monitor.stop()
    lines = [json.loads(line) for line in (folder / "state/alerts.jsonl").read_text().splitlines()]
    return told, lines, json.loads(json.dumps(summary).replace(str(folder), ""))


@pytest.mark.servers
def test_two_bad_nights_of_ten_alert_once_each_and_a_kill_changes_nothing(watch, tmp_path, monkeypatch):
    monkeypatch.setattr(helpers, "COMMAND", [sys.executable, "-c", KILLABLE, str(tmp_path)])
    told, lines, summary = ten_nights(watch, tmp_path / "calm", {})
    assert [(line["kind"], line["change"]) for line in lines] == [
        ("black_hole", "opened"),
        ("regression", "opened"),
        ("regression", "resolved"),
        ("black_hole", "opened"),
        ("regression", "opened"),
        ("black_hole", "resolved"),
        ("regression", "resolved"),
    ]
    assert {number: len(messages) for number, messages in told.items() if messages} == dict.fromkeys((1, 4, 5, 8, 9), 1)
    assert ("the rule 'name'" in told[4][0], "the rule 'phone'" in told[8][0]) == (True, True)
    series = summary["run"]["series"]
    assert [run["number"] for run in series if not run["passed"]] == [4, 8]
    assert [run["baseline"] for run in series[3:6]] == ["night-3.jsonl", "night-3.jsonl", "night-5.jsonl"]

    kills = {4: "_compare", 5: "remove_unused_files", 8: "rebase"}
    told_again, lines_again, summary_again = ten_nights(watch, tmp_path / "killed", kills)
    assert list(map(len, told_again.values())) == list(map(len, told.values()))
    for run in (*series, *summary_again["run"]["series"]):
        del run["time"]
    assert (lines_again, summary_again) == (lines, summary)
