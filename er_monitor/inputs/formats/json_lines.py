"""JSON Lines: one object a line, each with only the fields that it needs."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from er_monitor.errors import InputError, quoted
from er_monitor.inputs.chunk import MAX_LINE_BYTES, TOO_LONG, Chunk, as_bytes
from er_monitor.inputs.layouts import Catalogue, Layout
from er_monitor.model import Invalid

# Longer lines could nest deeply enough to trouble the bulk parser.
_LONGEST_IN_BULK = 8192

# Numbers are kept as they were written, so that an id loses no digit.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode


def _read_as_written(role: str, kind: pa.DataType) -> bool:
    """Whether the bulk parser's guess at a column's type has kept its values."""
    plain = kind in (pa.string(), pa.int64(), pa.null())
    return (
        plain
        or (kind == pa.float64() and role in ("score", "time", "weight"))
        or (kind == pa.bool_() and role == "match")
        or (pa.types.is_timestamp(kind) and role == "time")
    )


class JsonLines:
    def __init__(self, catalogue: Catalogue, chosen: Mapping[str, str]) -> None:
        self._catalogue, self._chosen = catalogue, chosen
        self._layout: Callable[[tuple[str, ...]], Layout | None] = lru_cache(1024)(
            partial(catalogue.match, chosen=chosen, fixed=False)
        )

    def whole_rows(self, text: bytes) -> int:
        return len(text)

    def parse(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        """`origin` names a line of the text, counted from 0."""
        carefully = partial(self._parse_by_line, text, origin)
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        if np.diff(ends, prepend=0).max(initial=0) > _LONGEST_IN_BULK or not text.startswith(b"{"):
            return carefully()
        try:
            table = pyarrow.json.read_json(
                pa.py_buffer(text), pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
            )
            layout = self._layout(tuple(table.column_names))
        except (pa.ArrowException, InputError, UnicodeError):
            return carefully()
        if not layout or len(table) != len(ends):
            return carefully()
        columns = {role: table.column(index).combine_chunks() for role, index in layout.columns.items()}
        if not all(_read_as_written(role, column.type) for role, column in columns.items()):
            return carefully()
        return Chunk(layout.name, columns, origin, carefully=carefully)

    def _parse_by_line(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        lines = ((number, line) for number, line in enumerate(text.split(b"\n")) if line.strip())
        return self.parse_each(lines, origin)

    def parse_each(self, items: Iterable[tuple[int, Any]], origin: Callable[[int], str]) -> Chunk:
        """Read numbered lines, or mappings that are parsed already."""
        rows: list[dict[str, str | None]] = []
        name, numbers, unreadable = "", [], []
        for number, item in items:
            try:
                name, row = self._row(self._object(item) if isinstance(item, bytes) else item)
            except InputError as error:
                start = item[:200].decode(errors="backslashreplace") if isinstance(item, bytes) else ""
                unreadable.append(Invalid(origin(number), str(error), start, len(rows)))
            else:
                rows.append(row)
                numbers.append(number)
        roles = dict.fromkeys(role for row in rows for role in row)
        columns = {role: as_bytes([row.get(role) for row in rows]) for role in roles}
        return Chunk(name, columns, lambda row: origin(numbers[row]), unreadable)

    @staticmethod
    def _object(line: bytes) -> Any:
        if len(line) > MAX_LINE_BYTES:
            raise InputError(TOO_LONG)
        try:
            return _decode(line.decode("utf-8-sig"))
        except UnicodeError:
            raise InputError("the line is not valid UTF-8; another encoding needs --encoding") from None
        except json.JSONDecodeError as error:
            raise InputError(
                f"the line is not JSON ({error.msg}, column {error.colno}); expected one object a line"
            ) from None
        except RecursionError:
            raise InputError("the line nests too deeply") from None

    def _row(self, item: Any) -> tuple[str, dict[str, str | None]]:
        if not isinstance(item, Mapping):
            raise InputError("expected one JSON object a line")
        keys = tuple(map(str, item))
        if not (layout := self._layout(keys)):
            raise InputError(
                f"an id is missing: the fields are {', '.join(map(quoted, keys[:30])) or 'none'}. "
                f"Other names need {self._catalogue.flag} {self._catalogue.example}"
            )
        values, row = list(item.values()), {}
        for role, index in layout.columns.items():
            value = values[index]
            if isinstance(value, list | dict | tuple | bytes) or (isinstance(value, bool) and role != "match"):
                raise InputError(f"{role} must be text or a number, not {quoted(value)}")
            row[role] = None if value is None else str(value)
        return layout.name, row
