"""Terminal output, drawn with rich. All text goes through `_text`, so users' ids are never read as markup."""

import io
import sys
from collections.abc import Iterable
from math import log1p

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from er_monitor.core.snapshot import Histogram
from er_monitor.errors import printable
from er_monitor.outputs import tables
from er_monitor.outputs.histogram_bins import BIN_NAMES, bin_counts

STYLES = {"plain": "bold", "good": "bold green", "warn": "bold yellow", "bad": "bold red"}
BAR_WIDTH = 30
SPARKS = "▁▂▃▄▅▆▇█"


def _text(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def show(*parts: RenderableType) -> None:
    """Print to standard output."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that lacks some characters
    console = Console()
    console.width = console.width if console.is_terminal else 120
    console.print(Group(*parts))


def sentences(lines: Iterable[str], tone: str = "plain") -> Group:
    """Return a block of lines, with the first highlighted in the colour of `tone`. Empty lines are dropped."""
    first_style = STYLES.get(tone, tone)
    return Group(*(_text(line, "" if index else first_style) for index, line in enumerate(filter(None, lines))))


def table(source: tables.Table) -> Group:
    """Return a table with its title and note, or nothing if it has no rows."""
    if not source.rows:
        return Group()
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for at, name in enumerate(source.header):
        if name.startswith(">"):  # a number that is folded or cut would be pasted wrongly
            drawn.add_column(_text(name[1:]), justify="right", min_width=max(len(row[at]) for row in source.rows))
        else:
            drawn.add_column(_text(name), overflow="fold")
    for row in source.rows:
        drawn.add_row(*map(_text, row))
    return Group("", _text(source.title, "bold"), drawn, *([_text(source.note, "dim")] if source.note else []))


def histogram(title: str, values: Histogram, style: str, header: tuple[str, str], note: str = "") -> Group:
    """Return a binned histogram. `header` names its values and its counts.

    Its bars are on a log scale, so that rare large values stay visible.
    """
    if not values:
        return Group()
    counts = bin_counts(values)
    grid = RichTable.grid(padding=(0, 1))
    for justify in ("right", "right", "left"):
        grid.add_column(justify=justify)
    grid.add_row(*header, style="dim")
    for band, number in zip(BIN_NAMES, counts, strict=True):
        if number:
            width = max(1, round(BAR_WIDTH * log1p(number) / log1p(max(counts))))
            grid.add_row(f"{band:>8}", f"{number:>9,}", Text("█" * width, style))
    return Group("", _text(title, "bold"), grid, *([_text(note, "dim")] if note else []))


def sparkline(values: list[int]) -> str:
    """Return a one-line bar chart of the values."""
    return "".join(SPARKS[value * (len(SPARKS) - 1) // max(*values, 1)] for value in values)
