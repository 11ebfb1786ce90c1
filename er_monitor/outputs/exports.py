"""Files for other tools: JSON, the timeline, and the sheet to label."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import IO

from er_monitor.analysis.sample import Candidate
from er_monitor.analysis.timeline import Point
from er_monitor.json_form import to_json

# What a spreadsheet would run as a formula, or rewrite as a number or a date.
_AT_RISK = re.compile(r"[=+\-@'\t\r]|0\d|\d{12,}$|\d[\d.,:/\- ]*[.,:/\-eE][\d+]+$|(?i:true|false)$")


def json_text(result: object) -> str:
    """A result as one indented JSON object."""
    return json.dumps(to_json(result), indent=2, allow_nan=False) + "\n"


def json_lines(results: Iterable[object]) -> Iterator[str]:
    """Results as JSON Lines."""
    return (json.dumps(to_json(result)) + "\n" for result in results)


def as_text(cell: str) -> str:
    """Users' text for a CSV file, with an apostrophe before it where a spreadsheet would alter it."""
    return f"'{cell}" if _AT_RISK.match(cell) else cell


def write_timeline(path: Path, points: list[Point]) -> None:
    """A row of figures for each point."""
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([Point._fields, *points])


def write_sheet(file: IO[str], rows: list[Candidate]) -> None:
    """The sheet that `sample` gives to a labeller."""
    writer = csv.DictWriter(file, [column.name for column in fields(Candidate)], lineterminator="\n")
    writer.writeheader()
    writer.writerows(vars(row) | {"drawn": as_text(row.drawn), "record": as_text(row.record)} for row in rows)
