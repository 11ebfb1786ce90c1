"""Read a journal: its notes, its checkpoints, and the entries that follow them."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from er_monitor.errors import InputError
from er_monitor.json_conversion import Json
from er_monitor.model import JOURNAL_FILE, Batch, Entry
from er_monitor.options import Settings
from er_monitor.store.checkpoints import CheckpointInfo, SavedEngine, from_parts
from er_monitor.store.database import checksum, open_to_read, reading
from er_monitor.store.entry_encoding import decode, joined
from er_monitor.store.journal_notes import Notes

REPLAY_EVENTS = 2**17


class JournalReader:
    """A consistent view of a journal, even while `watch` writes to it.

    Attributes:
        notes: The notes that were stored with the last entry.
        settings: The settings under which it was last watched, if it has been.
        entry_count: The number of its last entry.
        has_events: Whether any event was ever stored.
        checkpoints: Its checkpoints, oldest first.
        base: The checkpoint before which the history is gone, if there is one.

    Raises:
        StateError: The journal cannot be read, is damaged, or has a newer format.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / JOURNAL_FILE
        rows: Json = {}
        with reading(self._path):
            self._db = open_to_read(self._path)
            for name, text, stored in self._db.execute("SELECT name, json, checksum FROM notes"):
                if checksum(name, text.encode()) != stored:
                    raise sqlite3.DatabaseError(f"the note {name!r} fails its checksum")
                rows[name] = json.loads(text)
        self.notes = Notes.from_stored(rows)
        self.settings = Settings(**rows["settings"]) if "settings" in rows else None
        self.entry_count: int = rows.get("entries", 0)
        self.has_events = bool(rows.get("position", self.entry_count))  # format 1 stores no position
        self.checkpoints = [CheckpointInfo.from_json(info) for info in rows.get("checkpoints", [])]
        self.base = next((info for info in self.checkpoints if info.base), None)

    def close(self) -> None:
        """Close the view. Until then, the writer cannot reuse the room of what it drops."""
        self._db.close()

    def read_checkpoint(self, info: CheckpointInfo) -> SavedEngine:
        """Read a checkpoint."""
        with reading(self._path):
            return from_parts(self._parts(info))

    def _parts(self, info: CheckpointInfo) -> Iterator[tuple[str, bytes]]:
        query = "SELECT name, body, checksum FROM parts WHERE checkpoint = ? AND number = ?"
        for number in range(info.parts):
            name, body, stored = self._db.execute(query, [info.number, number]).fetchone() or ("", b"", None)
            if checksum(f"{info.number} {number} {name}", body) != stored:
                raise sqlite3.DatabaseError(f"part {number} of a checkpoint is missing or fails its checksum")
            yield name, body

    def numbered(self, after: CheckpointInfo | None) -> Iterator[tuple[int, Entry]]:
        """Yield the entries that follow a checkpoint, or the start, each with its number."""
        count = after.entry if after else 0
        query = "SELECT number, kind, body, checksum FROM entries WHERE number > ? ORDER BY number"
        with reading(self._path):
            for number, kind, body, stored in self._db.execute(query, [count]):
                if number != (count := count + 1) or checksum(f"{number} {kind}", body) != stored:
                    raise sqlite3.DatabaseError(f"entry {count} is missing or fails its checksum")
                yield number, decode(kind, body)
            if count != self.entry_count:
                raise sqlite3.DatabaseError(f"entry {count + 1} is missing")

    def entries(self, after: CheckpointInfo | None = None) -> Iterator[Entry]:
        """Yield the entries that follow a checkpoint, or else all that are kept, with small batches joined."""
        pending: list[Batch] = []
        events = 0
        for _, entry in self.numbered(after or self.base):
            if isinstance(entry, Batch):
                pending.append(entry)
                events += len(entry.events)
            if pending and (events >= REPLAY_EVENTS or not isinstance(entry, Batch)):
                yield joined(pending)
                pending, events = [], 0
            if not isinstance(entry, Batch):
                yield entry
        if pending:
            yield joined(pending)


def read_state(folder: Path) -> Iterator[Entry]:
    """Yield every entry of a state folder. One whose history was folded raises `InputError`: it needs a `History`."""
    with closing(JournalReader(folder)) as journal:
        if journal.base:
            raise InputError(
                f"the first {journal.base.position:,} events of {folder} were folded into a checkpoint, so it cannot "
                "be read as a log. It can be the first SOURCE of an audit with no --initial, or the --state of a watch"
            )
        yield from journal.entries()


def stored_settings(folder: Path) -> Settings | None:
    """Return the settings under which a state folder was last watched."""
    with closing(JournalReader(folder)) as journal:
        return journal.settings
