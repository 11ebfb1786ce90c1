"""Notifications: what is said and when, on a made-up clock; then through Apprise, to a webhook on loopback."""

import json
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from er_monitor.live.notify.destination import Outcome
from er_monitor.live.notify.message import ALERTS_NAMED, Wording
from er_monitor.live.notify.sender import GIVE_UP_SECONDS, STORM_SECONDS, Sender
from er_monitor.notices import Notices
from tests.helpers import chain, fetch, free_port, monitor_of, wait_for, write_lines


class Inbox:
    """Stands in for a destination."""

    name, key, limit = "the inbox", "inbox", 10_000

    def __init__(self):
        self.up, self.messages = True, []

    def send(self, message, incident, is_repeat):
        self.messages += [message] * self.up
        return Outcome.SENT if self.up else Outcome.UNAVAILABLE


class Scene:
    """A monitor in which a chain of 10 records is a black hole, with a courier to an inbox."""

    def __init__(self, folder=None, history=(), with_ids=False):
        self.monitor, self.inbox, self.clock = monitor_of(list(history), max_size=9), Inbox(), 0
        self.folder, self.wording = folder, Wording("http://page", with_ids)
        self.restart()

    def restart(self):
        self.notices = Notices()
        self.sender = Sender(self.inbox, self.wording, self.folder, self.notices)
        self.sender.step(self.monitor.snapshot(), self.clock)

    def after(self, events=(), seconds=10):
        """The messages that these events bring within so many seconds."""
        self.monitor.extend(list(events))
        now, self.inbox.messages = self.monitor.snapshot(), []
        for _ in range(seconds):
            self.clock += 1
            self.sender.step(now, self.clock)
        return self.inbox.messages


def cut(count, name):
    return chain(count, name, match=False)


def test_an_alert_is_told_of_when_it_opens_doubles_and_ends():
    scene = Scene()
    (opened,) = scene.after(chain(12, "secret"))
    assert (opened.title, opened.level) == ("er-monitor: a black hole of 12 records", "failure")
    assert "bh-9 opened: 12 records, suspected, since 20" in opened.body and " UTC (event 9)." in opened.body
    assert "http://page/explain?alert=bh-9" in opened.body
    assert "secret" not in opened.body
    assert scene.after(chain(20, "secret")) == []
    assert "has got worse: 24 records" in scene.after(chain(24, "secret"))[0].body
    (ended,) = scene.after(cut(24, "secret"))
    assert (ended.body.splitlines()[0], ended.level) == ("bh-9 is resolved.", "success")
    assert scene.after() == []


def test_an_acknowledgement_is_told_of():
    scene = Scene()
    scene.after(chain(12))
    scene.monitor.acknowledge("r0")
    assert scene.after()[0].body.startswith("bh-9 is acknowledged.")


def test_ids_are_sent_on_request_and_never_stored(tmp_path):
    scene = Scene(tmp_path, with_ids=True)
    scene.inbox.up = False
    scene.after(chain(12, "secret"))
    (kept,) = tmp_path.iterdir()
    assert "secret" not in kept.read_text()
    scene.inbox.up = True
    assert "It holds 'secret" in scene.after(seconds=40)[0].body


def test_a_storm_is_one_message_until_it_worsens_or_ends():
    scene = Scene()
    (storm,) = scene.after(link for n in range(15) for link in chain(11, f"c{n}/"))
    assert storm.title == "er-monitor: a storm of 15 alerts, the largest of 11 records"
    assert len(storm.body.splitlines()) == ALERTS_NAMED + 2
    assert [scene.after(chain(11, f"c{n}/")) for n in range(15, 20)] == [[]] * 5
    assert "a storm of 20 alerts" in scene.after(seconds=STORM_SECONDS)[0].title
    assert "the largest of 30 records" in scene.after(chain(30, "c0/"))[0].title
    (ended,) = scene.after(link for n in range(20) for link in cut(30, f"c{n}/"))
    assert ended.title == "er-monitor: all alerts have ended"


def test_history_sends_only_what_still_stands(tmp_path):
    scene = Scene(tmp_path, history=[*chain(12, "old"), *cut(12, "old"), *chain(15, "new")])
    (message,) = scene.after()
    assert (message.title, len(message.body.splitlines())) == ("er-monitor: a black hole of 15 records", 2)
    scene.restart()
    assert scene.after() == []
    next(tmp_path.iterdir()).write_text("damaged")
    scene.restart()
    assert len(scene.after()) == 1


def test_what_came_and_went_during_an_outage_is_told_after_a_restart(tmp_path):
    scene = Scene(tmp_path)
    scene.inbox.up = False
    scene.after(chain(12), seconds=300)
    assert [notice.code for notice in scene.notices.all] == ["notify_failed"]
    assert 10 < scene.sender.failed < 20  # it backs off
    scene.after(cut(12, "r"))
    scene.restart()
    scene.after()
    scene.inbox.up = True
    (message,) = scene.after(seconds=40)
    assert "bh-9 opened, and is resolved again" in message.body
    assert (scene.notices.all, scene.after()) == ((), [])


def test_a_service_that_never_answers_is_given_up_until_the_next_alert():
    scene = Scene()
    scene.inbox.up = False
    scene.after(chain(12))
    scene.clock += GIVE_UP_SECONDS
    scene.after()
    attempts, scene.inbox.up = scene.sender.failed, True
    assert (scene.after(seconds=100), scene.sender.failed) == ([], attempts)
    assert "when an alert opens or ends" in scene.notices.all[0].message
    assert "2 black holes" in scene.after(chain(12, "other"))[0].title


@contextmanager
def webhook(port):
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield received
        finally:
            server.shutdown()


def test_a_webhook_that_was_down_gets_the_alert_after_both_have_restarted(watch, tmp_path):
    port, state, log = free_port(), tmp_path / "state", write_lines(tmp_path / "log.jsonl", chain(12, "person"))
    arguments = log, "--state", state, "--max-size", 10, "--notify", f"json://me:hunter2@127.0.0.1:{port}/t0ken"
    first = watch(*arguments)
    wait_for(lambda: first.metrics().get("er_notification_failures_total"))
    first.wait_for('er_notices{code="notify_failed"}', 1)
    write_lines(log, [{"left": "ingest goes on"}])
    first.wait_for("er_events_total", 12)
    shown = [first.log, *(fetch(first.url + route)[1] for route in ("/", "/metrics", "/api/summary"))]
    first.kill()

    with webhook(port) as received:
        second = watch(*arguments, "--public-url", "https://example.com/er/")
        second.wait_for("er_notifications_sent_total", 1)
        assert second.stop() == 0
        third = watch(*arguments)
        third.wait_for("er_events_total", 12)
        assert fetch(f"{third.url}/api/forget", {"record": "person0"})[0] == 200
        write_lines(log, cut(12, "person")[1:])
        third.wait_for("er_notifications_sent_total", 1)
    assert [each["type"] for each in received] == ["failure", "success"]
    assert "12 records" in received[0]["title"]
    assert "https://example.com/er/explain?alert=bh-9" in received[0]["message"]
    assert "person" not in json.dumps(received)
    stored = [path.read_bytes().decode("latin-1") for path in state.rglob("*") if path.is_file()]
    assert not [text for text in (*shown, second.log, *stored) if "hunter2" in text or "t0ken" in text]
    assert not [text for text in stored if "person0" in text]


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--notify", "nosuch://hunter2@127.0.0.1"], "--notify number 1 is not a URL that Apprise can use"),
        (["--notify", "nosuch://", "--public-url", "page"], "--public-url takes"),
        (["--notify-ids"], "need --notify"),
    ],
)
def test_wrong_options_are_refused_at_once(cli, tmp_path, options, cause):
    done = cli("watch", tmp_path / "log.jsonl", "--listen", "127.0.0.1:0", *options)
    assert (done.status, cause in done.err, "hunter2" in done.err) == (2, True, False)


def test_the_extra_is_named_when_it_is_missing(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    done = cli("watch", tmp_path / "log.jsonl", "--listen", "127.0.0.1:0", "--notify", "nosuch://")
    assert (done.status, "er-monitor[notify]" in done.err) == (2, True)
