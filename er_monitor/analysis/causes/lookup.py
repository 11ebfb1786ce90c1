"""What an analysis may ask about the fields of records."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.model import Array

# Gives each id a number, or -1 where it is not wanted.
Find = Callable[[pa.StringArray], Array]


def folded(values: pa.StringArray) -> pa.StringArray:
    """Values as they are compared: whatever their case, and however Unicode spells them.

    >>> len(folded(pa.array(["Zo\\u00eb A", "zoe\\u0308\\u00a0a"])).unique())
    1
    """
    return pc.utf8_lower(pc.utf8_normalize(values, "NFKC"))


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
