"""Shuffle the scores of a matcher's sorted batches, so that the order of their rows cannot look like drift."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled.match_rate_cusum import UNGROUPED, Observations
from er_monitor.core.compiled.state import NEW_LEFT, NEW_RIGHT
from er_monitor.json_conversion import Json
from er_monitor.model import Array

MOST_HELD = 16_384  # of a larger batch, an evenly spaced sample is held
LONGEST_WAIT = 4  # a batch is held until it has this many times the scores of the largest so far
LEAST_UNDATED = 4  # with no time, the ends of batches are inferred, so they are trusted only from this one on


class Scores(NamedTuple):
    """The scores of some decisions."""

    values: Array  # float64 (n,)
    groups: Array  # uint8 (2, n): the rows of each one's rule and segment
    events: Array  # int (n,): the index of the event at which each is tested

    def part(self, rows: slice | Array) -> "Scores":
        """Return some of them."""
        return Scores(self.values[rows], self.groups[:, rows], self.events[rows])


_NO_SCORES = Scores(np.zeros(0), np.zeros((2, 0), np.uint8), np.zeros(0, np.int64))


@dataclass
class _Runs:
    """The counts of a Wald-Wolfowitz runs test on whether each decision of a batch is accepted."""

    count: int = 0
    accepted: int = 0
    changes: int = 0
    last: bool = False
    has_rules: bool = False

    def add(self, accepted: Array) -> None:
        if len(accepted):
            self.changes += int(np.count_nonzero(np.diff(accepted))) + (
                self.count > 0 and self.last != bool(accepted[0])
            )
            self.count += len(accepted)
            self.accepted += int(np.count_nonzero(accepted))
            self.last = bool(accepted[-1])

    @property
    def looks_shuffled(self) -> bool:
        """Whether the decisions change about as often as by chance. If they are all alike, it cannot be told."""
        expected = 2 * self.accepted * (1 - self.accepted / max(1, self.count))
        return expected > 0 and self.changes >= expected * (1 - 3 / math.sqrt(self.count))


class BatchShuffler:
    """Holds a batch's scores back until it ends, and then gives them out shuffled.

    They pass straight through if the last batch came shuffled and had no rules, by which the next might be sorted.

    A record's decisions are correlated, so batches differ by more than their numbers of scores suggest. It therefore
    gives out at most one score for each new record. A stream in which no batch has ended passes through as it is.

    Attributes:
        room: How many more scores it holds back at most, or 0 if it holds none.
    """

    def __init__(self) -> None:
        self.room = 0
        self._runs: _Runs | None = None  # of the open batch; None until one has ended
        self._batches = 0  # how many have ended
        self._largest = 0  # the scores of the largest batch
        self._seen = 0  # the scores of the open batch
        self._records = 0  # its new records
        self._step = 1  # one score in this many is held
        self._held = _NO_SCORES

    def add(self, scores: Scores, events: Observations, batch_starts: Array) -> Iterator[Scores]:
        """Take in scores, and yield those that are ready to be tested.

        Args:
            scores: The new scores.
            events: The events that they came from.
            batch_starts: The indexes of the events before which a batch ended.
        """
        done = 0
        for event, stop in zip(batch_starts.tolist(), np.searchsorted(scores.events, batch_starts), strict=True):
            yield from self._extend(scores.part(slice(done, stop)), events)
            if self.room:
                yield self._release(event).part(slice(self._records))
            is_safe = self._runs and self._runs.looks_shuffled and not self._runs.has_rules
            self._largest = max(self._largest, self._seen)
            self._batches += 1
            is_trusted = self._batches >= LEAST_UNDATED or (len(events.time) and not np.isnan(events.time[event]))
            self.room = LONGEST_WAIT * self._largest if is_trusted and not is_safe else 0
            self._runs = _Runs()
            self._seen = self._records = 0
            done = stop
        yield from self._extend(scores.part(slice(done, None)), events)

    def to_json(self) -> Json:
        """Return the state, for a checkpoint."""
        held = {"values": self._held.values.tolist(), "groups": self._held.groups.tolist()}
        return held | {
            "counts": [self.room, self._batches, self._largest, self._seen, self._records, self._step],
            "runs": self._runs and asdict(self._runs),
        }

    def resume(self, saved: Json) -> None:
        """Restore the state from `to_json`."""
        self.room, self._batches, self._largest, self._seen, self._records, self._step = saved["counts"]
        self._runs = saved["runs"] and _Runs(**saved["runs"])
        values = np.array(saved["values"], float)
        self._held = Scores(values, np.array(saved["groups"], np.uint8), np.zeros(len(values), np.int64))

    def _extend(self, scores: Scores, events: Observations) -> Iterator[Scores]:
        if self._runs:
            self._runs.add(events.accepted[scores.events])
            self._runs.has_rules |= bool((scores.groups[0] != UNGROUPED).any())
            outcome = events.outcome[scores.events]
            self._records += int(np.count_nonzero(outcome & NEW_LEFT) + np.count_nonzero(outcome & NEW_RIGHT))
        held = min(self.room, len(scores.values))
        if held:
            sample = scores.part(slice(-self._seen % self._step, held, self._step))
            self._held = Scores(*(np.hstack(both) for both in zip(self._held, sample, strict=True)))
            while len(self._held.values) > MOST_HELD:
                self._held, self._step = self._held.part(np.arange(0, len(self._held.values), 2)), 2 * self._step
            self.room -= held
            if not self.room:
                yield self._release(int(scores.events[held - 1]))
        self._seen += len(scores.values)
        if held < len(scores.values):
            yield scores.part(slice(held, None))

    def _release(self, event: int) -> Scores:
        shuffled = self._held.part(np.random.default_rng(0).permutation(len(self._held.values)))
        self._held, self._step = _NO_SCORES, 1
        return shuffled._replace(events=np.full(len(shuffled.values), event))
