"""Notices, and how each input was read: shown beside every result."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from er_monitor.notices import InputInfo, Notice
from er_monitor.outputs.tables import Table, first_rows
from er_monitor.outputs.words import NOTHING, sentence

COLUMNS_NAMED = 8


def notices(listed: Iterable[Notice]) -> Table:
    """Each notice, with the code that the metrics and the JSON give it."""
    return Table("Notices", ["Code", "What it means"], [[each.code, sentence(each.message)] for each in listed])


def path_shown(path: str) -> str:
    """A path as it was given. Of an absolute one, only the end: a report gets sent on, and the rest is of no use."""
    parts = PurePath(path).parts
    return str(PurePath("...", *parts[-3:])) if PurePath(path).is_absolute() and len(parts) > 4 else path


def _some(names: Sequence[str]) -> str:
    rest = len(names) - COLUMNS_NAMED
    return ", ".join(names[:COLUMNS_NAMED]) + f" and {rest:,} more" * (rest > 0) or NOTHING


def inputs(listed: Iterable[InputInfo], most: int = 12) -> Table:
    """Which column of each input played which part."""
    rows = (
        [
            each.role,
            path_shown(each.path),
            each.layout,
            ", ".join(role if role == name else f"{role} = {name}" for role, name in each.columns.items()),
            _some(each.ignored_columns),
        ]
        for each in listed
    )
    return first_rows("How the inputs were read", ["Role", "Name", "Layout", "Columns", "Ignored"], rows, most)
