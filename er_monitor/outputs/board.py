"""What the writer of a live monitor shares with the threads that show it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event, Lock
from typing import Any

from er_monitor.analysis.stability import measure_segments
from er_monitor.analysis.summary import Capture
from er_monitor.analysis.timeline import Timeline
from er_monitor.core.alerts import Change
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import Snapshot
from er_monitor.model import Entry

# The estimates and the stability measures may take up this share of the time.
ANALYSIS_SHARE = 0.05


@dataclass(frozen=True)
class Health:
    source_up: bool
    lag: int | None
    lag_unit: str
    last_event: float | None
    journal_bytes: int | None
    gold_ok: bool | None


@dataclass(frozen=True)
class Analysis:
    """Figures that are worked out off the hot path, and so trail the snapshot a little."""

    summary: Snapshot
    stability: dict[str, Any] | None
    stability_by: str
    left_out: int


class Board:
    """Scrapes read only `snapshot` and `analysis`, which never change once set. All else needs `lock`."""

    def __init__(self, monitor: Monitor, health: Callable[[], Health], acknowledge: Callable[[str], None]) -> None:
        self.monitor, self.health, self.acknowledge = monitor, health, acknowledge
        self.lock, self.timeline = Lock(), Timeline()
        self.snapshot: Snapshot | None = None  # None until the journal is replayed
        self.analysis: Analysis | None = None

    def apply(self, entry: Entry) -> list[Change]:
        with self.lock:
            return self.timeline.apply(self.monitor, entry)

    def publish(self, ready: bool = False) -> None:
        if ready or self.snapshot:
            with self.lock:
                self.snapshot = self.monitor.snapshot()

    def summary(self) -> Snapshot:
        with self.lock:
            capture = Capture.of(self.monitor)
        return capture.summary()

    def analyse(self, stop: Event) -> None:
        analysed, pause = None, 0.0
        while not stop.wait(pause):
            started = time.monotonic()
            if self.snapshot is not analysed and self.monitor.gold and (segments := self.monitor.segments):
                with self.lock:
                    analysed, capture = self.snapshot, Capture.of(self.monitor)
                    named, windows = segments.named(), segments.windows()
                stability = measure_segments(named or windows) if named or windows else None
                self.analysis = Analysis(
                    capture.summary(), stability, "segment" if named else "window", segments.left_out
                )
            pause = min(60, max(0.5, (time.monotonic() - started) / ANALYSIS_SHARE))
