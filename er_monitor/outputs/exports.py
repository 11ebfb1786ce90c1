"""Machine-readable outputs: JSON, JSON Lines and `timeline.csv`."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from er_monitor.analysis.overview.timeline import TimelinePoint
from er_monitor.json_conversion import to_json

# What a spreadsheet would run as a formula, or rewrite as a number or a date.
_AT_RISK = re.compile(r"[=+\-@'\t\r]|0\d|\d{12,}$|\d[\d.,:/\- ]*[.,:/\-eE][\d+]+$|(?i:true|false)$")
_FORMULA = r"^([=@\t\r]|[+-].*[^\d.])"


def json_text(result: object) -> str:
    """Format a result as one indented JSON object."""
    return json.dumps(to_json(result), indent=2, allow_nan=False) + "\n"


def json_lines(results: Iterable[object]) -> Iterator[str]:
    """Format results as JSON Lines."""
    return (json.dumps(to_json(result)) + "\n" for result in results)


def escape_for_spreadsheet(cell: str) -> str:
    """Prefix a CSV cell with an apostrophe if a spreadsheet would otherwise run it or rewrite it."""
    return f"'{cell}" if _AT_RISK.match(cell) else cell


def write_table(path: Path, table: pa.Table) -> None:
    """Write a table as CSV with its text unchanged, for programs to read. The file is never seen half written."""
    draft = path.with_name(f".{path.name}.tmp")
    with draft.open("wb") as file:
        file.write(f"{','.join(table.column_names)}\n".encode())
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
    draft.replace(path)


def write_changes(path: Path, changes: pa.Table) -> None:
    """Write `changes.csv`. Programs read it too, so only a cell that could run as a formula gets an apostrophe."""
    columns = [pc.replace_substring_regex(column, _FORMULA, r"'\0") for column in changes.columns]
    write_table(path, pa.table(columns, changes.column_names))


def write_timeline(path: Path, points: list[TimelinePoint]) -> None:
    """Write the timeline as CSV, with a row for each point."""
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([TimelinePoint._fields, *points])
