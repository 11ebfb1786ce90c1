"""The alert file and the file of invalid events."""

import json
import random
import resource
from contextlib import contextmanager

import pytest

from er_monitor.core.detector.alerts import BLACK_HOLE, Alert, AlertChange
from er_monitor.errors import StateError, quoted
from er_monitor.model import InvalidEvent
from er_monitor.store import alert_log, dead_letters
from er_monitor.store.alert_log import AlertLog
from er_monitor.store.dead_letters import DeadLetters


def append(letters, invalid):
    with letters.appended(invalid):
        pass


def change(position, what="opened", name=None, hub="h"):
    reasons = ("it's large", f"the hub {quoted(hub)} is linked to 9 of its records")
    return AlertChange(position, what, Alert(name or f"bh-{position}", BLACK_HOLE, 1, reasons, record=hub, member=hub))


def rows(path):
    files = [file for file in (path.with_name(path.name + ".1"), path) if file.exists()]
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def told(path):
    return [(row["position"], row["change"], row["id"]) for row in rows(path)]


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_failed_or_killed_write_leaves_no_half_line(tmp_path):
    letters = DeadLetters(path := tmp_path / "invalid.jsonl")
    append(letters, [InvalidEvent("first", "bad")])
    with pytest.raises(StateError, match="Is the disk full"), room_for(100):
        append(letters, [InvalidEvent("second", "bad")] * 5)
    assert [row["origin"] for row in rows(path)] == ["first"]
    path.write_text(path.read_text() + '{"origin": "kil')
    append(letters, [InvalidEvent("third", "bad")])
    assert [row["origin"] for row in rows(path)] == ["first", "third"]


def test_each_file_keeps_within_its_limit_and_keeps_the_latest(tmp_path, monkeypatch):
    monkeypatch.setattr(dead_letters, "DEAD_LETTER_BYTES", 1000)
    append(DeadLetters(path := tmp_path / "invalid.jsonl"), [InvalidEvent(str(n), "bad") for n in range(500)])
    assert [file.stat().st_size <= 1000 for file in tmp_path.iterdir()] == [True, True]
    kept = [int(row["origin"]) for row in rows(path)]
    assert len(kept) > 20
    assert kept == list(range(500))[-len(kept) :]


@pytest.mark.parametrize("seed", range(10))
def test_alerts_are_written_once_over_crashes_checkpoints_and_rotations(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(alert_log, "ALERT_BYTES", 3000)
    rng, path, history, written, checkpoint, position = random.Random(seed), tmp_path / "alerts.jsonl", [], [], 0, 0
    for _ in range(40):
        if history and rng.random() < 0.5:  # the same line can come again at one position
            last = history[-1]
            entry = [last._replace(what="unacknowledged" if last.what == "acknowledged" else "acknowledged")]
        else:
            entry = [change(position := position + 1) for _ in range(rng.randint(1, 4))]
        history += entry
        written += AlertLog(path).write(entry[: rng.randint(0, len(entry))])
        written += AlertLog(path).catch_up(history[checkpoint:])
        assert written == history
        checkpoint = len(history) if rng.random() < 0.2 else checkpoint
    assert 0 < len(told(path)) < len(history)
    assert told(path) == [(each.position, each.what, each.alert.id) for each in history][-len(told(path)) :]


def test_new_settings_add_what_differs_once(tmp_path):
    alerts = AlertLog(tmp_path / "alerts.jsonl")
    alerts.write([change(5), change(7), change(8, "resolved", "bh-7"), change(9)])
    anew = [change(2), change(5), change(7), change(9)]
    assert alerts.catch_up(anew, rejudged=True) == [change(2), change(7)]
    assert alerts.catch_up(anew, rejudged=True) == alerts.catch_up(anew) == []


IDS = ["zq-17", "o'zq", 'zq "x", y', "zqé\U0001f600", "zq\\a/b+c", "zq\tx", "zq" + "long" * 40]


@pytest.mark.parametrize("record", IDS)
def test_an_erased_id_leaves_both_alert_files(tmp_path, monkeypatch, record):
    monkeypatch.setattr(alert_log, "ALERT_BYTES", 2000)
    alerts = AlertLog(path := tmp_path / "alerts.jsonl")
    alerts.write([change(n, hub=record if n % 2 else "kept") for n in range(12)])
    before = told(path)
    (tmp_path / "alerts.jsonl.new").write_text(record)
    path.write_text(path.read_text() + '{"record": "zq')
    alerts.erase([record], lambda name: f"other of {name}")
    assert ["zq" in file.read_text() for file in tmp_path.iterdir()] == [False, False]
    assert told(path) == before
    for row in rows(path):
        erased = row["position"] % 2
        assert row["record"] == row["member"] == (f"other of {row['id']}" if erased else "kept")
        assert row["reasons"][1].startswith("the hub (erased) is" if erased else "the hub 'kept' is")


@pytest.mark.parametrize("record", IDS)
def test_an_erased_id_leaves_the_invalid_events_in_any_spelling(tmp_path, record):
    in_json = json.dumps({"left": record})
    spellings = [f"a,{record}b,c", '"{}",'.format(record.replace('"', '""')), in_json, in_json.replace("+", r"\u002B")]
    letters = DeadLetters(path := tmp_path / "invalid.jsonl")
    append(letters, [InvalidEvent("gone", "bad", text) for text in spellings])
    append(
        letters, [InvalidEvent("gone", f"score {quoted(record)} is no number"), InvalidEvent("kept", "bad", "web,41")]
    )
    path.rename(tmp_path / "invalid.jsonl.1")
    append(letters, [InvalidEvent("gone", "bad", "left=41 left_source=crm"), InvalidEvent("kept", "bad", "crm,5")])
    letters.erase([record, "crm:41", *(f"absent{n}" for n in range(1200))])
    assert [row["origin"] for row in rows(path)] == ["kept", "kept"]


def test_an_erasure_that_fails_leaves_the_file_whole(tmp_path):
    letters = DeadLetters(path := tmp_path / "invalid.jsonl")
    append(letters, [InvalidEvent("here", "bad", str(n)) for n in range(50)])
    with pytest.raises(StateError), room_for(100):
        letters.erase(["7"])
    assert (len(rows(path)), list(tmp_path.iterdir())) == (50, [path])
    letters.erase(list("0123456789"))
    letters.erase(["7"])
    assert rows(path) == []


@pytest.mark.parametrize(
    ("record", "text", "cause", "counts"),
    [
        ("7", "left=7000 right=7001 score=NaN", "", (0, 0)),
        ("7", "left=a right=b score=x match=7", "", (0, 0)),
        ("7", "left=7 left_source=crm right=b", "", (0, 0)),
        ("crm:7", "left=7 left_source=web right=70 right_source=crm", "", (0, 0)),
        ("7", "left=7.0 right=b score=x", "", (1, 0)),
        ("7", "record=a cluster=7 time=x", "", (1, 0)),
        ("crm:7", "left=7 left_source=crm right=b", "", (1, 0)),
        ("crm:7", "left=7 right=b score=x", "", (1, 1)),  # perhaps read with --sides
        ("crm:7", "left=6,7 left_source=crm", "", (1, 1)),
        ("7", "left=6,7 right=b", "", (1, 1)),
        ("7", "left=a right=0.9 score=7", "score '7' is outside [0, 1]", (1, 1)),
        ("7", "left=7 right=x left=y", "", (1, 1)),
        ("a b=c", "left=a b=c right=d score=x", "", (1, 1)),
        ("7", "6,8,0.97,9,0.8", "5 fields", (1, 1)),
    ],
)
def test_erasure_tells_lines_that_name_a_record_from_those_that_may(record, text, cause, counts, tmp_path):
    letters = DeadLetters(path := tmp_path / "invalid.jsonl")
    append(letters, [InvalidEvent("line 1", cause, text)])
    assert (letters.erase([record]), len(rows(path))) == (counts, 1 - counts[0])
