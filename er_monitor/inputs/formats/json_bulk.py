"""Parse JSON Lines all at once, where that is sure to give what parsing each line would."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.json

from er_monitor.errors import InputError
from er_monitor.inputs.catalogue import Layout
from er_monitor.inputs.chunk import places_read
from er_monitor.inputs.values import mask

# Longer lines could nest deeply enough to trouble the bulk parser.
_LONGEST_IN_BULK = 8192

Keys = tuple[str, ...]


def read_in_bulk(
    text: bytes, find: Callable[[Keys], Layout | None], dotted: bool
) -> tuple[pa.Table, Layout, list[Keys]] | None:
    """A table of all the keys, its layout, and the distinct sets of keys that the objects have. None if in doubt."""
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    if np.diff(ends, prepend=0).max(initial=0) > _LONGEST_IN_BULK or not text.startswith(b"{"):
        return None
    try:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        table = pyarrow.json.read_json(pa.py_buffer(text), options)
        layout = find(tuple(table.column_names))
        if (
            not layout
            or len(table) != len(ends)
            or _hides_events(table, dotted)
            or not _keeps_values(layout, table, text)
        ):
            return None
        shapes = list(_shapes(table))
        return (table, layout, shapes) if all(_agrees(find(keys), layout) for keys in shapes) else None
    except (pa.ArrowException, InputError, UnicodeError):
        return None


def _hides_events(table: pa.Table, dotted: bool) -> bool:
    """Envelopes have no layout of their own, and so are found without this."""
    nested = dotted and any(pa.types.is_nested(kind) for kind in table.schema.types)
    return nested or "__deleted" in table.column_names


def _keeps_values(layout: Layout, table: pa.Table, text: bytes) -> bool:
    roles = {at: role for role, at in layout.columns.items()}
    if not all(_read_as_written(roles.get(at, ""), table.column(at).type) for at in places_read(layout)):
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
    return own.known is common.known or (own.known.own and common.known.own)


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


def _shapes(table: pa.Table) -> Iterator[tuple[str, ...]]:
    """The distinct sets of keys that the rows have values for, in the order in which they first come."""
    rows = np.zeros(1, int)
    if gapped := [column for column in table.columns if column.null_count]:
        code = np.zeros(len(table), np.int64)
        for count, column in enumerate(gapped, 1):
            code = 2 * code + mask(column.combine_chunks().is_valid())
            if count % 32 == 0:  # make room for more bits
                code = np.unique(code, return_inverse=True)[1]
        rows = np.sort(np.unique(code, return_index=True)[1])
    columns = list(zip(table.column_names, table.columns, strict=True))
    for row in rows.tolist():
        yield tuple(name for name, column in columns if column[row].is_valid)
