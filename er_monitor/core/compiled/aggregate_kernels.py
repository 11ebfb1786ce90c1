"""Apply the engine's formulas and rules to whole columns, for clusters that were aggregated elsewhere (Spark).

Arrays are int64 (n,) unless stated otherwise.
"""

from er_monitor.core.compiled.black_hole_rules import rules_matching
from er_monitor.core.compiled.cluster_evidence import group_share
from er_monitor.core.compiled.gold_overlap import purity_bin
from er_monitor.core.compiled.jit import kernel
from er_monitor.core.compiled.size_norms import HYSTERESIS, LARGEST_COUNTED, is_dense, octave_of, tree_vote
from er_monitor.core.compiled.state import SizeCounts
from er_monitor.model import Array


@kernel
def group_shares(comparisons: Array, shares: Array) -> None:
    """Write each member's term of `groups` to `shares`, from its number of comparisons inside its cluster."""
    for at in range(len(comparisons)):
        shares[at] = group_share(comparisons[at])


@kernel
def purity_bins(top: Array, labelled: Array, bins: Array) -> None:
    """Write each cluster's purity bin to `bins`, from its largest n(c,e) and its number of labelled records."""
    for at in range(len(top)):
        bins[at] = purity_bin(top[at], labelled[at])


@kernel
def count_sizes(census: SizeCounts, all_totals: Array, records: Array, links: Array, clusters: Array) -> None:
    """Add `clusters[i]` clusters of `records[i]` records and `links[i]` links to the size counts.

    The last entry of `census.sizes` counts all larger sizes too.
    """
    totals = all_totals[0]
    for at in range(len(records)):
        size, count = records[at], clusters[at]
        census.sizes[min(size, len(census.sizes) - 1)] += count
        totals.largest = max(totals.largest, size)
        if size > 1:
            dense = count * is_dense(size, links[at])
            census.dense_sizes[min(size, LARGEST_COUNTED)] += dense
            census.octaves[octave_of(size)] += count
            totals.matched += count
            totals.dense += dense
            totals.tree_majority += count * tree_vote(size, links[at])


@kernel
def evaluate_rows(evidence: Array, norms: Array, rules: Array) -> None:
    """Evaluate the rules on each row of evidence, with and without the margin of an open alert."""
    for row in evidence:
        row.margin_rules = rules_matching(row, norms[0], rules[0], HYSTERESIS)
        row.matched_rules = rules_matching(row, norms[0], rules[0], 1.0) if row.margin_rules else 0
