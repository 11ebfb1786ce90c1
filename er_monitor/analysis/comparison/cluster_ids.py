"""Compare the cluster ids of two runs, and hand BEFORE's ids on to AFTER's clusters."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.comparison.cluster_overlap import ClusterOverlap
from er_monitor.core.snapshot import ratio
from er_monitor.core.view import View
from er_monitor.json_conversion import not_in_json
from er_monitor.model import LABEL_PREFIX, Array

NO_LABEL = -1
_CHANGES = pa.array(["relabelled", "merged", "split", "regrouped", "added", "removed"])
_ADDED, _REMOVED = 4, 5


class ClusterLabels(NamedTuple):
    """The cluster ids that a run's assignments give.

    Attributes:
        names: The distinct labels that some record holds.
        of_record: An index into `names`, or NO_LABEL, by record number; int32.
    """

    names: pa.LargeStringArray
    of_record: Array

    @classmethod
    def of(cls, view: View) -> Self:
        """Read the standing assignments of a run. A run of pairs has none."""
        of_record = np.full(len(view.clusters().size), NO_LABEL, np.int32)
        pairs = view.pairs()
        rows = np.flatnonzero(view.is_label(pairs.right) & (pairs.since > 0))
        labels, index = np.unique(pairs.right[rows], return_inverse=True)
        names = pc.utf8_slice_codeunits(view.names(labels), len(LABEL_PREFIX))
        # A record with an empty cluster is left alone by a label of its own, which starts with another space.
        given = ~np.asarray(pc.starts_with(names, " "))
        of_record[pairs.left[rows]] = np.where(given, np.cumsum(given) - 1, NO_LABEL)[index]
        return cls(names.filter(given), of_record)

    def held_by(self, records: Array) -> pa.LargeStringArray:
        """Return the label of each record, or null."""
        index = self.of_record[records]
        return self.names.take(pa.array(index, mask=index == NO_LABEL))


@dataclass(frozen=True)
class IdChanges:
    """What happened to the cluster ids.

    Attributes:
        moved_records: The records of both runs that had a label in BEFORE, and have another or none in AFTER.
        created: The labels that only AFTER has.
        retired: The labels that only BEFORE has.
        reused: The labels of both runs that no record holds in both.
        moved_share: `moved_records` as a share of the records of both runs.
    """

    moved_records: int
    created: int
    retired: int
    reused: int
    moved_share: float | None = not_in_json()


def _smallest_ids(view: View) -> pa.LargeStringArray:
    """Return the smallest record id of each cluster, by cluster number, with null where a number is not in use."""
    records = view.live_records()
    members = pa.table({"cluster": view.cluster_of(records), "id": view.names(records)})
    smallest = members.group_by("cluster").aggregate([("id", "min")])
    row = np.full(len(view.clusters().size), -1)
    row[smallest["cluster"].to_numpy()] = np.arange(len(smallest))
    return smallest["id_min"].combine_chunks().take(pa.array(row, mask=row < 0))


def _random_uuids(count: int) -> pa.LargeStringArray:
    """Return version 4 UUIDs as text. A loop over `uuid.uuid4` would take longer than reading the runs.

    >>> import uuid
    >>> uuid.UUID(_random_uuids(1)[0].as_py()).version
    4
    """
    octets = np.frombuffer(os.urandom(16 * count), np.uint8).reshape(count, 16).copy()
    octets[:, 6] = octets[:, 6] & 0x0F | 0x40
    octets[:, 8] = octets[:, 8] & 0x3F | 0x80
    digits = np.frombuffer(octets.tobytes().hex().encode(), np.uint8).reshape(count, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    offsets = np.arange(count + 1, dtype=np.int64) * 36
    return pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(text.tobytes()))


def _first_come_first_served(label: Array, cluster: Array) -> Array:
    """Go through claims of labels on clusters in order, and return a mask of those where both were still free."""
    granted = (np.bincount(label)[label] == 1) & (np.bincount(cluster)[cluster] == 1)
    contested = np.flatnonzero(~granted)
    labels_taken, clusters_taken = set(), set()
    for at, one, other in zip(contested, label[contested].tolist(), cluster[contested].tolist(), strict=True):
        if one not in labels_taken and other not in clusters_taken:
            granted[at] = True
            labels_taken.add(one)
            clusters_taken.add(other)
    return granted


class IdComparison:
    """The cluster ids of two runs side by side. It reads both views, which must not change while it is in use."""

    def __init__(self, before: View, after: View, overlap: ClusterOverlap) -> None:
        self._before = before
        self._after = after
        self._overlap = overlap
        self._old = ClusterLabels.of(before)
        self._new = ClusterLabels.of(after)
        self._both_labelled = bool(len(self._old.names) and len(self._new.names))

    def _shared_labels(self) -> tuple[Array, Array, Array]:
        """Return each label of AFTER as an index into BEFORE's or -2, and each shared record's label in both runs."""
        in_before = pc.index_in(self._new.names, self._old.names).fill_null(-2).to_numpy()
        new = np.append(in_before, NO_LABEL)[self._new.of_record[self._overlap.records_after]]
        return in_before, self._old.of_record[self._overlap.records_before], new

    def counts(self) -> IdChanges | None:
        """Count the changes, or return None unless both runs have cluster labels."""
        if not self._both_labelled:
            return None
        in_before, old, new = self._shared_labels()
        common = int(np.count_nonzero(in_before >= 0))
        moved = int(np.count_nonzero((old != new) & (old != NO_LABEL)))
        still_held = len(np.unique(old[(old == new) & (old != NO_LABEL)]))
        created, retired = len(self._new.names) - common, len(self._old.names) - common
        return IdChanges(moved, created, retired, common - still_held, ratio(moved, len(old)))

    @cached_property
    def changes(self) -> pa.Table:
        """The rows of `changes.csv`: `record`, `before`, `after` and `change`, by record.

        Where both runs have labels, it lists the records whose label differs. Otherwise it lists those whose
        cluster-mates differ, and a run with no labels names each cluster after its smallest record id.
        """
        overlap = self._overlap
        old, new = overlap.records_before, overlap.records_after
        was_split = np.bincount(overlap.before)[self._before.cluster_of(old)] > 1
        was_merged = np.bincount(overlap.after)[self._after.cluster_of(new)] > 1
        change = 2 * was_split + was_merged  # an index into _CHANGES
        listed = change > 0
        if self._both_labelled:
            _, old_label, new_label = self._shared_labels()
            listed = old_label != new_label
            change[old_label == NO_LABEL] = _ADDED
        removed = np.setdiff1d(self._before.live_records(), old, assume_unique=True)
        added = np.setdiff1d(self._after.live_records(), new, assume_unique=True)
        old, new = np.append(old[listed], removed), np.append(added, new[listed])

        def cluster_names(view: View, labels: ClusterLabels, records: Array) -> pa.Array:
            return labels.held_by(records) if len(labels.names) else _smallest_ids(view).take(view.cluster_of(records))

        no_before, no_after = (pa.nulls(len(records), pa.large_string()) for records in (added, removed))
        kinds = np.concatenate([np.full(len(added), _ADDED), change[listed], np.full(len(removed), _REMOVED)])
        columns = {
            "record": pa.concat_arrays([self._after.names(added), self._before.names(old)]),
            "before": pa.concat_arrays([no_before, cluster_names(self._before, self._old, old)]),
            "after": pa.concat_arrays([cluster_names(self._after, self._new, new), no_after]),
            "change": _CHANGES.take(kinds),
        }
        return pa.table(columns).sort_by("record")

    def _heirs(self) -> tuple[Array, Array]:
        """Return the labels of BEFORE that live on, and the cluster of AFTER that takes each."""
        label = self._old.of_record[self._overlap.records_before]
        records = self._overlap.records_after[label != NO_LABEL]
        members = {"label": label[label != NO_LABEL], "cluster": self._after.cluster_of(records)}
        grouped = pa.table(members | {"id": self._after.names(records)}).group_by(["label", "cluster"])
        cells = grouped.aggregate([("id", "count"), ("id", "min")])
        label, count = cells["label"].to_numpy(), cells["id_count"].to_numpy()
        most = np.zeros(len(self._old.names), np.int64)
        np.maximum.at(most, label, count)
        claims = cells.append_column("name", self._old.names.take(label)).filter(count == most[label])
        claims = claims.sort_by([("id_count", "descending"), ("name", "ascending"), ("id_min", "ascending")])
        label, cluster = claims["label"].to_numpy(), claims["cluster"].to_numpy()
        granted = _first_come_first_served(label, cluster)
        return label[granted], cluster[granted]

    @cached_property
    def stable_ids(self) -> pa.Table:
        """The rows of `stable_ids.csv`: each `record` of AFTER with the `id` of its cluster, by record.

        A label of BEFORE goes to the cluster that holds most of its records. Where several claim one cluster, the one
        with the most records there wins. Ties go to the smaller label, and then to the smaller record id.

        Any other cluster gets a random UUID. An id that was computed from the runs would come back whenever they did,
        and only a list of all retired ids could prevent that.
        """
        label, heir = self._heirs()
        sizes = self._after.clusters().size
        index = np.full(len(sizes), -1)
        index[heir] = label
        unnamed = np.flatnonzero((index < 0) & (sizes > 0))
        index[unnamed] = len(self._old.names) + np.arange(len(unnamed))
        names = pa.concat_arrays([self._old.names, _random_uuids(len(unnamed))])
        records = self._after.live_records()
        ids = names.take(index[self._after.cluster_of(records)])
        return pa.table({"record": self._after.names(records), "id": ids}).sort_by("record")
