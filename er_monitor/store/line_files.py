"""Write the text files of a state folder, so that they stay bounded and hold whole lines even if a write fails."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from er_monitor.store.database import WriteFailed


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteFailed(f"cannot write {path} ({error.strerror}). Is the disk full? Nothing is lost") from None


def _draft_of(path: Path) -> Path:
    return path.with_name(path.name + ".new")


def replace_file(path: Path, data: bytes) -> None:
    """Replace a file's content atomically: after a crash or a failure it has all of the old, or all of the new."""
    draft = _draft_of(path)
    with _writing(path):
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        if os.name == "posix":  # elsewhere a folder cannot be opened
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def _whole_lines(path: Path) -> list[bytes]:
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def _append(path: Path, data: bytes) -> int:
    """Append all of the lines or none, and return the file's size before them."""
    with path.open("a+b", buffering=0) as file:
        if size := file.seek(0, os.SEEK_END):
            file.seek(size - 1)
            if file.read(1) != b"\n":  # a process was killed as it wrote
                size = file.truncate(path.read_bytes().rfind(b"\n") + 1)
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise
    return size


class LineFile:
    """A rotating text file of at most `limit` bytes. When it is full it becomes `NAME.1`, in place of the one before.

    Lines are given and returned without their line ends.
    """

    def __init__(self, path: Path, limit: int) -> None:
        self._path = path
        self._older = path.with_name(path.name + ".1")
        self._limit = limit

    def append(self, lines: Iterable[bytes]) -> int:
        """Append lines and sync them to disk. Return the size that `truncate` needs to undo that.

        After a failure, repeating the call doubles no line.
        """
        blocks = [bytearray()]
        for line in lines:
            if len(blocks[-1]) + len(line) >= self._limit:
                blocks.append(bytearray())
            blocks[-1] += line + b"\n"
        with _writing(self._path):
            for block in blocks[-2:]:  # the limit would push the others out
                if block and self._path.exists() and self._path.stat().st_size + len(block) > self._limit:
                    self._path.replace(self._older)
                size = _append(self._path, bytes(block))
        return size

    def truncate(self, size: int) -> None:
        """Undo the last `append`, as far as the disk allows."""
        with suppress(OSError):
            os.truncate(self._path, size)

    def read(self) -> list[bytes]:
        """Return the lines of both files, oldest first."""
        with _writing(self._path):
            return _whole_lines(self._older) + _whole_lines(self._path)

    def rewrite(self, edit: Callable[[list[bytes]], Iterable[bytes]]) -> None:
        """Replace the lines of each file by `edit(lines)`. A half line or a draft from a crash is removed."""
        for path in (self._older, self._path):
            with _writing(path):
                _draft_of(path).unlink(missing_ok=True)
                if path.exists():
                    replace_file(path, b"".join(line + b"\n" for line in edit(_whole_lines(path))))
