"""A stretch of rows with their columns named by role, as every reader hands it on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import pyarrow as pa

from er_monitor.inputs.catalogue import Layout
from er_monitor.model import Invalid

MAX_LINE_BYTES = 16 * 2**20
TOO_LONG = "the line is over 16 MiB"
ROWS = 2**16

# Where a comma in a number is a decimal mark. In 1,500 it might group thousands.
DecimalComma = Literal["never", "if unambiguous", "always"]


@dataclass(frozen=True)
class Chunk:
    """Rows as they were written: nothing in them has been checked."""

    name: str  # of the file, frame or topic
    columns: dict[str, pa.Array]
    origin: Callable[[int], str]  # where a row came from
    unreadable: Sequence[Invalid] = field(default_factory=list)  # `after` counts this chunk's rows
    skipped: int = 0  # objects that held no event, such as tombstones
    decimal_comma: DecimalComma = "never"
    # Text is first parsed in bulk, which loses line numbers. This parses it again, line by line.
    carefully: "Callable[[], Chunk] | None" = None
    # In a table every row has every column. Elsewhere a null is a field that the row does not have.
    fixed: bool = True
    once: Sequence[bool] | bool = False  # whether a row's tool means to list each record once
    headings: Mapping[str, str] = field(default_factory=dict)  # what a table calls each role's column
    fields: Mapping[str, pa.Array] = field(default_factory=dict)  # of the record, or of the left one
    right_fields: Mapping[str, pa.Array] = field(default_factory=dict)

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
        """The chunk of `count` rows whose columns `column` gives, by their place in the header."""

        def taken(places: Mapping[str, int]) -> dict[str, pa.Array]:
            return {
                key: pa.repeat(layout.constants[at], count) if at in layout.constants else column(at)
                for key, at in places.items()
            }

        return cls(
            name,
            taken(layout.columns),
            origin,
            once=layout.known.once,
            headings={role: layout.header[at] for role, at in layout.columns.items()},
            fields=taken(layout.fields),
            right_fields=taken(layout.right_fields),
            **details,
        )

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)


def places_read(layout: Layout) -> list[int]:
    """The columns of the file itself that a reader must decode."""
    places = {*layout.columns.values(), *layout.fields.values(), *layout.right_fields.values()}
    return sorted(places - layout.constants.keys())


def as_bytes(values: Sequence[str | None]) -> pa.Array:
    """Text that may not be valid Unicode, kept as it is for the checks to refuse by name."""
    return pa.array([None if v is None else v.encode(errors="surrogatepass") for v in values], pa.binary())
