"""Spark against one machine. An audit on Spark takes many seconds, so benchmarks/spark_checks.py has further cases."""

import json
import os
import random
import re
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError, audit
from er_monitor.core.black_holes_from_counts import SUMS, AggregateRules, member_terms
from er_monitor.offline.spark import entry_point
from tests.helpers import (
    assert_holds,
    chain,
    clique,
    gold_table,
    monitor_of,
    program,
    random_events,
    random_gold,
    require,
)
from tests.inputs.sources.test_object_stores import overwrite_and_delete
from tests.object_store import KEY, SECRET, seaweed

ROWS = "spark.er_monitor.rowsPerTask"
EQUAL = (
    *("records", "clusters", "largest_cluster", "gold", "ec", "ed", "ec_purity", "observed", "verdict"),
    *("position", "decisions", "accepted", "invalid", "skipped", "pair_gold", "decision_accuracy", "over_merging"),
)


def start(memory=1024, **settings):
    """Two executors, each a process of its own."""
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", AWS_EC2_METADATA_DISABLED="true")
    settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False} | settings
    settings = {"spark.executor.memory": f"{memory}m", "spark.sql.shuffle.partitions": 2} | settings
    return SparkSession.builder.master(f"local-cluster[2,1,{memory}]").config(map=settings).getOrCreate()


@pytest.fixture(scope="module")
def session():
    require(find_spec("pyspark"), "pyspark (the spark extra)")
    program("java")
    # No query here runs for long enough to repay compiling it well.
    quick = {
        f"spark.{role}.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC" for role in ("driver", "executor")
    }
    started = start(**quick, **{"spark.sql.codegen.wholeStage": False})
    yield started
    started.stop()


@pytest.fixture
def spark(session):
    yield session
    session.conf.unset(ROWS)


def story(rng, records=150):
    """Decisions, retractions, deletions and assignments at random, then healthy clusters, a star and a chain."""
    events = random_events(rng, 2 * records, records)
    events = [event | {"match": True} if "right" in event and len(event) == 2 else event for event in events]
    events += [link for n in range(60) for link in clique(rng.choice([2, 3, 4]), f"a:{n}-", score=0.9)]
    events += [{"left": "b:hub", "right": f"c:leaf{n}", "score": 0.7} for n in range(rng.randrange(30, 60))]
    events += chain(70, "link", score=0.6) + [
        {"left": f"link{n}", "right": f"link{n + 2}", "score": 0.1} for n in range(40)
    ]
    return [event | {"seq": number} for number, event in enumerate(events)]


def as_table(events):
    return pa.table(
        {name: [event.get(name) for event in events] for name in dict.fromkeys(n for e in events for n in e)}
    )


def write_parts(folder, table, rng, parts=5):
    """The rows in any order."""
    folder.mkdir()
    rows = rng.sample(range(len(table)), len(table))
    for part in range(parts):
        pq.write_table(table.take(rows[part::parts]), folder / f"part-{part}.parquet")
    return folder


def standing(summary):
    holes = (alert for alert in summary["alerts"] if alert["kind"] == "black_hole" and not alert["resolved_at"])
    return {alert["member"]: alert for alert in holes}


def assert_equal(found, expected):
    """One machine may hold more alerts open by their margins, but no more than Spark says are marginal."""
    marginal = sum(int(re.match(r"\d+", n["message"])[0]) for n in found["notices"] if n["code"] == "marginal_clusters")
    differing = {key: (found[key], expected[key]) for key in EQUAL if found[key] != expected[key]}
    assert not differing, differing
    assert_holds(found["auc"], {"overall": expected["auc"]["overall"], "rolling": None})
    assert (found["match_rate"]["recent"], found["match_rate"]["expected"]) == (None, None)
    assert found["match_rate"]["overall"] in (None, expected["match_rate"]["overall"])
    holes, open_alerts = standing(found), standing(expected)
    assert holes.keys() <= open_alerts.keys() and len(open_alerts) - len(holes) <= marginal
    for rank, (member, hole) in enumerate(holes.items()):
        same = ["size", "status", "acknowledged", *["reasons"] * (rank < 10)]  # one machine words only the largest anew
        assert_holds(hole, {key: open_alerts[member][key] for key in same} | {"opened_at": None})


def test_shuffled_parts_give_the_summary_and_the_report_of_one_machine(spark, cli, tmp_path):
    rng = random.Random(1)
    log, gold, out = as_table(story(rng)), tmp_path / "gold.parquet", tmp_path / "out"
    pq.write_table(gold_table(random_gold(rng, 150)), gold)
    spark.conf.set(ROWS, 100)  # so that it takes rounds, and neither the gold nor the chain goes to the driver whole
    options = "--gold", gold, "--sampling", "by-record", "--json", "--fail-on-alert"
    parts = write_parts(tmp_path / "parts", log, rng)
    done = cli("replay", parts, "--spark", "local", "--columns", "position=seq", "--out", out, *options)
    one = audit(log, gold=gold, sampling="by-record")

    assert done.status == 1 and len(standing(done.json)) >= 2
    assert_equal(done.json, one.to_dict())
    assert {"no_history", "no_estimates"} <= {notice["code"] for notice in done.json["notices"]}
    assert done.json == json.loads((out / "summary.json").read_text())
    page = (out / "report.html").read_text()
    assert "the cluster of b:hub" in page and "records near this one were studied" in page
    assert "at event" not in page and "Timeline" not in page

    def clusters(table):
        grouped = table.group_by(["cluster", "size"]).aggregate([("record", "list")]).to_pylist()
        return {frozenset(row["record_list"]): row["size"] for row in grouped}

    assert clusters(pq.read_table(out / "clusters.parquet")) == clusters(one.clusters())


def test_executors_read_a_delta_table_in_a_store_and_write_the_clusters_back(spark, tmp_path):
    require(find_spec("deltalake"), "deltalake (the delta extra)")
    with seaweed(tmp_path) as s3:
        storage = s3.environment | {"AWS_ALLOW_HTTP": "true"}
        expected = overwrite_and_delete(import_module("deltalake"), "s3://logs/t", storage_options=storage)
        s3.put("out/clusters.parquet/part-00099.parquet", "left by an earlier audit")
        query = f"?scheme=http&region=us-east-1&endpoint_override={s3.relay.address}"
        log, out, clusters = (
            f"s3://{KEY}:{quote(SECRET, safe='')}@logs/{key}{query}" for key in ("t", "out", "out/clusters.parquet")
        )
        found = audit(log, spark="local", out=out, columns={"position": "seq"}).to_dict()
        assert_holds(found, {key: expected[key] for key in ("decisions", "records", "clusters")})
        assert audit(clusters).clusters == expected["clusters"]
        assert KEY.encode() not in s3.get("out/report.html") + s3.get("out/summary.json")


def test_a_data_frame_is_audited_on_its_own_session_which_is_left_as_it_was(spark):
    rng = random.Random(2)
    log = as_table([*story(rng), {"left": "", "right": "r1", "seq": 0}])
    log = log.append_column("time", pa.array(np.asarray(log["seq"]), pa.timestamp("s", "UTC")))
    gold = gold_table(random_gold(rng, 150))
    options = {"sampling": "entities", "duplicate_free": "c", "acknowledge": "link3", "on_invalid": "skip"}
    settings, frame = spark.conf.getAll, spark.createDataFrame(log.take(rng.sample(range(len(log)), len(log))))
    result = audit(frame.repartition(3), gold=spark.createDataFrame(gold), **options)
    found, expected = result.to_dict(), audit(log, gold=gold, **options).to_dict()

    assert_equal(found, expected)
    assert found["invalid"] == 1 and "duplicate-free" in standing(found)["b:hub"]["reasons"][0]
    assert expected["estimated"] and found["estimated"] == expected["estimated"]
    assert found["inputs"] == expected["inputs"]
    assert spark.conf.getAll == settings


def test_a_list_of_all_true_pairs_makes_links_between_other_records_false(spark, file):
    log = file("log.csv", "left,right,score\na,b,0.8\nb,c,0.6\nx,y,0.9\n")
    gold = file("gold.csv", "left,right\na,b\n")
    found = audit(log, gold=gold, spark="local").to_dict()
    assert_holds(found, {"decision_accuracy": {"tp": 1, "fp": 2}, "auc": {"overall": 0.5}})
    assert_equal(found, audit(log, gold=gold).to_dict())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("left,right,score\na,b,0.9\nb,a,0.1\n", "'a', 'b' is both accepted and rejected.*--columns position=NAME"),
        ("left,right,op,time\na,b,,5\na,,delete,5\n", "'a' is both deleted and mentioned, and their times"),
        ("left,right,score\na,b,0.9\nb,c,high\n", "log.csv, line 3: score 'high'.*--on-invalid skip"),
    ],
)
def test_a_log_whose_result_cannot_be_known_is_refused(spark, file, text, message):
    with pytest.raises(InputError, match=message):
        audit(file("log.csv", text), spark="local")


@pytest.mark.parametrize(
    "option", ["--until=5", "--window=9", "--records=a.csv", "--one-per-entity=ssn", "--answers=a.csv", "--by=region"]
)
def test_options_that_cannot_work_on_spark_are_refused_by_name(cli, file, option):
    done = cli("replay", file("log.csv", "left,right\na,b\n"), "--spark", "local", option)
    assert done.status == 2 and f"{option.partition('=')[0]} cannot be used on Spark" in done.err


@pytest.mark.parametrize("version", ["3.5.6", "5.0.0"])
def test_an_unsupported_spark_is_refused_by_its_version_before_it_starts(cli, file, monkeypatch, version):
    monkeypatch.setattr("pyspark.__version__", version)
    result = cli("replay", file("log.csv", "left,right\na,b\n"), "--spark", "local[1]")
    assert (result.status, f"pyspark {version}: it needs version 4.x" in result.err) == (2, True)


def test_a_missing_pandas_is_named_before_spark_starts(cli, file, monkeypatch):
    monkeypatch.setattr(entry_point, "find_spec", lambda name: name != "pandas")
    assert "need pandas" in cli("replay", file("log.csv", "left,right\na,b\n"), "--spark", "local[1]").err


def test_one_machine_does_without_pyspark_and_spark_names_the_extra(file):
    code = "import sys; sys.modules['pyspark'] = None; from er_monitor.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "replay", file("log.csv", "left,right\na,b\n"), "--json"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    done = subprocess.run([*command, "--spark", "local"], capture_output=True, text=True)
    assert done.returncode == 2 and "er-monitor[spark]" in done.stderr


@pytest.mark.parametrize("seed", range(12))
def test_summed_evidence_is_judged_as_the_engine_judges_its_own(seed):
    rng = random.Random(seed)
    monitor = monitor_of(story(rng), random_gold(rng, 150), sampling="entities")._run.engine
    graph, live = monitor.graph, monitor.graph.live_records()
    records, pairs = graph.state.records, graph.state.pairs[: graph.totals["pairs"]]
    inside = pairs[(pairs["since"] < 0) & (records["cluster"][pairs["left"]] == records["cluster"][pairs["right"]])]
    rejections = np.bincount(np.append(inside["left"], inside["right"]), minlength=len(records))
    members = member_terms(records["links"][live], rejections[live], records["assignment"][live] >= 0)
    sums = {name: np.zeros(graph.rows, np.int64) for name in SUMS}
    for name, values in members.items():
        np.add.at(sums[name], records["cluster"][live], values)
    sums |= {name: graph.state.clusters[name][: graph.rows] for name in ("labelled", "entities")}

    used, tracked = sums["records"] > 0, graph.tracked()
    bench = AggregateRules.of(monitor.settings, sums["records"][used], sums["link_ends"][used], np.ones(used.sum()))
    assert bench.norms[0].tolist() == graph.norms.tolist()
    evidence = bench._apply_rules({name: column[tracked["cluster"]] for name, column in sums.items()})
    assert tracked["matched_rules"].any()
    for name in {*tracked.dtype.names} - {
        "cluster",
        "hub",
        "alert_rules",
        "known_peak",
        "pause_at_records",
        "pause_at_entities",
        "pause_at_breaches",
    }:
        assert evidence[name].tolist() == tracked[name].tolist(), name


def test_the_private_parts_of_pyspark_still_cache_a_frame_without_its_plan_and_release_it(spark):
    from er_monitor.offline.spark.job import SparkJob

    job, original = SparkJob(spark), spark.range(10).where("id > 6")
    cached = job.cache(original)
    assert [row.id for row in cached.collect()] == [7, 8, 9]
    assert "Filter" not in cached._jdf.queryExecution().logical().toString()
    assert original.storageLevel.useDisk
    del job
    assert not original.storageLevel.useDisk
