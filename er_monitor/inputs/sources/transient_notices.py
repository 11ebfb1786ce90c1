"""Helpers for notices: one that is withdrawn when its cause ends, and ways to keep a trial parse silent."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from er_monitor.errors import InputError, SourceUnavailable, StateError
from er_monitor.notices import NoticeCode, Notices


@dataclass
class TransientNotice:
    """A notice about one source that stands only while its cause does."""

    _notices: Notices
    _code: NoticeCode
    _source: str
    _message: str = ""

    def set(self, message: str) -> None:
        """Replace the notice's message, or withdraw the notice if `message` is empty."""
        if message != self._message:
            self._notices.withdraw(self._code, self._source)
            if message:
                self._notices.add(self._code, message, self._source)
            self._message = message


class DiscardedNotices(Notices):
    """A collector that discards all notices, for trial parses."""

    def add(self, code: NoticeCode, message: str, about: str | None = None, revise: bool = True) -> None:
        """Discard the notice."""

    def log_once(self, message: str) -> None:
        """Discard the message."""


@contextmanager
def ignoring_bad_data() -> Iterator[None]:
    """Suppress the errors of invalid input, but not the failure of a source or of the state folder."""
    try:
        yield
    except InputError as error:
        if isinstance(error, SourceUnavailable | StateError):
            raise
