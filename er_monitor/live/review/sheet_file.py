"""Read and save a sheet of questions. The file is the only state, so a kill loses nothing and others may edit it."""

import codecs
import csv
import fcntl
import hashlib
import io
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock
from typing import Self

from er_monitor.analysis.questions.question_encoding import Pair, unordered
from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.answers import EMPTY, UNSURE, AnswerRow, SheetGrid, is_csv
from er_monitor.outputs.exports import escape_for_spreadsheet

SIGNATURE_COLUMNS = ("answered_by", "answered_at")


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
        grid = SheetGrid.of_csv(name, raw)
        rows = defaultdict(list)
        for row in grid.rows():
            rows[unordered(row.left, row.right)].append(row)
        return cls(raw, grid, dict(rows))

    def answer_to(self, pair: Pair) -> str:
        """Return the answer that a pair's rows give. Rows that disagree count as unsure."""
        said = {row.answer for row in self.rows[pair]} - {EMPTY}
        return UNSURE if len(said) > 1 else next(iter(said), EMPTY)

    def signature_of(self, pair: Pair) -> list[str]:
        """Return who answered a pair and when, each as "" if the sheet does not say."""
        cells = dict(zip(self.grid.cells[self.grid.header], self.grid.cells[self.rows[pair][0].at], strict=False))
        return [cells.get(name, "").removeprefix("'") for name in SIGNATURE_COLUMNS]

    def answered(self, pair: Pair, answer: str, by: str, time: float) -> "SheetContents":
        """Return a copy with this answer. The other cells, the separator, the line ends and the encoding stay.

        The name and the time go into `SIGNATURE_COLUMNS`, which are added when the first person gives a name.
        """
        cells = list(self.grid.cells)
        header = cells[self.grid.header]
        if by and answer and (missing := [name for name in SIGNATURE_COLUMNS if name not in header]):
            header = cells[self.grid.header] = _padded(header, max(map(len, cells))) + missing
            for pair_rows in self.rows.values():
                for row in pair_rows:
                    cells[row.at] = _padded(cells[row.at], len(header))
        signature = escape_for_spreadsheet(by), datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        changes = {self.grid.columns["same"]: self.grid.cell_for(self.rows[pair][0], answer)}
        for name, value in zip(SIGNATURE_COLUMNS, signature, strict=True):
            if name in header:
                changes[header.index(name)] = value if answer else ""
        for row in self.rows[pair]:
            cells[row.at] = [changes.get(at, cell) for at, cell in enumerate(_padded(cells[row.at], max(changes) + 1))]
        text = io.StringIO()
        line_end = "\r\n" if b"\r" in self.raw else "\n"
        csv.writer(text, delimiter=self.grid.separator, lineterminator=line_end).writerows(cells)
        raw = text.getvalue().encode(
            "utf-8-sig" if self.raw.startswith(codecs.BOM_UTF8) else "utf-8", "surrogateescape"
        )
        rows = self.rows | {pair: [row._replace(answer=answer) for row in self.rows[pair]]}
        return SheetContents(raw, replace(self.grid, cells=cells), rows)


def _padded(row: list[str], length: int) -> list[str]:
    return row + [""] * (length - len(row))


class SheetFile:
    """A CSV sheet on disk, which any number of threads and processes may read and answer."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path.resolve()
        self.id = hashlib.sha256(bytes(self._path)).hexdigest()[:16]  # by which a page knows its sheet after a restart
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

    def save_answer(self, pair: Pair, answer: str, was: str, by: str, time: float) -> bool:
        """Save one answer, if the sheet still has the answer `was` that the person saw. Other cells are kept.

        Returns:
            False if the sheet had this answer already.

        Raises:
            EditConflict: The sheet has another answer, or no longer has the pair.
            InputError: The sheet cannot be read or saved.
        """
        try:
            with self._lock, _locked(self._path.parent) as folder:
                before = self.read()
                if pair not in before.rows or before.answer_to(pair) not in (was, answer):
                    raise EditConflict("the sheet was edited meanwhile, by another person or program, and that stands")
                if before.answer_to(pair) == answer and len({row.answer for row in before.rows[pair]}) == 1:
                    return False
                after = before.answered(pair, answer, by, time)
                self._replace(before.raw, after.raw)
                os.fsync(folder)
                self._contents = after
                return True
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
                raise InputError(f"{self.name} is being edited by another program")  # the page tries again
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
