"""What changed between two runs, and whether for the worse."""

from dataclasses import dataclass

import numpy as np

from er_monitor.analysis.arrays import known, largest
from er_monitor.analysis.estimates.estimator import TAIL
from er_monitor.analysis.labelled import Fragmented, Labelled
from er_monitor.analysis.listing import Cluster
from er_monitor.analysis.partitions import LISTED, Groups, Pieces
from er_monitor.analysis.summary import Capture, Summary
from er_monitor.core.snapshot import MEASURES, Histogram
from er_monitor.core.view import View

# A black hole is the same one in both runs if this share of its records was together in one before.
SAME_BLACK_HOLE = 0.5


@dataclass(frozen=True)
class Records:
    """How many records both runs hold, and how many only one does."""

    shared: int
    removed: int
    added: int


@dataclass(frozen=True)
class Shattered(Fragmented):
    """An entity that is spread over more clusters than before."""

    ed_before: int


@dataclass(frozen=True)
class Movement:
    """One measure in both runs, and the interval of its change."""

    before: float | None
    after: float | None
    change: float | None
    low: float | None
    high: float | None
    significant_loss: bool


@dataclass(frozen=True)
class Diff:
    """What `diff` says of two runs."""

    changed: bool
    worse: bool
    significant_loss: bool
    records: Records
    unchanged: int
    merged: Groups
    split: Groups
    regrouped: Groups
    new_black_holes: list[Cluster]
    mended_black_holes: list[Cluster]
    ec_shift: Histogram
    ed_shift: Histogram
    shattered_entities: list[Shattered]
    accuracy: dict[str, Movement] | None
    before: Summary
    after: Summary


def _black_holes_only_in(side: int, runs: tuple[View, View], pieces: Pieces) -> list[Cluster]:
    run, other = runs[side], runs[1 - side]
    inherited = np.flatnonzero(np.isin(pieces.cluster[1 - side], list(other.open_clusters().values())))
    found = []
    for cluster in run.open_clusters().values():
        kept = pieces.size[inherited[pieces.cluster[side][inherited] == cluster]].max(initial=0)
        # One that has more than doubled is new; one is mended only when no part of it is left.
        if kept < SAME_BLACK_HOLE * run.clusters().size[cluster] if side else not kept:
            found.append(Cluster.of(run, cluster))
    return found


def _shift(before: Histogram, after: Histogram) -> Histogram:
    changes = {value: after.get(value, 0) - before.get(value, 0) for value in sorted({*before, *after})}
    return {value: change for value, change in changes.items() if change}


def _shattered(before: Labelled | None, after: Labelled | None) -> list[Shattered]:
    if not before or not after or before.gold is not after.gold:
        return []
    rise = after.ed - before.ed
    risen = (entity for entity in largest(rise, LISTED) if rise[entity] > 0)
    return [Shattered(**vars(after.fragments(entity)), ed_before=int(before.ed[entity])) for entity in risen]


def accuracy_change(before: Capture, after: Capture) -> dict[str, Movement] | None:
    """Both runs are resampled with the same weights, so that what they share cancels out."""
    if not before.snapshot.gold or not after.snapshot.gold:
        return None
    if before.estimate and after.estimate:
        old, new = before.estimate.values, after.estimate.values
        bounds = np.quantile((after.estimate.draws - before.estimate.draws).reshape(-1, 6), [TAIL, 1 - TAIL], axis=0)
    else:
        old, new = (np.array([*gold.observed.values()], float) for gold in (before.snapshot.gold, after.snapshot.gold))
        whole = not before.snapshot.sampled and not after.snapshot.sampled
        bounds = np.tile(new - old if whole else np.full(6, np.nan), (2, 1))
    change = new - old
    low, high = np.minimum(bounds[0], change), np.maximum(bounds[1], change)
    return {
        measure: Movement(
            known(old[at]), known(new[at]), known(change[at]), known(low[at]), known(high[at]), bool(high[at] < -1e-12)
        )
        for at, measure in enumerate(MEASURES)
    }


def diff(before: View, after: View) -> Diff:
    """Compare two runs that have one gold."""
    pieces, captures = Pieces(before, after), (Capture.of(before), Capture.of(after))
    old, new = (capture.summary() for capture in captures)
    accuracy = accuracy_change(*captures)
    records = Records(pieces.shared, old.records - pieces.shared, new.records - pieces.shared)
    appeared = _black_holes_only_in(1, (before, after), pieces)
    loss = accuracy is not None and any(accuracy[measure].significant_loss for measure in ("pair_f1", "bcubed_f1"))
    return Diff(
        changed=bool(records.removed or records.added or pieces.unchanged < len(pieces.size)),
        worse=loss or bool(appeared),
        significant_loss=loss,
        records=records,
        unchanged=pieces.unchanged,
        merged=pieces.groups(many_before=True, many_after=False),
        split=pieces.groups(many_before=False, many_after=True),
        regrouped=pieces.groups(many_before=True, many_after=True),
        new_black_holes=appeared,
        mended_black_holes=_black_holes_only_in(0, (before, after), pieces),
        ec_shift=_shift(old.gold.ec, new.gold.ec) if old.gold and new.gold else {},
        ed_shift=_shift(old.gold.ed, new.gold.ed) if old.gold and new.gold else {},
        shattered_entities=_shattered(captures[0].labelled, captures[1].labelled),
        accuracy=accuracy,
        before=old,
        after=new,
    )
