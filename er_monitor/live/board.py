"""What the writer of a live monitor shares with the threads that show it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Event, Lock
from typing import NamedTuple

from er_monitor.analysis.caveats import GoldCoverage
from er_monitor.analysis.labelled import Fragmented
from er_monitor.analysis.listing import Cluster, worst_clusters
from er_monitor.analysis.stability import measure_segments
from er_monitor.analysis.status import Analysis, Health, Overview
from er_monitor.analysis.summary import Capture, Summary
from er_monitor.analysis.timeline import Point, Timeline
from er_monitor.core.detector.alerts import RESOLVED_KEPT, Change
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import Snapshot
from er_monitor.core.view import View
from er_monitor.model import Batch, Entry, Invalid

# The estimates and the stability measures may take up this share of the time.
ANALYSIS_SHARE = 0.05

INVALID_SHOWN = 3


class _Details(NamedTuple):
    """The latest analysis, with the lists that only pages show."""

    analysis: Analysis | None = None
    worst: Sequence[Cluster] = ()
    fragmented: Sequence[Fragmented] = ()


class Board:
    """Scrapes and pages read only what is published, which is replaced and never changed. All else needs `lock`."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.view = monitor, View(monitor)
        self.lock, self.timeline = Lock(), Timeline()
        self.snapshot: Snapshot | None = None  # None until the journal is replayed
        self.analysis: Analysis | None = None
        self.heartbeat = time.monotonic()  # when the writer last showed that it is not stuck
        self.opened: dict[str, float] = {}  # when each alert opened: its event's time, or else the clock's
        self.invalid: tuple[Invalid, ...] = ()  # the latest few
        self._points: list[Point] = []
        self._swaps, self._details = 0, _Details()

    def apply(self, entry: Entry) -> list[Change]:
        """Apply an entry, and return what it did to the alerts."""
        with self.lock:
            changes = self.timeline.apply(self.monitor, entry)
        clock = time.time() if self.snapshot else None  # a journal's events happened earlier
        if opened := {each.alert.id: at for each in changes if each.what == "opened" and (at := each.time or clock)}:
            self.opened = dict([*self.opened.items(), *opened.items()][-2 * RESOLVED_KEPT :])
        if isinstance(entry, Batch):
            self.invalid = (*self.invalid, *entry.invalid[-INVALID_SHOWN:])[-INVALID_SHOWN:]
        return changes

    def swap(self, monitor: Monitor) -> None:
        """Go on with a monitor that was restored from a checkpoint. What may name an erased id is dropped."""
        with self.lock:
            self.monitor, self.view = monitor, View(monitor)
            self.invalid, self._swaps, self._details = (), self._swaps + 1, _Details()

    def publish(self, ready: bool = False) -> None:
        """Let scrapes see the monitor as it stands. Until it is first `ready`, they see nothing."""
        if ready or self.snapshot:
            with self.lock:
                snapshot = self.view.snapshot()
                self._points, self.snapshot, self.heartbeat = self.timeline.up_to(snapshot), snapshot, time.monotonic()

    def summary(self) -> Summary:
        """The summary at this moment, as far as the monitor alone gives it."""
        with self.lock:
            capture = Capture.of(self.view)
        return capture.summary()

    def overview(self, health: Health) -> Overview:
        """What the pages show, with no lock: the verdict and the counts as they stand, beside the latest analysis."""
        now, (analysis, worst, fragmented) = self.snapshot, self._details
        assert now
        earlier = analysis.summary if analysis else Capture(now, None, None, None, GoldCoverage(), None).summary()
        observed = (earlier.observed or {}) | now.gold.observed if now.gold else earlier.observed
        summary = replace(earlier, **vars(now), observed=observed, context=health.context)
        stability = {f"{analysis.stability_by}s": analysis.stability} if analysis and analysis.stability else None
        return Overview(summary, self._points, [*worst], [*fragmented], stability=stability, health=health)

    def analyse(self, review: Callable[[], None], complete: Callable[[Summary], Summary], stop: Event) -> None:
        """Keep `analysis` up to date until told to stop. Each time, `review` goes first and `complete` last."""
        analysed, pause = None, 0.0
        while not stop.wait(pause):
            started = time.monotonic()
            if (latest := self.snapshot) is not analysed or not self._details.analysis:
                review()
                analysed = latest
                self._analyse_once(complete)
            pause = min(60, max(0.5, (time.monotonic() - started) / ANALYSIS_SHARE))

    def _analyse_once(self, complete: Callable[[Summary], Summary]) -> None:
        with self.lock:
            swaps, capture, segments = self._swaps, Capture.of(self.view), self.view.segments
            assert segments
            named, windows = segments.named(), segments.windows()
        stability = measure_segments(named or windows) if named or windows else None
        fragmented = capture.labelled.most_fragmented() if capture.labelled else []
        summary = complete(capture.summary())
        self.analysis = Analysis(summary, stability, "segment" if named else "window", segments.left_out)
        with self.lock:
            if swaps == self._swaps:
                self._details = _Details(self.analysis, worst_clusters(self.view), fragmented)
