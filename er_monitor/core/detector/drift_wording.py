"""Say how the scores have drifted: in which direction, by how much, and in which rule or segment."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from er_monitor.errors import quoted
from er_monitor.model import Array

_LARGEST = 1e100  # scores are clipped to this, so that their squares are finite


class ScoreFigures(NamedTuple):
    """A summary of the scores of a stretch of decisions."""

    mean: float
    deviation: float
    groups: Sequence[tuple[str, str, float, float]]  # each rule's or segment's kind, name, share and mean

    @classmethod
    def of(cls, scores: Array, groups: Array, names: Sequence[tuple[str, str]]) -> Self:
        """Summarise float64 (n,) scores. `groups` is uint8 (kinds, n), and holds indexes into `names`."""
        scores = np.clip(scores, -_LARGEST, _LARGEST)
        found = [
            (*names[code], float(np.mean(codes == code)), float(scores[codes == code].mean()))
            for codes in groups
            for code in np.unique(codes)
            if names[code][1]
        ]
        return cls(float(scores.mean()), float(scores.std()), sorted(found))


def _main_groups(before: ScoreFigures, after: ScoreFigures) -> Iterator[str]:
    """Yield a clause for each rule or segment that accounts for most of the move of the mean, beyond its share."""
    was, now = ({(kind, name): (share, mean) for kind, name, share, mean in each.groups} for each in (before, after))
    for kind, name in sorted(was.keys() | now.keys()):
        (old_share, old_mean), (share, mean) = (each.get((kind, name), (0.0, 0.0)) for each in (was, now))
        part = (share * (mean - before.mean) - old_share * (old_mean - before.mean)) / (after.mean - before.mean)
        if part >= max(0.6, 1.25 * share, 1.25 * old_share):
            means = f"its mean went from {old_mean:.3g} to {mean:.3g}, and " if share and old_share else ""
            shares = f"its share of the decisions went from {old_share:.0%} to {share:.0%}"
            yield f"most of the shift is in the {kind} {quoted(name)}: {means}{shares}"


def describe_shift(before: ScoreFigures, after: ScoreFigures) -> tuple[str, ...]:
    """Return the reasons of a drift alert."""
    means = f"their mean went from {before.mean:.3g} to {after.mean:.3g}"
    if abs(after.mean - before.mean) > abs(after.deviation - before.deviation) / 2:
        return f"the scores have {'risen' if after.mean > before.mean else 'fallen'}: {means}", *_main_groups(
            before, after
        )
    change = "spread out" if after.deviation > before.deviation else "drawn together"
    deviations = f"their standard deviation went from {before.deviation:.3g} to {after.deviation:.3g}"
    return (f"the scores have {change}: {deviations}, and {means}",)


def describe_settling(before: ScoreFigures | None, now: ScoreFigures) -> str:
    """Say where the scores have come to rest, beside where they were before the shift if that is known."""
    figures = f"a mean of {now.mean:.3g} and a standard deviation of {now.deviation:.3g}"
    if not before:
        return f"the scores have stopped moving at {figures}, which need not be where they were"
    if max(abs(now.mean - before.mean), abs(now.deviation - before.deviation)) <= before.deviation / 20:
        return f"the scores are back near where they were, with {figures}"
    earlier = f"{before.mean:.3g} and {before.deviation:.3g}"
    return f"the scores have stopped moving, but have not gone back: they have {figures}, against {earlier} before"
