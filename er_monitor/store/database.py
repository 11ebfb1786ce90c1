"""The SQLite database of a journal: its tables in each format, how it is opened, and its errors."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa

from er_monitor.errors import StateError

APPLICATION_ID = 0x45524D4E  # "ERMN"
BUSY_SECONDS = 60

# What each format adds to the one before. A step is one transaction, so a crash leaves the old format or the new.
_STEPS = (
    f"""
    CREATE TABLE entries (
        number INTEGER PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER NOT NULL);
    PRAGMA application_id = {APPLICATION_ID};
    """,
    """
    CREATE TABLE arrivals (entry INTEGER PRIMARY KEY, position INTEGER NOT NULL, time REAL NOT NULL);
    CREATE TABLE parts (
        checkpoint INTEGER, number INTEGER, name TEXT NOT NULL, body BLOB NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (checkpoint, number));
    CREATE TABLE requests (number INTEGER PRIMARY KEY AUTOINCREMENT, json TEXT NOT NULL, answer TEXT);
    CREATE TABLE receipts (
        number INTEGER PRIMARY KEY, key BLOB NOT NULL, body INTEGER NOT NULL, events INTEGER NOT NULL,
        position INTEGER NOT NULL);
    """,
    "",  # format 3 has new kinds of entries, and new fields in entries and checkpoints, which format 2 would misread
)
FORMAT = len(_STEPS)

# The errors of SQLite that may pass with no change to the database.
_TRANSIENT = tuple(f"SQLITE_{name}" for name in ("FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "PROTOCOL"))


class WriteFailed(StateError):
    """A write found no room, no permission or a lock. It changed nothing, and may succeed later."""


def checksum(place: object, body: bytes) -> int:
    """Return the CRC-32 of a row's body and its place, so that a row which has moved is noticed too."""
    return zlib.crc32(body, zlib.crc32(str(place).encode()))


def pragma(db: sqlite3.Connection, name: str) -> int:
    """Return the value of an SQLite pragma."""
    return db.execute(f"PRAGMA {name}").fetchone()[0]


def migrate(db: sqlite3.Connection) -> None:
    """Bring a journal, or an empty database, to the present format."""
    for version in range(pragma(db, "user_version"), FORMAT):
        db.executescript(f"BEGIN; {_STEPS[version]} PRAGMA user_version = {version + 1}; COMMIT;")


def create(path: Path) -> None:
    """Make an empty journal, which appears whole or not at all."""
    (draft := path.with_suffix(".new")).unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as db:
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        migrate(db)
        db.execute("PRAGMA journal_mode = WAL")
    draft.rename(path)


def open_to_write(path: Path, timeout: float = BUSY_SECONDS) -> sqlite3.Connection:
    """Open a connection whose commits are on disk when they return. It waits `timeout` seconds for a lock."""
    db = sqlite3.connect(path, timeout=timeout, check_same_thread=False)
    db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 16777216;")
    return db


def use_write_ahead_log(db: sqlite3.Connection, folder: Path) -> None:
    """Switch to WAL mode, which a backup lacks. In any other mode a reader would hold up the writer."""
    if db.execute("PRAGMA journal_mode = WAL").fetchone()[0] != "wal":
        raise StateError(
            f"{folder} cannot be a state folder, as SQLite's WAL mode does not work there; use a local disk"
        )


def open_to_read(path: Path) -> sqlite3.Connection:
    """Open a read transaction, which goes on seeing the journal as it is now. A newer format raises `StateError`."""
    # Readers share an index of the write-ahead log with the writer. Where it is absent and cannot be made, there is no
    # writer: then the index is kept in memory or, if there is no log either, the file is read as it stands.
    alone = not os.access(path.parent, os.W_OK, effective_ids=True) and not Path(f"{path}-shm").exists()
    parameter = ""
    if alone:
        parameter = "&vfs=unix-none" if Path(f"{path}-wal").exists() else "&immutable=1"
    db = sqlite3.connect(
        f"{path.resolve().as_uri()}?mode=ro{parameter}", BUSY_SECONDS, uri=True, check_same_thread=False
    )
    try:
        db.executescript(f"PRAGMA locking_mode = {'EXCLUSIVE' if alone else 'NORMAL'}; BEGIN;")
        if pragma(db, "application_id") != APPLICATION_ID:
            raise sqlite3.DatabaseError("it is not a journal of er-monitor")
        if (version := pragma(db, "user_version")) > FORMAT:
            raise StateError(f"{path} has format {version}, but this version reads up to {FORMAT}; upgrade er-monitor")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read into an error that says what to do."""
    try:
        yield
    except (sqlite3.Error, pa.ArrowException, TypeError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CANTOPEN", "SQLITE_IOERR", "SQLITE_FULL")):
            raise StateError(f"cannot read {path} ({error}); check its permissions, and the room on its disk") from None
        raise StateError(f"{path} is damaged ({error}), and was left untouched; restore a backup") from None


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Turn a failure to write into `WriteFailed` or, if trying again cannot help, into `StateError`."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        problem = f"cannot write the journal in {folder} ({error})"
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_BUSY"):
            raise WriteFailed(f"{problem}, as another program has it locked. Nothing is lost") from None
        if isinstance(error, OSError) or name.startswith(_TRANSIENT):
            raise WriteFailed(f"{problem}. Is the disk full? Is the folder read-only? Nothing is lost") from None
        raise StateError(f"{problem}; if it is damaged, restore a backup") from None
