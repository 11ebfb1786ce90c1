"""The constraints that users declare with --one-per-entity, --duplicate-free and --keep-apart."""

from copy import copy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.array_growth import MAX_LOAD, with_capacity
from er_monitor.core.compiled.state import CELL_ROW, UNSEEN, Limits
from er_monitor.core.compiled.value_counts import NOT_GIVEN, count_holders, count_values_of
from er_monitor.core.id_table import IdTable
from er_monitor.model import Array, Events
from er_monitor.options import Settings

EVERY_SOURCE = "*"

# In a table of digests, the column `source:NAME` is non-zero for the records of the source NAME.
SOURCE_COLUMN = "source:"


def free_sources(names: pa.Array, duplicate_free: tuple[str, ...]) -> pa.Array:
    """Return the source prefix of each id (`source:id`), or null where that source is not duplicate-free."""
    sources = pa.nulls(len(names), pa.string())
    if EVERY_SOURCE in duplicate_free:
        sources = pc.struct_field(pc.extract_regex(names, "^(?P<source>[^:]+):"), 0).cast(pa.string())
    for source in duplicate_free:
        sources = pc.if_else(pc.starts_with(names, f"{source}:"), source, sources)
    return sources


class Constraints:
    """Owns the compiled `Limits` tables, which count each cluster's distinct values in the constrained fields.

    The tables have one column for each limited field, and a last one for the source if any source is duplicate-free.
    Values are numbered from 1 in one id table, under the keys `column:digest` and `:source`.

    Attributes:
        fields: The most distinct values that a cluster may have, by field.
        columns: The number of columns. It is 0 if nothing is declared.
        limits: The tables that the kernels update.
        apart: int32, (2, pairs): the record numbers of the pairs that must be kept apart.
    """

    def __init__(self, settings: Settings) -> None:
        self.fields = settings.limits
        self._duplicate_free = settings.duplicate_free
        self._keys = IdTable()
        self._sources: dict[int, str] = {}  # source names, by value number
        self._table_sources: dict[str, int] = {}  # value numbers of sources, by their column of digests
        most = np.array([*self.fields.values(), *([0] if self._duplicate_free else [])], np.int32)
        self.columns = len(most)
        empty = np.zeros(0, np.int32)
        no_cells = np.zeros(0, CELL_ROW)
        self.limits = Limits(most, empty, empty, empty, no_cells, empty, empty, no_cells)
        self.apart = np.zeros((2, 0), np.int32)

    def admit(self, records: Array, known: int, names: pa.LargeStringArray) -> None:
        """Grow the tables for new records, and store their sources.

        Args:
            records: The graph's record table.
            known: How many records were admitted before.
            names: The ids of the new records.
        """
        if not self.columns:
            return
        rows = known + len(names)
        limits = self.limits
        places = rows * self.columns
        grown = {name: with_capacity(getattr(limits, name), places) for name in ("values", "table_values", "counts")}
        self.limits = limits._replace(**grown)
        if places + 1 > MAX_LOAD * len(limits.holders):
            self._recount(records[:known], 3 * places)
        if self._duplicate_free:
            for table in (self.limits.values, self.limits.table_values):
                self.by_row(table, rows)[known:, -1] = self._source_numbers(names)

    def by_row(self, table: Array, rows: int) -> Array:
        """View one of the flat tables as int32, (rows, columns), with a row for each record or cluster."""
        return table[: rows * self.columns].reshape(rows, self.columns)

    def recounted(self, records: Array) -> "Constraints":
        """Return a copy with the same values, counted for the clusters in another record table."""
        other = copy(self)
        if self.columns or self.apart.size:
            other._recount(records, len(self.limits.holders))
        return other

    def keep_apart(self, records: Array, pairs: Array) -> None:
        """Replace the pairs that must be kept apart.

        Args:
            records: The rows of the graph's record table that are in use.
            pairs: int32, (2, pairs): their record numbers.
        """
        self.apart = pairs = np.unique(np.sort(pairs[:, pairs[0] != pairs[1]], axis=0), axis=1)
        ends = pairs.ravel()
        starts = np.append(0, np.cumsum(np.bincount(ends))) if len(ends) else ends
        numbers = np.argsort(ends, kind="stable") % max(1, pairs.shape[1]) + 1
        self.limits = self.limits._replace(apart_start=starts.astype(np.int32), apart_pairs=numbers.astype(np.int32))
        self._recount(records, len(self.limits.holders))

    def is_apart_unseen(self, records: Array) -> bool:
        """Whether there are pairs to keep apart, and no event has named any of their records."""
        return bool(self.apart.size and (records["status"][self.apart] == UNSEEN).all())

    def joined_pairs(self, records: Array, cluster: int) -> Array:
        """Return the pairs that must be kept apart and are both in this cluster: int32, (2, pairs)."""
        return self.apart[:, (records["cluster"][self.apart] == cluster).all(axis=0)]

    def in_events(self, events: Events) -> Array:
        """Return the value numbers that events carry: int32, (events, 2, columns) flattened, or empty."""
        if not self.fields or (events.left_values is None and events.right_values is None):
            return np.zeros(0, np.int32)
        sides = [self.numbers(digests, len(events)) for digests in (events.left_values, events.right_values)]
        return np.stack(sides, axis=1).ravel()

    def numbers(self, digests: pa.StructArray | None, rows: int) -> Array:
        """Number digests: int32, (rows, columns), with 0 for an empty value and NOT_GIVEN for a null."""
        numbers = np.full((rows, self.columns), NOT_GIVEN, np.int32)
        given = {} if digests is None else dict(zip(digests.type.names, digests.flatten(), strict=True))
        for column, name in enumerate(self.fields):
            if name in given and len(some := given[name].drop_null()):
                keys = pc.binary_join_element_wise(str(column), some.cast(pa.string()), ":")
                found = self._keys.add(keys)[0] + 1
                numbers[np.asarray(given[name].is_valid()), column] = np.where(np.asarray(some), found, 0)
        for name in given:
            source = name.removeprefix(SOURCE_COLUMN)
            if source != name and {source, EVERY_SOURCE}.intersection(self._duplicate_free):
                # Build a new dict: another thread may be reading the old one through a copy of this object.
                self._table_sources = self._table_sources | {name: self._number_sources([source])[0]}
                numbers[np.asarray(given[name].fill_null(0)) != 0, -1] = self._table_sources[name]
        return numbers

    def digests(self, numbers: Array) -> pa.StructArray:
        """Turn value numbers back into digests. They must not include NOT_GIVEN."""
        keys = pa.concat_arrays([pa.array([":0"], pa.large_string()), self._keys.names()])
        columns = (keys.take(numbers[:, column]) for column in range(len(self.fields)))
        digests = [pc.list_element(pc.split_pattern(each, ":"), 1).cast(pa.uint64()) for each in columns]
        sources = self._table_sources
        digests += [(numbers[:, -1] == number).astype(np.uint64) for number in sources.values()]
        return pa.StructArray.from_arrays(digests, [*self.fields, *sources])

    @property
    def has_digests(self) -> bool:
        """Whether `digests` would return any column."""
        return bool(self.fields or self._table_sources)

    def given_by_table(self, numbers: Array, names: pa.LargeStringArray) -> Array:
        """Return a mask of the records that have a value, or a source that their id does not show."""
        given = np.count_nonzero(numbers[:, : len(self.fields)], axis=1) > 0
        if self._duplicate_free:
            given |= (numbers[:, -1] != 0) & ~np.asarray(pc.match_substring(names, ":"))
        return given

    def set_values(self, records: Array, chosen: Array, digests: pa.StructArray, lasting: bool) -> None:
        """Set the values of some records, and update their clusters' counts.

        Args:
            records: The graph's record table.
            chosen: int, (n,): the record numbers. If one is repeated, its last value is used.
            digests: n rows of digests.
            lasting: Whether the values survive a delete of the record, as those from --records do.
        """
        limits = self.limits
        numbers = self.numbers(digests, len(chosen))
        distinct = np.unique(chosen)
        count_values_of(limits, records, distinct, -1)
        for column in range(self.columns):
            given = np.flatnonzero(numbers[:, column] != NOT_GIVEN)[::-1]
            latest = given[np.unique(chosen[given], return_index=True)[1]]
            for table in (limits.values, limits.table_values) if lasting else (limits.values,):
                table[chosen[latest].astype(np.int64) * self.columns + column] = numbers[latest, column]
        count_values_of(limits, records, distinct, 1)

    def broken_fields(self, cluster: int) -> list[tuple[str, int]]:
        """List the fields in which a cluster exceeds its limit, each with its number of distinct values."""
        counts = self.limits.counts[cluster * self.columns :][: len(self.fields)].tolist()
        return [(name, count) for name, count in zip(self.fields, counts, strict=True) if count > self.fields[name]]

    def repeated_source(self, cluster: int) -> str:
        """Return the first duplicate-free source, by name, that two members share. There must be one."""
        numbers = np.fromiter(self._sources, np.int32)
        holders = np.zeros(len(numbers), np.int32)
        count_holders(self.limits.holders, cluster, numbers, holders)
        return min(self._sources[number] for number in numbers[holders > 1].tolist())

    def _recount(self, records: Array, cells: int) -> None:
        counts = np.zeros(len(self.limits.counts), np.int32)
        apart_cells = np.zeros(3 * self.apart.size, CELL_ROW)  # each pair takes at most two cells
        self.limits = self.limits._replace(counts=counts, holders=np.zeros(cells, CELL_ROW), apart_cells=apart_cells)
        count_values_of(self.limits, records, np.arange(len(records), dtype=np.int32), 1)

    def _source_numbers(self, names: pa.LargeStringArray) -> Array:
        sources = free_sources(names, self._duplicate_free).dictionary_encode()
        numbers = np.append(self._number_sources(sources.dictionary.to_pylist()), 0)
        return numbers[np.asarray(sources.indices.fill_null(-1))]

    def _number_sources(self, sources: list[str]) -> Array:
        numbers = self._keys.add(pa.array([f":{source}" for source in sources], pa.string()))[0] + 1
        self._sources.update(zip(numbers.tolist(), sources, strict=True))
        return numbers
