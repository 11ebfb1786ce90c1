"""Concatenate and slice batches, keeping their invalid events, counts and record fields aligned."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.model import Batch, Events


def is_empty(batch: Batch) -> bool:
    """Return whether a batch covers no row at all: valid, invalid or skipped."""
    return not (len(batch.events) or batch.invalid_count or batch.skipped)


def _renumbered(fields: pa.Table, by: int) -> pa.Table:
    rows = fields["row"]
    return fields.set_column(fields.column_names.index("row"), "row", pc.add(rows, by).cast(rows.type))


def joined(batches: Iterable[Batch]) -> Batch:
    """Concatenate batches into one."""
    parts = [batch for batch in batches if not is_empty(batch)]
    if len(parts) < 2:
        return parts[0] if parts else Batch()
    placed = list(zip(parts, accumulate((len(part.events) for part in parts), initial=0), strict=False))
    fields = [_renumbered(part.fields, start) for part, start in placed if part.fields is not None]
    return Batch(
        Events.concatenate([part.events for part in parts]),
        [replace(bad, after=bad.after + start) for part, start in placed for bad in part.invalid],
        sum(part.skipped for part in parts),
        sum(part.invalid_unlisted for part in parts),
        pa.concat_tables(fields, promote_options="permissive") if fields else None,
    )


def without_first(batch: Batch, events: int, invalid: int, skipped: int) -> Batch:
    """Return a batch without the given numbers of leading events, invalid events and skipped rows."""
    if not (events or invalid or skipped):
        return batch
    fields = batch.fields
    return Batch(
        batch.events[events:],
        [replace(bad, after=max(0, bad.after - events)) for bad in batch.invalid[invalid:]],
        max(0, batch.skipped - skipped),
        max(0, batch.invalid_unlisted - max(0, invalid - len(batch.invalid))),
        None if fields is None else _renumbered(fields.filter(pc.field("row") >= events), -events),
    )
