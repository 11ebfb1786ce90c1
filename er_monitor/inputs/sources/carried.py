"""What a bookmark carries over a restart, beside a position."""

from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.source import Bookmark
from er_monitor.notices import NOTICES_PER_CODE

_KEY = "/"  # the name of no part and no partition


class Carried:
    """What the log has shown so far, and the notices of events that were lost or doubled, which no restart mends."""

    def __init__(self, reading: Reading, accept_loss: bool) -> None:
        """With `accept_loss`, the notices of earlier runs are dropped."""
        self._reading, self._accept_loss = reading, accept_loss
        self._doubts: list[list[str]] = []

    def take_from(self, bookmark: Bookmark) -> Bookmark:
        """Restore it all, and return the rest of the bookmark."""
        carried = bookmark.get(_KEY, {})
        self._reading.memory.scored |= carried.get("scored", False)
        for code, message in [] if self._accept_loss else carried.get("doubts", []):
            self.doubt(code, message)
        return {key: value for key, value in bookmark.items() if key != _KEY}

    def doubt(self, code: str, message: str) -> None:
        """Give a notice that lasts."""
        self._reading.notices.add(code, message)
        if [code, message] not in self._doubts and sum(code == known for known, _ in self._doubts) < NOTICES_PER_CODE:
            self._doubts = [*self._doubts, [code, message]]

    def put_in(self, position: Bookmark) -> Bookmark:
        """The bookmark to store."""
        return position | {_KEY: {"scored": self._reading.memory.scored, "doubts": self._doubts}}
