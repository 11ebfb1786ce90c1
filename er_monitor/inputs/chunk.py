"""The unchecked rows that every format's reader produces, with their columns named by role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import pyarrow as pa

from er_monitor.inputs.layout_matching import Layout
from er_monitor.model import InvalidEvent

MAX_LINE_BYTES = 16 * 2**20
TOO_LONG = "the line is over 16 MiB"
ROWS = 2**16  # the most rows in a chunk of a typed table

# When a comma in a number is read as a decimal mark. "1,500" is ambiguous, as the comma might group thousands.
DecimalComma = Literal["never", "if unambiguous", "always"]


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of an input, as they were written. No value has been checked yet.

    Attributes:
        name: The file, frame or topic, for messages.
        columns: One array for each role, all of one length.
        origin: Describes where a row came from, such as "log.csv, line 7".
        unreadable: The lines that could not be split into columns. Their `after` counts this chunk's rows.
        skipped: How many objects held no event, such as tombstones.
        decimal_comma: When a comma in a number is a decimal mark.
        reparse: Set if the text was parsed in bulk, which loses line numbers. It parses it again, line by line.
        fixed: True for a table, whose rows have every column. Otherwise a null is a key that the row lacks.
        lists_once: Whether the tool that wrote the rows lists each record only once; one value, or one for each row.
        headings: The table's own name for each role's column.
        fields: The fields of the record, or of a pair's left record.
        right_fields: The fields of a pair's right record.
    unused: The columns with no role whose values are checked for signs that they should have one.
    """

    name: str
    columns: dict[str, pa.Array]
    origin: Callable[[int], str]
    unreadable: Sequence[InvalidEvent] = field(default_factory=list)
    skipped: int = 0
    decimal_comma: DecimalComma = "never"
    reparse: "Callable[[], Chunk] | None" = None
    fixed: bool = True
    lists_once: Sequence[bool] | bool = False
    headings: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, pa.Array] = field(default_factory=dict)
    right_fields: Mapping[str, pa.Array] = field(default_factory=dict)
    unused: Mapping[str, pa.Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        name: str,
        layout: Layout,
        count: int,
        column: Callable[[int], pa.Array],
        origin: Callable[[int], str],
        **details: Any,
    ) -> Self:
        """Build a chunk of `count` rows. `column` returns the array at an index of the layout's header."""

        def select(indexes: Mapping[str, int]) -> dict[str, pa.Array]:
            return {
                key: pa.repeat(layout.constants[at], count) if at in layout.constants else column(at)
                for key, at in indexes.items()
            }

        return cls(
            name,
            select(layout.columns),
            origin,
            lists_once=layout.known.lists_once,
            headings={role: layout.header[at] for role, at in layout.columns.items()},
            fields=select(layout.fields),
            right_fields=select(layout.right_fields),
            unused=select(layout.watched),
            **details,
        )

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)


def columns_needed(layout: Layout, with_watched: bool = False) -> list[int]:
    """List the indexes of the columns that a reader must decode. Those that folders give are left out."""
    indexes = {*layout.columns.values(), *layout.fields.values(), *layout.right_fields.values()}
    if with_watched:
        indexes.update(layout.watched.values())
    return sorted(indexes - layout.constants.keys())


def as_bytes(values: Sequence[str | None]) -> pa.Array:
    """Encode text as a binary array. Invalid Unicode is kept, so that validation can name its row."""
    return pa.array([None if v is None else v.encode(errors="surrogatepass") for v in values], pa.binary())
