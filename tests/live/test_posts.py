"""Several sources at once, and events that are posted."""

import json
import random
import shutil
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPException
from threading import Event, Thread, Timer

import pytest

from er_monitor import InputError, audit
from er_monitor.live import commit, post_events
from er_monitor.live import watch_loop as watching
from er_monitor.live.commands.watch import serve_monitor
from er_monitor.live.fair_lock import FairLock
from er_monitor.live.watch_loop import Watch
from er_monitor.options import Options
from er_monitor.store import journal_writer
from er_monitor.store.database import WriteFailed
from tests.helpers import ROOT, chain, fetch, free_port, links, random_events, wait_for, write_lines
from tests.watching import all_bytes, codes, figures, in_thread, summary_at


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def post(http, body, key=None, **headers):
    headers |= {} if key is None else {"Idempotency-Key": key}
    return http.post(post_events.ROUTE, data=body if isinstance(body, bytes) else lines(body), headers=headers)


def test_each_source_keeps_its_place_whatever_the_order_they_are_given_in(file, tmp_path):
    one, two = write_lines(tmp_path / "one.jsonl", chain(11, "a")), file("two.csv", "left,right,score\nb0,b1,0.9\n")
    state = str(tmp_path / "state")
    with in_thread(one, state=state) as (_, http):
        summary_at(http, 10)
    write_lines(one, links("a10-b0"))
    for sources in ([two, one], [one, "http", two]):
        with in_thread(sources, state=state) as (watch, http):
            summary = summary_at(http, 12)
            assert (summary["largest_cluster"], "source_changed" in codes(summary)) == (13, False)
    assert [(each.name, each.events) for each in watch.health().sources] == [(str(one), 11), (str(two), 1), ("http", 0)]
    with in_thread([one, shutil.move(two, tmp_path / "moved.csv")], state=state) as (_, http):
        assert "source_changed" in codes(summary_at(http, 13))
    with pytest.raises(InputError, match="given twice"):
        Watch(Options.of(state=state), [str(one), f"{tmp_path}/./one.jsonl"])


def test_a_folder_that_does_not_name_its_source_is_not_guessed_at(file, tmp_path):
    with in_thread(log := file("a.csv", "left,right\na,b\n"), state=(state := str(tmp_path / "state"))) as (
        watch,
        http,
    ):
        summary_at(http, 1)
        watch.committer.commit(watching.Batch(), lambda notes: replace(notes, source_addresses={}))  # as in format 1
    with pytest.raises(InputError, match="that source alone"):
        Watch(Options.of(state=state), [str(file("b.csv", "")), str(log)])


def test_the_journal_records_the_order_and_one_source_that_is_down_stops_no_other(tmp_path):
    rng, logs = random.Random(0), [write_lines(tmp_path / f"{name}.jsonl", []) for name in "abc"]
    with in_thread(logs, state=str(tmp_path / "state")) as (watch, http):
        logs.pop().unlink()
        for _ in range(20):
            write_lines(rng.choice(logs), random_events(rng, 50, 60))
            assert post(http, random_events(rng, 10, 60)).status_code == 200
        wait_for(lambda: "source_down" in codes(summary_at(http, 1200)))
        assert [each.up for each in watch.health().sources] == [True, True, False, True]
        assert "the source cannot be read" in (summary := summary_at(http, 1200))["verdict_reasons"]
    replayed = figures(audit(tmp_path / "state").to_dict())
    assert replayed == figures(summary) | {key: replayed[key] for key in ("verdict", "verdict_reasons")}


def test_a_busy_thread_cannot_keep_the_turn():
    turn, waited = FairLock(), Event()

    def wait():
        with turn.held():
            waited.set()

    with turn.held(), turn.held():
        Thread(target=wait).start()
        wait_for(turn._gate.locked)
    with turn.held():
        assert waited.is_set()


@pytest.mark.parametrize("kept", [True, False])
def test_a_post_is_taken_whole_or_not_at_all_and_once_for_a_key(kept, tmp_path):
    with in_thread("http", state=str(tmp_path / "state") if kept else None) as (_, http):
        refused = post(http, lines(links("a-b")) + b'\n{"left": "c", "score": 1}\n', "k")
        assert (refused.status_code, "line 3" in refused.json["error"]) == (422, True)
        assert set(codes(summary_at(http, 0, 2))) == {"no_events", "invalid_events", "posts_refused"}
        body = b"\xef\xbb\xbf" + lines(links("a-b c-d", score=0.9)).replace(b"\n", b"\r\n").rstrip()
        taken = {"events": 2, "position": 2, "repeated": False, "journalled": kept}
        assert post(http, body, "k").json == taken
        assert post(http, body, "k").json == taken | {"repeated": True}
        assert post(http, links("e-f"), "k").status_code == 422
        assert [post(http, each).json["position"] for each in (body, b"", body)] == [4, 4, 6]
        assert summary_at(http, 6, 3)["verdict"] == "ok"


def test_posts_past_a_limit_or_from_another_site_are_refused():
    with in_thread("http") as (_, http):
        assert post(http, b" " * (post_events.POST_BYTES + 1)).status_code == 413
        assert {post(http, links("a-b"), key).status_code for key in ("", "k" * 256)} == {400}
        assert post(http, links("a-b"), **{"Content-Encoding": "gzip"}).status_code == 415
        assert {post(http, links("a-b"), Origin=site).status_code for site in ("http://a.example", "null")} == {403}
        assert post(http, links("a-b"), Host="a.example").status_code == 403
        assert post(http, b"\xff\x00").status_code == post(http, b"[1]").status_code == 422
        summary_at(http, 0, 2)


def test_a_monitor_that_is_busy_or_has_no_room_says_when_to_come_again(tmp_path, monkeypatch):
    def full(*_):
        raise WriteFailed("Is the disk full?")

    monkeypatch.setattr(post_events, "WAIT_SECONDS", 0.01)
    with in_thread("http", state=str(tmp_path / "state")) as (watch, http), ThreadPoolExecutor() as threads:
        with watch.committer.exclusive():
            busy = threads.submit(post, http, links("a-b"), "k").result()
        monkeypatch.setattr(post_events, "WAIT_SECONDS", 60)
        with monkeypatch.context() as meanwhile:
            meanwhile.setattr(journal_writer.JournalWriter, "append", full)
            refused = post(http, links("a-b"), "k")
            assert http.get("/healthz").status_code == 503
        assert [(each.status_code, each.headers["Retry-After"]) for each in (busy, refused)] == [(429, "1"), (503, "1")]
        monkeypatch.setattr(watching, "PROBE_SECONDS", 0)
        wait_for(lambda: http.get("/healthz").status_code == 200)
        assert post(http, links("a-b"), "k").json["position"] == 1


def test_the_latest_keys_outlast_compaction_and_a_restart_and_are_not_stored(cli, tmp_path, monkeypatch):
    for module in (journal_writer, commit):
        monkeypatch.setattr(module, "RECEIPTS_KEPT", 3)
    state = shutil.copytree(ROOT / "tests/journals/format-1", tmp_path / "state")
    with in_thread("http", state=str(state)) as (watch, http):
        assert not any(post(http, links("a-b"), f"secret{n}").json["repeated"] for n in range(5))
        assert len(watch.committer.receipts) == 3
        assert cli("compact", state).status == 0
    with in_thread("http", state=str(state)) as (_, http):
        assert [post(http, links("a-b"), f"secret{n}").json["repeated"] for n in (4, 2, 1)] == [True, True, False]
    assert b"secret" not in all_bytes(state)


def test_posts_under_kills_and_retries_are_each_taken_once(watch, tmp_path):
    rng, opener = random.Random(0), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    bodies, sent = [random_events(rng, 20, 500) for _ in range(150)], 0
    for killed in (True, True, False):
        watcher = watch("http", "--state", tmp_path / "state", "--keep-events", 100)
        watcher.wait_for("er_ready", 1)
        for number in range(max(0, sent - 3), len(bodies)):  # as if the last answers had been lost too
            if killed and number == sent + 20:
                Timer(rng.uniform(0, 0.02), watcher.kill).start()
            request = urllib.request.Request(watcher.url + post_events.ROUTE, lines(bodies[number]))
            request.add_header("Idempotency-Key", str(number))
            try:
                opener.open(request, timeout=60).close()
            except (OSError, HTTPException):
                break
        sent = number
        wait_for(lambda each=watcher, killed=killed: not killed or each.process.poll() is not None)
    log = write_lines(tmp_path / "log.jsonl", [row for body in bodies for row in body])
    assert figures(watcher.summary_at(3000)) == figures(audit(log).to_dict())


def test_a_watch_in_this_process_gives_back_its_port_and_its_folder(tmp_path):
    port = free_port()
    for _ in range(2):
        with serve_monitor(Watch(Options.of(state=str(tmp_path)), ["http"]), f"127.0.0.1:{port}"):
            assert fetch(f"http://127.0.0.1:{port}/healthz")[0] == 200
    socket.create_server(("127.0.0.1", port)).close()


def test_that_posts_have_scores_is_learnt_only_from_those_taken_and_outlasts_a_restart(tmp_path):
    blank = links("c-d", score=None)
    with in_thread("http", state=str(tmp_path)) as (_, http):
        assert post(http, [*links("a-b", score=0.9), {"score": 1}]).status_code == 422
        statuses = [post(http, rows).status_code for rows in (blank, links("a-b", score=0.9), blank)]
        assert statuses == [200, 200, 422]
    with in_thread("http", state=str(tmp_path)) as (_, http):
        assert post(http, blank).status_code == 422


@pytest.mark.parametrize("valid", [1, 2000])
def test_refused_posts_are_counted_and_a_run_of_them_makes_the_verdict_unknown(valid, tmp_path):
    good = [{"left": f"a{n}", "right": f"b{n}", "score": 0.9} for n in range(valid)]
    with in_thread("http", state=str(tmp_path)) as (_, http):
        post(http, good)
        assert {post(http, links("a-b", score="high")).status_code for _ in range(50)} == {422}
    assert len((tmp_path / "invalid.jsonl").read_text().splitlines()) == audit(tmp_path).invalid == 50
    with in_thread("http", state=str(tmp_path)) as (_, http):
        summary = summary_at(http, valid, 50)
        assert (summary["verdict"], set(codes(summary))) == ("unknown", {"invalid_events", "posts_refused"})
        assert "the last 50 posts were refused" in summary["verdict_reasons"]
        post(http, good * (60 if valid == 1 else 1))
        assert http.get("/api/summary").json["verdict"] == "ok"


@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_that_sends_too_much_gets_its_413(chunked):
    port, body = free_port(), b" " * int(16.2 * 2**20)
    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/events", iter([body, body]) if chunked else body)
    with serve_monitor(watch := Watch(Options(), ["http"]), f"127.0.0.1:{port}"):
        watch.state.publish(ready=True)
        with pytest.raises(urllib.error.HTTPError, match="413") as refused:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
        with refused.value as response:
            assert "at most 16 MiB" in json.load(response)["error"]
        assert watch.committer.notes.posts_refused == 1
