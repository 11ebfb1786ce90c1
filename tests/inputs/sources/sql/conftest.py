import sqlite3
from contextlib import closing

import duckdb
import pytest

from tests.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


class FileDatabase:
    def __init__(self, path):
        self.url = str(path)
        self._connect = duckdb.connect if path.suffix == ".duckdb" else sqlite3.connect

    def execute(self, *statements):
        with closing(self._connect(self.url)) as connection:
            for statement in statements:
                connection.execute(statement)
            connection.commit()


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.servers)])
def database(request, tmp_path):
    """An empty database of each kind, with its `url` and a way to `execute` statements."""
    if request.param != "postgres":
        return FileDatabase(tmp_path / f"warehouse.{request.param}")
    server = request.getfixturevalue("postgres")
    server.execute(
        "DROP SCHEMA IF EXISTS public, er CASCADE", "CREATE SCHEMA public", "GRANT USAGE ON SCHEMA public TO reader"
    )
    return server
