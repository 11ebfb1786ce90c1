"""The writer of question sheets, as CSV."""

import csv
from collections.abc import Mapping, Sequence
from typing import IO

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.questions.pair_sampling import QuestionRow
from er_monitor.outputs.exports import escape_for_spreadsheet

SIDES = ("_l", "_r")  # after the name of a field, as Splink spells them

Fields = Mapping[str, Mapping[str, str]]  # by a record's id, and then by name


def fields_by_id(lookup: FieldLookup, ids: Sequence[str]) -> Fields:
    """Look up the fields of these records. The result is empty if the run has no fields."""
    return dict(zip(ids, lookup.fields_of(ids).to_pylist(), strict=False)) if ids and lookup.has_fields else {}


def write_questions(file: IO[str], rows: Sequence[QuestionRow], records: Fields) -> None:
    """Write the rows as CSV, with the two records' fields side by side between the answer and the ticket."""
    names = list(dict.fromkeys(name for fields in records.values() for name in fields))
    writer = csv.writer(file, lineterminator="\n")
    headings = (escape_for_spreadsheet(name + side) for name in names for side in SIDES)
    writer.writerow(["question", "left", "right", "same", *headings, "ticket"])
    for row in rows:
        values = (records.get(end, {}).get(name, "") for name in names for end in (row.left, row.right))
        writer.writerow(
            [row.question, *map(escape_for_spreadsheet, (row.left, row.right, row.same, *values)), row.ticket]
        )
