"""The real logs, and ways to reorder them and to sample their gold."""

import json
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from er_monitor.core.id_table import IdTable
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.open_source import read_finished
from er_monitor.model import Events, Gold
from er_monitor.store.journal_reader import read_state

DATA = Path(os.environ.get("ER_MONITOR_DATA", Path(__file__).parents[2] / "shared" / "data"))


def runs() -> Iterator[tuple[str, float]]:
    for log, thresholds in json.loads((DATA / "expected.json").read_text())["replay"].items():
        yield from ((log, float(threshold)) for threshold in thresholds)


def log_path(log: str) -> Path:
    return DATA / "logs" / f"{log}.csv.gz"


@cache
def events_of(log: str) -> Events:
    return Events.concatenate([batch.events for batch in read_finished(log_path(log), ReadContext(), read_state)])


@cache
def truth_of(log: str) -> Gold:
    return read_gold(DATA / "labels" / f"{log.removesuffix('_no_tf')}.csv.gz", ReadContext())


def take(events: Events, rows: np.ndarray) -> Events:
    return Events.from_arrow(events.to_arrow().take(rows))


def reordered(events: Events, seed: int) -> Events:
    """Records arrive at random, and a pair is decided when its second record has arrived."""
    ids = IdTable()
    ends = ids.add(events.left, events.right)
    arrival = np.random.default_rng(seed).permutation(ids.count)[ends]
    return take(events, np.lexsort((arrival.min(axis=0), arrival.max(axis=0))))


def draw_gold(truth: Gold, count: int, sampling: str, rng: np.random.Generator) -> Gold:
    if sampling == "entities":
        chosen = rng.choice(len(truth.names), count, replace=False)
    else:
        chosen = truth.entity[rng.choice(len(truth.entity), count, replace=False)]
    rows = np.flatnonzero(np.isin(truth.entity, chosen))
    entities, entity = np.unique(truth.entity[rows], return_inverse=True)
    return Gold(truth.records.take(rows), entity.astype(np.int32), truth.names.take(pa.array(entities)))
