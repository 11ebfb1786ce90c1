"""`invalid.jsonl`: the events that were skipped, each with its origin and cause."""

import json
from pathlib import Path

from er_monitor.model import Invalid
from er_monitor.store.lines import append_lines

DEAD_LETTER_BYTES = 4 * 2**20


class DeadLetters:
    """When the file is full it becomes `.1`, in place of the one before."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def write(self, invalid: list[Invalid]) -> None:
        for start in range(0, len(invalid), 500):
            if self._path.exists() and self._path.stat().st_size > DEAD_LETTER_BYTES:
                self._path.replace(self._path.with_name(self._path.name + ".1"))
            rows = (
                {"origin": bad.origin, "cause": bad.cause, "text": bad.text} for bad in invalid[start : start + 500]
            )
            append_lines(self._path, (json.dumps(row) + "\n" for row in rows))
