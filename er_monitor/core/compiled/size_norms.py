"""Count clusters by size as they change, and compute the run's size norms from the counts.

The norms depend only on the counts, and not on the order of the events that formed the clusters.
"""

import math

from er_monitor.core.compiled.jit import as_int64, by_reference, helper, kernel, outlined_helper
from er_monitor.core.compiled.state import SizeCounts, State
from er_monitor.model import Array

# The smallest cluster that is outsized, and the smallest that a rule on size can apply to at all.
SMALLEST_OUTSIZED = 10
SMALLEST_SUSPECT = 8

# An open alert stays open until its cluster falls below this share of the limits that opened it.
HYSTERESIS = 0.75

# This many of the largest clusters are left out of percentiles, or early black holes would set the norm themselves.
LARGEST_EXCLUDED = 4

# The norms count every larger cluster as one of this size.
LARGEST_COUNTED = 4096

# It takes this many large clusters to show that the run's sizes have a tail.
TAIL_CLUSTERS = 10

# A tail is heavy for as long as a doubling of size leaves at least one cluster in this many.
STEEPEST_TAIL = 16


@helper
def octave_of(size: int) -> int:
    """Return the k for which 2^k <= size < 2^(k+1)."""
    octave = 0
    while size >> (octave + 1):
        octave += 1
    return octave


@helper
def is_dense(records: int, links: int) -> bool:
    """Whether at least three quarters of a cluster's possible pairs are linked."""
    return records > 1 and 4 * links >= 3 * (records * (records - 1) // 2)


@helper
def tree_vote(records: int, links: int) -> int:
    """Return 1 for a tree, -1 for a cluster that has a cycle, and 0 for one of under three records."""
    return as_int64(0 if records < 3 else 1 if links < records else -1)


@outlined_helper
def resize(state: State, cluster: int, records: int, links: int) -> None:
    """Set a cluster's numbers of records and links, and update every count that depends on them."""
    totals, census, row = state.totals[0], state.census, state.clusters[cluster]
    before, links_before = as_int64(row.records), as_int64(row.links)
    row.records, row.links = records, links
    if records != before:
        census.sizes[before] -= before > 0
        census.sizes[records] += records > 0
        totals.clusters += int(records > 0) - int(before > 0)
        totals.largest = max(totals.largest, records)
        while totals.largest and not census.sizes[totals.largest]:
            totals.largest -= 1
    if max(records, before) < 2:
        return
    was_dense, now_dense = as_int64(is_dense(before, links_before)), as_int64(is_dense(records, links))
    tree_change = tree_vote(records, links) - tree_vote(before, links_before)
    if records != before or now_dense != was_dense or tree_change:
        census.dense_sizes[min(before, LARGEST_COUNTED)] -= was_dense
        census.dense_sizes[min(records, LARGEST_COUNTED)] += now_dense
        census.octaves[octave_of(before)] -= before > 1
        census.octaves[octave_of(records)] += records > 1
        totals.matched += int(records > 1) - int(before > 1)
        totals.dense += now_dense - was_dense
        totals.tree_majority += tree_change
        totals.norms_stale = 1


@outlined_helper
def _percentile(sizes: Array, clusters: int, percent: int) -> int:
    """Return a percentile of the sizes of clusters with two or more records, leaving out the few largest."""
    wanted = min((percent * clusters + 99) // 100, clusters - LARGEST_EXCLUDED)
    size, counted = 1, 0
    while counted < wanted and size < LARGEST_COUNTED:
        size += 1
        counted += sizes[size]
    return max(2, size)


@outlined_helper
def _tail_end(octaves: Array, usual: int, steepest: float) -> int:
    """Return the size at which the run's heavy tail of cluster sizes ends, or 0 if it has no such tail.

    Sizes are scanned upward, one doubling at a time. The tail ends where the count of clusters drops by more than
    `steepest` times, as it does past the largest true entities of a light-tailed run, or at two empty doublings.
    """
    large_from = octave_of(max(SMALLEST_SUSPECT, 2 * usual))
    last, large = 1, 0
    for octave in range(2, len(octaves)):
        if (octaves[octave] + 1) * steepest < octaves[octave - 1] or octave > last + 2:
            break
        if octaves[octave]:
            last = octave
            large += octaves[octave] * (octave >= large_from)
    return as_int64((2 << last) - 1 if large >= TAIL_CLUSTERS else 0)


@kernel
def refresh_norms(census: SizeCounts, all_totals: Array, rules: Array) -> bool:
    """Call `update_norms` from Python."""
    return update_norms(by_reference(census), all_totals, rules)


@outlined_helper
def update_norms(census: SizeCounts, all_totals: Array, rules: Array) -> bool:
    """Recompute the norms from the counts, and return whether they changed."""
    totals, norms = all_totals[0], census.norms[0]
    totals.norms_stale = 0
    usual = _percentile(census.sizes, totals.matched, as_int64(90))
    limit = max(SMALLEST_OUTSIZED, math.ceil(rules[0].times_usual * usual))
    dense_usual = _percentile(census.dense_sizes, totals.dense, as_int64(90))
    # While the decisions on an entity are still coming in, only its smallest clusters are dense.
    # The upper quartile of all clusters keeps the norm from falling to those.
    modest = max(dense_usual, _percentile(census.sizes, totals.matched, as_int64(75)))
    dense_limit = max(SMALLEST_SUSPECT, math.ceil(rules[0].times_dense * modest))
    bare = long_tail = densest = reach = held_reach = as_int64(0)
    if totals.largest >= HYSTERESIS * min(limit, dense_limit):  # otherwise no rule reads these
        outsized = totals.matched
        for size in range(2, min(limit, totals.largest + 1)):
            outsized -= census.sizes[size]
        bare, long_tail = (
            as_int64(totals.tree_majority > 0),
            as_int64(outsized > max(TAIL_CLUSTERS, totals.matched // 100)),
        )
        densest = long_tail * min(limit, LARGEST_COUNTED)
        while densest and not census.dense_sizes[densest]:
            densest -= 1
        reach = _tail_end(census.octaves, usual, float(STEEPEST_TAIL))
        held_reach = _tail_end(census.octaves, usual, STEEPEST_TAIL * HYSTERESIS)
    changed = (usual, dense_usual, dense_limit) != (norms.usual, norms.dense_usual, norms.dense_limit)
    changed |= densest != norms.densest
    changed |= (bare, long_tail, reach, held_reach) != (
        norms.mostly_trees,
        norms.long_tail,
        norms.tail_end,
        norms.margin_tail_end,
    )
    norms.usual, norms.limit, norms.dense_usual, norms.dense_limit = usual, limit, dense_usual, dense_limit
    norms.mostly_trees, norms.long_tail, norms.tail_end, norms.margin_tail_end = bare, long_tail, reach, held_reach
    norms.densest = densest
    return changed
