"""Free the memory of deleted records and their pairs, by restoring the engine from its own checkpoint."""

import time

from er_monitor.core.checkpoint import restore, save
from er_monitor.core.engine import Engine
from er_monitor.core.segment_scores import SegmentScores
from er_monitor.options import Settings

# A rebuild takes time in proportion to the live rows. Waiting until this share is dead makes that a constant for each
# row that died. The other two bounds are for small graphs, where the fixed cost would dominate.
DEAD_SHARE = 1 / 3
EVENTS_BETWEEN = 2**15
TIME_SHARE = 0.1


def live_segments(settings: Settings) -> SegmentScores:
    """Return the empty, bounded store of per-segment scores that a new or restored live engine starts with."""
    return SegmentScores(settings.window, bounded=True)


class EngineRebuilder:
    """Decides when rebuilding an engine is worth its cost, and rebuilds it."""

    def __init__(self) -> None:
        self._position = 0
        self._not_before = 0.0

    def rebuild_if_due(self, engine: Engine) -> Engine:
        """Return an equal engine without the dead rows if a rebuild is due, and otherwise the same engine."""
        started = time.monotonic()
        due = engine.position - self._position >= EVENTS_BETWEEN and started >= self._not_before
        if due and engine.reclaimable_share > DEAD_SHARE:
            engine = restore(save(engine), engine.settings, live_segments(engine.settings))
            self._position = engine.position
            self._not_before = started + (time.monotonic() - started) / TIME_SHARE
        return engine
