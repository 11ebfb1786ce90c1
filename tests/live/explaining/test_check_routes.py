"""Checking suspects on the live page."""

import json
import re

import pyarrow as pa
import pyarrow.csv
import pytest
from playwright.sync_api import expect

from er_monitor import audit
from tests.analysis.suspects.test_draw import MISSED, PROLIFIC, entity, log_of, open_alerts
from tests.helpers import chain, write_lines
from tests.live.explaining.test_cluster_routes import monitor_with, post

EVENTS = log_of(MISSED, PROLIFIC).to_pylist()


def offered(http, query=""):
    """The bodies that the page's buttons would post."""
    return [json.loads(body) for body in re.findall("data-answer='(.*?)'", http.get(f"/check{query}").text)]


def answer_truly(http, query=""):
    body = offered(http, query)[0]
    body["same"] = "yes" if entity(body["left"]) == entity(body["right"]) else "no"
    return body, http.post("/api/check", json=body).json["outcome"]


def alerted(http):
    return set(open_alerts(http.get("/api/summary").json))


def test_three_answers_settle_each_suspect_and_can_be_undone():
    _, http = monitor_with(EVENTS)
    steps = [answer_truly(http) for _ in range(6)]
    assert [outcome for _, outcome in steps] == [None, None, "one", None, None, "several"]
    assert alerted(http) == {"m"} and offered(http)[0]["left"].startswith("u")
    for body, _ in (steps[2], steps[5]):
        assert http.post("/api/check", json=body | {"same": ""}).json["outcome"] is None
    assert alerted(http) == {"p"}
    assert offered(http)[0] == steps[2][0]


def test_a_cluster_that_has_outgrown_its_check_is_asked_about_again_with_new_members():
    _, http = monitor_with(EVENTS)
    members = [answer_truly(http) for _ in range(3)][-1][0]["members"]
    post(http, chain(90, "p.", score=0.9))
    assert alerted(http) == {"p"}
    assert len(set(offered(http)[0]["members"]) - set(members)) == 3
    assert [answer_truly(http)[1] for _ in range(3)] == [None, None, "one"] and alerted(http) == set()


def test_unsure_moves_on_and_settles_nothing():
    _, http = monitor_with(EVENTS)
    outcomes = [http.post("/api/check", json=offered(http)[2]).json["outcome"] for _ in range(6)]
    assert outcomes == [None] * 5 + ["unclear"] and alerted(http) == {"p"}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"same": "maybe"}, 400),
        ({"members": ["p.0", "p.1"], "left": "p.0", "right": "p.1"}, 400),
        ({"members": [[], {}, 1]}, 400),
        ({"left": "u1.1"}, 400),
        ({"size": 0}, 400),
        ({"members": ["p.0", "p.1", "m0.0"], "left": "p.0", "right": "p.1"}, 409),
        ({"members": ["p.0", "p.1", "nobody"], "left": "p.0", "right": "p.1"}, 404),
    ],
)
def test_a_bad_answer_is_refused(change, status):
    watch, http = monitor_with(EVENTS)
    assert http.post("/api/check", json=offered(http)[0] | change).status_code == status
    assert not watch.state.engine.checks.all


def test_a_forgotten_member_leaves_no_trace_and_no_longer_clears_the_alert():
    watch, http = monitor_with(EVENTS)
    gone = [answer_truly(http) for _ in range(3)][-1][0]["members"][0]
    assert http.post("/api/forget", json={"record": gone}).status_code == 200
    assert alerted(http) == {"p"} and f'"{gone}"' not in json.dumps(watch.state.engine.checks.to_json())


def test_a_person_checks_two_suspects_in_the_browser_and_a_restart_keeps_the_answers(watch, browser, tmp_path):
    ids = sorted({event[end] for event in EVENTS for end in ("left", "right")})
    pyarrow.csv.write_csv(pa.table({"record": ids, "name": [f"<b>{entity(each)}" for each in ids]}), tmp_path / "r.csv")
    given = write_lines(tmp_path / "log.jsonl", EVENTS), "--records", tmp_path / "r.csv", "--state", tmp_path / "state"
    (watcher := watch(*given)).summary_at(len(EVENTS))
    (page := browser.new_page()).goto(watcher.url)
    page.get_by_role("link", name="Check this cluster").first.click()
    expect(page.locator(".pair td")).to_have_text(["<b>p", "<b>p"])

    def press(key, answered):
        page.wait_for_timeout(400)  # a question takes no answer at once
        page.keyboard.press(key)
        expect(page.locator(".answered li")).to_have_count(answered)

    page.get_by_role("button", name="Yes, the same").dblclick()
    expect(page.locator(".answered li")).to_have_count(1)
    press("y", 2)
    press("y", 0)
    expect(page.locator(".ended")).to_contain_text("one entity")
    press("z", 2)
    press("y", 0)
    for answered in (1, 2, 0):
        press("n", answered)
    expect(page.locator(".ended")).to_contain_text("it is a black hole")

    watcher.stop()
    expect(page.locator("#notice")).to_contain_text("not answering", timeout=15_000)
    page.close()
    assert set(open_alerts(audit(tmp_path / "state").to_dict())) == {"m"}
    assert set(open_alerts(watch(*given).summary_at(len(EVENTS)))) == {"m"}
