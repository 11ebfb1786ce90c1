"""Every kind of alert in every view: the verdict, the terminal, the pages, notifications and the metrics."""

import random
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from er_monitor.analysis.overview.summary import summarise
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import BLACK_HOLE, SCORE_DRIFT, Alert
from er_monitor.live.notify.message import Wording
from er_monitor.live.notify.pending_changes import Delivered, PendingChanges
from er_monitor.outputs.pages import summary_page
from er_monitor.outputs.prometheus_metrics import snapshot_metrics, verdict_metrics
from tests.helpers import chain, clique, fetch, links, monitor_of, write_lines

OTHER_KINDS = sorted(KINDS.keys() - {BLACK_HOLE})


def summary_with(*alerts, events=None, **options):
    summary = summarise(monitor_of(events or links("a-b"), **options)._run.view)
    return replace(summary, alerts=(*summary.alerts, *alerts))


def samples(summary):
    metrics = [*snapshot_metrics(summary, None), *verdict_metrics(summary, VerdictContext())]
    return {(sample.name, *sample.labels.values()): sample.value for metric in metrics for sample in metric.samples}


def message(summary, before=None):
    changes = PendingChanges.of(summary, before or Delivered(0, {}, False))
    return Wording("http://monitor", with_ids=False).message(changes, {}, 2000), changes.delivered()


def arrivals(first, count, matching=True):
    """New records, each compared with an earlier one of its entity. Two in three match while the matcher works."""
    rng = random.Random(first)
    return [
        {"left": f"n{n}", "right": f"n{n - 1}", "match": matching and n % 3 > 0 and rng.random() < 0.95}
        | {"time": 1772359200 + 60 * n}
        for n in range(first + 1, first + count + 1)
    ]


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_a_firing_alert_reaches_every_view_until_it_is_acknowledged(kind):
    alert = Alert("x-1", kind, 1, ("what went wrong", "its cause"))
    summary = summary_with(alert)
    assert summary.verdict == ("ok" if kind == SCORE_DRIFT else "alert")
    assert summary_page.tone(summary) != "good"
    assert KINDS[kind].consequence in summary_page.headline(summary)
    assert any("what went wrong; its cause" in line for line in summary_page.sentences(summary))
    assert {key for key, value in samples(summary).items() if key[0] == "er_alerts" and value} == {("er_alerts", kind)}
    assert samples(summary)["er_score_drift",] == (kind == SCORE_DRIFT)
    sent, delivered = message(summary)
    assert (sent.title, "its cause" in sent.body) == (f"er-monitor: {KINDS[kind].consequence}", True)

    summary = summary_with(replace(alert, acknowledged=True, acknowledged_by="ann", acknowledged_time=1772359200))
    assert summary_page.headline(summary) == "OK: no alert beyond those acknowledged."
    assert summary_page.alerts(summary, 5).rows[0][1].endswith("; acknowledged by ann on 2026-03-01 10:00:00 UTC")
    found = samples(summary)
    assert (found["er_alerts", kind], found["er_alerts_acknowledged", kind]) == (0, 1)
    assert found["er_black_holes_acknowledged",] == found["er_score_drift",] == 0
    assert message(summary, delivered)[0].level == "info"


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_only_a_recovery_is_announced_as_one(kind):
    alert = Alert("x-1", kind, 1, ("the scores settled at a new level",))
    sent, _ = message(summary_with(replace(alert, resolved_at=1)), message(summary_with(alert))[1])
    claims = {sent.level == "success", "all alerts have ended" in sent.title, "resolved" in sent.body}
    assert claims == {kind != SCORE_DRIFT}


def test_a_storm_of_black_holes_does_not_hide_or_delay_another_alert():
    events = [link for n in range(12) for link in chain(4, f"c{n}-")]
    _, delivered = message(summary_with(events=events, max_size=3))
    summary = summary_with(Alert("x-1", "lost_matches", 1, ("a rule stopped",)), events=events, max_size=3)
    assert not PendingChanges.of(summary, delivered).can_wait
    sent, _ = message(summary)
    assert "storm" in sent.title and "matches are being lost" in sent.title and "a rule stopped" in sent.body


def test_ok_says_what_was_checked_and_what_was_not():
    young = summary_with(events=clique(12))
    assert summary_page.headline(young) == "OK: no cluster stands out."
    text = " ".join(summary_page.sentences(young))
    assert "Lost matches were not checked" in text and "questions --about suspects" in text

    mature = summary_with(events=arrivals(0, 3000))
    assert summary_page.headline(mature) == "OK: no cluster stands out; the match rate is holding."
    assert "not checked" not in " ".join(summary_page.sentences(mature))

    labelled = summary_with(events=clique(12), gold={f"r{n}": "one" for n in range(12)}, max_ed=2)
    assert summary_page.headline(labelled) == "OK: no black hole found; your limits on accuracy are met."
    assert "unchecked" not in " ".join(summary_page.sentences(labelled))


def test_lost_matches_are_shown_accepted_and_reopened_on_the_live_page(watch, visit, tmp_path):
    watcher = watch(write_lines(tmp_path / "log.jsonl", arrivals(0, 3000) + arrivals(3000, 800, matching=False)))
    watcher.wait_for('er_alerts{kind="lost_matches"}', 1)
    watcher.wait_for("er_events_total", 3800)
    rates = {window: watcher.metrics()[f'er_match_rate{{window="{window}"}}'] for window in ("recent", "expected")}
    assert rates["recent"] < rates["expected"] / 2
    page = visit(watcher.url, 375)
    expect(page.locator("h1")).to_have_text("Alert: matches are being lost.")
    expect(page.get_by_role("img", name="Match rate").locator(".trace")).to_have_count(2)
    page.locator(".acknowledge summary").click()
    expect(page.locator(".warning")).to_contain_text("a restart will forget")
    page.evaluate("refresh()")
    assert min(each.bounding_box()["height"] for each in page.locator("a, button, summary, input").all()) >= 44
    page.get_by_role("button", name="Yes, accept the new rate").dblclick()
    expect(page.locator("h1")).to_contain_text("OK", timeout=30_000)
    listed = fetch(f"{watcher.url}/alerts?state=acknowledged&text=lost+matches")[1]
    assert "acknowledged" in listed.partition("<tbody>")[2]
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("h1")).to_have_text("Alert: matches are being lost.", timeout=30_000)


@pytest.mark.parametrize("timed", [True, False])
def test_the_terminal_dates_an_alert_where_the_log_has_times(cli, tmp_path, timed):
    events = [*chain(4, score=0.9), {"left": "r1", "right": "r2", "score": 0.1}]
    events = [event | {"time": 1772359200 + n} for n, event in enumerate(events, 1)] if timed else events
    done = cli("replay", write_lines(tmp_path / "log.jsonl", events), "--max-size", 3)
    assert ("2026-03-01 10:00:03" in done.out, "2026-03-01 10:00:04" in done.out) == (timed, timed)
