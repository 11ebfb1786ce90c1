"""Read the table of `--records`. It is scanned again for each lookup, piece by piece, so it may exceed memory."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.causes.field_lookup import IdFinder
from er_monitor.errors import InputError, quoted
from er_monitor.inputs.column_names import looks_like_id, normalised
from er_monitor.inputs.field_text import field_texts
from er_monitor.inputs.layout_matching import Catalogue, KnownLayout
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.row_parser import RowParser
from er_monitor.inputs.sources.checksums import file_stamps
from er_monitor.inputs.sources.files import is_frame
from er_monitor.inputs.sources.object_stores import locate
from er_monitor.inputs.sources.read_ahead import read_ahead
from er_monitor.inputs.sources.sql.address import table_address
from er_monitor.inputs.table_reader import read_rows, table_name
from er_monitor.inputs.unused_columns import SAMPLE_ROWS
from er_monitor.inputs.value_parsing import lengths
from er_monitor.model import Array
from er_monitor.notices import NoticeCode, Notices
from er_monitor.options import Options, each_given

# Looking ids up starts by hashing those that are wanted, which pays only over many rows at once.
PIECE_BYTES = 16 * 2**20

_ID, _SOURCE = " id", " source"  # a field's name is trimmed, so a leading space keeps these apart from the fields
_NAMES = {"record": "record|unique_id|record_id|rec_id|recid|id"}, {"source": "source|source_dataset|data_source"}
RECORDS = Catalogue(
    "--record-columns",
    "record=NAME,source=NAME",
    [KnownLayout("fields", *_NAMES, fields="rest")],
    role="records",
    private=True,
)


def _selectable(column: pa.Array) -> pa.Array:
    """Convert the string views that Polars uses, at any depth, as Arrow cannot take rows from them."""
    return field_texts(column)[0] if "_view" in str(column.type) else column


def _is_single_pass(source: Any) -> bool:
    """Whether a source is a pipe or an Arrow stream, which cannot be read again."""
    if is_frame(source):
        return not hasattr(source, "__len__")
    if table_address(source) or not isinstance(source, str | os.PathLike):
        return False
    return not ((path := locate(source)).is_file() or path.is_dir())


class TablePiece:
    """Consecutive rows of the records table.

    Attributes:
        ids: The records' ids, without their sources.
        sources: Their sources, if the table has any.
        columns: The fields with the types that they were read with, as only a few rows are ever converted to text.
    """

    def __init__(self, tables: Sequence[pa.Table]) -> None:
        table = pa.concat_tables(tables)
        self.ids = table[_ID].combine_chunks()
        self.sources = table[_SOURCE].combine_chunks() if _SOURCE in table.column_names else None
        self.columns = {name: table[name] for name in table.column_names if name not in (_ID, _SOURCE)}

    def spellings(self) -> list[pa.StringArray]:
        """List the forms that a log may use for these ids: bare and, if the table has sources, `source:id`."""
        if self.sources is None:
            return [self.ids]
        sourced = pc.binary_join_element_wise(self.sources, self.ids, ":")
        return [self.ids, pc.if_else(lengths(self.sources) > 0, sourced, self.ids)]

    def numbers(self, find: IdFinder) -> Array:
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
    """The table of `--records`: files, folders of parts, database tables or data frames, read as one."""

    def __init__(self, options: Options, notices: Notices) -> None:
        """Read the first rows, so that a wrong path or header fails before any work is done."""
        self._sources = each_given(options.records)
        self._notices = notices
        self._ids_checked: set[str] = set()  # the files whose first rows have been searched for other ids
        self._columns = options.record_columns or {}
        self._context = partial(ReadContext, self._columns, options.encoding, notices=notices, fields=None)
        self.name = table_name(self._sources, "the records frame")
        self._cached = list(self._read()) if any(map(_is_single_pass, self._sources)) else None
        with closing(self.pieces(0)) as pieces:
            first = next(pieces, None)
        if not first or not first.columns:
            raise InputError(f"{self.name}: the table of records holds no {'fields' if first else 'rows'}")
        self.field_names = list(first.columns)

    def stamp(self) -> str | None:
        """Return a fingerprint of the files and the chosen columns; or None for a frame or a pipe."""
        if self._cached is not None or any(map(is_frame, self._sources)):
            return None
        return repr(
            ([stamp for source in self._sources for stamp in file_stamps(source)], sorted(self._columns.items()))
        )

    def pieces(self, least_bytes: int = PIECE_BYTES) -> Generator[TablePiece, None, None]:
        """Yield the whole table in order, in pieces of at least `least_bytes` where the schemas allow."""
        waiting, size = list[pa.Table](), 0
        for table in self._read() if self._cached is None else self._cached:
            if waiting and table.schema != waiting[0].schema:  # the files of a folder may differ
                yield TablePiece(waiting)
                waiting, size = [], 0
            waiting.append(table)
            if (size := size + table.nbytes) >= least_bytes:
                yield TablePiece(waiting)
                waiting, size = [], 0
        if waiting:
            yield TablePiece(waiting)

    def _warn_other_ids(self, rows: RowParser) -> None:
        """Add a notice if another column could as well hold the log's ids.

        It must be named like an id, and have a different value in every row. If the ids that are used have a name that
        leaves little doubt, it must also share values with them; otherwise a wrong choice would find no record at all,
        which brings its own notice.
        """
        heading = rows.chunk.headings.get("record", "id")
        ids = rows.text("record")[:SAMPLE_ROWS]
        for name, column in rows.chunk.fields.items() if normalised(heading) != "record" else ():
            other = field_texts(column[:SAMPLE_ROWS])[0].fill_null("") if looks_like_id(normalised(name)) else ids
            if other.equals(ids) or len(other.unique()) < len(other):
                continue
            if normalised(heading) == "id" or pc.any(pc.is_in(other, ids)).as_py():
                self._notices.add(
                    NoticeCode.GUESSED_COLUMN,
                    f"{self.name}: the ids are taken from {quoted(heading)}, though {quoted(name)} could hold them "
                    "too, and then the fields would go to the wrong records. "
                    "Say which with --record-columns record=NAME",
                    about=self.name,
                    revise=False,
                )

    def _read(self) -> Iterator[pa.Table]:
        left_out, first = 0, ""
        with closing(read_ahead(read_rows(self._sources, RECORDS, self._context()))) as batches:
            for rows in filter(None, batches):
                columns = {_ID: rows.ids("record")} | (
                    {_SOURCE: rows.text("source")} if "source" in rows.columns else {}
                )
                if len(rows.chunk) and rows.invalid.all():  # such as a column of floats
                    rows.raise_if_invalid()
                if rows.chunk.name not in self._ids_checked and "record" not in self._columns:
                    self._ids_checked.add(rows.chunk.name)
                    self._warn_other_ids(rows)
                rows.refuse(lengths(columns[_ID]) == 0, "it has no id")
                table = pa.table(columns | {name: _selectable(values) for name, values in rows.chunk.fields.items()})
                if faults := rows.errors():
                    table = table.filter(~rows.invalid)
                    left_out += len(faults)
                    first = first or str(faults[0])
                if len(table):
                    yield table
        if left_out:
            message = f"{left_out:,} of the records' rows cannot be read, and count for nothing. The first: {first}"
            self._notices.add(NoticeCode.RECORDS_UNREADABLE, message, about=self.name)
