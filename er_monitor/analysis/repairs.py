"""A repair: links to retract, with what that would leave."""

import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
import pyarrow as pa

from er_monitor.analysis.arrays import components
from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.core.snapshot import Histogram, histogram
from er_monitor.model import Array


@dataclass(frozen=True)
class Rejection:
    """An event that retracts a link."""

    left: str
    right: str
    match: bool = False


def rejections(pairs: pa.Table) -> Iterator[Rejection]:
    """An event for each row of `left` and `right` ids."""
    return map(Rejection, pairs["left"].to_pylist(), pairs["right"].to_pylist())


@dataclass(frozen=True)
class Preview:
    """What a repair would leave."""

    number: int
    id: str
    recommended: bool
    kind: str
    description: str
    links_cut: int
    parts: int
    sizes: list[int]  # the largest
    resolves: bool | None  # None if the cluster is no suspect, or was studied only in part
    suspect_parts: int | None  # how many of the parts the rules would still object to
    ec: Histogram | None
    ed: Histogram | None


@dataclass(frozen=True)
class Repair:
    """A set of links to retract."""

    cluster: ClusterCopy
    kind: str
    description: str
    cut: Array  # the pairs to reject

    @cached_property
    def parts(self) -> Array:
        """The part in which each member ends."""
        kept = self.cluster.linked & ~self.cut
        return components(len(self.cluster.names), self.cluster.left[kept], self.cluster.right[kept])

    @cached_property
    def sizes(self) -> Array:
        """The sizes of the parts, falling."""
        sizes = np.bincount(self.parts[~self.cluster.is_label])
        return -np.sort(-sizes[sizes > 0])

    @cached_property
    def modularity(self) -> float:
        """The share of links that stay inside the parts, less the share that would by chance."""
        one, other = (self.parts[side[self.cluster.linked]] for side in (self.cluster.left, self.cluster.right))
        ends = np.bincount(np.append(one, other)) / (2 * len(one))
        return float((one == other).mean() - (ends**2).sum())

    @cached_property
    def still_suspect(self) -> Array | None:
        """Whether each member ends in a part that the rules object to. None where that was not worked out."""
        return self.cluster.rehearsal.still_suspect(self.cut) if self.cluster.rehearsal else None

    @property
    def resolves(self) -> bool | None:
        """Whether it ends the cluster's alert."""
        return None if self.still_suspect is None else not self.still_suspect.any()

    @property
    def suspect_parts(self) -> int | None:
        """How many such parts there are. One keeps the alert, and any other gets its own."""
        return None if self.still_suspect is None else len(np.unique(self.parts[self.still_suspect]))

    def graph_of_parts(self) -> nx.Graph:
        """The parts, joined where a link between them is cut."""
        ends = self.parts[self.cluster.left[self.cut]], self.parts[self.cluster.right[self.cut]]
        return nx.Graph(np.unique(ends, axis=1).T.tolist())

    @cached_property
    def order(self) -> Array:
        """The pairs to reject, in an order that raises no new alert on the way.

        In any other order the cluster could break into large pieces, each a black hole until its turn came. So the
        finished parts are peeled off one by one, the farthest from the largest first, and the rest stays in one piece.
        """
        pairs = np.flatnonzero(self.cut)
        one, other = self.parts[self.cluster.left[pairs]], self.parts[self.cluster.right[pairs]]
        suspect = self.still_suspect
        stays = np.bincount(self.parts if suspect is None or not suspect.any() else self.parts[suspect]).argmax()
        turn = np.zeros(len(self.parts), int)
        reached = [part for _, part in nx.bfs_edges(self.graph_of_parts(), stays)]
        turn[reached] = np.arange(1, len(reached) + 1)
        # Links within a part split nothing, and go before all others.
        return pairs[np.argsort(-np.where(one == other, len(turn), np.maximum(turn[one], turn[other])), kind="stable")]

    @cached_property
    def id(self) -> str:
        """The same for any repair that rejects the same pairs, whichever member was asked about."""
        ids = np.array([zlib.crc32(name.encode()) for name in self.cluster.names], np.uint64)
        ends = np.sort([ids[self.cluster.left[self.cut]], ids[self.cluster.right[self.cut]]], axis=0)
        return hashlib.sha256(np.sort(ends[0] << 32 | ends[1]).tobytes()).hexdigest()[:16]

    def pairs(self) -> pa.Table:
        """The `left` and `right` ids of the pairs to reject, in order."""
        names, ends = (
            pa.array(self.cluster.names, pa.string()),
            {"left": self.cluster.left, "right": self.cluster.right},
        )
        return pa.table({side: pa.DictionaryArray.from_arrays(at[self.order], names) for side, at in ends.items()})

    def events(self) -> Iterator[Rejection]:
        """What to add to the log."""
        return rejections(self.pairs())

    def preview(self, number: int, recommended: bool) -> Preview:
        """The sizes that it leaves, what becomes of the alert, and the EC and ED where there is gold."""
        cluster, ec, ed = self.cluster, None, None
        if (labelled := cluster.entity >= 0).any():
            part, entity = np.unique([self.parts[labelled], cluster.entity[labelled]], axis=1)
            ec, ed = _histogram(np.bincount(part)), _histogram(cluster.entity_ed - 1 + np.bincount(entity))
        return Preview(
            number=number,
            id=self.id,
            recommended=recommended,
            kind=self.kind,
            description=self.description,
            links_cut=int(self.cut.sum()),
            parts=len(self.sizes),
            sizes=self.sizes[:20].tolist(),
            resolves=self.resolves,
            suspect_parts=self.suspect_parts,
            ec=ec,
            ed=ed,
        )


def _histogram(values: Array) -> Histogram:
    return histogram(np.bincount(values[values > 0]))
