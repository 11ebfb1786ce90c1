"""The post-stratified estimator for subgroups of the records (domain estimation, in survey sampling).

Every total is a sum over records, so a subgroup takes its share of each cell and of each remainder. The classes, the
weights and the draws stay those of the whole log.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from er_monitor.analysis.estimates.bootstrap_intervals import Estimate
from er_monitor.analysis.estimates.gold_sample import DRAWS, GoldSample
from er_monitor.analysis.estimates.post_stratified import CLASS_STEP, measures, remainder_sums
from er_monitor.analysis.estimates.size_classes import SizeClasses
from er_monitor.analysis.estimates.unsampled_entity_prior import UnsampledEntityPrior
from er_monitor.model import Array


class Subgroup(NamedTuple):
    """How a subgroup's records are spread over the cells and remainders of a `GoldSample`."""

    labelled: Array  # int (cells,), how many are in each cell of the sample
    # int (kinds,). The unlabelled ones, by the sizes of their cluster and of its remainder:
    unlabelled: Array
    remainder_size: Array
    cluster_size: Array


def for_subgroups(sample: GoldSample, subgroups: Iterable[Subgroup]) -> Iterator[Estimate]:
    """Yield the estimate for each subgroup. Its values are NaN if the subgroup holds no labelled record."""
    parts = (_restricted(sample, subgroup) for subgroup in subgroups)
    if sample.covers_log or not sample.in_log.any():
        yield from (Estimate.exact(measures(part) if sample.covers_log else np.full(6, np.nan), part) for part in parts)
        return
    whole = SizeClasses.of(sample, CLASS_STEP)
    prior = UnsampledEntityPrior(sample, whole)
    # A subgroup's cells may be few. For the values, each class gains one cell: the mean of the whole sample's.
    borrowed = (whole.cells.sum(axis=0) + prior.likely()) / (1 + whole.hits)[:, None]
    # It may also have unseen records although its sample has none. So the draws add half of one (Jeffreys's prior).
    one_unseen = whole.unseen.sum(axis=0) / max((~sample.in_log).sum(), 1)
    unseen = one_unseen * np.random.default_rng(2).gamma(0.5, size=(DRAWS, 1))
    bootstrap = sample.finite_bootstrap()
    for part in parts:
        if not part.measured.any():
            yield Estimate.exact(np.full(6, np.nan), part)
            continue
        own = SizeClasses.of(part, whole.step, whole.kept)
        prior_draws = prior.draws(own.remainders.records / whole.remainders.records)
        cases = (np.ones(sample.batches), borrowed, 0), (bootstrap, prior_draws, unseen)
        values, draws = (
            measures(part, remainder_sums(own, weights, added) + whole.scale_unseen(weights, own.unseen) + more_unseen)
            for weights, added, more_unseen in cases
        )
        yield Estimate(values, draws, part)


def _restricted(sample: GoldSample, subgroup: Subgroup) -> GoldSample:
    records = np.append(subgroup.labelled * sample.in_log, subgroup.unlabelled).astype(np.int64)
    cluster_size = np.append(sample.cluster_size, subgroup.cluster_size)
    return replace(
        sample,
        measured=subgroup.labelled / sample.records,
        remainder_size=subgroup.remainder_size,
        remainder_cluster_size=subgroup.cluster_size,
        remainder_count=subgroup.unlabelled / subgroup.remainder_size,
        log_records=int(records.sum()),
        log_clusters=float((records / cluster_size).sum()),
        log_pairs=int(records @ (cluster_size - 1)),
    )
