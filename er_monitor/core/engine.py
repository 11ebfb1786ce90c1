"""The engine's entry point: entries go in, and snapshots and alert changes come out."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from er_monitor.core.array_growth import check_entries
from er_monitor.core.auc import JudgedScores
from er_monitor.core.compiled.apply_events import EventRows
from er_monitor.core.compiled.cluster_members import collect_members
from er_monitor.core.compiled.state import NO_NEW_SCORE, UNSEEN
from er_monitor.core.detector.adwin import adwin_class
from er_monitor.core.detector.alerts import BLACK_HOLE, LOST_MATCHES, AlertChange, AlertStore
from er_monitor.core.detector.black_holes import BlackHoleDetector
from er_monitor.core.detector.limit_alerts import apply_limit_check
from er_monitor.core.detector.lost_matches import LostMatchDetector
from er_monitor.core.detector.over_merging import large_clusters, over_merging, unlisted_suspects
from er_monitor.core.detector.run_regression_alert import apply_run_outcome
from er_monitor.core.detector.score_drift import Drift
from er_monitor.core.detector.suspect_answers import ClusterChecks
from er_monitor.core.detector.suspects import rank_suspects
from er_monitor.core.gold_judge import EntityJudge, PairJudge, pair_keys
from er_monitor.core.graph import Graph
from er_monitor.core.id_table import NumberedEvents
from er_monitor.core.precompile import compile_kernels
from er_monitor.core.segment_scores import JUDGED_ROW, SegmentScores
from er_monitor.core.snapshot import GoldHistograms, Snapshot, histogram
from er_monitor.errors import NotFound, UsageError, quoted
from er_monitor.model import (
    DECISION,
    Acknowledgement,
    Array,
    Batch,
    EntityBounds,
    Entry,
    Events,
    FieldAgreement,
    FieldDigests,
    Gold,
    KeptApart,
    LimitCheck,
    PairGold,
    RecordCoverage,
    RunOutcome,
    SuspectAnswers,
)
from er_monitor.options import Settings


@dataclass
class EventCounts:
    """Running totals over all events. Deleting a record does not reduce them."""

    decisions: int = 0
    accepted: int = 0
    unscored: int = 0
    invalid: int = 0
    skipped: int = 0
    time: float | None = None  # the latest that an event gave


class Engine:
    """Maintains clusters, accuracy figures and alerts over a sequence of entries.

    It is not thread-safe. Code outside the core changes it through `apply`, and reads it through a `View`.

    Args:
        settings: The settings that affect results.
        segments: Where to keep judged decisions for the stability measures, if those are wanted.
        graph: A graph to take over. By default it starts empty.
    """

    def __init__(self, settings: Settings, segments: SegmentScores | None = None, graph: Graph | None = None) -> None:
        self.settings, self.segments = settings, segments
        self.graph = graph or Graph(settings)
        self.gold: Gold | PairGold | None = None
        self.judge: EntityJudge | PairJudge | None = None
        self.ledger = AlertStore()
        self.black_holes = BlackHoleDetector(self.graph, self.ledger)
        self.drift = Drift(self.ledger)
        self.lost_matches = LostMatchDetector(self.ledger)
        self.judged = JudgedScores(settings.window)
        self.counts, self.findings = EventCounts(), EntityBounds()
        self.applied_early: list[int] = []  # outcomes of the next batch's events that `SingleDecisions` has applied
        self.checks = ClusterChecks()
        self.kept_apart = KeptApart()
        self._gold_met = False

    @property
    def position(self) -> int:
        """How many valid events have been applied."""
        return self.graph.position

    def seeks(self, rule: str) -> bool:
        """Whether "score-drift" or "lost-matches" is switched on. Both need rows in order of arrival."""
        return self.settings.row_order != "none" and rule not in self.settings.disable_rule

    def numbered(self, batch: Batch) -> Batch:
        """Return the batch with its ids interned. Another thread may do this while the previous batch is applied."""
        compile_kernels()
        return replace(batch, events=self.graph.ids.numbered(batch.events))

    def check(self, acknowledgement: Acknowledgement) -> Acknowledgement:
        """Validate an acknowledgement, without applying it.

        Returns:
            The form to journal. For a black hole it has the record, size, EC and threshold filled in.

        Raises:
            NotFound: There is no such open alert.
            UsageError: The cluster or the threshold has changed since the person saw it.
        """
        if not acknowledgement.alert:
            return self.black_holes.check_acknowledgement(acknowledgement)
        alert = self.ledger.alerts.get(acknowledgement.alert)
        if acknowledgement.withdrawn and alert and not alert.is_acknowledged:
            raise NotFound(f"the alert {quoted(alert.id)} has no acknowledgement to undo")
        if not alert or not (alert.is_open or self.lost_matches.can_reopen(alert)):
            raise NotFound(f"there is no open alert {quoted(acknowledgement.alert)}")
        if alert.kind != BLACK_HOLE:
            return acknowledgement
        return self.check(replace(acknowledgement, record=self.black_holes.current()[alert.id].member, alert=""))

    def check_capacity(self, entry: Entry) -> None:
        """Raise `InputError` if an entry could take the engine past its limit of records or pairs. Changes nothing."""
        ids = pairs = 0
        if isinstance(entry, Batch):
            pairs = len(entry.events)
            ids = 0 if isinstance(entry.events, NumberedEvents) else 2 * pairs
        elif isinstance(entry, Gold | FieldDigests):
            ids = len(entry.records)
        elif isinstance(entry, PairGold | KeptApart):
            ids = 2 * len(entry.left)
        check_entries(max(self.graph.ids.count + ids, int(self.graph.totals["pairs"]) + pairs))

    @property
    def reclaimable_share(self) -> float:
        """The approximate share of rows held by deleted records and their pairs. Restoring a checkpoint frees them."""
        totals = self.graph.totals
        return int(max(0, totals["deleted"]) + totals["gone_pairs"]) / max(1, int(totals["rows"] + totals["pairs"]))

    def apply(self, entry: Entry) -> list[AlertChange]:
        """Apply one entry: a batch of events, gold, field values, an acknowledgement, or what answers show.

        Returns:
            The alert changes that it caused, in order, each with its event's time where there is one.

        Raises:
            InputError: The entry does not fit in the engine. Nothing was changed.
        """
        compile_kernels()
        self.check_capacity(entry)
        if isinstance(entry, Batch):
            self.ledger.set_event_times(entry.events.time, self.position - len(self.applied_early))
            self.counts.invalid += entry.invalid_count
            self.counts.skipped += entry.skipped
            if len(entry.events):
                self._apply_events(entry.events)
        elif isinstance(entry, Acknowledgement):
            self.ledger.signature = entry.by, entry.at
            with suppress(NotFound, UsageError):  # a journal may be replayed under other settings
                self._acknowledge(self.check(entry) if entry.alert else entry)
        elif isinstance(entry, LimitCheck):
            apply_limit_check(self.ledger, self.position, entry)
        elif isinstance(entry, RunOutcome):
            apply_run_outcome(self.ledger, self.position, entry)
        elif isinstance(entry, FieldDigests):
            self._evaluate_rules(self.graph.set_values(entry))
        elif isinstance(entry, RecordCoverage):
            if self.seeks("lost-matches"):
                self.lost_matches.check_coverage(self.position, self.counts.time, entry)
        elif isinstance(entry, FieldAgreement):
            self.lost_matches.add_field_causes(self.position, entry)
        elif isinstance(entry, EntityBounds):
            self.findings = entry
            self._set_answers()
        elif isinstance(entry, SuspectAnswers):
            self.checks = self.checks.updated(entry)
            self._set_answers()
        elif isinstance(entry, KeptApart):
            self.kept_apart = entry
            self._evaluate_rules(self.graph.set_kept_apart(entry))
        else:
            self._set_gold(entry)
        return self.ledger.take_changes()

    def snapshot(self) -> Snapshot:
        """Return the current counts, histograms and alerts."""
        graph = self.graph
        alerts = self.ledger.alerts | self.black_holes.current()
        return Snapshot(
            settings=self.settings,
            position=self.position,
            **vars(self.counts),
            records=int(graph.totals["records"]),
            clusters=int(graph.totals["clusters"]),
            sizes=histogram(graph.state.census.sizes[: graph.totals["largest"] + 1]),
            gold=GoldHistograms.of(graph) if isinstance(self.gold, Gold) else None,
            gold_unmet=self._gold_unmet(),
            curves=self.judged.curves(),
            match_rate=self.lost_matches.rate(),
            unjudged_rules=self.lost_matches.tracker.awaited(),
            alerts=tuple(sorted(alerts.values(), key=lambda alert: (alert.opened_at, alert.id))),
            unlisted_suspects=unlisted_suspects(graph),
            over_merging=over_merging(graph, self.black_holes.acknowledged()),
            large_clusters=large_clusters(graph),
            kept_apart_unseen=graph.declared.is_apart_unseen(graph.state.records),
            suspects=rank_suspects(graph, self.checks, self.black_holes.cases),
        )

    def _acknowledge(self, given: Acknowledgement) -> None:
        if not given.alert:
            self.black_holes.acknowledge(given)
        elif (alert := self.ledger.alerts[given.alert]).acknowledged == given.withdrawn:  # or it is a second click
            if alert.kind == LOST_MATCHES:
                (self.lost_matches.reopen if given.withdrawn else self.lost_matches.accept)(self.position, alert)
                return
            what = "unacknowledged" if given.withdrawn else "acknowledged"
            self.ledger.write(self.position, what, alert, acknowledged=not given.withdrawn)

    def _gold_unmet(self) -> bool:
        if isinstance(self.judge, PairJudge):
            self._gold_met = self._gold_met or (self.graph.state.records["status"][self.judge.listed] != UNSEEN).any()
            return not self._gold_met
        return isinstance(self.gold, Gold) and int(self.graph.totals["gold_unseen"]) == len(self.gold.records)

    def _set_gold(self, gold: Gold | PairGold) -> None:
        earlier = self.graph.gold_records
        self.gold = gold
        self._gold_met = False
        if isinstance(gold, Gold):
            self.graph.set_gold(gold)
            self.judge = EntityJudge(gold, self.graph.gold_records, self.settings)
        else:
            self.graph.set_gold(None)
            self.judge = PairJudge(gold, *self.graph.number(gold.left, gold.right))
        self._evaluate_rules(self.graph.state.records["cluster"][np.append(earlier, self.graph.gold_records)])

    def _set_answers(self) -> None:
        bounds = [each for each in self.findings.all if each.records and each.entities >= self.settings.max_ec]
        bounds = [] if "many-entities" in self.settings.disable_rule else bounds + self.checks.bounds()
        self._evaluate_rules(self.graph.set_findings(bounds, self.checks.cleared()))

    def _evaluate_rules(self, clusters: Array) -> None:
        self.graph.evaluate_rules(clusters)
        self.black_holes.update_alerts(self.graph.clusters_to_check())

    def _apply_events(self, events: Events) -> None:
        graph, holes = self.graph, self.black_holes
        rows = graph.prepare(events)
        done = len(self.applied_early)
        start = self.position - done
        rows.outcome[:done], self.applied_early = self.applied_early, []
        while done < len(events):
            done = graph.apply(rows, done, min(len(events), (holes.deadline or start + len(events)) - start))
            holes.handle_pause()
        self._follow_rates(events, rows, start)
        self._count_and_judge(events, rows, start)

    def _follow_rates(self, events: Events, rows: EventRows, start: int) -> None:
        """Pass events that the graph has applied to the detectors of lost matches and of drift."""
        tracker = self.lost_matches.tracker
        tracker.count(rows.outcome)
        observations = tracker.observations(self.graph, events, rows)
        if self.seeks("lost-matches"):
            self.lost_matches.add(observations, start)
        if self.seeks("score-drift"):
            fresh = (events.kind == DECISION) & ~np.isnan(events.score) & (rows.outcome < NO_NEW_SCORE)
            fresh = fresh if events.unordered is None else fresh & ~events.unordered
            self.drift.add(observations, np.flatnonzero(fresh), start, tracker.names.names, tracker.batch_starts)

    def _count_and_judge(self, events: Events, rows: EventRows, start: int) -> None:
        decided = events.kind == DECISION
        self.counts.decisions += int(np.count_nonzero(decided))
        self.counts.accepted += int(np.count_nonzero(rows.accepted))
        if events.time is not None and not np.isnan(latest := np.fmax.reduce(events.time)):
            self.counts.time = float(latest if self.counts.time is None else max(latest, self.counts.time))
        scored = decided & ~np.isnan(events.score)
        self.counts.unscored += int(np.count_nonzero(decided & ~scored & ~rows.matched))
        if not self.judge:
            return
        signed_weights = self.judge(rows.left, rows.right)
        judged = np.flatnonzero(scored & (signed_weights != 0))
        self.judged.add(events.score[judged], signed_weights[judged])
        if self.segments and len(judged):
            table = np.empty(len(judged), JUDGED_ROW)
            table["pair"] = pair_keys(rows.left[judged], rows.right[judged])
            table["score"], table["verdict"] = events.score[judged], signed_weights[judged]
            self.segments.add(None if events.segment is None else events.segment.take(judged), table)


def warm_up() -> None:
    """Compile or load all that the engine needs, so that a live engine does not stall on first use."""
    engine = Engine(Settings(max_size=1, duplicate_free=("a",)))
    one, other = pa.array(["a"]), pa.array(["b"])
    engine.apply(Gold(one, np.zeros(1, np.int32), one))
    engine.apply(Batch(Events(np.zeros(1, np.uint8), one, other, np.ones(1), np.ones(1, np.int8))))
    collect_members(engine.graph.state, 0, np.empty(2, np.int32), np.empty(2, np.int32))
    adwin_class()
