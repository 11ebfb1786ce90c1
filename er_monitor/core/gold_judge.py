"""Judge pairs of records by the gold, and decide which decisions are accepted.

A judge is called with two int32 (n,) arrays of record numbers, and returns float64 (n,) *signed weights*: positive for
a true pair, negative for a false one, and zero where the gold cannot say.
"""

import numpy as np

from er_monitor.model import DECISION, NO_MATCH_GIVEN, Array, Events, Gold, PairGold
from er_monitor.options import Settings


def accepted(events: Events, settings: Settings) -> Array:
    """Return a bool mask of the decisions that link their pair. One with neither a score nor a `match` does."""
    by_score = ~(events.score < settings.cutoff)
    return np.where(events.match == NO_MATCH_GIVEN, by_score, events.match == 1) & (events.kind == DECISION)


def pair_keys(left: Array, right: Array) -> Array:
    """Pack each unordered pair of record numbers into one int64."""
    return np.minimum(left, right).astype(np.int64) << 32 | np.maximum(left, right)


def pair_ends(keys: Array) -> tuple[Array, Array]:
    """Unpack `pair_keys` into the smaller and the larger record numbers."""
    return keys >> 32, keys & 0xFFFFFFFF


def last_of_each(keys: Array) -> Array:
    """The index of each distinct key's last occurrence, by rising key."""
    return len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]


class EntityJudge:
    """Judges pairs by entity gold. `records` holds the int32 number of each gold record."""

    def __init__(self, gold: Gold, records: Array, settings: Settings) -> None:
        # Both tables end with an entry for every record that is not gold.
        self._entity = np.full(records.max(initial=0) + 2, -1, np.int32)
        self._entity[records] = gold.entity
        self._weight = np.append(gold.weights(settings.sampling), 0)
        self._complete = settings.complete_gold

    def __call__(self, left: Array, right: Array) -> Array:
        one, other = self._entity.take(left, mode="clip"), self._entity.take(right, mode="clip")
        judged = np.flatnonzero((np.maximum if self._complete else np.minimum)(one, other) >= 0)
        one, other = one[judged], other[judged]
        signed_weights = np.zeros(len(left))
        signed_weights[judged] = (self._weight[one] + self._weight[other]) * np.where(one == other, 0.5, -0.5)
        return signed_weights


class PairJudge:
    """Judges pairs by pair gold. `left` and `right` hold the int32 numbers of each labelled pair's ends."""

    def __init__(self, gold: PairGold, left: Array, right: Array) -> None:
        self.listed = np.stack([left, right])  # in the gold's own order
        keys = pair_keys(left, right)
        distinct = last_of_each(keys)
        self.left, self.right, self.match = left[distinct], right[distinct], gold.match[distinct]
        self._keys = np.append(keys[distinct], np.iinfo(np.int64).max)
        self._signed_weights = np.append(np.where(self.match, 1.0, -1.0), 0)
        self._unlisted = -1.0 if gold.exhaustive else 0.0

    def __call__(self, left: Array, right: Array) -> Array:
        keys = pair_keys(left, right)
        at = np.searchsorted(self._keys, keys)
        return np.where(self._keys[at] == keys, self._signed_weights[at], self._unlisted)
