"""Cheap look-ups on the cluster of one record, which need no copy of it."""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from er_monitor.core.detector.alerts import Alert
from er_monitor.core.view import View


@dataclass(frozen=True)
class ClusterRef:
    """The identity, size and alert of a cluster at one event position."""

    record: str  # the member that was asked for, as the log spells it
    hub: str
    size: int
    links: int
    ec: int
    alert: Alert | None
    position: int

    @classmethod
    def of(cls, view: View, record: str) -> Self:
        """Look up the cluster of the record with this id. Raises `NotFound` if it is unknown or deleted."""
        number = view.record(record)
        cluster = int(view.cluster_of(number))
        columns = view.clusters()
        size, ec = int(columns.size[cluster]), int(columns.ec[cluster])
        return cls(
            view.name(number),
            view.name(view.hub_of(cluster)),
            size,
            view.links_in(cluster),
            ec,
            view.alert_on(cluster),
            view.position,
        )


def members_of(view: View, record: str) -> pa.LargeStringArray:
    """Return the id of every record in the same cluster as `record`, in no particular order."""
    number = view.record(record)
    members, _ = view.members_and_pairs(
        number, 2 * int(view.clusters().size[view.cluster_of(number)])
    )  # each may hold a label
    return view.names(members[~view.is_label(members)])


def still_joined(view: View, pairs: pa.Table) -> bool:
    """Whether all the records in the `left` and `right` columns of `pairs` are live and in one cluster."""
    ends = view.find(pa.concat_arrays([pairs[side].cast(pa.string()).combine_chunks() for side in ("left", "right")]))
    return bool((ends >= 0).all() and (view.cluster_of(ends) == view.cluster_of(ends[0])).all())
