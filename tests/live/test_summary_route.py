"""/api/summary of a monitor that counts as large: published under load, and in full when idle."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from er_monitor import audit
from er_monitor.live import summary_route
from tests.helpers import wait_for
from tests.watching import figures, in_thread


@pytest.fixture
def served(tmp_path, file, monkeypatch):
    """A monitor with gold, whose analysis thread has run at position 0 and never again."""
    monkeypatch.setattr(summary_route, "SMALL_EVENTS", 0)
    gold = file("gold.csv", "record,entity\n" + "".join(f"{side}{n},{n}\n" for n in range(50) for side in "lr"))
    with in_thread("http", state=str(tmp_path / "state"), gold=str(gold), sampling="entities") as (watch, http):
        wait_for(lambda: watch.state.has_analysis)
        monkeypatch.setattr(watch.state, "_analyse_once", lambda _: None)
        yield watch, http


def post(http, number):
    return http.post("/api/events", data=json.dumps({"left": f"l{number}", "right": f"r{number}", "score": 0.9})).json


def test_an_idle_monitor_gives_what_a_replay_does_straight_after_a_post(served, tmp_path):
    _, http = served
    for number in range(3):
        post(http, number)
        assert figures(http.get("/api/summary").json) == figures(audit(tmp_path / "state").to_dict())


def test_during_a_commit_it_needs_no_lock_and_covers_every_answered_post(served, tmp_path, monkeypatch):
    watch, http = served
    answered = [post(http, number) for number in range(3)][-1]
    replayed, applying, go = audit(tmp_path / "state").to_dict(), Event(), Event()
    apply = watch.state.timeline.apply

    def held_up(*arguments):
        applying.set()
        go.wait(30)
        return apply(*arguments)

    monkeypatch.setattr(watch.state.timeline, "apply", held_up)
    with ThreadPoolExecutor() as pool:
        pool.submit(post, http.application.test_client(), 3)
        applying.wait()
        summary = http.get("/api/summary").json
        go.set()
    assert (summary.pop("analysed_position"), summary["position"]) == (0, answered["position"])
    assert summary.keys() == replayed.keys()
    for key in ("verdict", "decisions", "records", "clusters", "ec", "ed", "auc", "alerts"):
        assert summary[key] == replayed[key]


def test_events_that_wait_for_the_engine_count_as_load(served):
    watch, http = served
    post(http, 0)
    with ThreadPoolExecutor() as pool, watch.state.locked_view():
        pool.submit(post, http.application.test_client(), 1)
        assert pool.submit(http.get, "/api/summary").result(30).json["position"] == 1


def test_a_request_stops_waiting_for_the_full_summary_when_events_arrive(served, monkeypatch):
    watch, http = served
    post(http, 0)
    computing, go, summary = Event(), Event(), watch.summary
    monkeypatch.setattr(watch, "summary", lambda: (computing.set(), go.wait(30), summary())[-1])
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(http.application.test_client().get, "/api/summary")
        computing.wait()
        post(http, 1)
        answer = asked.result().json
        go.set()
    assert answer["position"] >= 1 and answer["analysed_position"] == 0
