"""The sheet of questions as CSV."""

import csv
from collections.abc import Mapping, Sequence
from typing import IO

from er_monitor.analysis.questions.design import SheetRow
from er_monitor.outputs.exports import as_text

SIDES = ("_l", "_r")  # after the name of a field, as Splink spells them


def write_questions(file: IO[str], rows: Sequence[SheetRow], records: Mapping[str, Mapping[str, str]]) -> None:
    """The fields of `records`, which are by id, stand side by side between the answer and the ticket."""
    names = list(dict.fromkeys(name for fields in records.values() for name in fields))
    writer = csv.writer(file, lineterminator="\n")
    headings = (as_text(name + side) for name in names for side in SIDES)
    writer.writerow(["question", "left", "right", "same", *headings, "ticket"])
    for row in rows:
        values = (records.get(end, {}).get(name, "") for name in names for end in (row.left, row.right))
        writer.writerow([row.question, *map(as_text, (row.left, row.right, row.same, *values)), row.ticket])
