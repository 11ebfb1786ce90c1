"""Small numpy helpers that several analyses share."""

import numpy as np

from er_monitor.model import Array


def top_indices(values: Array, count: int) -> list[int]:
    """Return the indices of the `count` largest values, largest first. Ties go to the lower index."""
    if len(values) <= count:
        candidates = np.arange(len(values))
    else:
        floor = np.partition(values, -count)[-count]
        candidates = np.append(np.flatnonzero(values > floor), np.flatnonzero(values == floor)[:count])
    return candidates[np.argsort(-values[candidates], kind="stable")][:count].tolist()


def connected_components(count: int, left: Array, right: Array) -> Array:
    """Find the connected components of an undirected graph.

    Each round hooks the larger root of every edge under the smaller one, and then points all nodes at their roots.

    Args:
        count: The number of nodes, which are numbered from 0.
        left: One end of each edge; integers, shape (edges,).
        right: The other end of each edge; integers, shape (edges,).

    Returns:
        For each node, the smallest node of its component; int64, shape (count,).
    """
    root = np.arange(count)
    while len(left):
        left_root, right_root = root[left], root[right]
        np.minimum.at(root, np.maximum(left_root, right_root), np.minimum(left_root, right_root))
        while (root[root] != root).any():
            root = root[root]
        apart = root[left] != root[right]
        left, right = left[apart], right[apart]
    return root


def nan_to_none(value: float) -> float | None:
    """Return the value as a Python float, or None if it is NaN."""
    return None if np.isnan(value) else float(value)
