"""The causes across all open black holes, and the rates of the fields."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from er_monitor.analysis.causes.cause_results import RULE, Cause, FieldRates, RunCauses
from er_monitor.analysis.causes.lookup import Lookup
from er_monitor.analysis.causes.rates import field_rates
from er_monitor.analysis.causes.surroundings import RunSample
from er_monitor.analysis.cluster_copy import MOST_RECORDS, ClusterCopy, surrounded
from er_monitor.core.view import View
from er_monitor.model import Array

LISTED = 20
# The black holes share MOST_RECORDS equally, but each gets at least so many.
LEAST_RECORDS = 1000


def _together(causes: list[Cause]) -> Cause:
    """One cause over the several clusters that it holds together."""
    counts = [cause.links if cause.kind == RULE else cause.records for cause in causes]
    among = sum(count / cause.share_inside for count, cause in zip(counts, causes, strict=True))
    return replace(
        causes[0],
        records=sum(cause.records for cause in causes),
        share_inside=sum(counts) / round(among),
        links=sum(cause.links for cause in causes),
        parts=sum(cause.parts or 0 for cause in causes) or None,
        sizes=sorted((size for cause in causes for size in cause.sizes), reverse=True)[:LISTED],
        clusters=len(causes),
    )


def _scored(hole: ClusterCopy) -> list[tuple[float, Cause]]:
    """A cause's score in a black hole counts once for each record of that hole."""
    from er_monitor.analysis.causes.ranking import find_causes  # it loads SciPy

    return [(score * hole.size, trial.cause()) for score, trial in find_causes(hole)]


def _across(scored: Iterable[tuple[float, Cause]]) -> list[Cause]:
    found: dict[tuple[bool, str, str], list[tuple[float, Cause]]] = {}
    for score, cause in scored:
        found.setdefault((cause.kind == RULE, cause.field, cause.value.lower()), []).append((score, cause))
    best = sorted(found.values(), key=lambda each: -sum(score for score, _ in each))[:LISTED]
    return [_together([cause for _, cause in each]) for each in best]


def _rates(view: View, lookup: Lookup, lock: AbstractContextManager[object]) -> list[FieldRates]:
    with lock:
        records = view.live_records()
        cluster = np.full(records.max(initial=-1) + 1, -1, np.int32)
        cluster[records] = view.cluster_of(records)

    def find(ids: pa.StringArray) -> Array:
        with lock:
            return view.find(ids)

    return field_rates(lookup.scan(find), cluster)


def run_causes(view: View, lookup: Lookup, lock: AbstractContextManager[object] | None = None) -> RunCauses:
    """Acknowledged black holes are left out. The monitor is read under the `lock`, and the records without it."""
    if not lookup.has_fields and not lookup.has_rules:
        return RunCauses()
    with (lock := lock or nullcontext()):
        clusters = view.open_clusters()
        holes = [clusters[hole.id] for hole in view.snapshot().black_holes]
        most = max(LEAST_RECORDS, MOST_RECORDS // max(1, len(holes)))
        copies = [ClusterCopy.of(view, view.name(view.hub_of(hole)), most) for hole in holes]
        sample = RunSample.of(view, holes)
    # With no black hole, the fields are looked up all the same: a table that does not fit the log brings a notice.
    copies = surrounded(copies, sample, lookup)
    scored = {copy.alert.id: _scored(copy) for copy in copies if copy.alert}
    return RunCauses(
        causes=_across(chain.from_iterable(scored.values())),
        by_alert={alert: found[0][1] for alert, found in scored.items() if found},
        fields=_rates(view, lookup, lock) if lookup.has_fields else [],
        black_holes=len(copies),
        in_part=sum(not copy.complete for copy in copies),
    )
