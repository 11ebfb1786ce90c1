"""All that `watch` has consumed, in order, with the sources' bookmarks. docs/operating.md gives the format."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from er_monitor.errors import StateError
from er_monitor.model import JOURNAL_FILE, Acknowledgement, Batch, Entry, Events, Gold, PairGold
from er_monitor.options import Settings

FORMAT = 1
APPLICATION_ID = 0x45524D4E  # "ERMN"

# A slow stream makes many small entries, which would be slow to replay. So many are rewritten as one.
SMALL_ENTRY_EVENTS = 2000
SMALL_ENTRIES = 100
REPLAY_EVENTS = 2**17

_SCHEMA = f"""
BEGIN;
CREATE TABLE entries (number INTEGER PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def encode(entry: Entry) -> tuple[str, bytes]:
    facts: dict[str, Any] = {}
    if isinstance(entry, Batch):
        kind, table = "events", entry.events.to_arrow()
        facts = {"invalid": entry.invalid_count, "skipped": entry.skipped}
    elif isinstance(entry, Gold):
        kind = "gold"
        table = pa.table({"record": entry.records, "entity": pa.DictionaryArray.from_arrays(entry.entity, entry.names)})
        if entry.weight is not None:
            table = table.append_column("weight", pa.array(entry.weight[entry.entity]))
    elif isinstance(entry, PairGold):
        kind, table = "pair_gold", pa.table({"left": entry.left, "right": entry.right, "match": entry.match})
        facts = {"exhaustive": entry.exhaustive}
    else:
        assert isinstance(entry, Acknowledgement)
        kind, table = "acknowledgement", pa.table({"record": [entry.record]})
    table, sink = table.replace_schema_metadata({"facts": json.dumps(facts)}), pa.BufferOutputStream()
    with pa.ipc.new_stream(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    ) as writer:
        writer.write_table(table)
    return kind, sink.getvalue().to_pybytes()


def _decode(kind: str, body: bytes) -> Entry:
    table = pa.ipc.open_stream(body).read_all()
    facts = json.loads(table.schema.metadata[b"facts"])
    if kind == "events":
        return Batch(Events.from_arrow(table), skipped=facts["skipped"], set_aside=facts["invalid"])
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    if kind == "gold":
        entity, names, weight = columns["entity"].indices.to_numpy(), columns["entity"].dictionary, None
        if "weight" in columns:
            weight = np.empty(len(names))
            weight[entity] = columns["weight"]
        return Gold(columns["record"], entity, names, weight)
    if kind == "pair_gold":
        return PairGold(columns["left"], columns["right"], np.asarray(columns["match"]), facts["exhaustive"])
    return Acknowledgement(columns["record"][0].as_py())


def _checksum(label: object, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(str(label).encode()))


def _joined(batches: list[Batch]) -> Batch:
    return Batch(
        Events.joined([batch.events for batch in batches]),
        skipped=sum(batch.skipped for batch in batches),
        set_aside=sum(batch.invalid_count for batch in batches),
    )


class JournalReader:
    """One consistent view of a journal, even while `watch` writes to it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL_FILE
        with self._checked():
            self._db = sqlite3.connect(f"{self._path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)
            self._db.execute("BEGIN")
            application, version = (
                self._db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
            )
            if application != APPLICATION_ID:
                raise sqlite3.DatabaseError("it is not a journal of er-monitor")
            if version > FORMAT:
                raise StateError(
                    f"{self._path} has format {version}, but this version reads up to {FORMAT}; upgrade er-monitor"
                )
            self.notes: dict[str, Any] = {}
            for name, text, checksum in self._db.execute("SELECT name, json, checksum FROM notes"):
                if _checksum(name, text.encode()) != checksum:
                    raise sqlite3.DatabaseError(f"the note {name!r} fails its checksum")
                self.notes[name] = json.loads(text)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, pa.ArrowException, TypeError) as error:
            raise StateError(
                f"{self._path} is damaged or unreadable ({error}), and was left untouched; restore a backup"
            ) from None

    @property
    def settings(self) -> Settings | None:
        return Settings(**self.notes["settings"]) if "settings" in self.notes else None

    def close(self) -> None:
        self._db.close()

    def _stored(self) -> Iterator[Entry]:
        with self._checked():
            count = 0
            for number, kind, body, checksum in self._db.execute("SELECT * FROM entries ORDER BY number"):
                if number != (count := count + 1) or _checksum(f"{number} {kind}", body) != checksum:
                    raise sqlite3.DatabaseError(f"entry {count} is missing or fails its checksum")
                yield _decode(kind, body)
            if count != self.notes.get("entries", 0):
                raise sqlite3.DatabaseError(f"entry {count + 1} is missing")

    def entries(self) -> Iterator[Entry]:
        run: list[Batch] = []
        events = 0
        for entry in self._stored():
            if isinstance(entry, Batch):
                run.append(entry)
                events += len(entry.events)
            if run and (events >= REPLAY_EVENTS or not isinstance(entry, Batch)):
                yield _joined(run)
                run, events = [], 0
            if not isinstance(entry, Batch):
                yield entry
        if run:
            yield _joined(run)


def read_state(folder: Path) -> Iterator[Entry]:
    """The entries of a state folder, in order."""
    with closing(JournalReader(folder)) as journal:
        yield from journal.entries()


def stored_settings(folder: Path) -> Settings | None:
    """The settings under which a state folder was last watched."""
    with closing(JournalReader(folder)) as journal:
        return journal.settings


class Journal:
    """The one writer of a state folder. Nothing is written before `begin`, so a refused folder stays as it was."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / JOURNAL_FILE
        self._db: sqlite3.Connection | None = None
        self._small: list[Batch] = []
        self._count = 0
        with self._writing():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = sqlite3.connect(folder / "lock", timeout=0)  # a lock that dies with its process
            try:
                self._lock.execute("PRAGMA journal_mode = OFF")
                self._lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise StateError(f"{folder} is in use by another `er-monitor watch`") from None
            if not self._path.exists():
                (draft := folder / "journal.new").unlink(missing_ok=True)
                with closing(sqlite3.connect(draft)) as db:
                    db.executescript(_SCHEMA + "PRAGMA journal_mode = WAL;")
                draft.rename(self._path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StateError(
                f"cannot write the journal in {self.folder} ({error}). Is the disk full? "
                "Nothing is lost: make room, and start again"
            ) from None

    def begin(self, settings: Settings) -> None:
        with self._writing():
            self._db = sqlite3.connect(self._path, check_same_thread=False)
            self._db.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864;")
            self._count = self._db.execute("SELECT coalesce(max(number), 0) FROM entries").fetchone()[0]
        self.append(Batch(), {"settings": asdict(settings)})

    def append(self, entry: Entry, notes: dict[str, Any]) -> None:
        """Store an entry and its notes in one transaction, which is on disk when this returns."""
        assert self._db
        count, small = self._count, self._small
        with self._writing(), self._db:
            if not isinstance(entry, Batch) or len(entry.events) or entry.invalid_count or entry.skipped:
                small = [*small, entry] if isinstance(entry, Batch) and len(entry.events) < SMALL_ENTRY_EVENTS else []
                if len(small) == SMALL_ENTRIES:
                    count, entry, small = count - (SMALL_ENTRIES - 1), _joined(small), []
                    self._db.execute("DELETE FROM entries WHERE number > ?", [count])
                count, (kind, body) = count + 1, encode(entry)
                self._db.execute(
                    "INSERT INTO entries VALUES (?, ?, ?, ?)",
                    [count, kind, body, _checksum(f"{count} {kind}", body)],
                )
            for name, note in (notes | {"entries": count}).items():
                text = json.dumps(note)
                self._db.execute("REPLACE INTO notes VALUES (?, ?, ?)", [name, text, _checksum(name, text.encode())])
        self._count, self._small = count, small

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob(f"{JOURNAL_FILE}*"))

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._lock.close()
