"""The SQLite file of a journal: its tables in each format, and how it is opened. docs/state.md describes it."""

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
)
FORMAT = len(_STEPS)


def checksum(label: object, body: bytes) -> int:
    """Covers a row's place too, so that a row which has moved is noticed."""
    return zlib.crc32(body, zlib.crc32(str(label).encode()))


def pragma(db: sqlite3.Connection, name: str) -> int:
    """The value of a setting of SQLite."""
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


def open_to_write(path: Path) -> sqlite3.Connection:
    """A connection whose commits are on disk when they return."""
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, check_same_thread=False)
    db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 16777216;")
    return db


def open_to_read(path: Path) -> sqlite3.Connection:
    """A connection that goes on seeing the journal as it is now. A newer format is refused."""
    # Readers share an index of the write-ahead log with the writer. Where it is absent and cannot be made, there is no
    # writer: then the index is kept in memory or, if there is no log either, the file is read as it stands.
    alone = not os.access(path.parent, os.W_OK, effective_ids=True) and not Path(f"{path}-shm").exists()
    way = "" if not alone else "&vfs=unix-none" if Path(f"{path}-wal").exists() else "&immutable=1"
    db = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro{way}", BUSY_SECONDS, uri=True, check_same_thread=False)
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
    """Turn a failure to write into an error that says what to do."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StateError(
            f"cannot write the journal in {folder} ({error}). Is the disk full? Is the folder read-only? "
            "Nothing is lost"
        ) from None
