"""The pairs within gold entities, a few at a time: one large entity has billions."""

import numpy as np

from er_monitor.model import Array


def pairs_within(entity: Array, cluster: Array, group: Array, size: Array, most: int) -> tuple[Array, Array, int]:
    """The pairs of rows that share an entity but not a group: both ends of the first `most`, and how many there are.

    A group lies within one cluster, whose `size` is given for each row. Pairs in two clusters come before pairs in
    one, and then those with the largest cluster come first.

    The rows are sorted by entity, cluster and group. A row's partners in other clusters then run from the end of its
    cluster to the end of its entity, and those in its own cluster from the end of its group to the end of its cluster.
    """
    order = np.lexsort((group, cluster, -size, entity))
    entity_end, cluster_end, group_end = (
        _end_of_run(*(column[order] for column in (entity, cluster, group)[:depth])) for depth in (1, 2, 3)
    )
    falling = np.argsort(-size[order], kind="stable")
    row = np.tile(falling, 2)
    start = np.append(cluster_end[falling], group_end[falling])
    partners = np.append(entity_end[falling], cluster_end[falling]) - start
    before = np.cumsum(partners) - partners
    run = np.repeat(np.arange(len(row)), np.clip(most - before, 0, partners))
    return order[row[run]], order[start[run] + np.arange(len(run)) - before[run]], int(partners.sum())


def _end_of_run(*columns: Array) -> Array:
    """For each row, the first later row that differs from it."""
    ends = np.append(np.flatnonzero(np.diff(columns, axis=1).any(axis=0)) + 1, len(columns[0]))
    return np.repeat(ends, np.diff(ends, prepend=0))
