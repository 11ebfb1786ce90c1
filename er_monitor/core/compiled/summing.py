"""The engine's terms and rules, applied to columns. `core/summed.py` says what for."""

from er_monitor.core.compiled.census import HYSTERESIS, LARGEST_COUNTED, bareness, is_dense, octave_of
from er_monitor.core.compiled.evidence import group_share
from er_monitor.core.compiled.jit import kernel
from er_monitor.core.compiled.overlap import purity_bin
from er_monitor.core.compiled.predicates import signs_of
from er_monitor.core.compiled.state import Census
from er_monitor.model import Array


@kernel
def share_each(comparisons: Array, shares: Array) -> None:
    """Write each member's share of a group."""
    for at in range(len(comparisons)):
        shares[at] = group_share(comparisons[at])


@kernel
def bin_each(top: Array, labelled: Array, bins: Array) -> None:
    """Write each cluster's purity bin."""
    for at in range(len(top)):
        bins[at] = purity_bin(top[at], labelled[at])


@kernel
def take_census(census: Census, all_totals: Array, records: Array, links: Array, clusters: Array) -> None:
    """Count so many clusters of each shape, as `resize` counts one. The last size stands for all larger ones."""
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
            totals.bare_lead += count * bareness(size, links[at])


@kernel
def judge_each(evidence: Array, norms: Array, rules: Array) -> None:
    """Write what the rules find in each row of evidence, with and without the margins of an open alert."""
    for row in evidence:
        row.held_signs = signs_of(row, norms[0], rules[0], HYSTERESIS)
        row.signs = signs_of(row, norms[0], rules[0], 1.0) if row.held_signs else 0
