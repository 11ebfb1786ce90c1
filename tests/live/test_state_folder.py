"""The state folder is checked, and not assumed: its key, its journal mode, that it exists, and where it is."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from er_monitor import InputError, audit, forget
from er_monitor.live import followed_sources, health
from er_monitor.live.watch_loop import Watch
from er_monitor.model import JOURNAL_FILE
from er_monitor.options import Options
from er_monitor.store import journal_writer
from tests.helpers import ROOT, chain, links, program, wait_for, write_lines
from tests.watching import codes, figures, in_thread, star, summary_at


def member(record, ssn):
    return [{"record": record, "cluster": "x", "fields": {"ssn": ssn}}]


def test_the_manuals_backup_restores_and_a_reader_does_not_hold_up_ingest(tmp_path):
    program("sqlite3")
    manual = (ROOT / "docs/operating.md").read_text().partition("## Backup and restore")[2]
    commands = re.search(r"```text\n(.*?)```", manual, re.DOTALL)[1]
    log = write_lines(tmp_path / "log.jsonl", member("a", "1"))
    with in_thread(log, state=str(tmp_path / "state"), one_per_entity=["ssn"]) as (_, http):
        summary_at(http, 1)
        subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True)
        write_lines(log, member("b", "1"))
        summary_at(http, 2)
    backup = tmp_path / "backup"
    with in_thread(log, state=str(backup)) as (_, http), closing(sqlite3.connect(backup / JOURNAL_FILE)) as reader:
        assert summary_at(http, 2)["verdict"] == "ok"
        assert reader.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        reader.executescript("BEGIN; SELECT count(*) FROM entries")
        write_lines(log, member("c", "2"))
        assert figures(summary_at(http, 3)) == figures(audit(log, one_per_entity=["ssn"]).to_dict())


def test_a_missing_or_foreign_key_is_refused_and_none_is_made(tmp_path):
    log, state = write_lines(tmp_path / "log.jsonl", member("a", "1")), tmp_path / "state"
    for folder in (state, tmp_path / "other"):
        with in_thread(log, state=str(folder), one_per_entity=["ssn"]) as (_, http):
            summary_at(http, 1)
    (state / "digest.key").unlink()
    for attempt in (lambda: Watch(Options.of(state=str(state))), lambda: audit([state, log])):
        with pytest.raises(InputError, match=r"digest\.key is missing"):
            attempt()
    assert not (state / "digest.key").exists()
    assert audit(state).position == 1  # this compares no new value
    shutil.copy(tmp_path / "other/digest.key", state)
    with pytest.raises(InputError, match="from another folder"):
        Watch(Options.of(state=str(state)))


def test_a_folder_that_is_gone_takes_no_post_and_one_that_comes_back_does(tmp_path):
    state, event = tmp_path / "state", '{"left": "a", "right": "b", "score": 0.9}'
    with in_thread("http", state=str(state)) as (_, http):
        assert http.post("/api/events", data=event).status_code == 200
        state.rename(tmp_path / "moved")
        wait_for(lambda: http.get("/healthz").status_code == 503)  # with no event to show it
        (tmp_path / "moved").rename(state)
        assert http.post("/api/events", data=event).status_code == 200
        shutil.rmtree(state)
        refused = http.post("/api/events", data=event)
        assert (refused.status_code, "was deleted" in refused.json["error"]) == (503, True)
        assert summary_at(http, 2)["verdict"] == "unknown"


@pytest.mark.parametrize(("locked_seconds", "code"), [(60, "ingest_stalled"), (0, "ingest_stopped")])
def test_a_locked_journal_makes_the_verdict_unknown_until_it_is_free(locked_seconds, code, tmp_path, monkeypatch):
    monkeypatch.setattr(health, "STALLED_SECONDS", 0.3)
    monkeypatch.setattr(journal_writer, "LOCKED_SECONDS", locked_seconds)
    log, state = write_lines(tmp_path / "log.jsonl", links("a-b", score=0.9)), tmp_path / "state"
    with in_thread(log, state=str(state)) as (_, http):
        summary_at(http, 1)
        with closing(sqlite3.connect(state / JOURNAL_FILE)) as other:
            other.execute("BEGIN EXCLUSIVE")
            write_lines(log, links("c-d", score=0.9))
            wait_for(lambda: code in codes(summary_at(http, 1)), 20)
            assert "locked" in json.dumps(summary_at(http, 1)["notices"])
            assert 'er_verdict{verdict="unknown"} 1.0' in http.get("/metrics").text
        wait_for(lambda: summary_at(http, 2)["verdict"] == "ok")


def test_input_that_stays_unread_makes_the_verdict_unknown(file, monkeypatch):
    log = file("log.csv", "left,right,score\na,b,0.9\nc,d,0.")
    monkeypatch.setattr(followed_sources, "STUCK_SECONDS", 0.3)
    with in_thread(log) as (_, http):
        wait_for(lambda: summary_at(http, 1)["verdict"] == "unknown", 20)
        with log.open("a") as more:
            more.write("9\n")
        wait_for(lambda: summary_at(http, 2)["verdict"] == "ok")


@pytest.mark.parametrize(
    ("sources", "state", "message"),
    [
        ("d", "d/state", "its own files"),
        ("d", "d", "its own files"),
        ("shortcut", "d/deep/state", "its own files"),
        ("s/alerts.jsonl", "s", "its own files"),
        ("d/log.csv soft.csv", "s", "given twice"),
        ("d/log.csv hard.csv", "s", "given twice"),
        ("d/log.csv shortcut", "s", "given twice"),
        ("d/log.csv d", None, "given twice"),
    ],
)
def test_overlapping_paths_are_refused_before_anything_is_made(sources, state, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d").mkdir()
    (log := tmp_path / "d/log.csv").write_text("left,right\n")
    (tmp_path / "soft.csv").symlink_to(log)
    (tmp_path / "hard.csv").hardlink_to(log)
    (tmp_path / "shortcut").symlink_to("d")
    with pytest.raises(InputError, match=message):
        Watch(Options.of(state=state), sources.split())
    assert not list(tmp_path.rglob(JOURNAL_FILE))
    Watch(Options.of(state="d/.state"), ["d"]).close()  # a hidden folder is not read


def test_forget_removes_only_the_invalid_lines_that_may_name_the_record(file, cli, tmp_path):
    others = [f"{7000 + n},{7001 + n},NaN" for n in range(100)] + ["a,b,0.7x", "17,x7,?", "7-1,a 7,?", "a,b"]
    log = file("log.csv", "\n".join(["left,right,score", "7,8,0.9", *others, "7,9,NaN", "9, 7,?", "1,2,0.97,3,1", ""]))
    with in_thread(log, state=str(state := tmp_path / "state")) as (_, http):
        summary_at(http, 1, 107)
    assert "removed 3 lines from invalid.jsonl; 1 too damaged to tell" in cli("forget", state, "--record", "7").err
    kept = [json.loads(line)["origin"] for line in (state / "invalid.jsonl").read_text().splitlines()]
    assert kept == [f"{log}, line {number}" for number in range(3, 107)]
    assert forget(state, "7000") == {"forgotten": 0, "unknown": ["7000"], "invalid_lines": 1, "damaged_lines": 0}


def test_who_acknowledged_and_when_an_alert_opened_outlast_compaction_and_a_restart(cli, tmp_path):
    log, state = write_lines(tmp_path / "log.jsonl", star("hub", 30) + chain(2, "x")), tmp_path / "state"
    with in_thread(log, state=str(state)) as (watch, http):
        summary_at(http, 31)
        assert http.post("/api/acknowledge", json={"record": "hub"}, auth=("Ann", "")).json["journalled"]
        (alert,), opened = summary_at(http, 31)["alerts"], watch.state.opened_times
    assert (alert["acknowledged_by"], alert["acknowledged_time"] >= opened[alert["id"]]) == ("Ann", True)
    assert json.loads((state / "alerts.jsonl").read_text().splitlines()[-1])["acknowledged_by"] == "Ann"
    for _ in range(2):
        with in_thread(log, state=str(state)) as (watch, http):
            assert (summary_at(http, 31)["alerts"], watch.state.opened_times) == ([alert], opened)
        cli("compact", state)
    with in_thread(log, state=str(state)) as (_, http):
        assert http.post("/api/unacknowledge", json={"alert": alert["id"]}).status_code == 200
        assert "acknowledged_by" not in summary_at(http, 31)["alerts"][0]


def test_an_acknowledgement_with_no_state_folder_comes_with_a_warning(tmp_path):
    with in_thread(write_lines(tmp_path / "log.jsonl", star("hub", 30))) as (_, http):
        summary_at(http, 30)
        assert http.post("/api/acknowledge", json={"record": "hub", "by": "Bo"}).json["journalled"] is False
        summary = summary_at(http, 30)
        assert (codes(summary), summary["alerts"][0]["acknowledged_by"]) == (["not_journalled"], "Bo")
