"""Rank the causes across all open black holes, and compute the rates of the fields."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from er_monitor.analysis.causes.background import RunSample
from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.causes.results import RULE, Cause, FieldRates, RunCauses
from er_monitor.analysis.causes.variation_and_homonymy import field_rates
from er_monitor.analysis.explanation.cluster_copy import MOST_RECORDS, ClusterCopy, with_background
from er_monitor.analysis.suspects.rank_by_fields import needs_fields, ordered_suspects
from er_monitor.core.detector.suspects import SUSPECTS_LISTED
from er_monitor.core.view import View
from er_monitor.model import Array

LISTED = 20
# The black holes share MOST_RECORDS equally, but each gets at least this many.
MIN_RECORDS = 1000


def _combined(causes: list[Cause]) -> Cause:
    """Combine the occurrences of one cause in several clusters."""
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
    """Return a black hole's causes, with their scores weighted by its size."""
    from er_monitor.analysis.causes.ranking import find_causes  # it loads SciPy

    return [(score * hole.size, assessment.cause()) for score, assessment in find_causes(hole)]


def _rank_across_clusters(scored: Iterable[tuple[float, Cause]]) -> list[Cause]:
    found: dict[tuple[bool, str, str], list[tuple[float, Cause]]] = {}
    for score, cause in scored:
        found.setdefault((cause.kind == RULE, cause.field, cause.value.lower()), []).append((score, cause))
    best = sorted(found.values(), key=lambda each: -sum(score for score, _ in each))[:LISTED]
    return [_combined([cause for _, cause in each]) for each in best]


def _rates(view: View, lookup: FieldLookup, lock: AbstractContextManager[object]) -> list[FieldRates]:
    with lock:
        records = view.live_records()
        cluster = np.full(records.max(initial=-1) + 1, -1, np.int32)
        cluster[records] = view.cluster_of(records)

    def find(ids: pa.StringArray) -> Array:
        with lock:
            return view.find(ids)

    return field_rates(lookup.scan(find), cluster)


def run_causes(view: View, lookup: FieldLookup, lock: AbstractContextManager[object] | None = None) -> RunCauses:
    """Find what holds a run's unacknowledged black holes together.

    Args:
        view: The engine.
        lookup: The records' fields and the decisions' rules.
        lock: Held while the engine is read, but not while the records are.
    """
    if not lookup.has_fields and not lookup.has_rules:
        return RunCauses()
    with (lock := lock or nullcontext()):
        clusters = view.open_clusters()
        snapshot = view.snapshot()
        holes = [clusters[hole.id] for hole in snapshot.black_holes]
        most = max(MIN_RECORDS, MOST_RECORDS // max(1, len(holes)))
        copies = [ClusterCopy.of(view, view.name(view.hub_of(hole)), most) for hole in holes]
        sample = RunSample.of(view, holes)
    # Look the fields up even with no black hole, so that a table whose ids do not match the log raises its notice.
    copies = with_background(copies, sample, lookup)
    scored = {copy.alert.id: _scored(copy) for copy in copies if copy.alert}
    by_fields = needs_fields(snapshot.suspects, lookup)
    return RunCauses(
        causes=_rank_across_clusters(chain.from_iterable(scored.values())),
        by_alert={alert: found[0][1] for alert, found in scored.items() if found},
        fields=_rates(view, lookup, lock) if lookup.has_fields else [],
        black_holes=len(copies),
        in_part=sum(not copy.complete for copy in copies),
        studied=frozenset(scored),
        ids_match_nothing=bool(copies) and all(copy.lacks_fields for copy in copies),
        suspects=tuple(ordered_suspects(view, lookup, lock)[:SUSPECTS_LISTED]) if by_fields else None,
    )
