"""Real Splink in daily batches: healthy, with a broken normaliser, and with dead blocking rules."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import Monitor
from er_monitor.analysis.overview.derived_notices import snapshot_notices
from tests import splink_runs
from tests.arrivals import DAY, START

RECORDS, DAYS = 15_000, 15
BROKEN = range(10, 13)  # days, counted from 0

pytestmark = pytest.mark.usefixtures("data")


def arrivals(day, fault):
    records = splink_runs.people(RECORDS).slice(day * RECORDS // DAYS, RECORDS // DAYS)
    return splink_runs.upper_cased(records, "surname") if fault == "normaliser" and day in BROKEN else records


@cache
def predictions(day, fault=None):
    if fault and day < BROKEN.start:
        return predictions(day)
    known = pa.concat_tables([arrivals(earlier, fault) for earlier in range(day)]) if day else None
    dead = (3, 4, 5, 6) if fault == "blocking" and day in BROKEN else ()
    return splink_runs.predict(splink_runs.model(RECORDS), arrivals(day, fault), known, dead)


def rows(day, fault, order, dated):
    """Splink shuffles a prediction's rows on one day, and sorts them by rule on the next."""
    pairs = predictions(day, fault).sort_by([("unique_id_l", "ascending"), ("unique_id_r", "ascending")])
    is_within = np.isin(pairs["unique_id_l"].to_pylist(), arrivals(day, fault)["unique_id"].to_pylist())
    chance, rule = np.random.default_rng(day).random(len(pairs)), np.array(pairs["match_key"].to_pylist(), int)
    keys = {
        "shuffled": [chance, is_within],
        "by id": [is_within],
        "each prediction by rule": [chance, rule, is_within],
        "by rule": [chance, rule],
    }
    pairs = pairs.take(np.lexsort(keys[order]))
    return pairs.append_column("time", [np.full(len(pairs), START + day * DAY)]) if dated else pairs


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("order", ["shuffled", "by id", "each prediction by rule", "by rule"])
def test_the_healthy_run_is_silent(order, dated):
    monitor = Monitor(threshold=0.9)
    for day in range(DAYS):
        assert {change["kind"] for change in monitor.extend(rows(day, None, order, dated))} <= {"black_hole"}
        assert not monitor.snapshot().unjudged_rules
    assert monitor.snapshot().match_rate.expected > 0.5


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("order", ["shuffled", "each prediction by rule"])
@pytest.mark.parametrize(("fault", "cause"), [("normaliser", ("field", "surname")), ("blocking", ("rule", "3"))])
def test_a_fault_alerts_on_its_first_day_is_named_and_resolves_after_the_fix(fault, cause, order, dated):
    monitor, open_on = Monitor(threshold=0.9), []
    is_exact = dated or order != "shuffled"  # or else the ends of batches are only estimated
    for day in range(DAYS):
        monitor.extend(rows(day, fault, order, dated))
        for alert in monitor.snapshot().lost_matches:
            open_on.append(day)
            first = alert.causes[0].kind, alert.causes[0].name
            assert first == cause or (not is_exact and first == ("rule", "0") and fault == "normaliser")
            assert ("since 2026-01-11" if dated else "since event") in alert.reasons[0]
    assert open_on == list(BROKEN) or (not is_exact and open_on == [*BROKEN, BROKEN.stop])
    assert sum(alert.kind == "lost_matches" for alert in monitor.snapshot().alerts) == 1


@pytest.mark.parametrize("dated", [True, False])
def test_the_last_rules_of_a_sorted_batch_get_a_notice_until_the_next_batch_shows_them_dead(dated):
    monitor = Monitor(threshold=0.9)
    for day in range(BROKEN.start + 1):
        monitor.extend(rows(day, "blocking", "by rule", dated))
    (notice,) = (each for each in snapshot_notices(monitor.snapshot()) if each.code == "rules_unjudged")
    assert "no rows of these rules: '3', " in notice.message
    monitor.extend(rows(BROKEN.start + 1, "blocking", "by rule", dated)[:1])
    (alert,) = monitor.snapshot().lost_matches
    assert (alert.causes[0].kind, alert.causes[0].name) == ("rule", "3")
    assert not monitor.snapshot().unjudged_rules


def test_the_row_order_of_one_whole_run_raises_no_alert(tmp_path, cli):
    pairs = splink_runs.predict(splink_runs.model(RECORDS), splink_runs.people(RECORDS))
    pq.write_table(pairs.sort_by("match_key"), path := tmp_path / "predictions.parquet")

    def kinds(*options):
        return {alert["kind"] for alert in cli("replay", path, "--json", *options).json["alerts"]} - {"black_hole"}

    assert kinds() == set()
    assert kinds("--row-order", "arrival")
