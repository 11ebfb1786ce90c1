"""Where fields come from, what the declared limits get of them, and where they must never turn up."""

import datetime
import gzip
import json
import random
from collections import Counter
from contextlib import closing

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError, Monitor, audit, explain
from er_monitor.inputs.records import decision_rule_lookup, event_field_store
from er_monitor.inputs.records.digests import SECRET_VARIABLE, digests, key_of
from er_monitor.inputs.records.reservoir_sample import ReservoirSample
from er_monitor.store.journal_reader import read_state
from tests.helpers import chain, fetch, links, monitor_of, write_lines

LOG = pa.table({"left": ["1", "2"], "right": ["2", "3"], "score": [1, 1]})
FIELDS = {
    "1": {"name": "Zoë, A", "ssn": "123456789012", "born": "1950-01-02"},
    "2": {"name": "Bo\nLee", "ssn": "", "born": "1951-03-04"},
    "3": {"name": "", "ssn": "7", "born": ""},
}
CSV = 'record,name,ssn,born\n1,"Zoë, A",123456789012,1950-01-02\n2,"Bo\nLee",,1951-03-04\n3,,7,\n'
TYPED = pa.table(
    {
        "record": [1, 2, 3],
        "name": ["Zoë, A", "Bo\nLee", None],
        "ssn": [123456789012, None, 7],
        "born": [datetime.date(1950, 1, 2), datetime.date(1951, 3, 4), None],
    }
)


def fields_in(found):
    return {member["record"]: member["fields"] for part in found["parts"] for member in part["members"]}


def codes(summary):
    return [notice.code for notice in summary.notices]


def workbook(path):
    book = openpyxl.Workbook()
    for row in [["People"], [], TYPED.column_names, *(list(row.values()) for row in TYPED.to_pylist())]:
        book.active.append(row)
    book.save(path)
    return path


def parquet(path, table=TYPED):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(table, path)
    return path


def parts(folder):
    for n in range(3):
        parquet(folder / f"{n}.parquet", TYPED[n : n + 1])
    return folder


TABLES = {
    "csv": lambda file, _: file("r.csv", CSV),
    "gzip": lambda file, _: file("r.csv.gz", gzip.compress(CSV.encode())),
    "as people save it": lambda file, _: file(
        "r.csv",
        "\ufeffOur people\r\n\r\n ID ;name;ssn;born\r\n"
        '1;Zoë, A; 123456789012;1950-01-02\r\n;;;\r\n2;"Bo\nLee";;1951-03-04\r\n'
        "3;;7;\r\n",
    ),
    "json lines": lambda file, _: file("r.jsonl", "\n".join(json.dumps({"record": k} | v) for k, v in FIELDS.items())),
    "parquet": lambda _, folder: parquet(folder / "r.parquet"),
    "folder": lambda _, folder: parts(folder / "r"),
    "excel": lambda _, folder: workbook(folder / "r.xlsx"),
    "pandas": lambda *_: TYPED.to_pandas().assign(born=lambda frame: pd.to_datetime(frame["born"])),
    "polars": lambda *_: pl.from_arrow(TYPED),
    "a stream that is read once": lambda *_: TYPED.to_reader(),
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_gives_the_same_fields(kind, file, tmp_path):
    found = explain(LOG, "1", records=TABLES[kind](file, tmp_path), one_per_entity="SSN")
    assert (fields_in(found), found["notices"]) == (FIELDS, [])
    assert found["alert"]


def test_a_row_is_no_event():
    summary = audit(LOG[:1], records=TYPED, one_per_entity="ssn")
    assert (summary.position, summary.records, summary.clusters, summary.verdict) == (1, 2, 1, "ok")


@pytest.mark.parametrize("ids", [("a:1", "b:2"), ("1", "2")])
def test_the_log_may_name_the_source_or_not(ids):
    table = pa.table({"key": ["1", "2"], "system": ["a", "b"], "ssn": ["x", "y"]})
    given = {"records": table, "record_columns": {"record": "key", "source": "system"}, "one_per_entity": "ssn"}
    found = explain(pa.table({"left": ids[:1], "right": ids[1:]}), ids[0], **given)
    assert fields_in(found) == {ids[0]: {"ssn": "x"}, ids[1]: {"ssn": "y"}}
    assert found["alert"]


@pytest.mark.parametrize(("free", "verdict"), [("a", "alert"), ("*", "alert"), ("b", "ok")])
def test_a_source_that_only_the_table_names_can_be_duplicate_free(free, verdict):
    table = TYPED.append_column("source", [["a", "b", "a"]])
    assert audit(LOG, records=table, duplicate_free=free).verdict == verdict


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("record,ssn\n8,Secret\n9,Secret\n", "records_unmatched"),
        ("record,source,ssn\n1,a,Secret\n1,b,Secret\n2,a,Secret\n", "records_repeated"),
        ("record,ssn\n1,Secret\n2,Secret,Secret\n,Secret\n3,Secret\n", "records_unreadable"),
    ],
)
def test_a_doubtful_table_brings_a_notice_that_quotes_no_value(file, text, code):
    summary = audit(LOG, records=file("r.csv", text))
    assert codes(summary) == [code]
    assert "Secret" not in summary.notices[0].message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("1,Secret\n2,Secret\n", "--record-columns"),
        ("record\n1\n", "no fields"),
        ("record,ssn\n", "no rows"),
        ("record,ssn,SSN\n1,Secret,Secret\n", "rename one"),
        ("record,ssn\n1,Secreté\n".encode("cp1252"), "--encoding"),
    ],
)
def test_a_bad_table_is_refused_with_no_value_quoted(file, content, words):
    with pytest.raises(InputError, match=words) as refusal:
        audit(LOG, records=file("r.csv", content))
    assert "Secret" not in str(refusal.value)


def test_a_limit_that_nothing_has_tested_never_passes():
    with pytest.raises(InputError, match="did you mean 'ssn'"):
        audit(LOG, records=TYPED, one_per_entity="snn")
    with pytest.raises(InputError, match="no record has such a field"):
        audit(LOG, one_per_entity="ssn")
    for table in ({"record": ["1"], "ssn": [" "]}, {"record": ["9"], "ssn": ["x"]}):
        summary = audit(LOG, records=pa.table(table), one_per_entity="ssn")
        assert summary.verdict == "unknown" and "limit_unchecked" in codes(summary)
    monitor = monitor_of(links("a-b", score=1), one_per_entity="ssn")
    assert monitor.snapshot().verdict == "unknown"
    monitor.add(left="a", fields={"ssn": 1})
    assert (monitor.snapshot().verdict, codes(monitor.snapshot())) == ("ok", [])


def test_splinks_columns_are_fields_and_its_match_key_is_the_rule(file):
    rows = [f"0.99,{n},{n + 1},p{n},p{n + 1},none,none,1" for n in range(20)]
    rows += [f"0.99,a{n},b{n},q{n},q{n},m{n},m{n},0" for n in range(50)]
    log = file(
        "s.csv", "\n".join(["match_probability,unique_id_l,unique_id_r,name_l,name_r,mail_l,mail_r,match_key", *rows])
    )
    found = explain(log, "0")
    assert [(cause["field"], cause["value"]) for cause in found["causes"]] == [("mail", "none"), ("rule", "1")]
    assert audit(log, one_per_entity="name=2").black_holes[0].opened_at == 2


def test_a_number_in_a_table_equals_its_text_in_an_event():
    monitor = Monitor(records=TYPED.to_pandas(), one_per_entity=["ssn", "name"])
    monitor.add(left="x", fields={"SSN": "123456789012", "name": " ZOË, a"})
    assert monitor.add(left="x", right="1") == []
    assert [change["change"] for change in monitor.add(left="x", fields={"ssn": 8})] == ["opened"]


@pytest.mark.parametrize("seed", range(6))
def test_fields_in_events_lie_over_the_table_until_the_record_is_deleted(seed, monkeypatch):
    monkeypatch.setattr(event_field_store, "ROWS_WAITING", 8)
    monkeypatch.setattr(event_field_store, "TABLES_WAITING", 2)
    draw, ids = random.Random(seed), [f"r{n}" for n in range(8)]
    table = {record: {"x": "t", "y": "", "z": ""} for record in ids}
    expected, monitor = dict(table), Monitor(records=pa.Table.from_pylist([{"record": r} | table[r] for r in ids]))
    for _ in range(15):
        events = []
        for record in draw.choices(ids, k=draw.randrange(1, 6)):
            given = {name: draw.choice(["", "a", "b"]) for name in draw.sample("xyz", 2)}
            deleted = draw.random() < 0.25
            events.append({"left": record, "op": "delete"} if deleted else {"left": record, "fields": given})
            expected[record] = table[record] if deleted else expected[record] | given
        monitor.extend(events)
    monitor.extend(chain(8))
    assert fields_in(monitor.explain("r0")) == expected


def test_the_draw_of_other_rows_is_even_over_the_pieces():
    draw = ReservoirSample(1000)
    for piece in range(10):
        draw.add(pa.table({"piece": np.full(len(draw.choose(np.arange(5000))), piece)}))
    counts = Counter(piece for table in draw.tables for piece in table["piece"].to_pylist())
    assert counts.total() == 1000 and all(65 < counts[piece] < 135 for piece in range(10))


def test_rules_are_kept_by_position_and_the_oldest_are_let_go(monkeypatch):
    monkeypatch.setattr(decision_rule_lookup, "PAGE", 4)
    monkeypatch.setattr(decision_rule_lookup, "EVENTS_KEPT", 8)
    history = decision_rule_lookup.RuleHistory()
    history.add(1, pa.array(["a", "b", "c", "d", None, "a"]))
    assert history.at(np.array([6, 2, 5, 99, 4])).to_pylist() == ["a", "b", "", "", "d"]
    history.add(9, pa.array(["e"]))
    assert history.at(np.array([2, 4, 9])).to_pylist() == ["", "d", "e"]


def test_digests_depend_on_the_folder_and_on_the_secret(tmp_path, monkeypatch):
    (other := tmp_path / "other").mkdir()
    monkeypatch.setenv(SECRET_VARIABLE, "one")
    key, value = key_of(tmp_path, create=True), pa.array(["123"])
    assert key == key_of(tmp_path, create=False) and key not in (tmp_path / "digest.key").read_bytes()
    assert digests(value, key) != digests(value, key_of(other, create=True))
    assert (tmp_path / "digest.key").stat().st_mode & 0o077 == 0
    monkeypatch.setenv(SECRET_VARIABLE, "two")
    with pytest.raises(InputError, match=SECRET_VARIABLE):
        key_of(tmp_path, create=False)


def test_no_value_reaches_a_metric_a_log_or_the_state_folder_and_limits_outlast_a_restart(watch, cli, file, tmp_path):
    table = file("r.csv", "record,ssn,mail\n" + "".join(f"r{n},zebra-{n},zebra@mail\n" for n in range(10)))
    carried = [{"left": f"r{n}", "fields": {"ssn": f"zebra-{n}", "mail": "zebra@mail"}} for n in range(10, 30)]
    spare = [{"left": "x", "fields": {"ssn": "zebra-x"}}, {"left": "y", "fields": {"ssn": "ZEBRA-x"}}]
    log = write_lines(tmp_path / "log.jsonl", [*carried, *spare, *chain(30), {"left": "", "fields": {"ssn": "zebra"}}])
    with log.open("a") as torn:
        torn.write('{"left": "q", "fields": {"ssn": "zebra\n')
    arguments = log, "--state", tmp_path / "state", "--records", table, "--one-per-entity", "ssn"
    first = watch(*arguments)
    first.wait_for("er_invalid_events_total", 2)
    assert first.summary_at(51)["alerts"][0]["opened_at"] == 23
    assert json.loads(fetch(f"{first.url}/api/explain?record=r0")[1])["causes"][0]["value"] == "zebra@mail"
    seen = [fetch(f"{first.url}/metrics")[1].encode()]
    first.stop()

    write_lines(log, [*links("x-y"), {"left": "z", "fields": {"ssn": "zebra-z"}}, *links("y-z")])
    second = watch(*arguments)
    assert [alert["opened_at"] for alert in second.summary_at(54)["alerts"]] == [23, 54]
    assert fields_in(json.loads(fetch(f"{second.url}/api/explain?record=x")[1]))["x"]["ssn"] == ""
    seen += [fetch(f"{second.url}/metrics")[1].encode(), first.log.encode(), second.log.encode()]
    seen += [path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()]
    second.stop()
    # The journal is compressed, so what it holds is searched as well as its bytes.
    with closing(read_state(tmp_path / "state")) as entries:
        seen += [repr(entry).encode() for entry in entries]
    assert not any(b"zebra" in each.lower() for each in seen)
    replayed = cli("replay", tmp_path / "state", "--records", table, "--json")
    assert "zebra" not in replayed.err and len(replayed.json["alerts"]) == 2
