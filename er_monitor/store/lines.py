"""Append to the text files of a state folder."""

from collections.abc import Iterable
from pathlib import Path

from er_monitor.errors import StateError


def append_lines(path: Path, lines: Iterable[str]) -> None:
    """Each line brings its own line end."""
    try:
        with path.open("a", encoding="utf-8") as file:
            file.writelines(lines)
    except OSError as error:
        raise StateError(
            f"cannot write {path} ({error.strerror}). Nothing is lost: make room, and start again"
        ) from None
