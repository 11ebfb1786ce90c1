"""Following a table while rows commit out of order, and while the monitor or the server restarts."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from er_monitor import InputError, audit
from er_monitor.inputs.sources.sql import follower
from er_monitor.inputs.sources.sql.address import table_address
from er_monitor.inputs.sources.sql.follower import TableFollower, without_positions
from tests.helpers import fetch, wait_for
from tests.inputs.sources.sql.test_table import PAIRS, insert
from tests.logs import Follower
from tests.postgres import PASSWORD
from tests.watching import all_bytes


def rows(*numbers):
    return insert((n, f"r{n}", f"s{n}", 1) for n in numbers)


def follow(database, position="n"):
    return Follower(table_address(f"{database.url}#pairs"), TableFollower, columns={"position": position})


def settle(reader):
    """Let enough time pass for a count, and read what there is."""
    return reader.wait(1000).wait(1000)


@pytest.mark.parametrize("seed", range(20))
def test_the_unread_ranges_equal_a_set_of_positions(seed):
    rng, ranges, unread = random.Random(seed), [[0, 99]], set(range(100))
    for _ in range(8):
        read = sorted(rng.choices(sorted(unread), k=rng.randint(1, 12)))
        ranges, unread = without_positions(ranges, np.array(read)), unread - set(read)
        assert [n for first, last in ranges for n in range(first, last + 1)] == sorted(unread)


def test_rows_that_commit_in_any_order_are_read_once(database, monkeypatch):
    monkeypatch.setattr(follower, "PAGE_ROWS", 4)
    rng = random.Random(1)
    numbers = rng.sample(range(-5, 55), 60)
    database.execute(PAIRS)
    reader = follow(database)
    for start in range(0, 60, 10):
        database.execute(rows(*numbers[start : start + 10]))
        reader.now += 1000
        reader.step()
        settle(reader.restart() if start % 20 else reader)
    assert (sorted(reader.stop().numbers), reader.codes, reader.source.lag) == (sorted(numbers), [], 0)


def test_rows_with_one_position_are_not_split_by_a_page(database, monkeypatch):
    monkeypatch.setattr(follower, "PAGE_ROWS", 2)
    database.execute(PAIRS, rows(1, 2, 2, 2, 2, 2, 3, 3))
    assert settle(follow(database)).stop().numbers == [1, 2, 2, 2, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("change", "words"), [(rows(5), "missed"), (rows(2), "missed"), ("DELETE FROM pairs WHERE n = 3", "removed")]
)
def test_a_row_that_cannot_be_seen_brings_a_lasting_notice(database, monkeypatch, change, words):
    monkeypatch.setattr(follower, "MAX_GAPS", 1)
    database.execute(PAIRS, rows(1, 3, 5))
    reader = settle(follow(database))
    database.execute(change)
    assert (settle(reader).codes, words in reader.messages) == (["rows_missed"], True)
    assert settle(reader.restart()).codes == ["rows_missed"]
    assert settle(reader.restart(accept_loss=True)).stop().codes == []


def test_rows_with_no_position_bring_a_notice_until_they_get_one(database):
    database.execute(PAIRS, insert([(None, "r7", "s7", 1)]))
    assert (reader := settle(follow(database))).codes == ["source_stalled"]
    database.execute("UPDATE pairs SET n = 7")
    assert (settle(reader).stop().codes, reader.numbers) == ([], [7])


@pytest.mark.parametrize("database", ["duckdb", pytest.param("postgres", marks=pytest.mark.servers)], indirect=True)
@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ", "NUMERIC(20, 0)"])
def test_other_types_of_position(database, kind):
    database.execute(PAIRS.replace("INTEGER", kind))
    reader = follow(database)
    for n in (2, 4, 3, 1):
        database.execute(insert([(f"2026-01-01 00:00:00.00000{n}" if "TIME" in kind else n, f"r{n}", "s", 1)]))
        settle(reader)
    assert (reader.stop().numbers, reader.codes) == ([2, 4, 3, 1], [])


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_is_followed_by_rowid(database):
    database.execute(PAIRS.replace("INTEGER", "TEXT"), rows(9, 10))
    with pytest.raises(InputError, match="position=rowid"):
        settle(follow(database))
    assert settle(follow(database, "rowid")).numbers == [9, 10]


def test_what_cannot_be_followed_is_refused_at_the_start(database, cli):
    database.execute(PAIRS, rows(1))
    assert "--columns position=NAME" in cli("watch", f"{database.url}#pairs").err
    assert "It has: pairs" in cli("watch", f"{database.url}#pears", "--columns", "position=n").err
    bookmark = json.loads(settle(follow(database)).stop().stored)
    with pytest.raises(InputError, match="new state folder"):
        Follower(table_address(f"{database.url}#pairs"), TableFollower, bookmark, columns={"position": "score"})


def test_a_query_that_hangs_marks_the_source_as_down(postgres, monkeypatch):
    monkeypatch.setattr(follower, "SILENCE_SECONDS", 0.2)
    postgres.execute("DROP TABLE IF EXISTS pairs", PAIRS, rows(1))
    reader = follow(postgres)
    with postgres.connect() as locker, locker.cursor() as cursor, ThreadPoolExecutor() as pool:
        cursor.execute("LOCK TABLE pairs")
        step = pool.submit(reader.step)
        wait_for(lambda: "no answer" in reader.messages)
        locker.rollback()
        assert step.result()
    assert (reader.stop().numbers, reader.codes, reader.source.up) == ([1], [], True)


def test_two_writers_a_kill_and_a_restart_of_the_server_lose_and_double_nothing(postgres, watch, tmp_path):
    postgres.execute(
        'CREATE TABLE decisions (id BIGSERIAL PRIMARY KEY, "left" TEXT, "right" TEXT, score FLOAT8)',
        "GRANT SELECT ON decisions TO reader",
    )
    source = f"postgresql://reader:{PASSWORD}@127.0.0.1:{postgres.port}/postgres#decisions"
    arguments = source, "--columns", "position=id", "--state", tmp_path / "state"

    def write(connection, count):
        with connection.cursor() as cursor:
            names = "'a' || gen_random_uuid(), 'b' || gen_random_uuid()"
            cursor.execute(
                f'INSERT INTO decisions ("left", "right", score) SELECT {names}, 1 FROM generate_series(1, {count})'
            )

    watchers, total = [watch(*arguments)], 0
    for upset in ("none", "kill", "server"):
        with ExitStack() as stack:
            slow, fast = (stack.enter_context(postgres.connect()) for _ in range(2))
            write(slow, 3)
            slow.rollback()  # a gap that never fills
            for _ in range(20):
                write(slow, 5)
                write(fast, 5)
                fast.commit()
            watchers[-1].summary_at(total + 100)  # the higher numbers are read, and the lower have not committed
            if upset == "kill":
                write(fast, 5000)
                fast.commit()
                watchers[-1].kill()
                watchers.append(watch(*arguments))
                total += 5000
            slow.commit()
            total += 200
        if upset == "server":
            postgres.stop()
            watchers[-1].wait_for("er_source_up", 0)
            assert "source_down" in fetch(f"{watchers[-1].url}/api/summary")[1]
            postgres.start()
            with postgres.connect(autocommit=True) as connection:
                write(connection, 7)
            total += 7
        summary = watchers[-1].summary_at(total)
    assert (summary["decisions"], summary["records"], summary["notices"]) == (total, 2 * total, [])
    assert audit(source).decisions == total
    shown = fetch(f"{watchers[-1].url}/metrics")[1] + fetch(watchers[-1].url)[1] + json.dumps(summary)
    assert watchers[-1].stop() == 0
    assert "pa55" not in shown + "".join(each.log for each in watchers)
    assert b"pa55" not in all_bytes(tmp_path / "state")
