"""What only the pages of a live monitor say: how fresh they are, and what is being skipped."""

from collections.abc import Sequence
from dataclasses import dataclass

from er_monitor.analysis.status import Health
from er_monitor.model import Invalid
from er_monitor.outputs.tables import Table
from er_monitor.outputs.words import NOTHING, count, moment


@dataclass(frozen=True)
class Pulse:
    """How a live monitor stood when a page was made."""

    time: float  # when its loop last went round, in seconds since the epoch
    age: float  # how many seconds ago that was
    health: Health
    analysed: int  # the position of the figures that are worked out off the hot path
    invalid: Sequence[Invalid]  # the latest few


def freshness(pulse: Pulse, position: int) -> str:
    """When the page's data is from. A quiet source is no fault, but the reader should know of it."""
    health = pulse.health
    clauses = [f"As of {moment(pulse.time)}, at event {position:,}"]
    if health.last_event is None:
        clauses.append("no event has come since the start")
    elif (quiet := pulse.time - health.last_event) >= 60:
        clauses.append(f"no event for {_span(quiet)}")
    if health.lag:
        clauses.append(f"{health.lag:,} {health.lag_unit} behind the source")
    return "; ".join(clauses) + "."


def _span(seconds: float) -> str:
    minutes = int(seconds // 60)
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60:,} h"


def sources(pulse: Pulse) -> Table:
    """How each source is."""
    rows: list[Sequence[str]] = [
        [
            each.name,
            "up" if each.up else "down",
            count(each.events),
            NOTHING if each.lag is None else f"{each.lag:,} {each.lag_unit}",
            moment(each.last_event),
        ]
        for each in pulse.health.sources
    ]
    return Table("Sources", ["Source", "State", ">Events", ">Behind by", "Latest event came"], rows)


def invalid_events(pulse: Pulse) -> Table:
    """Where the latest ones stood, and what was wrong with them."""
    rows: list[Sequence[str]] = [[each.origin, each.cause] for each in reversed(pulse.invalid)]
    return Table("The latest invalid events", ["Where", "Why it was skipped"], rows)
