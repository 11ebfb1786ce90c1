"""Apply decisions to an engine's clusters one at a time, without the fixed costs of a batch.

It calls the same kernels as a batch does, but always with the same small arrays, so type dispatch happens only once.
"""

import numpy as np

from er_monitor.core.array_growth import check_entries
from er_monitor.core.compiled.apply_events import EventRows, apply, init_records
from er_monitor.core.compiled.id_interning import intern
from er_monitor.core.compiled.jit import specialised
from er_monitor.core.compiled.state import NEW_LEFT, NEW_RIGHT
from er_monitor.core.detector.alerts import AlertChange
from er_monitor.core.engine import Engine
from er_monitor.model import DECISION

LONGEST_ID = 1024  # in bytes


class SingleDecisions:
    """Updates clusters and black-hole alerts immediately, and leaves the other figures until later.

    The caller must afterwards apply the same events as a batch, which updates the other figures. That batch must be
    the engine's next entry. It is due before the engine is read, and whenever `room` reaches 0.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._graph = engine, engine.graph
        self.room = 0  # how many more decisions may be applied before their batch
        self._records_wanted = 0  # and how many more new records, before the match rate is tested
        # The two ids of a decision, laid out as an Arrow column, and their record numbers.
        self._text, self._offsets, self._ends = bytearray(2 * LONGEST_ID), np.zeros(3, np.int32), np.zeros(2, np.int32)
        text, offsets = np.frombuffer(self._text, np.uint8), self._offsets.view()
        text.flags.writeable = offsets.flags.writeable = False
        self._column = offsets, text, np.arange(2, dtype=np.int32), np.zeros(2, np.uint64), self._ends, True
        kind, left, right = np.full(1, DECISION, np.uint8), self._ends[:1], self._ends[1:]
        self._row = EventRows(
            kind, left, right, np.zeros(1, bool), np.zeros(1), matched=np.zeros(1, bool), outcome=np.zeros(1, np.uint8)
        )
        self._names = self._graph.ids.reserve(0, 0)
        self._intern = specialised(intern, self._names, 0, *self._column)
        self._init_records = specialised(init_records, self._graph.state, 0)
        self._apply = specialised(apply, self._graph.state, self._row, 0, 0)

    @staticmethod
    def suits(engine: Engine) -> bool:
        """Whether this engine can be fed so. Declared limits rule it out, as they need each new record's values."""
        return not engine.graph.declared.columns

    def decide(self, left: bytes, right: bytes, score: float, match: bool | None) -> list[AlertChange]:
        """Apply a valid decision between two UTF-8 ids, and return the alert changes. The score may be NaN."""
        engine, graph, row = self._engine, self._graph, self._row
        if not engine.applied_early:
            self._reserve()
        if match is not None and not len(graph.state.pair_matched):
            graph.reserve_pairs(self.room, timed=False, matched=True)
        end = len(left) + len(right)
        self._offsets[1], self._offsets[2] = len(left), end
        self._text[:end] = left + right
        graph.ids.count = self._intern(self._names, graph.ids.count, *self._column)
        row.accepted[0] = not score < engine.settings.cutoff if match is None else match
        row.score[0], row.matched[0] = score, match is not None
        self._init_records(graph.state, graph.ids.count)
        self._apply(graph.state, row, 0, 1)
        outcome = int(row.outcome[0])
        engine.applied_early.append(outcome)
        self._records_wanted -= (outcome & (NEW_LEFT | NEW_RIGHT)).bit_count()
        self.room = self.room - 1 if self._records_wanted >= 0 else 0
        engine.black_holes.handle_pause()
        return engine.ledger.take_changes()

    def _reserve(self) -> None:
        """Reserve space for the rest of the current drift block. Only its last decision can raise an alert."""
        graph, room = self._graph, self._engine.drift.scores_wanted
        check_entries(graph.ids.count + 2 * room)
        self._names = graph.ids.reserve(2 * room, 2 * room * LONGEST_ID)
        graph.reserve_records(graph.ids.count + 2 * room)
        graph.reserve_pairs(room, timed=False, matched=False)
        self.room = room
        self._records_wanted = self._engine.lost_matches.tracker.records_wanted
