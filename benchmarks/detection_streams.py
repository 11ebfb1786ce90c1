"""Streams of other kinds than the real logs: best matches only, cluster tables, and simulations."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.real import take
from er_monitor.core.engine import Engine
from er_monitor.core.id_table import IdTable
from er_monitor.core.view import View
from er_monitor.model import ASSIGNMENT, DECISION, LABEL_PREFIX, NO_MATCH_GIVEN, Batch, Events, Gold
from er_monitor.options import Settings


def cluster_table(events: Events, threshold: float) -> Events:
    """The clusters that a log ends with, as one assignment for each record, in the order of arrival."""
    (monitor := Engine(Settings(threshold))).apply(Batch(events))
    records = (view := View(monitor)).live_records()
    labels = pc.binary_join_element_wise(LABEL_PREFIX, pa.array(view.cluster_of(records)).cast(pa.string()), "")
    kind, match = np.full(len(records), ASSIGNMENT, np.uint8), np.full(len(records), NO_MATCH_GIVEN, np.int8)
    return Events(kind, view.names(records).cast(pa.string()), labels, np.full(len(records), np.nan), match)


def best_candidates(events: Events, count: int) -> Events:
    """Each record keeps only its best few decisions on those that came before it."""
    later = IdTable().add(events.left, events.right).max(axis=0)
    order = np.lexsort((-events.score, later))
    rank = np.arange(len(order)) - np.searchsorted(later[order], later[order])
    return take(events, np.sort(order[rank < count]))


def simulated(seed: int, exponent: float, compared: int, entities: int = 20_000) -> tuple[Events, Gold]:
    """True sizes follow Zipf's law up to 500. A record meets at most `compared` earlier ones of its entity.

    Five groups of 30 entities share a placeholder, and a third of their records also match a stranger there.
    """
    rng = np.random.default_rng(seed)
    sizes = np.minimum(rng.zipf(exponent, entities), 500)
    entity = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    group = dict(
        zip(
            rng.choice(np.flatnonzero(sizes > 1), 150, replace=False).tolist(),
            [0, 1, 2, 3, 4] * 30,
            strict=True,
        )
    )
    earlier, in_group, rows = {}, {}, []
    for record, own in enumerate(entity.tolist()):
        mates = earlier.setdefault(own, [])
        found = [(record, mate, rng.beta(8, 1)) for mate in rng.permutation(mates)[:compared].tolist()]
        mates.append(record)
        if own in group:
            others = in_group.setdefault(group[own], [])
            if others and rng.random() < (1 / 3 if compared > 1 else 0.7):
                found.append((record, others[rng.integers(len(others))], rng.uniform(0.5, 1)))
            others.append(record)
        rows += found if compared > 1 else sorted(found, key=lambda row: row[2])[-1:]
    left, right, scores = map(np.array, zip(*rows, strict=True))
    names = pa.array(np.arange(len(entity))).cast(pa.string())
    kind, match = np.full(len(rows), DECISION, np.uint8), np.full(len(rows), NO_MATCH_GIVEN, np.int8)
    return Events(kind, names.take(left), names.take(right), scores, match), Gold(
        names, entity.astype(np.int32), names[: len(sizes)]
    )
