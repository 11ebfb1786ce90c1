"""The writers of the CSV sheets that a person fills in: those of `questions` and of `sample`."""

import csv
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.questions.pair_sampling import QuestionRow
from er_monitor.analysis.questions.record_sample import SampleRow
from er_monitor.outputs.exports import escape_for_spreadsheet

SIDES = ("_l", "_r")  # after the name of a field, as Splink spells them

Fields = Mapping[str, Mapping[str, str]]  # by a record's id, and then by name


def fields_by_id(lookup: FieldLookup, ids: Sequence[str]) -> Fields:
    """Look up the fields of these records. The result is empty if the run has no fields."""
    return dict(zip(ids, lookup.fields_of(ids).to_pylist(), strict=False)) if ids and lookup.has_fields else {}


def write_questions(file: IO[str], rows: Sequence[QuestionRow], records: Fields) -> None:
    """Write the rows as CSV, with the two records' fields side by side between the answer and the ticket."""
    headings, values = _side_by_side(records)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["question", "left", "right", "same", *headings, "ticket"])
    for row in rows:
        ids = map(escape_for_spreadsheet, (row.left, row.right))
        writer.writerow([row.question, *ids, row.same, *values(row.left, row.right), row.ticket])


def write_sample(file: IO[str], rows: Sequence[SampleRow], records: Fields) -> None:
    """Write the rows as CSV, each followed by the fields of the drawn record and of the other, side by side."""
    headings, values = _side_by_side(records)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["entity", "drawn", "record", "same", "why", "score", *headings])
    for row in rows:
        ids = map(escape_for_spreadsheet, (row.drawn, row.record))
        writer.writerow([row.entity, *ids, row.same, row.why, row.score, *values(row.drawn, row.record)])


def _side_by_side(records: Fields) -> tuple[list[str], Callable[[str, str], list[str]]]:
    """Return the headings of the fields' columns, and a function that gives their cells for two ids."""
    names = list(dict.fromkeys(name for fields in records.values() for name in fields))

    def values(*pair: str) -> list[str]:
        return [escape_for_spreadsheet(records.get(end, {}).get(name, "")) for name in names for end in pair]

    return [escape_for_spreadsheet(name + side) for name in names for side in SIDES], values
