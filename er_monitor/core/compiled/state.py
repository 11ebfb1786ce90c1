"""The layout of the engine's state. Records, clusters, pairs and entities are indices into these tables."""

from typing import NamedTuple

import numpy as np

from er_monitor.model import Array

NONE = -1

# What a row of the record table stands for.
UNSEEN, LIVE, DELETED, LABEL = range(4)


def _row(*, align: bool = True, **columns: str) -> np.dtype:
    """`np.record` lets kernels write `row.column` when they run uncompiled, too."""
    return np.dtype((np.record, np.dtype(list(columns.items()), align=align)))


RECORD_ROW = _row(
    cluster="i4",
    next="i4",  # the members of a cluster form a ring
    previous="i4",
    first_pair="i4",  # the head of the list of its pairs
    links="i4",  # how many of them stand
    entity="i4",  # NONE unless it is in the gold
    assignment="i4",  # the pair that ties it to a cluster label, or NONE
    source="u2",  # one bit, if it comes from a source declared free of duplicates
    status="u1",
)

CLUSTER_ROW = _row(
    align=False,  # padding would add 5 bytes to 35
    records="i4",  # live ones: labels, and unseen or deleted records, weigh nothing
    member="i4",  # any row of its ring; in an unused cluster, the next unused one
    looked="i4",  # its size when the detector last looked at it
    sources="u2",  # the union of its members' source bits; after a split, perhaps more
    watched="u1",  # whether the detector wants to follow it
    labelled="i4",
    entities="i4",  # EC
    top="i4",  # the largest n(c,e)
    squares="i8",  # the sum of n(c,e)^2
)

PAIR_ROW = _row(
    left="i4",
    right="i4",
    next_of_left="i4",
    next_of_right="i4",
    score="f8",  # the latest
    since="i8",  # > 0: linked at this position; < 0: last rejected at minus this position; 0: gone
)

ENTITY_ROW = _row(
    remaining="i4",  # its gold records that are not deleted
    labelled="i4",  # those of them that count, which depends on the `unseen` setting
    clusters="i4",  # ED
    squares="i8",  # the sum of n(c,e)^2
)

CELL_ROW = _row(key="u8", count="i4")

# `cluster` has taken in `other`, which is no more; or `other` has split off from `cluster`.
NOTICE_ROW = _row(cluster="i4", other="i4", split="u1")

TOTALS_ROW = _row(
    position="i8",
    rows="i8",  # rows of the record table in use
    pairs="i8",
    links="i8",
    records="i8",
    clusters="i8",
    largest="i8",
    unused_cluster="i8",
    notices="i8",
    gold_records="i8",
    gold_entities="i8",
    gold_unseen="i8",
    labelled="i8",
    clustered_pairs="i8",  # pairs of labelled records in one cluster
    true_pairs="i8",  # pairs of labelled records in one entity
    most_labelled="i8",  # the most that any cluster or entity has ever held: it bounds the histograms
    # Set from outside:
    count_unseen="i8",
    look_from="i8",  # the size from which the detector wants to see clusters
    max_ec="i8",
    max_size="i8",
)

PURITY_BINS = 10


class Overlap(NamedTuple):
    """The contingency of clusters and gold entities, and the histograms that follow from it."""

    entities: Array  # ENTITY_ROW
    cells: Array  # CELL_ROW, hashed: (cluster, entity) -> n(c,e)
    levels: Array  # CELL_ROW, hashed: (cluster, n) -> the entities with n(c,e) = n, for n > 1
    composition: Array  # clusters at [EC * PURITY_BINS + purity bin]
    distribution: Array  # entities at [ED]
    cluster_squares: Array  # the sum of `squares` over clusters, at [labelled]
    entity_squares: Array  # the same over entities


class State(NamedTuple):
    totals: Array  # one TOTALS_ROW
    records: Array  # RECORD_ROW
    clusters: Array  # CLUSTER_ROW; as many as records, since each record may stand alone
    sizes: Array  # int32: clusters at [records]
    pairs: Array  # PAIR_ROW
    pair_slots: Array  # uint64
    pair_times: Array  # float64: when each pair was linked, or 0; empty until an event has a time
    queue: Array  # int32 scratch space for searches, one per record
    notices: Array  # NOTICE_ROW: what the latest event did that the detector should see
    overlap: Overlap
