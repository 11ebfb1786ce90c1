"""Could a large cluster that the gold hardly touches be one true entity that the sample missed?

Two things tell. A black hole holds many entities, so gold would probably have touched it. And a true giant is
believable only if the sampled entities' sizes have a long tail.
"""

from dataclasses import dataclass

import numpy as np

from er_monitor.model import Array

DRAWS = 1000
SHARES = np.linspace(0, 1, 41)

# Where there is a giant, it usually fills most of its cluster, and often all of it.
SHARE_PRIOR = SHARES**4 / (SHARES**4).sum() + (SHARES == 1)

# No sample can rule a giant out.
LEAST_BELIEF = 0.002

# How closely, in cells, the entities of large clusters are expected to resemble those of smaller ones.
LIKENESS = 3.0

# A giant draws small strays into its cluster, which gold touches as if they were this share of it.
STRAYS = 0.1

# Intervals give the touches this much of their weight, in case large clusters are unlike small ones.
DOUBTING = 0.5


@dataclass(frozen=True)
class Giants:
    large: float  # the entity size at which the tail begins
    tail_entities: float  # how many entities of the population are that large
    tail_index: float  # how fast their number falls with size (Hill's estimate)
    rate_slope: float  # the log of an entity's rate of being drawn, as a line in the log of its size
    rate_intercept: float

    @classmethod
    def fit(cls, entity_sizes: Array, rates: Array) -> "Giants":
        sizes, rates = entity_sizes[entity_sizes > 0], rates[entity_sizes > 0]
        x, y = np.log(sizes), np.log(rates)
        slope = float(np.cov(x, y, bias=True)[0, 1] / x.var()) if x.var() > 1e-9 else 0.0
        large = float(np.quantile(sizes, 1 - min(1, 1.5 / np.sqrt(len(sizes)))))
        tail = sizes >= large
        stands_for = 1 / -np.expm1(-rates[tail])
        excess = np.average(np.log(sizes[tail] / max(large - 0.5, 0.5)), weights=stands_for)
        return cls(large, float(stands_for.sum()), float(1 / excess), slope, float(y.mean() - slope * x.mean()))

    def rate(self, size: Array | float) -> Array:
        return np.exp(self.rate_intercept + self.rate_slope * np.log(np.maximum(size, 1)))

    def shares(
        self,
        records: float,
        clusters: float,
        touches: float,
        explained: float,
        usual_cell: float,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Draw the share of a class's unlabelled records that belongs to giants: for values, and for intervals.

        Sampled cells have touched the class `touches` times, and stand for `explained` of its `records`.
        """
        size = records / clusters
        giant = np.maximum(SHARES * size, size / 2 if clusters > 1.5 else 1)
        count = SHARES * records / giant
        expected = self.tail_entities * np.minimum(1, self.large / giant) ** self.tail_index
        belief = np.clip(expected / np.maximum(count, 1), LEAST_BELIEF, 1) * (giant > self.large)
        prior = np.append(1, (belief * SHARE_PRIOR)[1:])
        # Were the rest ordinary entities, the touches would follow a negative binomial law.
        rate = float(self.rate(usual_cell))
        cell = (explained * min(rate, 1) + LIKENESS * usual_cell) / (touches + LIKENESS)
        mean = np.maximum(1 - SHARES, STRAYS) * records / cell * float(self.rate(cell))
        shape = LIKENESS + touches
        log_likelihood = touches * np.log(mean) - (touches + shape) * np.log(mean + shape) - count * self.rate(giant)
        log_likelihood = np.maximum(log_likelihood - log_likelihood.max(), -700)
        posteriors = (np.cumsum(prior * np.exp(log_likelihood * trust)) for trust in (1, DOUBTING))
        uniform = rng.random(DRAWS)
        plain, doubting = (SHARES[np.searchsorted(posterior, uniform * posterior[-1])] for posterior in posteriors)
        return plain, doubting
