"""Results as tables of text, for the terminal and the pages alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Table(NamedTuple):
    """One with no rows is not shown."""

    title: str
    header: Sequence[str]  # a name that begins with ">" heads a column of numbers
    rows: list[Sequence[str]]
    note: str = ""


@dataclass(frozen=True)
class Provenance:
    """What a report was made from."""

    tables: list[Table]
    files: Sequence[str] = ()  # a sentence on each file beside the report that a reader should know of


class Record(str):
    """A cell that a live page turns into a link to this record's cluster."""


class AlertId(str):
    """A cell that a page turns into a link to this alert's explanation."""


def first_rows(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], most: int) -> Table:
    """A table of the first rows, which says how many more there are."""
    listed = list(rows)
    return Table(
        title,
        header,
        listed[:most],
        f"{len(listed) - most:,} more are not shown." if len(listed) > most else "",
    )
