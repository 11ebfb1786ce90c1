"""The stored form of a checkpoint: a description, and parts small enough to be written between two batches."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from er_monitor.analysis.overview.timeline import Timeline
from er_monitor.core.checkpoint import Checkpoint, restore
from er_monitor.core.engine import Engine
from er_monitor.core.segment_scores import SegmentScores
from er_monitor.core.snapshot import Snapshot
from er_monitor.json_conversion import Json
from er_monitor.options import Settings
from er_monitor.store.entry_encoding import packed, unpacked

PART_ROWS = 2**17
_FACTS = ""  # the name of the part that holds the JSON


@dataclass(frozen=True)
class SavedEngine:
    """The checkpoint of an engine, with the points of its charts."""

    checkpoint: Checkpoint
    timeline: list[list[float | None]]

    def restored(self, settings: Settings, segments: SegmentScores | None, timeline: Timeline | None) -> Engine:
        """Return the restored engine, and load the points into `timeline`."""
        if timeline:
            timeline.restore(self.timeline)
        return restore(self.checkpoint, settings, segments)


@dataclass(frozen=True)
class CheckpointInfo:
    """The description of a stored checkpoint, which the journal's notes list."""

    number: int
    entry: int  # the last one that it covers
    position: int
    time: float | None  # the latest that an event gave
    settings: Settings
    fingerprint: str
    rows: int
    parts: int
    base: bool = False  # whether the history before it is gone

    @classmethod
    def from_json(cls, stored: Json) -> "CheckpointInfo":
        """Rebuild it from its JSON form."""
        return replace(cls(**stored), settings=Settings(**stored["settings"]))


def fingerprint(now: Snapshot) -> str:
    """Return a digest of the figures that a restored checkpoint must give again. It depends on no id."""
    counts = now.position, now.decisions, now.accepted, now.invalid, now.skipped, now.records, now.sizes
    gold = now.gold and (now.gold.records, now.gold.unseen, now.gold.ec, now.gold.ed)
    alerts = [(alert.id, alert.resolved_at, alert.status, alert.size, alert.firing) for alert in now.alerts]
    return hashlib.sha256(json.dumps([counts, gold, alerts, now.curves.rolling_auc]).encode()).hexdigest()


def to_parts(saved: SavedEngine) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the body of each part."""
    yield _FACTS, packed(pa.table({"json": [json.dumps([saved.checkpoint.facts, saved.timeline])]}))
    for name, table in saved.checkpoint.tables.items():
        for start in range(0, max(1, len(table)), PART_ROWS):
            yield name, packed(table.slice(start, PART_ROWS))


def from_parts(parts: Iterable[tuple[str, bytes]]) -> SavedEngine:
    """Reassemble what `to_parts` has split."""
    slices = defaultdict(list)
    for name, body in parts:
        slices[name].append(unpacked(body))
    facts, timeline = json.loads(slices.pop(_FACTS)[0]["json"][0].as_py())
    tables = {name: pa.concat_tables(slices.pop(name)).combine_chunks() for name in list(slices)}
    return SavedEngine(Checkpoint(facts, tables), timeline)
