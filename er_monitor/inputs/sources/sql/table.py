"""Read a table or view of a database as chunks, in the order of its position or time column."""

import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

import pyarrow as pa

from er_monitor.errors import NotFound, SourceUnavailable, UsageError, printable, quoted
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.formats.typed_tables import TypedTable
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.sql.address import POSTGRESQL, SQLITE, TableAddress
from er_monitor.inputs.sources.sql.databases import Database, connect, identifier
from er_monitor.inputs.unused_columns import SAMPLE_ROWS

TABLES_LISTED = 50
SLOW_SECONDS = 2


def find_table(database: Database) -> str:
    """Return the quoted name of the address's table, as the database's own catalogue spells it.

    Raises:
        UsageError: The address names no table. The message lists the tables.
        NotFound: There is no such table. The message lists the tables.
    """
    address, tables = database.address, sorted(database.rows(database.tables_query))
    spellings = {f"{schema}.{name}": identifier(schema, name) for schema, name, _ in tables}
    spellings |= {name: identifier(schema, name) for schema, name, visible in tables if visible}
    loose = {table for name, table in spellings.items() if name.lower() == address.table.replace('"', "").lower()}
    if found := spellings.get(address.table) or (loose.pop() if len(loose) == 1 else None):
        return found
    names = [printable(name if visible else f"{schema}.{name}") for schema, name, visible in tables]
    listed = ", ".join(names[:TABLES_LISTED]) + (", ..." if len(names) > TABLES_LISTED else "") or "none"
    if address.table:
        raise NotFound(f"{address.database} has no table or view {quoted(address.table)}. It has: {listed}")
    raise UsageError(f"{address} is a database; name a table, as in {address}#TABLE. It has: {listed}")


class SqlTable:
    """A table or view with its layout, on an open connection.

    Attributes:
        name: Its quoted name.
        typed: Its layout, and the conversion of its batches to chunks.
    """

    def __init__(self, database: Database, catalogue: Catalogue, context: ReadContext) -> None:
        self.database = database
        self.name = find_table(database)
        schema = database.schema(self.name)
        wants_rowid = context.columns.get("position", "").lower() == "rowid" and database.address.kind == SQLITE
        if wants_rowid and "rowid" not in map(str.lower, schema.names):
            schema = schema.append(pa.field("rowid", pa.int64()))
        self._schema = schema
        self.typed = TypedTable(str(database.address), schema, catalogue, context, self._sample)

    def column(self, role: str) -> pa.Field | None:
        """Return the column that has a role. A field of a struct does not count."""
        if role not in self.typed.layout.columns:
            return None
        index, *within = self.typed.routes[self.typed.layout.columns[role]]
        return None if within else self._schema.field(index)

    def qualified(self, column: pa.Field) -> str:
        """Name a column with its table's alias. SQLite would read a lone name that it does not know as a string."""
        return f"t.{identifier(column.name)}"

    def select(self, columns: Iterable[int], clauses: str = "") -> Generator[pa.RecordBatch, None, None]:
        """Read the columns at these indexes."""
        selected = ", ".join(f"t.{self.database.selected(self._schema.field(index))}" for index in columns)
        return self.database.batches(f"SELECT {selected} FROM {self.name} t {clauses}")

    def _sample(self, columns: list[int]) -> Iterator[pa.RecordBatch]:
        with suppress(SourceUnavailable):  # a view's unused column may fail where the others do not
            yield from list(self.select(columns, f"LIMIT {SAMPLE_ROWS}"))

    def order_by(self) -> str:
        """Return the clause that sorts by position, or else by time; "" if there is neither or no need."""
        if not (column := self.column("position") or self.column("time")):
            return ""
        key = self.qualified(column)
        if self.database.is_stored_in_order(self.name, identifier(column.name)):
            return ""
        if self.database.address.kind == SQLITE:
            return f"ORDER BY {self._sqlite_order(key)}"
        if column.type == pa.string():
            return f"ORDER BY {self._text_order(key)}, {key}"
        return f"ORDER BY {key}"

    def _sqlite_order(self, key: str) -> str:
        """Sort text as the number or ISO 8601 time that it spells. A column of numbers keeps the use of its index."""
        if not self.database.rows(f"SELECT 1 FROM {self.name} t WHERE {key} >= '' LIMIT 1"):  # text follows numbers
            return key
        return f"CASE WHEN {key} GLOB '????-*' THEN julianday({key}) ELSE CAST({key} AS NUMERIC) END, {key}"

    def _text_order(self, key: str) -> str:
        """Sort text as the number or ISO 8601 time that it spells."""
        if self.database.address.kind != POSTGRESQL:
            return f"TRY_CAST({key} AS DOUBLE), TRY_CAST({key} AS TIMESTAMPTZ)"
        number = "'^-?[0-9]+([.][0-9]+)?$'"
        moment = "'^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.]+(Z|[-+][0-9:]+)?)?$'"
        return (
            f"CASE WHEN {key}::text ~ {number} THEN {key}::text::numeric END, "
            f"CASE WHEN {key}::text ~ {moment} THEN {key}::text::timestamptz END"
        )


def read_table(address: TableAddress, catalogue: Catalogue, context: ReadContext) -> Iterator[Chunk]:
    """Read the needed columns of a whole table in one query, and so from one snapshot. Only a log is sorted."""
    with closing(connect(address)) as database:
        table = SqlTable(database, catalogue, context)
        with closing(table.select(table.typed.needed, table.order_by() if catalogue is LOGS else "")) as batches:
            yield from table.typed.chunks(batches)


class _Checksum(NamedTuple):
    value: int
    file_stamps: list[tuple[int, int]]
    valid_until: float  # on the monotonic clock, whatever happens to the table


_checksums: dict[TableAddress, _Checksum] = {}


def table_stamps(address: TableAddress) -> list[tuple[float, int]]:
    """Return a checksum of a table's rows, in the form of `file_stamps`.

    The times of a database's file would not do, as they change with every other table. A checksum is reused while the
    file is unchanged or locked, and a slow one for 20 times as long as it took.
    """
    last, stamps, started = _checksums.get(address), address.file_stamps, time.monotonic()
    if not last or (started >= last.valid_until and (address.url or stamps != last.file_stamps)):
        try:
            with closing(connect(address)) as database:
                value = database.checksum(find_table(database))
        except SourceUnavailable:
            if address.url or not last:
                raise
        else:
            seconds = time.monotonic() - started
            _checksums[address] = _Checksum(value, stamps, started + 20 * seconds if seconds > SLOW_SECONDS else 0)
    return [(0.0, _checksums[address].value)]
