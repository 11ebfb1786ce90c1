"""What release 0.2.0 stored opens whole.

That release made the files in tests/journals/release-0.2.0 from the made-up log, gold and records beside them. It drew
`sheet.csv`, watched the log into `state`, folded the first 33 events, and took one post and one acknowledgement.
`state.json` and `sheet.json` are its own replays of the folder, and of the log with the sheet.
"""

import json
import shutil

import pytest

from er_monitor import audit
from tests.helpers import ROOT, write_lines
from tests.watching import in_thread, summary_at

COUNTS = ("position", "decisions", "accepted", "invalid", "records", "clusters", "gold", "ec", "ed", "observed", "auc")


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(ROOT / "tests/journals/release-0.2.0", tmp_path / "example")


def essentials(summary):
    alerts = [[alert[key] for key in ("id", "status", "size", "acknowledged")] for alert in summary["alerts"]]
    return {key: summary[key] for key in COUNTS} | {"alerts": alerts}


def test_the_state_folder_replays_as_it_did(example):
    then, now = json.loads((example / "state.json").read_text()), audit(example / "state").to_dict()
    assert (essentials(now), now["inputs"]) == (essentials(then), then["inputs"])


def test_a_monitor_resumes_with_its_bookmark_options_receipts_and_digests(example):
    alerts = (example / "state/alerts.jsonl").read_text()
    with in_thread(example / "log.jsonl", state=str(example / "state")) as (watch, http):
        assert essentials(summary_at(http, 54, 1)) == essentials(json.loads((example / "state.json").read_text()))
        assert (example / "state/alerts.jsonl").read_text() == alerts
        body = '{"left":"m","right":"n","p":0.7}'
        assert http.post("/api/events", data=body, headers={"Idempotency-Key": "first"}).json["repeated"]
        # The score is read from `p`, and the new ssn has the digest that 0.2.0 stored for x and y.
        http.post("/api/events", data='{"record": "z", "cluster": "c", "fields": {"ssn": "1"}}')
        write_lines(example / "log.jsonl", [{"left": "a", "right": "b", "p": 0.1}])
        summary = summary_at(http, 56, 1)
        assert (summary["accepted"], [source.events for source in watch.health().sources]) == (53, [54, 2])
        assert summary["alerts"][1]["resolved_at"] == 55


def test_the_answered_sheet_gives_the_estimates_that_it_did(example):
    then = json.loads((example / "sheet.json").read_text())["audited"]
    now = audit(example / "log.jsonl", columns={"score": "p"}, on_invalid="skip", answers=example / "sheet.csv")
    assert (now.audited.asked, now.audited.answered) == (30, 29)
    for measure in ("pair_precision", "bcubed_precision"):
        assert now.to_dict()["audited"][measure] == pytest.approx(then[measure], abs=0.01)
