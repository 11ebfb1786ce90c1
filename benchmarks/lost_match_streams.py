"""The real logs with rules and fields' agreement added, in three orders, and broken in four ways."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, logit

from benchmarks.real import DATA, events_of, take
from er_monitor.core.id_table import IdTable
from er_monitor.model import Events

# Each log's strictest threshold in the data's README.
THRESHOLDS = {
    "historical_50k": 0.9,
    "historical_50k_no_tf": 0.999,
    "febrl3": 0.5,
    "dblp_acm": 0.99,
    "patstat": 0.8,
    "febrl4": 0.78,
    "abt_buy": 0.7,
    "affiliations": 0.85,
    "aminer_authors": 0.98,
}
ORDERS = ("as logged", "new arrival", "daily lumps")
BREAKS = ("no match", "half unmatched", "rule dead", "field spoilt")
DAYS = 30
FALLBACK = "other"  # the rule of the pairs on which no field agrees


@dataclass(frozen=True)
class Stream:
    """A log in some order. Each field has a blocking rule, and a pair's rule is the first whose field agrees."""

    events: Events
    threshold: float
    levels: pd.DataFrame  # int8 by event and field: 1 agrees, 0 differs, -1 is empty
    arrival: np.ndarray  # by event: the place of its later record in the order of arrival, from 0 to 1

    def made(self, levels: pd.DataFrame, blocked: pd.DataFrame, score: np.ndarray) -> tuple[Events, np.ndarray]:
        """Return the events that are still compared if only the `blocked` rules find each pair, and their arrivals."""
        found = blocked.any(axis=1).to_numpy()
        rule = np.where(found, blocked.idxmax(axis=1), FALLBACK)
        struct = pa.StructArray.from_arrays([pa.array(levels[name]) for name in levels], list(levels))
        kept = np.flatnonzero(found | ~(self.levels > 0).any(axis=1).to_numpy())
        events = replace(self.events, score=score, rule=pa.array(rule, pa.string()), levels=struct)
        return take(events, kept), self.arrival[kept]

    def unbroken(self) -> Events:
        return self.made(self.levels, self.levels > 0, self.events.score)[0]

    def broken(self, how: str, rng: np.random.Generator) -> tuple[Events, int, tuple[str, str | None]]:
        """Break it at a random point. Return the events, how many come before the break, and the planted cause."""
        start = (
            np.floor(rng.uniform(0.35, 0.65) * DAYS) / DAYS if self.events.time is not None else rng.uniform(0.35, 0.65)
        )
        late, score = self.arrival >= start, self.events.score
        levels, blocked, cause = self.levels.copy(), self.levels > 0, ("scores", None)
        if how in ("no match", "half unmatched"):
            ends = IdTable().add(self.events.left, self.events.right)
            is_hit = rng.random(ends.max() + 1) < (1 if how == "no match" else 0.5)
            is_hit[ends[:, ~late]] = False
            hit = late if how == "no match" else is_hit[ends].any(axis=0)
            score = np.where(hit, score * self.threshold * 0.9, score)
        else:
            name = self._field_that_matters(rng, ~late)
            cause = ("rule" if how == "rule dead" else "field", name)
            if how == "field spoilt":
                score = np.where(late & blocked[name], expit(logit(score) - self._weight(name)), score)
                levels.loc[late & blocked[name], name] = 0
            blocked.loc[late, name] = False
        events, arrival = self.made(levels, blocked, score)
        return events, int(np.argmax(arrival >= start)) if (arrival >= start).any() else len(arrival), cause

    def _field_that_matters(self, rng: np.random.Generator, early: np.ndarray) -> str:
        """Draw a field whose rule has found a tenth of the links."""
        links = self.levels[early & (self.events.score >= self.threshold)] > 0
        shares = links[links.any(axis=1)].idxmax(axis=1).value_counts() / len(links)
        return str(rng.choice(sorted(shares.index[shares >= min(0.1, shares.max())])))

    def _weight(self, name: str) -> float:
        """Return the Fellegi-Sunter weight that a pair loses if this field no longer agrees."""
        agrees, linked = (self.levels[name] > 0).to_numpy(), self.events.score >= self.threshold
        m, u = (np.clip(agrees[side].mean(), 0.01, 0.99) for side in (linked, ~linked))
        return max(0.0, logit(m) - logit(u))


@cache
def _levels(log: str) -> pd.DataFrame:
    """Two values agree if they share half of their words. Two logs have no records, so their fields are simulated."""
    events, path = events_of(log), DATA / "records" / f"{log.removesuffix('_no_tf')}.csv.gz"
    if not path.exists():
        chance = np.where(events.score >= THRESHOLDS[log], 0.6, 0.2)
        agrees = np.random.default_rng(0).random((4, len(events))) < chance
        return pd.DataFrame(dict(zip("abcd", agrees.astype(np.int8), strict=True)))
    records = pd.read_csv(path, dtype=str, index_col="record").fillna("").drop(columns="source", errors="ignore")
    ends = [records.index.get_indexer(end.to_pylist()) for end in (events.left, events.right)]
    levels = {}
    for name, values in records.items():
        words = np.array([frozenset(value.lower().split()) for value in values], object)
        pairs = zip(words[ends[0]], words[ends[1]], strict=True)
        levels[name] = np.array([2 * len(a & b) >= len(a | b) if a and b else -1 for a, b in pairs], np.int8)
    return pd.DataFrame(levels)


def stream(log: str, order: str, rng: np.random.Generator) -> Stream:
    """In daily lumps, the records arrive at random over 30 days, and each day's rows are shuffled and dated."""
    events, ids = events_of(log), IdTable()
    ends = ids.add(events.left, events.right)
    if order == "as logged":
        rows, later = np.arange(len(events)), np.maximum.accumulate(ends.max(axis=0)) / ids.count
    else:
        ends = rng.permutation(ids.count)[ends]
        later = ends.max(axis=0) / ids.count
        rows = np.lexsort((ends.min(axis=0), later))
    if order == "daily lumps":
        day = np.floor(later * DAYS)
        rows = np.lexsort((rng.random(len(day)), day))
        events = replace(events, time=1_767_225_600 + 86_400 * day)
    return Stream(take(events, rows), THRESHOLDS[log], _levels(log).iloc[rows].reset_index(drop=True), later[rows])
