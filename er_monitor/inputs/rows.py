"""Read the columns of a chunk, and keep the first thing that is wrong with each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import InputError, quoted
from er_monitor.inputs import values
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.column_names import plain
from er_monitor.inputs.reading import Reading
from er_monitor.model import NO_MATCH_GIVEN, Array, Invalid

MAX_ID_BYTES = 1024
_FLOAT_ID = r"^-?\d+(\.0|([.,]\d+)?[eE]\+\d+)$"


class Rows:
    """A chunk's columns by role. A role that the chunk lacks reads as empty."""

    def __init__(self, chunk: Chunk, reading: Reading) -> None:
        self.chunk, self.reading = chunk, reading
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
        """`{}` in the cause stands for the row's value in that role."""
        for row in np.flatnonzero(rows & ~self.invalid).tolist():
            self._causes[row] = cause.replace("{}", quoted(self._shown(role, row))) if role else cause
        self.invalid |= rows

    def has(self, role: str) -> Array:
        """The rows that have a place for this role, even an empty one."""
        if role in self.columns and not self.chunk.fixed:
            return values.mask(self.columns[role].is_valid())
        return np.full(len(self.chunk), role in self.columns)

    def _way_out(self, role: str) -> str:
        """What to do about a column that was taken for a role on the strength of its name."""
        heading = self.chunk.headings.get(role, role)
        if plain(heading) == role or role in self.reading.columns or not self.chunk.fixed:
            return ""
        return f"; if the column {quoted(heading)} is something else, name no column for the role, as in {role}="

    def _shown(self, role: str, row: int) -> str:
        value = self.columns[role][row]
        if pa.types.is_timestamp(value.type):
            return str(value.value)
        value = value.as_py()
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)

    def text(self, role: str) -> pa.StringArray:
        """Trimmed text, "" where there is none."""
        if role not in self.columns:
            return pa.repeat("", len(self.chunk))
        if role in self._texts:
            return self._texts[role]
        column, bad = values.texts(self.columns[role])
        self._texts[role] = column
        cause = "is not valid UTF-8 (it holds a lone surrogate, or the file needs --encoding, such as cp1252)"
        self.refuse(bad, f"{role} {{}} {cause}", role)
        self.refuse(values.lengths(column) > MAX_ID_BYTES, f"{role} {{}} is over 1 KiB", role)
        return column

    def ids(self, role: str, source: str | None = None) -> pa.StringArray:
        """Ids, as `source:id` where the row has a value in the role `source`."""
        column = self.text(role)
        if role in self.columns and role in ("left", "right", "record"):
            self._mind_floats(role, column)
        if source not in self.columns:
            return column
        sources = self.text(str(source))
        sourced = (values.lengths(sources) > 0) & (values.lengths(column) > 0)
        return pc.if_else(sourced, pc.binary_join_element_wise(sources, column, ":"), column)

    def _mind_floats(self, role: str, column: pa.StringArray) -> None:
        remedy = "so its digits may be lost. Save the id columns as text or as integers"
        if pa.types.is_floating(self.columns[role].type):
            self.refuse(values.lengths(column) > 0, f"{role} {{}} is a floating-point number, {remedy}", role)
            return
        text = values.content(column).tobytes()
        if b"+" in text or (b"." in text and pc.any(pc.ends_with(column, ".0")).as_py()):
            floats = column.filter(pc.match_substring_regex(column, _FLOAT_ID))
            if len(floats) and not self.reading.notices.count("float_ids"):
                self.reading.notices.add(
                    "float_ids",
                    f"{self.chunk.name}: the id {quoted(floats[0])} looks like a number "
                    f"that a spreadsheet or pandas turned into a float, {remedy}. It is read as written, "
                    "and will not match the same id written as an integer",
                )

    def numbers(self, role: str, optional: Array | None = None) -> Array:
        """Finite numbers, NaN where there is none. In the `optional` rows, a word such as NA stands for none."""
        if role not in self.columns:
            return np.full(len(self.chunk), np.nan)
        column, bad = values.numbers(self.columns[role], self.chunk.decimal_comma)
        if optional is not None and bad.any():
            text = values.texts(self.columns[role])[0]
            bad = bad & ~(optional & values.says_none(text) & values.mask(pc.not_equal(pc.ascii_lower(text), "nan")))
        self.refuse(bad, f"{role} {{}} is not a finite number, such as 0.93{self._way_out(role)}", role)
        return column

    def booleans(self, role: str) -> Array:
        """1, 0, UNDECIDED, or NO_MATCH_GIVEN where there is none."""
        if role not in self.columns:
            return np.full(len(self.chunk), NO_MATCH_GIVEN, np.int8)
        column, bad = values.booleans(self.columns[role])
        self.refuse(bad, f"{role} {{}} is neither true nor false{self._way_out(role)}", role)
        return column

    def times(self) -> Array | None:
        """Seconds since the epoch, if there is such a column."""
        if "time" not in self.columns:
            return None
        column, bad = values.times(self.columns["time"])
        cause = (
            "time {} is not ISO 8601 (2026-01-31T12:00:00Z) or epoch seconds or milliseconds, or it is "
            "ambiguous as 01/02/2026 is; `--columns time=` ignores the column"
        )
        self.refuse(bad, cause, "time")
        return column

    def faults(self) -> list[Invalid]:
        """Everything invalid, in the order of the source."""
        return self.left_out(~self.invalid)

    def left_out(self, kept: Array) -> list[Invalid]:
        """Everything invalid, in the order of the source, with `after` counting the kept rows."""
        if not self._causes and not self.chunk.unreadable:
            return []
        before = np.append(0, np.cumsum(kept)).tolist()
        found = [
            (bad.after, Invalid(bad.origin, bad.cause, bad.text, before[bad.after])) for bad in self.chunk.unreadable
        ]
        for row, cause in self._causes.items():
            given = (role for role, column in self.columns.items() if role != "rule" and column[row].is_valid)
            text = " ".join(f"{role}={self._shown(role, row)[:200]}" for role in given)
            found.append((row, Invalid(self.chunk.origin(row), cause, text, before[row])))
        return [invalid for _, invalid in sorted(found, key=lambda item: item[0])]
