"""Real Splink in daily batches: healthy, with a broken normaliser, and with dead blocking rules."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import Monitor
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
    pairs = splink_runs.predict(splink_runs.model(RECORDS), arrivals(day, fault), known, dead)
    return pairs.append_column("time", [np.full(len(pairs), START + day * DAY)])


def test_the_healthy_run_is_silent():
    monitor = Monitor(threshold=0.9)
    changes = [change for day in range(DAYS) for change in monitor.extend(predictions(day))]
    assert [change for change in changes if change["kind"] != "black_hole"] == []
    assert monitor.snapshot().match_rate.expected > 0.5


@pytest.mark.parametrize(("fault", "cause"), [("normaliser", ("field", "surname")), ("blocking", ("rule", "3"))])
def test_a_fault_alerts_on_its_first_day_is_named_and_resolves_after_the_fix(fault, cause):
    monitor, open_on = Monitor(threshold=0.9), []
    for day in range(DAYS):
        monitor.extend(predictions(day, fault))
        for alert in monitor.snapshot().lost_matches:
            open_on.append(day)
            assert (alert.causes[0].kind, alert.causes[0].name) == cause
            assert "since 2026-01-11" in alert.reasons[0]
    assert open_on == list(BROKEN)
    assert sum(alert.kind == "lost_matches" for alert in monitor.snapshot().alerts) == 1


def test_the_row_order_of_one_whole_run_raises_no_drift(tmp_path, cli):
    pairs = splink_runs.predict(splink_runs.model(RECORDS), splink_runs.people(RECORDS))
    pq.write_table(pairs.sort_by("match_key"), path := tmp_path / "predictions.parquet")

    def kinds(*options):
        return {alert["kind"] for alert in cli("replay", path, "--json", *options).json["alerts"]} - {"black_hole"}

    assert kinds() == set()
    assert "score_drift" in kinds("--row-order", "arrival")
