"""What a user is told beside a result: notices, how each input was read, and lines in the log."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

log = logging.getLogger("er_monitor")

# So that a thousand bad files cannot crowd out another kind of notice.
NOTICES_PER_CODE = 20


@dataclass(frozen=True)
class Notice:
    """A warning that bears on the result. Codes are a fixed set of words, and never hold users' text."""

    code: str
    message: str


@dataclass(frozen=True)
class InputInfo:
    """How one source or gold was read."""

    role: str  # "log", "gold", "initial", "records" or "answers"
    path: str
    layout: str
    columns: Mapping[str, str]  # role -> name
    ignored_columns: tuple[str, ...] = ()


class Notices:
    """Collects what reading has to say. Each change swaps in a new tuple, so any thread may look."""

    def __init__(self, parent: "Notices | None" = None) -> None:
        """One of several runs starts from the notices of its `parent`, and passes its own on to it."""
        self._parent = parent
        self.all: tuple[Notice, ...] = parent.all if parent else ()
        self.inputs: tuple[InputInfo, ...] = parent.inputs if parent else ()
        self._told: set[str] = parent._told if parent else set()

    def add(self, code: str, message: str) -> None:
        """Keep a notice and log it, unless it is known already."""
        notice = Notice(code, message)
        if notice not in self.all and self.count(code) < NOTICES_PER_CODE:
            self.all = (*self.all, notice)
            if self._parent:
                self._parent.add(code, message)
            else:
                log.warning("%s", message)

    def count(self, code: str) -> int:
        """How many notices have this code."""
        return sum(notice.code == code for notice in self.all)

    def withdraw(self, code: str) -> None:
        """Drop the notices of a trouble that has passed."""
        self.all = tuple(notice for notice in self.all if notice.code != code)

    def describe(self, info: InputInfo) -> None:
        """Record how an input was read."""
        if info not in self.inputs:
            self.inputs = (*self.inputs, info)
            if self._parent:
                self._parent.describe(info)

    def tell(self, message: str) -> None:
        """Log, once, something that casts no doubt on the result."""
        if message not in self._told:
            self._told.add(message)
            log.info("%s", message)


class Throttle:
    """Log at most so many lines in a period, and then how many were held back."""

    def __init__(self, what: str, lines: int = 20, seconds: float = 10) -> None:
        self._what, self._lines, self._seconds = what, lines, seconds
        self._since, self._count = time.monotonic(), 0

    def log(self, items: Sequence[object], prefix: str = "") -> None:
        """Log a line for each item that the period has room for."""
        self.flush()
        for item in items[: max(0, self._lines - self._count)]:
            log.warning("%s%s", prefix, item)
        self._count += len(items)

    def flush(self, now: bool = False) -> None:
        """End the period if it is over, or `now`."""
        if now or time.monotonic() - self._since > self._seconds:
            if self._count > self._lines:
                log.warning("%s more %s are not shown", f"{self._count - self._lines:,}", self._what)
            self._since, self._count = time.monotonic(), 0
