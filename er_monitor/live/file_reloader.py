"""Read a side input, such as the gold, at the start and again whenever its files change."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from er_monitor.errors import InputError
from er_monitor.inputs.sources.checksums import file_stamps
from er_monitor.notices import NoticeCode, Notices, log
from er_monitor.options import each_given

SETTLED_SECONDS = 1
STORE_SECONDS = 60  # between looks at an object store, which hold up ingest while it is away

Content = TypeVar("Content")


class FileReloader(Generic[Content]):
    """Watches the files of one side input.

    Args:
        what: "gold", "records", "answers" or "keep_apart".
        given: The option's value: a path, a list of paths, a table or None.
        read: Reads the input, and adds its notices to those that it is given.
        notices: Receives the notices of the version in force, and one more while a later version is broken.

    Attributes:
        ok: False while the latest version cannot be read.
    """

    def __init__(self, what: str, given: object, read: Callable[[Notices], Content], notices: Notices) -> None:
        self._what = "pairs to keep apart" if what == "keep_apart" else what
        self._code = NoticeCode(f"{what}_not_reloaded")
        self._given = given
        self._read = read
        self._paths = [each for each in each_given(given) if isinstance(each, str | Path)]
        self._pause = STORE_SECONDS if any("://" in str(path) for path in self._paths) else SETTLED_SECONDS
        self._stamp: list[tuple[float, int]] | None = None
        self._checked = 0.0
        self.notices = notices
        self.ok = True

    def read_if_changed(self, has_older: bool = False) -> Content | None:
        """Return the content at the first call, and once changed files have settled. Otherwise return None.

        A broken version is refused only at the start, and only if there is no older one to go on with.
        """
        first = self._stamp is None
        if self._given is None or (not first and time.monotonic() - self._checked < self._pause):
            return None
        self._checked = time.monotonic()
        stamp = self._stamps()
        settling = abs(time.time() - max(stamp, default=(0,))[0]) < SETTLED_SECONDS
        if not first and (stamp == self._stamp or settling):
            return None
        self._stamp = stamp
        code = self._code
        try:
            content = self._read(notices := Notices())
        except (InputError, OSError) as error:
            if first and not has_older:
                raise
            self.notices.withdraw(code)
            self.notices.add(
                code, f"the last version of the {self._what} stays in force, as the new one cannot be used: {error}"
            )
            self.ok = False
            return None
        self.notices.withdraw(code)
        self.notices.all, self.notices.inputs = notices.all, notices.inputs
        self.ok = True
        if not first:
            log.info("reloaded the %s", self._what)
        return content

    def _stamps(self) -> list[tuple[float, int]]:
        try:
            return [stamp for path in self._paths for stamp in file_stamps(path)]
        except (InputError, OSError):
            return []
