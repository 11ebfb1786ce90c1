"""The one verdict on a monitor: `ok`, `alert` or `unknown`, and why."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from er_monitor.core.snapshot import Snapshot
from er_monitor.notices import InputInfo, Notice, Notices

OK, ALERT, UNKNOWN = VERDICTS = "ok", "alert", "unknown"

# A live source is judged by this many of its latest events, valid or not.
RECENT_EVENTS = 1000


@dataclass(frozen=True)
class Context:
    """What bears on the verdict besides the clusters. The source, its invalid events and failures apply only live."""

    notices: tuple[Notice, ...] = ()
    inputs: tuple[InputInfo, ...] = ()
    source_up: bool = True
    recent_invalid_share: float = 0.0
    failures: tuple[str, ...] = ()  # a clause for each part that has stopped working
    until: str = ""  # the value of --until, if that ended a replay early

    @classmethod
    def of(cls, notices: Notices) -> Self:
        """For a log that was read to its end."""
        return cls(notices.all, notices.inputs)


class Verdict(NamedTuple):
    """One of `VERDICTS`, with all that keeps it from being `ok`."""

    word: str
    reasons: tuple[str, ...]


def _alarms(now: Snapshot) -> Iterator[str]:
    if holes := len(now.black_holes):
        yield "1 black hole is open" if holes == 1 else f"{holes:,} black holes are open"
    if now.storm:
        yield "more clusters are suspect than can be listed"


def doubts(now: Snapshot, context: Context) -> Iterator[str]:
    """The reasons why finding no black hole would prove nothing."""
    yield from context.failures
    if not context.source_up:
        yield "the source cannot be read"
    if context.recent_invalid_share > 0.5:
        yield f"{context.recent_invalid_share:.0%} of the latest events were invalid"
    if any(notice.code == "limit_unchecked" for notice in context.notices):
        yield "a declared limit could not be checked"
    if not now.position:
        yield "no event was read"
    elif now.gold_unmet:
        yield "none of the gold's records is in the log"


def judge(now: Snapshot, context: Context) -> Verdict:
    """A black hole that we have seen outweighs any doubt about what we have not."""
    alarms, unsure = tuple(_alarms(now)), tuple(doubts(now, context))
    return Verdict(ALERT if alarms else UNKNOWN if unsure else OK, alarms + unsure)
