"""The requests that reach PagerDuty, Opsgenie and Slack, checked against stand-ins on loopback.

Apprise's own plugins build the requests. Only the services' addresses are replaced.
"""

import json
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import product
from threading import Thread
from uuid import uuid4

import pytest
from apprise import NotifyBase
from apprise.plugins import opsgenie, pagerduty, slack

from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import BLACK_HOLE, SCORE_DRIFT, Alert
from er_monitor.core.engine import Engine
from er_monitor.live.notify.destination import Destination, Outcome
from er_monitor.live.notify.message import Message, Wording
from er_monitor.live.notify.sender import REFUSED_ATTEMPTS, Sender
from er_monitor.notices import Notices
from er_monitor.options import Settings
from tests.helpers import ROOT, chain, monitor_of

# As the manual gives them.
PAGERDUTY, OPSGENIE, SLACK = (
    "pagerduty://INTEGRATION_KEY@API_KEY",
    "opsgenie://API_KEY",
    "slack://TOKENA/TOKENB/TOKENC",
)


class Services:
    """What the three services do with a request, as far as their documentation says."""

    def __init__(self):
        self.requests, self.status = [], None
        self.open, self.opened = set(), 0  # the pagers' incidents, by key
        self.channels, self.dead_channels = {}, set()

    def answer(self, path, body):
        self.requests.append((path, body))
        if self.status:
            return self.status, "{}"
        if path == "/pagerduty":
            if body["event_action"] == "resolve":
                self.open.discard(body["dedup_key"])
            elif len(body["payload"]["summary"]) > 1024:
                return 400, "{}"
            else:
                self._open(body.get("dedup_key"))
        elif path == "/opsgenie":
            if len(body["message"]) > 130 or len(body["description"]) > 15_000:
                return 422, "{}"
            self._open(body.get("alias"))
        elif path.startswith("/opsgenie/"):
            if path.endswith("/close?identifierType=alias"):
                self.open.discard(path.split("/")[2])
        elif (channel := body.get("channel")) in self.dead_channels:
            return 404, "channel_not_found"
        else:
            self.channels.setdefault(channel, []).append(body["attachments"][0])
            return 200, "ok"
        return 202, json.dumps({"requestId": str(uuid4())})

    def _open(self, key):
        self.opened += key not in self.open
        self.open.add(key or uuid4())


@pytest.fixture
def services(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, text = stand_in.answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    stand_in = Services()
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"{url}/pagerduty")
        monkeypatch.setitem(opsgenie.OPSGENIE_API_LOOKUP, "us", f"{url}/opsgenie")
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"{url}/slack")
        monkeypatch.setattr(NotifyBase, "throttle", lambda *_, **__: None)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield stand_in
        server.shutdown()


class Watched:
    """A monitor in which a chain of 10 records is a black hole, with a sender to one URL, on a made-up clock."""

    def __init__(self, url, folder):
        self.url, self.folder, self.monitor, self.clock = url, folder, monitor_of([], max_size=9), 0
        folder.mkdir(exist_ok=True)
        self.restart()

    def restart(self, page="https://er-monitor.example.com"):
        self.notices = Notices()
        self.sender = Sender(Destination(1, self.url), Wording(page, with_ids=True), self.folder, self.notices)
        self.sender.step(self.monitor.snapshot(), self.clock)

    def after(self, events=(), seconds=10):
        self.monitor.extend(list(events))
        now = self.monitor.snapshot()
        for _ in range(seconds):
            self.clock += 1
            self.sender.step(now, self.clock)


def test_the_manual_gives_these_urls():
    manual = (ROOT / "docs/streaming.md").read_text()
    assert [url for url in (PAGERDUTY, OPSGENIE, SLACK) if f"`{url}`" not in manual] == []


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("url", [PAGERDUTY, OPSGENIE])
def test_a_pager_opens_once_and_closes_when_the_last_alert_ends(services, tmp_path, url, restarts):
    watched = Watched(url, tmp_path)
    for events in (chain(12, "a"), chain(30, "a"), chain(12, "b"), chain(30, "a", match=False)):
        sent = len(services.requests)
        watched.after(events)
        assert (services.opened, len(services.open), len(services.requests)) == (1, 1, sent + 1)
        if restarts:
            watched.restart(page=f"https://host-{sent}.example.com")
    watched.after(chain(12, "b", match=False))
    assert (services.opened, services.open, watched.notices.all) == (1, set(), ())
    watched.after(chain(12, "c"))
    assert (services.opened, len(services.open)) == (2, 1)


@pytest.mark.parametrize("url", [PAGERDUTY, OPSGENIE])
def test_two_monitors_with_one_url_do_not_close_each_others_incident(services, tmp_path, url):
    one, other = Watched(url, tmp_path / "one"), Watched(url, tmp_path / "other")
    one.after(chain(12))
    other.after(chain(12))
    other.after(chain(12, match=False))
    assert (services.opened, len(services.open)) == (2, 1)


@pytest.mark.parametrize("url", [PAGERDUTY, OPSGENIE])
def test_a_pager_closes_though_the_last_message_is_no_good_news(services, url):
    destination = Destination(1, url)
    for message in (Message("drift", "text", "warning", False), Message("a new level", "text", "info", True)):
        assert destination.send(message, "key", is_repeat=False) is Outcome.SENT
    assert (services.opened, services.open) == (1, set())


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {BLACK_HOLE}))
def test_every_kind_of_alert_opens_and_closes_a_pager_and_drift_ends_as_no_recovery(services, tmp_path, kind):
    watchers = [Watched(url, tmp_path) for url in (PAGERDUTY, SLACK)]
    opened = Alert("alert-5", kind, 5, ("the figure fell from 0.9 to 0.4",))
    for start, alert in ((0, opened), (10, replace(opened, resolved_at=9))):
        for watched, second in product(watchers, range(start, start + 10)):
            watched.sender.step(replace(Engine(Settings()).snapshot(), position=9, alerts=(alert,)), second)
        assert (services.opened, len(services.open)) == (1, alert.is_open)
    first, last = services.channels[None]
    assert "fell from" in first["text"]
    assert ("all alerts have ended" in last["title"]) == (kind != SCORE_DRIFT)


@pytest.mark.parametrize("url", [f"{PAGERDUTY}?dedup=mine", f"{OPSGENIE}?alias=mine"])
def test_a_key_in_the_url_is_kept(services, tmp_path, url):
    Watched(url, tmp_path).after(chain(12))
    assert services.open == {"mine"}


def test_opsgenie_gets_all_responders_in_the_request_that_opens_the_alert(services, tmp_path):
    Watched(f"{OPSGENIE}/#data/#platform", tmp_path).after(chain(12))
    ((_, body),) = services.requests
    assert [each["name"] for each in body["responders"]] == ["data", "platform"]


def test_six_black_holes_fit_pagerduty_and_keep_the_link(services, tmp_path):
    watched = Watched(PAGERDUTY, tmp_path)
    watched.after(link for n in range(6) for link in chain(12, f"{n}-a-long-record-id-" * 3))
    ((_, body),) = services.requests
    summary = body["payload"]["summary"]
    assert (services.opened, summary.endswith("6. https://er-monitor.example.com/")) == (1, True)
    assert f"And {6 - summary.count('Black hole')} more changes." in summary


def test_slack_hears_of_an_alert_from_its_opening_to_its_end(services, tmp_path):
    watched = Watched(SLACK, tmp_path)
    watched.after(chain(12, "<!channel>"))
    watched.after(chain(12, "<!channel>", match=False))
    opened, ended = services.channels[None]
    assert [path for path, _ in services.requests] == ["/slack/TOKENA/TOKENB/TOKENC"] * 2
    assert (opened["title"], ended["title"]) == (
        "er-monitor: a black hole of 12 records",
        "er-monitor: all alerts have ended",
    )
    assert ("channel" in opened["text"], "<!channel>" in opened["text"]) == (True, False)


def test_a_dead_slack_channel_does_not_flood_the_other(services, tmp_path):
    services.dead_channels = {"#gone"}
    watched = Watched(f"{SLACK}/#gone/#ops", tmp_path)
    watched.after(chain(12), seconds=3600)
    assert (len(services.channels["#ops"]), len(services.requests)) == (1, 1 + REFUSED_ATTEMPTS)
    assert "only some of its recipients" in watched.notices.all[0].message
    services.dead_channels = set()
    watched.after(chain(12, match=False))
    assert (len(services.channels["#ops"]), len(services.channels["#gone"]), watched.notices.all) == (2, 1, ())


def test_a_channel_that_fails_briefly_gets_the_message_once(services, tmp_path):
    services.dead_channels = {"#one"}
    watched = Watched(f"{SLACK}/#one/#other", tmp_path)
    watched.after(chain(12), seconds=4)
    services.dead_channels = set()
    watched.after(seconds=60)
    assert ([*map(len, services.channels.values())], watched.notices.all) == ([1, 1], ())


@pytest.mark.parametrize("url", [PAGERDUTY, OPSGENIE, SLACK])
@pytest.mark.parametrize(("status", "is_permanent"), [(400, True), (403, True), (429, False), (503, False)])
def test_a_refusal_is_given_up_and_an_outage_is_not(services, tmp_path, url, status, is_permanent):
    watched, services.status = Watched(url, tmp_path), status
    watched.after(chain(12), seconds=200)
    assert (len(services.requests) == REFUSED_ATTEMPTS) == is_permanent
    assert ("refuses" in watched.notices.all[0].message) == is_permanent
    services.status = None
    watched.after(chain(12, "other"), seconds=40)
    assert ("2 black holes" in json.dumps(services.requests[-1]), watched.notices.all) == (True, ())
