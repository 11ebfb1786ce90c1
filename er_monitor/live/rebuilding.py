"""Give back the memory of deleted records and of pairs that are gone, by restoring a monitor from its checkpoint."""

import time

from er_monitor.core.checkpoint import restore, save
from er_monitor.core.monitor import Monitor
from er_monitor.core.segments import Segments
from er_monitor.options import Settings

# A rebuild takes time in proportion to the live rows. Waiting until this share is dead makes that a constant for each
# row that died. The other two bounds are for small graphs, where the fixed cost would dominate.
DEAD_SHARE = 1 / 3
EVENTS_BETWEEN = 2**15
TIME_SHARE = 0.1


def live_segments(settings: Settings) -> Segments:
    """What a live monitor keeps of each segment, when it is new or about to be restored."""
    return Segments(settings.window, bounded=True)


class Rebuilder:
    """Follows one monitor and its successors."""

    def __init__(self) -> None:
        self._position, self._rested_at = 0, 0.0

    def lean(self, monitor: Monitor) -> Monitor:
        """The same monitor or, where that is worth its cost, an equal one without the dead rows."""
        started = time.monotonic()
        due = monitor.position - self._position >= EVENTS_BETWEEN and started >= self._rested_at
        if due and monitor.dead_share > DEAD_SHARE:
            monitor = restore(save(monitor), monitor.settings, live_segments(monitor.settings))
            self._position, self._rested_at = monitor.position, started + (time.monotonic() - started) / TIME_SHARE
        return monitor
