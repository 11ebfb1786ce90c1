"""Read a log from a Delta table in the order of its events, also after its files were rewritten."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.typed_tables import TypedTable
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.row_order import order_column, warn_unordered
from er_monitor.inputs.sources.delta import DeltaVersion
from er_monitor.inputs.sources.files import Progress, read_chunks
from er_monitor.inputs.sources.object_stores import Location
from er_monitor.inputs.sources.transient_notices import DiscardedNotices
from er_monitor.inputs.value_parsing import numbers, times
from er_monitor.model import Batch


def read_delta_log(root: Location, context: ReadContext, progress: Progress | None) -> Iterator[Batch]:
    """Yield a Delta table's events.

    A table that was only appended to is read in the order of its files. DELETE, UPDATE, MERGE and OPTIMIZE move old
    rows to new files, so after those the rows are sorted by their position or time. If that leaves the order of two
    contradicting rows open, a notice says so.
    """
    LOGS.check(context.columns)
    version = DeltaVersion.of(root)
    was_rewritten = bool(version.parts) and version.was_rewritten
    chunks = _sorted(version, context) if was_rewritten else None
    batches = (to_batch(chunk, context) for chunk in chunks or read_chunks(root, LOGS, context, progress))
    return warn_unordered(batches, str(root), context) if was_rewritten else batches


def _sorted(version: DeltaVersion, context: ReadContext) -> Iterator[Chunk] | None:
    """Return the rows sorted in memory, or None if no column gives an order. Rows with an empty one come first."""
    name = str(version.root)
    if (
        order_column(TypedTable(name, version.schema, LOGS, replace(context, notices=DiscardedNotices())).layout)
        is None
    ):
        return None

    def sample(needed: list[int]) -> Iterator[pa.RecordBatch]:
        with version.parts[0].path.open("rb") as file:
            yield from version.parts[0].batches(file, needed)

    table = TypedTable(name, version.schema, LOGS, context, sample)
    parse = numbers if "position" in table.layout.columns else times
    at = order_column(table.layout)
    assert at is not None
    batches = version.scan(table.needed).to_batches()
    if not batches:
        return None
    keys = np.concatenate([parse(table.column(batch, at))[0] for batch in batches])
    order = np.argsort(np.nan_to_num(keys, nan=-np.inf), kind="stable")
    return table.chunks(pa.Table.from_batches(batches).take(order).to_batches())
