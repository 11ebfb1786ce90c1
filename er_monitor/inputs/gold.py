"""Read gold: a table of entities, a filled-in sample sheet, labelled pairs or a reference alignment."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import InputError, quoted
from er_monitor.inputs.conflicting_labels import string_hashes
from er_monitor.inputs.event_validation import excluded_rows
from er_monitor.inputs.known_layouts import GOLD
from er_monitor.inputs.pair_gold import pair_gold
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.row_parser import RowParser
from er_monitor.inputs.sample_sheet import confirmed_rows, merge_entities_sharing_records, unescaped
from er_monitor.inputs.table_reader import read_rows, table_name
from er_monitor.inputs.value_parsing import is_missing_word, lengths, mask
from er_monitor.model import Array, Gold, PairGold
from er_monitor.notices import NoticeCode


def read_gold(source: Any, context: ReadContext) -> Gold | PairGold:
    """Read gold from a path, an address or a data frame, or from a list of them as one table.

    Returns:
        Entity gold or pair gold, whichever the columns describe.

    Raises:
        InputError: The gold is empty, has an invalid row, mixes the two kinds or contradicts itself.
    """
    name = table_name(source, "the gold frame")
    parts = list(read_rows(source, GOLD, replace(context, any_score=True)))
    if not parts:
        raise InputError(f"{name}: the gold holds no labels")
    pairs = [rows.has("left") | rows.has("pair") for rows in parts]
    if any(each.any() for each in pairs):
        if not all(each.all() for each in pairs):
            raise InputError(f"{name}: the gold holds both pairs and entities; keep one kind")
        return pair_gold(name, parts, context)
    table = pa.concat_tables([entity_labels(name, rows) for rows in parts], promote_options="default")
    if "same" in table.column_names:
        table = confirmed_rows(name, table, context)
    elif any("set" in rows.columns for rows in parts):
        table = merge_entities_sharing_records(table)
    return _entity_gold(name, table)


def entity_labels(name: str, rows: RowParser) -> pa.Table:
    """Parse rows of entity gold into `record` and `entity` columns, with `weight` and `same` if present."""
    columns = {"record": rows.ids("record", "source"), "entity": rows.ids("entity", "set")}
    excluded = excluded_rows(rows) | rows.null_ids("entity")
    for role, column in columns.items():
        rows.refuse(~excluded & (lengths(column) == 0), f"{role} is missing or empty")
    if "weight" in rows.columns:
        columns["weight"] = weight = np.where(rows.has("weight"), rows.numbers("weight"), 1.0)
        rows.refuse(~(weight > 0), "weight {} is not a positive number", "weight")
    if "same" in rows.columns:
        columns |= {"record": unescaped(columns["record"]), "same": rows.text("same"), "why": rows.text("why")}
    rows.raise_if_invalid()
    labels = rows.text("entity")
    unlabelled = is_missing_word(labels) & ~rows.has("same")
    for code, found, meaning in (
        (NoticeCode.UNLABELLED_GOLD, unlabelled, "is read as no label: such records are left out of the gold"),
        (
            NoticeCode.NOISE_CLUSTER,
            mask(pc.equal(labels, "-1")),
            "is read as one entity. If it means none, remove those rows",
        ),
    ):
        if (found := found & ~excluded).any():
            message = f"{name}: the entity {quoted(labels[int(found.argmax())])} {meaning}"
            rows.context.notices.add(code, message, about=name, revise=False)
    return pa.table(columns).filter(~(unlabelled | excluded))


def two_entities_error(name: str, record: object, one: object, other: object) -> InputError:
    """Build the error for gold that lists a record under two entities."""
    return InputError(
        f"{name}: the record {quoted(record)} is under two entities, {quoted(one)} and {quoted(other)}. "
        "If ids repeat across sources, add --gold-columns source=NAME"
    )


def two_weights_error(name: str, entity: object) -> InputError:
    """Build the error for gold in which the rows of one entity differ in weight."""
    return InputError(f"{name}: the entity {quoted(entity)} has two weights")


def _first_rows(codes: Array) -> Array:
    """Return the first row that has each code, for the codes from 0 up."""
    first = np.empty(codes.max() + 1, np.int64)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first


def _encoded_records(records: pa.ChunkedArray) -> pa.DictionaryArray:
    """Dictionary-encode ids. Most gold lists each once, which sorting their hashes shows several times faster."""
    hashes = np.sort(np.concatenate([string_hashes(chunk) for chunk in records.chunks]))
    ids = records.combine_chunks()
    if (hashes[1:] == hashes[:-1]).any():
        return ids.dictionary_encode()
    return pa.DictionaryArray.from_arrays(np.arange(len(ids), dtype=np.int32), ids)


def _entity_gold(name: str, table: pa.Table) -> Gold:
    if not len(table):
        raise InputError(f"{name}: the gold holds no labels")
    with ThreadPoolExecutor() as pool:  # Arrow and numpy release the GIL
        encoding = pool.submit(_encoded_records, table["record"])
        entities = table["entity"].combine_chunks().dictionary_encode()
    records = encoding.result()
    record, entity = records.indices.to_numpy(), entities.indices.to_numpy()
    first = _first_rows(record)
    if (clash := entity != entity[first][record]).any():
        row = int(clash.argmax())
        raise two_entities_error(
            name, table["record"][row], table["entity"][int(first[record[row]])], table["entity"][row]
        )
    weight = None
    if "weight" in table.column_names:
        given = table["weight"].fill_null(1.0).to_numpy()
        weight = given[_first_rows(entity)]
        if (clash := given != weight[entity]).any():
            raise two_weights_error(name, table["entity"][int(clash.argmax())])
    return Gold(records.dictionary, entity[first], pc.cast(entities.dictionary, pa.string()), weight)
