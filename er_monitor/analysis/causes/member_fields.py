"""Summarise the fields of a cluster's members: their conflicting values, and a listing by part."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.arrays import top_indices
from er_monitor.analysis.causes.field_lookup import normalise_values
from er_monitor.analysis.causes.results import Conflict, Member, Part, ValueCount
from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.model import Array

VALUES_LISTED = 5
PARTS_LISTED = 30
MEMBERS_LISTED = 300


def conflicts(fields: pa.Table) -> list[Conflict]:
    """List the fields that have several values, most values first. Case and empty values are ignored."""
    found = []
    for name in fields.column_names:
        values = fields[name].filter(pc.not_equal(fields[name], "")).combine_chunks()
        codes = normalise_values(values).dictionary_encode().indices.to_numpy()
        _, first, counts = np.unique(codes, return_index=True, return_counts=True)
        if len(counts) > 1:
            commonest = [
                ValueCount(values[first[at]].as_py(), int(counts[at])) for at in top_indices(counts, VALUES_LISTED)
            ]
            found.append(Conflict(name, len(counts), commonest))
    return sorted(found, key=lambda conflict: -conflict.distinct)


def by_part(cluster: ClusterCopy, fields: pa.Table, part: Array) -> list[Part]:
    """List members of the largest parts, always including the part of the record that was asked for.

    Args:
        cluster: The cluster.
        fields: One row for each member.
        part: int, (members,): the part that each member is in.
    """
    sizes = np.bincount(part[~cluster.is_label])
    shown = [each for each in top_indices(sizes, PARTS_LISTED) if sizes[each]]
    if part[0] not in shown:
        shown[-1] = int(part[0])
    parts = []
    for each in shown:
        rows = np.flatnonzero((part == each) & ~cluster.is_label)[: MEMBERS_LISTED // len(shown)]
        members = zip(rows.tolist(), fields.take(rows).to_pylist(), strict=True)
        parts.append(Part(int(sizes[each]), [Member(cluster.names[row], values) for row, values in members]))
    return parts
