"""A queue, in a table of the journal, by which `compact` and `forget` reach the process that writes a state folder.

That needs no address or password, and a request that a crash cuts short is still there at the next start.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

from er_monitor.errors import StateError
from er_monitor.json_conversion import to_json
from er_monitor.model import JOURNAL_FILE
from er_monitor.store.database import FORMAT, open_to_write, pragma, writing


@dataclass(frozen=True)
class Request:
    """A request to erase the ids in `forget` or, if that is None, to fold the history that neither limit keeps."""

    forget: list[str] | None = None
    keep_events: int | None = None
    keep_seconds: float | None = None


@dataclass(frozen=True)
class Reply:
    """The outcome of a request. It names no id."""

    folded: int = 0  # the position at which history now begins
    unknown: list[int] = field(default_factory=list)  # indexes in the request of the ids that were not found
    error: str | None = None
    invalid_lines: int = 0  # removed from `invalid.jsonl`
    damaged_lines: int = 0  # those of them that only may have named an erased record


class RequestQueue:
    """The requests of one folder, oldest first. One thread at a time may use this."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with writing(folder):
            self._db = open_to_write(folder / JOURNAL_FILE)
            if (version := pragma(self._db, "user_version")) != FORMAT:
                self._db.close()
                raise StateError(
                    f"{folder} has format {version}, and is in use by a monitor of another version or one that is "
                    "still starting; stop that, or try again when it is ready"
                )

    def post(self, request: Request) -> int:
        """Store a request, and return its number."""
        with writing(self._folder), self._db:
            row = self._db.execute("INSERT INTO requests (json) VALUES (?)", [json.dumps(vars(request))])
            return row.lastrowid or 0

    def waiting(self) -> list[tuple[int, Request]]:
        """Return the requests that have no reply yet, each with its number."""
        with writing(self._folder):
            rows = self._db.execute("SELECT number, json FROM requests WHERE answer IS NULL ORDER BY number").fetchall()
        return [(number, Request(**json.loads(text))) for number, text in rows]

    def blank(self, number: int) -> None:
        """Take the ids out of a request. If it is served again, it only scrubs the file."""
        with writing(self._folder), self._db:
            self._db.execute("""UPDATE requests SET json = '{"forget": []}' WHERE number = ?""", [number])

    def reply(self, number: int, reply: Reply) -> None:
        """Store the reply to a request, and remove the request's own content."""
        with writing(self._folder), self._db:
            text = json.dumps(to_json(reply))
            self._db.execute("UPDATE requests SET json = '', answer = ? WHERE number = ?", [text, number])

    def collect(self, number: int) -> Reply | None:
        """Remove and return the reply, if there is one yet. A reply with an error raises `StateError`."""
        with writing(self._folder), self._db:
            (text,) = self._db.execute("SELECT answer FROM requests WHERE number = ?", [number]).fetchone()
            if text is None:
                return None
            self._db.execute("DELETE FROM requests WHERE number = ?", [number])
        if (reply := Reply(**json.loads(text))).error:
            raise StateError(reply.error)
        return reply

    def close(self) -> None:
        self._db.close()
