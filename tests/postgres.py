"""A real PostgreSQL server on the loopback interface, for tests and benchmarks."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from adbc_driver_postgresql import dbapi

from tests.helpers import free_port, require

PASSWORD = "pa55/w@rd#"


class Postgres:
    """The superuser `postgres` needs no password. The user `reader` needs PASSWORD."""

    def __init__(self):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        self._programs = Path(require(found, "PostgreSQL's initdb")).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="er-monitor-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._run("initdb", "--no-sync", "--username", "postgres", "--encoding", "UTF8", "--no-locale", "-A", "trust")
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self._folder / "data" / "pg_hba.conf").write_text(rules)
        self.start()
        self.execute(f"CREATE USER reader PASSWORD '{PASSWORD}'")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        settings = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "-o", settings, "-l", self._folder / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode", "fast")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def connect(self, autocommit=False):
        return dbapi.connect(self.url, autocommit=autocommit)

    def execute(self, *statements):
        with self.connect(autocommit=True) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def load(self, name, table):
        with self.connect(autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(name, table, mode="replace")
