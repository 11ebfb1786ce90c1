"""The memory layout of the engine's state: numpy tables, indexed by record, cluster, pair or entity number.

n(c,e) is the number of labelled records of gold entity e in cluster c. A *tracked* cluster is one that a black-hole
rule could apply to. The *norms* describe the run's usual cluster sizes.
"""

from typing import NamedTuple

import numpy as np

from er_monitor.model import Array

NONE = -1
NEVER = 2**31  # a size or a count that no cluster reaches

# In a pair's `next_of_left` or `next_of_right`: the pair is not in that record's list.
UNLISTED = -2

# A record's status. UNSEEN: named only by a side input. LABEL: not a record, but an assignment's cluster label.
UNSEEN, LIVE, DELETED, LABEL = range(4)

# The bits of an event's outcome. A record is new if it was unseen or deleted. A merge joins two clusters of records.
# NO_NEW_SCORE marks a decision that retracts a link, as a repair does, or that gives a pair the score it already has.
NEW_LEFT, NEW_RIGHT, MERGED, NEW_PAIR, NO_NEW_SCORE = 1, 2, 4, 8, 16


def row_dtype(*, align: bool = True, **columns: str) -> np.dtype:
    """Make a row dtype. With `np.record`, `row.column` also works when kernels run uncompiled."""
    return np.dtype((np.record, np.dtype(list(columns.items()), align=align)))


RECORD_ROW = row_dtype(
    cluster="i4",
    next="i4",  # with `previous`, a circular list of the cluster's members
    previous="i4",
    first_pair="i4",  # the head of the linked list of its pairs
    links="i4",  # how many of its pairs are links
    entity="i4",  # NONE unless it is in the gold
    assignment="i4",  # the pair that ties it to a cluster label, or NONE
    has_removed="u1",  # whether its list may hold removed pairs
    status="u1",
)

CLUSTER_ROW = row_dtype(
    align=False,  # padding would add 3 bytes to 37
    records="i4",  # its size: labels, and unseen or deleted records, are not counted
    member="i4",  # any member; in an unused cluster, the next unused one
    links="i4",  # accepted decisions that stand inside it; ties to labels do not count
    slot="i4",  # its row among the tracked clusters, or 0
    touched="u1",  # whether it is queued for rule evaluation after this event
    labelled="i4",
    entities="i4",  # EC
    top="i4",  # the largest n(c,e); or ~e while all its labelled records are of the entity e, which takes no cell
    squares="i8",  # the sum of n(c,e)^2
)

PAIR_ROW = row_dtype(
    left="i4",
    right="i4",
    next_of_left="i4",
    next_of_right="i4",
    score="f8",  # the latest
    since="i8",  # > 0: linked at this position; < 0: last rejected at minus this position; 0: removed
)

ENTITY_ROW = row_dtype(
    remaining="i4",  # its gold records that are not deleted
    labelled="i4",  # those of them that count, which depends on the `unseen` setting
    clusters="i4",  # ED
    squares="i8",  # the sum of n(c,e)^2
)

CELL_ROW = row_dtype(key="u8", count="i4")

# The evidence on a cluster that a rule could apply to. Sums run over its live members, and are integers,
# so that they do not depend on the order in which the members came.
TRACKED_ROW = row_dtype(
    cluster="i4",
    records="i4",  # this and the next three are copied from the cluster's row at each review
    links="i4",
    labelled="i4",
    entities="i4",
    rejected="i4",  # rejected pairs inside it
    assigned="i4",  # members that a label holds
    hub="i4",  # the member with the most links, and of those the smallest id; NONE until it is sought again
    groups="i8",  # the sum of ONE_GROUP / (1 + comparisons inside the cluster)
    link_groups="i8",  # the sum of ONE_GROUP / (1 + links), by which suspects are ranked
    link_squares="i8",  # the sum of links^2
    repeats="i4",  # records beyond the first of each duplicate-free source
    excess="i4",  # values beyond the declared limits
    joined_apart="i4",  # pairs inside it that must be kept apart
    answer_set="i4",  # the result of `answer_set_in`
    matched_rules="u2",  # a bit for each rule that applies
    margin_rules="u2",  # the same with the looser limits that keep an open alert open
    # Set by the Python detector:
    alert_rules="u2",  # the rules that its alert cites, or 0 if it has no alert
    pause_at_records="u4",  # the kernel pauses when the cluster has this many records,
    pause_at_entities="u4",  # or this EC,
    pause_at_breaches="u4",  # or this many repeats, excess values and joined pairs
    known_peak="i4",  # the largest size that its alert has on record
)

ONE_GROUP = 2**31

NORMS_ROW = row_dtype(
    usual="i8",  # the 90th percentile of the sizes of clusters with two or more records
    limit="i8",  # the size from which a cluster is outsized
    dense_usual="i8",  # that percentile among densely linked clusters
    dense_limit="i8",  # the size from which a cluster is too large beside those
    mostly_trees="i8",  # whether most clusters of three or more have no more links than it takes to join them
    long_tail="i8",  # whether outsized clusters are common
    densest="i8",  # if they are, the size of the largest densely linked cluster that is not far above the usual
    tail_end="i8",  # the size at which the run's heavy tail ends, or 0 if it has none
    margin_tail_end="i8",  # the same with the margin of an open alert
)

# The rules' parameters, from the settings.
RULES_ROW = row_dtype(
    enabled="i8",  # the bits of the rules that are switched on
    max_ec="i8",
    max_size="i8",
    complete_gold="i8",
    times_usual="f8",
    times_dense="f8",
    full_size_classes="i8",  # a bit for each power of two of cluster size that has no room for another alert
)

TOTALS_ROW = row_dtype(
    position="i8",
    rows="i8",  # rows of the record table in use
    pairs="i8",
    gone_pairs="i8",
    deleted="i8",
    links="i8",
    records="i8",
    clusters="i8",
    largest="i8",
    unused_cluster="i8",
    matched="i8",  # clusters of two or more records
    dense="i8",  # those of them that are densely linked
    tree_majority="i8",  # among clusters of three or more, trees minus clusters that have a cycle
    norms_stale="i8",  # whether the norms must be worked out again
    tracked="i8",
    touched="i8",
    # What the latest event did, for the Python detector:
    paused="i8",  # whether the kernel paused because an alert may have to change
    due="i8",  # how many clusters to check, listed in `touched`
    pieces="i8",  # how many of those come first because the event itself changed them
    split_from="i8",  # a cluster with an alert that it split, or NONE
    size_before_split="i8",  # the size that that cluster had before the event
    merged_from="i8",  # a cluster with an alert that it merged into another, or NONE
    merged_into="i8",
    gold_records="i8",
    gold_entities="i8",
    gold_unseen="i8",
    labelled="i8",
    clustered_pairs="i8",  # pairs of labelled records in one cluster
    true_pairs="i8",  # pairs of labelled records in one entity
    most_labelled="i8",  # the most that any cluster or entity has ever held: it bounds the histograms
    count_unseen="i8",  # whether unseen gold records count as singletons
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


class SizeCounts(NamedTuple):
    """Cluster counts by size, and the norms computed from them."""

    sizes: Array  # int32: clusters at [records]
    dense_sizes: Array  # int32: densely linked clusters at [records], up to LARGEST_COUNTED
    octaves: Array  # int32: clusters of 2^k to 2^(k+1) - 1 records at [k], for k > 0
    norms: Array  # one NORMS_ROW


class Limits(NamedTuple):
    """The field values and sources on which the user declared limits. With no limit, every array is empty.

    The per-record and per-cluster arrays are flat: a row's entry for a column is at [row * len(most) + column].
    """

    most: Array  # int32 per column: the distinct values allowed, or 0 for the column of sources
    values: Array  # int32 per record: the number of its value, or 0
    table_values: Array  # int32 per record: the value from a table of records, which outlasts a delete
    counts: Array  # int32 per cluster: distinct values, or for sources the records that repeat one
    holders: Array  # CELL_ROW, hashed: (cluster, value) -> the members that hold it
    # The pairs that must be kept apart are numbered from 1.
    apart_start: Array  # int32: where each record's pairs begin in `apart_pairs`. Records past its end have none
    apart_pairs: Array  # int32
    apart_cells: Array  # CELL_ROW, hashed: (cluster, pair) -> its ends in the cluster; (cluster, 0) -> pairs with both


class State(NamedTuple):
    """Everything that the kernels read and write. Tables that start empty are replaced as they grow."""

    totals: Array  # one TOTALS_ROW
    rules: Array  # one RULES_ROW
    tracked: Array  # TRACKED_ROW, packed from row 1 on
    pair_slots: Array  # uint64: the hash table of pairs
    name_offsets: Array  # the ids, which break ties: see `id_interning.Names`
    name_text: Array
    census: SizeCounts
    limits: Limits
    overlap: Overlap
    records: Array = np.zeros(0, RECORD_ROW)
    clusters: Array = np.zeros(0, CLUSTER_ROW)  # as many as records, since each record may stand alone
    pairs: Array = np.zeros(0, PAIR_ROW)
    pair_times: Array = np.zeros(0)  # when each pair was linked, or 0; empty until an event has a time
    pair_matched: Array = np.zeros(0, bool)  # whether `match` decided each pair; empty until an event has one
    queue: Array = np.zeros(0, np.int32)  # scratch space for searches, one per record
    touched: Array = np.zeros(0, np.int32)  # two per record: the clusters queued for rule evaluation
    rejections: Array = np.zeros(0, np.int32)  # per record of a tracked cluster: its rejected pairs inside it
    # Sets of records. First those that answers show to be several entities, each ended by NONE. Then those that they
    # show to be one, each ended by minus the cluster size at which that lapses.
    findings: Array = np.zeros(0, np.int32)
