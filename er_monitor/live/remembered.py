"""A state folder remembers how its source is read, so that a restart cannot change what rows mean in silence."""

from dataclasses import replace

from er_monitor.errors import UsageError
from er_monitor.json_form import Json, to_json
from er_monitor.notices import Notices
from er_monitor.options import Options, flag

NOTE = "reading"
REMEMBERED = ("columns", "sides", "header", "encoding")


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{role}={name}" for role, name in value.items())
    return ",".join(value) if isinstance(value, list) else str(value or "none")


def way_of_reading(options: Options) -> Json:
    """The note that the journal keeps. A list of empty names, as from --header '', stands for no list."""
    way = {name: to_json(getattr(options, name)) or None for name in REMEMBERED}
    for name in ("sides", "header"):
        way[name] = way[name] if any(way[name] or ()) else None
    return way


def as_before(options: Options, notes: Json, notices: Notices) -> Options:
    """The options, with the way of reading in a journal's notes wherever none was given."""
    given = {name: value for name, value in way_of_reading(options).items() if name in options.given}
    before = notes.get(NOTE) or way_of_reading(options) | {"sides": None}  # format 1 has no such note, and no sides
    for name, value in given.items():
        if value != before[name] and notes.get("position", notes.get("entries")):
            change = f"{flag(name)} is {_spelled(value)}, but earlier events were read with {_spelled(before[name])}"
            if name == "sides":
                raise UsageError(f"{change}. Sides are part of every id: leave the option out, or use a new --state")
            notices.add("reading_changed", change)
    for name, value in before.items():
        if name not in given and value and value != getattr(Options, name):
            notices.tell(f"reading with {flag(name)} {_spelled(value)}, as the last run did")
    return replace(options, **before | given)
