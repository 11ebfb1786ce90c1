"""Extract the records' fields that events carry: a record event's `fields`, and Splink's NAME_l and NAME_r."""

import json
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa

from er_monitor.errors import quoted
from er_monitor.inputs.chunk import Chunk, as_bytes
from er_monitor.inputs.field_text import field_text, field_texts
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.row_parser import RowParser
from er_monitor.inputs.value_parsing import mask, texts
from er_monitor.model import DECISION, DELETE, Array, Events


def _object_columns(column: pa.Array) -> dict[str, pa.Array]:
    """Split a column of structs, maps or JSON objects into a column for each key. Other values have no keys."""
    if pa.types.is_struct(column.type):
        return dict(zip(column.type.names, column.flatten(), strict=True))
    objects = []
    for value in column.to_pylist():
        with suppress(ValueError, TypeError, RecursionError):
            value = dict(value) if isinstance(value, list) else json.loads(value, parse_int=str, parse_float=str)
        objects.append(value if isinstance(value, dict) else {})
    names = dict.fromkeys(name for each in objects for name in each)
    return {str(name): as_bytes([field_text(each.get(name)) for each in objects]) for name in names}


def _table(
    columns: Mapping[str, pa.Array], records: pa.StringArray, rows: Array, kept: Array, null_is_empty: bool
) -> pa.Table:
    """Tabulate the fields of the events numbered in `rows`. `kept` maps an event's number to its row in `columns`."""
    fields = [field_texts(column.take(kept[rows]))[0] for column in columns.values()]
    if null_is_empty:
        fields = [column.fill_null("") for column in fields]
    table = pa.table(
        {"row": rows, "record": records.take(rows), "fields": pa.StructArray.from_arrays(fields, list(columns))}
    )
    return table.filter(np.logical_or.reduce([mask(column.is_valid()) for column in fields]))


def check_encoding(rows: RowParser, used: Array) -> None:
    """Refuse the `used` rows that have a field that is not valid UTF-8. The error does not quote the value."""
    chunk = rows.chunk
    carried = [("fields", chunk.columns["fields"])] if "fields" in chunk.columns else []
    for name, column in (*chunk.fields.items(), *chunk.right_fields.items(), *carried):
        if column.type == pa.binary():
            cause = f"the field {quoted(name)} is not valid UTF-8; the file needs --encoding, such as cp1252"
            rows.refuse(used & texts(column)[1], cause)


def carried_fields(chunk: Chunk, events: Events, kept: Array, context: ReadContext) -> pa.Table | None:
    """Build `Batch.fields` for the events of a chunk. `kept` is a bool mask of the rows that became events."""
    if not chunk.fields and "fields" not in chunk.columns:
        return None
    kept = np.flatnonzero(kept)
    decided = events.kind == DECISION
    present = events.kind != DELETE
    tables = []
    if "fields" in chunk.columns:
        members = {name: each for name, each in _object_columns(chunk.columns["fields"]).items() if context.wants(name)}
        if members:
            tables.append(_table(members, events.left, np.flatnonzero(present & ~decided), kept, False))
    if chunk.fields:
        tables.append(_table(chunk.fields, events.left, np.flatnonzero(present), kept, chunk.fixed))
    if chunk.right_fields:
        tables.append(_table(chunk.right_fields, events.right, np.flatnonzero(decided), kept, chunk.fixed))
    if not sum(map(len, tables)):
        return None
    return pa.concat_tables(tables, promote_options="permissive").sort_by("row").combine_chunks()
