"""Read-only connections to PostgreSQL, DuckDB and SQLite, which answer queries in Arrow batches."""

import re
import sqlite3
import zlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from er_monitor.errors import InputError, NotFound, SourceUnavailable, UsageError
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.sources.sql.address import DUCKDB, POSTGRESQL, SQLITE, TableAddress

# DuckDB gets this much memory for each column of a query, and at least for four. It spills a larger sort to disk.
DUCKDB_MB_PER_COLUMN = 64
DUCKDB_THREADS = "2"


def identifier(*names: str) -> str:
    """Quote a name, or a schema and a name, for SQL.

    >>> print(identifier("er", 'a "b"; --'))
    "er"."a ""b""; --"
    """
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


class Database(ABC):
    """One read-only connection. Every failure of its client is raised as `SourceUnavailable`, without credentials."""

    tables_query: str  # gives each table's schema and name, and whether its name alone finds it
    client_errors: tuple[type[Exception], ...] = ()
    connection: Any

    def __init__(self, address: TableAddress) -> None:
        self.address = address
        if not address.url and not Path(address.database).is_file():
            raise NotFound(f"{address.database}: no such file")
        try:
            with self._translating_errors():
                self._connect()
        except ImportError:
            raise UsageError(f"{address} is a database, which needs: pip install 'er-monitor[sql]'") from None

    @abstractmethod
    def _connect(self) -> None:
        """Set `connection` and `client_errors`."""

    @abstractmethod
    def _execute(self, query: str) -> Iterator[pa.RecordBatch]:
        """Run a query, and yield its rows as they come."""

    @abstractmethod
    def _schema(self, table: str) -> pa.Schema:
        """Describe the columns of a quoted table."""

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, pa.ArrowException, *self.client_errors) as error:
            raise SourceUnavailable(f"{self.address}: cannot be read: {self.address.redacted(error)}") from None

    def batches(self, query: str) -> Generator[pa.RecordBatch, None, None]:
        """Yield the rows of a query. Only one query may be open at a time."""
        with self._translating_errors():
            yield from self._execute(query)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Return the whole result of a small query."""
        columns = ([column.to_pylist() for column in batch.columns] for batch in self.batches(query))
        return [row for each in columns for row in zip(*each, strict=True)]

    def schema(self, table: str) -> pa.Schema:
        """Describe the columns of a quoted table that the user may read."""
        with self._translating_errors():
            return self._schema(table)

    def checksum(self, table: str) -> int:
        """Return a number that changes when the rows of a quoted table do."""
        crc = 0
        for batch in self.batches(f"SELECT * FROM {table}"):
            crc = zlib.crc32(batch.serialize(), crc)
        return crc

    def selected(self, column: pa.Field) -> str:
        """Return the SQL expression that reads a column."""
        return identifier(column.name)

    def is_stored_in_order(self, table: str, key: str) -> bool:
        """Whether a plain scan is sure to give the rows in the order of `key`, so that no sort is needed."""
        return False

    def close(self) -> None:
        """Close the connection."""
        self.connection.close()


class PostgreSQL(Database):
    """A connection through ADBC. libpq finds the password in PGPASSWORD, ~/.pgpass or a service file."""

    tables_query = """
        SELECT nspname::text, relname::text, pg_table_is_visible(c.oid)
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND nspname !~ '^(pg_|information_schema$)'"""
    # The driver gives other types, such as NUMERIC and enums, as opaque bytes. The server converts those to text.
    _TYPES = (
        dict.fromkeys(("int2", "int4", "int8"), pa.int64())
        | dict.fromkeys(("float4", "float8"), pa.float64())
        | {"bool": pa.bool_(), "bytea": pa.binary(), "timestamp": pa.timestamp("us")}
        | {"timestamptz": pa.timestamp("us", "UTC")}
    )

    def _connect(self) -> None:
        from adbc_driver_postgresql import dbapi

        self.client_errors = (dbapi.Error,)
        self.connection = dbapi.connect(self.address.url, autocommit=True)
        # Without the last two, two scans of one table could give its rows in different orders.
        settings = "default_transaction_read_only=on", "synchronize_seqscans=off", "max_parallel_workers_per_gather=0"
        with self.connection.cursor() as cursor:
            for setting in (*settings, "client_encoding=UTF8"):
                cursor.execute(f"SET {setting}")

    def _execute(self, query: str) -> Iterator[pa.RecordBatch]:
        with self.connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(2 * 2**20)})
            cursor.execute(query)
            yield from cursor.fetch_record_batch()

    def _schema(self, table: str) -> pa.Schema:
        with self.connection.cursor() as cursor:
            cursor.execute(
                """SELECT attname::text, coalesce(base.typname, t.typname)::text, t.typcategory = 'A'
                FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
                LEFT JOIN pg_catalog.pg_type base ON base.oid = t.typbasetype
                WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
                AND has_column_privilege(attrelid, attnum, 'SELECT') ORDER BY attnum""",
                (table,),
            )
            columns = cursor.fetchall()
        if not columns:
            raise SourceUnavailable(f"{self.address}: cannot be read: permission denied; grant SELECT on it")
        return pa.schema(
            (name, pa.list_(pa.string()) if is_array else self._TYPES.get(kind, pa.string()))
            for name, kind, is_array in columns
        )

    def checksum(self, table: str) -> int:
        row = ", ".join(map(identifier, self.schema(table).names))
        return int(
            self.rows(f"SELECT coalesce(sum(hashtextextended(ROW({row})::text, 0)), 0)::text FROM {table}")[0][0]
        )

    def selected(self, column: pa.Field) -> str:
        cast = "::text[]" if pa.types.is_list(column.type) else "::text" if column.type == pa.string() else ""
        return identifier(column.name) + cast


class DuckDB(Database):
    """A DuckDB file. It cannot be opened while another process has it open for writing."""

    tables_query = """
        SELECT table_schema, table_name, table_schema = 'main' FROM information_schema.tables
        WHERE table_catalog = current_database()"""

    def _connect(self) -> None:
        import duckdb

        self.client_errors = (duckdb.Error,)
        self._spill = TemporaryDirectory(prefix="er-monitor-")
        settings = {"threads": DUCKDB_THREADS, "temp_directory": self._spill.name}
        # The file is attached to a new database, as two connections to one file would have to share their settings.
        self.connection = duckdb.connect(config={**settings, "autoinstall_known_extensions": False})
        path = Path(self.address.database).absolute()
        name = identifier(path.stem if path.stem not in ("memory", "main", "temp", "system") else "attached")
        literal = "'" + str(path).replace("'", "''") + "'"
        try:
            self.connection.execute(
                f"SET enable_progress_bar=false; ATTACH {literal} AS {name} (READ_ONLY); USE {name}"
            )
        except duckdb.Error as error:
            self.close()
            if not re.search("set lock|already attached", str(error)):
                raise
            raise SourceUnavailable(
                f"{self.address}: cannot be read while it is open for writing. Close that connection; "
                "or, in Python, pass its table, as in connection.table(NAME)"
            ) from None

    def _execute(self, query: str) -> Iterator[pa.RecordBatch]:
        import duckdb

        relation = self.connection.sql(query)
        self.connection.execute(f"SET memory_limit='{DUCKDB_MB_PER_COLUMN * max(4, len(relation.columns))}MB'")
        started = False
        try:
            for batch in relation.to_arrow_reader(ROWS):
                started = True
                yield batch
        except (OSError, duckdb.Error) as error:
            if started or "Out of Memory" not in str(error):
                raise
            self.connection.execute("SET memory_limit='80%'")  # DuckDB's default; a view may need it
            yield from relation.to_arrow_reader(ROWS)

    def _schema(self, table: str) -> pa.Schema:
        return self.connection.sql(f"SELECT * FROM {table} LIMIT 0").to_arrow_table().schema

    def checksum(self, table: str) -> int:
        return int(self.rows(f"SELECT coalesce(sum(hash(whole_row)), 0) FROM {table} whole_row")[0][0])

    def is_stored_in_order(self, table: str, key: str) -> bool:
        # A scan of a table keeps the order of insertion. A view promises nothing.
        if table in {identifier(*row) for row in self.rows("SELECT schema_name, view_name FROM duckdb_views()")}:
            return False
        last = None
        for batch in self.batches(f"SELECT {key} FROM {table}"):
            if batch[0].null_count or not pa.types.is_primitive(batch[0].type):
                return False
            keys = batch[0].to_numpy(zero_copy_only=False)
            if len(keys) and ((last is not None and keys[0] < last) or not (keys[1:] >= keys[:-1]).all()):
                return False
            last = keys[-1] if len(keys) else last
        return True

    def close(self) -> None:
        super().close()
        self._spill.cleanup()


class SQLite(Database):
    """A SQLite file. Its columns have no fixed types, so each batch gets those of its values."""

    tables_query = r"""
        SELECT 'main', name, 1 FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"""
    client_errors = (sqlite3.Error,)

    def _connect(self) -> None:
        uri = f"{Path(self.address.database).absolute().as_uri()}?mode=ro"
        self.connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
        # The client's own error would quote the value. This way validation names the row.
        self.connection.text_factory = bytes

    def _execute(self, query: str) -> Iterator[pa.RecordBatch]:
        cursor = self.connection.execute(query)
        while rows := cursor.fetchmany(ROWS):
            columns = [_sqlite_column(values) for values in zip(*rows, strict=True)]
            yield pa.record_batch(columns, names=[column[0] for column in cursor.description])

    def _schema(self, table: str) -> pa.Schema:
        with closing(self.connection.execute(f"SELECT * FROM {table} LIMIT 0")) as cursor:
            return pa.schema((column[0], pa.null()) for column in cursor.description)


def _sqlite_column(values: Sequence[Any]) -> pa.Array:
    """Convert values of one type to that type, and mixed ones to text."""
    if len(set(map(type, values)) - {type(None)}) > 1:
        values = [each if each is None or isinstance(each, bytes) else str(each).encode() for each in values]
    column = pa.array(values)
    try:
        return column.cast(pa.string()) if pa.types.is_binary(column.type) else column
    except pa.ArrowInvalid:
        return column


_CLIENTS: dict[str, type[Database]] = {POSTGRESQL: PostgreSQL, DUCKDB: DuckDB, SQLITE: SQLite}


def connect(address: TableAddress) -> Database:
    """Open a read-only connection.

    Raises:
        UsageError: The database system is not supported, or its client is not installed.
        NotFound: There is no such file.
        SourceUnavailable: The server is away or refuses, or the file is locked or damaged.
    """
    if address.kind not in _CLIENTS:
        raise UsageError(
            f"{address}: only PostgreSQL, DuckDB and SQLite can be read directly. "
            "In Python, pass the Arrow stream that this database's client gives; or export Parquet"
        )
    return _CLIENTS[address.kind](address)
