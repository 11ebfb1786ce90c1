"""Parse a block of JSON Lines with Arrow, where that is certain to equal parsing each line."""

import json
import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.json

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import columns_needed
from er_monitor.inputs.layout_matching import Layout

# Longer lines could nest deeply enough to trouble the bulk parser.
_LONGEST_IN_BULK = 8192

Keys = tuple[str, ...]


def read_in_bulk(
    text: bytes, find: Callable[[Keys], Layout | None], dotted: bool
) -> tuple[pa.Table, Layout, list[Keys]] | None:
    """Parse whole lines in one call.

    Args:
        text: The lines.
        find: Returns the layout for a set of keys.
        dotted: Whether --columns names any nested path.

    Returns:
        A table with a column for every key, its layout, and the distinct sets of keys that the objects have. None if
            the text must be parsed line by line.
    """
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    if np.diff(ends, prepend=0).max(initial=0) > _LONGEST_IN_BULK or not text.startswith(b"{"):
        return None
    try:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        table = pyarrow.json.read_json(pa.py_buffer(text), options)
        layout = find(tuple(table.column_names))
        if not layout or len(table) != len(ends) or _needs_unwrapping(table, dotted):
            return None
        if not _keeps_values(layout, table, text):
            return None
        key_sets = _key_sets(table)
        return (table, layout, key_sets) if all(_agrees(find(keys), layout) for keys in key_sets) else None
    except (pa.ArrowException, InputError, UnicodeError):
        return None


def _needs_unwrapping(table: pa.Table, dotted: bool) -> bool:
    """Whether the objects must be flattened or unwrapped. Other envelopes fit no layout, so need no test here."""
    nested = dotted and any(pa.types.is_nested(kind) for kind in table.schema.types)
    return nested or "__deleted" in table.column_names


def _keeps_values(layout: Layout, table: pa.Table, text: bytes) -> bool:
    """Whether the table holds the needed values exactly as the text has them."""
    roles = {at: role for role, at in layout.columns.items()}
    if not all(_read_as_written(roles.get(at, ""), table.column(at).type) for at in columns_needed(layout)):
        return False
    score = layout.columns.get("score")
    if score is None or score in layout.constants or not table.column(score).null_count:
        return True
    # A table cannot tell a blank score from none.
    return not re.search(
        re.escape(json.dumps(layout.header[score], ensure_ascii=False).encode()) + rb"\s*:\s*null", text
    )


def _agrees(own: Layout | None, common: Layout) -> bool:
    """Whether the layout of all the keys together reads an object as its own layout would."""
    if not own or _roles_by_name(own, own.header) != _roles_by_name(common, own.header):
        return False
    return own.known is common.known or (own.known.native and common.known.native)


def _read_as_written(role: str, kind: pa.DataType) -> bool:
    """Whether the bulk parser's guess at a column's type has kept its values."""
    if role == "fields" and pa.types.is_struct(kind):
        return all(_read_as_written("", child.type) for child in kind)
    return (
        (kind in (pa.string(), pa.int64(), pa.null()) and role != "fields")
        or (kind == pa.float64() and role in ("score", "time", "weight"))
        or (kind == pa.bool_() and role == "match")
        or (pa.types.is_timestamp(kind) and role == "time")
    )


def _roles_by_name(layout: Layout, names: Iterable[str]) -> set[tuple[str, str]]:
    return {(role, layout.header[at]) for role, at in layout.columns.items() if layout.header[at] in names}


def _key_sets(table: pa.Table) -> list[Keys]:
    """List the distinct sets of keys that the rows have values for."""
    gaps = {column: table[column].is_valid() for column in table.column_names if table[column].null_count}
    distinct = pa.table(gaps).group_by(list(gaps), use_threads=False).aggregate([]).to_pylist() if gaps else [{}]
    return [tuple(name for name in table.column_names if given.get(name, True)) for given in distinct]
