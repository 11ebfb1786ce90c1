"""`alerts.jsonl`: a line for every change of every alert."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from er_monitor.core.detector.alerts import AlertChange
from er_monitor.errors import quoted
from er_monitor.json_conversion import Json, to_json
from er_monitor.store.line_files import LineFile

ALERT_BYTES = 16 * 2**20
ERASED = "(erased)"

# Matches an id as `quoted` writes it. An apostrophe inside a word is no opening quote.
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


def _rows(lines: Iterable[bytes]) -> Iterator[Json]:
    for line in lines:
        with suppress(ValueError):  # a damaged line is skipped
            yield json.loads(line)


def _key(change: AlertChange) -> tuple[str, int, str]:
    return change.alert.id, change.position, change.what


class AlertLog:
    """The rotating file of alert changes. It holds each change once and in order, however the monitor was stopped."""

    def __init__(self, path: Path) -> None:
        self._file = LineFile(path, ALERT_BYTES)

    def write(self, changes: list[AlertChange]) -> list[AlertChange]:
        """Append changes, and return them."""
        if changes:
            self._file.append(json.dumps(to_json(change)).encode() for change in changes)
        return changes

    def catch_up(self, changes: list[AlertChange], rejudged: bool = False) -> list[AlertChange]:
        """Write, and return, those changes of a replayed journal that a crash kept from the file.

        Either may have lost its start, the journal to a checkpoint and the file to its limit, so they are lined up at
        the end: the file is complete up to the last change that is the latest line of its alert.

        A journal that was `rejudged` under new settings can differ anywhere. Then every change that the file lacks is
        written, and so is an alert's last change if the file ends that alert in another way.
        """
        self._file.append([])  # so that there is a file to follow before the first alert
        written = [(row["id"], row["position"], row["change"]) for row in _rows(self._file.read())]
        latest = {key[0]: key for key in written}
        if rejudged:
            last = {change.alert.id: _key(change) for change in changes}
            known = set(written) - {key for name, key in last.items() if latest.get(name) != key}
            return self.write([change for change in changes if _key(change) not in known])
        ends = (count for count, change in enumerate(changes, 1) if latest.get(change.alert.id) == _key(change))
        return self.write(changes[max(ends, default=0) :])

    def erase(self, ids: Collection[str], other_member: Callable[[str], str]) -> None:
        """Take these records' ids out. Where a line named one, it names `other_member(the alert's id)`."""
        gone, gone_quoted = set(ids), set(map(quoted, ids))

        def without_ids(row: Json) -> bytes:
            for name in ("record", "member"):
                if row.get(name) in gone:
                    row[name] = other_member(row["id"])
            row["reasons"] = [
                _QUOTED.sub(lambda text: ERASED if text[0] in gone_quoted else text[0], reason)
                for reason in row["reasons"]
            ]
            return json.dumps(row).encode()

        self._file.rewrite(lambda lines: map(without_ids, _rows(lines)))
