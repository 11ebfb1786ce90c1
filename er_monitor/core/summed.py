"""Judge clusters that no one machine holds, by the engine's own norms and rules.

The evidence on a cluster is a sum over its members, and the norms follow from a count of clusters by shape. Both can
be added up anywhere, in any order. So whoever has some members takes their `terms`; the sums of those, by cluster,
go to the `Bench`. Counts are 64 bits wide here, as they may outgrow the engine's.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from er_monitor.core.compiled import state as tables
from er_monitor.core.compiled.census import LARGEST_COUNTED, refresh_norms
from er_monitor.core.compiled.predicates import ALERTING, LARGE
from er_monitor.core.compiled.summing import bin_each, judge_each, share_each, take_census
from er_monitor.core.detector.findings import kind_of_large
from er_monitor.core.detector.rules import Details, fill_rules, status_of, worded
from er_monitor.model import Array
from er_monitor.options import Settings

# What the rules make of a cluster. To a marginal one they apply only with the margins of an alert that is open.
CLEAR, SUSPECT, MARGINAL, UNJUDGED = "clear", "suspect", "marginal", "unjudged"

TERMS = ("records", "link_ends", "rejected_ends", "assigned", "groups", "link_squares")

# The sums of a cluster: those of its members' terms, and these, which are counts of distinct things.
SUMS = (*TERMS, "labelled", "entities", "repeats")

_EVIDENCE_ROW = np.dtype((np.record, [(name, "i8") for name in tables.TRACKED_ROW.names or ()]))


def _wide(column: Array) -> Array:
    return np.array(column, np.int64)


def terms(links: Array, rejections: Array, assigned: Array) -> dict[str, Array]:
    """What each member adds. Its `links` include the one to a label; its `rejections` are inside its cluster."""
    links, rejections, assigned = map(_wide, (links, rejections, assigned))
    share_each(links + rejections, groups := np.empty_like(links))
    columns = np.ones_like(links), links - assigned, rejections, assigned, groups, links * links
    return dict(zip(TERMS, columns, strict=True))


def purity_histogram(ec: Array, top: Array, labelled: Array, clusters: Array) -> dict[tuple[int, float], int]:
    """Clusters by EC and purity, from so many with each EC, largest n(c,e) and number of labelled records."""
    bin_each(_wide(top), _wide(labelled), bins := np.empty(len(top), np.int64))
    counts: Counter[tuple[int, float]] = Counter()
    for entities, purity_bin, count in zip(ec.tolist(), bins.tolist(), clusters.tolist(), strict=True):
        counts[entities, (purity_bin + 1) / tables.PURITY_BINS] += count
    return dict(sorted(counts.items()))


@dataclass(frozen=True)
class Bench:
    """The rules, with the norms of one run."""

    settings: Settings
    rules: Array
    norms: Array

    @classmethod
    def of(cls, settings: Settings, records: Array, link_ends: Array, clusters: Array) -> Self:
        """For a run with so many clusters of each number of records and of link ends."""
        rules, totals = np.zeros(1, tables.RULES_ROW), np.zeros(1, tables.TOTALS_ROW)
        fill_rules(rules[0], settings)
        highest_limit = math.ceil(rules[0]["times_usual"] * LARGEST_COUNTED)
        counts = (np.zeros(length, np.int64) for length in (highest_limit + 1, LARGEST_COUNTED + 1, 64))
        census = tables.Census(*counts, norms=np.zeros(1, tables.NORMS_ROW))  # type: ignore[misc]
        take_census(census, totals, _wide(records), _wide(link_ends) // 2, _wide(clusters))
        refresh_norms(census, totals, rules)
        return cls(settings, rules, census.norms)

    @property
    def usual_limit(self) -> int:
        """The size from which a cluster is outsized."""
        return int(self.norms[0]["limit"])

    def findings(self, sums: Mapping[str, Array]) -> Array:
        """CLEAR, SUSPECT, MARGINAL or UNJUDGED for each cluster, from columns of their `SUMS`."""
        evidence = self._judged(sums)
        signs, held = evidence["signs"], evidence["held_signs"]
        cases = [signs & ALERTING != 0, signs == LARGE, held & ALERTING != 0]
        return np.select(cases, [SUSPECT, UNJUDGED, MARGINAL], CLEAR)

    def charge(self, sums: Mapping[str, int], hub: str, hub_links: int, source: str) -> tuple[str, tuple[str, ...]]:
        """The status of one suspect, and the reasons. `source` is the first duplicate-free one that it repeats."""
        evidence = self._judged({name: np.array([sums[name]]) for name in SUMS})[0]
        reasons = worded(evidence, self.norms[0], self.settings, Details(hub, hub_links, source))
        return status_of(int(evidence["held_signs"])), reasons

    def why_unjudged(self, assigned: int, records: int) -> str:
        """The kind of `LargeClusters`, from two sums over all that are UNJUDGED."""
        return kind_of_large(assigned, records, self.norms[0])

    def _judged(self, sums: Mapping[str, Array]) -> Array:
        evidence = np.zeros(len(sums["records"]), _EVIDENCE_ROW)
        for name in {*SUMS} & {*evidence.dtype.names}:  # type: ignore[misc]
            evidence[name] = sums[name]
        evidence["links"], evidence["rejected"] = sums["link_ends"] // 2, sums["rejected_ends"] // 2
        judge_each(evidence, self.norms, self.rules)
        return evidence
