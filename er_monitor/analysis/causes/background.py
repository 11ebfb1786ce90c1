"""A sample of the rest of the run, which shows how common a cluster's values and rules are elsewhere."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.causes.results import FieldRates
from er_monitor.analysis.causes.variation_and_homonymy import field_rates
from er_monitor.core.view import View
from er_monitor.model import Array

if TYPE_CHECKING:
    from er_monitor.analysis.causes.record_similarity import RecordSimilarity

# A larger run is represented by a random sample of about this many records, in whole clusters, and this many pairs.
RECORDS_SAMPLED = 60_000
PAIRS_SAMPLED = 200_000


@dataclass(frozen=True)
class RunSample:
    """A sample of a run's clusters and links. A cluster is *ordinary* if it is neither flagged nor being analysed."""

    ids: pa.StringArray
    cluster: Array  # int32, (records,)
    is_ordinary: Array  # bool, (records,)
    is_whole_run: bool
    links: Array  # the positions at which links in ordinary clusters were made

    @classmethod
    def of(cls, view: View, studied: list[int]) -> Self:
        """Draw the sample, with a fixed seed. `studied` lists the clusters that are being analysed."""
        records = view.live_records()
        sizes = view.clusters().size
        random = np.random.default_rng(0)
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

    def duplicate_pairs(self, count: int) -> tuple[Array, Array]:
        """Return the rows of the two ends of up to `count` random pairs within ordinary clusters."""
        random = np.random.default_rng(0)
        rows = random.permutation(np.flatnonzero(self.is_ordinary))
        rows = rows[np.argsort(self.cluster[rows], kind="stable")]
        first = random.permutation(np.flatnonzero(self.cluster[rows[1:]] == self.cluster[rows[:-1]]))[:count]
        return rows[first], rows[first + 1]


@dataclass(frozen=True)
class Background:
    """A `RunSample` with its fields and rules, shared by the clusters that are analysed together."""

    sample: RunSample
    # The sample's records, then the members of each analysed cluster, then any that the log has not named.
    fields: pa.Table
    unnamed_from: int  # the first row of that last group
    rules: dict[str, int]  # how many of the sample's links each made

    @classmethod
    def of(cls, sample: RunSample, members: list[str], lookup: FieldLookup) -> Self:
        """Look up the fields of the sample and of `members`. A small run is topped up with other rows of --records."""
        ids = pa.concat_arrays([sample.ids, pa.array(members, pa.string())])
        others = RECORDS_SAMPLED - len(sample.ids) if sample.is_whole_run else 0
        counted = lookup.rules_at(sample.links).dictionary_decode().value_counts().to_pylist()
        rules = {each["values"]: each["counts"] for each in counted if each["values"]}
        return cls(sample, lookup.fields_of(ids, others), len(ids), rules)

    @cached_property
    def rates(self) -> list[FieldRates]:
        """The rates of the fields. Empty for a sampled run, as a sample would understate homonymy."""
        everyone = np.arange(len(self.sample.ids))
        whole = self.sample.is_whole_run and self.fields.num_columns
        return field_rates([(everyone, self.fields[: len(everyone)])], self.sample.cluster) if whole else []

    @cached_property
    def similarity(self) -> "RecordSimilarity | None":
        """The similarity measure, or None with no fields. It imports SciPy, which is slow to load, on demand."""
        if not self.fields.num_columns:
            return None
        from er_monitor.analysis.causes.record_similarity import PAIRS_DRAWN, RecordSimilarity
        from er_monitor.analysis.causes.term_matrix import TermMatrix

        ordinary = np.append(np.flatnonzero(self.sample.is_ordinary), np.arange(self.unnamed_from, len(self.fields)))
        return RecordSimilarity(TermMatrix.of(self.fields), ordinary, self.sample.duplicate_pairs(PAIRS_DRAWN))
