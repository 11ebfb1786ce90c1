"""The options on how to read rows. A state folder stores them, so that a restart cannot silently change them."""

from dataclasses import replace

from er_monitor.errors import UsageError
from er_monitor.json_conversion import Json, to_json
from er_monitor.notices import NoticeCode, Notices
from er_monitor.options import Options, flag
from er_monitor.store.journal_reader import JournalReader

STORED_OPTIONS = ("columns", "sides", "header", "encoding", "match_words", "null_ids")


def _as_argument(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{role}={name}" for role, name in value.items())
    return ",".join(value) if isinstance(value, list) else str(value or "none")


def _in_effect(value: object, used_roles: set[str]) -> object:
    """Leave out what only answers a notice: `ROLE=` for a role that never had a column, and --null-ids ''."""
    if isinstance(value, dict):
        return {role: name for role, name in value.items() if name or role in used_roles} or None
    return None if value == [""] else value


def read_options(options: Options) -> Json:
    """Return the options to store, as JSON. A list of empty names, as from --header '', stands for no list."""
    values = {name: to_json(getattr(options, name)) or None for name in STORED_OPTIONS}
    for name in ("sides", "header"):
        values[name] = values[name] if any(values[name] or ()) else None
    return values


def with_stored_options(options: Options, stored: JournalReader | None, notices: Notices) -> Options:
    """Return the options, with the stored value of each that was not given.

    A value that differs from the stored one brings a notice or, for --sides, raises `UsageError`.
    """
    given = {name: value for name, value in read_options(options).items() if name in options.given}
    before = stored.notes.read_options if stored else None
    before = before or read_options(options) | {"sides": None}  # format 1 stores no options, and has no sides
    before = dict.fromkeys(STORED_OPTIONS) | before
    used = {role for info in stored.notes.notices.inputs for role in info.columns} if stored else set()
    for name, value in given.items():
        if _in_effect(value, used) != _in_effect(before[name], used) and stored and stored.has_events:
            change = (
                f"{flag(name)} is {_as_argument(value)}, but earlier events were read with {_as_argument(before[name])}"
            )
            if name == "sides":
                raise UsageError(f"{change}. Sides are part of every id: leave the option out, or use a new --state")
            notices.add(NoticeCode.READING_CHANGED, change)
    for name, value in before.items():
        if name not in given and value and value != getattr(Options, name):
            notices.log_once(f"reading with {flag(name)} {_as_argument(value)}, as the last run did")
    return replace(options, **before | given)
