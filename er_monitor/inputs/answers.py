"""The reader of answered question sheets, which tolerates what spreadsheets do to a file."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa

from er_monitor.analysis.questions.question_encoding import Answers, Pair, Question, unordered
from er_monitor.analysis.questions.record_sample import GUESSES
from er_monitor.errors import InputError, NotFound, UsageError, quoted
from er_monitor.inputs.chunk import as_bytes
from er_monitor.inputs.formats.text_parser import JSON_SUFFIXES
from er_monitor.inputs.layout_matching import Catalogue, KnownLayout
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.files import format_suffix, is_plain_text
from er_monitor.inputs.table_reader import read_rows
from er_monitor.inputs.value_parsing import UNDECIDED, booleans
from er_monitor.model import NO_MATCH_GIVEN
from er_monitor.notices import InputInfo, NoticeCode, Notices

YES, NO, UNSURE, EMPTY = "yes", "no", "unsure", ""
_WORDS = {1: YES, 0: NO, UNDECIDED: UNSURE, NO_MATCH_GIVEN: EMPTY}

_NEEDED = ("left", "right", "same")
_ROLES = (*_NEEDED, "ticket", "question", "why")
_IN_SAMPLE = {"drawn": "left", "record": "right"}  # the columns of a sheet from `sample`, and their roles
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30
_LAYOUT = KnownLayout("answer sheet", needed={role: role for role in _NEEDED}, optional={"ticket": "ticket"})


class AnswerRow(NamedTuple):
    """A row of a sheet that names a pair, with its answer."""

    at: int  # its place among all the rows of the grid
    left: str
    right: str
    answer: str  # YES, NO, UNSURE or EMPTY
    question: Question | None  # None for a row that someone added


@dataclass(frozen=True)
class SheetGrid:
    """All the cells of a sheet, with any title and added columns, so that `review` can write them back."""

    name: str
    cells: list[list[str]]
    header: int  # which row that is
    columns: Mapping[str, int]  # by role
    is_sample: bool = False  # whether `sample` wrote it. Its prefilled guesses count as no answer
    separator: str = ","
    escaped: bool = True  # whether an id may have an apostrophe before it

    @classmethod
    def find(cls, name: str, cells: Iterable[list[str]], **details: Any) -> Self | None:
        """Find the header among the first rows of `cells`, and build the grid. Return None if there is no header."""
        rows = iter(cells)
        title: list[list[str]] = []
        for row in rows:
            names = [cell.strip().lower() for cell in row]
            if is_sample := _IN_SAMPLE.keys() <= set(names) and "left" not in names:
                names = [_IN_SAMPLE.get(name, name) for name in names]
            if all(role in names for role in _NEEDED):
                if twice := [role for role in (*_NEEDED, "ticket") if names.count(role) > 1]:
                    raise InputError(f"{name}: two columns are called `{twice[0]}`; rename the one that is not meant")
                columns = {role: names.index(role) for role in _ROLES if role in names}
                return cls(name, [*title, row, *rows], len(title), columns, is_sample, **details)
            title.append(row)
            if len(title) > _TITLE_ROWS:
                break
        return None

    @classmethod
    def of_csv(cls, name: str, content: bytes) -> Self:
        """Parse a CSV file, trying each separator.

        Tickets and answers are ASCII, so any encoding that extends it will do. Other bytes are kept as they are.

        Raises:
            InputError: If the file is not such text, has a stray quote, or has no header.
        """
        text = content.decode("utf-8-sig", errors="surrogateescape")
        if "\0" in text:
            raise InputError(f"{name}: this is not UTF-8 text; save the sheet as CSV UTF-8")
        furthest = 1, _no_header(name)
        for separator in _SEPARATORS:
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
            try:
                if grid := cls.find(name, rows, separator=separator):
                    return grid
            except csv.Error as error:  # under the wrong separator, too
                if rows.line_num > furthest[0]:
                    furthest = rows.line_num, InputError(f"{name}, by line {rows.line_num}: a stray quote ({error})")
        raise furthest[1]

    def cell(self, at: int, role: str) -> str:
        """Return the text of row `at` in the column of that role, or "" if there is none."""
        row = self.cells[at]
        column = self.columns.get(role)
        return row[column].strip() if column is not None and column < len(row) else ""

    def cell_for(self, row: AnswerRow, answer: str) -> str:
        """Return the text to save for an answer. Taking one back restores the guess in a sheet from `sample`."""
        return GUESSES.get(self.cell(row.at, "why").lower(), "no?") if self.is_sample and answer == EMPTY else answer

    def rows(self) -> list[AnswerRow]:
        """Parse the rows that name a pair. The ticket's ids are used, as a spreadsheet may turn `007` into 7.

        Raises:
            InputError: If a ticket is damaged or belongs to another row, or an answer cannot be read.
        """
        rows = list(filter(None, map(self._row, range(self.header + 1, len(self.cells)))))
        asked = {row.question.pair for row in rows if row.question}
        for row in rows:
            shown = unordered(*self._shown_ids(row.at))
            if (
                row.question
                and shown in asked
                and _without_leading_zeros(shown) != _without_leading_zeros(row.question.pair)
            ):
                raise self._error(row.at, "its ticket is that of another row. Were only some of the columns sorted?")
        return rows

    def _row(self, at: int) -> AnswerRow | None:
        same, ticket = self.cell(at, "same"), self.cell(at, "ticket")
        if same.lower() == "same" and self.cell(at, "left").lower() in (
            "left",
            "drawn",
        ):  # two sheets were pasted together
            return None
        question = Question.from_ticket(ticket)
        if ticket and not question:
            raise self._error(at, "the ticket is damaged. Copy it from the sheet as it was drawn, or delete the row")
        left, right = (question.left, question.right) if question else self._shown_ids(at)
        answer = EMPTY if self.is_sample and same.lower() in ("yes?", "no?") else _parse_answer(same)
        if self.is_sample and left == right:  # the drawn record itself
            return None
        if not (left and right):
            if answer in (YES, NO) and (left or right) and same.isalpha():
                raise self._error(at, "an answer needs both `left` and `right`")
            return None  # a gap, a note or a total
        if answer is None:
            raise self._error(at, f"`same` must be yes, no, unsure or empty, not {quoted(same)}")
        if (left + right).encode(errors="replace").decode() != left + right:
            raise self._error(at, "an id is not UTF-8; save the sheet as CSV UTF-8")
        return AnswerRow(at, left, right, answer, question)

    def _shown_ids(self, at: int) -> Pair:
        left, right = (self.cell(at, end).removeprefix("'" if self.escaped else "") for end in ("left", "right"))
        return left, right

    def _error(self, at: int, cause: str) -> InputError:
        return InputError(f"{self.name}, row {at + self.escaped}: {cause}")


@lru_cache
def _parse_answer(cell: str) -> str | None:
    """Parse any spelling of a log's `match` value, or the review page's key `u`. Return None for other text."""
    values, unknown = booleans(as_bytes([UNSURE if cell.lower() == "u" else cell]))
    return None if unknown[0] else _WORDS[values[0]]


def _without_leading_zeros(pair: Pair) -> list[str]:
    return sorted(name.lstrip("0") for name in pair)


def _no_header(name: str) -> InputError:
    return InputError(f"{name}: no header has the columns left, right and same. `er-monitor questions` writes a sheet")


def read_answers(source: Any, notices: Notices) -> Answers | None:
    """Read answered sheets.

    Args:
        source: A path, a table, the rows that `questions` returned, a list of any of those, or None.
        notices: Receives each sheet's column mapping, and warnings about the answers.

    Returns:
        The answers of all sheets together, or None if `source` is None.

    Raises:
        InputError: If a sheet cannot be read.
    """
    if source is None:
        return None
    grids = list(_grids(source))
    for grid in grids:
        if grid.is_sample:
            raise UsageError(f"{grid.name} is a sheet from `sample`: give it as --gold, with --sampling by-record")
        header = grid.cells[grid.header]
        columns = {role: header[at] for role, at in grid.columns.items()}
        ignored = tuple(name for name in header if name and name not in columns.values())
        notices.describe_input(InputInfo("answers", grid.name, _LAYOUT.name, columns, ignored))
    return answers_in([row for grid in grids for row in grid.rows()], notices)


def answers_in(rows: Sequence[AnswerRow], notices: Notices) -> Answers:
    """Combine rows into `Answers`. A pair may be in several rows, and counts as unsure if they disagree."""
    said = defaultdict(set)
    for row in rows:
        if row.answer in (YES, NO):
            said[unordered(row.left, row.right)].add(row.answer)
    if disputed := [pair for pair, words in said.items() if len(words) > 1]:
        notices.add(
            NoticeCode.DISPUTED_ANSWERS,
            f"{len(disputed):,} pairs are answered both yes and no, and count as unsure. "
            f"The first: {quoted(disputed[0][0])} and {quoted(disputed[0][1])}",
        )
    questions = tuple(dict.fromkeys(row.question for row in rows if row.question))
    if said and not questions:
        notices.add(
            NoticeCode.ANSWERS_WITHOUT_TICKETS,
            "the answers give no estimate of accuracy, as they lack the column `ticket` that `questions` writes. "
            "They still count as labelled pairs",
        )
    return Answers(questions, {pair: YES in words for pair, words in said.items() if len(words) == 1})


def _grids(source: Any) -> Iterator[SheetGrid]:
    if isinstance(source, str | PathLike):
        yield _of_file(Path(source))
    elif hasattr(source, "to_dict") and hasattr(source, "iloc"):  # Arrow refuses pandas columns of mixed types
        yield from _grids(source.astype(object).where(source.notna(), None).to_dict("records"))
    elif hasattr(source, "__arrow_c_stream__"):
        yield from _grids(pa.table(source).to_pylist())
    elif not isinstance(source, Iterable) or isinstance(source, Mapping | bytes):
        raise UsageError("`answers` takes a path, a table, the rows that `questions` returned, or a list of those")
    elif (items := list(source)) and all(isinstance(item, Mapping) for item in items):
        yield _of_rows("the answers", items)
    else:
        for item in items:
            yield from _grids(item)


def _of_rows(name: str, rows: list[Mapping[str, object]]) -> SheetGrid:
    header = list(dict.fromkeys(key for row in rows for key in row))
    cells = [_texts(header), *(_texts(map(row.get, header)) for row in rows)]
    if not (grid := SheetGrid.find(name, cells, escaped=False)):
        raise _no_header(name)
    return grid


def is_csv(path: Path) -> bool:
    """Return whether a sheet is of the kind that `SheetGrid.of_csv` reads."""
    return is_plain_text(path) and format_suffix(path) not in JSON_SUFFIXES


def _of_file(path: Path) -> SheetGrid:
    if is_csv(path):
        try:
            return SheetGrid.of_csv(str(path), path.read_bytes())
        except OSError as error:
            raise NotFound(f"{path}: cannot be read: {error.strerror}") from None
    roles = (*_NEEDED, "ticket")
    cells = [list(roles)]
    for rows in read_rows(path, Catalogue("", "", [_LAYOUT], role="answers"), ReadContext()):
        cells += map(list, zip(*(rows.text(role).to_pylist() for role in roles), strict=True))
        if faults := rows.errors():
            raise InputError(str(faults[0]))
    return SheetGrid(str(path), cells, 0, {role: at for at, role in enumerate(roles)})


def _texts(cells: Iterable[object]) -> list[str]:
    """Convert cells to text. Whole floats lose their ".0", as pandas makes floats of integers with a gap."""
    whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    return ["" if cell is None else str(cell) for cell in whole]
