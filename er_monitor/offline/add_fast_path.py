"""A fast path for `Monitor.add`, for plain decisions that arrive one at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from er_monitor.core.detector.alerts import AlertChange
from er_monitor.core.unbatched_apply import LONGEST_ID, SingleDecisions
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import Batch
from er_monitor.offline.replayed_run import Run

Event = Mapping[str, Any]

_PLAIN_FIELDS = {"left", "right", "score", "match"}


def _plain_id(value: object) -> bytes:
    """Return the id in UTF-8, or b"" if the full reader might change or refuse it."""
    text = str(value) if type(value) in (str, int) else ""
    return text.encode() if text.isprintable() and text == text.strip() and 4 * len(text) <= LONGEST_ID else b""


class AddFastPath:
    """Applies clearly valid decisions to the clusters at once, and passes them to the full reader later, in batches.

    So the reader still produces every notice, and still handles every event that is not a plain decision.
    """

    def __init__(self, run: Run, reading: ReadContext, read: Callable[[Sequence[Event]], list[Batch]]) -> None:
        self._run, self._reading, self._read = run, reading, read
        self._possible = SingleDecisions.suits(run.engine) and not (
            reading.columns or reading.sides or reading.null_ids
        )
        self._applier: SingleDecisions | None = None
        self._pending: list[Event] = []

    def add(self, event: Event) -> list[AlertChange] | None:
        """Apply a plain decision and return the alert changes. For any other event, apply nothing and return None."""
        left, right = _plain_id(event.get("left")), _plain_id(event.get("right"))
        if not (self._possible and left and right and left != right and self._is_plain_decision(event)):
            return None
        self._applier = applier = self._applier or SingleDecisions(self._run.engine)
        changes = applier.decide(left, right, event.get("score", math.nan), event.get("match"))
        self._pending.append(event)
        self._run.entries_applied += 1
        return changes if applier.room else changes + self._read_pending()

    def flush(self) -> Run:
        """Finish the pending decisions, and return the run, which is then safe to read."""
        self._read_pending()
        return self._run

    def _is_plain_decision(self, event: Event) -> bool:
        score, reading = event.get("score", 0.0), self._reading
        if (
            not event.keys() <= _PLAIN_FIELDS
            or type(event.get("match", True)) is not bool
            or reading.history.first_blank_score
        ):
            return False
        return isinstance(score, float) and (math.isfinite(score) if reading.any_score else 0 <= score <= 1)

    def _read_pending(self) -> list[AlertChange]:
        events, self._pending = self._pending, []
        return [change for batch in self._read(events) for change in self._run.apply(batch)] if events else []
