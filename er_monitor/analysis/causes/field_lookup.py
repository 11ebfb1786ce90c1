"""The interface through which analyses read records' fields and decisions' rules."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.model import Array

# Maps ids to record numbers, with -1 for each id that the caller does not want.
IdFinder = Callable[[pa.StringArray], Array]


def normalise_values(values: pa.StringArray) -> pa.StringArray:
    """Normalise values for comparison: to lower case, and to Unicode's NFKC form.

    >>> len(normalise_values(pa.array(["Zo\\u00eb A", "zoe\\u0308\\u00a0a"])).unique())
    1
    """
    return pc.utf8_lower(pc.utf8_normalize(values, "NFKC"))


class FieldLookup(Protocol):
    """Reads fields and rules. Each call may read a whole table from disk, so pass all the ids at once."""

    @property
    def has_fields(self) -> bool:
        """Whether any record has fields."""

    @property
    def has_rules(self) -> bool:
        """Whether any decision has named its rule."""

    def fields_of(self, ids: Sequence[str] | pa.Array, others: int = 0) -> pa.Table:
        """Look up the fields of records.

        Args:
            ids: The records, which get the first rows, in order.
            others: The most rows of other records, drawn at random, to append.

        Returns:
            A text column for each field, with "" where there is no value.
        """

    def rules_at(self, positions: Array) -> pa.DictionaryArray:
        """Return the rule of the decision at each event position, or "" where it named none."""

    def scan(self, find: IdFinder) -> Iterator[tuple[Array, pa.Table]]:
        """Yield the numbers and the fields of the records that `find` accepts, in chunks.

        A record may occur more than once. A later value then replaces an earlier one, unless it is null.
        """
