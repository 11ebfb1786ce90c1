"""From an alert to its end: repairs for each kind of source, acknowledgements, and the work behind a cluster's page."""

import csv
import json
import random
import re
import shlex
import subprocess
from threading import Event

import pytest
from playwright.sync_api import expect

from er_monitor.analysis.explanation.cluster_lookup import ClusterRef
from er_monitor.live.access import Access
from er_monitor.live.explaining import explainer
from er_monitor.live.flask_app import create_app
from er_monitor.live.watch_loop import Watch
from er_monitor.options import Options
from tests.helpers import chain, clique, fetch, links, program, wait_for, write_lines

HUB = '000-000, "none"'


def swallowed():
    """Fifty true entities of three records, and a placeholder that joins twelve of them."""
    events = [pair for entity in range(50) for pair in clique(3, f"e{entity}-", score=0.99)]
    return events + [{"left": HUB, "right": f"e{entity}-0", "score": 0.7} for entity in range(12)]


def write_table(path, events, delimiter):
    """Columns of the user's own names and order, with Windows' line ends."""
    with path.open("w", newline="") as file:
        rows = ([event["score"], "a note", event["right"], event["left"]] for event in events)
        csv.writer(file, delimiter=delimiter).writerows([["p", "note", "b", "a"], *rows])
    return path, "--columns", "left=a,right=b,score=p"


def monitor_with(events, **options):
    """A live monitor in this process, and a client for it."""
    watch = Watch(Options(**options))
    watch.state.publish(ready=True)
    http = create_app(watch, Access(True, "")).test_client()
    post(http, events)
    return watch, http


def post(http, events):
    assert http.post("/api/events", data="\n".join(map(json.dumps, events))).status_code == 200


@pytest.mark.parametrize("kind", ["csv", "tsv", "jsonl", "kafka", "posts"])
def test_the_previewed_repair_applied_as_the_page_says_resolves_the_alert(kind, watch, visit, tmp_path, request):
    events, folder = swallowed(), tmp_path / "my logs"
    folder.mkdir()
    if kind == "kafka":
        (topic := request.getfixturevalue("topic")).send(events)
        watcher = watch(topic.url)
    elif kind == "posts":
        (watcher := watch("http")).wait_for("er_ready", 1)
        sent = write_lines(folder / "sent.jsonl", events)
        subprocess.check_call([program("curl"), "-sf", "--data-binary", f"@{sent}", f"{watcher.url}/api/events"])
    elif kind == "jsonl":
        watcher = watch(write_lines(folder / "log.jsonl", events))
    else:
        watcher = watch(*write_table(folder / f"log.{kind}", events, "," if kind == "csv" else "\t"))
    (alert,) = watcher.summary_at(len(events))["alerts"]

    page = visit(watcher.url)
    page.get_by_role("link", name=alert["id"]).first.click()
    expect(page.get_by_role("row", name="recommended")).to_contain_text("resolves", timeout=60_000)
    with page.expect_download() as download:
        page.locator(".way a.recommended").click()
    download.value.save_as(repair := tmp_path / download.value.suggested_filename)
    command, rows = page.locator(".way pre").inner_text(), repair.read_bytes().splitlines()
    if kind == "kafka":
        assert shlex.split(command)[3:] == [topic.address, "-t", topic.name, "-p", "0", "-l", repair.name]
        topic.send(rows)
    else:
        subprocess.run(["sh", "-c", command], cwd=tmp_path, check=True, capture_output=True)

    after = watcher.summary_at(len(events) + len(rows))
    assert (after["verdict"], after["invalid"], after["largest_cluster"]) == ("ok", 0, 3)
    assert [(each["id"], each["resolved_at"] is not None) for each in after["alerts"]] == [(alert["id"], True)]
    page.reload()
    expect(page.locator(".ended")).to_contain_text(f"Alert {alert['id']}: resolved")


def test_a_download_is_the_repair_that_was_previewed_or_a_refusal():
    _, http = monitor_with(swallowed())
    preview = http.get("/api/explain?record=e0-0").json["repairs"][0]
    address = f"/api/repair?record=e0-0&id={preview['id']}"
    first = http.get(address)
    previewed = first.text
    assert first.headers["Content-Disposition"].endswith(f"repair-{preview['id']}.jsonl")
    assert "Repair-Warning" not in first.headers
    assert len(previewed.splitlines()) == preview["links_cut"] == 12

    post(http, [{"left": HUB, "right": "e20-0", "score": 0.7}])
    assert http.get("/api/explain?record=e0-0").json["repairs"][0]["links_cut"] == 13
    assert http.get(address).text == previewed
    assert "may no longer resolve" in http.get(address).headers["Repair-Warning"]

    post(http, [{"op": "delete", "left": "e3-0"}])
    refused = http.get(address)
    assert refused.status_code == 409 and "has changed" in refused.json["error"]


def test_a_log_that_cannot_hold_a_rejection_is_sent_to_posts(watch, file):
    log = file("log.csv", "left,right\n" + "".join(f"hub,r{n}\n" for n in range(30)))
    (watcher := watch(log)).wait_for("er_events_total", 30)
    status, text = fetch(f"{watcher.url}/api/repair?record=hub&format=log")
    assert status == 422 and "/api/events" in text
    assert "Post it to this monitor" in fetch(f"{watcher.url}/explain?record=hub")[1]


def test_acknowledge_and_undo_outlast_a_restart(watch, browser, tmp_path):
    log, state = write_lines(tmp_path / "log.jsonl", chain(8, score=0.9)), tmp_path / "state"
    page, watcher = browser.new_page(), None

    def restart(width, verdict):
        nonlocal watcher
        assert not watcher or watcher.stop() == 0
        watcher = watch(log, "--max-size", 3, "--state", state)
        assert watcher.summary_at(7)["verdict"] == verdict
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(f"{watcher.url}/explain?record=r0")

    def acknowledge():
        page.get_by_text("This is one true entity").click()
        page.get_by_role("button", name="Yes, acknowledge these 8 records").dblclick()

    def undo():
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#alert h2")).to_contain_text("suspected")

    restart(375, "alert")
    acknowledge()
    expect(page.locator("#alert h2")).to_contain_text("acknowledged")
    restart(1280, "ok")
    undo()
    acknowledge()
    expect(page.locator("#alert h2")).to_contain_text("acknowledged")
    restart(375, "ok")
    undo()
    restart(1280, "alert")
    watcher.stop()
    acknowledge()
    expect(page.locator("#notice")).to_contain_text("The acknowledgement was not confirmed")
    changes = [json.loads(line)["change"] for line in (state / "alerts.jsonl").read_text().splitlines()]
    assert [change for change in changes if "ack" in change] == ["acknowledged", "unacknowledged"] * 2
    page.close()


def test_every_member_can_be_listed():
    _, http = monitor_with(chain(1200, score=0.9))

    def listed(query):
        return re.findall(r'<li><a href="explain\?record=(r\d+)"', http.get(f"/members?record=r7&{query}").text)

    assert sorted(name for page in (1, 2, 3) for name in listed(f"page={page}")) == sorted(f"r{n}" for n in range(1200))
    assert listed("text=R119") == ["r119", *(f"r119{n}" for n in range(10))]


def test_readers_share_a_study_that_starves_nothing_and_ends_when_they_have_left(monkeypatch):
    begun, dropped = [], Event()

    def endless(cluster, is_wanted):
        begun.append(cluster.size)
        wait_for(lambda: not is_wanted())
        dropped.set()

    monkeypatch.setattr(explainer, "_analyse_in_process", endless)
    _, http = monitor_with(chain(200, score=0.9) + links("a-b", score=0.9))
    for member in random.Random(0).sample(range(200), 8):
        page = http.get(f"/explain?record=r{member}", headers={"Accept": "text/html"})
        assert page.status_code == 200 and "is being worked out" in page.text
    post(http, links("c-d", score=0.9))
    assert http.get("/api/summary").json["position"] == 201
    assert http.get("/api/explain?record=a").json["size"] == 2
    assert dropped.wait(60) and begun == [200]


def test_a_result_is_not_given_again_once_an_event_has_come():
    watch, http = monitor_with(links("a-b", score=0.9))
    studies = explainer.Explainer(watch.state, watch.records)

    def studied():
        return studies.job_for(ClusterRef.of(watch.state._view, "a")).wait(lambda: True)

    assert studied() is studied()
    post(http, links("b-c", score=0.9))
    assert studied().explanation.size == 3


def test_an_unknown_id_brings_similar_ones():
    _, http = monitor_with(swallowed())
    page = http.get("/explain?record=E10-O")
    assert page.status_code == 404 and "explain?record=" not in page.text
    assert 'href="explain?record=e10-0"' in http.get("/explain?record=e1o-0").text


@pytest.mark.parametrize("route", ["explain", "members"])
def test_a_page_says_when_the_monitor_has_stopped(route, watch, browser, tmp_path):
    (watcher := watch(write_lines(tmp_path / "log.jsonl", links("a-b", score=0.9)))).summary_at(1)
    (page := browser.new_page()).goto(f"{watcher.url}/{route}?record=a")
    expect(page.locator("#notice")).to_be_hidden()
    watcher.stop()
    expect(page.locator(".stale #notice")).to_contain_text("not answering", timeout=20_000)
    page.close()


def test_a_repair_that_is_posted_as_one_json_array_is_no_server_error():
    _, http = monitor_with(swallowed())
    rows = list(map(json.loads, http.get("/api/repair?record=e0-0").text.splitlines()))
    assert http.post("/api/events", json=rows).status_code in (200, 422)
