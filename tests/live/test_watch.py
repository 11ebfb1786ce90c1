import json
import random
import resource
import subprocess
from functools import partial

import pytest

from er_monitor import InputError, audit
from er_monitor.core.engine import Engine
from er_monitor.live.invalid_rate import InvalidRate
from er_monitor.live.maintenance.scheduler import MaintenanceScheduler
from er_monitor.live.shared_state import SharedState
from er_monitor.live.watch_loop import Watch
from er_monitor.model import Batch, InvalidEvent
from er_monitor.options import Options
from tests.helpers import chain, fetch, links, random_events, wait_for, write_lines
from tests.watching import codes, events_of, figures, in_thread, star, summary_at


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
    expected = figures(audit(log, gold=gold).to_dict())
    assert figures(watch(log, "--state", state, "--gold", gold).summary_at(6000)) == expected
    assert figures(audit(state).to_dict()) == expected  # while the watch still runs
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
    assert figures(again.summary_at(29)) == figures(before)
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


def test_a_full_disk_stops_ingest_until_there_is_room_and_loses_nothing(watch, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", random_events(random.Random(0), 40_000, 10**6))
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
    stopped, waiting = (watch(log, "--state", tmp_path / name, preexec_fn=limit) for name in ("stopped", "waiting"))
    for watcher in (stopped, waiting):
        watcher.wait_for('er_notices{code="ingest_stopped"}', 1)
        assert fetch(f"{watcher.url}/healthz")[0] == 503
        assert watcher.metrics()['er_verdict{verdict="unknown"}'] == 1
        assert "Is the disk full?" in watcher.log
    assert stopped.stop() == 2
    resource.prlimit(waiting.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    for watcher in (waiting, watch(log, "--state", tmp_path / "stopped")):
        watcher.wait_for("er_events_total", 40_000)
        wait_for(lambda url=watcher.url: fetch(f"{url}/healthz")[0] == 200)
        assert figures(watcher.summary_at(40_000)) == figures(audit(log).to_dict())


def test_the_way_of_reading_is_remembered_and_a_change_is_noticed_or_refused(file, tmp_path):
    log, state = file("log.csv", "left,right,p,q\na,b,0.1,0.9\n"), str(tmp_path / "state")
    with in_thread(log, state=state, columns={"score": "p"}) as (_, http):
        assert summary_at(http, 1)["accepted"] == 0
    append(log, "c,d,0.1,0.9\n")
    with in_thread(log, state=state) as (_, http):
        summary = summary_at(http, 2)
        assert (summary["accepted"], summary["notices"], summary["inputs"][0]["columns"]["score"]) == (0, [], "p")
    append(log, "e,f,0.1,0.9\n")
    for options in ({"columns": {"score": "q"}}, {}):
        with in_thread(log, state=state, **options) as (_, http):
            summary = summary_at(http, 3)
            assert (summary["accepted"], codes(summary)) == (1, ["reading_changed"])
    assert codes(audit(state).to_dict()) == ["reading_changed"]
    with pytest.raises(InputError, match="Sides are part of every id"):
        Watch(Options.of(state=state, sides=["A", "B"]))


def test_the_notice_of_missing_scores_appears_live_and_outlasts_a_restart(file, tmp_path):
    log = file("log.csv", "left,right\na,b\n")
    for _ in range(2):
        with in_thread(log, state=str(tmp_path / "state")) as (_, http):
            assert codes(summary_at(http, 1)) == codes(audit(log).to_dict()) == ["no_scores"]
            assert 'er_notices{code="no_scores"} 1.0' in http.get("/metrics").text


def test_the_verdict_is_unknown_while_most_events_are_invalid_or_the_source_is_down(file, tmp_path):
    log, state = file("log.csv", "left,right,score\n" + "a,b,0.9\n" * 2000 + "bad\n" * 500), str(tmp_path / "state")
    with in_thread(log, state=state) as (_, http):
        assert summary_at(http, 2000, 500)["verdict"] == "ok"
        append(log, "bad\n")
        assert summary_at(http, 2000, 501)["verdict"] == "unknown"
    with in_thread(log, state=state) as (_, http):
        assert summary_at(http, 2000, 501)["verdict"] == "unknown"
        assert 'er_verdict{verdict="unknown"} 1.0' in http.get("/metrics").text
        append(log, "a,b,0.9\n" * 500)
        assert summary_at(http, 2500, 501)["verdict"] == "ok"
        log.unlink()
        wait_for(lambda: http.get("/api/summary").json["verdict"] == "unknown")


@pytest.mark.parametrize("seed", range(5))
def test_the_share_of_invalid_events_does_not_depend_on_batches(seed, tmp_path):
    rng, recent, seen = random.Random(seed), InvalidRate(), []
    valid = events_of(chain(2000), tmp_path)
    for _ in range(20):
        flags = [rng.random() < 0.5 for _ in range(rng.choice([0, 1, 30, 1500]))]
        invalid = [InvalidEvent("", "", after=flags[:at].count(False)) for at, bad in enumerate(flags) if bad]
        recent, seen = recent.after(Batch(valid[: flags.count(False)], invalid)), (seen + flags)[-1000:]
        assert recent.share == sum(seen) / max(1, len(seen))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(("owner", "method"), [(SharedState, "_analyse_once"), (MaintenanceScheduler, "maintain")])
def test_a_dead_part_fails_health_and_the_verdict(owner, method, file, tmp_path, monkeypatch):
    log = file("log.csv", "left,right,score\na,b,0.9\n")
    with in_thread(log, state=str(tmp_path / "state")) as (_, http):
        assert (summary_at(http, 1)["verdict"], http.get("/healthz").status_code) == ("ok", 200)
        monkeypatch.delattr(owner, method)
        append(log, "c,d,0.9\n")
        wait_for(lambda: http.get("/healthz").status_code == 503)
        assert "has stopped" in http.get("/healthz").text
        assert summary_at(http, 2)["verdict"] == "unknown"


def test_a_batch_that_the_engine_cannot_take_is_not_journalled(file, tmp_path, monkeypatch):
    def check_capacity(_, entry):
        if isinstance(entry, Batch) and len(entry.events):
            raise InputError("too many records")

    log, state = file("log.csv", "left,right,score\na,b,0.9\n"), str(tmp_path / "state")
    with in_thread(log, state=state) as (_, http):
        summary_at(http, 1)
        monkeypatch.setattr(Engine, "check_capacity", check_capacity)
        append(log, "c,d,0.9\n")
        wait_for(lambda: http.get("/healthz").status_code == 503)
    monkeypatch.undo()
    assert audit(state).position == 1


def test_an_acknowledgement_covers_only_what_was_seen(tmp_path):
    log = write_lines(tmp_path / "log.jsonl", star("hub", 200))
    with in_thread(log) as (_, http):
        summary_at(http, 200)
        statuses = [
            http.post("/api/acknowledge", json={"record": "hub"} | seen).status_code
            for seen in ({"size": 20}, {"size": "201"}, {"ec": -1})
        ]
        assert (statuses, summary_at(http, 200)["verdict"]) == ([400] * 3, "alert")
        assert http.post("/api/acknowledge", json={"record": "hub", "size": 150}).status_code == 200
        assert summary_at(http, 200)["verdict"] == "ok"
        write_lines(log, star("hub", 240))
        assert summary_at(http, 440)["verdict"] == "alert"


def test_the_demo_alerts_recovers_and_ends(watch):
    demo = watch("--duration", 4, command="demo")
    wait_for(lambda: demo.metrics().get("er_events_total"))
    assert demo.process.wait(60) == 0
    assert all(words in demo.log for words in (demo.url, " opened at ", " resolved at ", "OK: no black hole found"))
