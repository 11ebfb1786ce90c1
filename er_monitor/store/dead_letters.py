"""`invalid.jsonl`: the events that were skipped, each with its origin and cause."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.model import Array, InvalidEvent
from er_monitor.store.line_files import LineFile

DEAD_LETTER_BYTES = 4 * 2**20

_SHOWN_CHARACTERS = 60  # a cause quotes no more of an id than this
_IDS_PER_PATTERN = 500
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

    def erase(self, ids: Collection[str]) -> None:
        """Drop every line that mentions one of these records."""
        self._file.rewrite(lambda lines: compress(lines, ~_mentions_any(lines, ids)))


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


def _mentions_any(lines: list[bytes], ids: Collection[str]) -> Array:
    """Return a bool for each line: whether it holds one of the ids.

    An invalid event has no fields to trust, and may be two rows run together, so an id counts wherever it stands.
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
