"""Cheap look-ups on the cluster of one record, which need no copy of it."""

import difflib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.detector.alerts import Alert
from er_monitor.core.view import View

NEAR_IDS_COMPARED = 2000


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


def near_ids(names: pa.Array, typed: str, most: int = 20) -> list[str]:
    """Return the `names` that are most like a mistyped or partial id, the likeliest first. Case is ignored.

    Only ids that hold one half of the typed text are compared. A single typing error leaves one half intact.
    """
    typed = typed.strip().lower().encode(errors="replace").decode()[:200]
    if not typed:
        return []
    middle = len(typed) // 2
    found: dict[str, None] = {}
    for text in filter(None, (typed, typed[middle:], typed[:middle])):
        holders = names.filter(pc.match_substring(names, text, ignore_case=True))
        closest = np.argsort(np.abs(pc.utf8_length(holders).to_numpy() - len(typed)), kind="stable")
        found |= dict.fromkeys(holders.take(closest[:NEAR_IDS_COMPARED]).to_pylist())
    likeness = {name: difflib.SequenceMatcher(None, name.lower()[:200], typed).ratio() for name in found}
    near = [name for name in found if typed in name.lower() or likeness[name] >= 0.6]
    return sorted(near, key=lambda name: (typed not in name.lower(), -likeness[name], name))[:most]
