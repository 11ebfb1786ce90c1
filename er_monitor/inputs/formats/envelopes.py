"""Unwrap events from the envelopes of other systems: Senzing entities, Kafka Connect, and Debezium's changes."""

from collections.abc import Iterator, Mapping
from typing import Any

from er_monitor.inputs.formats.debezium import ChangeReader, Row, RowKind, is_change
from er_monitor.inputs.formats.debezium_values import decoded
from er_monitor.inputs.formats.dotted_paths import flattened

# An object with none of these keys is not an envelope.
WRAPPING_KEYS = frozenset(("RESOLVED_ENTITY", "resolved_entity", "payload", "after", "before", "__deleted", "__key"))


def with_key(key: bytes, value: bytes | None) -> bytes:
    """Join a Kafka message's key and value, each a line of JSON, into an object that `unwrapped` takes apart again."""
    return b'{"__key":%b,"__value":%b}' % (key, b"null" if value is None else value)


def unwrapped(item: Row | None, chosen: Mapping[str, str], changes: ChangeReader) -> Iterator[tuple[Any, RowKind]]:
    """Yield the rows in a JSON object, each with its kind.

    Args:
        item: The object, or None for a JSON null.
        chosen: The column paths of --columns, by role.
        changes: Reads the source's changes to a table.
    """
    key = None
    if isinstance(item, Mapping) and item.keys() == {"__key", "__value"}:
        key, item = decoded(_payload(item["__key"])), item["__value"]
        key = key if isinstance(key, Mapping) else None
    if isinstance(item, Mapping) and item.keys() == {"schema", "payload"}:
        item = {"payload": _payload(item)}
        if not any(name.startswith("payload.") for name in chosen.values()):
            item = item["payload"]
            if item is None and key is None:
                return
    if item is None:
        yield from changes.tombstone(key)
    elif not isinstance(item, Mapping):
        yield item, RowKind.EVENT
    elif is_change(change := item) or (isinstance(change := item.get("payload", {}), Mapping) and is_change(change)):
        yield from changes.envelope(decoded(change), key)
    elif (records := _senzing_records(item)) is not None:
        yield from ((record, RowKind.EVENT) for record in records)
    elif key or "__deleted" in item:
        yield changes.flattened_row(decoded(item), key)
    else:
        yield flattened(item, chosen), RowKind.EVENT


def _payload(item: Any) -> Any:
    """Return what Kafka Connect's JSON converter has wrapped together with its schema, decoded by that schema."""
    is_wrapped = isinstance(item, Mapping) and item.keys() == {"schema", "payload"}
    return (
        decoded(item["payload"], item["schema"] if isinstance(item["schema"], Mapping) else None)
        if is_wrapped
        else item
    )


def _senzing_records(item: Row) -> list[Any] | None:
    """Return the records of an entity that Senzing exported, each with the entity's id, or else None."""
    entity = item.get("RESOLVED_ENTITY", item.get("resolved_entity"))
    entity = {str(name).upper(): value for name, value in entity.items()} if isinstance(entity, Mapping) else {}
    if not isinstance(records := entity.get("RECORDS"), list):
        return None
    label = {"RESOLVED_ENTITY_ID": entity.get("ENTITY_ID")}
    return [{**label, **record} if isinstance(record, Mapping) else record for record in records]
