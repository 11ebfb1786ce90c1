"""Order the rows of a table that has no order of its own, and warn where the order would decide the result."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from er_monitor.inputs.conflicting_labels import RepeatedRecordCheck, string_hashes
from er_monitor.inputs.layout_matching import Layout
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import ASSIGNMENT, DECISION, DELETE, NO_MATCH_GIVEN, Array, Batch, Events
from er_monitor.notices import NoticeCode

_ODD = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 2**20


def order_column(layout: Layout) -> int | None:
    """Return the index in the layout's header of the column to sort by: the position, or else the time."""
    return layout.columns.get("position", layout.columns.get("time"))


class _Conflicts:
    """Finds events that contradict each other and have the same position or time, or none. They must come sorted.

    It keeps eight bytes for each decision that is tied with a neighbour: a hash of the pair and its place in the
    order, with the lowest bit saying whether it is accepted.
    """

    def __init__(self, cutoff: float) -> None:
        self._cutoff = cutoff
        self._decisions = array("Q")
        self._labels = RepeatedRecordCheck()
        self._unordered_delete = False

    def add(self, events: Events) -> None:
        keys = next((each for each in (events.position, events.time) if each is not None), None)
        place = np.zeros(len(events), np.uint64)
        self._unordered_delete |= bool(((events.kind == DELETE) & (True if keys is None else np.isnan(keys))).any())
        if keys is not None:
            keys = np.nan_to_num(keys, nan=np.inf)
            tied = np.ones(len(keys), bool)  # the first and the last may be tied with another batch's
            tied[1:-1] = (keys[1:-1] == keys[:-2]) | (keys[1:-1] == keys[2:])
            events = Events.from_arrow(events.to_arrow().filter(tied))
            place = keys[tied].view(np.uint64) * _ODD
            place ^= place >> 32
        left, right = string_hashes(events.left), string_hashes(events.right)
        accepted = np.where(events.match == NO_MATCH_GIVEN, ~(events.score < self._cutoff), events.match == 1)
        self._decisions.frombytes(((left + right + place) << 1 | accepted)[events.kind == DECISION].tobytes())
        assigned = events.kind == ASSIGNMENT
        self._labels.add((left + place)[assigned], right[assigned])

    def describe(self) -> str:
        """Say what kind of conflict there is, or "" if there is none."""
        hashes: Array = np.frombuffer(self._decisions, np.uint64)
        hashes.sort()
        blocks = (hashes[start : start + _BLOCK + 1] for start in range(0, len(hashes), _BLOCK))
        if pairs := sum(int((block[1:] ^ block[:-1] == 1).sum()) for block in blocks):
            return f"{pairs:,} {'pair is' if pairs == 1 else 'pairs are'} both accepted and rejected"
        if self._labels.count:
            return "some records are listed under more than one cluster"
        return "some rows delete records" if self._unordered_delete else ""


def warn_unordered(batches: Iterable[Batch], name: str, context: ReadContext) -> Iterator[Batch]:
    """Pass on the batches of a table, sorted by `order_column`. At their end, warn if that left the result open."""
    conflicts = _Conflicts(context.cutoff)
    try:
        for batch in batches:
            conflicts.add(batch.events)
            yield batch
    finally:  # --until stops reading early
        if conflict := conflicts.describe():
            context.notices.add(
                NoticeCode.UNORDERED_ROWS,
                f"{name}: the result may be wrong, as {conflict}, and nothing says which row came last. A table has "
                "no order of its own; name a column that gives one with --columns position=NAME or time=NAME",
                about=name,
            )
