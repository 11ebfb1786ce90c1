"""Read what the lost-match and drift detectors need beyond the decisions: fields' agreement, and the order of rows."""

import numpy as np
import pyarrow as pa

from er_monitor.inputs import value_parsing
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.layout_matching import LEVEL_PREFIX
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import Array

# The layouts that a pipeline writes event by event. Any other is a batch tool's output, or a table of clusters.
_STREAM_LAYOUTS = ("pairs", "events", "records")


def agreement_levels(chunk: Chunk) -> pa.StructArray | None:
    """Parse the gamma_ columns for `Events.levels`. A value that is no level is a null, and spoils no event."""
    levels = {}
    for role, column in chunk.columns.items():
        if role.startswith(LEVEL_PREFIX) and not pa.types.is_nested(column.type):
            numbers = value_parsing.numbers(column)[0]
            is_level = (numbers >= -1) & (numbers <= 127) & (numbers == np.floor(numbers))
            parsed = pa.array(np.where(is_level, numbers, 0).astype(np.int8), mask=~is_level)
            levels[role.removeprefix(LEVEL_PREFIX)] = parsed
    return pa.StructArray.from_arrays(list(levels.values()), list(levels)) if levels else None


def unordered_rows(chunk: Chunk, times: Array | None, context: ReadContext) -> Array | None:
    """Mark the rows that are not in order of arrival: those of --initial and, by default, a batch tool's."""
    if context.role == "initial":
        return np.ones(len(chunk), bool)
    name = context.source or chunk.name
    layouts = {each.layout for each in context.notices.inputs if each.path == name and each.role == "log"}
    if not context.infers_row_order or layouts.issubset(_STREAM_LAYOUTS):
        return None
    return np.ones(len(chunk), bool) if times is None else np.isnan(times)
