"""Apply the engine's black-hole rules to aggregated counts, for clusters that no one machine holds.

The evidence on a cluster is a sum over its members, and the size norms follow from a count of clusters by shape. Both
can be added up in any order. So each Spark task computes `member_terms`, Spark sums them by cluster, and
`AggregateRules` judges the sums. Counts are 64 bits wide here, as they may outgrow the engine's.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.core.compiled import state as tables
from er_monitor.core.compiled.aggregate_kernels import count_sizes, evaluate_rows, group_shares, purity_bins
from er_monitor.core.compiled.black_hole_rules import ALERTING, LARGE
from er_monitor.core.compiled.size_norms import LARGEST_COUNTED, refresh_norms
from er_monitor.core.detector.black_hole_reasons import ReasonDetails, describe_reasons, fill_rules, status_of
from er_monitor.core.detector.over_merging import kind_of_large
from er_monitor.model import Array
from er_monitor.options import Settings

# The outcomes of the rules. A marginal cluster would keep an open alert, but is too small to open one.
CLEAR, SUSPECT, MARGINAL, UNJUDGED = "clear", "suspect", "marginal", "unjudged"

TERMS = ("records", "link_ends", "rejected_ends", "assigned", "groups", "link_groups", "link_squares")

# The columns that describe a cluster: the sums of its members' terms, and three counts of distinct things.
SUMS = (*TERMS, "labelled", "entities", "repeats")

_EVIDENCE_ROW = np.dtype((np.record, [(name, "i8") for name in tables.TRACKED_ROW.names or ()]))


def _int64(column: Array) -> Array:
    return np.array(column, np.int64)


def member_terms(links: Array, rejections: Array, assigned: Array) -> dict[str, Array]:
    """Compute what each member adds to its cluster's sums.

    Args:
        links: int, (members,): its links, including one to a cluster label.
        rejections: int, (members,): its rejected pairs inside the cluster.
        assigned: int, (members,): 1 if it has a cluster label, else 0.

    Returns:
        An int64 column for each name in TERMS.
    """
    links, rejections, assigned = map(_int64, (links, rejections, assigned))
    group_shares(links + rejections, groups := np.empty_like(links))
    group_shares(links, link_groups := np.empty_like(links))
    columns = np.ones_like(links), links - assigned, rejections, assigned, groups, link_groups, links * links
    return dict(zip(TERMS, columns, strict=True))


def purity_histogram(ec: Array, top: Array, labelled: Array, clusters: Array) -> dict[tuple[int, float], int]:
    """Count clusters by EC and by the upper end of their purity bin.

    Args:
        ec: int, (n,): the EC of each kind of cluster.
        top: int, (n,): the records of its largest gold entity.
        labelled: int, (n,): its labelled records.
        clusters: int, (n,): how many clusters are of that kind.
    """
    purity_bins(_int64(top), _int64(labelled), bins := np.empty(len(top), np.int64))
    counts: Counter[tuple[int, float]] = Counter()
    for entities, purity_bin, count in zip(ec.tolist(), bins.tolist(), clusters.tolist(), strict=True):
        counts[entities, (purity_bin + 1) / tables.PURITY_BINS] += count
    return dict(sorted(counts.items()))


@dataclass(frozen=True)
class AggregateRules:
    """The black-hole rules, with the size norms of one run."""

    settings: Settings
    rules: Array
    norms: Array

    @classmethod
    def of(cls, settings: Settings, records: Array, link_ends: Array, clusters: Array) -> Self:
        """Compute the norms of a run that has `clusters[i]` clusters with `records[i]` and `link_ends[i]`."""
        rules = np.zeros(1, tables.RULES_ROW)
        totals = np.zeros(1, tables.TOTALS_ROW)
        fill_rules(rules[0], settings)
        highest_limit = math.ceil(rules[0]["times_usual"] * LARGEST_COUNTED)
        counts = (np.zeros(length, np.int64) for length in (highest_limit + 1, LARGEST_COUNTED + 1, 64))
        census = tables.SizeCounts(*counts, norms=np.zeros(1, tables.NORMS_ROW))  # type: ignore[misc]
        count_sizes(census, totals, _int64(records), _int64(link_ends) // 2, _int64(clusters))
        refresh_norms(census, totals, rules)
        return cls(settings, rules, census.norms)

    @property
    def usual_limit(self) -> int:
        """The size from which a cluster is outsized."""
        return int(self.norms[0]["limit"])

    def classify(self, sums: Mapping[str, Array]) -> Array:
        """Return CLEAR, SUSPECT, MARGINAL or UNJUDGED for each cluster, given a column for each of SUMS."""
        evidence = self._apply_rules(sums)
        signs, held = evidence["matched_rules"], evidence["margin_rules"]
        cases = [signs & ALERTING != 0, signs == LARGE, held & ALERTING != 0]
        return np.select(cases, [SUSPECT, UNJUDGED, MARGINAL], CLEAR)

    def status_and_reasons(
        self, sums: Mapping[str, int], hub: str, hub_links: int, source: str
    ) -> tuple[str, tuple[str, ...]]:
        """Return the alert status and the reasons of one flagged cluster.

        Args:
            sums: Its value for each of SUMS.
            hub: The id of its best-linked member.
            hub_links: That member's number of links.
            source: The first duplicate-free source that two members share, or "".
        """
        evidence = self._apply_rules({name: np.array([sums[name]]) for name in SUMS})[0]
        reasons = describe_reasons(evidence, self.norms[0], self.settings, ReasonDetails(hub, hub_links, source))
        return status_of(int(evidence["margin_rules"])), reasons

    def why_unjudged(self, assigned: int, records: int, records_per_group: float) -> str:
        """Return `LargeClusters.kind`, from two sums and the highest `records / groups` of UNJUDGED clusters."""
        return kind_of_large(assigned, records, records_per_group * tables.ONE_GROUP, self.norms[0])

    def _apply_rules(self, sums: Mapping[str, Array]) -> Array:
        evidence = np.zeros(len(sums["records"]), _EVIDENCE_ROW)
        for name in {*SUMS} & {*evidence.dtype.names}:  # type: ignore[misc]
            evidence[name] = sums[name]
        evidence["links"], evidence["rejected"] = sums["link_ends"] // 2, sums["rejected_ends"] // 2
        evaluate_rows(evidence, self.norms, self.rules)
        return evidence
