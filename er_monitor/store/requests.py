"""How `compact` and `forget` reach whichever process writes a state folder: through a table of its journal.

That needs no address or password, and a request that a crash cuts short is still there at the next start.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

from er_monitor.errors import StateError
from er_monitor.json_form import to_json
from er_monitor.model import JOURNAL_FILE
from er_monitor.store.database import FORMAT, open_to_write, pragma, writing


@dataclass(frozen=True)
class Request:
    """To erase these ids or, with None, to fold all the history that neither limit keeps."""

    forget: list[str] | None = None
    keep_events: int | None = None
    keep_seconds: float | None = None


@dataclass(frozen=True)
class Answer:
    """What came of a request. It names no id."""

    folded: int = 0  # the position at which history now begins
    unknown: list[int] = field(default_factory=list)  # where the ids that the folder did not hold stand in the request
    error: str | None = None


class Requests:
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
        """Those that have no answer."""
        with writing(self._folder):
            rows = self._db.execute("SELECT number, json FROM requests WHERE answer IS NULL ORDER BY number").fetchall()
        return [(number, Request(**json.loads(text))) for number, text in rows]

    def blank(self, number: int) -> None:
        """Take the ids out of a request. If it is served again, it only scrubs the file."""
        with writing(self._folder), self._db:
            self._db.execute("""UPDATE requests SET json = '{"forget": []}' WHERE number = ?""", [number])

    def answer(self, number: int, answer: Answer) -> None:
        """End a request."""
        with writing(self._folder), self._db:
            text = json.dumps(to_json(answer))
            self._db.execute("UPDATE requests SET json = '', answer = ? WHERE number = ?", [text, number])

    def collect(self, number: int) -> Answer | None:
        """Take away the answer, if it has come. One that tells of a failure is raised."""
        with writing(self._folder), self._db:
            (text,) = self._db.execute("SELECT answer FROM requests WHERE number = ?", [number]).fetchone()
            if text is None:
                return None
            self._db.execute("DELETE FROM requests WHERE number = ?", [number])
        if (answer := Answer(**json.loads(text))).error:
            raise StateError(answer.error)
        return answer

    def close(self) -> None:
        """Close the connection."""
        self._db.close()
