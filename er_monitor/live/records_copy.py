"""A private copy of the table of `--records`, which a live monitor goes on using if the file breaks or disappears."""

import os
import tempfile
import weakref
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.inputs.records.record_table import RecordTable
from er_monitor.notices import Notices
from er_monitor.options import Options, Settings
from er_monitor.store.entry_encoding import packed, unpacked


class RecordsCopy(RecordTable):
    """One version of the table, read whole into a compressed temporary file that has no name.

    Any number of threads may scan it. The file goes when the last of them has let go of this object.

    Raises:
        InputError: The table cannot be read, or has no rows or no fields.
        OSError: The temporary file cannot be written.
    """

    def __init__(self, options: Options, notices: Notices) -> None:
        self._spans: list[tuple[int, int]] | None = None  # the size and offset of each part of the file
        super().__init__(options, notices)
        self._stamp = super().stamp()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        spans = []
        for table in super()._read():
            offset = self._file.tell()
            spans.append((self._file.write(packed(table)), offset))
        self._file.flush()
        self._spans = spans

    def _read(self) -> Iterator[pa.Table]:
        if self._spans is None:
            return super()._read()
        return (unpacked(os.pread(self._file.fileno(), *span)) for span in self._spans)

    def stamp(self) -> str | None:
        """Return the fingerprint that the files had when they were copied."""
        return self._stamp

    def limit_columns(self, settings: Settings) -> list[str]:
        """Return the columns that have a value for a declared limit: limited fields, and "source"."""
        found = set()
        for piece in self.pieces() if settings.limits or settings.duplicate_free else ():
            rows = np.arange(len(piece.ids))
            used = {name.lower(): piece.field(name, rows) for name in piece.columns if name.lower() in settings.limits}
            if settings.duplicate_free and piece.sources is not None:
                used["source"] = piece.sources
            found |= {name for name, values in used.items() if pc.any(pc.not_equal(values, "")).as_py()}
        return sorted(found)
