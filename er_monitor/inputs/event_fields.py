"""The records' fields that events carry: a record event's `fields`, and Splink's NAME_l and NAME_r."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.inputs.chunk import Chunk, as_bytes
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.values import mask, texts
from er_monitor.model import DECISION, DELETE, Array, Events


def field_text(value: Any) -> str | None:
    """A JSON or Python value as text."""
    if isinstance(value, list | dict | tuple | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None or value != value else str(value)


def _object_columns(column: pa.Array) -> dict[str, pa.Array]:
    """The members of a column of structs, of maps, or of JSON texts. Anything else has none."""
    if pa.types.is_struct(column.type):
        return dict(zip(column.type.names, column.flatten(), strict=True))
    objects = []
    for value in column.to_pylist():
        with suppress(ValueError, TypeError, RecursionError):
            value = dict(value) if isinstance(value, list) else json.loads(value, parse_int=str, parse_float=str)
        objects.append(value if isinstance(value, dict) else {})
    names = dict.fromkeys(name for each in objects for name in each)
    return {str(name): as_bytes([field_text(each.get(name)) for each in objects]) for name in names}


def _tidy(column: pa.Array, null_is_empty: bool) -> pa.Array:
    if pa.types.is_nested(column.type):
        return column
    text = texts(column.dictionary_decode() if pa.types.is_dictionary(column.type) else column)[0]
    return text if null_is_empty else pc.if_else(column.is_valid(), text, None)


def _table(columns: Mapping[str, pa.Array], records: pa.StringArray, rows: Array, kept: Array, blank: bool) -> pa.Table:
    """The fields of some events. `kept` gives each event's row in the columns."""
    fields = [_tidy(column.take(kept[rows]), blank) for column in columns.values()]
    table = pa.table(
        {"row": rows, "record": records.take(rows), "fields": pa.StructArray.from_arrays(fields, list(columns))}
    )
    return table.filter(np.logical_or.reduce([mask(column.is_valid()) for column in fields]))


def carried_fields(chunk: Chunk, events: Events, kept: Array, reading: Reading) -> pa.Table | None:
    """What `Batch.fields` holds, for the events that are the `kept` rows of a chunk."""
    if not chunk.fields and "fields" not in chunk.columns:
        return None
    kept, decided, present = np.flatnonzero(kept), events.kind == DECISION, events.kind != DELETE
    blank, tables = chunk.fixed, []
    if "fields" in chunk.columns:
        members = {name: each for name, each in _object_columns(chunk.columns["fields"]).items() if reading.wants(name)}
        if members:
            tables.append(_table(members, events.left, np.flatnonzero(present & ~decided), kept, False))
    if chunk.fields:
        tables.append(_table(chunk.fields, events.left, np.flatnonzero(present), kept, blank))
    if chunk.right_fields:
        tables.append(_table(chunk.right_fields, events.right, np.flatnonzero(decided), kept, blank))
    if not sum(map(len, tables)):
        return None
    return pa.concat_tables(tables, promote_options="permissive").sort_by("row").combine_chunks()
