"""JSON Lines: one object a line, each with only the fields that it needs."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.json

from er_monitor.errors import InputError, quoted
from er_monitor.inputs.catalogue import Catalogue, Layout
from er_monitor.inputs.chunk import MAX_LINE_BYTES, TOO_LONG, Chunk, as_bytes, places_read
from er_monitor.inputs.event_fields import field_text
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.values import mask
from er_monitor.model import Invalid

# Longer lines could nest deeply enough to trouble the bulk parser.
_LONGEST_IN_BULK = 8192

# Numbers are kept as they were written, so that an id loses no digit.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


class _Row(NamedTuple):
    roles: dict[str, str | None]
    fields: dict[str, str | None]
    right_fields: dict[str, str | None]
    once: bool


def without_fields(line: bytes) -> str:
    """How a line begins, up to where a record's fields might: at a nested object, or at any name but our own."""
    text = line[:200].decode(errors="backslashreplace")
    if not text.lstrip().startswith("{"):
        return "" if '"' in text else text
    own = r"(?:left|right|record|cluster|(?:left_|right_)?source|score|match|op|time|segment)"
    found = re.search(rf"""(?<=.)[{{\[]|[{{,]\s*+(?!["']?{own}\b)["']?\w[^"':]*["']?\s*:""", text.strip(), re.I)
    return text.strip()[: found.end() if found else None]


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


def _unfolded(item: Any) -> Iterator[Any]:
    """The events in an object: itself, or one for each record of an entity that Senzing exported."""
    entity = item.get("RESOLVED_ENTITY", item.get("resolved_entity")) if isinstance(item, Mapping) else None
    entity = {str(key).upper(): value for key, value in entity.items()} if isinstance(entity, Mapping) else {}
    if not isinstance(entity.get("RECORDS"), list):
        yield item
        return
    for record in entity["RECORDS"]:
        yield {"RESOLVED_ENTITY_ID": entity.get("ENTITY_ID"), **record} if isinstance(record, Mapping) else record


def _roles_by_name(layout: Layout, names: Iterable[str]) -> set[tuple[str, str]]:
    return {(role, layout.header[at]) for role, at in layout.columns.items() if layout.header[at] in names}


class JsonLines:
    """Each object has a layout of its own, whatever its neighbours are."""

    def __init__(self, catalogue: Catalogue, reading: Reading | Mapping[str, str], name: str = "the events") -> None:
        reading = reading if isinstance(reading, Reading) else Reading(reading)
        self._catalogue, self._reading, self._name = catalogue, reading, name
        self._find: Callable[[tuple[str, ...]], Layout | None] = lru_cache(1024)(
            partial(reading.find, catalogue, fixed=False)
        )
        self._reported: Callable[[tuple[str, ...]], Layout | None] = lru_cache(1024)(self._report)

    def _report(self, keys: tuple[str, ...]) -> Layout | None:
        if layout := self._find(keys):
            self._reading.report(self._name, self._catalogue, layout, fixed=False)
        return layout

    def whole_rows(self, text: bytes) -> int:
        """How many bytes of these whole lines make whole rows: all."""
        return len(text)

    def parse(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        """Read whole lines. `origin` names a line of the text, counted from 0."""
        carefully = partial(self._parse_by_line, text, origin)
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        if np.diff(ends, prepend=0).max(initial=0) > _LONGEST_IN_BULK or not text.startswith(b"{"):
            return carefully()
        try:
            table = pyarrow.json.read_json(
                pa.py_buffer(text), pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
            )
            layout = self._find(tuple(table.column_names))
            if not layout or len(table) != len(ends) or not self._serves_every_row(layout, table, text):
                return carefully()
        except (pa.ArrowException, InputError, UnicodeError):
            return carefully()
        return Chunk.of(
            self._name,
            layout,
            len(table),
            lambda at: table.column(at).combine_chunks(),
            origin,
            carefully=carefully,
            fixed=False,
        )

    def _serves_every_row(self, layout: Layout, table: pa.Table, text: bytes) -> bool:
        """Whether the layout of all the keys together reads each object as its own layout would."""
        roles = {at: role for role, at in layout.columns.items()}
        if not all(_read_as_written(roles.get(at, ""), table.column(at).type) for at in places_read(layout)):
            return False
        score = layout.columns.get("score")
        if score is not None and score < table.num_columns and table.column(score).null_count:
            name = re.escape(json.dumps(layout.header[score], ensure_ascii=False).encode())
            if re.search(name + rb"\s*:\s*null", text):  # a blank score, which the table cannot tell from none
                return False
        shapes = list(_shapes(table))
        for keys in shapes:
            own = self._find(keys)
            if not own or _roles_by_name(own, own.header) != _roles_by_name(layout, own.header):
                return False
            if own.known is not layout.known and not (own.known.own and layout.known.own):
                return False
        return all(map(self._reported, shapes))

    def _parse_by_line(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        lines = ((number, line) for number, line in enumerate(text.split(b"\n")) if line.strip())
        return self.parse_each(lines, origin)

    def parse_each(
        self, items: Iterable[tuple[int, Any]], origin: Callable[[int], str], from_json: bool = False
    ) -> Chunk:
        """Read numbered lines, or mappings that are parsed already.

        In a mapping, a score of None is no score, unless it came `from_json`, where null is a blank one.
        """
        rows: list[_Row] = []
        numbers, unreadable = [], []
        for number, item in items:
            is_line = isinstance(item, bytes)
            try:
                found = [
                    self._row(each, is_line or from_json) for each in _unfolded(_object(item) if is_line else item)
                ]
            except InputError as error:
                unreadable.append(
                    Invalid(origin(number), str(error), without_fields(item) if is_line else "", len(rows))
                )
            else:
                rows += found
                numbers += [number] * len(found)
        return Chunk(
            self._name,
            _columns([row.roles for row in rows]),
            lambda row: origin(numbers[row]),
            unreadable,
            fixed=False,
            once=[row.once for row in rows],
            fields=_columns([row.fields for row in rows]),
            right_fields=_columns([row.right_fields for row in rows]),
        )

    def _row(self, item: Any, from_json: bool) -> _Row:
        if not isinstance(item, Mapping):
            raise InputError("expected one JSON object a line")
        keys = tuple(map(str, item))
        if not (layout := self._reported(keys)):
            raise InputError(
                f"an id is missing: the fields are {', '.join(map(quoted, keys[:30])) or 'none'}. "
                f"Other names need {self._catalogue.flag} {self._catalogue.example}"
            )
        values = [*item.values(), *layout.constants.values()]
        row = _Row({}, {}, {}, layout.known.once)
        for role, at in layout.columns.items():
            value = values[at]
            if value is None:
                row.roles[role] = "" if role == "predicate" or (role == "score" and from_json) else None
            elif role == "fields":
                if isinstance(value, Mapping) and not _is_pair(layout, values):
                    row.fields.update({str(k): field_text(v) for k, v in value.items() if self._reading.wants(str(k))})
            elif not isinstance(value, list | dict | tuple | bytes | bool) or (role == "match" and value in (0, 1)):
                row.roles[role] = str(value)
            elif role != "rule":
                by_column = all(isinstance(each, dict) for each in values)
                remedy = '; with pandas, write to_json(orient="records")' if by_column else ""
                raise InputError(f"{role} must be text or a number, not {_what(value)}{remedy}")
        if layout.fields:
            row.fields.update({name: field_text(values[at]) for name, at in layout.fields.items()})
            row.right_fields.update({name: field_text(values[at]) for name, at in layout.right_fields.items()})
        return row


def _what(value: object) -> str:
    return quoted(value) if isinstance(value, bool) else "an object" if isinstance(value, dict) else "a list"


def _is_pair(layout: Layout, values: list[Any]) -> bool:
    left, right = (values[layout.columns[role]] if role in layout.columns else None for role in ("left", "right"))
    return right not in (None, "") and str(left).strip() != str(right).strip()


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


def _columns(rows: list[dict[str, str | None]]) -> dict[str, pa.Array]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: as_bytes([row.get(name) for row in rows]) for name in names}


def _object(line: bytes) -> Any:
    if len(line) > MAX_LINE_BYTES:
        raise InputError(TOO_LONG)
    try:
        return DECODER.decode(line.decode("utf-8-sig"))
    except UnicodeError:
        raise InputError("the line is not valid UTF-8; another encoding needs --encoding") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"the line is not JSON ({error.msg}, column {error.colno}); expected one object a line"
        ) from None
    except RecursionError:
        raise InputError("the line nests too deeply") from None
