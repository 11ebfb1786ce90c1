"""Recognise the address of a database table, and keep its credentials apart from the name that is shown."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

POSTGRESQL, DUCKDB, SQLITE = "postgresql", "duckdb", "sqlite"

_SUFFIXES = {".sqlite": SQLITE, ".sqlite3": SQLITE, ".duckdb": DUCKDB, ".ddb": DUCKDB}
# Other databases are recognised only so that their refusal shows no password.
_URL = re.compile(
    r"(?:jdbc:)?(postgres(?:ql)?|mysql|mariadb|mssql|sqlserver|oracle|snowflake|redshift|clickhouse|bigquery|mongodb)"
    r"(?:\+\w+)?://(.*)",
    re.I | re.S,
)
_WITHOUT_LOGIN = re.compile(r"[^@/?#:]*(:\d+)?(/[^@?#]*)?([?#].*)?", re.S)
# libpq would otherwise wait for ever on a server that has gone silent.
_TIMEOUTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}


@dataclass(frozen=True)
class TableAddress:
    """Where a table or view is. `str` of it holds no credentials.

    Attributes:
        kind: The database system, such as `postgresql`.
        database: The file's path, or the server's URL without login and parameters.
        table: The name after `#`, perhaps with a schema; "" if none was given.
        url: What the client connects to, with any password.
        secrets: The spellings of that password.
    """

    kind: str
    database: str
    table: str
    url: str = field(default="", repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return f"{self.database}#{self.table}" if self.table else self.database

    @property
    def file_stamps(self) -> list[tuple[int, int]]:
        """The modification time and size of the database's file and of its write-ahead log. A server has none."""
        stamps = []
        for suffix in () if self.url else ("", "-wal", ".wal"):
            with suppress(OSError):
                status = Path(self.database + suffix).stat()
                stamps.append((status.st_mtime_ns, status.st_size))
        return stamps

    def redacted(self, error: object) -> str:
        """Return the first line of a client's message, without the password."""
        text = str(error)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return re.sub(r"^[A-Z_]+: (\[libpq\] )?", "", text.strip().partition("\n")[0])


def table_address(source: object) -> TableAddress | None:
    """Parse `FILE#TABLE` or `postgresql://HOST/DB#TABLE`, with or without the table. Any other source gives None."""
    if not isinstance(source, str | os.PathLike):
        return None
    if url := _URL.fullmatch(text := os.fspath(source)):
        return _server_address(url[1].lower(), url[2])
    # A folder or a table may have a # in its name too, so each one is tried.
    for cut in (len(text), *(mark.start() for mark in re.finditer("#", text))):
        if os.path.isfile(text[:cut]):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
            kind = _kind_of_file(Path(text[:cut]))
            return TableAddress(kind, text[:cut], text[cut + 1 :]) if kind else None
    path, _, table = text.rpartition("#")
    kind = None if "://" in path else (_SUFFIXES | {".db": SQLITE}).get(Path(path).suffix.lower())
    return TableAddress(kind, path, table) if kind else None


def _kind_of_file(path: Path) -> str | None:
    # Closing a file drops this process's locks on it, so it is not opened where its name suffices.
    if kind := _SUFFIXES.get(path.suffix.lower()):
        return kind
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError:
        return None
    if start == b"SQLite format 3\0":
        return SQLITE
    return DUCKDB if start[8:12] == b"DUCK" and b"\0" in start[12:] else None


def _server_address(scheme: str, rest: str) -> TableAddress:
    """Split a URL by hand, as people paste passwords that hold `#`, `/` or `@` without escaping them."""
    kind = POSTGRESQL if scheme.startswith("postgres") else scheme
    login, _, rest = ("", "", rest) if _WITHOUT_LOGIN.fullmatch(rest) else rest.rpartition("@")
    rest, _, table = rest.rpartition("#") if "#" in rest else (rest, "", "")
    place, _, query = rest.partition("?")
    table, _, late_query = table.partition("?")
    pairs = [pair.partition("=") for pair in f"{query}&{late_query}".split("&") if pair]
    parameters = _TIMEOUTS | {name: unquote(value) for name, _, value in pairs}
    user, _, password = map(unquote, login.partition(":"))
    parameters |= {name: value for name, value in (("user", user), ("password", password)) if value}
    secrets = [value for name, value in parameters.items() if "password" in name.lower() and value]
    url = f"{kind}://{place}?" + "&".join(f"{name}={quote(value, safe='')}" for name, value in parameters.items())
    spellings = (*secrets, *(quote(secret, safe="") for secret in secrets))
    return TableAddress(kind, f"{kind}://{place.partition(';')[0]}", unquote(table), url, spellings)
