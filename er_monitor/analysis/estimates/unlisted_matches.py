"""The allowance for true matches that a sheet from `sample` does not list.

The estimators take each gold entity as complete. A sheet lists only so many candidates for each drawn record, so its
entities lack some records, and the recall that it shows is too high.
"""

from collections.abc import Mapping
from dataclasses import replace

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.core.snapshot import with_f1
from er_monitor.notices import NoticeCode

# The least share of the missed matches that a sheet with look-alikes is taken to list. See docs/accuracy-methods.md.
LEAST_LISTED = 0.5


def is_unsearched(context: VerdictContext) -> bool:
    """Return whether the gold is a sheet with no search for look-alikes behind it."""
    return any(notice.code == NoticeCode.RECALL_UPPER_BOUND for notice in context.notices)


def allowing_for_unlisted(estimated: Mapping[str, Interval], context: VerdictContext) -> Mapping[str, Interval]:
    """Lower the low ends of recall and F1 if the gold is a sheet from `sample`: to 0, if it had no search."""
    if not any((each.role, each.layout) == ("gold", "sample sheet") for each in context.inputs):
        return estimated
    listed = 0 if is_unsearched(context) else LEAST_LISTED
    widened = dict(estimated)
    for family in ("pair", "bcubed"):
        precision, recall, f1 = (estimated[f"{family}_{name}"] for name in ("precision", "recall", "f1"))
        if recall.low is not None:
            low = listed and recall.low / (recall.low + (1 - recall.low) / listed)
            widened[f"{family}_recall"] = replace(recall, low=float(low))
            if f1.low is not None:
                widened[f"{family}_f1"] = replace(f1, low=min(f1.low, with_f1(precision.low, low)[2] or 0.0))
    return widened
