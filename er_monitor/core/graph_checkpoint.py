"""Save a graph as a checkpoint's `records` and `pairs` tables, and load it from them."""

from copy import copy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.compiled.apply_events import EventRows
from er_monitor.core.compiled.state import DELETED, LABEL, LIVE, NONE
from er_monitor.core.graph import Graph
from er_monitor.model import ASSIGNMENT, DECISION, DELETE, RECORD, Array

STATUSES = pa.array(["unseen", "live", "deleted", "label"])  # by the engine's number for each

ROWS_AT_ONCE = 2**18


class GraphCopy:
    """A quick copy of a graph's changeable arrays, from which another thread can build the checkpoint's tables."""

    def __init__(self, graph: Graph) -> None:
        state, rows, pairs = graph.state, graph.rows, int(graph.totals["pairs"])
        self._names, self._status = graph.ids.names()[:rows], state.records["status"][:rows].copy()
        table = state.pairs[:pairs]
        self._pairs = {name: table[name] for name in ("left", "right")}  # a row's ends are never rewritten
        self._pairs |= {name: table[name].copy() for name in ("since", "score")}
        self._times, self._matched = state.pair_times[:pairs].copy(), state.pair_matched[:pairs].copy()
        self._declared = declared = copy(graph.declared)
        self._values = declared.by_row(declared.limits.values, rows).copy()
        self._table_values = declared.by_row(declared.limits.table_values, rows).copy()

    def tables(self, referred_to: list[Array]) -> tuple[dict[str, pa.Table], Array]:
        """Build the `records` and `pairs` tables. Removed pairs, and deleted records that nothing needs, are dropped.

        Args:
            referred_to: Arrays of record numbers that other tables refer to. Those records are kept.

        Returns:
            The tables by name, and an int32 array that maps each kept record's number to its row.
        """
        standing = self._pairs["since"] != 0
        left, right, since, score = (self._pairs[name][standing] for name in ("left", "right", "since", "score"))
        kept = (self._status == LIVE) | self._declared.given_by_table(self._table_values, self._names)
        for records in (right, *referred_to):  # the right end may be a label
            kept[records] = True
        row_of = np.cumsum(kept, dtype=np.int32) - 1
        records = {
            "id": self._names.filter(kept),
            "status": pa.DictionaryArray.from_arrays(self._status[kept], STATUSES),
        }
        if self._declared.has_digests:
            records["values"] = self._declared.digests(self._values[kept])
            records["table_values"] = self._declared.digests(self._table_values[kept])
        pairs = {"left": row_of[left], "right": row_of[right], "score": score}
        pairs |= {"accepted": since > 0, "position": np.abs(since)}
        if len(self._times):
            pairs["time"] = pa.array(times := self._times[standing], mask=times == 0)
        if len(self._matched):
            pairs["by_match"] = self._matched[standing]  # if so, no threshold bears on it
        return {"records": pa.table(records), "pairs": pa.table(pairs)}, row_of


def load_graph(graph: Graph, tables: dict[str, pa.Table], position: int, keep: bool = False) -> list[EventRows]:
    """Fill an empty graph by applying one event for each record and pair. Alerts must be suspended meanwhile.

    Returns:
        If `keep` is set, the events that stood for the pairs, with their outcomes.
    """
    status = [_load_records(graph, batch) for batch in tables["records"].to_batches(ROWS_AT_ONCE) if len(batch)]
    is_label = np.concatenate([np.zeros(0), *status]) == LABEL
    pairs = tables["pairs"]
    graph.reserve_pairs(len(pairs), "time" in pairs.column_names, "by_match" in pairs.column_names)
    loaded = (_load_pairs(graph, batch, is_label) for batch in pairs.to_batches(ROWS_AT_ONCE))
    kept = [rows for rows in loaded if keep]
    graph.totals["position"] = position
    graph.totals["deleted"] = 0  # those that a checkpoint keeps cannot be freed
    return kept


def _load_records(graph: Graph, batch: pa.RecordBatch) -> Array:
    records = graph.number(batch["id"].cast(pa.string()))[0]
    status = pc.index_in(batch["status"].cast(pa.string()), STATUSES).to_numpy()
    seen = (status == LIVE) | (status == DELETED)
    kind = np.where(status[seen] == LIVE, RECORD, DELETE).astype(np.uint8)
    count = len(kind)
    rows = EventRows(kind, records[seen], np.full(count, NONE, np.int32), np.zeros(count, bool), np.zeros(count))
    graph.apply(rows, 0, len(kind))
    if "values" in batch.column_names and graph.declared.columns:
        graph.declared.set_values(graph.state.records, records, batch["table_values"], lasting=True)
        graph.declared.set_values(graph.state.records, records, batch["values"], lasting=False)
    return status


def _load_pairs(graph: Graph, batch: pa.RecordBatch, is_label: Array) -> EventRows:
    columns = {name: batch[name].to_numpy(zero_copy_only=False, writable=True) for name in batch.column_names}
    left, right, score = columns["left"], columns["right"], columns["score"]
    matched, assigned = columns.get("by_match", np.zeros(len(batch), bool)), is_label[right]
    accepted = np.where(matched, columns["accepted"], ~(score < graph.settings.cutoff)) | assigned
    kind = np.where(assigned, ASSIGNMENT, DECISION).astype(np.uint8)
    first = int(graph.totals["pairs"])
    time = np.nan_to_num(columns.get("time", np.zeros(0)))
    rows = EventRows(kind, left, right, accepted, score, time, matched, outcome=np.empty(len(batch), np.uint8))
    graph.apply(rows, 0, len(batch))
    graph.state.pairs["since"][first : first + len(batch)] = np.where(accepted, 1, -1) * columns["position"]
    return rows
