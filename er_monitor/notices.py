"""Notices (warnings that bear on a result), descriptions of how each input was read, and logging."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from threading import RLock

log = logging.getLogger("er_monitor")

# Limits apply to each code, so that a thousand bad files cannot crowd out another kind of notice.
NOTICES_PER_CODE = 20
INPUTS_PER_ROLE = 200
MAX_IGNORED_COLUMNS = 1000  # JSON objects can bring new names without end

# Held while any collection changes. It is not an attribute, because collections are pickled for other processes.
_write_lock = RLock()


class NoticeCode(StrEnum):
    """The kind of a notice. Its value, the name in lower case, appears in JSON, in metrics and in the journal."""

    # The events
    NO_EVENTS = auto()
    INVALID_EVENTS = auto()
    NO_MATCHES = auto()
    RULES_UNJUDGED = auto()
    NO_SCORES = auto()
    MATCH_IGNORED = auto()

    # How a file was read
    UNUSED_COLUMN = auto()
    GUESSED_COLUMN = auto()
    TWO_TABLES = auto()
    FLOAT_IDS = auto()
    NO_CLUSTER = auto()
    NOISE_CLUSTER = auto()
    NO_VERDICT = auto()
    RECORD_IN_SEVERAL_CLUSTERS = auto()
    SIMILAR_SEGMENTS = auto()
    STRAY_QUOTE = auto()
    ROWS_IN_FIELD = auto()
    OUT_OF_ORDER = auto()
    UNORDERED_ROWS = auto()
    SECOND_HEADER = auto()
    NULL_IDS = auto()
    LIST_IDS = auto()
    IDS_DIFFER_BY_CASE = auto()
    LABELS_ARE_RECORDS = auto()
    BINARY_FIELD = auto()
    OPTION_REPEATED = auto()
    INCOMPLETE_CHANGES = auto()

    # The clusters
    OVER_MERGED = auto()
    LARGE_CLUSTERS = auto()

    # The gold
    GOLD_UNSEEN = auto()
    UNSEEN_GOLD_COUNTS = auto()
    UNLABELLED_GOLD = auto()
    UNCHECKED_LABELS = auto()
    RECALL_UPPER_BOUND = auto()
    ESTIMATES_DISAGREE = auto()
    GOLD_NOT_RELOADED = auto()

    # Records
    RECORDS_UNMATCHED = auto()
    RECORDS_REPEATED = auto()
    RECORDS_UNREADABLE = auto()
    RECORDS_NOT_RELOADED = auto()
    LIMIT_UNCHECKED = auto()
    KEEP_APART_UNSEEN = auto()
    KEEP_APART_NOT_RELOADED = auto()

    # Answers
    OPEN_QUESTIONS = auto()
    RECALL_NEEDS_PRECISION = auto()
    DISPUTED_ANSWERS = auto()
    ANSWERS_FOR_OTHER_CLUSTERS = auto()
    ANSWERS_WITHOUT_TICKETS = auto()
    ANSWERS_NOT_RELOADED = auto()

    # Whole runs
    RECORDS_ABSENT = auto()
    RUN_UNREADABLE = auto()
    RUN_UNFINISHED = auto()
    GRADUAL_LOSS = auto()

    # Groups and stability
    GROUPS_UNMATCHED = auto()
    GROUPS_POOLED = auto()
    UNPAIRED_FILES = auto()
    MISSING_DATA_SETS = auto()
    SCORE_SCALE = auto()

    # Live sources
    SOURCE_DOWN = auto()
    SOURCE_STALLED = auto()
    SOURCE_GAP = auto()
    ROWS_MISSED = auto()
    SOURCE_REPEATS = auto()
    SOURCE_CHANGED = auto()
    HEADER_ASSUMED = auto()
    PART_CHANGED = auto()
    PART_REMOVED = auto()
    SOURCE_THROTTLED = auto()
    COMMIT_REFUSED = auto()

    # Spark
    NO_HISTORY = auto()
    MARGINAL_CLUSTERS = auto()
    NO_ESTIMATES = auto()

    # The state folder and notifications
    READING_CHANGED = auto()
    HISTORY_FOLDED = auto()
    CHECKPOINT_FAILED = auto()
    INGEST_STALLED = auto()
    POSTS_REFUSED = auto()
    NOT_JOURNALLED = auto()
    INGEST_STOPPED = auto()
    NOTIFY_FAILED = auto()


@dataclass(frozen=True)
class Notice:
    """A warning that bears on the result. Only its message may hold users' text."""

    code: NoticeCode
    message: str


@dataclass(frozen=True)
class InputInfo:
    """How one input was read: the layout that was recognised, and the columns that were used and ignored."""

    role: str  # "log", "gold", "initial", "records" or "answers"
    path: str
    layout: str
    columns: Mapping[str, str]  # role -> name
    ignored_columns: tuple[str, ...] = ()


class Notices:
    """A collection of notices and input descriptions. Each change swaps in a new tuple, so reads need no lock.

    Args:
        parent: The collection shared by several runs. This one starts as a copy of it, and forwards additions to it.

    Attributes:
        all: The current notices, oldest first.
        inputs: How each input was read.
    """

    def __init__(self, parent: "Notices | None" = None) -> None:
        self._parent = parent
        self.all: tuple[Notice, ...] = parent.all if parent else ()
        self.inputs: tuple[InputInfo, ...] = parent.inputs if parent else ()
        self._logged: set[str] = parent._logged if parent else set()
        self._about: dict[tuple[str, str], Notice] = {}

    def add(self, code: NoticeCode, message: str, about: str | None = None, revise: bool = True) -> None:
        """Store a notice and log it, unless it is already present.

        Args:
            code: The kind of notice.
            message: The text for the user, with the remedy.
            about: The input that it concerns. Each input has at most one notice of each code.
            revise: Whether it replaces an earlier notice with this code about that input.
        """
        notice = Notice(code, message)
        with _write_lock:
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

    def count(self, code: NoticeCode) -> int:
        """Count the notices that have this code."""
        return sum(notice.code == code for notice in self.all)

    def withdraw(self, code: NoticeCode, about: str | None = None) -> None:
        """Remove the notices with this code, or only the one `about` an input."""
        with _write_lock:
            if about is None:
                self.all = tuple(notice for notice in self.all if notice.code != code)
                self._about = {key: notice for key, notice in self._about.items() if key[0] != code}
            elif earlier := self._about.pop((code, about), None):
                self.all = tuple(notice for notice in self.all if notice != earlier)
                if self._parent:
                    self._parent.withdraw(code, about)

    def describe_input(self, info: InputInfo, merge: bool = False) -> None:
        """Record how an input was read. With `merge`, add to what is known of it under that layout."""
        with _write_lock:
            key = info.role, info.path, info.layout
            if known := next((i for i in self.inputs if merge and (i.role, i.path, i.layout) == key), None):
                columns = {**info.columns, **known.columns}
                ignored = sorted({*known.ignored_columns, *info.ignored_columns} - set(columns.values()))
                merged = replace(known, columns=columns, ignored_columns=tuple(ignored[:MAX_IGNORED_COLUMNS]))
                self.inputs = tuple(merged if each is known else each for each in self.inputs)
            elif info not in self.inputs and sum(each.role == info.role for each in self.inputs) < INPUTS_PER_ROLE:
                self.inputs = (*self.inputs, info)
        if self._parent:
            self._parent.describe_input(info, merge)

    def log_once(self, message: str) -> None:
        """Log an informational message, once. It is not a notice, because it casts no doubt on the result."""
        if message not in self._logged:
            self._logged.add(message)
            log.info("%s", message)


class LogThrottle:
    """A rate limit on logging: at most `lines` lines every `seconds`, then the number of `what` left out."""

    def __init__(self, what: str, lines: int = 20, seconds: float = 10) -> None:
        self._what = what
        self._lines = lines
        self._seconds = seconds
        self._since = time.monotonic()
        self._count = 0

    def log(self, items: Sequence[object], prefix: str = "") -> None:
        """Log one line for each item, up to the limit of the current period."""
        self.flush()
        for item in items[: max(0, self._lines - self._count)]:
            log.warning("%s%s", prefix, item)
        self._count += len(items)

    def flush(self, now: bool = False) -> None:
        """Start a new period if this one is over, or at once if `now`, and log how many lines were left out."""
        if now or time.monotonic() - self._since > self._seconds:
            if self._count > self._lines:
                log.warning("further %s are not shown (%s in all)", self._what, f"{self._count - self._lines:,}")
            self._since = time.monotonic()
            self._count = 0
