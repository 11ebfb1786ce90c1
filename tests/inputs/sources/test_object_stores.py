"""Object stores, on a real S3 server, and Delta tables."""

import gzip
import hashlib
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
import pytest

from er_monitor import InputError, audit
from er_monitor.inputs.sources import object_stores
from er_monitor.inputs.sources.read_ahead import in_background
from tests.helpers import assert_holds, fetch, require, wait_for
from tests.object_store import KEY, SECRET, seaweed
from tests.servers import json_service

LOG = "left,right,score\nA,X,0.9\nB,Y,0.8\nB,X,0.4\n"
GOLD = "record,entity\nA,1\nX,1\nB,2\nY,2\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with seaweed(tmp_path_factory.mktemp("s3")) as store:
            for name, value in store.environment.items():
                patch.setenv(name, value)
            yield store


@pytest.fixture
def s3(server):
    server.relay.allowance = float("inf")
    return server


def result_of(source, **options):
    return audit(source, **options).to_dict() | {"inputs": None}


def test_each_format_reads_as_it_does_from_a_disk(s3, file, tmp_path, monkeypatch):
    frame = pd.read_csv(file("log.csv", LOG))
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_excel(tmp_path / "log.xlsx", index=False)
    file("a log%20#.csv.gz", gzip.compress(LOG.encode()))
    expected, gold = result_of(frame, gold=file("gold/gold.csv", GOLD)), s3.put("formats/gold.csv", GOLD)
    for path in filter(lambda path: path.is_file(), tmp_path.iterdir()):
        address = s3.put(f"formats/{path.name}", path.read_bytes())
        assert result_of(address, gold=gold) == expected
        with monkeypatch.context() as patch:
            patch.setattr(object_stores, "WHOLE_BYTES", path.stat().st_size // 3)  # in ranges
            assert result_of(address.replace("s3:", "s3a:"), gold=gold) == expected


def test_a_prefix_of_over_a_thousand_parts_is_read_whole_and_in_order(s3):
    rows = [f"left,right,match\na{n},b{n},1\nx,y,{n == 1049}\n" for n in range(1050)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(s3.put, (f"many/segment=north/part-{n}.csv" for n in range(len(rows))), rows))
    s3.put("many/_SUCCESS", "")
    s3.put("many-more/part-0.csv", LOG)
    found = audit("s3://logs/many/").to_dict()
    assert_holds(found, {"decisions": 2100, "clusters": 1051})
    assert [(info["path"], "segment" in info["columns"]) for info in found["inputs"]] == [("s3://logs/many", True)]


def test_a_report_is_written_back_and_holds_no_credentials(s3, cli):
    s3.put("audit/log.csv", LOG + "A,,0.5\n")
    s3.put("audit/gold.csv", GOLD)
    s3.put("audit/records.csv", "record,city\nA,Rome\nX,Rome\n")
    log, gold, records, out = (
        f"s3://{KEY}:{quote(SECRET, safe='')}@logs/audit/{name}?scheme=http&endpoint_override={s3.relay.address}"
        for name in ("log.csv", "gold.csv", "records.csv", "out")
    )
    result = cli("replay", log, "--gold", gold, "--records", records, "--out", out, "--on-invalid", "skip", "--json")
    assert json.loads(s3.get("audit/out/summary.json")) == result.json
    assert {info["path"] for info in result.json["inputs"]} == {
        f"s3://logs/audit/{name}.csv" for name in ("log", "gold", "records")
    }
    report = s3.get("audit/out/report.html").decode()
    assert hashlib.sha256(GOLD.encode()).hexdigest() in report
    assert [word for word in (KEY, "for+reports", "for%2Breports") if word in report + result.out + result.err] == []


def test_a_sheet_is_written_to_a_store_once(s3, cli):
    command = "sample", s3.put("sheet/log.csv", LOG), "--size", 1, "--out", "s3://logs/sheet/labels.csv"
    assert (cli(*command).status, cli(*command).status) == (0, 2)
    assert b"drawn" in s3.get("sheet/labels.csv")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([f"s3://{KEY}:wrong-secret@logs/log.csv"], "check the credentials"),
        (["s3://logs/log.csv", "--out", f"s3://{KEY}:wrong-secret@logs/out"], "check the credentials"),
        (["s3://logs/absent"], "s3://logs/absent: cannot be read: No such object"),
        (["s3://logs/log.csv", "--out", "s3://absent/out"], "no bucket"),
    ],
)
def test_what_a_store_refuses_is_named(s3, cli, arguments, cause):
    s3.put("log.csv", LOG)
    result = cli("replay", *arguments)
    assert (result.status, cause in result.err, "wrong-secret" in result.err) == (2, True, False)


def test_an_outage_midway_is_waited_out_or_else_ends_the_run(s3, monkeypatch):
    log = s3.put("outage/log.csv", "left,right,score\n" + "".join(f"a{n},b{n},0.9\n" for n in range(40_000)))
    monkeypatch.setattr(object_stores, "WHOLE_BYTES", 100_000)
    monkeypatch.setattr(object_stores, "RETRY_SECONDS", 0)
    s3.relay.allowance = 300_000
    with pytest.raises(InputError, match=log):
        audit(log)

    def restored(_):
        waits.append(s3.relay.allowance)
        s3.relay.allowance = float("inf")

    waits, s3.relay.allowance = [], 300_000
    monkeypatch.setattr(object_stores, "RETRY_SECONDS", 300)
    monkeypatch.setattr(object_stores, "sleep", restored)
    assert (audit(log).decisions, len(waits)) == (40_000, 1)


def test_a_server_that_never_answers_is_given_up(s3, monkeypatch):
    monkeypatch.setattr(object_stores, "SILENCE_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(InputError, match="Timeout"):
        audit(f"s3://logs/log.csv?scheme=http&endpoint_override=127.0.0.1:{silent.getsockname()[1]}")


def test_ranges_of_two_versions_of_an_object_are_not_put_together(s3, monkeypatch):
    monkeypatch.setattr(object_stores, "WHOLE_BYTES", 10)
    with object_stores.locate(s3.put("changing.csv", LOG)).open() as file:
        file.read(10)
        s3.put("changing.csv", LOG * 2)
        with pytest.raises(InputError, match="changed while"):
            file.read(10)


def test_watch_follows_a_prefix_through_an_outage_and_a_restart(s3, watch, tmp_path):
    source = f"s3://{KEY}:{quote(SECRET, safe='')}@logs/live"
    command = source, "--state", tmp_path / "state", "--gold", s3.put("live-gold.csv", GOLD)
    s3.put("live/part-1.csv", LOG)
    (watcher := watch(*command)).summary_at(3)
    s3.relay.allowance = 0
    s3.put("live/part-2.csv", "left,right,score\nC,Z,0.9\n")
    wait_for(lambda: json.loads(fetch(f"{watcher.url}/api/summary")[1])["verdict"] == "unknown")
    s3.relay.allowance = float("inf")
    watcher.summary_at(4)
    watcher.stop()
    s3.put("live/part-3.csv", "left,right,score\nD,Z,0.9\n")
    assert_holds(watch(*command).summary_at(5), {"records": 7, "gold": {"unseen": 0}})
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert KEY.encode() not in kept


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("s3://key:a/b+c@bucket/x/y.csv?region=eu-west-1", "s3://bucket/x/y.csv"),
        ("S3A://bucket/mail=a@b.org/", "s3://bucket/mail=a@b.org"),
        ("s3://bucket/time=10:00/mail=a@b.org", "s3://bucket/time=10:00/mail=a@b.org"),
        ("gs://anonymous@bucket/x", "gs://bucket/x"),
        ("abfss://box@account.dfs.core.windows.net/x?sv=1&sig=abc", "abfss://box@account.dfs.core.windows.net/x"),
        ("abfs://account:key@127.0.0.1:10000/box/x", "abfs://account@127.0.0.1:10000/box/x"),
    ],
)
def test_an_address_is_shown_without_credentials(address, shown):
    assert object_stores.without_credentials(address) == shown


@pytest.fixture
def delta():
    require(find_spec("deltalake"), "deltalake (the delta extra)")
    return import_module("deltalake")


def pairs(text, **more):
    left, right = zip(*(pair.split("-") for pair in text.split()), strict=True)
    return pa.table({"left": left, "right": right, **{name: [value] * len(left) for name, value in more.items()}})


def overwrite_and_delete(delta, address, **options):
    """Leaves a-b and e-f, and then c-d, which a later row rejects."""
    delta.write_deltalake(address, pairs("a-c b-d x-y", match=True, seq=1), partition_by=["match"], **options)
    mapped = "delta.columnMapping.mode" in options.pop("configuration", {})
    delta.write_deltalake(address, pairs("a-b b-c c-d e-f", match=True, seq=2), mode="overwrite", **options)
    delta.DeltaTable(address, **options).delete("\"left\" = 'b'")
    added = {} if mapped else {"score": 0.1}  # deltalake cannot add a column to a table whose names are mapped
    rejection = pairs("c-d", match=False, seq=3, **added)
    delta.write_deltalake(address, rejection, mode="append", schema_mode="merge" if added else None, **options)
    return {"decisions": 4, "accepted": 3, "records": 6, "clusters": 4, "notices": []}


@pytest.mark.parametrize(
    "configuration", [{}, {"delta.enableDeletionVectors": "true"}, {"delta.columnMapping.mode": "name"}], ids=str
)
def test_a_delta_table_gives_the_result_of_its_current_rows(delta, cli, tmp_path, configuration):
    expected = overwrite_and_delete(delta, table := tmp_path / "t", configuration=configuration)
    assert_holds(cli("replay", table, "--columns", "position=seq", "--json", "--out", tmp_path / "out").json, expected)
    assert "version 3 of a Delta table" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_delta_table_in_a_store(delta, s3):
    expected = overwrite_and_delete(delta, "s3://logs/delta", storage_options={"AWS_ALLOW_HTTP": "true"})
    assert_holds(audit("s3://logs/delta", columns={"position": "seq"}).to_dict(), expected)
    with pytest.raises(InputError, match="is a Delta table"):
        audit("s3://logs/delta/match=true")


def test_gold_and_records_in_delta_tables(delta, tmp_path):
    delta.write_deltalake(table := tmp_path / "t", pa.table({"record": list("abc"), "entity": [1, 1, 1]}))
    delta.DeltaTable(table).delete("record = 'c'")
    assert audit(pairs("a-b b-c", score=1), gold=table, records=table).gold.records == 2


def test_delta_without_its_extra_or_under_watch(delta, cli, tmp_path, monkeypatch, watch):
    delta.write_deltalake(table := tmp_path / "t", pairs("a-b"))
    watcher = watch(table)
    assert (watcher.process.wait(60), "is a Delta table" in watcher.log) == (2, True)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "er-monitor[delta]" in cli("replay", table).err


def test_pyarrow_still_pickles_an_s3_file_system_as_one_dict_of_options():
    system, _ = object_stores._connect(
        "s3://me:secret@bucket/?region=us-east-1&endpoint_override=127.0.0.1:1&scheme=http"
    )
    _, (options,) = system.__reduce__()
    assert (options["request_timeout"], options["access_key"]) == (object_stores.SILENCE_SECONDS, "me")


@contextmanager
def broken_server(how):
    """Yield the port of a server on loopback that never answers, is not there, or is unavailable."""
    if how == "unavailable":
        with json_service(lambda *_: (503, {})) as url:
            yield url.rpartition(":")[2]
    else:
        with socket.socket() as server:
            server.bind(("127.0.0.1", 0))
            if how == "silent":
                server.listen()
            yield server.getsockname()[1]


@pytest.mark.parametrize("how", ["silent", "absent", "unavailable"])
@pytest.mark.parametrize(
    "url",
    [
        "gs://anonymous@logs/log.csv?scheme=http&endpoint_override=127.0.0.1:{}",
        "abfs://account@127.0.0.1:{}/logs/log.csv?enable_tls=false&credential_kind=anonymous",
    ],
    ids=["gcs", "azure"],
)
def test_google_and_azure_are_given_up_in_time(monkeypatch, url, how):
    monkeypatch.setattr(object_stores, "SILENCE_SECONDS", 1)
    with broken_server(how) as port, pytest.raises(InputError, match=r"log\.csv"):
        in_background(lambda: audit(url.format(port))).result(60)
