"""Read a journal: its notes, its checkpoints, and the entries that follow them."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from er_monitor.errors import InputError
from er_monitor.json_form import Json
from er_monitor.model import JOURNAL_FILE, Batch, Entry
from er_monitor.options import Settings
from er_monitor.store.checkpoints import Label, Saved, from_parts
from er_monitor.store.database import checksum, open_to_read, reading
from er_monitor.store.entries import decode, joined

REPLAY_EVENTS = 2**17


class JournalReader:
    """One consistent view of a journal, even while `watch` writes to it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / JOURNAL_FILE
        self.notes: Json = {}
        with reading(self._path):
            self._db = open_to_read(self._path)
            for name, text, stored in self._db.execute("SELECT name, json, checksum FROM notes"):
                if checksum(name, text.encode()) != stored:
                    raise sqlite3.DatabaseError(f"the note {name!r} fails its checksum")
                self.notes[name] = json.loads(text)
        self.labels = [Label.from_json(label) for label in self.notes.get("checkpoints", [])]  # oldest first
        self.base = next((label for label in self.labels if label.base), None)

    @property
    def settings(self) -> Settings | None:
        """Those under which it was last watched."""
        return Settings(**self.notes["settings"]) if "settings" in self.notes else None

    def close(self) -> None:
        """Let go of the view. Until then, the writer cannot reuse the room of what it drops."""
        self._db.close()

    def saved(self, label: Label) -> Saved:
        """Read a checkpoint."""
        with reading(self._path):
            return from_parts(self._parts(label))

    def _parts(self, label: Label) -> Iterator[tuple[str, bytes]]:
        query = "SELECT name, body, checksum FROM parts WHERE checkpoint = ? AND number = ?"
        for number in range(label.parts):
            name, body, stored = self._db.execute(query, [label.number, number]).fetchone() or ("", b"", None)
            if checksum(f"{label.number} {number} {name}", body) != stored:
                raise sqlite3.DatabaseError(f"part {number} of a checkpoint is missing or fails its checksum")
            yield name, body

    def numbered(self, after: Label | None) -> Iterator[tuple[int, Entry]]:
        """The entries that follow a checkpoint, or the start, each with its number."""
        count = after.entry if after else 0
        query = "SELECT number, kind, body, checksum FROM entries WHERE number > ? ORDER BY number"
        with reading(self._path):
            for number, kind, body, stored in self._db.execute(query, [count]):
                if number != (count := count + 1) or checksum(f"{number} {kind}", body) != stored:
                    raise sqlite3.DatabaseError(f"entry {count} is missing or fails its checksum")
                yield number, decode(kind, body)
            if count != self.notes.get("entries", 0):
                raise sqlite3.DatabaseError(f"entry {count + 1} is missing")

    def entries(self, after: Label | None = None) -> Iterator[Entry]:
        """The entries that follow a checkpoint, or else all that are kept, with small batches joined."""
        run: list[Batch] = []
        events = 0
        for _, entry in self.numbered(after or self.base):
            if isinstance(entry, Batch):
                run.append(entry)
                events += len(entry.events)
            if run and (events >= REPLAY_EVENTS or not isinstance(entry, Batch)):
                yield joined(run)
                run, events = [], 0
            if not isinstance(entry, Batch):
                yield entry
        if run:
            yield joined(run)


def read_state(folder: Path) -> Iterator[Entry]:
    """The whole history of a state folder, in order. One that starts from a checkpoint needs a `History`."""
    with closing(JournalReader(folder)) as journal:
        if journal.base:
            raise InputError(
                f"the first {journal.base.position:,} events of {folder} were folded into a checkpoint, so it cannot "
                "be read as a log. It can be the first SOURCE of an audit with no --initial, or the --state of a watch"
            )
        yield from journal.entries()


def stored_settings(folder: Path) -> Settings | None:
    """The settings under which a state folder was last watched."""
    with closing(JournalReader(folder)) as journal:
        return journal.settings
