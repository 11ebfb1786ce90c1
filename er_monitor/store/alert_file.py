"""`alerts.jsonl`: a line for every change of every alert."""

import json
from pathlib import Path

from er_monitor.core.detector.alerts import Change
from er_monitor.json_form import to_json
from er_monitor.store.lines import append_lines


class AlertFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def write(self, changes: list[Change]) -> list[Change]:
        if changes:
            append_lines(self._path, (json.dumps(to_json(change)) + "\n" for change in changes))
        return changes

    def catch_up(self, changes: list[Change]) -> list[Change]:
        """Write those changes of a replayed journal that a crash kept from the file."""
        append_lines(self._path, [])
        written = set()
        with self._path.open("r+b") as file:
            text = file.read()
            file.truncate(text.rfind(b"\n") + 1)
        for line in text.split(b"\n")[:-1]:
            written.add(line.partition(b', "kind"')[0])  # its position, time, change and id
        lines = ((change, json.dumps(to_json(change)).encode()) for change in changes)
        return self.write([change for change, line in lines if line.partition(b', "kind"')[0] not in written])
