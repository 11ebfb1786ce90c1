"""List the part files of a folder, as Spark and Hive write them, and read columns from its NAME=VALUE subfolders."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any, TypeVar
from urllib.parse import unquote

from er_monitor.errors import InputError
from er_monitor.inputs.sources.object_stores import Location

AnyLocation = TypeVar("AnyLocation", bound=Location)

DELTA_LOG = "_delta_log"
_PARTITION = re.compile(r"([^=]+)=(.*)")
_EXPORT = "Export the table to Parquet, or pass it as a data frame"
_REMEDIES = {
    "a Delta": "Give the table's own folder to an audit, which reads it by its log",
    "an Iceberg": _EXPORT,
    "a Hudi": _EXPORT,
}


def pure_path(path: Location) -> PurePath:
    """Return a local path, or an object's key, as a path that can be split into names."""
    return path if isinstance(path, Path) else path.key


def _refuse_versioned(entry: Location) -> None:
    """Raise if `entry` is the metadata of a Delta, Hudi or Iceberg table, whose files also hold removed rows."""
    folder, kind = entry.parent, {DELTA_LOG: "a Delta", ".hoodie": "a Hudi"}.get(entry.name)
    if ".metadata.json" in entry.name and folder.name == "metadata":
        folder, kind = folder.parent, "an Iceberg"
    if kind:
        raise InputError(
            f"{folder} is {kind} table, whose files also hold rows that were removed, so they cannot be read or "
            f"followed as parts. {_REMEDIES[kind]}"
        )


def _table_metadata_above(folder: Location) -> Iterator[Location]:
    """Yield the metadata entries of any table of which this folder is the data folder or a partition."""
    while folder.name == "data" or _PARTITION.fullmatch(folder.name):
        folder = folder.parent
        try:
            yield from (metadata for metadata in (folder / DELTA_LOG, folder / ".hoodie") if metadata.is_dir())
            yield from (folder / "metadata").iterdir() if (folder / "metadata").is_dir() else ()
        except OSError:  # the folders above may not be readable
            return


def parts_of(path: AnyLocation) -> list[AnyLocation]:
    """Return a folder's files in natural order, without hidden ones such as `_SUCCESS`. A file is its own only part."""
    if not path.is_dir():
        return [path]
    entries: list[Any] = list(path.rglob("*") if isinstance(path, Path) else path.descendants())
    depth, parts = len(pure_path(path).parts), []
    for entry in entries:
        hidden = [name[0] in "._" for name in pure_path(entry).parts[depth:]]
        if not any(hidden[:-1]):
            _refuse_versioned(entry)
        if not any(hidden) and entry.is_file():
            parts.append(entry)
    for metadata in _table_metadata_above(path.resolve() if isinstance(path, Path) else path):
        _refuse_versioned(metadata)
    return sorted(parts, key=natural_order)


def natural_order(part: object) -> str:
    """Return a sort key under which part-9 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part))


def folder_columns(part: Location, root: Location) -> dict[str, str]:
    """Return the column values that a part gets from NAME=VALUE folders, below the root or directly above it."""
    folders, depth = pure_path(part).parent.parts, len(pure_path(root).parts)
    above = list(takewhile(_PARTITION.fullmatch, reversed(folders[:depth])))[::-1]
    return partition_values([*above, *folders[depth:]])


def partition_values(folders: Iterable[str]) -> dict[str, str]:
    """Parse those of these folder names that have the form NAME=VALUE."""
    found = filter(None, map(_PARTITION.fullmatch, folders))
    return {unquote(each[1]): unquote(each[2]).replace("__HIVE_DEFAULT_PARTITION__", "") for each in found}
