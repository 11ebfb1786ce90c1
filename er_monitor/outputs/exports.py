"""Files for other tools: JSON, the final clusters, the timeline, and the sheet to label."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from er_monitor.analysis.timeline import Point
from er_monitor.core.graph import Graph

SHEET_COLUMNS = ("entity", "drawn", "record", "same", "why", "score")

# What a spreadsheet would run as a formula, or rewrite as a number or a date.
_AT_RISK = re.compile(r"[=+\-@'\t\r]|0\d|\d{12,}$|\d[\d.,:/\- ]*[.,:/\-eE][\d+]+$|(?i:true|false)$")


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n")


def write_lines(file: IO[str], values: Iterable[Any]) -> None:
    file.writelines(json.dumps(value) + "\n" for value in values)


def write_timeline(path: Path, points: list[Point]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(points[0].to_dict()))
        writer.writeheader()
        writer.writerows(point.to_dict() for point in points)


def write_clusters(path: Path, graph: Graph) -> None:
    """Clusters are numbered from 1, in the order of their first records. The file reads back as a log."""
    import pyarrow.parquet as pq

    live = graph.live_records()
    labels = graph.state.records["cluster"][live]
    _, first, index = np.unique(labels, return_index=True, return_inverse=True)
    numbers = np.argsort(np.argsort(first)) + 1
    sizes = graph.state.clusters["records"][labels]
    pq.write_table(
        pa.table({"record": graph.ids.names().take(live), "cluster": numbers[index], "size": sizes}),
        path,
        compression="zstd",
    )


def write_sheet(file: IO[str], rows: list[dict[str, Any]]) -> None:
    writer = csv.DictWriter(file, SHEET_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow(row | {name: f"'{row[name]}" for name in ("drawn", "record") if _AT_RISK.match(row[name])})
