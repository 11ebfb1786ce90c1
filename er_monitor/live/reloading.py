"""An input beside the stream, such as the gold: read at the start, and again whenever its files change."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from er_monitor.errors import InputError
from er_monitor.inputs.sources.identity import stamps
from er_monitor.inputs.sources.stores import is_stored, locate
from er_monitor.notices import Notices, log

SETTLED_SECONDS = 1
STORE_SECONDS = 60  # between looks at an object store, which hold up ingest while it is away

Content = TypeVar("Content")


class Reloading(Generic[Content]):
    """Its `notices` are those of the version in force, and one more while a later version is broken."""

    def __init__(self, what: str, given: object, read: Callable[[Notices], Content]) -> None:
        self._what, self._read, self._given = what, read, given
        several = given if isinstance(given, list) else [given]
        self._paths = [locate(each) for each in several if isinstance(each, str | Path)]
        self._pause = STORE_SECONDS if any(map(is_stored, self._paths)) else SETTLED_SECONDS
        self._stamp: list[tuple[float, int]] | None = None
        self._checked = 0.0
        self.notices, self.ok = Notices(), True

    def changed(self, has_older: bool = False) -> Content | None:
        """The content, the first time and once changed files have stood still for a moment.

        A broken version is refused only at the start, and only if there is no older one to go on with.
        """
        first = self._stamp is None
        if self._given is None or (not first and time.monotonic() - self._checked < self._pause):
            return None
        self._checked, stamp = time.monotonic(), self._stamps()
        settling = abs(time.time() - max(stamp, default=(0,))[0]) < SETTLED_SECONDS
        if not first and (stamp == self._stamp or settling):
            return None
        self._stamp, code = stamp, f"{self._what}_not_reloaded"
        try:
            content = self._read(notices := Notices())
        except (InputError, OSError) as error:
            if first and not has_older:
                raise
            self.notices.withdraw(code)
            self.notices.add(code, f"the {self._what} could not be read, so the last version stays in force: {error}")
            self.ok = False
            return None
        self.notices, self.ok = notices, True
        if not first:
            log.info("reloaded the %s", self._what)
        return content

    def _stamps(self) -> list[tuple[float, int]]:
        try:
            return [stamp for path in self._paths for stamp in stamps(path)]
        except (InputError, OSError):
            return []
