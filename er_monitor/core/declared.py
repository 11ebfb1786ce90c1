"""The limits that users declare on fields and sources: the owner of the compiled `Limits`."""

from copy import copy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.compiled.state import CELL_ROW, Limits
from er_monitor.core.compiled.value_counts import NOT_GIVEN, count_holders, tally_all
from er_monitor.core.growth import MAX_LOAD, with_room
from er_monitor.core.ids import Ids
from er_monitor.model import Array, Events
from er_monitor.options import Settings

EVERY_SOURCE = "*"

# Among digests, a column named by this and a source is not 0 for the records of that source.
SOURCE_COLUMN = "source:"


def free_sources(names: pa.Array, duplicate_free: tuple[str, ...]) -> pa.Array:
    """The source that each id begins with, or null unless that is declared duplicate-free."""
    sources = pa.nulls(len(names), pa.string())
    if EVERY_SOURCE in duplicate_free:
        sources = pc.struct_field(pc.extract_regex(names, "^(?P<source>[^:]+):"), 0).cast(pa.string())
    for source in duplicate_free:
        sources = pc.if_else(pc.starts_with(names, f"{source}:"), source, sources)
    return sources


class Declared:
    """One column for each limited field, and a last one for the source if any is duplicate-free.

    Values are numbered from 1 in one table of names, as `column:digest` or `:source`.
    """

    def __init__(self, settings: Settings) -> None:
        self.fields, self._free = settings.limits, settings.duplicate_free
        self._keys = Ids()
        self._sources: dict[int, str] = {}  # by number
        self._table_sources: dict[str, int] = {}  # the number of each, by its column among digests
        most = np.array([*self.fields.values(), *([0] if self._free else [])], np.int32)
        self.columns = len(most)
        empty = np.zeros(0, np.int32)
        self.limits = Limits(most, empty, empty, empty, np.zeros(0, CELL_ROW))

    def admit(self, records: Array, known: int, names: pa.LargeStringArray) -> None:
        """Make room for new records, which have these ids and follow `known` others, and note their sources."""
        if not self.columns:
            return
        rows, limits = known + len(names), self.limits
        places = rows * self.columns
        grown = {name: with_room(getattr(limits, name), places) for name in ("values", "table_values", "counts")}
        self.limits = limits._replace(**grown)
        if places + 1 > MAX_LOAD * len(limits.holders):
            self._count_afresh(records[:known], 3 * places)
        if self._free:
            for table in (self.limits.values, self.limits.table_values):
                self.by_row(table, rows)[known:, -1] = self._source_numbers(names)

    def by_row(self, table: Array, rows: int) -> Array:
        """A view of one of the flat tables, with a row for each record or cluster."""
        return table[: rows * self.columns].reshape(rows, self.columns)

    def recounted(self, records: Array) -> "Declared":
        """A copy for the same records in other clusters."""
        other = copy(self)
        if self.columns:
            other._count_afresh(records, len(self.limits.holders))
        return other

    def in_events(self, events: Events) -> Array:
        """The numbers of the values that events give, by event, side and column. Empty if they give none."""
        if not self.fields or (events.left_values is None and events.right_values is None):
            return np.zeros(0, np.int32)
        sides = [self.numbers(digests, len(events)) for digests in (events.left_values, events.right_values)]
        return np.stack(sides, axis=1).ravel()

    def numbers(self, digests: pa.StructArray | None, rows: int) -> Array:
        """A row of value numbers for each row of digests: 0 for an empty value, and NOT_GIVEN for a null."""
        numbers = np.full((rows, self.columns), NOT_GIVEN, np.int32)
        given = {} if digests is None else dict(zip(digests.type.names, digests.flatten(), strict=True))
        for column, name in enumerate(self.fields):
            if name in given and len(some := given[name].drop_null()):
                keys = pc.binary_join_element_wise(str(column), some.cast(pa.string()), ":")
                found = self._keys.add(keys)[0] + 1
                numbers[np.asarray(given[name].is_valid()), column] = np.where(np.asarray(some), found, 0)
        for name in given:
            source = name.removeprefix(SOURCE_COLUMN)
            if source != name and {source, EVERY_SOURCE}.intersection(self._free):
                self._table_sources = self._table_sources | {name: self._numbered([source])[0]}  # a copy may be read
                numbers[np.asarray(given[name].fill_null(0)) != 0, -1] = self._table_sources[name]
        return numbers

    def digests(self, numbers: Array) -> pa.StructArray:
        """The reverse of `numbers`, for values that stand."""
        keys = pa.concat_arrays([pa.array([":0"], pa.large_string()), self._keys.names()])
        columns = (keys.take(numbers[:, column]) for column in range(len(self.fields)))
        digests = [pc.list_element(pc.split_pattern(each, ":"), 1).cast(pa.uint64()) for each in columns]
        sources = self._table_sources
        digests += [(numbers[:, -1] == number).astype(np.uint64) for number in sources.values()]
        return pa.StructArray.from_arrays(digests, [*self.fields, *sources])

    @property
    def has_digests(self) -> bool:
        """Whether `digests` has any column."""
        return bool(self.fields or self._table_sources)

    def given_by_table(self, numbers: Array, names: pa.LargeStringArray) -> Array:
        """Which of these records have a value, or a source that their id does not show."""
        given = np.count_nonzero(numbers[:, : len(self.fields)], axis=1) > 0
        if self._free:
            given |= (numbers[:, -1] != 0) & ~np.asarray(pc.match_substring(names, ":"))
        return given

    def give(self, records: Array, chosen: Array, digests: pa.StructArray, lasting: bool) -> None:
        """Set the values of the chosen records. If `lasting`, as those of a table are, they outlast a delete."""
        limits, numbers, distinct = self.limits, self.numbers(digests, len(chosen)), np.unique(chosen)
        tally_all(limits, records, distinct, -1)
        for column in range(self.columns):
            given = np.flatnonzero(numbers[:, column] != NOT_GIVEN)[::-1]
            latest = given[np.unique(chosen[given], return_index=True)[1]]
            for table in (limits.values, limits.table_values)[: 1 + lasting]:
                table[chosen[latest].astype(np.int64) * self.columns + column] = numbers[latest, column]
        tally_all(limits, records, distinct, 1)

    def broken_fields(self, cluster: int) -> list[tuple[str, int]]:
        """The fields in which a cluster has too many distinct values, each with how many it has."""
        counts = self.limits.counts[cluster * self.columns :][: len(self.fields)].tolist()
        return [(name, count) for name, count in zip(self.fields, counts, strict=True) if count > self.fields[name]]

    def repeated_source(self, cluster: int) -> str:
        """Of the duplicate-free sources that two members share, the first by name. There must be one."""
        numbers = np.fromiter(self._sources, np.int32)
        holders = np.zeros(len(numbers), np.int32)
        count_holders(self.limits.holders, cluster, numbers, holders)
        return min(self._sources[number] for number in numbers[holders > 1].tolist())

    def _count_afresh(self, records: Array, cells: int) -> None:
        counts = np.zeros(len(self.limits.counts), np.int32)
        self.limits = self.limits._replace(counts=counts, holders=np.zeros(cells, CELL_ROW))
        tally_all(self.limits, records, np.arange(len(records), dtype=np.int32), 1)

    def _source_numbers(self, names: pa.LargeStringArray) -> Array:
        sources = free_sources(names, self._free).dictionary_encode()
        return np.append(self._numbered(sources.dictionary.to_pylist()), 0)[np.asarray(sources.indices.fill_null(-1))]

    def _numbered(self, sources: list[str]) -> Array:
        numbers = self._keys.add(pa.array([f":{source}" for source in sources], pa.string()))[0] + 1
        self._sources.update(zip(numbers.tolist(), sources, strict=True))
        return numbers
