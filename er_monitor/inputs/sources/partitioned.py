"""Folders of parts, as Spark and Hive write them."""

import re
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from er_monitor.errors import InputError

# What marks a table whose folder also keeps the files of rows that were removed.
_VERSIONED = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json*", "Hudi": ".hoodie"}
_PARTITION = re.compile(r"([^=]+)=(.*)")


def _refuse_versioned(folder: Path) -> None:
    for kind, mark in _VERSIONED.items():
        if any(folder.glob(mark)):
            raise InputError(
                f"{folder} is {'an' if kind == 'Iceberg' else 'a'} {kind} table, whose files also hold rows that were "
                "removed, so they cannot be read as parts. Export the table to Parquet, or pass it as a data frame"
            )


def parts_of(path: Path) -> list[Path]:
    """A file itself, or a folder's files in natural order, less the markers that Spark leaves."""
    if not path.is_dir():
        return [path]
    shown = [each for each in path.rglob("*") if not any(name[0] in "._" for name in each.relative_to(path).parts)]
    parts = {each for each in shown if each.is_file()}
    for folder in (path, *(each for each in shown if each not in parts)):
        _refuse_versioned(folder)
    inner = path.resolve()
    while inner.name == "data" or _PARTITION.fullmatch(inner.name):
        _refuse_versioned(inner := inner.parent)
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))


def folder_columns(part: Path, root: Path) -> dict[str, str]:
    """The columns that NAME=VALUE folders give a part: those under the root, and those that lead straight to it."""
    top = root if root.is_dir() and part.is_relative_to(root) else part.parent
    above = list(takewhile(_PARTITION.fullmatch, reversed(top.parts)))[::-1]
    found = filter(None, map(_PARTITION.fullmatch, (*above, *part.parent.relative_to(top).parts)))
    return {unquote(each[1]): unquote(each[2]).replace("__HIVE_DEFAULT_PARTITION__", "") for each in found}
