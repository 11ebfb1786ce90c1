"""What a user is told beside a result: notices, how each input was read, and lines in the log."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from threading import RLock

log = logging.getLogger("er_monitor")

# So that a thousand bad files cannot crowd out another kind of notice.
NOTICES_PER_CODE = 20
INPUTS_PER_ROLE = 200
MAX_IGNORED_COLUMNS = 1000  # JSON objects can bring new names without end

# For writers only. It is not an attribute, as notices are sent to other processes.
_changing = RLock()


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
        self._about: dict[tuple[str, str], Notice] = {}

    def add(self, code: str, message: str, about: str | None = None, revise: bool = True) -> None:
        """Keep a notice and log it, unless it is known already.

        There is one notice of a code `about` each input: the latest, or the first if it is not to be revised.
        """
        notice = Notice(code, message)
        with _changing:
            earlier = None if about is None else self._about.get((code, about))
            if notice in self.all or (earlier and not revise):
                return
            if earlier:
                self.all = tuple(notice if each == earlier else each for each in self.all)
            elif self.count(code) < NOTICES_PER_CODE:
                self.all = (*self.all, notice)
            else:
                return
            if about is not None:
                self._about[code, about] = notice
        if self._parent:
            self._parent.add(code, message, about, revise)
        elif not earlier:
            log.warning("%s", message)

    def count(self, code: str) -> int:
        """How many notices have this code."""
        return sum(notice.code == code for notice in self.all)

    def withdraw(self, code: str, about: str | None = None) -> None:
        """Drop the notices of a trouble that has passed, or only the one about an input."""
        with _changing:
            if about is None:
                self.all = tuple(notice for notice in self.all if notice.code != code)
                self._about = {key: notice for key, notice in self._about.items() if key[0] != code}
            elif earlier := self._about.pop((code, about), None):
                self.all = tuple(notice for notice in self.all if notice != earlier)
                if self._parent:
                    self._parent.withdraw(code, about)

    def describe(self, info: InputInfo, merge: bool = False) -> None:
        """Record how an input was read. With `merge`, add to what is known of it under that layout."""
        with _changing:
            key = info.role, info.path, info.layout
            if known := next((i for i in self.inputs if merge and (i.role, i.path, i.layout) == key), None):
                columns = {**info.columns, **known.columns}
                ignored = sorted({*known.ignored_columns, *info.ignored_columns} - set(columns.values()))
                merged = replace(known, columns=columns, ignored_columns=tuple(ignored[:MAX_IGNORED_COLUMNS]))
                self.inputs = tuple(merged if each is known else each for each in self.inputs)
            elif info not in self.inputs and sum(each.role == info.role for each in self.inputs) < INPUTS_PER_ROLE:
                self.inputs = (*self.inputs, info)
        if self._parent:
            self._parent.describe(info, merge)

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
