"""The sources of one monitor, and which of the journal's bookmarks belongs to each."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from er_monitor.analysis.status import SourceHealth
from er_monitor.errors import UsageError, printable
from er_monitor.inputs.sources.source import Source
from er_monitor.json_form import Json
from er_monitor.notices import Notices

NOTE = "sources"  # the address that each key stands for


@dataclass
class Feed:
    """One way in for events."""

    name: str  # as the user gave it
    source: Source | None  # None for posts
    key: str = ""  # of its notes in the journal
    last_event: float | None = None

    def __post_init__(self) -> None:
        """The name is stored, and is a label of metrics, so it loses any password or token."""
        self.name = printable(re.sub(r"(?<=://)[^/]*:[^/]*@|\?.*", "", self.name) if "://" in self.name else self.name)

    @property
    def address(self) -> str:
        """The same from any working folder."""
        return self.name if self.name == "-" or "://" in self.name else os.path.abspath(self.name)  # noqa: PTH100

    @property
    def bookmark(self) -> str:
        """The note that says how far it was read."""
        return f"bookmark {self.key}"

    @property
    def count(self) -> str:
        """The note that says how many valid events it has given."""
        return f"events {self.key}"

    def health(self, notes: Json) -> SourceHealth:
        """Posts are never down, and never behind."""
        up, lag, unit = (self.source.up, self.source.lag, self.source.lag_unit) if self.source else (True, None, "")
        return SourceHealth(self.name, up, lag, unit, notes.get(self.count, 0), self.last_event)


def assign_keys(feeds: Sequence[Feed], notes: Json, notices: Notices) -> Json:
    """Give each feed its key, and return the note that remembers them.

    A source is known by its address, in whatever order they are given. One that is the only one of its kind, both
    before and now, keeps its bookmark at a new address too: the source itself can tell whether it is the same log.
    """
    known: Json = dict(notes.get(NOTE, {}))
    kinds = [feed.source.name for feed in feeds if feed.source]
    addresses = Counter(feed.address for feed in feeds)
    for feed, kind in zip(feeds, kinds, strict=True):
        if addresses[feed.address] > 1:
            raise UsageError(f"{feed.name} is given twice")
        earlier = {key: address for key, address in known.items() if key.partition(" at ")[0] == kind}
        if same := [key for key, address in earlier.items() if address == feed.address]:
            feed.key = same[0]
        elif kinds.count(kind) == 1 and len(earlier) <= 1:
            feed.key = next(iter(earlier), kind)
        elif f"bookmark {kind}" in notes and kind not in known:
            raise UsageError(
                "this state folder does not say which source it has read so far; "
                "start it once with that source alone, and add the others afterwards"
            )
        else:
            feed.key = f"{kind} at {feed.address}"
            if left := [address for address in earlier.values() if address not in addresses]:
                notices.add(
                    "source_changed",
                    f"{feed.name} is read from its start, and {left[0]} is not followed. "
                    "If they are one log that has moved, its events are counted twice",
                )
        known[feed.key] = feed.address
    return {NOTE: known}
