"""Format a repair as rows of a watched source, so that it can be appended to that source."""

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from er_monitor.errors import InputError
from er_monitor.inputs.data_warnings import ReadHistory
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.delimited import DelimitedParser
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.formats.text_parser import JSON_SUFFIXES, TextParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.transient_notices import DiscardedNotices
from er_monitor.model import NO_MATCH_GIVEN

HEAD_BYTES = 2**20
_OWN_NAMES = {role: role for role in ("left", "right", "match", "score")}


def _cells(
    pairs: pa.Table, roles: Mapping[str, object], reading: ReadContext, cutoff: float
) -> Iterator[dict[str, object]]:
    """Yield each rejection's cells by role. If the log has no match column, a score under the threshold is used."""
    fixed: dict[str, object] = {"predicate": "skos:exactMatch", "modifier": "Not", "match": False}
    if "match" not in roles:
        fixed["score"] = 0 if cutoff > 0 else math.floor(cutoff) - 1
    for ends in zip(pairs["left"].to_pylist(), pairs["right"].to_pylist(), strict=True):
        cells = dict(fixed)
        if reading.sides and ends[0].startswith(f"{reading.sides[1]}:"):
            ends = ends[::-1]
        for at, (role, record) in enumerate(zip(("left", "right"), ends, strict=True)):
            source, _, bare = record.partition(":")
            divides = source and bare and source == source.strip() and bare == bare.strip()
            sided = reading.sides[at : at + 1] == (source,) and ":" not in bare  # a bare id gets its side back
            if divides and (f"{role}_source" in roles or sided):
                cells |= {f"{role}_source": source, role: bare}
            else:
                cells[role] = record
        yield {role: cell for role, cell in cells.items() if role in roles}


@dataclass(frozen=True)
class LogFormat:
    """The format in which one source writes a decision."""

    reading: ReadContext
    cutoff: float
    names: Mapping[str, str]  # the key of each role, in JSON
    table: DelimitedParser | None = None
    line_end: str = "\n"
    lead: str = ""  # a line end to write first, if the file's last line lacks its own

    @classmethod
    def of_json(cls, reading: ReadContext, cutoff: float, seen: Mapping[str, str]) -> "LogFormat":
        """Return the format of a JSON source. `seen` has the keys that its events have used, by role."""
        quiet = replace(reading, notices=DiscardedNotices(), history=ReadHistory())
        names = _OWN_NAMES | dict(seen) | dict(reading.columns)
        return cls(quiet, cutoff, {role: name for role, name in names.items() if name})

    @classmethod
    def of_file(cls, path: Path, reading: ReadContext, cutoff: float, seen: Mapping[str, str]) -> "LogFormat | None":
        """Detect the format of a text file. None if it cannot be read, or is too short to show its format."""
        form = cls.of_json(reading, cutoff, seen)
        parser = TextParser(str(path), LOGS, form.reading, path.suffix.lower() in JSON_SUFFIXES)
        with suppress(OSError, InputError), path.open("rb") as file:
            next(parser.feed(head := file.read(HEAD_BYTES)), None)
            file.seek(-1, io.SEEK_END)
            line_end = "\r\n" if head.partition(b"\n")[0].endswith(b"\r") else "\n"
            table = parser.format if isinstance(parser.format, DelimitedParser) else None
            lead = "" if file.read(1) in b"\r\n" else line_end
            return replace(form, table=table, line_end=line_end, lead=lead) if parser.format else None
        return None

    def file_name(self, repair: str) -> str:
        """Name the download of the repair with this id."""
        suffix = "jsonl" if not self.table else "tsv" if self.table.delimiter == "\t" else "csv"
        return f"repair-{repair}.{suffix}"

    def text(self, pairs: pa.Table) -> str:
        """Write a rejection of each pair, with no header."""
        if not self.table:
            rows = _cells(pairs, self.names, self.reading, self.cutoff)
            objects = ({name: row[role] for role, name in self.names.items() if role in row} for row in rows)
            return self.lead + "".join(json.dumps(each) + self.line_end for each in objects)
        layout = self.table.layout
        out = io.StringIO()
        roles = {at: role for role, at in layout.columns.items()}
        writer = csv.writer(out, delimiter=self.table.delimiter, lineterminator=self.line_end)
        for row in _cells(pairs, layout.columns, self.reading, self.cutoff):
            cells = (row.get(roles.get(at, ""), "") for at in range(len(layout.header)))
            writer.writerow("false" if cell is False else cell for cell in cells)
        return self.lead + out.getvalue()

    def can_reject(self, pairs: pa.Table) -> bool:
        """Whether `text(pairs)` is read back as rejections of those pairs. It is not for a log of bare pairs."""
        parser = self.table or JsonLinesParser(LOGS, self.reading, "a repair")
        events = to_batch(parser.parse(replace(self, lead="").text(pairs).encode(), str), self.reading).events
        rejected = np.where(events.match == NO_MATCH_GIVEN, events.score < self.cutoff, events.match == 0)
        return bool(rejected.all()) and _ends(events.left, events.right) == _ends(pairs["left"], pairs["right"])


def _ends(left: pa.Array, right: pa.Array) -> list[set[str]]:
    return list(map(set, zip(left.to_pylist(), right.to_pylist(), strict=True)))
