"""Steps on numpy arrays that several analyses take."""

import numpy as np

from er_monitor.model import Array


def largest(values: Array, count: int) -> list[int]:
    """Where the largest values are, by falling value and then by rising index."""
    if len(values) <= count:
        candidates = np.arange(len(values))
    else:
        floor = np.partition(values, -count)[-count]
        candidates = np.append(np.flatnonzero(values > floor), np.flatnonzero(values == floor)[:count])
    return candidates[np.argsort(-values[candidates], kind="stable")][:count].tolist()


def components(count: int, left: Array, right: Array) -> Array:
    """The smallest member of each member's connected component.

    Each round hooks the larger root of every link under the smaller one, and then points all members at their roots.
    """
    part = np.arange(count)
    while len(left):
        one, other = part[left], part[right]
        np.minimum.at(part, np.maximum(one, other), np.minimum(one, other))
        while (part[part] != part).any():
            part = part[part]
        apart = part[left] != part[right]
        left, right = left[apart], right[apart]
    return part


def known(value: float) -> float | None:
    """None in place of NaN."""
    return None if np.isnan(value) else float(value)
