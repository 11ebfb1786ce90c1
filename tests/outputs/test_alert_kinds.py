"""Every kind of alert in every view: the verdict, the terminal, the pages, notifications and the metrics."""

from dataclasses import replace

import pytest

from er_monitor.analysis.overview.summary import summarise
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import BLACK_HOLE, SCORE_DRIFT, Alert
from er_monitor.live.notify.message import Wording
from er_monitor.live.notify.pending_changes import Delivered, PendingChanges
from er_monitor.outputs.pages import summary_page
from er_monitor.outputs.prometheus_metrics import snapshot_metrics, verdict_metrics
from tests.helpers import chain, links, monitor_of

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
    assert summary_page.alerts(summary, 5).rows[0][1] == "acknowledged by ann on 2026-03-01 10:00:00 UTC"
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
