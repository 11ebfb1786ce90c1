"""Follow a database table by a rising column, including the rows that commit late with a lower number.

The bookmark lists the ranges of positions that have not been read: everything past the highest position so far, and
the gaps below it. Each query asks for all of them. A row that lands anywhere else shows up in a periodic count.
"""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from threading import Timer

import numpy as np
import pyarrow as pa

from er_monitor.errors import InputError, NotFound, SourceUnavailable, UsageError, quoted
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow.batches import joined
from er_monitor.inputs.sources.follow.polling import Clock, PolledSource
from er_monitor.inputs.sources.interface import Bookmark
from er_monitor.inputs.sources.sql.address import DUCKDB, SQLITE, TableAddress
from er_monitor.inputs.sources.sql.databases import connect
from er_monitor.inputs.sources.sql.table import SqlTable
from er_monitor.model import Array, Batch
from er_monitor.notices import NoticeCode

PAGE_ROWS = 2**17
MAX_GAPS = 500  # each is a term of the query, and SQLite allows 1,000
RETRY_SECONDS = 2
SILENCE_SECONDS = 60
# A query that found nothing, and a count, are repeated after this time, or this many times as long as they took.
POLL_SECONDS, POLL_BACKOFF = 0.25, 4
COUNT_SECONDS, COUNT_BACKOFF = 5, 50

LOWEST, HIGHEST = -(2**63) + 1, 2**63 - 1
Range = list[int]  # its first and last position


def without_positions(ranges: list[Range], positions: Array) -> list[Range]:
    """Remove sorted int64 positions from the ranges that hold them, and keep only the last MAX_GAPS + 1 ranges.

    >>> without_positions([[3, 4], [7, 99]], np.array([3, 7, 7, 8, 11]))
    [[4, 4], [9, 10], [12, 99]]
    """
    remaining = []
    for first, last in ranges:
        inside = positions[np.searchsorted(positions, first) : np.searchsorted(positions, last, "right")]
        if not len(inside):
            remaining.append([first, last])
            continue
        gaps = np.flatnonzero(inside[1:] - 1 > inside[:-1])[-MAX_GAPS:]
        remaining.append([first, int(inside[0]) - 1])
        remaining += [[int(inside[at]) + 1, int(inside[at + 1]) - 1] for at in gaps]
        remaining.append([int(inside[-1]) + 1, last])
    return [each for each in remaining if each[0] <= each[1]][-MAX_GAPS - 1 :]


class TableFollower(PolledSource):
    """A table or view that grows. Timestamps as positions are counted in microseconds since the epoch."""

    name = "table"
    lag_unit = "rows"

    def __init__(
        self, address: TableAddress, context: ReadContext, accept_loss: bool, clock: Clock = time.monotonic
    ) -> None:
        """Raise UsageError or NotFound if the table cannot be followed. A server that is away is waited for."""
        super().__init__(str(address), context, accept_loss)
        self._address = address
        self._read_context = context
        self._clock = clock
        self._table: SqlTable | None = None
        self._unread = [[LOWEST, HIGHEST]]
        self._rows_read = 0  # how many rows the table should hold outside the unread ranges
        self._next_poll = self._next_count = 0.0
        self._idle_stamps: object = None  # those of a DuckDB file, when it was last counted and had no new row
        try:
            self._open()
        except SourceUnavailable as error:
            self._set_down(str(error))
        finally:
            self.close()

    def _open(self) -> SqlTable:
        if not self._table:
            database = connect(self._address)
            try:
                self._table = SqlTable(database, LOGS, self._read_context)
            except InputError:
                database.close()
                raise
            if not self._table.column("position"):
                raise UsageError(
                    f"{self._address}: a table is followed by a column that rises with each new row, such as a serial "
                    "id; name it with --columns position=NAME"
                )
        return self._table

    def close(self) -> None:
        if table := self._table:
            self._table = None
            table.database.close()

    def resume(self, bookmark: Bookmark) -> None:
        if not (bookmark := self._state.restore(bookmark)):
            return
        if bookmark["table"] != self._identity():
            raise UsageError(
                f"{self._address}: this state folder has followed {quoted(' by '.join(bookmark['table']))}, and its "
                "positions mean nothing for another table or column; start a new state folder"
            )
        self._unread, self._rows_read = bookmark["unread"], bookmark["rows"]

    def _identity(self) -> list[str]:
        return [self._address.table.lower(), self._read_context.columns.get("position", "").lower()]

    def _bookmark(self) -> Bookmark:
        return self._state.with_position({"table": self._identity(), "unread": self._unread, "rows": self._rows_read})

    def step(self) -> tuple[Batch, Bookmark] | None:
        if (started := self._clock()) < self._next_poll:
            return None
        # An open DuckDB file locks its writer out, so it is opened only once it has changed.
        stamps = self._address.file_stamps if self._address.kind == DUCKDB else None
        if stamps and stamps == self._idle_stamps:
            return None
        before = self._bookmark()
        # A query can wait for ever on a lock, or on a server that hangs. Meanwhile the source must not pass for up.
        silence = Timer(SILENCE_SECONDS, self._set_down, [f"{self._address}: no answer in {SILENCE_SECONDS} seconds"])
        silence.daemon = True
        silence.start()
        try:
            table = self._open()
            if stamps or started >= self._next_count:
                self._count(table)
                self._next_count = self._clock() + max(COUNT_SECONDS, COUNT_BACKOFF * (self._clock() - started))
            started = self._clock()
            batch = self._next_page(table)
        except (SourceUnavailable, NotFound) as error:
            self._set_down(str(error))
            self.close()
            self._next_poll = self._clock() + RETRY_SECONDS
            return None
        finally:
            silence.cancel()
        if not self._address.url:  # the file may be replaced
            self.close()
        self._set_down("")
        if batch is None:
            self.lag = 0
            self._idle_stamps = stamps
            self._next_poll = self._clock() + max(POLL_SECONDS, POLL_BACKOFF * (self._clock() - started))
        return None if (after := self._bookmark()) == before else (batch or Batch(), after)

    def _key(self, table: SqlTable) -> tuple[str, str]:
        """Return the SQL for the position, and the condition that it lies in an unread range."""
        column = table.column("position")
        assert column
        key = table.qualified(column)
        is_time = pa.types.is_timestamp(column.type)
        if not (is_time or pa.types.is_integer(column.type) or self._address.kind == SQLITE):
            key = f"CAST({key} AS BIGINT)"  # such as NUMERIC; `_positions` refuses values that are not whole

        def literal(position: int) -> str:
            if not is_time:
                return str(position)
            moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=position)
            return f"'{moment if column.type.tz else moment.replace(tzinfo=None)}'"

        terms = [
            " AND ".join(
                [f"{key} {sign} {literal(end)}" for sign, end in ((">=", first), ("<=", last)) if abs(end) < HIGHEST]
                or [f"{key} IS NOT NULL"]
            )
            for first, last in self._unread
        ]
        return key, " OR ".join(terms) or "1 = 0"

    def _positions(self, table: SqlTable, rows: pa.RecordBatch) -> Array:
        column = table.typed.column(rows, table.typed.layout.columns["position"])
        try:
            if pa.types.is_timestamp(column.type):
                column = column.cast(pa.timestamp("us", column.type.tz))
            elif self._address.kind == SQLITE and not pa.types.is_integer(column.type):
                raise pa.ArrowInvalid  # SQLite would compare such values as text
            return column.cast(pa.int64()).to_numpy()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            remedy = "; in SQLite, position=rowid follows any table" if self._address.kind == SQLITE else ""
            raise InputError(
                f"{self._address}: the position column must hold integers or timestamps to be followed{remedy}"
            ) from None

    def _next_page(self, table: SqlTable) -> Batch | None:
        """Read the lowest unread rows, and mark their positions as read. Rows of one position are never split."""
        key, unread = self._key(table)
        limit = PAGE_ROWS
        while True:
            pages = list(filter(len, table.select(table.typed.needed, f"WHERE {unread} ORDER BY {key} LIMIT {limit}")))
            if not pages:
                return None
            positions = np.concatenate([self._positions(table, rows) for rows in pages])
            whole = len(positions) if len(positions) < limit else int(np.searchsorted(positions, positions[-1]))
            if whole:
                break
            limit *= 4
        batches, start = [], 0
        for rows in pages:
            for chunk in table.typed.chunks([rows[: max(0, whole - start)]]):
                own = positions[start : start + len(chunk)]
                start += len(chunk)
                # A late row counts when it arrives, so the position is not passed on to be checked for order.
                columns = {role: values for role, values in chunk.columns.items() if role != "position"}
                origin = partial(self._origin, own)
                batches.append(to_batch(replace(chunk, columns=columns, origin=origin), self._read_context))
        self._unread = without_positions(self._unread, positions[:whole])
        self._rows_read += whole
        self.lag = max(0, (self.lag or 0) - whole)
        return joined(batches)

    def _origin(self, positions: Array, row: int) -> str:
        return f"{self._address}, position {positions[row]}"

    def _count(self, table: SqlTable) -> None:
        """Compare the number of rows at positions that were read with the number that were read."""
        key, unread = self._key(table)
        query = f"SELECT count(*), count({key}), count(CASE WHEN {unread} THEN 1 END) FROM {table.name} t"
        [(rows, positioned, self.lag)] = table.database.rows(query)
        surplus = positioned - self.lag - self._rows_read
        self._rows_read += surplus
        if surplus > 0:
            self._state.keep_notice(
                NoticeCode.ROWS_MISSED,
                f"{self._address}: rows have been missed, as they appeared with a position that was read already, or "
                "too far behind. Follow a column that is unique and rises, and start a new state folder",
            )
        elif surplus < 0:
            self._state.keep_notice(
                NoticeCode.ROWS_MISSED,
                f"{self._address}: rows that were read have been removed from the table. Their events still count, and "
                "rows that committed late may have been missed. To retract a decision, append a row that rejects it",
            )
        self._stalled.set(f"{self._address}: rows with no position are not read" if rows > positioned else "")
