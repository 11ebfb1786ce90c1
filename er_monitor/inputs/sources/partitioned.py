"""Folders of parts, as Spark and Hive write them."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any, TypeVar
from urllib.parse import unquote

from er_monitor.errors import InputError
from er_monitor.inputs.sources.stores import Location

Place = TypeVar("Place", bound=Location)

DELTA_LOG = "_delta_log"
_PARTITION = re.compile(r"([^=]+)=(.*)")
_EXPORT = "Export the table to Parquet, or pass it as a data frame"
_REMEDIES = {
    "a Delta": "Give the table's own folder to an audit, which reads it by its log",
    "an Iceberg": _EXPORT,
    "a Hudi": _EXPORT,
}


def pure(path: Location) -> PurePath:
    """The names in a path, or in an object's key."""
    return path if isinstance(path, Path) else path.key


def _refuse_versioned(entry: Location) -> None:
    """Refuse a table whose folder also keeps the files of rows that were removed, if this is a mark of one."""
    folder, kind = entry.parent, {DELTA_LOG: "a Delta", ".hoodie": "a Hudi"}.get(entry.name)
    if ".metadata.json" in entry.name and folder.name == "metadata":
        folder, kind = folder.parent, "an Iceberg"
    if kind:
        raise InputError(
            f"{folder} is {kind} table, whose files also hold rows that were removed, so they cannot be read or "
            f"followed as parts. {_REMEDIES[kind]}"
        )


def _marks_above(folder: Location) -> Iterator[Location]:
    """The marks of a table of which this folder is the data, or a partition."""
    while folder.name == "data" or _PARTITION.fullmatch(folder.name):
        folder = folder.parent
        try:
            yield from (mark for mark in (folder / DELTA_LOG, folder / ".hoodie") if mark.is_dir())
            yield from (folder / "metadata").iterdir() if (folder / "metadata").is_dir() else ()
        except OSError:  # the rights to a folder need not reach above it
            return


def parts_of(path: Place) -> list[Place]:
    """A file itself, or a folder's files in natural order, less the markers that Spark leaves."""
    if not path.is_dir():
        return [path]
    entries: list[Any] = list(path.rglob("*") if isinstance(path, Path) else path.descendants())
    depth, parts = len(pure(path).parts), []
    for entry in entries:
        hidden = [name[0] in "._" for name in pure(entry).parts[depth:]]
        if not any(hidden[:-1]):
            _refuse_versioned(entry)
        if not any(hidden) and entry.is_file():
            parts.append(entry)
    for mark in _marks_above(path.resolve() if isinstance(path, Path) else path):
        _refuse_versioned(mark)
    return sorted(parts, key=natural_order)


def natural_order(part: object) -> str:
    """A key under which part-9 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part))


def folder_columns(part: Location, root: Location) -> dict[str, str]:
    """The columns that NAME=VALUE folders give a part: those under the root, and those that lead straight to it."""
    folders, depth = pure(part).parent.parts, len(pure(root).parts)
    above = list(takewhile(_PARTITION.fullmatch, reversed(folders[:depth])))[::-1]
    found = filter(None, map(_PARTITION.fullmatch, (*above, *folders[depth:])))
    return {unquote(each[1]): unquote(each[2]).replace("__HIVE_DEFAULT_PARTITION__", "") for each in found}
