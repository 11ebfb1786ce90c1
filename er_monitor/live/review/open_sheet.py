"""A sheet that is being answered. The file is the only state, so a kill loses nothing and others may edit it too."""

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
from er_monitor.inputs.answers import EMPTY, UNSURE, Grid, Row, is_csv


class Edited(InputError):
    """Someone else has changed what was about to be written."""

    http_status = 409


@dataclass(frozen=True)
class Contents:
    """The file's bytes, and what they say."""

    raw: bytes
    grid: Grid
    rows: dict[Pair, list[Row]]  # in the file's order

    @classmethod
    def of(cls, name: str, raw: bytes) -> Self:
        """Parse them."""
        grid, rows = Grid.of_csv(name, raw), defaultdict(list)
        for row in grid.rows():
            rows[unordered(row.left, row.right)].append(row)
        return cls(raw, grid, dict(rows))

    def answer_to(self, pair: Pair) -> str:
        """What the rows of a pair say together."""
        said = {row.answer for row in self.rows[pair]} - {EMPTY}
        return UNSURE if len(said) > 1 else next(iter(said), EMPTY)

    def answered(self, pair: Pair, answer: str) -> "Contents":
        """A copy with this answer. Every other cell stays, as do the separator, the line ends and the encoding."""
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
        return Contents(raw, replace(self.grid, cells=cells), rows)


class OpenSheet:
    """Any thread, and any number of processes, may read and answer."""

    def __init__(self, path: Path) -> None:
        self.name, self._path, self._lock = str(path), path.resolve(), Lock()
        if not is_csv(path):
            raise UsageError(f"{path}: review saves into the sheet, which must be plain CSV")
        self._contents = Contents.of(self.name, path.read_bytes())
        if not os.access(self._path, os.W_OK) or not os.access(self._path.parent, os.W_OK):
            raise UsageError(f"{path} or its folder is read-only, so answers could not be saved")

    def read(self) -> Contents:
        """The sheet as it is on disk now."""
        try:
            raw, known = self._path.read_bytes(), self._contents
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}") from None
        if raw != known.raw:
            known = self._contents = Contents.of(self.name, raw)
        return known

    def answer(self, pair: Pair, answer: str, was: str) -> None:
        """Save one answer, if the sheet still says what the person saw. Edits to other cells are kept."""
        try:
            with self._lock, _locked(self._path.parent) as folder:
                before = self.read()
                if pair not in before.rows or before.answer_to(pair) not in (was, answer):
                    raise Edited(f"{self.name} was edited meanwhile, and that edit stands")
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
                raise Edited(f"{self.name} was edited meanwhile, and that edit stands")
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """The lock is on the folder, as each save makes the sheet a new file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
