"""Tables of PostgreSQL, DuckDB and SQLite as logs, gold and records."""

import random
from contextlib import closing
from urllib.parse import quote

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from er_monitor import InputError, audit
from er_monitor.inputs.sources.checksums import file_stamps
from er_monitor.inputs.sources.sql.address import table_address
from er_monitor.inputs.sources.sql.databases import connect
from tests.helpers import assert_holds
from tests.inputs.test_known_layouts import codes, said
from tests.postgres import PASSWORD
from tests.watching import figures

PAIRS = 'CREATE TABLE pairs (n INTEGER, "left" TEXT, "right" TEXT, score REAL)'


def insert(rows, table="pairs"):
    return f"INSERT INTO {table} VALUES " + ", ".join(str(tuple(row)).replace("None", "NULL") for row in rows)


@pytest.fixture
def filled(database):
    database.execute(
        PAIRS,
        insert([(1, "a", "b", 0.9), (2, "b", "c", 0.8), (3, "c", "d", 0.1)]),
        "CREATE TABLE labels (record TEXT, entity INTEGER)",
        insert([("a", 1), ("b", 1), ("c", 2), ("d", 3)], "labels"),
        "CREATE VIEW people AS SELECT record, entity AS ssn FROM labels",
    )
    return database


def test_a_table_or_view_is_a_log_gold_or_records(filled, file):
    url = filled.url
    found = audit(f"{url}#pairs", gold=f"{url}#LABELS", records=f"{url}#people", one_per_entity="ssn").to_dict()
    expected = audit(
        file("log.csv", "left,right,score\na,b,0.9\nb,c,0.8\nc,d,0.1\n"),
        gold=file("gold.csv", "record,entity\na,1\nb,1\nc,2\nd,3\n"),
        records=file("records.csv", "record,ssn\na,1\nb,1\nc,2\nd,3\n"),
        one_per_entity="ssn",
    ).to_dict()
    assert (figures(found), codes(found), found["verdict"]) == (figures(expected), codes(expected), "alert")
    assert audit(f"{url}#pairs", threshold=0.9).accepted == 1  # a REAL has four bytes


def test_every_command_reads_tables(filled, cli, tmp_path):
    log, gold = f"{filled.url}#pairs", f"{filled.url}#labels"
    for arguments in (
        ["replay", log, "--out", tmp_path / "report"],
        ["explain", log, "--record", "a", "--records", f"{filled.url}#people"],
        ["sweep", log],
        ["diff", log, log],
        ["trend", log, log],
        ["sample", log, "--size", 1],
        ["questions", log, "--size", 1],
        ["stability", log, "--by", "window", "--window", 1],
    ):
        result = cli(*arguments, "--gold", gold)
        assert result.status == 0, result.err


def test_a_missing_or_wrong_table_gets_a_list(filled, cli):
    for source in (filled.url, f"{filled.url}#pears", f'{filled.url}#pairs"; DROP TABLE labels; --'):
        result = cli("replay", source)
        assert (result.status, "It has: labels, pairs, people" in result.err) == (2, True)


def test_odd_names_are_quoted(database):
    database.execute('CREATE TABLE "a ""b""; #c" ("x"" y" TEXT, "select" TEXT)', insert([("a", "b")], '"a ""b""; #c"'))
    table = 'a "b"; %23c' if "://" in database.url else 'a "b"; #c'
    assert audit(f"{database.url}#{table}", columns={"left": 'x" y', "right": "select"}).accepted == 1


def test_connections_are_read_only(filled):
    with closing(connect(table_address(filled.url))) as connection, pytest.raises(InputError, match=r"(?i)read.?only"):
        connection.rows("DELETE FROM pairs RETURNING n")
    assert audit(f"{filled.url}#pairs").decisions == 3


def test_a_missing_file_is_not_created(tmp_path):
    for name in ("none.sqlite", "none.duckdb"):
        with pytest.raises(InputError, match="no such file"):
            audit(f"{tmp_path / name}#pairs")
    assert not list(tmp_path.iterdir())


ORDERS = {
    "integers": ("INTEGER", "position", lambda n: n),
    "digits": ("TEXT", "position", str),
    "timestamps": ("TIMESTAMP", "time", lambda n: f"2026-01-01 00:00:{n:02}"),
    "zones": ("TEXT", "time", lambda n: f"2026-01-01T{10 + n % 2}:00:{n:02}+0{n % 2}:00"),
}


@pytest.mark.parametrize("order", ORDERS)
def test_rows_count_in_the_order_of_position_or_time(database, order):
    kind, role, spell = ORDERS[order]
    rng = random.Random(1)
    rows = [(spell(n), *rng.sample("abcdef", 2), rng.choice([0.25, 0.25, 0.75])) for n in range(60)]
    database.execute(PAIRS.replace("INTEGER", kind), insert(rng.sample(rows, len(rows))))
    frame = pa.table(list(zip(*rows, strict=True)), names=["n", "left", "right", "score"])
    found, expected = (audit(each, columns={role: "n"}).to_dict() for each in (f"{database.url}#pairs", frame))
    assert (figures(found), codes(found)) == (figures(expected), [])


@pytest.mark.parametrize(
    ("rows", "columns", "warns"),
    [
        ([(1, "a", "b", 0.9), (2, "b", "a", 0.1)], None, True),
        ([(1, "a", "b", 0.9), (2, "b", "a", 0.8), (3, "b", "c", 0.1)], None, False),
        ([(1, "a", "b", 0.9), (2, "b", "a", 0.1)], "time=n", False),
        ([(0, "x", "y", 1), (1, "a", "b", 0.9), (1, "b", "a", 0.1), (2, "x", "z", 1)], "time=n", True),
        ([(1, "a", "p", 1), (2, "a", "q", 1)], "record=left,cluster=right,score=", True),
    ],
)
def test_two_decisions_with_no_order_bring_a_notice(database, rows, columns, warns):
    database.execute(PAIRS, insert(rows))
    assert codes(audit(f"{database.url}#pairs", columns=columns).to_dict()) == ["unordered_rows"] * warns


def test_only_the_needed_columns_are_read(database, monkeypatch):
    database.execute(
        'CREATE TABLE pairs ("left" TEXT, "right" TEXT, score REAL, note TEXT, keep BOOLEAN)',
        insert([(f"a{n}", "b", 0.1, f"note {n}", n > 0) for n in range(9)]),
    )
    with closing(connect(table_address(database.url))) as connection:
        client, queries = type(connection), []
    execute = client._execute
    monkeypatch.setattr(client, "_execute", lambda self, query: queries.append(query) or execute(self, query))
    assert "'keep'" in said(audit(f"{database.url}#pairs").to_dict())
    assert ["LIMIT" in query for query in queries if '"note"' in query] == [True]


def test_a_change_of_the_gold_is_told_from_one_of_another_table(filled, monkeypatch):
    monkeypatch.setattr("er_monitor.inputs.sources.sql.table.SLOW_SECONDS", 1000)
    before = file_stamps(f"{filled.url}#labels")
    filled.execute("DELETE FROM pairs")
    assert file_stamps(f"{filled.url}#labels") == before
    filled.execute("UPDATE labels SET entity = 9 WHERE record = 'd'")
    assert file_stamps(f"{filled.url}#labels") != before


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_column_of_mixed_types_in_sqlite_keeps_its_digits(database):
    database.execute('CREATE TABLE t ("left", "right", score)', insert([(2**60 + 1, "x", 1), ("y", 2**60, 0.5)], "t"))
    assert_holds(audit(f"{database.url}#t").to_dict(), {"records": 4, "accepted": 2, "notices": []})


@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
def test_a_query_that_outgrows_duckdbs_memory_is_run_again_with_more(database, monkeypatch):
    monkeypatch.setattr("er_monitor.inputs.sources.sql.databases.DUCKDB_MB_PER_COLUMN", 1)
    database.execute("CREATE VIEW t AS SELECT len(list(i::TEXT)) id_left, 1 id_right FROM range(1000000) r(i)")
    assert audit(f"{database.url}#t").decisions == 1


def test_a_duckdb_file_that_is_open_for_writing_names_the_way_out(tmp_path):
    with duckdb.connect(tmp_path / "open.duckdb") as connection:
        connection.execute(f"{PAIRS}; {insert([(1, 'a', 'b', 1)])}")
        with pytest.raises(InputError, match=r"connection\.table"):
            audit(f"{tmp_path}/open.duckdb#pairs")
        assert audit(connection.table("pairs")).accepted == 1


def test_any_arrow_stream_is_read_once():
    class Stream:
        def __init__(self, **columns):
            self._reader = pa.table(columns).to_reader()

        def __arrow_c_stream__(self, requested_schema=None):
            return self._reader.__arrow_c_stream__(requested_schema)

    log, records = Stream(left=["a"], right=["b"], score=[1]), Stream(record=["a", "b"], ssn=[1, 2])
    assert audit(log, records=records, one_per_entity="ssn").verdict == "alert"
    with pytest.raises(InputError, match="read already"):
        audit(log)
    assert audit(duckdb.sql("""SELECT 'a' AS "left", uuid() AS "right", 0.9 AS score""")).accepted == 1


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:s3cret@db:5432/er#pairs",
        "postgres://u:s3/cr#et@x@db:5432/er#pairs",
        "postgresql+psycopg2://db:5432/er?user=u&password=s3@cret#pairs",
        "jdbc:postgresql://db:5432/er#pairs?password=s3cret",
    ],
)
def test_an_address_is_shown_without_its_login(url):
    address = table_address(url)
    assert (str(address), "s3" in repr(address)) == ("postgresql://db:5432/er#pairs", False)


def test_another_database_is_refused_without_its_password(cli):
    result = cli("replay", "mysql://u:s3cret@127.0.0.1/er#pairs")
    assert (result.status, "Arrow stream" in result.err, "s3cret" in result.err) == (2, True, False)


def test_a_shared_log_gives_the_same_summary_from_postgresql_as_from_its_file(postgres, data):
    log, gold = data / "logs" / "dblp_acm.csv.gz", data / "labels" / "dblp_acm.csv.gz"
    table = pyarrow.csv.read_csv(log)
    postgres.load("log", table.append_column("n", [np.arange(len(table))]).take(np.arange(len(table))[::-1]))
    postgres.load("gold", pyarrow.csv.read_csv(gold))
    found = audit(f"{postgres.url}#log", gold=f"{postgres.url}#public.gold", threshold=0.1, columns="position=n")
    found, expected = found.to_dict(), audit(log, gold=gold, threshold=0.1).to_dict()
    assert (figures(found), found["notices"]) == (figures(expected), expected["notices"])
    assert found["verdict"] == "alert"


def test_postgresqls_own_types(postgres):
    postgres.execute(
        "CREATE SCHEMA er",
        "CREATE TYPE er.result AS ENUM ('match', 'no_match')",
        """CREATE TABLE er.pairs AS SELECT gen_random_uuid() AS "left", 12345678901234567890::numeric AS "right",
        0.9::numeric(4, 3) AS score, 'match'::er.result AS match, now() AS time, '{}'::jsonb AS details""",
        "CREATE TABLE er.groups AS SELECT 1 AS cluster, ARRAY[1, 2, 3] AS members UNION ALL SELECT 2, NULL",
    )
    assert_holds(audit(f"{postgres.url}#er.pairs").to_dict(), {"accepted": 1, "notices": []})
    assert_holds(audit(f"{postgres.url}#er.groups").to_dict(), {"largest_cluster": 3, "skipped": 1})


def test_passwords_come_from_the_usual_places_and_are_never_shown(postgres, cli, file, tmp_path, monkeypatch):
    postgres.load("granted", pa.table({"left": ["a"], "right": ["b"], "score": [1.0], "private": ["x"]}))
    postgres.execute('GRANT SELECT ("left", "right", score) ON granted TO reader')
    place = f"127.0.0.1:{postgres.port}/postgres#granted"
    (passwords := file("pgpass", f"*:*:*:reader:{PASSWORD}\n")).chmod(0o600)
    for login, variables, status in (
        ("reader", {}, 2),
        (f"reader:{PASSWORD}x", {}, 2),
        ("reader", {"PGPASSWORD": PASSWORD}, 0),
        ("reader", {"PGPASSFILE": str(passwords)}, 0),
        (f"reader:{quote(PASSWORD, safe='')}", {}, 0),
        (f"reader:{PASSWORD}", {}, 0),
    ):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            result = cli("replay", f"postgresql://{login}@{place}", "--out", tmp_path / "out")
        assert (result.status, "pa55" in result.out + result.err) == (status, False), result.err
    assert not any(b"pa55" in path.read_bytes() for path in (tmp_path / "out").iterdir())
