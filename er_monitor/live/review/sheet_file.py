"""Read and save a sheet of questions. The file is the only state, so a kill loses nothing and others may edit it."""

import codecs
import csv
import fcntl
import io
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Self

from er_monitor.analysis.questions.tickets import Pair, unordered
from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.answers import EMPTY, UNSURE, AnswerRow, SheetGrid, is_csv


class EditConflict(InputError):
    """Someone else has changed what was about to be written."""

    http_status = 409


@dataclass(frozen=True)
class SheetContents:
    """One version of a sheet: its bytes, its cells, and the rows of each pair."""

    raw: bytes
    grid: SheetGrid
    rows: dict[Pair, list[AnswerRow]]  # in the file's order

    @classmethod
    def of(cls, name: str, raw: bytes) -> Self:
        """Parse the bytes of a sheet."""
        grid, rows = SheetGrid.of_csv(name, raw), defaultdict(list)
        for row in grid.rows():
            rows[unordered(row.left, row.right)].append(row)
        return cls(raw, grid, dict(rows))

    def answer_to(self, pair: Pair) -> str:
        """Return the answer that a pair's rows give. Rows that disagree count as unsure."""
        said = {row.answer for row in self.rows[pair]} - {EMPTY}
        return UNSURE if len(said) > 1 else next(iter(said), EMPTY)

    def answered(self, pair: Pair, answer: str) -> "SheetContents":
        """Return a copy with this answer. The other cells, the separator, the line ends and the encoding stay."""
        cells, column = list(self.grid.cells), self.grid.columns["same"]
        for row in self.rows[pair]:
            cells[row.at] = cells[row.at] + [""] * (column + 1 - len(cells[row.at]))
            cells[row.at][column] = answer
        text, line_end = io.StringIO(), "\r\n" if b"\r" in self.raw else "\n"
        csv.writer(text, delimiter=self.grid.separator, lineterminator=line_end).writerows(cells)
        raw = text.getvalue().encode(
            "utf-8-sig" if self.raw.startswith(codecs.BOM_UTF8) else "utf-8", "surrogateescape"
        )
        rows = self.rows | {pair: [row._replace(answer=answer) for row in self.rows[pair]]}
        return SheetContents(raw, replace(self.grid, cells=cells), rows)


class SheetFile:
    """A CSV sheet on disk, which any number of threads and processes may read and answer."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path.resolve()
        self._lock = Lock()
        if not is_csv(path):
            raise UsageError(f"{path}: review saves into the sheet, which must be plain CSV")
        self._contents = SheetContents.of(self.name, path.read_bytes())
        if not os.access(self._path, os.W_OK) or not os.access(self._path.parent, os.W_OK):
            raise UsageError(f"{path} or its folder is read-only, so answers could not be saved")

    def read(self) -> SheetContents:
        """Return the sheet as it is on disk now."""
        try:
            raw, known = self._path.read_bytes(), self._contents
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}") from None
        if raw != known.raw:
            known = self._contents = SheetContents.of(self.name, raw)
        return known

    def answer(self, pair: Pair, answer: str, was: str) -> None:
        """Save one answer, if the sheet still says what the person saw. Edits to other cells are kept."""
        try:
            with self._lock, _locked(self._path.parent) as folder:
                before = self.read()
                if pair not in before.rows or before.answer_to(pair) not in (was, answer):
                    raise EditConflict(f"{self.name} was edited meanwhile, and that edit stands")
                after = before.answered(pair, answer)
                self._replace(before.raw, after.raw)
                os.fsync(folder)
                self._contents = after
        except OSError as error:
            raise InputError(f"{self.name} cannot be saved: {error.strerror}") from None

    def _replace(self, before: bytes, after: bytes) -> None:
        draft = self._path.with_name(f".{self._path.name}.saving")
        draft.unlink(missing_ok=True)  # a kill may have left one
        try:
            with draft.open("xb") as file:
                shutil.copymode(self._path, draft)
                file.write(after)
                file.flush()
                os.fsync(file.fileno())
            if self._path.read_bytes() != before:  # an editor takes no lock, so look again at the last moment
                raise EditConflict(f"{self.name} was edited meanwhile, and that edit stands")
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """Lock a folder, and give its descriptor. The sheet itself cannot be locked, as each save makes it a new file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
