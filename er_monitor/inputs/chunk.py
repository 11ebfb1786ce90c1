"""A stretch of rows with their columns named by role, as every reader hands it on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from er_monitor.model import Invalid

MAX_LINE_BYTES = 16 * 2**20
TOO_LONG = "the line is over 16 MiB"
ROWS = 2**16


@dataclass(frozen=True)
class Chunk:
    layout: str
    columns: dict[str, pa.Array]
    origin: Callable[[int], str]  # where a row came from
    unreadable: Sequence[Invalid] = field(default_factory=list)  # `after` counts this chunk's rows
    decimal_comma: bool = False
    # Text is first parsed in bulk, which loses line numbers. This parses it again, line by line.
    carefully: "Callable[[], Chunk] | None" = None

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)


def as_bytes(values: Sequence[str | None]) -> pa.Array:
    """Text that may not be valid Unicode, kept as it is for the checks to refuse by name."""
    return pa.array([None if v is None else v.encode(errors="surrogatepass") for v in values], pa.binary())
