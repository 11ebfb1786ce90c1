"""What the declared limits get in place of fields, and whether they ever got anything."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.declared import EVERY_SOURCE, SOURCE_COLUMN
from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.records.carried_fields import last_rows
from er_monitor.inputs.records.digests import digests
from er_monitor.inputs.records.record_table import Piece
from er_monitor.model import Array, Events, Values
from er_monitor.options import Settings


class Limited:
    """The fields of --one-per-entity, and the sources of --duplicate-free."""

    def __init__(self, settings: Settings, key: bytes) -> None:
        self.fields, self.sources, self._key = list(settings.limits), settings.duplicate_free, key
        self.unmet = frozenset(self.fields)  # those of which no value has been seen

    def of_table(self, piece: Piece) -> Iterator[Values]:
        """The digests of these rows, under each spelling of their ids."""
        limited = [name for name in piece.columns if name.lower() in self.fields]
        spellings = piece.spellings()
        for start in range(0, len(piece.ids), ROWS):
            rows = np.arange(start, min(start + ROWS, len(piece.ids)))
            if limited:
                found = self._digests(pa.table({name: piece.field(name, rows) for name in limited}))
                yield from (Values(ids.take(rows), found) for ids in spellings)
            if self.sources and piece.sources is not None:
                yield from self._of_sources(piece.ids.take(rows), piece.sources.take(rows))

    def _of_sources(self, ids: pa.StringArray, sources: pa.StringArray) -> Iterator[Values]:
        """Which source a bare id is from. The engine reads that of `source:id` from the id itself."""
        for source in filter(None, sources.unique().to_pylist()):
            if source in self.sources or EVERY_SOURCE in self.sources:
                own = ids.filter(pc.equal(sources, source))
                yield Values(own, pa.StructArray.from_arrays([np.ones(len(own), np.uint64)], [SOURCE_COLUMN + source]))

    def in_events(self, events: Events, rows: Array, records: pa.StringArray, fields: pa.Table) -> Events:
        """The events with digests of these fields, each of which came with a record in one of the `rows`."""
        if not (limited := [name for name in fields.column_names if name.lower() in self.fields]):
            return events
        found = self._digests(fields.select(limited))
        is_left = pc.equal(events.left.take(rows), records).to_numpy(zero_copy_only=False)

        def by_event(side: Array) -> pa.StructArray | None:
            at = last_rows(rows, side, len(events))
            children = [child.take(pa.array(at, mask=at < 0)) for child in found.flatten()]
            return pa.StructArray.from_arrays(children, fields=list(found.type)) if side.any() else None

        return replace(events, left_values=by_event(is_left), right_values=by_event(~is_left))

    def _digests(self, fields: pa.Table) -> pa.StructArray:
        found = [digests(column.combine_chunks(), self._key) for column in fields.columns]
        return pa.StructArray.from_arrays(found, [name.lower() for name in fields.column_names])

    def newly_met(self, *found: pa.StructArray | None) -> list[str]:
        """The fields that have their first value among these digests."""
        given = [each for each in found if self.unmet and each is not None]
        return [
            name
            for each in given
            for name in self.unmet
            if name in each.type.names and pc.max(each.field(name)).as_py()
        ]

    def doubts(self, known: Collection[str], unknown_is_error: bool) -> Sequence[str]:
        """A message for each limit that no value has put to the test. The fields that exist are `known`."""
        found = []
        for name in sorted(self.unmet):
            meant = get_close_matches(name, list(known), 1)
            hint = f"did you mean {quoted(meant[0])}?" if meant else "fields come from --records or from events"
            if name == "source":
                hint = "for at most one record from a source, use --duplicate-free SOURCE"
            trouble = "the field is always empty" if name in known else f"no record has such a field; {hint}"
            found.append(f"--one-per-entity {quoted(name)}: {trouble}")
            if unknown_is_error and name not in known:
                raise UsageError(found[-1])
        return found
