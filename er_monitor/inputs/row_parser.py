"""Parse the columns of a chunk, and record the first error in each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import InputError, quoted
from er_monitor.inputs import value_parsing
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.column_names import normalised
from er_monitor.inputs.id_warnings import joined_ids, odd_ids
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import NO_MATCH_GIVEN, Array, InvalidEvent
from er_monitor.notices import NoticeCode

MAX_ID_BYTES = 1024
_NEVER = r"^(0000-00-00|0001-01-01|1970-01-01|9999-12-31|infinity|NaT|active|live|current)"  # in place of a blank
_FLOAT_ID = r"^-?\d+(\.0|([.,]\d+)?[eE]\+\d+)$"


class RowParser:
    """Parses a chunk's columns by role, and marks the rows that are invalid.

    A role that the chunk lacks reads as empty. Every array that is returned has one value for each row of the chunk.

    Attributes:
        chunk: The unchecked rows.
        context: The options for this input.
        columns: The chunk's single-valued columns, by role.
        invalid: A bool mask of the rows that have been refused so far.

    Raises:
        InputError: A role's column holds lists or objects.
    """

    def __init__(self, chunk: Chunk, context: ReadContext) -> None:
        self.chunk = chunk
        self.context = context
        self.columns = {
            role: column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            for role, column in chunk.columns.items()
            if role != "fields" and not (role == "rule" and pa.types.is_nested(column.type))
        }
        for role, column in self.columns.items():
            if pa.types.is_nested(column.type):
                raise InputError(f"{chunk.origin(0)}: the {role} column holds {column.type}, not single values")
        self.invalid = np.zeros(len(chunk), bool)
        self._causes: dict[int, str] = {}
        self._texts: dict[str, pa.StringArray] = {}

    def refuse(self, rows: Array, cause: str, role: str | None = None) -> None:
        """Mark the rows of a bool mask as invalid. `{}` in the cause stands for the row's value in `role`."""
        for row in np.flatnonzero(rows & ~self.invalid).tolist():
            self._causes[row] = cause.replace("{}", quoted(self._raw_text(role, row))) if role else cause
        self.invalid |= rows

    def has(self, role: str) -> Array:
        """Return a bool mask of the rows that have this role, even with an empty value."""
        if role in self.columns and not self.chunk.fixed:
            return value_parsing.mask(self.columns[role].is_valid())
        return np.full(len(self.chunk), role in self.columns)

    def _remedy(self, role: str) -> str:
        """Return advice to append to an error in a column that got its role only from its name."""
        heading = self.chunk.headings.get(role, role)
        if normalised(heading) == role or role in self.context.columns or not self.chunk.fixed:
            return ""
        return f"; if the column {quoted(heading)} is something else, name no column for the role, as in {role}="

    def _raw_text(self, role: str, row: int) -> str:
        value = self.columns[role][row]
        if pa.types.is_timestamp(value.type):
            return str(value.value)
        value = value.as_py()
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)

    def text(self, role: str) -> pa.StringArray:
        """Parse a column as trimmed text, "" where it is missing."""
        if role not in self.columns:
            return pa.repeat("", len(self.chunk))
        if role in self._texts:
            return self._texts[role]
        column, bad = value_parsing.texts(self.columns[role])
        self._texts[role] = column
        cause = "is not valid UTF-8 (it holds a lone surrogate, or the file needs --encoding, such as cp1252)"
        self.refuse(bad, f"{role} {{}} {cause}", role)
        self.refuse(value_parsing.lengths(column) > MAX_ID_BYTES, f"{role} {{}} is over 1 KiB", role)
        return column

    def ids(self, role: str, source: str | None = None) -> pa.StringArray:
        """Parse a column of ids. They become `source:id` where the row has a value in the role `source`."""
        column = self.text(role)
        if role in self.columns and role in ("left", "right", "record"):
            self._check_float_ids(role, column)
            self._warn_odd_ids(role, column)
        if source not in self.columns:
            return column
        sources = self.text(str(source))
        sourced = (value_parsing.lengths(sources) > 0) & (value_parsing.lengths(column) > 0)
        return pc.if_else(sourced, pc.binary_join_element_wise(sources, column, ":"), column)

    def null_ids(self, role: str) -> Array:
        """Return a bool mask of the rows whose id is one that --null-ids names."""
        if not (words := list(filter(None, self.context.null_ids))) or role not in self.columns:
            return np.zeros(len(self.chunk), bool)
        return value_parsing.mask(pc.is_in(self.text(role), pa.array(words)))

    def _warn_odd_ids(self, role: str, column: pa.StringArray) -> None:
        """Add notices for ids that look like a missing value or like a list."""
        context = self.context
        name = context.source or self.chunk.name
        missing, lists = odd_ids(column)
        if context.null_ids != ("",) and (missing := [each for each in missing if each not in context.null_ids]):
            context.notices.add(
                NoticeCode.NULL_IDS,
                f"{name}: the id {quoted(missing[0])} looks like a placeholder, but is read as one record, which "
                f"joins all that are linked to it. If it stands for no record, add --null-ids {quoted(missing[0])}. "
                "If it is a real record, add --null-ids '' to end this notice",
                about=name,
                revise=False,
            )
        label = "cluster" if "cluster" in self.columns else "entity"
        if role == "record" and label in self.columns and self.chunk.fixed and not lists:
            lists = joined_ids(column, self.text(label))
        if lists and "members" not in context.columns and "members" not in self.chunk.headings:
            flag = "--gold-columns" if "entity" in self.columns else "--columns"
            context.notices.add(
                NoticeCode.LIST_IDS,
                f"{name}: the id {quoted(lists[0])} looks like a list, but is read as one record. If each row lists "
                f"the records of a cluster, name that column with {flag} members=NAME. "
                f"If it is one id, add {flag} members= to end this notice",
                about=name,
                revise=False,
            )

    def _check_float_ids(self, role: str, column: pa.StringArray) -> None:
        """Refuse ids in a floating-point column, and add a notice for text ids that look like floats."""
        remedy = "so its digits may be lost. Save the id columns as text or as integers"
        if pa.types.is_floating(self.columns[role].type):
            self.refuse(value_parsing.lengths(column) > 0, f"{role} {{}} is a floating-point number, {remedy}", role)
            return
        text = value_parsing.string_bytes(column).tobytes()
        if b"+" in text or (b"." in text and pc.any(pc.ends_with(column, ".0")).as_py()):
            floats = column.filter(pc.match_substring_regex(column, _FLOAT_ID))
            if len(floats) and not self.context.notices.count(NoticeCode.FLOAT_IDS):
                self.context.notices.add(
                    NoticeCode.FLOAT_IDS,
                    f"{self.chunk.name}: the id {quoted(floats[0])} looks like a number "
                    f"that a spreadsheet or pandas turned into a float, {remedy}. It is read as written, "
                    "and will not match the same id written as an integer",
                )

    def numbers(self, role: str, optional: Array | None = None) -> Array:
        """Parse finite float64 numbers, NaN where missing. In `optional` rows, a word such as NA counts as missing."""
        if role not in self.columns:
            return np.full(len(self.chunk), np.nan)
        column, bad = value_parsing.numbers(self.columns[role], self.chunk.decimal_comma)
        if optional is not None and bad.any():
            text = value_parsing.texts(self.columns[role])[0]
            bad = bad & ~(
                optional
                & value_parsing.is_missing_word(text)
                & value_parsing.mask(pc.not_equal(pc.ascii_lower(text), "nan"))
            )
        self.refuse(bad, f"{role} {{}} is not a finite number, such as 0.93{self._remedy(role)}", role)
        return column

    def booleans(self, role: str) -> Array:
        """Parse match values as int8: 1, 0, UNDECIDED, or NO_MATCH_GIVEN where missing."""
        if role not in self.columns:
            return np.full(len(self.chunk), NO_MATCH_GIVEN, np.int8)
        column, bad = value_parsing.booleans(self.columns[role], self.context.match_words)
        remedy = f"; say what it means with --match-words WORD=yes, WORD=no or WORD=unsure{self._remedy(role)}"
        self.refuse(bad, f"{role} {{}} is neither true nor false{remedy}", role)
        return column

    def deleted(self) -> Array:
        """Return a bool mask of the rows that the role `deleted` marks: by anything but a blank, or a word for no."""
        if "deleted" not in self.columns:
            return np.zeros(len(self.chunk), bool)
        meaning, unknown = value_parsing.booleans(self.columns["deleted"], self.context.match_words)
        never = value_parsing.mask(pc.match_substring_regex(self.text("deleted"), _NEVER))
        return (unknown & ~never) | (meaning == 1)

    def positions(self) -> Array | None:
        """Parse the position column, of numbers or timestamps, as float64. Return None if there is no such column."""
        if "position" not in self.columns:
            return None
        column = self.columns["position"]
        return value_parsing.times(column)[0] if pa.types.is_temporal(column.type) else self.numbers("position")

    def times(self) -> Array | None:
        """Parse the time column as float64 seconds since the epoch. Return None if there is no such column."""
        if "time" not in self.columns:
            return None
        column, bad = value_parsing.times(self.columns["time"])
        cause = (
            "time {} is not ISO 8601 (2026-01-31T12:00:00Z) or an epoch time, or it is "
            "ambiguous as 01/02/2026 is; `--columns time=` ignores the column"
        )
        self.refuse(bad, cause, "time")
        return column

    def raise_if_invalid(self) -> None:
        """Raise InputError for the first invalid row or unreadable line, if there is one."""
        if errors := self.errors():
            raise InputError(str(errors[0]))

    def errors(self, kept: Array | None = None) -> list[InvalidEvent]:
        """List the invalid rows and unreadable lines in order, with `after` counting the rows of the mask `kept`."""
        if not self._causes and not self.chunk.unreadable:
            return []
        before = np.append(0, np.cumsum(~self.invalid if kept is None else kept)).tolist()
        found = [
            (bad.after, InvalidEvent(bad.origin, bad.cause, bad.text, before[bad.after]))
            for bad in self.chunk.unreadable
        ]
        for row, cause in self._causes.items():
            given = (role for role, column in self.columns.items() if role != "rule" and column[row].is_valid)
            text = " ".join(f"{role}={self._raw_text(role, row)[:200]}" for role in given)
            found.append((row, InvalidEvent(self.chunk.origin(row), cause, text, before[row])))
        return [invalid for _, invalid in sorted(found, key=lambda item: item[0])]
