"""`ComparedRun`: one side of a diff, with the rule, segment and agreement levels of each of its decisions."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.core.view import View
from er_monitor.model import Array, Events

LEVEL_PREFIX = "level "  # before a field's name, in the name of its column of agreement levels


@dataclass
class DecisionAttributes:
    """What the engine does not keep of each event: its `rule`, its `segment` and each field's level of agreement.

    Attributes:
        end: The position of the last event that was added.
        batches: A table for each batch, with a row for each event, up to `end`. It has no record id and no field value.
    """

    end: int = 0
    batches: list[pa.Table] = field(default_factory=list)

    def add(self, events: Events, position: int) -> None:
        """Keep the attributes of the events that follow `position`."""
        texts = {"rule": events.rule, "segment": events.segment}
        columns = {name: text.dictionary_encode() for name, text in texts.items() if text is not None}
        if events.levels is not None:
            columns |= zip(
                (LEVEL_PREFIX + name for name in events.levels.type.names), events.levels.flatten(), strict=True
            )
        # A column of nulls takes no memory, and gives the table its length.
        self.batches.append(pa.table(columns | {"": pa.nulls(len(events))}))
        self.end = position + len(events)

    def table(self) -> pa.Table:
        """Return all batches as one table."""
        return pa.concat_tables([pa.table({"": pa.nulls(0)}), *self.batches], promote_options="permissive")

    def at(self, positions: Array) -> dict[str, pa.Array]:
        """Return each attribute of the events at these positions, with null where it is not known."""
        table = self.table()
        rows = positions - (self.end - len(table)) - 1
        found = table.take(pa.array(rows, mask=(rows < 0) | (rows >= len(table))))
        return {name: found[name].combine_chunks() for name in found.column_names if name}


class Uncompared(NamedTuple):
    """The records that a run never names, and that were added to it as clusters of one.

    Attributes:
        ids: Those records. The other run names them, and --records lists them.
        table_fits: Whether --records was given and has this run's ids, so that a record that it lacks is gone.
    """

    ids: pa.Array = pa.array([], pa.string())
    table_fits: bool = False


class ComparedRun(NamedTuple):
    """All that `diff` reads of one run."""

    view: View
    context: VerdictContext
    fields: FieldLookup
    attributes: DecisionAttributes
    uncompared: Uncompared = Uncompared()

    def is_uncompared(self, records: Array) -> Array:
        """Return whether each of these record numbers was added as a cluster of one."""
        return np.isin(records, self.view.find(self.uncompared.ids))
