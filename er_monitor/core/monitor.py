"""The engine's front: events, gold and acknowledgements go in; snapshots and alert changes come out."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from er_monitor.core.auc import JudgedScores
from er_monitor.core.compiled.events import Rows
from er_monitor.core.compiled.shapes import gather
from er_monitor.core.detector.alerts import Change, Ledger
from er_monitor.core.detector.black_holes import BlackHoles
from er_monitor.core.detector.drift import Drift, adwin
from er_monitor.core.graph import Graph
from er_monitor.core.judge import EntityJudge, PairJudge, pair_keys
from er_monitor.core.segments import JUDGED_ROW, Segments
from er_monitor.core.snapshot import GoldView, Snapshot, histogram
from er_monitor.errors import NotFound
from er_monitor.model import DECISION, Acknowledgement, Batch, Entry, Events, Gold, PairGold
from er_monitor.options import Settings


class Monitor:
    """Takes entries in order. From outside the core, read it through a `View`."""

    def __init__(self, settings: Settings, segments: Segments | None = None, graph: Graph | None = None) -> None:
        self.settings, self.segments = settings, segments
        self.graph = graph or Graph(settings)
        self.gold: Gold | PairGold | None = None
        self.judge: EntityJudge | PairJudge | None = None
        self._ledger = Ledger()
        self.black_holes = BlackHoles(self.graph, self._ledger)
        self._drift = Drift(self._ledger)
        self._judged = JudgedScores(settings.window)
        self._decisions = self._accepted = self._invalid = self._skipped = 0
        self._time: float | None = None

    @property
    def position(self) -> int:
        return self.graph.position

    def numbered(self, batch: Batch) -> Batch:
        """The batch with its ids looked up. Another thread may do this for the next batch while one is applied."""
        return replace(batch, events=self.graph.ids.numbered(batch.events))

    def check(self, acknowledgement: Acknowledgement) -> None:
        """Raise `NotFound` unless there is an open alert to acknowledge."""
        self.black_holes.acknowledgeable(acknowledgement.record)

    def apply(self, entry: Entry) -> list[Change]:
        """Take in one entry, and return what it did to the alerts."""
        start = self.position
        if isinstance(entry, Batch):
            self._invalid += entry.invalid_count
            self._skipped += entry.skipped
            if len(entry.events):
                self._apply_events(entry.events)
        elif isinstance(entry, Acknowledgement):
            with suppress(NotFound):  # a journal replayed under other settings may lack the alert
                self.black_holes.acknowledge(entry.record)
        elif isinstance(entry, Gold | PairGold):
            self._set_gold(entry)
        changes = self._ledger.take_changes()
        if isinstance(entry, Batch) and entry.events.time is not None:
            times = (float(entry.events.time[change.position - start - 1]) for change in changes)
            return [c if np.isnan(t) else c._replace(time=t) for c, t in zip(changes, times, strict=True)]
        return changes

    def snapshot(self) -> Snapshot:
        graph = self.graph
        alerts = self._ledger.alerts | self.black_holes.current()
        return Snapshot(
            settings=self.settings,
            position=self.position,
            time=self._time,
            decisions=self._decisions,
            accepted=self._accepted,
            invalid=self._invalid,
            skipped=self._skipped,
            records=int(graph.totals["records"]),
            clusters=int(graph.totals["clusters"]),
            sizes=histogram(graph.state.sizes[: graph.totals["largest"] + 1]),
            gold=GoldView.of(graph) if isinstance(self.gold, Gold) else None,
            curves=self._judged.curves(),
            alerts=tuple(sorted(alerts.values(), key=lambda alert: (alert.opened_at, alert.id))),
            storm=self.black_holes.storm.raging,
        )

    def _set_gold(self, gold: Gold | PairGold) -> None:
        self.gold = gold
        if isinstance(gold, Gold):
            self.graph.set_gold(gold)
            self.judge = EntityJudge(gold, self.graph.gold_records, self.settings)
        else:
            self.graph.set_gold(None)
            self.judge = PairJudge(gold, *self.graph.number(gold.left, gold.right))
        self.black_holes.gold_changed()

    def _apply_events(self, events: Events) -> None:
        rows, start = self.graph.prepare(events), self.position
        done = 0
        while done < len(events):
            stop = min(len(events), self.black_holes.next_review - start)
            for notices in self.graph.apply(rows, done, stop):
                self.black_holes.notice(notices)
            done = stop
            if self.position == self.black_holes.next_review:
                self.black_holes.review()
        self._tally(events, rows, start)

    def _tally(self, events: Events, rows: Rows, start: int) -> None:
        decided = events.kind == DECISION
        self._decisions += int(np.count_nonzero(decided))
        self._accepted += int(np.count_nonzero(rows.accepted))
        if events.time is not None and not np.isnan(latest := np.fmax.reduce(events.time)):
            self._time = float(latest if self._time is None else max(latest, self._time))
        scored = decided & ~np.isnan(events.score)
        self._drift.add(events.score[scored], np.flatnonzero(scored) + (start + 1))
        if not self.judge:
            return
        verdicts = self.judge(rows.left, rows.right)
        judged = np.flatnonzero(scored & (verdicts != 0))
        self._judged.add(events.score[judged], verdicts[judged])
        if self.segments and len(judged):
            table = np.empty(len(judged), JUDGED_ROW)
            table["pair"] = pair_keys(rows.left[judged], rows.right[judged])
            table["score"], table["verdict"] = events.score[judged], verdicts[judged]
            self.segments.add(None if events.segment is None else events.segment.take(judged), table)


def warm_up() -> None:
    """Compile or load all that the engine needs, so that a live monitor does not stall on first use."""
    monitor, (one, other) = (
        Monitor(Settings(max_size=1, duplicate_free=("a",))),
        (pa.array([name]) for name in "ab"),
    )
    monitor.apply(Gold(one, np.zeros(1, np.int32), one))
    monitor.apply(Batch(Events(np.zeros(1, np.uint8), one, other, np.ones(1), np.ones(1, np.int8))))
    gather(monitor.graph.state, 0, np.empty(2, np.int32), np.empty(2, np.int32))
    adwin()
