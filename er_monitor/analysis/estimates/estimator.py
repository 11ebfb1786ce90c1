"""Entry point to the estimators, and the notice for when the post-stratified and plain ratio estimates disagree."""

from er_monitor.analysis.estimates.bootstrap_intervals import TAIL, Estimate, change_bounds
from er_monitor.analysis.estimates.gold_sample import GoldSample
from er_monitor.analysis.estimates.plain_ratio import plain_ratio
from er_monitor.analysis.estimates.post_stratified import post_stratified
from er_monitor.analysis.measures.gold_overlap import LabelledRecords
from er_monitor.core.snapshot import Histogram
from er_monitor.notices import Notice, NoticeCode

__all__ = ["TAIL", "Estimate", "change_bounds", "disagreement", "estimate", "plain_ratio"]

# The smallest difference between the two estimators that is reported.
GAP_WORTH_A_NOTICE = 0.05

FAMILIES = {"pair": "pairwise", "bcubed": "B-cubed"}
COMPARED = {f"{key}_{kind}": f"{name} {kind}" for key, name in FAMILIES.items() for kind in ("precision", "recall")}


def estimate(labelled: LabelledRecords, sizes: Histogram, sampling: str) -> Estimate:
    """Estimate accuracy over all records from a gold sample.

    Args:
        labelled: The gold records and their clusters.
        sizes: The number of clusters of each size in the whole log.
        sampling: How the gold was drawn: "entities" or "by-record".

    Returns:
        The post-stratified estimate.
    """
    return post_stratified(GoldSample.of(labelled, sizes, sampling))


def disagreement(estimated: Estimate, plain: Estimate) -> Notice | None:
    """Return a notice about the measure on which the two estimates differ most, unless chance explains it.

    On a valid sample the plain ratio is often far off, with an interval that does not show it: it need only miss a
    black hole. So the notice also requires that the gold fails a test of having been drawn from this log.
    """
    gaps = {name: abs(estimated.value(name) - plain.value(name)) for name in COMPARED}
    wide = [name for name in COMPARED if gaps[name] >= GAP_WORTH_A_NOTICE]
    if not wide or _could_be_from_this_log(estimated.sample):
        return None
    measure = max(wide, key=gaps.__getitem__)
    return Notice(
        NoticeCode.ESTIMATES_DISAGREE,
        f"the estimates may be wrong: {COMPARED[measure]} is estimated at {estimated.value(measure):.2f}, but a "
        f"simpler estimate, the plain ratio, gives {plain.value(measure):.2f}. The gold is not spread over small and "
        "large clusters as a sample of this log would be. Check --sampling. If the log covers only the gold's own "
        "blocks, go by the plain ratio.",
    )


def _could_be_from_this_log(sample: GoldSample) -> bool:
    """Test whether the log's known clusters per record lie within the range of the sample's bootstrap draws."""
    records = sample.records * sample.in_log * (1 + sample.expansion[sample.entity])
    weights = sample.bootstrap()
    ratios = weights @ sample.by_batch(records / sample.cluster_size) / (weights @ sample.by_batch(records))
    return bool(ratios.min() <= sample.log_clusters / sample.log_records <= ratios.max())
