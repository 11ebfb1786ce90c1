"""`invalid.jsonl`: the events that were skipped, each with its origin and cause."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import quoted
from er_monitor.model import Array, InvalidEvent
from er_monitor.store.line_files import LineFile

DEAD_LETTER_BYTES = 4 * 2**20

_SHOWN_CHARACTERS = 60  # a cause quotes no more of an id than this
_IDS_PER_PATTERN = 500

# The text of an event that was split into cells reads `left=a right=b score=x`, with each cell cut to this length.
_CELL_CHARACTERS = 200
_SOURCE_ROLES = {"left": "left_source", "right": "right_source", "record": "source", "cluster": ""}  # by id role
_FIRST_CELL = re.compile(r"(left|right|record|cluster|score|match|op|time|segment|(left_|right_)?source)=")
_CELL_START = re.compile(r"(?:^| )([a-z_]+)=")
_SEPARATORS = re.compile(r"""[,;\t|\[\]{}"']""")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


class DeadLetters:
    """The rotating file of the latest invalid events."""

    def __init__(self, path: Path) -> None:
        self._file = LineFile(path, DEAD_LETTER_BYTES)

    @contextmanager
    def appended(self, invalid: list[InvalidEvent]) -> Iterator[None]:
        """Append a line for each event, and remove those lines again if the block raises."""
        rows = ({"origin": bad.origin, "cause": bad.cause, "text": bad.text} for bad in invalid)
        with ExitStack() as on_error:
            if invalid:
                on_error.callback(self._file.truncate, self._file.append(json.dumps(row).encode() for row in rows))
            yield
            on_error.pop_all()

    def erase(self, ids: Collection[str]) -> tuple[int, int]:
        """Remove the lines that name one of these records, and those that may but are too damaged to tell.

        Returns:
            How many lines were removed, and how many of those were the damaged ones.
        """
        counts: Counter[_Mention] = Counter()

        def without_records(lines: list[bytes]) -> Iterator[bytes]:
            mentions = _mentions(lines, ids)
            counts.update(mentions)
            return (line for line, mention in zip(lines, mentions, strict=True) if mention == _Mention.NONE)

        self._file.rewrite(without_records)
        return counts[_Mention.CERTAIN] + counts[_Mention.POSSIBLE], counts[_Mention.POSSIBLE]


class _Mention(IntEnum):
    NONE = 0
    POSSIBLE = 1
    CERTAIN = 2


def _mentions(lines: list[bytes], ids: Collection[str]) -> list[_Mention]:
    """Tell for each line whether it names one of the records."""
    whole = {record[:_CELL_CHARACTERS] for record in ids}
    unsourced = {record.partition(":")[2][:_CELL_CHARACTERS] for record in ids} - {""}
    awkward = [record for record in ids if "=" in record]  # these cannot be told from the start of another cell
    found = []
    for line, anywhere, if_awkward in zip(lines, _hold_any(lines, ids), _hold_any(lines, awkward), strict=True):
        cause, cells = _parse(line)
        unparsed = anywhere if not cells else if_awkward
        in_cells = (_mention_in_cell(role, cells, cause, whole, unsourced) for role in cells)
        found.append(max([_Mention.POSSIBLE if unparsed else _Mention.NONE, *in_cells]))
    return found


def _parse(line: bytes) -> tuple[str, dict[str, str]]:
    """Return a line's cause, and its cells by role. There are no cells if the event could not be split into any."""
    try:
        row = json.loads(line)
    except ValueError:
        return "", {}
    _, *parts = _CELL_START.split(row["text"]) if _FIRST_CELL.match(row["text"]) else [""]
    cells = {role: cell.strip() for role, cell in zip(parts[::2], parts[1::2], strict=True)}
    return row["cause"], cells if 2 * len(cells) == len(parts) else {}  # a role that repeats was a cell's own text


def _mention_in_cell(role: str, cells: dict[str, str], cause: str, whole: set[str], unsourced: set[str]) -> _Mention:
    """Compare one cell with the ids, which are given `whole` and, if they have a source, also without it."""
    cell = cells[role]
    pieces = {cell, *(piece.strip() for piece in _SEPARATORS.split(cell))}  # wrong quotes can join several cells
    if role not in _SOURCE_ROLES:
        # Shifted columns can put an id anywhere. But a number is a score or a time, unless it is what was refused.
        suspects = (piece for piece in pieces if piece in whole or piece in unsourced)
        refused = quoted(cell) in cause
        return _Mention.POSSIBLE if any(refused or not piece.isdecimal() for piece in suspects) else _Mention.NONE
    names = {cell, cell.removesuffix(".0")}
    if source := cells.get(_SOURCE_ROLES[role]):
        names, pieces = ({f"{source}:{name}"[:_CELL_CHARACTERS] for name in each} for each in (names, pieces))
        possible = not whole.isdisjoint(pieces) or (":" in cell and cell in whole)
    else:  # with --sides, the source is not in the row
        possible = not (whole.isdisjoint(pieces) and unsourced.isdisjoint(pieces | names))
    if not whole.isdisjoint(names):
        return _Mention.CERTAIN
    return _Mention.POSSIBLE if possible else _Mention.NONE


def _unquoted(text: str) -> str:
    """Remove the quotes and escapes by which CSV, JSON and our own messages spell one id differently."""
    text = _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
    return re.sub(r"""[\\"']""", "", text).encode(errors="replace").decode()


def _users_text(line: bytes) -> str:
    try:
        row = json.loads(line)
    except ValueError:
        return line.decode(errors="replace")
    return "\n".join([row["text"], *re.findall(r"""['"].*['"]""", row["cause"])])


def _hold_any(lines: list[bytes], ids: Collection[str]) -> Array:
    """Return a bool for each line: whether one of the ids stands anywhere in it, even inside a longer word.

    This is for events that could not be split into cells, which may be two rows run together or one cut short.
    `source:id` counts where both halves do, as they may have come in two columns.
    """
    texts = pa.array([_unquoted(_users_text(line)) for line in lines], pa.string())
    by_source = defaultdict(list)
    for record in ids:
        source, own = (record.partition(":")[0], record.rpartition(":")[2]) if ":" in record else ("", record)
        for spelling in {own[:_SHOWN_CHARACTERS], repr(own[:_SHOWN_CHARACTERS])}:
            by_source[_unquoted(source)].append(_unquoted(spelling))
    found = np.zeros(len(lines), bool)
    for source, names in by_source.items():
        rows = np.flatnonzero(pc.match_substring(texts, source))
        with_source, names = texts.take(rows), sorted(set(names))
        for start in range(0, len(names), _IDS_PER_PATTERN):
            # No name holds a backslash, so none can end its own \Q...\E.
            pattern = "|".join(rf"\Q{name}\E" for name in names[start : start + _IDS_PER_PATTERN])
            found[rows] |= np.asarray(pc.match_substring_regex(with_source, pattern))
    return found
