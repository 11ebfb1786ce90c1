"""The rest of the run, against which a cluster's values and rules are weighed."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from er_monitor.analysis.causes.cause_results import FieldRates
from er_monitor.analysis.causes.lookup import Lookup
from er_monitor.analysis.causes.rates import field_rates
from er_monitor.core.view import View
from er_monitor.model import Array

if TYPE_CHECKING:
    from er_monitor.analysis.causes.resemblance import Likeness

# A larger run is known by a random sample of about so many records, in whole clusters, and of so many pairs.
RECORDS_SAMPLED = 60_000
PAIRS_SAMPLED = 200_000


@dataclass(frozen=True)
class RunSample:
    """Some of a monitor's clusters and links. Those that are neither studied nor suspected are *ordinary*."""

    ids: pa.StringArray
    cluster: Array
    is_ordinary: Array
    is_whole_run: bool
    links: Array  # the positions at which links in ordinary clusters were made

    @classmethod
    def of(cls, view: View, studied: list[int]) -> Self:
        """The same sample each time, for the same log."""
        records, sizes, random = view.live_records(), view.clusters().size, np.random.default_rng(0)
        ordinary = np.ones(len(sizes), bool)
        ordinary[[*studied, *view.suspects().tolist(), *view.open_clusters().values()]] = False
        if not (is_whole_run := len(records) <= RECORDS_SAMPLED):
            drawn = random.random(len(sizes), np.float32) < RECORDS_SAMPLED / len(records)
            records = records[(drawn & ordinary & (sizes < RECORDS_SAMPLED))[view.cluster_of(records)]]
        count = len(view.pairs().since)
        pairs = view.pairs(np.arange(count) if count <= PAIRS_SAMPLED else random.integers(count, size=PAIRS_SAMPLED))
        linked = (pairs.since > 0) & ~view.is_label(pairs.right)
        links = pairs.since[linked][ordinary[view.cluster_of(pairs.left[linked])]]
        cluster = view.cluster_of(records)
        return cls(view.names(records).cast(pa.string()), cluster, ordinary[cluster], is_whole_run, links)

    def mates(self, count: int) -> tuple[Array, Array]:
        """At most so many random pairs of records that share an ordinary cluster."""
        random = np.random.default_rng(0)
        rows = random.permutation(np.flatnonzero(self.is_ordinary))
        rows = rows[np.argsort(self.cluster[rows], kind="stable")]
        first = random.permutation(np.flatnonzero(self.cluster[rows[1:]] == self.cluster[rows[:-1]]))[:count]
        return rows[first], rows[first + 1]


@dataclass(frozen=True)
class Surroundings:
    """A sample of the run with its fields and rules, shared by the clusters that are studied together."""

    sample: RunSample
    # The sample's records, then the members of each studied cluster, then any that the log has not named.
    fields: pa.Table
    unnamed_from: int
    rules: dict[str, int]  # how many of the sample's links each made

    @classmethod
    def of(cls, sample: RunSample, members: list[str], lookup: Lookup) -> Self:
        """A small log says little of what is common, so other rows of the table make up the sample."""
        ids = pa.concat_arrays([sample.ids, pa.array(members, pa.string())])
        others = RECORDS_SAMPLED - len(sample.ids) if sample.is_whole_run else 0
        counted = lookup.rules_at(sample.links).dictionary_decode().value_counts().to_pylist()
        rules = {each["values"]: each["counts"] for each in counted if each["values"]}
        return cls(sample, lookup.fields_of(ids, others), len(ids), rules)

    @cached_property
    def rates(self) -> list[FieldRates]:
        """None are given for a sample, in which clusters would seldom be seen to share a value."""
        everyone = np.arange(len(self.sample.ids))
        whole = self.sample.is_whole_run and self.fields.num_columns
        return field_rates([(everyone, self.fields[: len(everyone)])], self.sample.cluster) if whole else []

    @cached_property
    def likeness(self) -> "Likeness | None":
        """None where there are no fields. SciPy takes a while to load, which a run without them is spared."""
        if not self.fields.num_columns:
            return None
        from er_monitor.analysis.causes.resemblance import PAIRS_DRAWN, Likeness
        from er_monitor.analysis.causes.terms import Terms

        ordinary = np.append(np.flatnonzero(self.sample.is_ordinary), np.arange(self.unnamed_from, len(self.fields)))
        return Likeness(Terms.of(self.fields), ordinary, self.sample.mates(PAIRS_DRAWN))
