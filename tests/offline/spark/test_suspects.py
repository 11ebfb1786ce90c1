"""Spark ranks the suspects as one machine does."""

import pyarrow as pa

from er_monitor.core.black_holes_from_counts import SUMS, AggregateRules
from er_monitor.offline.spark.black_holes import DetectorResults
from er_monitor.offline.spark.suspects import ranked_suspects
from tests.analysis.suspects.test_draw import MISSED, PROLIFIC, log_of
from tests.offline.spark.test_run_audit import session, spark  # noqa: F401
from tests.streams import applied


def test_the_sums_of_clusters_give_the_suspects_of_one_machine(spark):  # noqa: F811
    engine = applied(log_of(MISSED, PROLIFIC).to_pylist())
    rows = engine.graph.tracked()
    hubs = engine.graph.ids.names().take(engine.graph.hubs(rows["cluster"])[0]).cast(pa.string())
    ends = {"link_ends": 2 * rows["links"], "rejected_ends": 2 * rows["rejected"]}
    sums = {name: (ends[name] if name in ends else rows[name]).astype("i8") for name in SUMS}
    frame = spark.createDataFrame(pa.table(sums | {"cluster": hubs, "hub": hubs}))
    rules = AggregateRules.of(engine.settings, sums["records"], sums["link_ends"], [1] * len(rows))
    holes = {alert.member: (alert, None) for alert in engine.snapshot().black_holes}
    found = ranked_suspects(frame, DetectorResults(rules, {}, holes, 0, 0, None, None))
    assert len(found) == 42 and found == engine.snapshot().suspects
