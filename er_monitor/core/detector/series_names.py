"""Number the rules, segments, sources and fields of a stream, within a bound on each kind."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.array_growth import with_capacity
from er_monitor.core.compiled.match_rate_cusum import NOT_COMPARED, UNGROUPED
from er_monitor.core.graph import Graph
from er_monitor.model import LABEL_PREFIX, Array

MOST_OF_A_KIND = 32
NO_CODES = np.zeros(0, np.uint8)


class SeriesNames:
    """Gives each of the first few names of each kind a row in the match rate's tables. Later ones get UNGROUPED.

    Attributes:
        names: The kind and the name of each row.
    """

    def __init__(self, names: Iterable[tuple[str, str]] = (("stream", ""), ("ungrouped", ""))) -> None:
        self.names = list(names)
        self._sources = NO_CODES  # by record number; empty while no id has a source
        self._records_scanned = 0

    def codes(self, kind: str, values: pa.Array | None) -> Array:
        """Return the uint8 row of each value, or an empty array if there is no such column."""
        if values is None:
            return NO_CODES
        rows = {name: row for row, (its_kind, name) in enumerate(self.names) if its_kind == kind}
        if len(rows) < MOST_OF_A_KIND:
            for name in values.drop_null().unique()[: 2 * MOST_OF_A_KIND].to_pylist():
                if name not in rows and len(rows) < MOST_OF_A_KIND:
                    rows[name] = len(self.names)
                    self.names.append((kind, name))
        found = pc.index_in(values, pa.array(list(rows), values.type)).fill_null(-1)
        return np.array([*rows.values(), UNGROUPED], np.uint8)[np.asarray(found)]

    def sources(self, graph: Graph) -> Array:
        """Return the uint8 row of each record's source, the part of its id before a colon; or an empty array."""
        start, stop = self._records_scanned, graph.rows
        self._records_scanned = stop
        offsets, text = graph.ids.raw()
        if start < stop and (len(self._sources) or b":" in text[offsets[start] : offsets[stop]].tobytes()):
            ids = graph.ids.names()[start:stop]
            parts = pc.split_pattern(ids, ":", max_splits=1)
            has_source = pc.and_not(pc.equal(pc.list_value_length(parts), 2), pc.starts_with(ids, LABEL_PREFIX))
            first = 0 if not len(self._sources) else start
            self._sources = with_capacity(self._sources, stop)
            self._sources[first:start] = UNGROUPED
            self._sources[start:stop] = self.codes("source", pc.if_else(has_source, pc.list_element(parts, 0), None))
        return self._sources

    def levels(self, levels: pa.StructArray | None) -> tuple[Array, Array]:
        """Return `Events.levels` as an int8 (events, fields) array, and the uint8 row of each field."""
        if levels is None:
            return np.zeros((0, 0), np.int8), NO_CODES
        rows = self.codes("field", pa.array(levels.type.names, pa.string()))
        table = np.column_stack([np.asarray(column.fill_null(NOT_COMPARED)) for column in levels.flatten()])
        return np.ascontiguousarray(table[:, rows != UNGROUPED]), rows[rows != UNGROUPED]
