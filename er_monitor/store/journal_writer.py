"""Write a journal. Whatever changes its meaning is one transaction, so a crash at any moment leaves it whole."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from threading import RLock

from er_monitor.core.snapshot import Snapshot
from er_monitor.errors import StateError
from er_monitor.json_conversion import Json, to_json
from er_monitor.model import JOURNAL_FILE, Batch, Entry
from er_monitor.options import Settings
from er_monitor.store.checkpoints import CheckpointInfo, SavedEngine, fingerprint, to_parts
from er_monitor.store.database import (
    BUSY_SECONDS,
    WriteFailed,
    checksum,
    create,
    migrate,
    open_to_write,
    pragma,
    use_write_ahead_log,
    writing,
)
from er_monitor.store.entry_encoding import encode, joined
from er_monitor.store.journal_notes import Notes
from er_monitor.store.journal_reader import JournalReader
from er_monitor.store.post_receipts import RECEIPTS_KEPT, Receipt

# A slow stream makes many small entries, which would be slow to replay. So many are rewritten as one.
SMALL_ENTRY_EVENTS = 2000
SMALL_ENTRIES = 100

# Old entries and free pages go in steps of this size, so that a new batch never waits long.
ENTRIES_AT_ONCE = 100
PAGES_AT_ONCE = 2000

LOCKED_SECONDS = 10  # how long a write waits for another program's lock, before it fails and is tried again


def _yield_lock() -> None:
    time.sleep(0.001)  # locks are not fair, so a batch that waits needs a moment to get in


class StateInUse(StateError):
    """Another process is the writer of the state folder."""


class JournalWriter:
    """The one writer of a state folder. Nothing is written before `begin`, so a refused folder stays as it was.

    One thread may append while another works on the checkpoints.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / JOURNAL_FILE
        self.checkpoints: list[CheckpointInfo] = []  # oldest first
        self._db: sqlite3.Connection | None = None
        self._lock = RLock()
        self._small: list[Batch] = []
        self._count = self._position = 0
        self._stored_notes: Json = {}  # what `append` wrote last, so that it skips values that are the same objects
        self._inodes: dict[Path, int] = {}  # of the files that are open for writing
        with writing(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock_file = sqlite3.connect(folder / "lock", 0, check_same_thread=False)  # it dies with its process
            try:
                self._lock_file.execute("PRAGMA journal_mode = OFF")
                self._lock_file.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                self._lock_file.close()
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise StateInUse(f"{folder} is in use by another er-monitor") from None
            if not self._path.exists():
                create(self._path)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        assert self._db
        with self._lock, writing(self.folder), self._db:
            yield self._db

    def begin(self, settings: Settings, stored: JournalReader, position: int) -> None:
        """Migrate the journal and start to write, given what it holds and the position at its end."""
        with writing(self.folder):
            self._db = open_to_write(self._path, LOCKED_SECONDS)
            use_write_ahead_log(self._db, self.folder)
            migrate(self._db)
        self._count = stored.entry_count
        self._position = position
        self.checkpoints = [info for info in stored.checkpoints if info.base or info.settings == settings]
        with self._transaction() as db:
            db.execute("INSERT OR IGNORE INTO arrivals VALUES (?, ?, ?)", [self._count, position, time.time()])
            self._write_notes({"settings": asdict(settings), "checkpoints": to_json(self.checkpoints)})
        self._inodes = {
            path: path.stat().st_ino for path in (self._path, Path(f"{self._path}-wal"), self.folder / "lock")
        }
        self.delete_unused()

    def check_files(self) -> None:
        """Raise `WriteFailed` if the journal was deleted or replaced. SQLite would write on into files with no name."""
        for path, inode in self._inodes.items():
            with suppress(OSError):
                if path.stat().st_ino == inode:
                    continue
            raise WriteFailed(
                f"nothing can be stored, as {path} was deleted, moved or replaced. "
                "Move it back, or restart the monitor on a backup or a new folder"
            )

    def append(self, entry: Entry, notes: Notes, receipt: Receipt | None = None) -> None:
        """Store an entry, its notes and its receipt in one transaction, which is on disk when this returns."""
        events = len(entry.events) if isinstance(entry, Batch) else 0
        values = notes.to_stored()
        changed = {name: value for name, value in values.items() if value is not self._stored_notes.get(name, ...)}
        with self._lock:
            count, small = self._count, self._small
            position = self._position + events
            with self._transaction() as db:
                if not isinstance(entry, Batch) or events or entry.invalid_count or entry.skipped:
                    small = [*small, entry] if isinstance(entry, Batch) and events < SMALL_ENTRY_EVENTS else []
                    if len(small) == SMALL_ENTRIES:
                        count -= SMALL_ENTRIES - 1
                        entry, small = joined(small), []
                        db.execute("DELETE FROM entries WHERE number > ?", [count])
                        db.execute("DELETE FROM arrivals WHERE entry > ?", [count])
                    self._write_entry(count := count + 1, entry)
                    db.execute("INSERT INTO arrivals VALUES (?, ?, ?)", [count, position, time.time()])
                if receipt:
                    number = db.execute("INSERT INTO receipts VALUES (NULL, ?, ?, ?, ?)", receipt).lastrowid or 0
                    db.execute("DELETE FROM receipts WHERE number <= ?", [number - RECEIPTS_KEPT])
                self._write_notes(changed | {"entries": count, "position": position})
            self._count, self._small, self._position = count, small, position
            self._stored_notes = values

    def _write_entry(self, number: int, entry: Entry) -> None:
        assert self._db
        kind, body = encode(entry)
        row = [number, kind, body, checksum(f"{number} {kind}", body)]
        self._db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", row)

    def _write_notes(self, notes: Json) -> None:
        assert self._db
        for name, note in notes.items():
            text = json.dumps(note)
            self._db.execute("REPLACE INTO notes VALUES (?, ?, ?)", [name, text, checksum(name, text.encode())])

    def receipts(self) -> list[Receipt]:
        """Return the stored receipts, oldest first."""
        with self._transaction() as db:
            return [Receipt(*row[1:]) for row in db.execute("SELECT * FROM receipts ORDER BY number")]

    def seal(self) -> int:
        """Return the number of the last entry, and never merge it with later ones, so that a checkpoint may name it."""
        with self._lock:
            self._small = []
            return self._count

    def position_at(self, moment: float) -> int:
        """Return how many events had certainly arrived by a moment, in seconds since the epoch."""
        with self._transaction() as db:
            later = "SELECT coalesce((SELECT entry FROM arrivals WHERE time > ? ORDER BY entry LIMIT 1), 1e18)"
            query = f"SELECT position FROM arrivals WHERE entry < ({later}) ORDER BY entry DESC LIMIT 1"
            return (db.execute(query, [moment]).fetchone() or [0])[0]

    def write_checkpoint(self, saved: SavedEngine, entry: int, now: Snapshot) -> CheckpointInfo:
        """Write the parts of a checkpoint that covers the entries up to `entry`, and whose snapshot is `now`.

        It takes effect only once `set_checkpoints` or `rebase` is given the result.
        """
        with self._transaction() as db:
            number = db.execute("SELECT coalesce(max(checkpoint), 0) + 1 FROM parts").fetchone()[0]
        for part, (name, body) in enumerate(to_parts(saved)):
            row = [number, part, name, body, checksum(f"{number} {part} {name}", body)]
            with self._transaction() as db:
                db.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?)", row)
        rows = sum(map(len, saved.checkpoint.tables.values()))
        return CheckpointInfo(number, entry, now.position, now.time, now.settings, fingerprint(now), rows, part + 1)

    def set_checkpoints(self, checkpoints: list[CheckpointInfo]) -> None:
        """Make these the checkpoints of the journal."""
        with self._transaction():
            self._write_notes({"checkpoints": to_json(checkpoints)})
        self.checkpoints = checkpoints

    def rebase(self, info: CheckpointInfo, rest: Batch | None = None, notes: Notes | None = None) -> None:
        """Let the journal start from this checkpoint, and store any `notes` in the same transaction.

        If the checkpoint ends inside the next entry, `rest` is what is left of that.
        """
        checkpoints = [replace(info, base=True), *(other for other in self.checkpoints if other.entry > info.entry)]
        with self._lock:
            with self._transaction():
                if rest:
                    self._write_entry(info.entry + 1, rest)
                if notes:
                    self._write_notes(notes.to_stored() | {"position": info.position})
                self._write_notes({"checkpoints": to_json(checkpoints)})
            self.checkpoints = checkpoints
            self._position = max(self._position, info.position)

    def delete_unused(self) -> None:
        """Delete the entries before the base checkpoint, and the parts of checkpoints that are not listed."""
        folded = max((info.entry for info in self.checkpoints if info.base), default=-1)
        named = ",".join(str(info.number) for info in self.checkpoints)
        for table, unwanted, most in (
            ("entries", f"number <= {folded}", ENTRIES_AT_ONCE),
            ("arrivals", f"entry < {folded}", 100 * ENTRIES_AT_ONCE),
            ("parts", f"checkpoint NOT IN ({named})", 8),
        ):
            step = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE {unwanted} LIMIT {most})"
            while True:
                with self._transaction() as db:
                    if db.execute(step).rowcount < most:
                        break
                _yield_lock()

    def shrink(self) -> None:
        """Give free pages back to the file system. Where a reader is in the way, some stay until the next time."""
        with self._transaction() as db:
            if not pragma(db, "auto_vacuum"):  # as in a file that began in format 1
                db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM;")
            free = pragma(db, "freelist_count")
        for _ in range(0, free, PAGES_AT_ONCE):
            _yield_lock()
            with self._transaction() as db:
                db.executescript(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE})")
        self._truncate_wal()

    def scrub(self) -> None:
        """Rewrite the file from its live rows and empty the write-ahead log, so no byte of a dropped row is left."""
        with self._transaction() as db:
            db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM;")
        deadline = time.monotonic() + BUSY_SECONDS
        while not self._truncate_wal():
            if time.monotonic() > deadline:
                raise StateError(
                    f"an audit or a backup is reading {self.folder}, so its old pages cannot be erased yet; "
                    "ask again when that has ended"
                )
            time.sleep(0.2)

    def _truncate_wal(self) -> bool:
        with self._transaction() as db:
            db.execute("PRAGMA busy_timeout = 0")
            try:
                return not pragma(db, "wal_checkpoint(TRUNCATE)")
            finally:
                db.execute(f"PRAGMA busy_timeout = {LOCKED_SECONDS * 1000}")

    def size(self) -> int:
        """Return the size in bytes of the journal and its write-ahead log."""
        total = 0
        for path in self.folder.glob(f"{JOURNAL_FILE}*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def close(self) -> None:
        """Close the journal, and let another process be its writer."""
        with self._lock:
            if self._db:
                self._db.close()
            self._lock_file.close()
