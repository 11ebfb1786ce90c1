"""Unwrap events from the envelopes of other systems: Senzing entities, Kafka Connect, and Debezium change events."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from er_monitor.errors import InputError
from er_monitor.inputs.formats.dotted_paths import flattened

# An object with none of these keys is not an envelope.
WRAPPING_KEYS = frozenset(("RESOLVED_ENTITY", "resolved_entity", "payload", "after", "before", "__deleted"))

_OPERATIONS = ("c", "r", "u", "d", "t", "m")  # create, read in a snapshot, update, delete, truncate, message


class RowState(Enum):
    """What a change event says happened to a table row."""

    PLAIN = auto()  # an ordinary event, not a change to a table
    WRITTEN = auto()
    DELETED = auto()
    REPLACED = auto()  # the row as it was before an update, which comes next


def _is_change(item: Mapping[str, Any]) -> bool:
    return item.get("op") in _OPERATIONS and ("after" in item or "before" in item)


def _row(change: Mapping[str, Any], image: str, chosen: Mapping[str, str]) -> Mapping[str, Any] | None:
    """Return the `before` or `after` image of a change. A chosen column path that begins with `after` reads either."""
    row = change.get(image)
    if isinstance(row, str):  # as MongoDB's connector writes it
        with suppress(ValueError, RecursionError):
            row = json.loads(row, parse_int=str, parse_float=str)
    if not isinstance(row, Mapping):
        return None
    if not chosen:
        return row
    envelope = {**change, "after": row}
    around = flattened({**envelope, "payload": envelope}, chosen)
    named = {name: around[name] for name in chosen.values() if name in around and name not in row}
    moved = {name.removeprefix("payload.").removeprefix("after.") for name in named if "after." in name}
    return {key: value for key, value in flattened(row, chosen).items() if key not in moved} | named


def _rows(change: Mapping[str, Any], chosen: Mapping[str, str]) -> Iterator[tuple[Any, RowState]]:
    if change["op"] == "t":
        raise InputError("the table was truncated, which cannot be followed; start afresh from a new snapshot")
    if change["op"] == "u" and (before := _row(change, "before", chosen)):
        yield before, RowState.REPLACED
    if change["op"] == "d":
        yield _row(change, "before", chosen) or {}, RowState.DELETED
    elif change["op"] != "m":
        yield _row(change, "after", chosen) or {}, RowState.WRITTEN


def unwrapped(item: Mapping[str, Any], chosen: Mapping[str, str]) -> Iterator[tuple[Any, RowState]]:
    """Yield the rows in a JSON object, each with its state. `chosen` maps roles to the column paths of --columns."""
    payload = item.get("payload")
    entity = item.get("RESOLVED_ENTITY", item.get("resolved_entity"))
    entity = {str(key).upper(): value for key, value in entity.items()} if isinstance(entity, Mapping) else {}
    if _is_change(item):
        yield from _rows(item, chosen)
    elif isinstance(payload, Mapping) and _is_change(payload):
        yield from _rows(payload, chosen)
    elif item.keys() == {"schema", "payload"} and not any(name.startswith("payload.") for name in chosen.values()):
        yield from unwrapped(payload, chosen) if isinstance(payload, Mapping) else ()
    elif isinstance(entity.get("RECORDS"), list):
        for record in entity["RECORDS"]:
            own = {"RESOLVED_ENTITY_ID": entity.get("ENTITY_ID"), **record} if isinstance(record, Mapping) else record
            yield own, RowState.PLAIN
    elif "__deleted" in item:  # a change that Debezium's ExtractNewRecordState has flattened
        row = {key: value for key, value in flattened(item, chosen).items() if key != "__deleted"}
        yield row, RowState.DELETED if str(item["__deleted"]).lower() == "true" else RowState.WRITTEN
    else:
        yield flattened(item, chosen), RowState.PLAIN


_IDS = ("left", "right", "left_source", "right_source", "record", "source")


def ids_of(roles: Mapping[str, str | None]) -> dict[str, str]:
    """Return a row's ids by role, or {} if the database sent placeholders for them: nulls, empty strings or zeros."""
    ids = {role: value for role in _IDS if (value := roles.get(role))}
    ends = [roles[role] for role in ("left", "right") if role in roles] or [roles.get("record")]
    return ids if all(ends) and ends != ["0", "0"] else {}


def retraction(roles: Mapping[str, str | None]) -> dict[str, str | None]:
    """Return the event that undoes a row: it rejects the pair, unassigns the record, or deletes the record."""
    if not (ids := ids_of(roles)):
        raise InputError(
            "a row was deleted, but the change does not hold its ids. Make them the table's key, or have the "
            "database send whole rows, as REPLICA IDENTITY FULL does in PostgreSQL"
        )
    undone = {"cluster": ""} if "left" not in ids else {"match": "false"} if "right" in ids else {"op": "delete"}
    return {**ids, **undone, "segment": roles.get("segment")}
