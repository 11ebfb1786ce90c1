"""A quick way in for plain decisions that come one at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from er_monitor.audit.run import Run
from er_monitor.core.detector.alerts import Change
from er_monitor.core.one_by_one import LONGEST_ID, OneByOne
from er_monitor.inputs.reading import Reading
from er_monitor.model import Batch

Event = Mapping[str, Any]

_PLAIN_FIELDS = {"left", "right", "score", "match"}


def _plain_id(value: object) -> bytes:
    """The id in UTF-8, or nothing if reading might change or refuse it."""
    text = str(value) if type(value) in (str, int) else ""
    return text.encode() if text.isprintable() and text == text.strip() and 4 * len(text) <= LONGEST_ID else b""


class Singles:
    """Decisions that are valid beyond doubt reach the clusters at once, and are `read` later, a few hundred together.

    So the readers still give every notice, and alone decide what any other event means.
    """

    def __init__(self, run: Run, reading: Reading, read: Callable[[Sequence[Event]], list[Batch]]) -> None:
        self._run, self._reading, self._read = run, reading, read
        self._possible = OneByOne.suits(run.monitor) and not (reading.columns or reading.sides)
        self._engine: OneByOne | None = None
        self._unread: list[Event] = []

    def add(self, event: Event) -> list[Change] | None:
        """What the event did to the alerts; or None if it is no plain decision, and was not applied."""
        left, right = _plain_id(event.get("left")), _plain_id(event.get("right"))
        if not (self._possible and left and right and left != right and self._has_plain_verdict(event)):
            return None
        self._engine = engine = self._engine or OneByOne(self._run.monitor)
        changes = engine.decide(left, right, event.get("score", math.nan), event.get("match"))
        self._unread.append(event)
        self._run.applied += 1
        return changes if engine.room else changes + self._catch_up()

    def settled(self) -> Run:
        """The run, with nothing left to read."""
        self._catch_up()
        return self._run

    def _has_plain_verdict(self, event: Event) -> bool:
        score, reading = event.get("score", 0.0), self._reading
        if (
            not event.keys() <= _PLAIN_FIELDS
            or type(event.get("match", True)) is not bool
            or reading.memory.first_blank
        ):
            return False
        return isinstance(score, float) and (math.isfinite(score) if reading.any_score else 0 <= score <= 1)

    def _catch_up(self) -> list[Change]:
        events, self._unread = self._unread, []
        return [change for batch in self._read(events) for change in self._run.apply(batch)] if events else []
