"""Choose a few clusters that a later run split, to be shown with their records."""

from typing import NamedTuple

import numpy as np

from er_monitor.analysis.comparison.cluster_overlap import ClusterOverlap
from er_monitor.analysis.comparison.compared_run import ComparedRun
from er_monitor.model import Array

EXAMPLES = 3
MAX_RECORDS = 8


class SplitMember(NamedTuple):
    """A record of a split cluster: the part that it is now in, counted from 1, and its fields in each run."""

    part: int
    record: str
    before: dict[str, str]
    after: dict[str, str]


def split_examples(
    before: ComparedRun, after: ComparedRun, overlap: ClusterOverlap, in_black_hole: Array
) -> list[list[SplitMember]]:
    """Return the members of a few split clusters, by part. Those of about half of MAX_RECORDS are the easiest to read.

    `in_black_hole` says for each cell of the overlap whether its cluster in BEFORE is a black hole.
    """
    split = np.flatnonzero(np.bincount(overlap.before[~in_black_hole]) > 1)
    sizes = np.bincount(overlap.before, overlap.size)[split]
    chosen = split[np.argsort(np.abs(sizes - MAX_RECORDS // 2), kind="stable")[:EXAMPLES]]
    cluster_before = before.view.cluster_of(overlap.records_before)
    examples: list[list[tuple[int, str]]] = []
    for cluster in chosen:
        members = np.flatnonzero(cluster_before == cluster)
        part = np.unique(after.view.cluster_of(overlap.records_after[members]), return_inverse=True)[1]
        one_of_each = np.unique(part, return_index=True)[1].tolist()
        shown = list(dict.fromkeys([*one_of_each, *range(len(members))]))[:MAX_RECORDS]
        names = before.view.names(overlap.records_before[members[shown]]).to_pylist()
        examples.append(sorted(zip((part[shown] + 1).tolist(), names, strict=True)))
    ids = [record for example in examples for _, record in example]
    old, new = (dict(zip(ids, run.fields.fields_of(ids).to_pylist(), strict=False)) for run in (before, after))
    return [[SplitMember(part, name, old.get(name, {}), new.get(name, {})) for part, name in each] for each in examples]
