"""A table of text, as both the terminal and the HTML pages display it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Table(NamedTuple):
    """A titled table of formatted cells, with an optional note beneath. It is not displayed if it has no rows."""

    title: str
    header: Sequence[str]  # a name that begins with ">" heads a column of numbers
    rows: list[Sequence[str]]
    note: str = ""


@dataclass(frozen=True)
class Provenance:
    """The inputs and settings from which a report was made."""

    tables: list[Table]
    files: Sequence[str] = ()  # a sentence on each file beside the report that a reader should know of


class RecordId(str):
    """A record id in a table cell. A live page links it to the record's cluster."""


class AlertId(str):
    """An alert id in a table cell. A page links it to the alert's explanation."""


class Link(str):
    """The text of a table cell, which a page links to the relative address `href`."""

    href: str

    @classmethod
    def to(cls, href: str, text: str) -> "Link":
        """Return a cell with this address and this text."""
        link = cls(text)
        link.href = href
        return link


def first_rows(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], most: int) -> Table:
    """Return a table of the first `most` rows, with a note of how many were left out."""
    listed = list(rows)
    return Table(title, header, listed[:most], not_shown(len(listed) - most))


def not_shown(omitted: int) -> str:
    """Return the note under a table from which so many rows were left out."""
    return f"{omitted:,} more are not shown." if omitted > 0 else ""
