"""The parts of a page that only a live monitor has: the age of its data, its sources and its invalid events."""

from collections.abc import Sequence
from dataclasses import dataclass

from er_monitor.analysis.overview.status import MonitorHealth
from er_monitor.model import InvalidEvent
from er_monitor.outputs.formatting import NOTHING, count, timestamp
from er_monitor.outputs.tables import Table


@dataclass(frozen=True)
class LiveStatus:
    """The state of a live monitor at the time that a page was rendered."""

    time: float  # when the ingest loop last ran, in seconds since the epoch
    age: float  # how many seconds ago that was
    health: MonitorHealth
    analysed_position: int  # the position of the figures that are computed in the background
    invalid: Sequence[InvalidEvent]  # the latest invalid events


def freshness(status: LiveStatus, position: int) -> str:
    """Return a sentence on when the page's data is from, and on any silence or lag of the source."""
    health = status.health
    clauses = [f"As of {timestamp(status.time)}, at event {position:,}"]
    if health.last_event is None:
        clauses.append("no event has come since the start")
    elif (quiet := status.time - health.last_event) >= 60:
        clauses.append(f"no event for {_duration(quiet)}")
    if health.lag:
        clauses.append(f"{health.lag:,} {health.lag_unit} behind the source")
    return "; ".join(clauses) + "."


def _duration(seconds: float) -> str:
    minutes = int(seconds // 60)
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60:,} h"


def sources(status: LiveStatus) -> Table:
    """Return a table of each source's state, event count and lag."""
    rows: list[Sequence[str]] = [
        [
            each.name,
            "up" if each.up else "down",
            count(each.events),
            NOTHING if each.lag is None else f"{each.lag:,} {each.lag_unit}",
            timestamp(each.last_event),
        ]
        for each in status.health.sources
    ]
    return Table("Sources", ["Source", "State", ">Events", ">Behind by", "Latest event came"], rows)


def invalid_events(status: LiveStatus) -> Table:
    """Return a table of the latest invalid events, with where each was and why it was skipped."""
    rows: list[Sequence[str]] = [[each.origin, each.cause] for each in reversed(status.invalid)]
    return Table("The latest invalid events", ["Where", "Why it was skipped"], rows)
