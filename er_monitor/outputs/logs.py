"""The lines that alerts and invalid events leave behind: in files, and in the log."""

import json
import logging
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from er_monitor.core.alerts import Change
from er_monitor.errors import InputError
from er_monitor.model import Invalid

log = logging.getLogger("er_monitor")

DEAD_LETTER_BYTES = 4 * 2**20


def _append(path: Path, lines: Iterable[str]) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.writelines(lines)
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({error.strerror}). Nothing is lost: make room, and start again"
        ) from None


class Throttle:
    """Log at most so many lines in a period, and then how many were held back."""

    def __init__(self, what: str, lines: int = 20, seconds: float = 10) -> None:
        self._what, self._lines, self._seconds = what, lines, seconds
        self._since, self._count = time.monotonic(), 0

    def log(self, items: Sequence[object], prefix: str = "") -> None:
        self.flush()
        for item in items[: max(0, self._lines - self._count)]:
            log.warning("%s%s", prefix, item)
        self._count += len(items)

    def flush(self, now: bool = False) -> None:
        if now or time.monotonic() - self._since > self._seconds:
            if self._count > self._lines:
                log.warning("%s more %s are not shown", f"{self._count - self._lines:,}", self._what)
            self._since, self._count = time.monotonic(), 0


class AlertFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def write(self, changes: list[Change]) -> list[Change]:
        if changes:
            _append(self._path, (json.dumps(change.to_dict()) + "\n" for change in changes))
        return changes

    def catch_up(self, changes: list[Change]) -> list[Change]:
        """Write those changes of a replayed journal that a crash kept from the file."""
        _append(self._path, [])
        written = set()
        with self._path.open("r+b") as file:
            text = file.read()
            file.truncate(text.rfind(b"\n") + 1)
        for line in text.split(b"\n")[:-1]:
            written.add(line.partition(b', "kind"')[0])  # its position, time, change and id
        lines = ((change, json.dumps(change.to_dict()).encode()) for change in changes)
        return self.write([change for change, line in lines if line.partition(b', "kind"')[0] not in written])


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
            _append(self._path, (json.dumps(row) + "\n" for row in rows))
