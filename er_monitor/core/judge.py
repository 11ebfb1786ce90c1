"""Judge decisions by the gold.

A verdict is one signed weight: positive for a true pair, negative for a false one, zero if gold cannot say.
"""

import numpy as np

from er_monitor.model import DECISION, NO_MATCH_GIVEN, Array, Events, Gold, PairGold
from er_monitor.options import Settings


def accepted(events: Events, settings: Settings) -> Array:
    """Which events are decisions that link their pair. One with no score and no `match` does."""
    by_score = ~(events.score < settings.cutoff)
    return np.where(events.match == NO_MATCH_GIVEN, by_score, events.match == 1) & (events.kind == DECISION)


def pair_keys(left: Array, right: Array) -> Array:
    """One int64 for each unordered pair of record numbers."""
    return np.minimum(left, right).astype(np.int64) << 32 | np.maximum(left, right)


def pair_ends(keys: Array) -> tuple[Array, Array]:
    """The reverse of `pair_keys`."""
    return keys >> 32, keys & 0xFFFFFFFF


def last_of_each(keys: Array) -> Array:
    """The index of each distinct key's last occurrence, by rising key."""
    return len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]


class EntityJudge:
    """Judges by records labelled with their entities."""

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
        verdicts = np.zeros(len(left))
        verdicts[judged] = (self._weight[one] + self._weight[other]) * np.where(one == other, 0.5, -0.5)
        return verdicts


class PairJudge:
    """Judges by labelled pairs."""

    def __init__(self, gold: PairGold, left: Array, right: Array) -> None:
        self.listed = np.stack([left, right])  # in the gold's own order
        keys = pair_keys(left, right)
        distinct = last_of_each(keys)
        self.left, self.right, self.match = left[distinct], right[distinct], gold.match[distinct]
        self._keys = np.append(keys[distinct], np.iinfo(np.int64).max)
        self._verdicts = np.append(np.where(self.match, 1.0, -1.0), 0)
        self._unlisted = -1.0 if gold.exhaustive else 0.0

    def __call__(self, left: Array, right: Array) -> Array:
        keys = pair_keys(left, right)
        at = np.searchsorted(self._keys, keys)
        return np.where(self._keys[at] == keys, self._verdicts[at], self._unlisted)
