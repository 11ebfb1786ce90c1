"""Enumerate a limited number of the pairs within gold entities, as one large entity can have billions."""

import numpy as np

from er_monitor.model import Array


def pairs_within(entity: Array, cluster: Array, group: Array, size: Array, limit: int) -> tuple[Array, Array, int]:
    """List pairs of rows that share an entity but not a group.

    Pairs in two clusters come before pairs in one, and within each kind those with the largest cluster come
    first.

    The rows are sorted by entity, cluster and group. A row's partners in other clusters then run from the end of
    its cluster to the end of its entity, and those in its own cluster from the end of its group to the end of its
    cluster.

    Args:
        entity: Each row's entity. Like the other arrays, integers of shape (rows,).
        cluster: Each row's cluster.
        group: Each row's group, which lies within one cluster.
        size: The size of each row's cluster.
        limit: How many pairs to list at most.

    Returns:
        The left and the right rows of the listed pairs, and the number of all such pairs.
    """
    order = np.lexsort((group, cluster, -size, entity))
    entity_end, cluster_end, group_end = (
        _end_of_run(*(column[order] for column in (entity, cluster, group)[:depth])) for depth in (1, 2, 3)
    )
    largest_first = np.argsort(-size[order], kind="stable")
    row = np.tile(largest_first, 2)
    start = np.append(cluster_end[largest_first], group_end[largest_first])
    partners = np.append(entity_end[largest_first], cluster_end[largest_first]) - start
    before = np.cumsum(partners) - partners
    run = np.repeat(np.arange(len(row)), np.clip(limit - before, 0, partners))
    return order[row[run]], order[start[run] + np.arange(len(run)) - before[run]], int(partners.sum())


def _end_of_run(*columns: Array) -> Array:
    """Return, for each row, the index of the first later row that differs from it in any column."""
    ends = np.append(np.flatnonzero(np.diff(columns, axis=1).any(axis=0)) + 1, len(columns[0]))
    return np.repeat(ends, np.diff(ends, prepend=0))
