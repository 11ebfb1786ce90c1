"""Apply decisions to a monitor's clusters one at a time, without the fixed costs of a batch.

The kernels are those of any batch. They are handed the same few arrays each time, so their types are worked out once.
"""

import numpy as np

from er_monitor.core.compiled.events import Rows, admit, apply
from er_monitor.core.compiled.interning import intern
from er_monitor.core.compiled.jit import bound
from er_monitor.core.detector.alerts import Change
from er_monitor.core.growth import check_entries
from er_monitor.core.monitor import Monitor
from er_monitor.model import DECISION

LONGEST_ID = 1024  # in bytes


class OneByOne:
    """Moves clusters and black-hole alerts at once. Counts, AUC and drift wait for the same events to come as a batch.

    That batch must be the monitor's next entry, must come before the monitor is read, and is due when `room` is 0.
    """

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._graph, self.room = monitor, monitor.graph, 0
        self._text, self._offsets, self._ends = bytearray(2 * LONGEST_ID), np.zeros(3, np.int32), np.zeros(2, np.int32)
        text, offsets = np.frombuffer(self._text, np.uint8), self._offsets.view()
        text.flags.writeable = offsets.flags.writeable = False
        self._column = offsets, text, np.arange(2, dtype=np.int32), np.zeros(2, np.uint64), self._ends, True
        kind, left, right = np.full(1, DECISION, np.uint8), self._ends[:1], self._ends[1:]
        self._row = Rows(kind, left, right, np.zeros(1, bool), np.zeros(1), matched=np.zeros(1, bool))
        self._names = self._graph.ids.reserve(0, 0)
        self._intern = bound(intern, self._names, 0, *self._column)
        self._admit, self._apply = bound(admit, self._graph.state, 0), bound(apply, self._graph.state, self._row, 0, 0)

    @staticmethod
    def suits(monitor: Monitor) -> bool:
        """Declared limits need each new record's values, which only a batch brings."""
        return not monitor.graph.declared.columns

    def decide(self, left: bytes, right: bytes, score: float, match: bool | None) -> list[Change]:
        """Apply a valid decision, whose score may be NaN, and return what it did to the alerts."""
        monitor, graph, row = self._monitor, self._graph, self._row
        if not monitor.untallied:
            self._reserve()
        if match is not None and not len(graph.state.pair_matched):
            graph.reserve(self.room, timed=False, matched=True)
        self._offsets[1], self._offsets[2] = len(left), (end := len(left) + len(right))
        self._text[:end] = left + right
        graph.ids.count = self._intern(self._names, graph.ids.count, *self._column)
        row.accepted[0] = not score < monitor.settings.cutoff if match is None else match
        row.score[0], row.matched[0] = score, match is not None
        self._admit(graph.state, graph.ids.count)
        self._apply(graph.state, row, 0, 1)
        monitor.untallied += 1
        self.room -= 1
        monitor.black_holes.keep_up()
        return monitor.ledger.take_changes()

    def _reserve(self) -> None:
        """Make room for as many decisions as could not, before the last, make the drift detector speak."""
        graph, room = self._graph, self._monitor.drift.scores_wanted
        check_entries(graph.ids.count + 2 * room)
        self._names = graph.ids.reserve(2 * room, 2 * room * LONGEST_ID)
        graph.make_room(graph.ids.count + 2 * room)
        graph.reserve(room, timed=False, matched=False)
        self.room = room
