"""Find the rows of `--records` that a run never names.

A batch matcher writes nothing about a record that it compared with no other, so only the table says that it exists.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.comparison.compared_run import Uncompared
from er_monitor.core.engine import Engine
from er_monitor.core.run_replacement import add_singletons
from er_monitor.core.view import View
from er_monitor.inputs.records.record_table import RecordTable
from er_monitor.model import Array

IDS_CHECKED = 1000  # of a run's own, to tell whether the table has the same ids


def uncompared_ids(view: View, table: RecordTable) -> pa.StringArray:
    """Return the ids of the table's rows that the log never names, as `source:id` if it names others so."""
    bare, sourced = [], []
    named_bare = named_sourced = 0
    for piece in table.pieces():
        spellings = piece.spellings()
        named = [view.was_named(ids) for ids in spellings]
        named_bare += int(named[0].sum())
        named_sourced += int(named[-1].sum())
        bare.append(spellings[0].filter(~(named[0] | named[-1])))
        sourced.append(spellings[-1].filter(~(named[0] | named[-1])))
    return pa.concat_arrays(sourced if named_sourced >= named_bare else bare).unique()


def is_listed(ids: pa.Array, table: RecordTable) -> Array:
    """Return whether the table has a row for each id, as a bool array."""
    listed = np.zeros(len(ids), bool)
    wanted = ids.cast(pa.string())
    for piece in table.pieces():
        found = piece.numbers(lambda some: pc.index_in(some, wanted).fill_null(-1).to_numpy())
        listed[found[found >= 0]] = True
    return listed


def add_uncompared(engine: Engine, others: pa.Array, table: RecordTable) -> Uncompared:
    """Add a cluster of one for each record that the table lists, that another run names and that this run does not.

    Args:
        engine: The run, which has been read to its end.
        others: The ids of the other run's records.
        table: The table of --records.
    """
    view = View(engine)
    absent = others.filter(~view.was_named(others)).cast(pa.string())
    if not len(absent):
        return Uncompared(table_fits=True)
    own = view.live_records()
    sample = view.names(own[:: 1 + len(own) // IDS_CHECKED]).cast(pa.string())
    listed = is_listed(pa.concat_arrays([absent, sample]), table)
    uncompared = absent.filter(listed[: len(absent)])
    add_singletons(engine, uncompared)
    return Uncompared(uncompared, table_fits=2 * int(listed[len(absent) :].sum()) >= len(sample))
