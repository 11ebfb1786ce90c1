"""Each step of a commit is made to fail in turn."""

import json
from dataclasses import replace
from functools import partial
from threading import Event

import pytest

from er_monitor import InputError, audit
from er_monitor.core.detector.alerts import AlertStore
from er_monitor.core.engine import Engine
from er_monitor.errors import SourceUnavailable, StateError
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.live.shared_state import SharedState
from er_monitor.live.watch_loop import Watch
from er_monitor.model import InvalidEvent
from er_monitor.options import Options
from er_monitor.store.alert_log import AlertLog
from er_monitor.store.database import WriteFailed
from er_monitor.store.journal_writer import JournalWriter
from er_monitor.store.line_files import LineFile
from er_monitor.store.post_receipts import Receipt
from tests.watching import in_thread, summary_at

EVENTS = [
    {"record": "a", "cluster": "x", "fields": {"ssn": "1", "name": "Ann"}},
    {"record": "b", "cluster": "x", "fields": {"ssn": "2"}},
    {"left": "b", "right": "c", "score": 0.9, "rule": "same town"},
]


def started(state):
    watch = Watch(Options.of(state=str(state), one_per_entity=["ssn"]))
    watch.committer.recover(Event())
    watch.state.publish(ready=True)
    return watch


def commit(watch):
    """Commit a batch that has every effect: fields, a rule, an invalid line, an alert, a bookmark and a receipt."""
    reading = watch.read_context()
    batch = to_batch(JsonLinesParser(LOGS, reading).parse_each(enumerate(EVENTS), str), reading)
    batch = replace(batch, invalid=[InvalidEvent("line 9", "unparsable", "?")])
    watch.committer.commit(batch, partial(replace, bookmarks={"log": {"at": 3}}), Receipt(b"key", 0, 3, 3))


def effects(watch, state):
    def lines(name):
        return [json.loads(line) for line in (state / name).read_text().splitlines()] if (state / name).exists() else []

    return {
        "journal": audit(state).position,
        "engine": watch.state.position,
        "published": watch.state.snapshot.position,
        "bookmarks": watch.committer.notes.bookmarks,
        "fields met": list(watch.committer.notes.fields_met),
        "receipts": list(watch.committer.receipts),
        "rules": watch.records.has_rules,
        "alerts": [line["change"] for line in lines("alerts.jsonl")],
        "invalid": len(lines("invalid.jsonl")),
    }


WHOLE = {
    "journal": 3,
    "engine": 3,
    "published": 3,
    "bookmarks": {"log": {"at": 3}},
    "fields met": ["ssn"],
    "receipts": [b"key"],
    "rules": True,
    "alerts": ["opened"],
    "invalid": 1,
}


def failing(error):
    def fail(*_, **__):
        raise error("failed on purpose")

    return fail


@pytest.mark.parametrize(
    ("owner", "method", "error"),
    [
        (Engine, "check_capacity", InputError),
        (RecordFields, "prepare", InputError),
        (LineFile, "append", WriteFailed),
        (JournalWriter, "_write_entry", WriteFailed),
        (JournalWriter, "_write_notes", WriteFailed),  # the last statement of the transaction
    ],
)
def test_a_failure_before_the_journal_has_the_entry_changes_nothing(owner, method, error, tmp_path, monkeypatch):
    watch = started(tmp_path)
    before = effects(watch, tmp_path)
    with monkeypatch.context() as broken, pytest.raises(InputError, match="on purpose"):
        broken.setattr(owner, method, failing(error))
        commit(watch)
    assert effects(watch, tmp_path) == before
    assert not watch.records.has_fields
    commit(watch)
    assert effects(watch, tmp_path) == WHOLE
    assert watch.records.fields_of(["a"])["name"].to_pylist() == ["Ann"]
    watch.close()


@pytest.mark.parametrize(
    ("owner", "method"), [(RecordFields, "keep"), (AlertStore, "take_changes"), (SharedState, "publish")]
)
def test_a_failure_after_that_stops_all_commits_and_a_restart_applies_the_entry(owner, method, tmp_path, monkeypatch):
    watch = started(tmp_path)
    with monkeypatch.context() as broken, pytest.raises(MemoryError):
        broken.setattr(owner, method, failing(MemoryError))
        commit(watch)
    assert watch.state.snapshot.position == 0
    for attempt in (partial(commit, watch), partial(watch.forget, ["a"]), watch.committer.check_folder):
        with pytest.raises(StateError, match="must be restarted"):
            attempt()
    watch.close()
    watch = started(tmp_path)
    assert effects(watch, tmp_path) == WHOLE
    watch.close()


def test_alert_lines_that_cannot_be_written_come_before_any_later_entry(tmp_path, monkeypatch):
    watch = started(tmp_path)
    with monkeypatch.context() as broken:
        broken.setattr(AlertLog, "write", failing(WriteFailed))
        commit(watch)
        with pytest.raises(WriteFailed):
            commit(watch)
    assert effects(watch, tmp_path) == WHOLE | {"alerts": []}
    watch.committer.check_folder()
    assert effects(watch, tmp_path) == WHOLE
    watch.close()


def test_a_post_that_gets_503_leaves_no_field_value(tmp_path, monkeypatch):
    with in_thread("http", state=str(tmp_path)) as (_, http):
        http.post("/api/events", data='{"left": "a", "right": "b"}')
        monkeypatch.setattr(JournalWriter, "append", failing(WriteFailed))
        assert http.post("/api/events", data=json.dumps(EVENTS[0])).status_code == 503
        assert summary_at(http, 1)["verdict"] == "unknown"
        assert "Ann" not in http.get("/api/explain?record=a").text


@pytest.mark.parametrize("error", [InputError, SourceUnavailable, StateError])
def test_only_a_failed_write_is_retried(error, file, monkeypatch):
    watch = Watch(Options(), [str(file("log.csv", "left,right\na,b\n"))])
    monkeypatch.setattr(RecordFields, "prepare", failing(error))
    with pytest.raises(error, match="on purpose"):
        watch.run()
