"""The sources that a live monitor follows, and the key under which the journal keeps each one's bookmark."""

import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import permutations
from pathlib import Path

from er_monitor.analysis.overview.status import SourceHealth
from er_monitor.errors import UsageError, printable
from er_monitor.inputs.sources.interface import Bookmark, Source
from er_monitor.inputs.sources.sql.address import table_address
from er_monitor.live.invalid_rate import InvalidRate
from er_monitor.model import JOURNAL_FILE, Batch
from er_monitor.notices import NoticeCode, Notices
from er_monitor.store.journal_notes import Notes

STUCK_SECONDS = 60
STATE_FILES = (JOURNAL_FILE, "alerts.jsonl", "invalid.jsonl")


@dataclass
class FollowedSource:
    """One source of a live monitor, or its posts."""

    name: str  # as the user gave it
    source: Source | None  # None for posts
    key: str = ""  # under which the notes hold its bookmark and its count of events
    last_event: float | None = None
    progress_at: float | None = None  # when it last gave a batch or had nothing to give, by `time.monotonic`

    def __post_init__(self) -> None:
        """Remove any password or token from the name, which is stored and is a label of metrics."""
        self.name = str(table_address(self.name) or self.name)
        self.name = printable(re.sub(r"(?<=://)[^/]*:[^/]*@|\?.*", "", self.name) if "://" in self.name else self.name)

    @property
    def address(self) -> str:
        """The name in a form that does not depend on the working folder."""
        return self.name if self.name == "-" or "://" in self.name else os.path.abspath(self.name)  # noqa: PTH100

    @property
    def stuck(self) -> bool:
        """Whether it is up and behind, and yet has given nothing for `STUCK_SECONDS`."""
        behind = self.source and self.source.up and self.source.lag
        return bool(behind and self.progress_at and time.monotonic() - self.progress_at > STUCK_SECONDS)

    def notes_after(self, batch: Batch, bookmark: Bookmark | None, notes: Notes) -> Notes:
        """Return the notes as they are once this source's batch is committed. Posts have no bookmark."""
        return replace(
            notes,
            bookmarks=notes.bookmarks if bookmark is None else {**notes.bookmarks, self.key: bookmark},
            event_counts={**notes.event_counts, self.key: notes.event_counts.get(self.key, 0) + len(batch.events)},
            recent_invalid=astuple(InvalidRate(*notes.recent_invalid).after(batch)),
        )

    def health(self, notes: Notes) -> SourceHealth:
        """Return this source's health. Posts are never down, and never behind."""
        up, lag, unit = (self.source.up, self.source.lag, self.source.lag_unit) if self.source else (True, None, "")
        return SourceHealth(self.name, up, lag, unit, notes.event_counts.get(self.key, 0), self.last_event)


def _holds(outer: str, inner: str) -> bool:
    """Whether reading the path `outer` would read `inner`. A folder's hidden files and folders are not read."""
    one, other = Path(outer).resolve(), Path(inner).resolve()
    if one.exists() and other.exists() and one.samefile(other):
        return True
    return other.is_relative_to(one) and not any(name[0] in "._" for name in other.relative_to(one).parts)


def check_paths(sources: Sequence[str], side_inputs: Sequence[object], state: str | None) -> None:
    """Raise `UsageError` if an event would be read twice, or the monitor would read its own state folder."""
    paths = [name for name in sources if name != "-" and "://" not in name]
    for outer, inner in permutations(paths, 2):
        if _holds(outer, inner):
            raise UsageError(f"events would count twice: {inner} is given twice, once as {outer} or as a part of it")
    if not state:
        return
    for path in (*paths, *(str(each) for each in side_inputs if isinstance(each, str | Path))):
        is_state_file = Path(path).resolve().parent == Path(state).resolve() and Path(path).name.startswith(STATE_FILES)
        if _holds(path, state) or is_state_file:
            raise UsageError(f"the monitor would read its own files, as {path} overlaps --state; keep the two apart")


def assign_keys(sources: Sequence[FollowedSource], notes: Notes, notices: Notices) -> dict[str, str]:
    """Give each source its key, and return the address of every key, for the notes.

    A source is known by its address, in whatever order they are given. One that is the only one of its kind, both
    before and now, keeps its bookmark at a new address too: the source itself can tell whether it is the same log.
    """
    known = dict(notes.source_addresses)
    kinds = [each.source.name for each in sources if each.source]
    addresses = Counter(each.address for each in sources)
    for each, kind in zip(sources, kinds, strict=True):
        if addresses[each.address] > 1:
            raise UsageError(f"{each.name} is given twice")
        earlier = {key: address for key, address in known.items() if key.partition(" at ")[0] == kind}
        if same := [key for key, address in earlier.items() if address == each.address]:
            each.key = same[0]
        elif kinds.count(kind) == 1 and len(earlier) <= 1:
            each.key = next(iter(earlier), kind)
        elif kind in notes.bookmarks and kind not in known:
            raise UsageError(
                "this state folder does not say which source it has read so far; "
                "start it once with that source alone, and add the others afterwards"
            )
        else:
            each.key = f"{kind} at {each.address}"
            if left := [address for address in earlier.values() if address not in addresses]:
                notices.add(
                    NoticeCode.SOURCE_CHANGED,
                    f"{each.name} is read from its start, and {left[0]} is not followed. "
                    "If they are one log that has moved, its events are counted twice",
                )
        known[each.key] = each.address
    return known
