"""Estimate the accuracy of all clusters from complete gold on a sample of entities.

The labelled records are known exactly, and so is the number of unlabelled ones in every cluster.
Only what those unlabelled "remainders" hold is estimated, from sampled entities that sit in remainders of
the same size class. Intervals come from a Bayesian bootstrap over entities. docs/measures.md has the method.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc

from er_monitor.analysis.arrays import known
from er_monitor.analysis.estimates.giants import DRAWS, Giants
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.labelled import Labelled
from er_monitor.core.snapshot import MEASURES, Histogram
from er_monitor.model import Array

GROUPS = 256  # entities are resampled in at most this many groups
CLASS_STARTS = np.append(1, 3 ** np.arange(20) + 1)  # 1, 2-3, 4-9, 10-27, ...

# The weight, in entities, of an imagined best and an imagined worst case in each class.
# They keep an interval open when the sample happened to hold no error.
IMAGINED = 1.0

# The weight, in entities, of the guess that a class is like the one below it. It decides where no gold falls.
BORROWED = 0.1
WELL_TOUCHED = 5
LEAST_RECALL = 0.3

# Each end of an interval leaves out less than 2.5%, as the model is only a model.
TAIL = 0.01

# What is summed over records: n is a record's own entity's share of its cluster, N all of that entity.
TRUE_PARTNERS, MISSED_PARTNERS, PRECISION, RECALL, RECORDS, ROOM, ROOM_SHARE, CELLS = range(8)


@dataclass(frozen=True)
class Estimate:
    """The six measures: a value for each, and draws from its posterior. NaN is undefined."""

    values: Array
    draws: Array  # three sets: with the imagined worst cases, with none, and with the best

    def intervals(self) -> dict[str, Interval]:
        """Each measure with its interval."""
        low, high = np.quantile(self.draws[0], TAIL, axis=0), np.quantile(self.draws[2], 1 - TAIL, axis=0)
        if (low < high).any():  # the truth may lie right at an end, so round outwards, to the digits that are shown
            low, high = np.floor(low * 1000) / 1000, np.ceil(high * 1000) / 1000
        bounds = np.column_stack([self.values, np.minimum(low, self.values), np.maximum(high, self.values)])
        return {measure: Interval(*map(known, row)) for measure, row in zip(MEASURES, bounds.tolist(), strict=True)}


def _size_class(sizes: Array) -> Array:
    return np.searchsorted(CLASS_STARTS, sizes, side="right") - 1


def _sums(n: Array, entity_size: Array, cluster_size: Array, room: Array) -> Array:
    """The summed quantities for cells of n records, in a remainder of `room` records."""
    columns = (
        n - 1,
        entity_size - n,
        n / cluster_size,
        n / entity_size,
        1,
        room - 1,
        room / cluster_size,
        1 / n,
    )
    return np.stack(np.broadcast_arrays(*columns), axis=-1) * np.asarray(n)[..., None]


@lru_cache(4)
def _exponentials(groups: int) -> Array:
    return np.random.default_rng(0).exponential(size=(DRAWS, groups))


def _bootstrap(odds: Array) -> Array:
    """Weights of mean 1. The number of unsampled entities like a sampled one is geometric, and may be none."""
    return np.floor(_exponentials(len(odds)) / np.log1p(1 / odds)) / odds + 1e-9


def _draw_rates(weights: Array, seen: Array, records: int) -> Array:
    """How often each entity is expected to be drawn, scaled so that the sample stands for all records."""
    low, high = -40.0, 10.0
    weights = weights / weights.max()
    distinct, index = np.unique(weights, return_inverse=True)
    seen = np.bincount(index, seen)
    for _ in range(40):
        middle = (low + high) / 2
        too_many = (seen / -np.expm1(-np.exp(middle) / distinct)).sum() > records
        low, high = (middle, high) if too_many else (low, middle)
    return np.exp(low) / weights


def _measures(totals: Array, clustered_pairs: float) -> Array:
    true, missed, precision, recall, records = np.moveaxis(totals[..., :ROOM], -1, 0)
    measures = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for p, r in (
            (true / (clustered_pairs or np.nan), true / (true + missed)),
            (precision / records, recall / records),
        ):
            measures += [p, r, np.where(p + r == 0, 0, 2 * p * r / (p + r))]
    return np.clip(np.stack(measures, axis=-1), 0, 1)


class _Sample:
    def __init__(self, labelled: Labelled, sizes: Histogram, sampling: str) -> None:
        cells, gold = labelled.cells, labelled.gold
        n, seen, size = cells.shared.astype(float), cells.size > 0, np.maximum(cells.size, 1).astype(float)
        entity_size = np.bincount(cells.entity, n, len(gold.names))
        _, first, touched = np.unique(cells.cluster, return_index=True, return_inverse=True)
        unlabelled = size[first] - np.bincount(touched, n)
        room = unlabelled[touched] + n
        sums = _sums(n, entity_size[cells.entity], size, room)
        self.known = sums.sum(axis=0)

        # The remainders: every cluster whole, less the touched ones, plus what is left of those.
        whole, counts = (np.array(list(column), float) for column in (sizes.keys(), sizes.values()))
        first, unlabelled = first[seen[first]], unlabelled[seen[first]]
        self.clustered_pairs = float((counts * whole * (whole - 1)).sum())
        left = np.concatenate([whole, size[first], unlabelled])
        of = np.concatenate([whole, size[first], size[first]])
        times = np.concatenate([counts, -np.ones(len(first)), np.ones(len(first))])
        some = left > 0
        self.remainders = np.zeros((len(CLASS_STARTS), 8))
        pure = _sums(left[some], left[some], of[some], left[some])
        np.add.at(self.remainders, _size_class(left[some]), pure * times[some, None])
        records = int((counts * whole).sum())
        self.exact = n[seen].sum() == records
        if self.exact or not seen.any():
            return

        weights = gold.weights(sampling)
        rates = _draw_rates(weights, np.bincount(cells.entity, n * seen, len(weights)), records)
        odds = 1 / np.expm1(np.minimum(rates, 50))  # how many unsampled entities each stands for
        self.largest = entity_size.max()
        self.giants = Giants.fit(entity_size, rates)
        self.usual_odds = max(float(np.median(odds)), 1e-6)
        groups = min(GROUPS, len(weights))
        group = pc.rank(gold.names).to_numpy().astype(np.int64) % groups  # whatever the order of the file
        # The last class holds the gold records that the log never mentions.
        by_group = np.zeros((groups, len(CLASS_STARTS) + 1, 8))
        classes = np.where(seen, _size_class(room), len(CLASS_STARTS))
        np.add.at(by_group, (group[cells.entity], classes), sums * odds[cells.entity, None])
        self.by_group = by_group
        # An entity that was bound to be drawn says little of those that were not.
        self.touches = np.bincount(classes, np.exp(-rates[cells.entity]) > 0.1, len(CLASS_STARTS))
        self.weights = _bootstrap(np.bincount(group, odds, groups) / np.bincount(group, minlength=groups))

    def odds(self, cell: Array) -> float:
        """How many unsampled entities one with this cell would stand for: at the least, itself."""
        rate = self.giants.rate(cell[RECORDS] + cell[MISSED_PARTNERS] / cell[RECORDS])
        return max(1.0, float(1 / np.expm1(np.minimum(rate, 50))))

    def resampled(self, size_class: int) -> Array:
        return self.weights @ self.by_group[:, size_class]


def _fill(remainder: Array, sums: Array) -> Array:
    """What a class's remainders hold, if they are like the sampled cells with these sums."""
    per_record = sums / np.maximum(sums[..., RECORDS, None], 1e-300) * remainder[RECORDS]
    for quantity, most in ((TRUE_PARTNERS, ROOM), (PRECISION, ROOM_SHARE)):
        per_record[..., quantity] = remainder[most] * sums[..., quantity] / np.maximum(sums[..., most], 1e-300)
    return per_record


def _borrowed(remainder: Array, below: Array) -> Array:
    """Sums for one record of a class, were its entities like those of smaller clusters, with more room."""
    sums = below / below[..., RECORDS, None]
    room, room_share = remainder[[ROOM, ROOM_SHARE]] / remainder[RECORDS]
    sums[..., ROOM], sums[..., ROOM_SHARE] = room, room_share
    sums[..., TRUE_PARTNERS] = np.minimum(sums[..., TRUE_PARTNERS], room)
    sums[..., PRECISION] = (sums[..., TRUE_PARTNERS] + 1) * room_share / (room + 1)
    return sums


def _imagined(sample: _Sample, remainder: Array, seen: Array, rng: np.random.Generator) -> Array:
    """Draws of what the sample might have missed: a stray piece of an entity, nothing, or a flawless entity."""
    room = np.array(remainder[ROOM] / remainder[RECORDS] + 1)
    cell = np.clip(seen[TRUE_PARTNERS] / seen[RECORDS] + 1, 1, room)
    size = room * remainder[RECORDS] / remainder[ROOM_SHARE]
    piece, whole = np.clip(room / 2, 1, cell), np.minimum(room, max(2 * cell, sample.largest))
    worst, best = _sums(piece, piece + sample.giants.large, size, room), _sums(whole, whole, size, room)
    cases = np.stack([worst * sample.odds(worst), np.zeros(8), best * sample.odds(best)])
    return cases[:, None] * rng.gamma(IMAGINED, 1, (DRAWS, 1))


def _with_giants(filled: Array, remainder: Array, share: Array, recall: Array | float) -> Array:
    """Hand a share of the records to giants, of which this part was found."""
    pairs_share = share ** (1 + 1 / remainder[CELLS])
    shares = np.stack([pairs_share, share, pairs_share, share, share], axis=-1)
    giants = shares * remainder[:ROOM]
    giants[..., MISSED_PARTNERS] = giants[..., TRUE_PARTNERS] * (1 / recall - 1)
    giants[..., RECALL] *= recall
    return giants + filled[..., :ROOM] * (1 - shares)


def estimate(labelled: Labelled, sizes: Histogram, sampling: str) -> Estimate:
    sample = _Sample(labelled, sizes, sampling)
    if sample.exact or not (labelled.size > 0).any():
        values = _measures(sample.known, sample.clustered_pairs) if sample.exact else np.full(6, np.nan)
        return Estimate(values, np.tile(values, (3, DRAWS, 1)))
    by_class = sample.by_group.sum(axis=0)
    total = (sample.known + by_class[-1])[:ROOM]
    draws = (sample.known + sample.resampled(-1))[:, :ROOM]
    below = below_draws = by_class[:-1].sum(axis=0)
    recall = float(np.clip(below[RECALL] / below[RECORDS], LEAST_RECALL, 1))
    for size_class in np.flatnonzero(sample.remainders[:, RECORDS] > 0.5).tolist():
        rng = np.random.default_rng(size_class)  # so that the draws of two runs pair up
        remainder, own, touches = (
            sample.remainders[size_class],
            by_class[size_class],
            sample.touches[size_class],
        )
        usual_cell = below[RECORDS] / below[CELLS]
        share, share_draws = sample.giants.shares(
            remainder[RECORDS], remainder[CELLS], touches, own[RECORDS], usual_cell, rng
        )
        own_draws = sample.resampled(size_class)
        borrowed = BORROWED * usual_cell * sample.usual_odds * max(np.exp(-2 * touches), 1e-9)
        sums = own + borrowed * _borrowed(remainder, below)
        sums_draws = own_draws + borrowed * _borrowed(remainder, below_draws)
        total = total + _with_giants(_fill(remainder, sums), remainder, share, recall).mean(axis=0)
        filled = _fill(remainder, sums_draws + _imagined(sample, remainder, sums, rng))
        recalls = rng.beta(2 * recall, 2.1 - 2 * recall, DRAWS).clip(LEAST_RECALL)
        shares = np.stack([share_draws, share_draws, share_draws > 0])  # at best, a giant fills its cluster
        draws = draws + _with_giants(filled, remainder, shares, recalls)
        if touches >= WELL_TOUCHED:
            below, below_draws = sums, sums_draws
        else:
            below, below_draws = below + own, below_draws + own_draws
    return Estimate(_measures(total, sample.clustered_pairs), _measures(draws, sample.clustered_pairs))
