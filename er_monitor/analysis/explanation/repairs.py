"""Repairs: sets of links to retract from a cluster, with a preview of the result."""

import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
import pyarrow as pa

from er_monitor.analysis.arrays import connected_components
from er_monitor.analysis.explanation.cluster_copy import ClusterCopy
from er_monitor.core.snapshot import Histogram, histogram
from er_monitor.json_conversion import Json
from er_monitor.model import Array


def rejections(pairs: pa.Table) -> Iterator[Json]:
    """Return a rejecting event for each row of a table of `left` and `right` ids."""
    return (pair | {"match": False} for pair in pairs.to_pylist())


@dataclass(frozen=True)
class Preview:
    """The predicted outcome of a repair."""

    number: int
    id: str
    recommended: bool
    kind: str
    description: str
    links_cut: int
    true_links_cut: int | None  # those that labels show to be true; None if they judge no link
    parts: int
    sizes: list[int]  # the largest
    resolves: bool | None  # None if the cluster is not flagged, or was analysed only in part
    suspect_parts: int | None  # how many of the parts the rules would still flag
    ec: Histogram | None
    ed: Histogram | None


@dataclass(frozen=True)
class Repair:
    """A set of links to retract from one cluster."""

    cluster: ClusterCopy
    kind: str
    description: str
    cut: Array  # bool, (pairs,): the pairs to reject

    @cached_property
    def parts(self) -> Array:
        """int, (members,): the part in which each member ends, numbered by its smallest member."""
        kept = self.cluster.linked & ~self.cut
        return connected_components(len(self.cluster.names), self.cluster.left[kept], self.cluster.right[kept])

    @cached_property
    def sizes(self) -> Array:
        """int, (parts,): the number of records in each part, largest first."""
        sizes = np.bincount(self.parts[~self.cluster.is_label])
        return -np.sort(-sizes[sizes > 0])

    @cached_property
    def modularity(self) -> float:
        """The share of links that stay inside the parts, less the share that would by chance."""
        one, other = (self.parts[side[self.cluster.linked]] for side in (self.cluster.left, self.cluster.right))
        ends = np.bincount(np.append(one, other)) / (2 * len(one))
        return float((one == other).mean() - (ends**2).sum())

    @cached_property
    def still_flagged(self) -> Array | None:
        """bool, (members,): whether each ends in a part that the rules flag. None with no simulation."""
        return self.cluster.simulation.still_flagged(self.cut) if self.cluster.simulation else None

    @property
    def resolves(self) -> bool | None:
        """Whether it ends the cluster's alert."""
        return None if self.still_flagged is None else not self.still_flagged.any()

    @property
    def suspect_parts(self) -> int | None:
        """How many parts the rules would flag. One of them keeps the alert, and each other gets its own."""
        return None if self.still_flagged is None else len(np.unique(self.parts[self.still_flagged]))

    @cached_property
    def cells(self) -> tuple[Array, Array, Array]:
        """The contingency of parts and gold entities: the part, the entity and the records of each cell."""
        labelled = self.cluster.entity >= 0
        (part, entity), records = np.unique(
            [self.parts[labelled], self.cluster.entity[labelled]], axis=1, return_counts=True
        )
        return part, entity, records

    @property
    def top_ec(self) -> int:
        """The most gold entities that it leaves in one part."""
        return int(np.bincount(self.cells[0]).max(initial=0))

    @property
    def true_links_cut(self) -> int:
        """How many of the links that it cuts are known to be true."""
        return int((self.cut & (self.cluster.judged > 0)).sum())

    @property
    def left_joined(self) -> int:
        """How many of the pairs in `cluster.different` it leaves in one part."""
        one, other = self.parts[self.cluster.different]
        return int((one == other).sum())

    def disagreements(self, doubtful: Array) -> int:
        """Count the pairs of members that the result treats against the evidence, as correlation clustering does.

        For two records that both have a gold entity, the evidence is the gold. Any other two belong together if they
        are linked, unless labels show that link to be false or it is in the mask `doubtful`.
        """
        cluster = self.cluster
        part, entity, records = self.cells
        labelled_together = _pairs_in(np.bincount(part, records))
        by_gold = labelled_together + _pairs_in(np.bincount(entity, records)) - 2 * _pairs_in(records)
        unlabelled = (cluster.entity[cluster.left] < 0) | (cluster.entity[cluster.right] < 0)
        trusted = cluster.decided & unlabelled & (cluster.judged >= 0) & (~doubtful | (cluster.judged > 0))
        kept = int((trusted & (self.parts[cluster.left] == self.parts[cluster.right])).sum())
        return by_gold + _pairs_in(self.sizes) - labelled_together + int(trusted.sum()) - 2 * kept

    def graph_of_parts(self) -> nx.Graph:
        """Return a graph of the parts, with an edge wherever a link between two of them is cut."""
        ends = self.parts[self.cluster.left[self.cut]], self.parts[self.cluster.right[self.cut]]
        return nx.Graph(np.unique(ends, axis=1).T.tolist())

    @cached_property
    def order(self) -> Array:
        """The pairs to reject, in an order that raises no new alert on the way.

        In any other order the cluster could break into large pieces, each a black hole until its step came. So the
        finished parts are peeled off one by one, the farthest from the largest first, and the rest stays in one piece.
        """
        pairs = np.flatnonzero(self.cut)
        one, other = self.parts[self.cluster.left[pairs]], self.parts[self.cluster.right[pairs]]
        suspect = self.still_flagged
        stays = np.bincount(self.parts if suspect is None or not suspect.any() else self.parts[suspect]).argmax()
        step = np.zeros(len(self.parts), int)
        reached = [part for _, part in nx.bfs_edges(self.graph_of_parts(), stays)]
        step[reached] = np.arange(1, len(reached) + 1)
        # Links within a part split nothing, and go before all others.
        return pairs[np.argsort(-np.where(one == other, len(step), np.maximum(step[one], step[other])), kind="stable")]

    @cached_property
    def id(self) -> str:
        """A hash of the rejected pairs. It does not depend on which member was asked about."""
        ids = np.array([zlib.crc32(name.encode()) for name in self.cluster.names], np.uint64)
        ends = np.sort([ids[self.cluster.left[self.cut]], ids[self.cluster.right[self.cut]]], axis=0)
        return hashlib.sha256(np.sort(ends[0] << 32 | ends[1]).tobytes()).hexdigest()[:16]

    def pairs(self) -> pa.Table:
        """Return the `left` and `right` ids of the pairs to reject, in the order to apply them."""
        names = pa.array(self.cluster.names, pa.string())
        ends = {"left": self.cluster.left, "right": self.cluster.right}
        return pa.table({side: pa.DictionaryArray.from_arrays(at[self.order], names) for side, at in ends.items()})

    def events(self) -> Iterator[Json]:
        """Return the rejections to append to the log, in order."""
        return rejections(self.pairs())

    def preview(self, number: int, recommended: bool) -> Preview:
        """Predict the sizes of the parts, what becomes of the alert, and with gold the EC and ED."""
        cluster = self.cluster
        ec = ed = None
        part, entity, _ = self.cells
        if len(part):
            ec, ed = _histogram(np.bincount(part)), _histogram(cluster.entity_ed - 1 + np.bincount(entity))
        return Preview(
            number=number,
            id=self.id,
            recommended=recommended,
            kind=self.kind,
            description=self.description,
            links_cut=int(self.cut.sum()),
            true_links_cut=self.true_links_cut if cluster.judged[cluster.decided].any() else None,
            parts=len(self.sizes),
            sizes=self.sizes[:20].tolist(),
            resolves=self.resolves,
            suspect_parts=self.suspect_parts,
            ec=ec,
            ed=ed,
        )


def _pairs_in(sizes: Array) -> int:
    return int(sizes.astype(np.int64) @ (sizes.astype(np.int64) - 1)) // 2


def _histogram(values: Array) -> Histogram:
    return histogram(np.bincount(values[values > 0]))
