"""The best figure for each accuracy measure, among those that gold and answers give.

The summary's sentences, `--by`, `--min`, the metrics and the reports all take their figures from here.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from er_monitor.analysis.estimates.unlisted_matches import is_unsearched
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.analysis.questions.run_estimates import AnswerEstimates
from er_monitor.core.snapshot import MEASURES, Accuracy

if TYPE_CHECKING:
    from er_monitor.analysis.overview.summary import Summary

# The kinds of figure, best first.
EXACT, ESTIMATE, UPPER_BOUND, LABELLED_ONLY = _KINDS = "exact", "estimate", "upper_bound", "labelled_only"

FULL_GOLD = "full gold"
GOLD_SAMPLE = "a gold sample"
ANSWERS = "answers"
LABELLED = "the labelled records"


@dataclass(frozen=True)
class Figure:
    """One accuracy measure, with what is claimed for it.

    Attributes:
        value: The figure. None for an upper bound.
        low: The low end of a 95% interval. It is `value` if exact, 0 for an upper bound, and None if labelled only.
        high: The high end, or the upper bound.
        kind: EXACT, ESTIMATE or UPPER_BOUND, for all records; or LABELLED_ONLY, which says nothing of the others.
        source: The evidence, as a phrase that can follow "from".
    """

    value: float | None
    low: float | None
    high: float | None
    kind: str
    source: str

    @property
    def for_all_records(self) -> bool:
        """Whether `low` and `high` bound the measure over all records."""
        return self.kind != LABELLED_ONLY


def best_figures(summary: "Summary") -> dict[str, Figure]:
    """Return the best figure for each of the six measures that anything measures."""
    observed = None if summary.gold_unmet else summary.observed
    # Of the golds of pairs, only a list of all true pairs gives B-cubed measures.
    full = (observed or {}).get("bcubed_f1") is not None if summary.pair_gold else not summary.sampled
    return choose_figures(observed, full, summary.estimated, summary.audited, summary.context)


def choose_figures(
    observed: Accuracy | None,
    full_gold: bool,
    estimated: Mapping[str, Interval] | None,
    audited: AnswerEstimates | None,
    context: VerdictContext,
) -> dict[str, Figure]:
    """Choose, for each measure, the figure of the best kind, and of those the one with the narrowest interval.

    Args:
        observed: Accuracy on the labelled records.
        full_gold: Whether every record is labelled.
        estimated: The estimates from a gold sample.
        audited: The estimates from answers.
        context: How the gold was read, which tells whether it may lack true matches.
    """

    def from_gold(measure: str) -> Iterator[Figure]:
        if (value := (observed or {}).get(measure)) is not None:
            if full_gold:
                yield Figure(value, value, value, EXACT, FULL_GOLD)
            else:
                yield Figure(value, None, None, LABELLED_ONLY, LABELLED)
        if estimated and not full_gold and (found := estimated[measure]).value is not None:
            yield Figure(found.value, found.low, found.high, ESTIMATE, GOLD_SAMPLE)

    def candidates(measure: str) -> Iterator[Figure]:
        for figure in from_gold(measure):
            if is_unsearched(context) and figure.for_all_records and not measure.endswith("precision"):
                yield Figure(None, 0.0, figure.high, UPPER_BOUND, figure.source)
            else:
                yield figure
        if audited and (found := audited.measures().get(measure)):
            yield Figure(found.value, found.low, found.high, UPPER_BOUND if found.value is None else ESTIMATE, ANSWERS)

    def rank(figure: Figure) -> tuple[int, float]:
        return _KINDS.index(figure.kind), (figure.high or 0) - (figure.low or 0)

    return {measure: best for measure in MEASURES if (best := min(candidates(measure), key=rank, default=None))}
