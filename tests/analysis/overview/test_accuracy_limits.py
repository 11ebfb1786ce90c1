"""--min and --max-ed: the evidence that decides them, and the life of their alerts."""

import json
import random

import pytest

from er_monitor import InputError, Monitor, audit
from er_monitor.options import MEASURES
from tests import reference
from tests.helpers import (
    chain,
    fetch,
    gold_table,
    links,
    monitor_of,
    random_events,
    summary_of,
    table_of,
    wait_for,
    write_lines,
)

GOLD = "a,b,c,d e,f"
HALF = links("a-b c-d e-f")  # 3 of the 7 true pairs


def open_alerts(summary):
    return {alert["id"]: alert["kind"] for alert in summary["alerts"] if alert["resolved_at"] is None}


def test_limits_agree_with_their_definitions_on_random_logs():
    for seed in range(40):
        rng = random.Random(seed)
        events = random_events(rng, 30, 12, "dddr")
        clusters, _ = reference.clusters(events)
        gold = {record: f"e{int(record[1:]) // 4}" for cluster in clusters for record in cluster}
        minimums = {measure: rng.uniform(0.1, 1) for measure in MEASURES}
        summary = summary_of(events, gold, min=minimums, max_ed=3, max_ec=99)
        observed = summary["observed"]
        expected = {f"min-{m}" for m in MEASURES if observed[m] is not None and observed[m] < minimums[m]}
        if any(sum(entity in map(gold.get, cluster) for cluster in clusters) >= 3 for entity in gold.values()):
            expected.add("max-ed")
        assert {name for name, kind in open_alerts(summary).items() if kind != "black_hole"} == expected, seed
        assert summary["verdict"] == "alert" or not expected, seed


def test_a_broken_limit_fails_a_replay_and_reaches_its_files(cli, saved, tmp_path):
    arguments = "replay", saved("log", HALF), "--gold", saved("gold", gold_table(GOLD)), "--fail-on-alert"
    assert cli(*arguments, "--min", "pair_recall=0.4", "--min", "Pair-Precision = 1", "--max-ed", 3).status == 0
    failed = cli(*arguments, "--min", "pair_recall=0.5,pair_precision=1", "--max-ed", 2, "--out", tmp_path / "out")
    assert failed.status == 1
    assert "pair_recall is 0.429, from full gold, which is under the minimum of 0.5" in failed.err
    assert "1 gold entity lies in 2 or more clusters" in failed.err
    changes = map(json.loads, (tmp_path / "out/alerts.jsonl").read_text().splitlines())
    assert {each["kind"]: each["change"] for each in changes} == {"below_minimum": "opened", "fragmented": "opened"}
    assert "Alert: a measure is under its minimum; gold entities are fragmented." in failed.out
    assert "under the minimum of 0.5" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "options",
    [{"min": "recall=0.5"}, {"min": "pair_recall"}, {"min": "pair_recall=80"}, {"min": "pair_f1=nan"}, {"max_ed": 1}],
)
def test_a_wrong_limit_is_refused(options):
    with pytest.raises(InputError, match=r"--min takes|--max-ed must"):
        Monitor(**options)


@pytest.mark.parametrize(
    ("gold", "options", "reason"),
    [
        (None, {"min": "pair_recall=0.1"}, "nothing measures --min pair_recall=0.1"),
        (None, {"max_ed": 9}, "nothing measures --max-ed 9"),
        ("x,y", {"max_ed": 2}, "nothing measures --max-ed 2"),
        ("a,b", {"min": "pair_precision=0.9"}, "cannot be confirmed from the labelled records alone"),
    ],
)
def test_a_limit_that_cannot_be_decided_gives_unknown(gold, options, reason):
    summary = summary_of(HALF, gold, **options)
    assert (summary["verdict"], summary["alerts"]) == ("unknown", [])
    assert reason in summary["verdict_reasons"][-1]


def test_an_estimate_breaks_a_minimum_only_with_its_whole_interval():
    entities = [[f"{n}{part}" for part in "abc"] for n in range(300)]
    log = table_of([part for n, each in enumerate(entities) for part in ([each] if n % 2 else [each[:2], each[2:]])])
    gold = gold_table({record: each[0] for each in entities[:40] for record in each})
    found = audit(log, gold=gold, sampling="entities").estimated["pair_recall"]
    assert found.value < found.high < 0.99
    for minimum, verdict in (((found.value + found.high) / 2, "ok"), (found.high + 0.001, "alert")):
        assert audit(log, gold=gold, sampling="entities", min={"pair_recall": minimum}).verdict == verdict


def test_the_match_rate_needs_no_labels():
    assert [summary_of(HALF, min={"match_rate": each})["verdict"] for each in (0.5, 0.51)] == ["ok", "alert"]


def test_a_hundred_records_with_no_match_are_no_all_clear():
    assert summary_of(chain(99, score=0.1))["verdict"] == "ok"
    summary = summary_of(chain(100, score=0.1))
    assert (summary["verdict"], [each["code"] for each in summary["notices"]]) == ("unknown", ["no_matches"])
    assert summary_of(chain(100, score=0.1) + links("r0-r1", score=0.9))["verdict"] == "ok"


def test_an_acknowledgement_covers_only_the_fragmentation_that_was_seen():
    pairs = [f"a{n}-b{n}" for n in range(6)]
    monitor = monitor_of(links(" ".join(pairs)), " ".join(pairs).replace("-", ","), max_ed=2)

    def verdict_after(changed, match):
        monitor.extend(links(" ".join(changed), match=match))
        return monitor.snapshot().verdict

    assert verdict_after(pairs[:4], False) == "alert"
    monitor.acknowledge(alert="max-ed")
    assert verdict_after(pairs[4:5], False) == "ok"
    assert verdict_after(pairs[5:], False) == "alert"
    monitor.acknowledge(alert="max-ed")
    assert verdict_after(pairs, True) == "ok"
    assert verdict_after(pairs[:1], False) == "alert"


def test_a_live_limit_alerts_is_acknowledged_survives_a_restart_and_resolves(watch, saved, tmp_path):
    log = saved("log", HALF)
    arguments = log, "--gold", saved("gold", gold_table(GOLD)), "--state", tmp_path / "state"
    watcher = watch(*arguments, "--min", "pair_recall=0.9", "--max-ed", 2)
    watcher.wait_for('er_below_minimum{measure="pair_recall"}', 1)
    assert open_alerts(watcher.summary_at(3)) == {"min-pair_recall": "below_minimum", "max-ed": "fragmented"}
    watcher.wait_for('er_accuracy{bound="value",measure="pair_recall"}', pytest.approx(3 / 7))
    assert fetch(f"{watcher.url}/api/acknowledge", {"alert": "max-ed"})[0] == 200
    watcher.kill()

    watcher = watch(*arguments)
    watcher.wait_for('er_alerts_acknowledged{kind="fragmented"}', 1)
    assert watcher.metrics()['er_alerts{kind="below_minimum"}'] == 1
    write_lines(log, links("b-c"))
    wait_for(lambda: watcher.metrics()["er_events_total"] == 4 and watcher.metrics()['er_verdict{verdict="ok"}'])
    assert open_alerts(watcher.summary_at(4)) == {}
    changes = map(json.loads, (tmp_path / "state/alerts.jsonl").read_text().splitlines())
    assert [each["change"] for each in changes if each["id"] == "max-ed"] == ["opened", "acknowledged", "resolved"]
