"""Find the finished runs in a folder, each of which is a file or a subfolder."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from er_monitor.inputs.sources.checksums import file_stamps
from er_monitor.inputs.sources.files import is_plain_text
from er_monitor.inputs.sources.object_stores import Location
from er_monitor.inputs.sources.part_listing import natural_order

SUCCESS, TEMPORARY = "_SUCCESS", "_temporary"  # what Spark and Hadoop leave in a finished and an unfinished folder
UNFINISHED_SUFFIXES = (".tmp", ".temp", ".part", ".partial", ".inprogress", ".crc", "._copying_", "~")

# A run is finished once it has not changed for this long.
SETTLED_SECONDS = 2
DOUBTFUL_SECONDS = 10  # for a subfolder with no marker, and for a text file that ends in the middle of a line


@dataclass(frozen=True)
class RunFiles:
    """One version of a run's files.

    Attributes:
        name: That of the file or the subfolder.
        stamp: Changes whenever any of its files does.
        size: Their bytes.
        path: Where it is.
    """

    name: str
    stamp: str
    size: int
    path: Location = field(compare=False)

    @classmethod
    def at(cls, path: Location) -> Self:
        """Look at the files as they are now."""
        stamps = file_stamps(path)
        return cls(path.name, hashlib.sha256(repr(stamps).encode()).hexdigest(), sum(size for _, size in stamps), path)


def _may_be_a_run(name: str) -> bool:
    return name[0] not in "._" and not name.lower().endswith(UNFINISHED_SUFFIXES)


def _has_no_parts_yet(folder: Location) -> bool:
    return (folder / TEMPORARY).is_dir() or not file_stamps(folder)


def _ends_in_mid_line(run: RunFiles) -> bool:
    if not is_plain_text(run.path):
        return False
    with run.path.open("rb") as file:
        file.seek(max(0, run.size - 1))
        return file.read(1) not in (b"\n", b"\r")


class FinishedRuns:
    """Looks at a folder of runs again and again, and tells which have been written to their end.

    Attributes:
        unmarked: The names of the subfolders that the last look found waiting for their `_SUCCESS`.
        settling: Whether it found a run that has changed too recently.
    """

    def __init__(self, folder: Location, clock: Callable[[], float] = time.monotonic) -> None:
        self.unmarked: list[str] = []
        self.settling = False
        self._folder = folder
        self._clock = clock
        self._first_seen: dict[RunFiles, float] = {}
        self._expects_marker = False

    def after(self, name: str, stamp: str) -> list[RunFiles]:
        """List the finished runs that follow one that was taken, in natural order.

        A run that was rewritten under that same name follows it too. The list ends before a run that is still
        changing. One that lacks its `_SUCCESS` is passed over, as its job may have died.

        Raises:
            OSError: The folder cannot be listed.
        """
        paths = [path for path in self._folder.iterdir() if _may_be_a_run(path.name)]
        paths = [path for path in paths if natural_order(path.name) >= natural_order(name)]
        earlier_looks, self._first_seen = self._first_seen, {}
        self.unmarked, self.settling = [], False
        finished = []
        for path in sorted(paths, key=lambda path: natural_order(path.name)):
            with suppress(FileNotFoundError):  # it was renamed or deleted meanwhile
                marked = path.is_dir() and (path / SUCCESS).is_file()
                self._expects_marker |= marked
                if path.is_dir() and not marked and (self._expects_marker or _has_no_parts_yet(path)):
                    self.unmarked.append(path.name)
                elif (path.name, (run := RunFiles.at(path)).stamp) != (name, stamp):
                    self._first_seen[run] = earlier_looks.get(run, self._clock())
                    doubtful = not marked and (path.is_dir() or _ends_in_mid_line(run))
                    quiet = self._clock() - self._first_seen[run]
                    self.settling |= quiet < (DOUBTFUL_SECONDS if doubtful else SETTLED_SECONDS)
                    if not self.settling:
                        finished.append(run)
        return finished
