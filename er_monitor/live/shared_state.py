"""The state that the writer of a live monitor shares with its readers: the engine, and what is published of it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from threading import Event, Lock
from typing import NamedTuple

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.causes.results import RunCauses
from er_monitor.analysis.causes.run_causes import run_causes
from er_monitor.analysis.explanation.cluster_copy import ClusterCopy, copy_clusters
from er_monitor.analysis.measures.gold_overlap import FragmentedEntity
from er_monitor.analysis.overview.cluster_lists import ListedCluster, worst_clusters
from er_monitor.analysis.overview.derived_notices import GoldCoverage
from er_monitor.analysis.overview.status import BackgroundAnalysis, MonitorHealth, Overview
from er_monitor.analysis.overview.summary import Summary, SummaryInputs
from er_monitor.analysis.overview.timeline import Timeline, TimelinePoint
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.analysis.suspects.far_members import new_checks
from er_monitor.analysis.suspects.rank_by_fields import ordered_suspects
from er_monitor.analysis.thresholds.stability import measure_segments
from er_monitor.core.detector.alerts import RESOLVED_KEPT, AlertChange
from er_monitor.core.detector.suspect_answers import ClusterCheck
from er_monitor.core.detector.suspects import Suspect
from er_monitor.core.engine import Engine
from er_monitor.core.snapshot import Snapshot
from er_monitor.core.view import View
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.model import Batch, Entry, InvalidEvent

ANALYSIS_SHARE = 0.05  # of the time goes to the background analysis; a quarter while alerts open and end
INVALID_SHOWN = 3


def _firing(snapshot: Snapshot | None) -> set[str]:
    return {alert.id for alert in snapshot.alerts if alert.firing} if snapshot else set()


class _Details(NamedTuple):
    """The latest analysis, with the lists that only pages show."""

    analysis: BackgroundAnalysis | None = None
    worst: Sequence[ListedCluster] = ()
    fragmented: Sequence[FragmentedEntity] = ()


class SharedState:
    """Guards the engine with a lock, and publishes results that any thread may read without it.

    A published value is replaced, and never changed. Only `Committer` and erasure call `apply`, `swap` and `publish`.

    Attributes:
        engine: The engine. Any thread but the writer must use `locked_view` or `locked_engine`.
        timeline: The points of the charts, guarded like the engine.
        snapshot: The engine after the last commit. None until the monitor is ready.
        incoming_position: The position that the commit under way will reach, or else the last one did.
        analysis: The latest results of the analysis thread.
        version: Goes up whenever the engine or a side input changes, so a cache can tell that it is stale.
        heartbeat: When the writer last showed that it is not stuck, by `time.monotonic`.
        opened_times: When each alert opened, by its id: the time of its event, or else that of the clock.
        latest_invalid: The latest few invalid events.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.timeline = Timeline()
        self.snapshot: Snapshot | None = None
        self.incoming_position = 0
        self.analysis: BackgroundAnalysis | None = None
        self.heartbeat = time.monotonic()
        self.opened_times: Mapping[str, float] = {}
        self.latest_invalid: tuple[InvalidEvent, ...] = ()
        self.version = 0
        self._view = View(engine)
        self._lock = Lock()
        self._points: list[TimelinePoint] = []
        self._details = _Details()

    # Writing

    def apply(self, entry: Entry, clock: float | None = None) -> list[AlertChange]:
        """Apply an entry to the engine, and return what it did to the alerts. A replayed entry has no `clock`."""
        with self._lock:
            changes = self.timeline.apply(self.engine, entry)
            self.version += 1
        if opened := {each.alert.id: at for each in changes if each.what == "opened" and (at := each.time or clock)}:
            self.opened_times = dict([*self.opened_times.items(), *opened.items()][-2 * RESOLVED_KEPT :])
        if isinstance(entry, Batch):
            self.latest_invalid = (*self.latest_invalid, *entry.invalid[-INVALID_SHOWN:])[-INVALID_SHOWN:]
        return changes

    def swap(self, engine: Engine) -> None:
        """Replace the engine by one that was restored from a checkpoint. Results that may name an erased id go."""
        with self._lock:
            self.engine = engine
            self.version += 1
            self._view = View(engine)
            self.latest_invalid = ()
            self._details = _Details()

    def publish(self, ready: bool = False) -> None:
        """Publish a snapshot of the engine. Nothing is published until the first call with `ready`."""
        if ready or self.snapshot:
            with self._lock:
                snapshot = self._view.snapshot()
                self._points = self.timeline.up_to(snapshot)
                self.snapshot = snapshot
                self.heartbeat = time.monotonic()

    # Reading

    @property
    def position(self) -> int:
        """The number of valid events that have been applied."""
        return self.engine.position

    @contextmanager
    def locked_view(self) -> Iterator[View]:
        """Give a view of the engine. Ingest waits until the block ends, so only copy what is needed."""
        with self._lock:
            yield self._view

    @contextmanager
    def locked_engine(self) -> Iterator[Engine]:
        """Give the engine itself, to check an entry against it or to save it."""
        with self._lock:
            yield self.engine

    def copy_cluster(self, record: str, lookup: FieldLookup) -> ClusterCopy:
        """Copy a record's cluster, with its fields. The lock is released while the fields are read."""
        return copy_clusters(self._view, [record], lookup, self._lock)[0]

    def ordered_suspects(self, lookup: FieldLookup) -> list[Suspect]:
        """List the suspects, the likeliest first. The lock is released while fields are read."""
        return ordered_suspects(self._view, lookup, self._lock)

    def new_check(self, record: str, lookup: FieldLookup) -> ClusterCheck:
        """Choose far-apart members of a record's cluster. The lock is released while fields are read."""
        return new_checks(self._view, [record], lookup, self._lock)[0]

    def causes(self, lookup: FieldLookup) -> RunCauses:
        """Find the causes that the black holes share. The lock is released while fields are read."""
        return run_causes(self._view, lookup, self._lock)

    def view_and_lock(self) -> tuple[View, AbstractContextManager[object]]:
        """Give a view and the lock that guards it, to a reader that must release the lock between its steps."""
        return self._view, self._lock

    def check_record_ids(self, records: RecordFields) -> None:
        """Have `records` give a notice if its table has none of the engine's records."""
        records.check_ids(self._view, self._lock)

    def summary(self) -> Summary:
        """Return the summary at this moment, without what the side inputs and the health add to it."""
        with self._lock:
            capture = SummaryInputs.of(self._view)
        return capture.summary()

    @property
    def has_analysis(self) -> bool:
        """Whether the current engine has been analysed at all. That is not so just after a start or a swap."""
        return self._details.analysis is not None

    def published_summary(self, context: VerdictContext) -> tuple[Summary, int]:
        """Combine the published snapshot with the slow figures of the latest analysis. This takes no lock.

        Returns:
            The summary, and the position at which its slow figures were computed, or 0 if it has none.
        """
        analysis = self._details.analysis
        now = self.snapshot
        assert now
        earlier = analysis.summary if analysis else SummaryInputs(now, None, None, None, GoldCoverage(), None).summary()
        observed = (earlier.observed or {}) | now.gold.observed if now.gold else earlier.observed
        summary = replace(earlier, **vars(now), observed=observed, context=context)
        return summary, earlier.position if analysis else 0

    def overview(self, health: MonitorHealth) -> Overview:
        """Return the published summary, with the charts and lists of the live page. This takes no lock."""
        summary, _ = self.published_summary(health.context)
        analysis, worst, fragmented = self._details
        stability = {f"{analysis.stability_by}s": analysis.stability} if analysis and analysis.stability else None
        return Overview(summary, self._points, [*worst], [*fragmented], stability=stability, health=health)

    # The analysis thread

    def run_analysis(self, before: Callable[[], None], complete: Callable[[Summary], Summary], stop: Event) -> None:
        """Keep `analysis` up to date until `stop` is set.

        Args:
            before: Is called at the start of each round.
            complete: Adds what the side inputs show to each summary.
            stop: Ends the loop.
        """
        analysed = None
        rest_until = earliest = 0.0
        while not stop.wait(0.5 if analysed else 0.05):
            latest = self.snapshot
            # A reader wants the cause and the cost of a new alert at once, so that cuts the rest short.
            due = earliest if _firing(latest) != _firing(analysed) else rest_until
            if (latest is not analysed or not self._details.analysis) and (started := time.monotonic()) >= due:
                before()
                analysed = latest
                self._analyse_once(complete)
                took = time.monotonic() - started
                rest_until = started + took + min(60, took / ANALYSIS_SHARE)
                earliest = min(rest_until, started + 4 * took)

    def _analyse_once(self, complete: Callable[[Summary], Summary]) -> None:
        with self.locked_view() as view:
            capture = SummaryInputs.of(view)
            segments = view.segments
            assert segments
            named, windows = segments.named(), segments.windows()
        if capture.snapshot.settings.unseen == "ignore" and capture.coverage.seen:  # the rest may be yet to come
            capture = replace(capture, coverage=GoldCoverage())
        stability = measure_segments(named or windows) if named or windows else None
        fragmented = capture.labelled.most_fragmented() if capture.labelled else []
        summary = complete(capture.summary())
        self.analysis = BackgroundAnalysis(summary, stability, "segment" if named else "window", segments.left_out)
        with self._lock:
            if view is self._view:  # after a swap, these results may name an erased id
                self._details = _Details(self.analysis, worst_clusters(view), fragmented)
