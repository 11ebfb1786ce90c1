"""What an analysis may ask about the fields of records."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from er_monitor.model import Array

# Gives each id a number, or -1 where it is not wanted.
Find = Callable[[pa.StringArray], Array]


class Lookup(Protocol):
    """Each question may read a whole table from disk, so ask for all the ids at once."""

    @property
    def has_fields(self) -> bool:
        """Whether any record has fields."""

    @property
    def has_rules(self) -> bool:
        """Whether any decision has named its rule."""

    def fields_of(self, ids: Sequence[str] | pa.Array, others: int = 0) -> pa.Table:
        """A text column for each field, with "" where there is no value.

        It has a row for each id, in order, and then at most `others` rows of other records, drawn at random.
        """

    def rules_at(self, positions: Array) -> pa.DictionaryArray:
        """The rule of the decision at each position, or ""."""

    def scan(self, find: Find) -> Iterator[tuple[Array, pa.Table]]:
        """The wanted records a piece at a time: their numbers and their fields. A later value stands, unless null."""
