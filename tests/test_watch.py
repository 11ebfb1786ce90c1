import json
import random
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pandas as pd
import pytest

from er_monitor import audit
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.kinds import read_finished
from er_monitor.model import JOURNAL_FILE, Batch, Invalid
from er_monitor.options import Settings
from er_monitor.store import dead_letters, journal
from tests.helpers import ROOT, chain, fetch, links, random_events, wait_for, write_lines


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_a_half_written_line_waits_and_invalid_ones_are_set_aside(watch, file, tmp_path):
    log = file("log.csv", "left,right,score\na,b,0.9\nbad\nc,d,0.")
    watcher = watch(log, "--state", tmp_path / "state")
    assert watcher.summary_at(1)["invalid"] == 1
    append(log, "9\n")
    assert watcher.summary_at(2)["accepted"] == 2
    assert json.loads((tmp_path / "state/invalid.jsonl").read_text())["origin"] == f"{log}, line 3"
    assert watcher.stop() == 0


def test_standard_input_is_followed_and_nothing_is_kept(watch):
    watcher = watch("-", stdin=subprocess.PIPE)
    with watcher.process.stdin as pipe:
        pipe.write(b'{"left": "a", "right": "b"}\n')
        pipe.flush()
        watcher.wait_for("er_records", 2)
        assert "nothing is kept" in watcher.log
        assert watcher.stop() == 0


def test_rotation_and_truncation_lose_nothing(watch, file, tmp_path):
    log, header = file("log.csv", "left,right\na,b\n"), "left,right\n"
    watcher = watch(log, "--state", tmp_path / "state")
    watcher.wait_for("er_records", 2)
    append(log.rename(tmp_path / "log.csv.1"), "c,d\n")
    log.write_text(header + "e,f\n")
    watcher.wait_for("er_records", 6)
    log.write_text(header + "g,h\ni,j\n")  # truncated, and longer than before at once
    watcher.wait_for("er_records", 10)
    watcher.kill()
    append(log, "k,l\n")
    log.rename(tmp_path / "log.csv.2")
    log.write_text(header + "m,n\n")
    assert watch(log, "--state", tmp_path / "state").summary_at(7)["records"] == 14


def test_a_folder_is_followed_part_by_part(watch, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for count in (1, 2):
        pd.DataFrame(chain(5, f"p{count}/")).to_parquet(folder / f"part-{count}.parquet")
        watcher = watch(folder, "--state", tmp_path / "state")
        assert watcher.summary_at(4 * count)["clusters"] == count
        watcher.kill()


def test_kills_at_any_moment_end_as_an_unbroken_run(watch, file, tmp_path):
    rng, log, state = random.Random(0), file("log.jsonl", ""), tmp_path / "state"
    gold = file("gold.csv", "record,entity\n" + "".join(f"r{n},e{n // 3}\n" for n in range(300)))
    events = random_events(rng, 6000, 800)
    for start in range(0, 6000, 1500):
        watcher = watch(log, "--state", state, "--gold", gold)
        write_lines(log, events[start : start + 700])
        watcher.wait_for("er_events_total", start + 700)
        for at in range(start + 700, start + 1500, 20):
            write_lines(log, events[at : at + 20])
            if rng.random() < 0.2:
                watcher.metrics()
        watcher.kill()
    expected = audit(log, gold=gold).to_dict()
    assert watch(log, "--state", state, "--gold", gold).summary_at(6000) == expected
    assert audit(state).to_dict() == expected  # while the watch still runs
    opened = [
        line["id"]
        for line in map(json.loads, (state / "alerts.jsonl").read_text().splitlines())
        if line["change"] == "opened"
    ]
    assert sorted(opened) == sorted(alert["id"] for alert in expected["alerts"])


def test_gold_reloads_and_acknowledgements_survive_a_restart(watch, file, tmp_path):
    log, gold = write_lines(tmp_path / "log.jsonl", chain(30)), file("gold.csv", "record,entity\nr1,a\n")
    watcher = watch(log, "--gold", gold, "--state", tmp_path / "state")
    watcher.wait_for('er_black_holes{status="suspected"}', 1)
    gold.write_text("record,entity\n" + "".join(f"r{n},e{n}\n" for n in range(6)))
    watcher.wait_for('er_black_holes{status="confirmed"}', 1)
    gold.write_text("record,entity\nr1,a\nr1,b\n")
    watcher.wait_for("er_gold_file_ok", 0)
    assert fetch(f"{watcher.url}/api/acknowledge", {"record": "r7"})[0] == 200
    before = watcher.summary_at(29)
    assert (before["ec"], before["alerts"][0]["acknowledged"]) == ({"6": 1}, True)
    assert watcher.stop() == 0
    again = watch(log, "--state", tmp_path / "state")
    assert again.summary_at(29) == before
    assert "bh-" not in again.log


def test_initial_clusters_are_loaded_once(watch, file, tmp_path):
    initial = file("start.csv", "record,cluster\na,1\nb,1\nc,2\nd,2\n")
    log = write_lines(tmp_path / "log.jsonl", links("e-b e-c"))
    assert audit(log, initial=initial).sizes == {5: 1}
    for _ in range(2):
        watcher = watch(log, "--initial", initial, "--state", tmp_path / "state")
        assert watcher.summary_at(6)["largest_cluster"] == 5
        watcher.kill()


def test_a_second_writer_is_refused(watch, file, tmp_path):
    arguments = file("log.jsonl", ""), "--state", tmp_path / "state"
    watch(*arguments).wait_for("er_ready", 1)
    second = watch(*arguments)
    assert second.process.wait(60) == 2
    assert "in use by another" in second.log


def test_a_full_disk_stops_it_and_loses_nothing(watch, tmp_path):
    log, state = (
        write_lines(tmp_path / "log.jsonl", random_events(random.Random(0), 100_000, 10**6)),
        tmp_path / "state",
    )
    full = watch(log, "--state", state, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000,) * 2))
    assert full.process.wait(60) == 2
    assert "Is the disk full?" in full.log
    assert watch(log, "--state", state).summary_at(100_000) == audit(log).to_dict()


def journal_of(folder, events, size):
    (batch,) = read_finished(write_lines(folder / "log.jsonl", events), Reading(), journal.read_state)
    with closing(journal.Journal(folder / "state")) as writer:
        writer.begin(Settings())
        for start in range(0, len(events), size):
            writer.append(Batch(batch.events[start : start + size]), {})
    return folder / "state"


def test_small_entries_are_rewritten_as_one(tmp_path):
    state = journal_of(tmp_path, random_events(random.Random(1), 250, 30), 1)
    assert audit(state).to_dict() == audit(tmp_path / "log.jsonl").to_dict()
    with closing(sqlite3.connect(state / JOURNAL_FILE)) as db:
        assert db.execute("SELECT count(*) FROM entries").fetchone() == (52,)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("PRAGMA user_version = 99", "upgrade er-monitor"),
        ("DELETE FROM entries WHERE number = 3", "entry 3 is missing"),
        ("UPDATE entries SET body = zeroblob(9) WHERE number = 2", "fails its checksum"),
        ("UPDATE notes SET json = '1'", "fails its checksum"),
        (None, "damaged"),
    ],
)
def test_a_newer_or_damaged_journal_is_refused_untouched(cli, watch, tmp_path, damage, message):
    path = journal_of(tmp_path, chain(31), 10) / JOURNAL_FILE
    with closing(sqlite3.connect(path)) as db:
        db.executescript(damage or "")
    if not damage:
        path.write_bytes(path.read_bytes()[:5000])
    before = path.read_bytes()
    assert message in cli("replay", path.parent).err
    assert watch(tmp_path / "log.jsonl", "--state", path.parent).process.wait(60) == 2
    assert path.read_bytes() == before


def test_a_journal_of_format_1_opens_whole(tmp_path):
    stored = shutil.copytree(ROOT / "tests/journals/format-1", tmp_path / "state")
    found = audit(stored).to_dict()
    assert (found["position"], found["invalid"], found["ec"], found["accepted"]) == (32, 1, {"2": 1}, 29)
    assert [(alert["id"], alert["acknowledged"]) for alert in found["alerts"]] == [("bh-9", True)]


def test_dead_letters_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(dead_letters, "DEAD_LETTER_BYTES", 10_000)
    dead_letters.DeadLetters(tmp_path / "invalid.jsonl").write([Invalid("here", "bad")] * 50_000)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 100_000


def test_the_demo_alerts_recovers_and_ends(watch):
    demo = watch("--duration", 4, command="demo")
    wait_for(lambda: demo.metrics().get("er_events_total"))
    assert demo.process.wait(60) == 0
    assert all(words in demo.log for words in (demo.url, " opened at ", " resolved at ", "No black hole found"))
