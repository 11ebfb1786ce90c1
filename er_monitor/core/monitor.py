"""The engine's front: events, gold and acknowledgements go in; snapshots and alert changes come out."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from er_monitor.core.auc import JudgedScores
from er_monitor.core.compiled.events import Rows
from er_monitor.core.compiled.shapes import gather
from er_monitor.core.compiled.state import UNSEEN
from er_monitor.core.detector.alerts import Change, Ledger
from er_monitor.core.detector.black_holes import BlackHoles
from er_monitor.core.detector.drift import Drift, adwin
from er_monitor.core.detector.findings import large_clusters, over_merging, unlisted_suspects
from er_monitor.core.graph import Graph
from er_monitor.core.growth import check_entries
from er_monitor.core.ids import NumberedEvents
from er_monitor.core.judge import EntityJudge, PairJudge, pair_keys
from er_monitor.core.segments import JUDGED_ROW, Segments
from er_monitor.core.snapshot import GoldView, Snapshot, histogram
from er_monitor.errors import NotFound, UsageError
from er_monitor.model import DECISION, Acknowledgement, Array, Batch, Entry, Events, Findings, Gold, PairGold, Values
from er_monitor.options import Settings


@dataclass
class Counts:
    """What the events so far add up to, whatever became of their records."""

    decisions: int = 0
    accepted: int = 0
    unscored: int = 0
    invalid: int = 0
    skipped: int = 0
    time: float | None = None  # the latest that an event gave


class Monitor:
    """Takes entries in order. From outside the core, read it through a `View`."""

    def __init__(self, settings: Settings, segments: Segments | None = None, graph: Graph | None = None) -> None:
        self.settings, self.segments = settings, segments
        self.graph = graph or Graph(settings)
        self.gold: Gold | PairGold | None = None
        self.judge: EntityJudge | PairJudge | None = None
        self.ledger = Ledger()
        self.black_holes = BlackHoles(self.graph, self.ledger)
        self.drift = Drift(self.ledger)
        self.judged = JudgedScores(settings.window)
        self.counts, self.findings = Counts(), Findings()
        self.untallied = 0  # events of the next batch that `OneByOne` has applied to the clusters already
        self._gold_met = False

    @property
    def position(self) -> int:
        """How many valid events have been applied."""
        return self.graph.position

    def numbered(self, batch: Batch) -> Batch:
        """The batch with its ids looked up. Another thread may do this for the next batch while one is applied."""
        return replace(batch, events=self.graph.ids.numbered(batch.events))

    def check(self, acknowledgement: Acknowledgement) -> Acknowledgement:
        """The acknowledgement with its size, EC and threshold filled in, which is the form to journal.

        Raises `NotFound` if there is no open alert, and `UsageError` if what the person saw is out of date.
        """
        return self.black_holes.checked(acknowledgement)

    def check_room(self, entry: Entry) -> None:
        """Raise `InputError` if the engine could not hold an entry. Nothing is changed."""
        ids = pairs = 0
        if isinstance(entry, Batch):
            pairs = len(entry.events)
            ids = 0 if isinstance(entry.events, NumberedEvents) else 2 * pairs
        elif isinstance(entry, Gold | Values):
            ids = len(entry.records)
        elif isinstance(entry, PairGold):
            ids = 2 * len(entry.left)
        check_entries(max(self.graph.ids.count + ids, int(self.graph.totals["pairs"]) + pairs))

    @property
    def dead_share(self) -> float:
        """About what share of the rows is of deleted records and their pairs. Restoring a checkpoint frees those."""
        totals = self.graph.totals
        return int(max(0, totals["deleted"]) + totals["gone_pairs"]) / max(1, int(totals["rows"] + totals["pairs"]))

    def apply(self, entry: Entry) -> list[Change]:
        """Take in one entry, and return what it did to the alerts."""
        self.check_room(entry)
        start = self.position - self.untallied
        if isinstance(entry, Batch):
            self.counts.invalid += entry.invalid_count
            self.counts.skipped += entry.skipped
            if len(entry.events):
                self._apply_events(entry.events)
        elif isinstance(entry, Acknowledgement):
            with suppress(NotFound, UsageError):  # a journal may be replayed under other settings
                self.black_holes.acknowledge(entry)
        elif isinstance(entry, Values):
            self._review(self.graph.set_values(entry))
        elif isinstance(entry, Findings):
            self.findings = entry
            self._review(self.graph.set_findings(entry.all))
        else:
            self._set_gold(entry)
        changes = self.ledger.take_changes()
        if isinstance(entry, Batch) and entry.events.time is not None:
            times = (
                float(entry.events.time[c.position - start - 1]) if c.position > start else np.nan for c in changes
            )
            return [c if np.isnan(t) else c._replace(time=t) for c, t in zip(changes, times, strict=True)]
        return changes

    def snapshot(self) -> Snapshot:
        """The counts, histograms and alerts as they stand."""
        graph = self.graph
        alerts = self.ledger.alerts | self.black_holes.current()
        return Snapshot(
            settings=self.settings,
            position=self.position,
            **vars(self.counts),
            records=int(graph.totals["records"]),
            clusters=int(graph.totals["clusters"]),
            sizes=histogram(graph.state.census.sizes[: graph.totals["largest"] + 1]),
            gold=GoldView.of(graph) if isinstance(self.gold, Gold) else None,
            gold_unmet=self._gold_unmet(),
            curves=self.judged.curves(),
            alerts=tuple(sorted(alerts.values(), key=lambda alert: (alert.opened_at, alert.id))),
            unlisted_suspects=unlisted_suspects(graph),
            over_merging=over_merging(graph, self.black_holes.acknowledged()),
            large_clusters=large_clusters(graph),
        )

    def _gold_unmet(self) -> bool:
        if isinstance(self.judge, PairJudge):
            self._gold_met = self._gold_met or (self.graph.state.records["status"][self.judge.listed] != UNSEEN).any()
            return not self._gold_met
        return isinstance(self.gold, Gold) and int(self.graph.totals["gold_unseen"]) == len(self.gold.records)

    def _set_gold(self, gold: Gold | PairGold) -> None:
        self.gold, self._gold_met, earlier = gold, False, self.graph.gold_records
        if isinstance(gold, Gold):
            self.graph.set_gold(gold)
            self.judge = EntityJudge(gold, self.graph.gold_records, self.settings)
        else:
            self.graph.set_gold(None)
            self.judge = PairJudge(gold, *self.graph.number(gold.left, gold.right))
        self._review(self.graph.state.records["cluster"][np.append(earlier, self.graph.gold_records)])

    def _review(self, clusters: Array) -> None:
        self.graph.review(clusters)
        self.black_holes.settle(self.graph.due())

    def _apply_events(self, events: Events) -> None:
        graph, holes = self.graph, self.black_holes
        rows, start, done = graph.prepare(events), self.position - self.untallied, self.untallied
        self.untallied = 0
        while done < len(events):
            done = graph.apply(rows, done, min(len(events), (holes.deadline or start + len(events)) - start))
            holes.keep_up()
        self._tally(events, rows, start)

    def _tally(self, events: Events, rows: Rows, start: int) -> None:
        decided = events.kind == DECISION
        self.counts.decisions += int(np.count_nonzero(decided))
        self.counts.accepted += int(np.count_nonzero(rows.accepted))
        if events.time is not None and not np.isnan(latest := np.fmax.reduce(events.time)):
            self.counts.time = float(latest if self.counts.time is None else max(latest, self.counts.time))
        scored = decided & ~np.isnan(events.score)
        self.counts.unscored += int(np.count_nonzero(decided & ~scored & ~rows.matched))
        if "score-drift" not in self.settings.disable_rule:
            self.drift.add(events.score[scored], np.flatnonzero(scored) + (start + 1))
        if not self.judge:
            return
        verdicts = self.judge(rows.left, rows.right)
        judged = np.flatnonzero(scored & (verdicts != 0))
        self.judged.add(events.score[judged], verdicts[judged])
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
