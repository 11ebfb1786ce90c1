"""Turn Debezium's changes to a table into events: each written row is one, and each removed row is undone by one."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from cachetools import LRUCache

from er_monitor.errors import InputError
from er_monitor.inputs.field_text import field_text
from er_monitor.inputs.formats.debezium_values import PADDED_BASE64, SECONDS_PER_DAY, decoded
from er_monitor.inputs.formats.dotted_paths import flattened
from er_monitor.inputs.layout_matching import Layout
from er_monitor.inputs.read_context import ReadContext
from er_monitor.notices import NoticeCode

Row = Mapping[str, Any]
Roles = dict[str, str | None]

_OPERATIONS = ("c", "r", "u", "d", "t", "m")  # create, read in a snapshot, update, delete, truncate, message
_ID_ROLES = ("left", "right", "left_source", "right_source", "record", "source")
_PLACEHOLDERS = (None, "", "0")  # what a database puts in the columns of an old row that it does not send
_UNAVAILABLE = "__debezium_unavailable_value"
_KEYS_REMEMBERED = 100_000
_DAYS_BELOW = 100_000  # without a schema, a smaller time is a DATE: as seconds, it would lie in the first days of 1970

_WHOLE_ROWS = (
    "Make the ids, with their sources, the table's key, or have the database send whole rows: REPLICA IDENTITY FULL in "
    "PostgreSQL, capture.mode=change_streams_update_full_with_pre_image in MongoDB"
)
_FLATTENED = "ExtractNewRecordState also needs delete.tombstone.handling.mode=rewrite, and drops an update's old row"
_WHOLE_FLATTENED_ROWS = f"{_WHOLE_ROWS}. {_FLATTENED}"
_DECIMALS = "Set the connector's decimal.handling.mode=string, or the converter's schemas.enable=true"


class RowKind(Enum):
    """What an unwrapped object is."""

    EVENT = auto()  # an ordinary event
    WRITTEN = auto()  # a row that was inserted into a table or updated there
    RETRACTION = auto()  # the roles of an event that undoes a row


@dataclass
class TableShape:
    """What earlier rows have shown of the table, as far as it is needed to read a deletion. It holds no value of a row.

    Attributes:
        id_columns: For each layout that was seen, its id columns by role.
        placeholder_roles: The id roles in which a written row was empty or 0, so that an old row may be too.
        announces_deletes: Whether a deletion comes as a change of its own, so that its tombstone adds nothing.
    """

    id_columns: list[dict[str, str]] = field(default_factory=list)
    placeholder_roles: list[str] = field(default_factory=list)
    announces_deletes: bool = False


def is_change(item: Row) -> bool:
    """Return whether an object is Debezium's envelope, which holds a row before and after a change."""
    return item.get("op") in _OPERATIONS and ("after" in item or "before" in item)


class ChangeReader:
    """Reads the changes to one table. A change that lacks the ids is invalid or brings a notice, never an event.

    Args:
        find_layout: Matches an object's keys to a layout.
        context: The reading options, and the notices to add to.
        name: The source's name, for notices.
    """

    def __init__(
        self, find_layout: Callable[[tuple[str, ...]], Layout | None], context: ReadContext, name: str
    ) -> None:
        self.shape = TableShape()
        self._find_layout = find_layout
        self._context = context
        self._name = name
        self._ids_by_key = LRUCache[int, int](_KEYS_REMEMBERED)  # both as hashes

    def observe(self, layout: Layout) -> None:
        """Note the layout of a row that was read. Flattened rows look like ordinary events, so every one counts."""
        if (columns := _id_columns(layout)) not in self.shape.id_columns:
            self.shape.id_columns = [*self.shape.id_columns[-19:], columns]

    def envelope(self, change: Row, key: Row | None) -> Iterator[tuple[Any, RowKind]]:
        """Read a change that `is_change`. `key` is that of its Kafka message, if it is known."""
        self.shape.announces_deletes = True
        if change["op"] == "t":
            raise InputError("the table was truncated, which cannot be followed; start afresh from a new snapshot")
        if change["op"] == "d":
            yield self._deletion(self._image(change, "before"), key)
        elif change["op"] != "m":
            row = self._with_date(self._image(change, "after"))
            ids = self._check_written(row)
            if change["op"] == "u":
                old = self._old_roles(self._image(change, "before"))
                if old and ids and _ids(old) != ids:
                    yield _retraction(old), RowKind.RETRACTION
                elif not old and not self._old_roles(key, is_key=True):
                    self._warn(
                        "an update does not hold the old row's ids, so if it changed them, the old ones stay. "
                        + _WHOLE_ROWS
                    )
            yield row, RowKind.WRITTEN

    def flattened_row(self, row: Row, key: Row | None) -> tuple[Any, RowKind]:
        """Read a row without its envelope, as Debezium's ExtractNewRecordState leaves it."""
        row = dict(flattened(row, self._context.columns))
        if "__deleted" in row:
            self.shape.announces_deletes = True
            if str(row.pop("__deleted")).lower() == "true":
                return self._deletion(row, key)
        ids = self._check_written(row)
        if key and all(row.get(name) == value for name, value in key.items()) and not self._holds_an_id(key, row):
            earlier = self._ids_by_key.get(key_hash := hash(repr(key)))
            self._ids_by_key[key_hash] = ids_hash = hash(repr(ids))
            if earlier not in (None, ids_hash):
                self._warn(
                    f"a key came again with other ids. If it was an update, the old ones stay. {_WHOLE_FLATTENED_ROWS}"
                )
        return row, RowKind.WRITTEN

    def tombstone(self, key: Row | None) -> Iterator[tuple[Any, RowKind]]:
        """Read a message that has no value. It deletes the row with its key, unless a change has done so already."""
        if self.shape.announces_deletes:
            return
        if key is None:
            raise InputError(f"expected one JSON object a line. If null stands for a deleted row, {_FLATTENED}")
        if not self.shape.id_columns:  # no row has been read, so there is none to undo
            return
        if roles := self._old_roles(key, is_key=True):
            yield _retraction(roles), RowKind.RETRACTION
        else:
            self._warn(
                f"a deleted row stays in force, as its tombstone's key does not hold its ids. {_WHOLE_FLATTENED_ROWS}"
            )

    def _warn(self, message: str) -> None:
        self._context.notices.add(NoticeCode.INCOMPLETE_CHANGES, f"{self._name}: {message}")

    def _image(self, change: Row, image: str) -> Row:
        """Return the `before` or `after` row of a change. A path in --columns that begins with `after` reads either."""
        row, chosen = change.get(image), self._context.columns
        if isinstance(row, str):  # as MongoDB's connector writes it
            with suppress(json.JSONDecodeError, RecursionError):
                row = decoded(json.loads(row, parse_int=str, parse_float=str))
        if not isinstance(row, Mapping):
            return {}
        if not chosen:
            return row
        envelope = {**change, "after": row}
        around = flattened({**envelope, "payload": envelope}, chosen)
        named = {name: around[name] for name in chosen.values() if name in around and name not in row}
        moved = {name.removeprefix("payload.").removeprefix("after.") for name in named if "after." in name}
        return {key: value for key, value in flattened(row, chosen).items() if key not in moved} | named

    def _with_date(self, row: Row) -> Row:
        """Convert a time that counts days to seconds."""
        layout = self._find_layout(tuple(map(str, row)))
        name = layout.header[layout.columns["time"]] if layout and "time" in layout.columns else ""
        days = str(row.get(name))
        is_date = days.isdecimal() and len(days) < len(str(_DAYS_BELOW))
        return {**row, name: str(int(days) * SECONDS_PER_DAY)} if is_date else row

    def _roles(self, row: Row) -> tuple[Layout | None, Roles]:
        if not (layout := self._find_layout(tuple(map(str, row)))):
            return None, {}
        values = [*row.values(), *layout.constants.values()]
        return layout, {role: field_text(values[at]) for role, at in layout.columns.items()}

    def _check_written(self, row: Row) -> dict[str, str]:
        """Return a written row's ids, after checking that they and its score are plain values."""
        roles = self._roles(row)[1]
        ids = _ids(roles)
        if _UNAVAILABLE in ids.values():
            raise InputError(f"the database did not send an id that this update left unchanged. {_WHOLE_ROWS}")
        if PADDED_BASE64.fullmatch(roles.get("score") or ""):
            raise InputError(f"the score is a decimal in base64, and the change does not give its scale. {_DECIMALS}")
        if any(map(PADDED_BASE64.fullmatch, ids.values())):
            self._warn(f"some ids look like decimals in base64, so they will match no other input. {_DECIMALS}")
        for role in _ID_ROLES:
            if role in roles and roles[role] in _PLACEHOLDERS and role not in self.shape.placeholder_roles:
                self.shape.placeholder_roles = [*self.shape.placeholder_roles, role]
        return ids

    def _holds_an_id(self, key: Row, row: Row) -> bool:
        layout = self._roles(row)[0]
        return not layout or not key.keys().isdisjoint(_id_columns(layout).values())

    def _deletion(self, row: Row, key: Row | None) -> tuple[Roles, RowKind]:
        if not (roles := self._old_roles(row) or self._old_roles(key, is_key=True)):
            raise InputError(f"a row was deleted, but the change does not hold its ids. {_WHOLE_ROWS}")
        return _retraction(roles), RowKind.RETRACTION

    def _old_roles(self, row: Row | None, is_key: bool = False) -> Roles:
        """Return the roles of an old row or of a message's key, or {} unless it holds every id of the row."""
        if row and is_key:
            row = self._image({"after": row}, "after")
        layout, roles = self._roles(row or {})
        if row and not layout:  # the key of a table of clusters has no label
            layout, roles = self._roles({**row, self._context.columns.get("cluster", "cluster"): None})
        if not layout:
            return {}
        columns = _id_columns(layout)
        seen = self.shape.id_columns
        if (seen or is_key) and (columns not in seen or any(columns.items() < other.items() for other in seen)):
            return {}
        unsent = {role for role in columns if roles[role] in _PLACEHOLDERS} - {*self.shape.placeholder_roles}
        ends = [roles[role] for role in ("left", "right") if role in roles] or [roles.get("record")]
        return roles if all(ends) and (is_key or not unsent) else {}


def _id_columns(layout: Layout) -> dict[str, str]:
    return {role: layout.header[at] for role, at in layout.columns.items() if role in _ID_ROLES}


def _ids(roles: Roles) -> dict[str, str]:
    return {role: value for role in _ID_ROLES if (value := roles.get(role))}


def _retraction(roles: Roles) -> Roles:
    """Return the event that undoes a row: it rejects the pair, unassigns the record, or deletes the record."""
    ids = _ids(roles)
    undone = {"cluster": ""} if "left" not in ids else {"match": "false"} if "right" in ids else {"op": "delete"}
    return {**ids, **undone, "segment": roles.get("segment")}
