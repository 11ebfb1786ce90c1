"""Expand a table that has one row for each cluster, with a list of its records, into one row for each record."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import Chunk, as_bytes
from er_monitor.inputs.value_parsing import is_missing_word, texts
from er_monitor.model import InvalidEvent

_BRACKETED = re.compile(r"(?:c?\(|\[|\{)(.*)[\]})]", re.S)
_ITEM = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,"'\[\]{}][^,\[\]{}]*))\s*,?\s*""", re.S)


def parse_members(cell: str) -> list[str] | None:
    """Split a list as JSON, Python, R or PostgreSQL writes it, or ids joined by `|`, `;` or `,`. None if malformed.

    >>> [parse_members(cell) for cell in ('["a", 7]', "['a' 'b']", "{a,b}", "a|b,c", "a", '["a", {"id": 1}]')]
    [['a', '7'], ['a', 'b'], ['a', 'b'], ['a', 'b,c'], ['a'], None]
    """
    if not (bracketed := _BRACKETED.fullmatch(cell)):
        separator = next((mark for mark in "|;," if mark in cell), ",")
        return None if cell.startswith(("[", "{")) else [each for each in cell.split(separator) if each.strip()]
    try:
        items = json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        inside, items, at = bracketed[1].strip(), [], 0
        while found := _ITEM.match(inside, at):
            items.append(found[3] or re.sub(r"\\(.)", r"\1", found[1] or found[2] or ""))
            at = found.end()
        if re.fullmatch(r"\d+(\s+\d+)+", inside):  # NumPy prints no commas
            return inside.split()
        return items if at == len(inside) and "..." not in inside.split() else None
    if items == {}:
        return []
    return items if isinstance(items, list) and all(isinstance(each, str) for each in items) else None


def _lists(column: pa.Array) -> tuple[pa.Array, dict[int, str]]:
    """Return a column as an array of lists, with the error of each row that holds none."""
    if pa.types.is_nested(column.type) and hasattr(column.type, "value_type"):
        return column, {}
    cells, undecodable = texts(column)
    cells = pc.if_else(is_missing_word(cells), "", cells)
    lists = [parse_members(cell) for cell in cells.to_pylist()]
    errors = {row: 'members is not a list of ids, such as ["a", "b"]' for row, ids in enumerate(lists) if ids is None}
    errors |= dict.fromkeys(np.flatnonzero(undecodable).tolist(), "members is not valid UTF-8; add --encoding")
    offsets = np.cumsum([0, *(len(ids or ()) for ids in lists)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, as_bytes([each for ids in lists for each in ids or ()])), errors


def expand_members(chunk: Chunk, label_role: str) -> Chunk:
    """Replace the role `members` with `record`. Without a `label_role` column, the first member labels its cluster.

    A cluster with no members counts as skipped.
    """
    if "members" not in chunk.columns:
        return chunk
    columns = dict(chunk.columns)
    given = columns.pop("members")
    if pa.types.is_struct(given.type) or pa.types.is_map(given.type):
        raise InputError(f"{chunk.name}: the members column holds {given.type}, not lists of ids")
    lists, errors = _lists(given)
    sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
    # In JSON Lines, an object without the key is some other event, and keeps its one row.
    other = np.zeros(len(chunk), bool) if chunk.fixed else given.is_null().to_numpy(zero_copy_only=False)
    if chunk.reparse and not (sizes + other).all():  # to drop empty rows, and to number the lines of errors
        return expand_members(chunk.reparse(), label_role)
    parent = np.repeat(np.arange(len(chunk)), sizes + other)
    is_member = ~other[parent]

    def spread(values: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        return {name: _takeable(column).take(parent) for name, column in values.items()}

    columns = spread(columns)
    members = _takeable(lists.flatten())
    firsts = (np.cumsum(sizes) - sizes)[parent]
    records = members.take(pa.array(np.cumsum(is_member) - 1, mask=~is_member))
    columns["record"] = records if chunk.fixed or "record" not in columns else _either(records, columns["record"])
    if label_role not in columns:
        columns[label_role] = members.take(pa.array(firsts, mask=~is_member))
    # A line that could not be read comes before the row that has its number.
    lost = [*chunk.unreadable, *(InvalidEvent(chunk.origin(row), cause, after=row) for row, cause in errors.items())]
    reparse = chunk.reparse
    return replace(
        chunk,
        columns=columns,
        origin=lambda row: chunk.origin(int(parent[row])),
        unreadable=[
            replace(bad, after=int(np.searchsorted(parent, bad.after))) for bad in sorted(lost, key=lambda b: b.after)
        ],
        skipped=chunk.skipped + int((sizes + other == 0).sum()) - len(errors),
        reparse=reparse and (lambda: expand_members(reparse(), label_role)),
        lists_once=np.broadcast_to(chunk.lists_once, len(chunk))[parent].tolist(),
        fields=spread(chunk.fields),
        right_fields=spread(chunk.right_fields),
        unused=spread(chunk.unused),
    )


def _takeable(column: pa.Array) -> pa.Array:
    """Convert the string views that Polars uses, as Arrow cannot take rows from them."""
    return column.cast(pa.string()) if column.type == pa.string_view() else column


def _either(first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.coalesce(first.cast(pa.binary()), second.cast(pa.string()).cast(pa.binary()))
