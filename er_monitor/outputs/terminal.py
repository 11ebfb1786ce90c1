"""Draw results in a terminal. All text goes through `_text`, so users' ids are never markup."""

import io
import sys
from collections.abc import Iterable
from math import log1p
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from er_monitor.core.snapshot import Histogram, Snapshot
from er_monitor.errors import printable
from er_monitor.outputs import tables, words
from er_monitor.outputs.metrics import BAND_NAMES, banded

BAR_WIDTH = 30
SPARKS = "▁▂▃▄▅▆▇█"


def _text(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def show(*parts: RenderableType) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that lacks some characters
    console = Console()
    console.width = console.width if console.is_terminal else 120
    console.print(Group(*parts))


def sentences(lines: Iterable[str], first_style: str = "bold") -> Group:
    return Group(*(_text(line, "" if index else first_style) for index, line in enumerate(filter(None, lines))))


def table(source: tables.Table) -> Group:
    if not source.rows:
        return Group()
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for name in source.header:
        drawn.add_column(name.lstrip(">"), justify="right" if name.startswith(">") else "left", overflow="fold")
    for row in source.rows:
        drawn.add_row(*map(_text, row))
    return Group("", _text(source.title, "bold"), drawn, *([_text(source.note, "dim")] if source.note else []))


def histogram(title: str, values: Histogram, style: str, note: str = "") -> Group:
    """Bars are on a log scale, since the rare cases are the ones that matter."""
    if not values:
        return Group()
    counts, grid = banded(values), RichTable.grid(padding=(0, 1))
    for justify in ("right", "right", "left"):
        grid.add_column(justify=justify)
    for band, number in zip(BAND_NAMES, counts, strict=True):
        if number:
            grid.add_row(
                f"{band:>8}",
                f"{number:>9,}",
                Text("█" * max(1, round(BAR_WIDTH * log1p(number) / log1p(max(counts)))), style),
            )
    return Group("", _text(title, "bold"), grid, *([_text(note, "dim")] if note else []))


def _headline(now: Snapshot) -> str:
    return "bold red" if now.black_holes else "bold yellow" if now.drifting else "bold green"


def _composition(now: Snapshot) -> Group:
    return histogram(
        "Entity Composition: clusters, by the entities in them",
        now.gold.ec if now.gold else {},
        "blue",
        words.ec_caveat(now),
    )


def summary(now: Snapshot, worst: list[dict[str, Any]], fragmented: list[dict[str, Any]]) -> Group:
    auc = now.curves.overall.auc()
    scores = (
        f"AUC is {auc:.3f} over {now.curves.judged:,} judged decisions, and "
        f"{words.share(now.curves.rolling_auc)} over the latest {min(now.curves.judged, now.curves.window):,}."
        if auc is not None
        else ""
    )
    return Group(
        sentences([words.headline(now), *words.verdict(now), scores], _headline(now)),
        table(tables.alerts(now, 8)),
        _composition(now),
        histogram(
            "Entity Distribution: entities, by the clusters they are spread over",
            now.gold.ed if now.gold else {},
            "magenta",
        ),
        Group() if now.gold else histogram("Clusters, by their records", now.sizes, "blue"),
        table(tables.accuracy(now)),
        table(tables.non_matches(now)),
        table(tables.clusters("Worst clusters", worst)),
        table(tables.fragmented(fragmented[:3])),
    )


def sparkline(values: list[int]) -> str:
    return "".join(SPARKS[value * (len(SPARKS) - 1) // max(*values, 1)] for value in values)


def live(now: Snapshot, story: str, largest: list[int]) -> Group:
    figures = (
        f"{now.position:,} events   {now.records:,} records   {now.clusters:,} clusters   rolling AUC "
        f"{words.share(now.curves.rolling_auc)}"
    )
    return Group(
        sentences([words.headline(now), story, figures], _headline(now)),
        Text.assemble(
            f"Largest cluster {now.largest_cluster:>5,}  ",
            (sparkline(largest), "red" if now.black_holes else "green"),
        ),
        _composition(now),
    )


def explanation(found: dict[str, Any]) -> Group:
    alert, growth = found["alert"], [point["size"] for point in found["growth"]]
    return Group(
        sentences(
            [
                f"The cluster of {found['record']}",
                words.cluster_story(found),
                alert and f"Alert {alert['id']}, {alert['status']}: {'; '.join(alert['reasons'])}.",
                words.cluster_gold(found),
                found["limit"],
                (len(growth) > 1 and f"Growth, merge by merge: {sparkline(growth[:: -(-len(growth) // 50)])}") or "",
            ]
        ),
        *map(table, tables.evidence(found)),
        table(tables.repairs(found)),
    )
