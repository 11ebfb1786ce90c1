"""The tables of notices and of how each input was read, which accompany every result."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from er_monitor.notices import InputInfo, Notice
from er_monitor.outputs.formatting import NOTHING, sentence
from er_monitor.outputs.tables import Table, first_rows

COLUMNS_NAMED = 8


def notices(listed: Iterable[Notice]) -> Table:
    """Return a table of notices, each with the code that it has in the metrics and the JSON."""
    return Table("Notices", ["Code", "What it means"], [[each.code, sentence(each.message)] for each in listed])


def path_shown(path: str) -> str:
    """Shorten an absolute path to its last three parts, since reports are shared. Other paths are unchanged."""
    parts = PurePath(path).parts
    return str(PurePath("...", *parts[-3:])) if PurePath(path).is_absolute() and len(parts) > 4 else path


def _first_names(names: Sequence[str]) -> str:
    shown = ", ".join(names[:COLUMNS_NAMED]) or NOTHING
    return f"{shown} and {len(names) - COLUMNS_NAMED:,} more" if len(names) > COLUMNS_NAMED else shown


def inputs(listed: Iterable[InputInfo], most: int = 12) -> Table:
    """Return a table of each input's layout, and of the role that each of its columns was given."""
    rows = (
        [
            each.role,
            path_shown(each.path),
            each.layout,
            ", ".join(role if role == name else f"{role} = {name}" for role, name in each.columns.items()),
            _first_names(each.ignored_columns),
        ]
        for each in listed
    )
    return first_rows("How the inputs were read", ["Role", "Name", "Layout", "Columns", "Ignored"], rows, most)
