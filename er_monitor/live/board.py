"""What the writer of a live monitor shares with the threads that show it."""

import time
from collections.abc import Callable
from dataclasses import replace
from threading import Event, Lock

from er_monitor.analysis.listing import worst_clusters
from er_monitor.analysis.stability import measure_segments
from er_monitor.analysis.status import Analysis, Overview
from er_monitor.analysis.summary import Capture, Summary
from er_monitor.analysis.timeline import Timeline
from er_monitor.core.detector.alerts import Change
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import Snapshot
from er_monitor.core.view import View
from er_monitor.model import Entry

# The estimates and the stability measures may take up this share of the time.
ANALYSIS_SHARE = 0.05


class Board:
    """Scrapes read only `snapshot` and `analysis`, which never change once set. All else needs `lock`."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.view = monitor, View(monitor)
        self.lock, self.timeline = Lock(), Timeline()
        self.snapshot: Snapshot | None = None  # None until the journal is replayed
        self.analysis: Analysis | None = None

    def apply(self, entry: Entry) -> list[Change]:
        """Apply an entry, and return what it did to the alerts."""
        with self.lock:
            return self.timeline.apply(self.monitor, entry)

    def swap(self, monitor: Monitor) -> None:
        """Go on with a monitor that was restored from a checkpoint."""
        with self.lock:
            self.monitor, self.view = monitor, View(monitor)

    def publish(self, ready: bool = False) -> None:
        """Let scrapes see the monitor as it stands. Until it is first `ready`, they see nothing."""
        if ready or self.snapshot:
            with self.lock:
                self.snapshot = self.view.snapshot()

    def summary(self) -> Summary:
        """The summary at this moment, as far as the monitor alone gives it."""
        with self.lock:
            capture = Capture.of(self.view)
        return capture.summary()

    def overview(self) -> Overview:
        """The same, with the details that the live page shows."""
        with self.lock:
            capture = Capture.of(self.view)
            points, worst = self.timeline.up_to(capture.snapshot), worst_clusters(self.view)
        analysis = self.analysis
        stability = {f"{analysis.stability_by}s": analysis.stability} if analysis and analysis.stability else None
        return replace(Overview.of(capture, points, worst), stability=stability)

    def analyse(self, review: Callable[[], None], complete: Callable[[Summary], Summary], stop: Event) -> None:
        """Keep `analysis` up to date until told to stop. Each time, `review` goes first and `complete` last."""
        analysed, pause = None, 0.0
        while not stop.wait(pause):
            started = time.monotonic()
            if (latest := self.snapshot) is not analysed:
                review()
                analysed, analysis = latest, self._analysis()
                self.analysis = replace(analysis, summary=complete(analysis.summary))
            pause = min(60, max(0.5, (time.monotonic() - started) / ANALYSIS_SHARE))

    def _analysis(self) -> Analysis:
        with self.lock:
            capture, segments = Capture.of(self.view, links=False), self.view.segments
            assert segments
            named, windows = segments.named(), segments.windows()
        stability = measure_segments(named or windows) if named or windows else None
        return Analysis(capture.summary(), stability, "segment" if named else "window", segments.left_out)
