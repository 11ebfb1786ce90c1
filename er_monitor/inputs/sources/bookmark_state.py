"""The state that a source stores in its bookmark besides its read position."""

from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.interface import Bookmark
from er_monitor.notices import NOTICES_PER_CODE, NoticeCode

_KEY = "/"  # cannot be the name of a part or a partition


class BookmarkState:
    """State that must survive a restart: whether the log has scores, and notices of lost or duplicated events."""

    def __init__(self, reading: ReadContext, accept_loss: bool) -> None:
        """With `accept_loss`, the notices that earlier runs stored are dropped."""
        self._reading = reading
        self._accept_loss = accept_loss
        self._notices: list[list[str]] = []
        self.remembered: Bookmark = {}  # whatever else the source has learnt about its input

    def restore(self, bookmark: Bookmark) -> Bookmark:
        """Restore the state from a bookmark, and return the bookmark's read position."""
        stored = bookmark.get(_KEY, {})
        self._reading.history.scored |= stored.get("scored", False)
        self.remembered = stored.get("remembered", {})
        for code, message in [] if self._accept_loss else stored.get("doubts", []):
            self.keep_notice(NoticeCode(code), message)
        return {key: value for key, value in bookmark.items() if key != _KEY}

    def keep_notice(self, code: NoticeCode, message: str) -> None:
        """Add a notice, and store it so that it is repeated after every restart."""
        self._reading.notices.add(code, message)
        if [code, message] not in self._notices and sum(code == known for known, _ in self._notices) < NOTICES_PER_CODE:
            self._notices = [*self._notices, [code, message]]

    def with_position(self, position: Bookmark) -> Bookmark:
        """Return the bookmark to store: a read position together with this state."""
        stored = {"scored": self._reading.history.scored, "doubts": self._notices}
        return position | {_KEY: stored | {"remembered": self.remembered} if self.remembered else stored}
