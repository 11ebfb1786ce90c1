import base64
import json
import re
import socket
import subprocess
from contextlib import ExitStack

import pytest

from er_monitor.errors import StateError
from er_monitor.live.access import Access
from er_monitor.live.flask_app import create_app
from er_monitor.live.watch_loop import Watch
from er_monitor.options import Options
from tests.helpers import ROOT, chain, fetch, links, program, wait_for, write_lines

ID_ROUTES = ("/", "/api/summary", "/explain?record=a", "/api/explain?record=a", "/api/repair?record=a")


def client(loopback=True, password="", ready=True):
    watch = Watch(Options())
    watch.state.publish(ready)
    return create_app(watch, Access(loopback, password)).test_client()


def test_until_it_is_ready_only_health_is_told():
    http = client(ready=False)
    assert [http.get(route).status_code for route in ("/healthz", "/readyz", "/api/summary")] == [
        200,
        503,
        503,
    ]
    assert re.findall(r"^er_.*", http.get("/metrics").text, re.MULTILINE) == ["er_ready 0.0"]


def test_on_a_public_address_ids_need_the_password():
    closed, guarded = client(loopback=False), client(loopback=False, password="sésame")
    for http, status in ((closed, 403), (guarded, 401)):
        assert {http.get(route, auth=("any", "wrong")).status_code for route in ID_ROUTES} == {status}
        assert http.post("/api/acknowledge", json={"record": "a"}).status_code == status
        assert http.post("/api/forget", json={"record": "a"}).status_code == status
        assert {http.get(route).status_code for route in ("/metrics", "/healthz", "/readyz")} == {200}
    header = {"Authorization": "Basic " + base64.b64encode("any:sésame".encode()).decode()}
    assert guarded.get("/api/summary", headers=header).status_code == 200


def test_other_web_sites_get_nothing_from_loopback():
    assert client().get("/api/summary", headers={"Host": "elsewhere.example"}).status_code == 403
    assert client().post("/api/acknowledge", data='{"record": "a"}').status_code == 415
    assert client().post("/api/forget", data='{"record": "a"}').status_code == 415


@pytest.mark.parametrize("body", [[], {}, {"record": []}, {"record": " "}, {"record": [None]}, {"record": "\ud800"}])
def test_a_request_to_forget_must_name_records(body):
    assert client().post("/api/forget", json=body).status_code == 400


def test_a_failing_journal_is_the_servers_fault_and_an_unknown_record_is_not():
    def fail(_):
        raise StateError("cannot write the journal")

    watch = Watch(Options())
    watch.state.publish(ready=True)
    http = create_app(watch, Access(True, "")).test_client()
    assert http.post("/api/acknowledge", json={"record": "a"}).status_code == 404
    watch.committer.commit = fail
    assert http.post("/api/acknowledge", json={"record": "a"}).status_code == 500


@pytest.fixture
def busy(watch, file, tmp_path):
    """A monitor with a black hole, gold, segments and a journal, so that every metric is present."""
    events = [event | {"segment": 'x"\n', "score": 0.9} for event in chain(40, "secret")] + links(
        "secret0-secret1", score=0.95, segment="y"
    )
    gold = file("gold.csv", "record,entity\nsecret0,a\nsecret1,a\nsecret2,b\n")
    watcher = watch(
        write_lines(tmp_path / "log.jsonl", events),
        "--gold",
        gold,
        "--sampling",
        "entities",
        "--state",
        tmp_path / "state",
    )
    wait_for(lambda: 'er_segment_max_f{segment="y"}' in watcher.metrics())
    return watcher


def test_a_scrape_matches_the_reference_and_holds_no_id(busy):
    text = fetch(f"{busy.url}/metrics")[1]
    assert "secret" not in text
    assert 'er_entity_composition_bucket{le="2.0"} 1.0' in text
    served = {
        name for name in re.findall(r"^# TYPE (er_\w+)", text, re.MULTILINE) if not name.endswith(("_gcount", "_gsum"))
    }
    documented = set(re.findall(r"^\| `(er_\w+)", (ROOT / "docs/reference.md").read_text(), re.MULTILINE))
    needs_more = {"er_non_matches_clustered", "er_audited_accuracy", "er_notices"}  # pairs, answers, a doubt
    needs_more |= {"er_below_minimum", *(name for name in documented if name.startswith("er_run_"))}  # --min, --runs
    assert served == documented - needs_more - {"er_notifications_sent_total", "er_notification_failures_total"}


def test_promtool_accepts_a_scrape(busy):
    checked = subprocess.run(
        [program("promtool"), "check", "metrics"],
        input=fetch(f"{busy.url}/metrics")[1],
        text=True,
        capture_output=True,
    )
    assert checked.returncode == 0, checked.stderr


def test_explain_and_repair_over_http_while_idle_clients_hang_on(busy, tmp_path):
    with ExitStack() as idle:
        for _ in range(50):
            idle.enter_context(socket.create_connection(("127.0.0.1", busy.port))).send(b"GET /metrics HT")
        assert json.loads(fetch(f"{busy.url}/api/explain?alert=bh-9")[1])["size"] == 40
        assert fetch(f"{busy.url}/api/explain?record=nobody")[0] == fetch(f"{busy.url}/explain?alert=bh-0")[0] == 404
        write_lines(
            tmp_path / "log.jsonl",
            map(json.loads, fetch(f"{busy.url}/api/repair?record=secret3")[1].splitlines()),
        )
        wait_for(lambda: busy.metrics()["er_largest_cluster_records"] < 10)


@pytest.mark.parametrize("password", ["write", ""])
def test_the_read_only_password_opens_every_page_and_changes_nothing(password):
    watch = Watch(Options())
    watch.state.publish(ready=True)
    app = create_app(watch, Access(True, password, "read"))
    http, changing = app.test_client(), [rule.rule for rule in app.url_map.iter_rules() if "POST" in rule.methods]
    assert {"/api/forget", "/api/events", "/api/acknowledge"} <= set(changing)
    assert {http.post(route, json={"record": "a"}, auth=("Ann", "read")).status_code for route in changing} == {403}
    assert [http.get("/", auth=("Ann", given)).status_code for given in ("read", "", "wrong")] == [200, 401, 401]
    assert http.post("/api/forget", json={"record": "a"}, auth=("Ann", password)).status_code == (
        200 if password else 401
    )


def test_the_two_passwords_must_differ(monkeypatch):
    for name in ("ER_MONITOR_PASSWORD", "ER_MONITOR_READ_PASSWORD"):
        monkeypatch.setenv(name, "same")
    with pytest.raises(ValueError, match="must differ"):
        Access.from_environment("127.0.0.1")
