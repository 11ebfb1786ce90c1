"""Search a journal for record ids, so that `forget` can tell which of them it holds."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.model import Batch, FieldDigests, Gold, PairGold
from er_monitor.store.journal_reader import JournalReader


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _id_columns(journal: JournalReader) -> Iterator[pa.Array | pa.ChunkedArray]:
    for info in journal.checkpoints:
        checkpoint = journal.read_checkpoint(info).checkpoint
        yield pa.array(_texts(checkpoint.facts), pa.string())
        for table in checkpoint.tables.values():
            yield from (column for column in table.columns if column.type in (pa.string(), pa.large_string()))
    for entry in journal.entries():
        match entry:
            case Batch():
                yield from (entry.events.left, entry.events.right)
            case Gold():
                yield from (entry.records, entry.names)
            case PairGold():
                yield from (entry.left, entry.right)
            case FieldDigests():
                yield entry.records
            case _:
                yield pa.array(_texts(asdict(entry)), pa.string())


def ids_in_journal(journal: JournalReader, ids: Sequence[str]) -> set[str]:
    """Return those of the ids that the journal's entries or checkpoints hold, as records or as labels."""
    wanted = pa.array(ids, pa.string())
    found = set[str]()
    for column in _id_columns(journal) if ids else ():
        names = pc.utf8_ltrim(column, " ").cast(pa.string())
        found.update(pc.unique(names.filter(pc.is_in(names, wanted))).to_pylist())
        if len(found) == len(ids):
            break
    return found
