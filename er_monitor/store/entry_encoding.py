"""Encode and decode entries. Each is one Arrow IPC stream, compressed with zstd, with JSON in its metadata."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from er_monitor.json_conversion import Json
from er_monitor.model import (
    Acknowledgement,
    Batch,
    EntityBound,
    EntityBounds,
    Entry,
    Events,
    FieldAgreement,
    FieldDigests,
    Gold,
    KeptApart,
    LimitCheck,
    PairGold,
    RecordCoverage,
    RunOutcome,
    SuspectAnswers,
)

# The stored name of each kind of entry whose fields are only text, numbers, booleans, None, or tuples of those.
PLAIN_KINDS: dict[str, type[Entry]] = {
    "acknowledgement": Acknowledgement,
    "limit_check": LimitCheck,
    "kept_apart": KeptApart,
    "suspect_answers": SuspectAnswers,
    "record_coverage": RecordCoverage,
    "field_agreement": FieldAgreement,
    "run_outcome": RunOutcome,
}


def packed(table: pa.Table) -> bytes:
    """Return a table as a compressed IPC stream."""
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def unpacked(body: bytes) -> pa.Table:
    """Return the table of an IPC stream."""
    return pa.ipc.open_stream(body).read_all()


def encode(entry: Entry) -> tuple[str, bytes]:
    """Return the kind and the body of an entry. A batch's `fields` and the text of its invalid events are left out."""
    facts: Json = {}
    match entry:
        case Batch():
            kind, table = "events", entry.events.to_arrow()
            facts = {"invalid": entry.invalid_count, "skipped": entry.skipped}
        case Gold():
            entity = pa.DictionaryArray.from_arrays(entry.entity, entry.names)
            kind, table = "gold", pa.table({"record": entry.records, "entity": entity})
            if entry.weight is not None:
                table = table.append_column("weight", pa.array(entry.weight[entry.entity]))
        case PairGold():
            kind, table = "pair_gold", pa.table({"left": entry.left, "right": entry.right, "match": entry.match})
            facts = {"exhaustive": entry.exhaustive} | ({"from_answers": True} if entry.from_answers else {})
        case FieldDigests():
            kind, table = "values", pa.table({"record": entry.records, "digests": entry.digests})
        case EntityBounds():
            kind, table = "findings", pa.Table.from_pylist([vars(finding) for finding in entry.all])
        case _:
            kind = next(name for name, plain in PLAIN_KINDS.items() if type(entry) is plain)
            table, facts = pa.table({}), vars(entry)
    return kind, packed(table.replace_schema_metadata({"facts": json.dumps(facts)}))


def decode(kind: str, body: bytes) -> Entry:
    """Return the entry that `encode` gave this kind and body for."""
    table = unpacked(body)
    facts = json.loads(table.schema.metadata[b"facts"])
    if kind == "events":
        return Batch(Events.from_arrow(table), skipped=facts["skipped"], invalid_unlisted=facts["invalid"])
    if kind == "findings":
        return EntityBounds(tuple(EntityBound(**row | {"records": tuple(row["records"])}) for row in table.to_pylist()))
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    if kind == "gold":
        entity, names = columns["entity"].indices.to_numpy(), columns["entity"].dictionary
        weight = None
        if "weight" in columns:
            weight = np.empty(len(names))
            weight[entity] = columns["weight"]
        return Gold(columns["record"], entity, names, weight)
    if kind == "pair_gold":
        return PairGold(columns["left"], columns["right"], np.asarray(columns["match"]), **facts)
    if kind == "values":
        return FieldDigests(columns["record"], columns["digests"])
    facts |= {name: column[0].as_py() for name, column in columns.items()}  # formats 1 and 2 kept `record` there
    return PLAIN_KINDS[kind](**{name: _as_tuples(value) for name, value in facts.items()})


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def joined(batches: list[Batch]) -> Batch:
    """Return these batches as one, with their invalid events counted but not listed."""
    return Batch(
        Events.concatenate([batch.events for batch in batches]),
        skipped=sum(batch.skipped for batch in batches),
        invalid_unlisted=sum(batch.invalid_count for batch in batches),
    )
