"""Read JSON Lines: one object a line, each with only the keys that it needs."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.json

from er_monitor.errors import InputError, quoted
from er_monitor.inputs.chunk import MAX_LINE_BYTES, TOO_LONG, Chunk, as_bytes
from er_monitor.inputs.field_text import field_text
from er_monitor.inputs.formats.debezium import ChangeReader, RowKind
from er_monitor.inputs.formats.envelopes import WRAPPING_KEYS, unwrapped
from er_monitor.inputs.formats.json_bulk import read_in_bulk
from er_monitor.inputs.layout_matching import Catalogue, Layout
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import InvalidEvent

# Numbers are kept as they were written, so that an id loses no digit.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


class _Row(NamedTuple):
    roles: dict[str, str | None]
    fields: dict[str, str | None]
    right_fields: dict[str, str | None]
    lists_once: bool
    unused: Mapping[str, str | None] = {}


def without_fields(line: bytes) -> str:
    """Return the start of a line for an error, cut before any nested object or foreign key that may hold fields."""
    text = line[:200].decode(errors="backslashreplace")
    if not text.lstrip().startswith("{"):
        return "" if '"' in text else text
    own = r"(?:left|right|record|cluster|(?:left_|right_)?source|score|match|op|time|segment)"
    found = re.search(rf"""(?<=.)[{{\[]|[{{,]\s*+(?!["']?{own}\b)["']?\w[^"':]*["']?\s*:""", text.strip(), re.I)
    return text.strip()[: found.end() if found else None]


class JsonLinesParser:
    """Parses JSON objects into chunks. Each object is matched to a layout by its own keys."""

    def __init__(self, catalogue: Catalogue, context: ReadContext, name: str = "the events") -> None:
        self._catalogue = catalogue
        self._context = context
        self._name = name
        self._dotted = any("." in column for column in context.columns.values())
        self._find = lru_cache(1024)(partial(context.find_layout, catalogue, fixed=False))
        self.changes = ChangeReader(self._find, context, name)
        self._find_and_report = lru_cache(1024)(self._report)

    def _report(self, keys: tuple[str, ...]) -> Layout | None:
        if layout := self._find(keys):
            self.changes.observe(layout)
            self._context.report_layout(self._name, self._catalogue, layout, fixed=False)
        return layout

    def whole_rows(self, text: bytes) -> int:
        """Count the leading bytes of these whole lines that form whole rows. In JSON Lines, all do."""
        return len(text)

    def parse(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        """Parse whole lines. `origin` describes a line of the text, counted from 0."""
        reparse = partial(self._parse_by_line, text, origin)
        if not (found := read_in_bulk(text, self._find, self._dotted)):
            return reparse()
        table, layout, shapes = found
        for keys in shapes:
            self._find_and_report(keys)
        return Chunk.of(
            self._name,
            layout,
            len(table),
            lambda at: table.column(at).combine_chunks(),
            origin,
            reparse=reparse,
            fixed=False,
        )

    def _parse_by_line(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        lines = ((number, line) for number, line in enumerate(text.split(b"\n")) if line.strip())
        return self.parse_each(lines, origin)

    def parse_each(
        self, items: Iterable[tuple[int, Any]], origin: Callable[[int], str], from_json: bool = False
    ) -> Chunk:
        """Parse objects one by one.

        Args:
            items: Pairs of a number and either a line of bytes or a mapping.
            origin: Describes the item with a given number.
            from_json: Whether the mappings were decoded from JSON. There a null score is a blank one, which may be
                invalid; in a Python mapping, None is no score.
        """
        rows: list[_Row] = []
        numbers, unreadable, skipped = [], [], 0
        for number, item in items:
            is_line = isinstance(item, bytes)
            try:
                found = self._rows(_decode_line(item) if is_line else item, is_line or from_json)
            except InputError as error:
                start = without_fields(item) if is_line else ""
                unreadable.append(InvalidEvent(origin(number), str(error), start, len(rows)))
            else:
                rows += found
                numbers += [number] * len(found)
                skipped += not found
        return Chunk(
            self._name,
            _columns([row.roles for row in rows]),
            lambda row: origin(numbers[row]),
            unreadable,
            skipped=skipped,
            fixed=False,
            lists_once=[row.lists_once for row in rows],
            fields=_columns([row.fields for row in rows]),
            right_fields=_columns([row.right_fields for row in rows]),
            unused=_columns([row.unused for row in rows]),
        )

    def _rows(self, item: Any, from_json: bool) -> list[_Row]:
        """Convert an object to rows. An envelope may hold none, or several."""
        if isinstance(item, Mapping) and WRAPPING_KEYS.isdisjoint(item) and not self._dotted:
            return [self._row(item, from_json)]
        rows = []
        for each, kind in unwrapped(item, self._context.columns, self.changes):
            row = _Row(each, {}, {}, False) if kind is RowKind.RETRACTION else self._row(each, from_json)
            rows.append(row._replace(lists_once=False) if kind is RowKind.WRITTEN else row)
        return rows

    def _row(self, item: Any, from_json: bool) -> _Row:
        if not isinstance(item, Mapping):
            raise InputError("expected one JSON object a line")
        keys = tuple(map(str, item))
        if not (layout := self._find_and_report(keys)):
            raise InputError(
                f"an id is missing: the fields are {', '.join(map(quoted, keys[:30])) or 'none'}. "
                f"Other names need {self._catalogue.flag} {self._catalogue.example}"
            )
        values = [*item.values(), *layout.constants.values()]
        unused = {name: field_text(values[at]) for name, at in layout.watched.items() if _is_single(values[at])}
        row = _Row({}, {}, {}, layout.known.lists_once, unused)
        for role, at in layout.columns.items():
            value = values[at]
            if value is None:
                row.roles[role] = "" if role == "predicate" or (role == "score" and from_json) else None
            elif role == "fields":
                if isinstance(value, Mapping) and not _is_pair(layout, values):
                    row.fields.update({str(k): field_text(v) for k, v in value.items() if self._context.wants(str(k))})
            elif role == "members" and isinstance(value, list | tuple):
                row.roles[role] = json.dumps(value, default=str)
            elif _is_single(value) and (role in ("match", "deleted") or not isinstance(value, bool)):
                row.roles[role] = str(value)
            elif role != "rule":
                by_column = all(isinstance(each, dict) for each in values)
                remedy = '; with pandas, write to_json(orient="records")' if by_column else ""
                if role == "record" and isinstance(value, list):
                    remedy = f"; for a list of a cluster's records, use {self._catalogue.flag} members=NAME"
                raise InputError(f"{role} must be text or a number, not {_describe_type(value)}{remedy}")
        if layout.fields:
            for name, at in layout.fields.items():
                row.fields.update(
                    _features(name, values[at]) if self._catalogue.private else {name: field_text(values[at])}
                )
            row.right_fields.update({name: field_text(values[at]) for name, at in layout.right_fields.items()})
        return row


def _is_single(value: object) -> bool:
    return not isinstance(value, list | dict | tuple | bytes)


def _features(name: str, value: object) -> dict[str, str | None]:
    """Convert a record's value to fields. In a list of objects, such as Senzing's FEATURES, each key is a field."""
    if not (isinstance(value, list) and value and all(isinstance(each, dict) for each in value)):
        return {name: field_text(value)}
    keys = dict.fromkeys(key for each in value for key in each)
    return {key: field_text([each.get(key) for each in value]) for key in keys}


def _describe_type(value: object) -> str:
    return quoted(value) if isinstance(value, bool) else "an object" if isinstance(value, dict) else "a list"


def _is_pair(layout: Layout, values: list[Any]) -> bool:
    left, right = (values[layout.columns[role]] if role in layout.columns else None for role in ("left", "right"))
    return right not in (None, "") and str(left).strip() != str(right).strip()


def _columns(rows: list[Mapping[str, str | None]]) -> dict[str, pa.Array]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: as_bytes([row.get(name) for row in rows]) for name in names}


def _decode_line(line: bytes) -> Any:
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
