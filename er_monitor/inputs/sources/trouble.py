"""Two ways in which sources use notices."""

from er_monitor.notices import Notices


class Trouble:
    """A notice that stands only while its cause does."""

    def __init__(self, notices: Notices, code: str, source: str) -> None:
        self._notices, self._code, self._source, self._message = notices, code, source, ""

    def set(self, message: str) -> None:
        """Say what is wrong at present, or "" if nothing is."""
        if message != self._message:
            self._notices.withdraw(self._code, self._source)
            if message:
                self._notices.add(self._code, message, self._source)
            self._message = message


class Unheard(Notices):
    """Notices that go nowhere, as those of a trial reading should."""

    def add(self, code: str, message: str, about: str | None = None, revise: bool = True) -> None:
        """Say nothing."""

    def tell(self, message: str) -> None:
        """Say nothing."""
