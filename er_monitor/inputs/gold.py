"""Read gold: a table of entities, a filled-in sample sheet, labelled pairs or a reference alignment."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import InputError, quoted
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.formats import alignment
from er_monitor.inputs.layouts import GOLD
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.rows import Rows
from er_monitor.inputs.sheet import confirmed_rows, unescaped
from er_monitor.inputs.sources.files import read_chunks
from er_monitor.inputs.validation import announce, to_batch
from er_monitor.inputs.values import lengths
from er_monitor.model import DECISION, NO_MATCH_GIVEN, Array, Events, Gold, PairGold

_EXHAUSTIVE = (alignment.LAYOUT, "SSSOM", "matching pairs")


def read_gold(source: Any, reading: Reading) -> Gold | PairGold:
    name = "the gold frame" if hasattr(source, "__arrow_c_stream__") else str(source)
    chunks = [chunk for chunk in read_chunks(source, GOLD, reading) if len(chunk) or chunk.unreadable]
    if not chunks:
        raise InputError(f"{name}: the gold holds no labels")
    if "left" in chunks[0].columns:
        return _pair_gold(name, chunks, replace(reading, any_score=True))
    table = pa.concat_tables([_labels(chunk, reading) for chunk in chunks], promote_options="default")
    if "same" in table.column_names:
        table = confirmed_rows(name, table, reading)
    return _entity_gold(name, table)


def _pair_gold(name: str, chunks: list[Chunk], reading: Reading) -> PairGold:
    batches = [to_batch(chunk, reading) for chunk in chunks]
    for batch in batches:
        if batch.invalid:
            raise InputError(str(batch.invalid[0]))
    events = Events.joined([batch.events for batch in batches])
    events = Events.from_arrow(events.to_arrow().filter(events.kind == DECISION))
    exhaustive = chunks[0].layout in _EXHAUSTIVE
    if not exhaustive and (unlabelled := (events.match == NO_MATCH_GIVEN) & np.isnan(events.score)).any():
        row = int(unlabelled.argmax())
        raise InputError(f"{name}: the pair {quoted(events.left[row])}, {quoted(events.right[row])} has no label")
    match = np.where(events.match == NO_MATCH_GIVEN, exhaustive | (events.score >= 0.5), events.match == 1)
    return PairGold(events.left, events.right, match, exhaustive)


def _labels(chunk: Chunk, reading: Reading) -> pa.Table:
    announce(chunk, reading)
    rows = Rows(chunk, reading)
    columns = {"record": rows.ids("record", "source"), "entity": rows.ids("entity")}
    for role, column in columns.items():
        rows.refuse(lengths(column) == 0, f"{role} is missing or empty")
    if "weight" in rows.columns:
        columns["weight"] = weight = rows.numbers("weight")
        rows.refuse(~(weight > 0), "weight {} is not a positive number", "weight")
    if "same" in rows.columns:
        columns |= {"record": unescaped(columns["record"]), "same": rows.text("same")}
    if invalid := rows.left_out(~rows.invalid):
        if chunk.carefully:
            return _labels(chunk.carefully(), reading)
        raise InputError(str(invalid[0]))
    return pa.table(columns)


def _first_rows(codes: Array) -> Array:
    """For each code, from 0 up, the first row that has it."""
    first = np.empty(codes.max() + 1, np.int64)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first


def _entity_gold(name: str, table: pa.Table) -> Gold:
    if not len(table):
        raise InputError(f"{name}: the gold holds no labels")
    records, entities = (table[role].combine_chunks().dictionary_encode() for role in ("record", "entity"))
    record, entity = records.indices.to_numpy(), entities.indices.to_numpy()
    first = _first_rows(record)
    if (clash := entity != entity[first][record]).any():
        row = int(clash.argmax())
        one, other = table["entity"][int(first[record[row]])], table["entity"][row]
        raise InputError(
            f"{name}: the record {quoted(table['record'][row])} is under two entities, {quoted(one)} and "
            f"{quoted(other)}. If ids repeat across sources, add --gold-columns source=NAME"
        )
    weight = None
    if "weight" in table.column_names:
        given = table["weight"].fill_null(1.0).to_numpy()
        weight = given[_first_rows(entity)]
        if (clash := given != weight[entity]).any():
            raise InputError(f"{name}: the entity {quoted(table['entity'][int(clash.argmax())])} has two weights")
    return Gold(records.dictionary, entity[first], pc.cast(entities.dictionary, pa.string()), weight)
