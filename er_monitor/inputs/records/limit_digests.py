"""Compute the digests that the engine needs to check --one-per-entity and --duplicate-free."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.constraints import EVERY_SOURCE, SOURCE_COLUMN
from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.records.digests import digests
from er_monitor.inputs.records.event_field_store import last_rows
from er_monitor.inputs.records.record_table import TablePiece
from er_monitor.model import Array, Events, FieldDigests
from er_monitor.options import Settings


class LimitDigests:
    """Turns fields into digests for the declared limits, and tracks which limited fields have had a value."""

    def __init__(self, settings: Settings, key: bytes) -> None:
        self.fields = list(settings.limits)
        self.sources = settings.duplicate_free
        self._key = key
        self.unseen = frozenset(self.fields)  # those of which no value has been seen

    def from_table(self, piece: TablePiece) -> Iterator[FieldDigests]:
        """Yield the digests of a piece of the records table, under each spelling of its ids."""
        limited = [name for name in piece.columns if name.lower() in self.fields]
        spellings = piece.spellings()
        for start in range(0, len(piece.ids), ROWS):
            rows = np.arange(start, min(start + ROWS, len(piece.ids)))
            if limited:
                found = self._digests(pa.table({name: piece.field(name, rows) for name in limited}))
                yield from (FieldDigests(ids.take(rows), found) for ids in spellings)
            if self.sources and piece.sources is not None:
                yield from self._of_sources(piece.ids.take(rows), piece.sources.take(rows))

    def _of_sources(self, ids: pa.StringArray, sources: pa.StringArray) -> Iterator[FieldDigests]:
        """Yield the source of each bare id. For `source:id`, the engine reads it from the id itself."""
        for source in filter(None, sources.unique().to_pylist()):
            if source in self.sources or EVERY_SOURCE in self.sources:
                own = ids.filter(pc.equal(sources, source))
                yield FieldDigests(
                    own, pa.StructArray.from_arrays([np.ones(len(own), np.uint64)], [SOURCE_COLUMN + source])
                )

    def add_to_events(self, events: Events, rows: Array, records: pa.StringArray, fields: pa.Table) -> Events:
        """Attach the digests of `fields` to the events. Row i belongs to `records[i]` in the event `rows[i]`."""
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

    def newly_seen(self, *found: pa.StructArray | None) -> list[str]:
        """List the limited fields that have their first non-empty value among these digests."""
        given = [each for each in found if self.unseen and each is not None]
        return [
            name
            for name in sorted(self.unseen)
            if any(name in each.type.names and pc.max(each.field(name)).as_py() for each in given)
        ]

    def unchecked_limits(self, known: Collection[str], unknown_is_error: bool) -> Sequence[str]:
        """List a message for each limited field that has had no value. `known` names the fields that exist."""
        found = []
        for name in sorted(self.unseen):
            meant = get_close_matches(name, list(known), 1)
            hint = f"did you mean {quoted(meant[0])}?" if meant else "fields come from --records or from events"
            if name == "source":
                hint = "for at most one record from a source, use --duplicate-free SOURCE"
            trouble = "the field is always empty" if name in known else f"no record has such a field; {hint}"
            found.append(f"--one-per-entity {quoted(name)}: {trouble}")
            if unknown_is_error and name not in known:
                raise UsageError(found[-1])
        return found
