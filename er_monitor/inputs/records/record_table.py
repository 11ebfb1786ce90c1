"""The table of `--records`. It is read afresh for each question, a piece at a time, so it may exceed memory."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.causes.lookup import Find
from er_monitor.errors import InputError
from er_monitor.inputs.any_table import read_rows
from er_monitor.inputs.catalogue import Catalogue, Known
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.records.cells import as_text
from er_monitor.inputs.sources.ahead import read_ahead
from er_monitor.inputs.sources.identity import stamps
from er_monitor.inputs.sources.stores import locate, shown
from er_monitor.inputs.values import lengths
from er_monitor.model import Array
from er_monitor.notices import Notices
from er_monitor.options import Options

# Looking ids up starts by hashing those that are wanted, which pays only over many rows at once.
PIECE_BYTES = 16 * 2**20

_NAMES = {"record": "record|unique_id|record_id|rec_id|recid|id"}, {"source": "source|source_dataset|data_source"}
RECORDS = Catalogue(
    "--record-columns",
    "record=NAME,source=NAME",
    [Known("fields", *_NAMES, fields="rest")],
    role="records",
    private=True,
)


def _selectable(name: str, column: pa.Array) -> pa.ChunkedArray:
    """Arrow cannot take rows from the string views that Polars uses."""
    return pa.chunked_array([as_text(name, column) if "_view" in str(column.type) else column])


@dataclass(frozen=True)
class Piece:
    """Some rows of the table."""

    ids: pa.StringArray  # without their sources
    sources: pa.StringArray | None
    columns: Mapping[str, pa.ChunkedArray]  # as they were read, as only a few rows are ever turned into text

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        """Pieces of one `shape`, end to end."""
        sources = None if pieces[0].sources is None else pa.concat_arrays([piece.sources for piece in pieces])
        columns = {
            name: pa.chunked_array([chunk for piece in pieces for chunk in piece.columns[name].chunks])
            for name in pieces[0].columns
        }
        return cls(pa.concat_arrays([piece.ids for piece in pieces]), sources, columns)

    @property
    def shape(self) -> object:
        """The files of a folder may differ in their columns."""
        return self.sources is None, [(name, column.type) for name, column in self.columns.items()]

    def spellings(self) -> list[pa.StringArray]:
        """A log may call a record by its id alone or, where the table has sources, `source:id`."""
        if self.sources is None:
            return [self.ids]
        sourced = pc.binary_join_element_wise(self.sources, self.ids, ":")
        return [
            self.ids,
            sourced if lengths(self.sources).all() else pc.if_else(lengths(self.sources) > 0, sourced, self.ids),
        ]

    def numbers(self, find: Find) -> Array:
        """What `find` gives for each row, under the fullest spelling that it knows."""
        found = [find(ids) for ids in self.spellings()]
        return np.where(found[-1] >= 0, found[-1], found[0])

    def field(self, name: str, rows: Array) -> pa.StringArray:
        """One field of these rows, as text."""
        return as_text(name, self.columns[name].take(rows).combine_chunks()).fill_null("")

    def fields(self, rows: Array) -> pa.Table:
        """All the fields of these rows."""
        return pa.table({name: self.field(name, rows) for name in self.columns})


class RecordTable:
    """A file, a folder of parts or a data frame."""

    def __init__(self, options: Options, notices: Notices) -> None:
        """Reads the first rows, so that a wrong path or header fails before any work is done."""
        self._source = source = options.records
        self._notices, self._columns = notices, options.record_columns or {}
        self._reading = partial(Reading, self._columns, options.encoding, notices=notices, fields=None)
        self._path = locate(source) if isinstance(source, str | os.PathLike) else None
        self.name = shown(source) if self._path else "the records frame"
        once = isinstance(source, pa.RecordBatchReader) or (
            self._path and not (self._path.is_file() or self._path.is_dir())
        )
        self._kept = list(self._read()) if once else None  # a pipe cannot be read again
        with closing(self.pieces(0)) as pieces:
            first = next(pieces, None)
        if not first or not first.columns:
            raise InputError(f"{self.name}: the table of records holds no {'fields' if first else 'rows'}")
        self.field_names = list(first.columns)

    def stamp(self) -> str | None:
        """Changes if the files do, or how they are read. None where there are no files."""
        if not self._path or self._kept is not None:
            return None
        files = stamps(self._path)
        return repr((files, sorted(self._columns.items())))

    def pieces(self, least_bytes: int = PIECE_BYTES) -> Generator[Piece, None, None]:
        """The whole table, in order."""
        waiting, size = list[Piece](), 0
        for piece in self._read() if self._kept is None else self._kept:
            if waiting and piece.shape != waiting[0].shape:
                yield Piece.joined(waiting)
                waiting, size = [], 0
            waiting.append(piece)
            size += piece.ids.nbytes + sum(column.nbytes for column in piece.columns.values())
            if size >= least_bytes:
                yield Piece.joined(waiting)
                waiting, size = [], 0
        if waiting:
            yield Piece.joined(waiting)

    def _read(self) -> Iterator[Piece]:
        left_out, first = 0, ""
        with closing(read_ahead(read_rows(self._source, RECORDS, self._reading()))) as stretches:
            for rows in filter(None, stretches):
                ids, sources = rows.ids("record"), rows.text("source") if "source" in rows.columns else None
                if len(ids) and rows.invalid.all():  # such as a column of floats
                    raise InputError(str(rows.faults()[0]))
                columns = {name: _selectable(name, values) for name, values in rows.chunk.fields.items()}
                if not (named := (lengths(ids) > 0) & ~rows.invalid).all():
                    rows.refuse(~named, "it has no id")
                    ids, sources = ids.filter(named), None if sources is None else sources.filter(named)
                    columns = {name: values.filter(named) for name, values in columns.items()}
                faults = rows.faults()
                left_out, first = left_out + len(faults), first or "".join(map(str, faults[:1]))
                if len(ids):
                    yield Piece(ids, sources, columns)
        if left_out:
            message = f"{left_out:,} of the records' rows cannot be read, and count for nothing. The first: {first}"
            self._notices.add("records_unreadable", message, about=self.name)
