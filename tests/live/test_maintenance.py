"""Checkpoints, folded history, erasure, and the formats of a state folder."""

import json
import os
import random
import shutil
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from threading import Event
from typing import get_args

import pytest

from er_monitor import InputError, audit
from er_monitor.analysis.overview.summary import summarise
from er_monitor.core.engine import Engine
from er_monitor.core.view import View
from er_monitor.errors import NotFound, StateError
from er_monitor.json_conversion import to_json
from er_monitor.live import engine_rebuild
from er_monitor.live.maintenance import compaction
from er_monitor.live.maintenance import scheduler as maintenance
from er_monitor.live.maintenance.compaction import Compactor, Retention
from er_monitor.model import JOURNAL_FILE, Acknowledgement, Batch, Entry
from er_monitor.notices import Notices
from er_monitor.options import Settings
from er_monitor.store import journal_writer
from er_monitor.store.journal_reader import JournalReader
from er_monitor.store.maintenance_requests import Request
from er_monitor.store.replay_history import History
from tests.helpers import ROOT, chain, fetch, gold_table, links, random_events, random_gold, wait_for, write_lines
from tests.live.kill_simulation import Lives
from tests.watching import SECRET, all_bytes, events_of, figures, gold_of, opened, star


def state_of(folder, rows, size=10, gold=None, **options):
    with opened(folder / "state", **options) as (committer, _):
        if gold:
            committer.commit(gold_of(gold))
        events = events_of(rows, folder)
        for start in range(0, len(rows), size):
            committer.commit(Batch(events[start : start + size]))
    return folder / "state"


def folded(state):
    with closing(History(state)) as history:
        return history.folded


def churn(count, start=0):
    """A hundred live pairs, under ids that are ever new."""
    rows = []
    for n in range(start, start + count):
        rows += [{"left": f"a{n}", "right": f"b{n}"}, *({"op": "delete", "left": f"{s}{n - 100}"} for s in "ab")]
    return rows


def stream(rng, drifts):
    rows = random_events(rng, 1500, rng.choice([150, 900]))
    for number in range(4):
        at = rng.randrange(len(rows))
        rows[at:at] = star("h" * (number + 1), 30) + chain(25, f"c{number}/", score=0.8)
        rows.insert(rng.randrange(at + 30, len(rows)), {"op": "delete", "left": "h" * (number + 1)})
    for shift in (0.1, 0.1, 0.3) * drifts:  # the first reference is passed over, as its level moves
        rows += [{"left": f"r{n % 90}", "right": "x", "score": shift + rng.random() / 10} for n in range(10_000)]
    return rows


@pytest.mark.parametrize("seed", range(8))
def test_checkpoints_and_restarts_anywhere_change_no_result(seed, tmp_path, monkeypatch):
    for name, value in (("EVENTS_BETWEEN", 200), ("DEAD_SHARE", 0.02), ("TIME_SHARE", 1)):
        monkeypatch.setattr(engine_rebuild, name, value)
    monkeypatch.setattr(journal_writer, "SMALL_ENTRIES", 3)
    rng, state, options = random.Random(seed), tmp_path / "state", {"window": 50, "max_ec": 3}
    events, gold = events_of(stream(rng, seed == 0), tmp_path), gold_of(random_gold(rng, 150))
    cuts = [0, *sorted(rng.sample(range(1, len(events)), 30)), len(events)]
    unbroken = Engine(Settings(**options))
    changes = unbroken.apply(gold)
    with ExitStack() as running:
        committer, scheduler = running.enter_context(opened(state, **options))
        committer.commit(gold)
        for start, end in pairwise(cuts):
            committer.commit(batch := Batch(events[start:end], skipped=1))
            changes += unbroken.apply(batch)
            if (holes := unbroken.snapshot().black_holes) and rng.random() < 0.2:
                with suppress(NotFound):
                    changes += unbroken.apply(unbroken.check(seen := Acknowledgement(holes[0].member)))
                    committer.commit(seen)
                    if rng.random() < 0.5:
                        changes += unbroken.apply(undo := replace(seen, withdrawn=True))
                        committer.commit(undo)
            match rng.randrange(7):
                case 0 | 1:
                    Compactor(committer).checkpoint(Retention(1))
                case 2:
                    Compactor(committer).fold_to_checkpoint(rng.randrange(end))
                case 3:
                    scheduler.ask(Request(keep_events=rng.choice([None, 0, rng.randrange(end), rng.randrange(100)])))
            if rng.random() < 0.4:
                running.close()
                committer, scheduler = running.enter_context(opened(state))
            assert summarise(View(committer.state.engine)).to_dict() == summarise(View(unbroken)).to_dict()
    assert figures(audit(state).to_dict()) == figures(summarise(View(unbroken)).to_dict())
    assert list(map(json.loads, (state / "alerts.jsonl").read_text().splitlines())) == to_json(changes)
    assert {change.alert.kind for change in changes} >= {"black_hole", *["score_drift"] * (seed == 0)}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kills_in_migration_checkpoints_compaction_and_erasure_change_no_result(tmp_path):
    lives, rng = Lives(tmp_path), random.Random(0)
    for _ in range(3):
        assert lives.live(rng) == lives.expected
    assert lives.kills.keys() == {"migration", "ingest", "checkpoint", "compaction", "erasure"}


def test_compact_keeps_just_the_history_that_is_asked_for(cli, tmp_path):
    rows = random_events(random.Random(0), 500, 100)
    state, log = state_of(tmp_path, rows, 70), write_lines(tmp_path / "log.jsonl", rows)
    for limits in (["--keep", "1h"], ["--keep-events", 500], ["--keep", "1h", "--keep-events", 1]):
        assert (cli("compact", state, *limits).status, folded(state)) == (0, 0)
    assert (cli("compact", state, "--keep-events", 123).status, folded(state)) == (0, 377)
    for until in (377, 378, 500):
        assert figures(audit(state, until=until).to_dict()) == figures(audit(log, until=until).to_dict())
    with pytest.raises(InputError, match="only to position 377 or later"):
        audit(state, until=376)
    with pytest.raises(InputError, match="cannot be read as a log"):
        audit([log, state])
    assert (cli("compact", state).status, folded(state)) == (0, 500)
    assert cli("compact", tmp_path).status == cli("compact", state, "--keep-events", -1).status == 2


def test_age_counts_from_when_an_event_was_taken(cli, tmp_path, monkeypatch):
    now = time.time()
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: now - 7200)
        state_of(tmp_path, chain(31))
    state = state_of(tmp_path, chain(21, "s", time="1999-01-01"))
    assert (cli("compact", state, "--keep", "1h").status, folded(state)) == (0, 30)


def test_a_new_threshold_or_gold_works_on_a_compacted_state_with_a_notice(cli, tmp_path):
    rng = random.Random(2)
    rows, gold = random_events(rng, 600, 200, "ddddr"), gold_table(random_gold(rng, 200))
    state, log = state_of(tmp_path, rows, 100), write_lines(tmp_path / "log.jsonl", rows)
    cli("compact", state)
    assert "history_folded" not in [notice.code for notice in audit(state).notices]
    for options in ({"threshold": 0.85}, {"threshold": 0.15}, {"gold": gold}):
        found, expected = (audit(source, **options).to_dict() for source in (state, log))
        for key in ("records", "clusters", "largest_cluster", "ec", "ed", "observed", "verdict"):
            assert found[key] == expected[key], key
        assert "history_folded" in [notice["code"] for notice in found["notices"]]
    with opened(state, threshold=0.85) as (committer, _):
        assert View(committer.state.engine).snapshot().sizes == audit(log, threshold=0.85).sizes == audit(state).sizes


@pytest.mark.parametrize("command", [["explain", "--record", "r3"], ["sweep"], ["stability", "--by", "segment"]])
def test_audits_of_a_compacted_state_work(command, cli, tmp_path):
    rows = [row | {"segment": "ab"[n % 2]} for n, row in enumerate(chain(31, score=0.9))]
    state = state_of(tmp_path, rows, gold={f"r{n}": f"e{n // 3}" for n in range(31)})
    whole = shutil.copytree(state, tmp_path / "whole")
    cli("compact", state)
    assert (
        cli(command[0], state, *command[1:], "--json").json.keys()
        == cli(command[0], whole, *command[1:], "--json").json.keys()
    )
    assert cli("diff", whole, state, "--json").json["verdict"] == "same"


def test_history_stays_if_its_checkpoint_reads_back_wrong(cli, tmp_path, monkeypatch):
    state, store = state_of(tmp_path, chain(31)), journal_writer.JournalWriter.write_checkpoint
    before, empty = audit(state).to_dict(), compaction.save(Engine(Settings()))
    monkeypatch.setattr(
        journal_writer.JournalWriter,
        "write_checkpoint",
        lambda j, saved, *rest: store(j, replace(saved, checkpoint=empty), *rest),
    )
    assert "no history was dropped" in cli("compact", state).err
    with opened(state) as (committer, _):
        assert committer.state.position == 30
    assert (folded(state), audit(state).to_dict()) == (0, before)


def test_a_start_reads_only_the_last_checkpoint_and_the_tail_while_all_history_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "TAIL_EVENTS", 20)
    with opened(state_of(tmp_path, chain(31))) as (_, scheduler):
        scheduler.maintain(Event(), quiet=True, rested=True)
    state, replayed = state_of(tmp_path, chain(6, "s")), []
    monkeypatch.setattr(
        maintenance.RecordFields, "ingest", lambda _, entry, at: replayed.append((at, len(entry.events))) or entry
    )
    with opened(state):
        monkeypatch.undo()
    assert replayed == [(30, 5)]
    assert audit(state, until=3).records == 4


def test_under_churn_the_folder_and_the_monitor_follow_the_live_graph(tmp_path, monkeypatch):
    for name, value in (("EVENTS_BETWEEN", 1000), ("TIME_SHARE", 1)):
        monkeypatch.setattr(engine_rebuild, name, value)
    sizes = []
    with (
        opened(state := tmp_path / "state") as (committer, _),
        closing(maintenance.MaintenanceScheduler(committer, Retention(1000), Notices())) as scheduler,
    ):
        for start in range(0, 20_000, 2000):
            committer.commit(Batch(events_of(churn(2000, start), tmp_path)))
            scheduler.maintain(Event(), quiet=True, rested=True)
            sizes.append(sum(path.stat().st_size for path in state.iterdir()))
        assert len(View(committer.state.engine).clusters().size) < 500
    assert max(sizes) <= 1.2 * sizes[0]
    assert folded(state) == 59_000


def test_a_busy_monitor_folds_to_checkpoints_and_keeps_at_most_three(tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "TAIL_EVENTS", 300)
    with (
        opened(state := tmp_path / "state") as (committer, _),
        closing(maintenance.MaintenanceScheduler(committer, Retention(1000), Notices())) as scheduler,
    ):
        for start in range(0, 2000, 100):
            committer.commit(Batch(events_of(churn(100, start), tmp_path)))
            scheduler.maintain(Event(), quiet=False, rested=True)
            assert min(1000, 3 * start + 300) <= committer.state.position - folded(state) <= 2400
            assert len(committer.folder.journal.checkpoints) <= 3


@pytest.mark.parametrize("way", ["stopped", "running", "http"])
def test_forget_leaves_no_byte_of_an_id(way, cli, watch, file, tmp_path):
    gone, state = "secret-deleted", tmp_path / "state"
    rows = [*star(SECRET, 40), *chain(40, f"{len(SECRET)}-spoke"), *links("x-y"), {"left": gone, "right": "x"}]
    log = write_lines(tmp_path / "log.jsonl", [{"left": SECRET, "score": "?"}, {"left": "bad", "score": 1}, *rows])
    write_lines(log, [{"op": "delete", "left": gone}])
    arguments = log, "--state", state, "--gold", file("gold.csv", f"record,entity\n{SECRET},{SECRET}\nx,e\n")
    watcher = watch(*arguments, "--max-size", 9)
    before = watcher.summary_at(len(rows) + 1)
    assert before["alerts"][0]["record"] == SECRET
    assert fetch(f"{watcher.url}/api/acknowledge", {"record": SECRET})[0] == 200
    if way == "stopped":
        watcher.kill()
    assert SECRET.encode() in all_bytes(state)
    if way == "http":
        answer = fetch(f"{watcher.url}/api/forget", {"record": [SECRET, gone, "nobody"]})
        assert (answer[0], json.loads(answer[1])) == (
            200,
            {"forgotten": 2, "unknown": ["nobody"], "invalid_lines": 1, "damaged_lines": 0},
        )
    else:
        done = cli("forget", state, "--record", SECRET, gone, "nobody")
        assert (done.status, "'nobody'" in done.err) == (0, True)
    for _ in range(2):
        assert b"secret" not in all_bytes(state)
        if watcher.process.poll() is not None:
            watcher = watch(*arguments)
        after = watcher.summary_at(len(rows) + 2)
        assert "secret" not in json.dumps(after) + fetch(watcher.url)[1]
        (alert,) = after["alerts"]
        assert (after["records"], alert["acknowledged"]) == (before["records"] - 1, True)
        assert "spoke" in alert["record"]
        watcher.kill()
    assert b"secret" not in all_bytes(state)
    assert "bad" in (state / "invalid.jsonl").read_text()


def test_forget_reaches_cluster_labels_and_an_unknown_id_costs_no_history(cli, tmp_path):
    state = state_of(tmp_path, [{"record": record, "cluster": SECRET} for record in (SECRET, "b", "c")])
    assert (cli("forget", state, "--record", "nobody").status, folded(state)) == (0, 0)
    assert cli("forget", state).status == cli("forget", state, "--record", " ").status == 2
    assert cli("forget", state, "--record", SECRET).status == 0
    assert SECRET.encode() not in all_bytes(state)
    assert audit(state).sizes == {2: 1}


def test_forget_says_so_while_a_reader_holds_the_old_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_writer, "BUSY_SECONDS", 0)
    with opened(state := state_of(tmp_path, star(SECRET, 40))) as (_, scheduler):
        with closing(History(state)), pytest.raises(StateError, match="ask again"):
            scheduler.ask(Request([SECRET]))
        scheduler.ask(Request([SECRET]))
    assert SECRET.encode() not in all_bytes(state)


def test_a_backup_of_a_running_monitor_resumes_where_it_was_taken(watch, tmp_path):
    rows, state, backup = random_events(random.Random(0), 3000, 900), tmp_path / "state", tmp_path / "backup"
    watcher = watch(log := write_lines(tmp_path / "log.jsonl", rows[:1000]), "--state", state, "--keep-events", 100)
    wait_for(lambda: watcher.metrics().get("er_events_total") and folded(state))
    write_lines(log, rows[1000:2000])
    backup.mkdir()
    with closing(sqlite3.connect(state / JOURNAL_FILE)) as db:
        db.execute("VACUUM INTO ?", [str(backup / JOURNAL_FILE)])
    write_lines(log, rows[2000:])
    assert figures(watch(log, "--state", backup).summary_at(3000)) == figures(audit(log).to_dict())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("beside", [(), ("-wal",), ("-wal", "-shm")])
def test_a_read_only_folder_can_be_audited(beside, tmp_path):
    with tempfile.TemporaryDirectory() as name, opened(tmp_path / "state") as (committer, scheduler):
        committer.commit(Batch(events_of(chain(31), tmp_path)))
        if not beside:
            scheduler.ask(Request())
        for suffix in ("", *beside):
            Path(shutil.copy(tmp_path / "state" / f"{JOURNAL_FILE}{suffix}", name)).chmod(0o444)
        audit(tmp_path / "state")  # loads all that the child needs
        Path(name).chmod(0o555)
        if not (child := os.fork()):
            try:
                if not os.getuid():  # root may write anywhere
                    os.setuid(65534)
                os._exit(audit(name).records)
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 31
        assert len(list(Path(name).iterdir())) == 1 + len(beside)


def test_small_entries_are_rewritten_as_one(tmp_path):
    state = state_of(tmp_path, random_events(random.Random(1), 250, 30), 1)
    assert figures(audit(state).to_dict()) == figures(audit(tmp_path / "rows.jsonl").to_dict())
    with closing(sqlite3.connect(state / JOURNAL_FILE)) as db:
        assert db.execute("SELECT count(*) FROM entries").fetchone() == (52,)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("PRAGMA user_version = 99", "has format 99"),
        ("DELETE FROM entries WHERE number = 3", "entry 3 is missing"),
        ("UPDATE entries SET body = zeroblob(9) WHERE number = 2", "fails its checksum"),
        ("UPDATE notes SET json = '1'", "fails its checksum"),
        ("DELETE FROM parts WHERE number = 1", "part 1 of a checkpoint"),
        ("UPDATE parts SET body = zeroblob(9) WHERE number = 0", "part 0 of a checkpoint"),
        (None, "damaged"),
    ],
)
def test_a_newer_or_damaged_journal_is_refused_untouched(cli, tmp_path, damage, message):
    path = state_of(tmp_path, chain(31)) / JOURNAL_FILE
    cli("compact", path.parent, "--keep-events", 25)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(damage or "")
    if not damage:
        path.write_bytes(path.read_bytes()[:5000])
    before = path.read_bytes()
    for command in (["replay"], ["compact"], ["forget", "--record", "r1"]):
        assert message in cli(command[0], path.parent, *command[1:]).err
    assert path.read_bytes() == before


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_journal_of_each_format_opens_whole(version, cli, tmp_path):
    stored = shutil.copytree(ROOT / f"tests/journals/format-{version}", tmp_path / "state")
    found = audit(stored).to_dict()
    assert (found["position"], found["invalid"], found["ec"], found["accepted"]) == (32, 1, {"2": 1}, 29)
    assert [(alert["id"], alert["acknowledged"]) for alert in found["alerts"]] == [("bh-9", True)]
    assert found["alerts"][0].get("acknowledged_by") == ("night shift" if version == 3 else None)
    assert cli("compact", stored).status == 0
    with closing(sqlite3.connect(stored / JOURNAL_FILE)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)
    assert audit(stored).to_dict() == found


def test_the_example_of_the_current_format_holds_every_kind_of_entry(tmp_path):
    stored = shutil.copytree(ROOT / "tests/journals/format-3", tmp_path / "state")
    with closing(JournalReader(stored)) as journal:
        assert {type(entry) for entry in journal.entries()} == set(get_args(Entry))


def test_under_any_load_the_events_to_replay_are_bounded_by_the_live_graph(tmp_path, monkeypatch):
    for name in ("TAIL_EVENTS", "OVERDUE_EVENTS"):
        monkeypatch.setattr(maintenance, name, 10)
    events = events_of([{"left": f"l{n}", "right": f"r{n}", "score": 0.9} for n in range(400)], tmp_path)
    rows, tails = 3 * len(events), []
    with opened(tmp_path / "state") as (committer, scheduler):
        for start in list(range(0, 400, 50)) * 10:
            committer.commit(Batch(events[start : start + 50]))
            scheduler.maintain(Event(), quiet=False, rested=False)
            saved = committer.folder.journal.checkpoints
            tails.append(committer.state.position - (saved[-1].position if saved else 0))
    assert tails[:8] == list(range(50, 401, 50))  # while the graph grows, a checkpoint would save nothing
    assert rows / 8 < max(tails[24:]) <= rows / 4


def test_a_monitor_that_never_rests_still_folds(tmp_path, monkeypatch):
    for name in ("TAIL_EVENTS", "OVERDUE_EVENTS"):
        monkeypatch.setattr(maintenance, name, 10)
    batch, kept = Batch(events_of(chain(51), tmp_path)), []
    with (
        opened(tmp_path / "state") as (committer, _),
        closing(maintenance.MaintenanceScheduler(committer, Retention(100), Notices())) as scheduler,
    ):
        for _ in range(40):
            committer.commit(batch)
            scheduler.maintain(Event(), quiet=False, rested=False)
            kept.append(committer.state.position - Compactor(committer).folded)
    assert min(kept[1:]) >= 100 and max(kept) <= 100 + 4 * 101
