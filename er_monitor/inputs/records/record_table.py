"""Read the table of `--records`. It is scanned again for each lookup, piece by piece, so it may exceed memory."""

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
from er_monitor.errors import InputError, quoted
from er_monitor.inputs.any_table import read_rows
from er_monitor.inputs.catalogue import Catalogue, Known
from er_monitor.inputs.field_text import field_texts
from er_monitor.inputs.reading import Reading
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


def _selectable(column: pa.Array) -> pa.ChunkedArray:
    """Convert the string views that Polars uses, at any depth, as Arrow cannot take rows from them."""
    return pa.chunked_array([field_texts(column)[0] if "_view" in str(column.type) else column])


@dataclass(frozen=True)
class TablePiece:
    """Consecutive rows of the records table."""

    ids: pa.StringArray  # without their sources
    sources: pa.StringArray | None
    columns: Mapping[str, pa.ChunkedArray]  # as they were read, as only a few rows are ever turned into text

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        """Concatenate pieces that have the same `shape`."""
        sources = None if pieces[0].sources is None else pa.concat_arrays([piece.sources for piece in pieces])
        columns = {
            name: pa.chunked_array([chunk for piece in pieces for chunk in piece.columns[name].chunks])
            for name in pieces[0].columns
        }
        return cls(pa.concat_arrays([piece.ids for piece in pieces]), sources, columns)

    @property
    def shape(self) -> object:
        """The names and types of the columns, in which the files of a folder may differ."""
        return self.sources is None, [(name, column.type) for name, column in self.columns.items()]

    def spellings(self) -> list[pa.StringArray]:
        """List the forms that a log may use for these ids: bare and, if the table has sources, `source:id`."""
        if self.sources is None:
            return [self.ids]
        sourced = pc.binary_join_element_wise(self.sources, self.ids, ":")
        return [self.ids, pc.if_else(lengths(self.sources) > 0, sourced, self.ids)]

    def numbers(self, find: Find) -> Array:
        """Return each row's record number from `find`, or -1. `source:id` is preferred to the bare id."""
        found = [find(ids) for ids in self.spellings()]
        return np.where(found[-1] >= 0, found[-1], found[0])

    def field(self, name: str, rows: Array) -> pa.StringArray:
        """Return one field of the given rows as text. Raise InputError if it is not valid UTF-8."""
        text, undecodable = field_texts(self.columns[name].take(rows).combine_chunks())
        if undecodable.any():
            raise InputError(f"the field {quoted(name)} holds text that is not UTF-8; add --encoding, such as cp1252")
        return text.fill_null("")

    def fields(self, rows: Array) -> pa.Table:
        """Return all the fields of the given rows as text."""
        return pa.table({name: self.field(name, rows) for name in self.columns})


class RecordTable:
    """The table of `--records`: a file, a folder of parts or a data frame."""

    def __init__(self, options: Options, notices: Notices) -> None:
        """Read the first rows, so that a wrong path or header fails before any work is done."""
        self._source = source = options.records
        self._notices = notices
        self._columns = options.record_columns or {}
        self._context = partial(Reading, self._columns, options.encoding, notices=notices, fields=None)
        self._path = locate(source) if isinstance(source, str | os.PathLike) else None
        self.name = shown(source) if self._path else "the records frame"
        single_pass = isinstance(source, pa.RecordBatchReader) or (
            self._path and not (self._path.is_file() or self._path.is_dir())
        )
        self._cached = list(self._read()) if single_pass else None  # a pipe cannot be read again
        with closing(self.pieces(0)) as pieces:
            first = next(pieces, None)
        if not first or not first.columns:
            raise InputError(f"{self.name}: the table of records holds no {'fields' if first else 'rows'}")
        self.field_names = list(first.columns)

    def stamp(self) -> str | None:
        """Return a fingerprint of the files and the chosen columns; or None for a frame or a pipe."""
        if not self._path or self._cached is not None:
            return None
        return repr((stamps(self._path), sorted(self._columns.items())))

    def pieces(self, least_bytes: int = PIECE_BYTES) -> Generator[TablePiece, None, None]:
        """Yield the whole table in order, in pieces of at least `least_bytes` where the shapes allow."""
        waiting, size = list[TablePiece](), 0
        for piece in self._read() if self._cached is None else self._cached:
            if waiting and piece.shape != waiting[0].shape:
                yield TablePiece.joined(waiting)
                waiting, size = [], 0
            waiting.append(piece)
            size += piece.ids.nbytes + sum(column.nbytes for column in piece.columns.values())
            if size >= least_bytes:
                yield TablePiece.joined(waiting)
                waiting, size = [], 0
        if waiting:
            yield TablePiece.joined(waiting)

    def _read(self) -> Iterator[TablePiece]:
        left_out, first = 0, ""
        with closing(read_ahead(read_rows(self._source, RECORDS, self._context()))) as batches:
            for rows in filter(None, batches):
                ids, sources = rows.ids("record"), rows.text("source") if "source" in rows.columns else None
                if len(ids) and rows.invalid.all():  # such as a column of floats
                    rows.raise_if_invalid()
                columns = {name: _selectable(values) for name, values in rows.chunk.fields.items()}
                if not (named := (lengths(ids) > 0) & ~rows.invalid).all():
                    rows.refuse(~named, "it has no id")
                    ids, sources = ids.filter(named), None if sources is None else sources.filter(named)
                    columns = {name: values.filter(named) for name, values in columns.items()}
                faults = rows.faults()
                left_out += len(faults)
                if faults and not first:
                    first = str(faults[0])
                if len(ids):
                    yield TablePiece(ids, sources, columns)
        if left_out:
            message = f"{left_out:,} of the records' rows cannot be read, and count for nothing. The first: {first}"
            self._notices.add("records_unreadable", message, about=self.name)
