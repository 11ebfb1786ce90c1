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
from er_monitor.json_form import Json, to_json
from er_monitor.model import JOURNAL_FILE, Batch, Entry
from er_monitor.options import Settings
from er_monitor.store.checkpoints import Label, Saved, fingerprint, to_parts
from er_monitor.store.database import BUSY_SECONDS, checksum, create, migrate, open_to_write, pragma, writing
from er_monitor.store.entries import encode, joined
from er_monitor.store.receipts import RECEIPTS_KEPT, Receipt

# A slow stream makes many small entries, which would be slow to replay. So many are rewritten as one.
SMALL_ENTRY_EVENTS = 2000
SMALL_ENTRIES = 100

# Old entries and free pages go in steps of this size, so that a new batch never waits long.
ENTRIES_AT_ONCE = 100
PAGES_AT_ONCE = 2000


def _give_way() -> None:
    time.sleep(0.001)  # locks are not fair, so a batch that waits needs a moment to get in


class StateInUse(StateError):
    """Another process is the writer of the state folder."""


class Journal:
    """The one writer of a state folder. Nothing is written before `begin`, so a refused folder stays as it was.

    One thread may append while another works on the checkpoints.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / JOURNAL_FILE
        self.labels: list[Label] = []  # oldest first
        self._db: sqlite3.Connection | None = None
        self._turn = RLock()
        self._small: list[Batch] = []
        self._count = self._position = 0
        with writing(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = sqlite3.connect(folder / "lock", 0, check_same_thread=False)  # it dies with its process
            try:
                self._lock.execute("PRAGMA journal_mode = OFF")
                self._lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                self._lock.close()
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise StateInUse(f"{folder} is in use by another er-monitor") from None
            if not self._path.exists():
                create(self._path)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        assert self._db
        with self._turn, writing(self.folder), self._db:
            yield self._db

    def begin(self, settings: Settings, notes: Json, position: int = 0) -> None:
        """Start to write, given the journal's notes and the position at its end."""
        with writing(self.folder):
            self._db = open_to_write(self._path)
            migrate(self._db)
        self._count, self._position = notes.get("entries", 0), position
        labels = map(Label.from_json, notes.get("checkpoints", []))
        self.labels = [label for label in labels if label.base or label.settings == settings]
        with self._transaction() as db:
            db.execute("INSERT OR IGNORE INTO arrivals VALUES (?, ?, ?)", [self._count, position, time.time()])
            self._note(notes | {"settings": asdict(settings), "checkpoints": to_json(self.labels)})
        self.sweep()

    def append(self, entry: Entry, notes: Json, receipt: Receipt | None = None) -> None:
        """Store an entry, its notes and its receipt in one transaction, which is on disk when this returns."""
        events = len(entry.events) if isinstance(entry, Batch) else 0
        with self._turn:
            count, small, position = self._count, self._small, self._position + events
            with self._transaction() as db:
                if not isinstance(entry, Batch) or events or entry.invalid_count or entry.skipped:
                    small = [*small, entry] if isinstance(entry, Batch) and events < SMALL_ENTRY_EVENTS else []
                    if len(small) == SMALL_ENTRIES:
                        count, entry, small = count - (SMALL_ENTRIES - 1), joined(small), []
                        db.execute("DELETE FROM entries WHERE number > ?", [count])
                        db.execute("DELETE FROM arrivals WHERE entry > ?", [count])
                    self._put(count := count + 1, entry)
                    db.execute("INSERT INTO arrivals VALUES (?, ?, ?)", [count, position, time.time()])
                if receipt:
                    number = db.execute("INSERT INTO receipts VALUES (NULL, ?, ?, ?, ?)", receipt).lastrowid or 0
                    db.execute("DELETE FROM receipts WHERE number <= ?", [number - RECEIPTS_KEPT])
                self._note(notes | {"entries": count, "position": position})
            self._count, self._small, self._position = count, small, position

    def _put(self, number: int, entry: Entry) -> None:
        assert self._db
        kind, body = encode(entry)
        row = [number, kind, body, checksum(f"{number} {kind}", body)]
        self._db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", row)

    def _note(self, notes: Json) -> None:
        assert self._db
        for name, note in notes.items():
            text = json.dumps(note)
            self._db.execute("REPLACE INTO notes VALUES (?, ?, ?)", [name, text, checksum(name, text.encode())])

    def receipts(self) -> list[Receipt]:
        """Those that are kept, oldest first."""
        with self._transaction() as db:
            return [Receipt(*row[1:]) for row in db.execute("SELECT * FROM receipts ORDER BY number")]

    def seal(self) -> int:
        """The number of the last entry. Those up to it will not be rewritten, so a checkpoint may name them."""
        with self._turn:
            self._small = []
            return self._count

    def position_at(self, moment: float) -> int:
        """How many events had arrived by then, for certain."""
        with self._transaction() as db:
            later = "SELECT coalesce((SELECT entry FROM arrivals WHERE time > ? ORDER BY entry LIMIT 1), 1e18)"
            query = f"SELECT position FROM arrivals WHERE entry < ({later}) ORDER BY entry DESC LIMIT 1"
            return (db.execute(query, [moment]).fetchone() or [0])[0]

    def store(self, saved: Saved, entry: int, now: Snapshot) -> Label:
        """Write the parts of a checkpoint of `now`. They count for nothing until the label is kept."""
        with self._transaction() as db:
            number = db.execute("SELECT coalesce(max(checkpoint), 0) + 1 FROM parts").fetchone()[0]
        for part, (name, body) in enumerate(to_parts(saved)):
            row = [number, part, name, body, checksum(f"{number} {part} {name}", body)]
            with self._transaction() as db:
                db.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?)", row)
        rows = sum(map(len, saved.checkpoint.tables.values()))
        return Label(number, entry, now.position, now.time, now.settings, fingerprint(now), rows, part + 1)

    def keep(self, labels: list[Label]) -> None:
        """Make these the checkpoints of the journal."""
        with self._transaction():
            self._note({"checkpoints": to_json(labels)})
        self.labels = labels

    def rebase(self, label: Label, rest: Batch | None = None) -> None:
        """Let the journal start from this checkpoint. If it ends inside the next entry, `rest` is what is left."""
        labels = [replace(label, base=True), *(other for other in self.labels if other.entry > label.entry)]
        with self._turn:
            with self._transaction():
                if rest:
                    self._put(label.entry + 1, rest)
                self._note({"checkpoints": to_json(labels)})
            self.labels, self._position = labels, max(self._position, label.position)

    def sweep(self) -> None:
        """Drop the entries that the base stands for, and the parts that no label names."""
        folded = max((label.entry for label in self.labels if label.base), default=-1)
        named = ",".join(str(label.number) for label in self.labels)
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
                _give_way()

    def shrink(self) -> None:
        """Give free pages back to the file system. Where a reader is in the way, some stay until the next time."""
        with self._transaction() as db:
            if not pragma(db, "auto_vacuum"):  # as in a file that began in format 1
                db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM;")
            free = pragma(db, "freelist_count")
        for _ in range(0, free, PAGES_AT_ONCE):
            _give_way()
            with self._transaction() as db:
                db.executescript(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE})")
        self._empty_log()

    def scrub(self) -> None:
        """Rewrite the file from its live rows and empty the write-ahead log, so no byte of a dropped row is left."""
        with self._transaction() as db:
            db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM;")
        deadline = time.monotonic() + BUSY_SECONDS
        while not self._empty_log():
            if time.monotonic() > deadline:
                raise StateError(
                    f"an audit or a backup is reading {self.folder}, so its old pages cannot be erased yet; "
                    "ask again when that has ended"
                )
            time.sleep(0.2)

    def _empty_log(self) -> bool:
        with self._transaction() as db:
            db.execute("PRAGMA busy_timeout = 0")
            try:
                return not pragma(db, "wal_checkpoint(TRUNCATE)")
            finally:
                db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    def size(self) -> int:
        """The bytes of the journal and its write-ahead log."""
        total = 0
        for path in self.folder.glob(f"{JOURNAL_FILE}*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def close(self) -> None:
        """Let another process be the writer."""
        with self._turn:
            if self._db:
                self._db.close()
            self._lock.close()
