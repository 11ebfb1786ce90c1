"""Time and peak memory of replaying the usual log from DuckDB and PostgreSQL, beside Parquet.

    python -m benchmarks.databases FOLDER [ROUNDS]

FOLDER keeps the generated log. The PostgreSQL server's own time and memory are not counted, except in the wall time.
"""

import subprocess
import sys
from contextlib import closing
from pathlib import Path
from statistics import median

import duckdb

from benchmarks import workloads
from tests.postgres import Postgres

TOTAL = 10_000_000

# A child's peak memory starts from its parent's, so a small process stands between this one and the measured one.
MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)
sys.exit(bool(status))
"""


def measure(*arguments: object) -> list[float]:
    """Return the wall seconds, processor seconds and peak GB of one replay."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "er_monitor", "replay", "--json", *arguments]
    return [float(each) for each in subprocess.check_output(list(map(str, command))).split()]


def main(folder: Path, rounds: int) -> None:
    log, gold = workloads.log(folder, "usual", TOTAL), workloads.gold(folder, TOTAL, 1)
    if not (database := folder / "usual.duckdb").exists():
        with duckdb.connect(database) as connection:
            connection.execute("CREATE TABLE log AS FROM read_parquet(?, file_row_number=true)", [str(log)])
            connection.execute("CREATE TABLE shuffled AS FROM log ORDER BY hash(file_row_number)")
    by_position = "--columns", "position=file_row_number"
    with closing(Postgres()) as server:
        with duckdb.connect(database, read_only=True) as connection:
            server.load("log", connection.sql("FROM log").to_arrow_reader())
        server.execute("ALTER TABLE log ADD PRIMARY KEY (file_row_number)", "VACUUM ANALYZE log")
        sources = {
            "Parquet": [log],
            "DuckDB, no order": [f"{database}#log"],
            "DuckDB, by position": [f"{database}#log", *by_position],
            "DuckDB, by position, stored shuffled": [f"{database}#shuffled", *by_position],
            "PostgreSQL, no order": [f"{server.url}#log"],
            "PostgreSQL, by position": [f"{server.url}#log", *by_position],
        }
        # The sources take turns, so that a busy spell falls on all of them.
        runs = [
            [measure(*source, "--gold", gold, "--sampling", "entities") for source in sources.values()]
            for _ in range(rounds)
        ]
    medians = [[median(values) for values in zip(*own, strict=True)] for own in zip(*runs, strict=True)]
    for name, figures in zip(sources, medians, strict=True):
        shown = zip(figures, medians[0], ("s wall", "s processor", "GB"), strict=True)
        print(f"{name:38}", *(f"{own:6.2f} {unit} ({own / base:.2f})" for own, base, unit in shown))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 3)
