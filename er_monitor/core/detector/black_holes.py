"""Follow suspect clusters through merges and splits, and keep one alert on each."""

from collections import deque
from dataclasses import dataclass, replace

from er_monitor.core.detector.alerts import BLACK_HOLE, Alert, Ledger
from er_monitor.core.detector.evidence import examine
from er_monitor.core.detector.norms import Norms, next_review
from er_monitor.core.detector.rules import SUSPECTED, Evidence, verdict
from er_monitor.core.detector.storm import StormGuard
from er_monitor.core.graph import NEVER, Graph
from er_monitor.errors import NotFound, quoted

# A black hole that returns within this many events reopens its alert, which then resolves
# only after as many calm ones. So a link that comes and goes makes three changes, not hundreds.
RELAPSE_EVENTS = 1000

MARKED_GROWTH = 1.5
LARGEST_REFRESHED = 20


@dataclass
class _Case:
    alert: Alert
    admitted_size: int
    member: int
    worst: tuple[int, tuple[str, ...]]  # the size and reasons at its largest, which a resolved alert keeps
    relapsed: bool = False
    downgraded: bool = False  # a status falls only once, so that it cannot flap
    calm_since: int | None = None


class BlackHoles:
    def __init__(self, graph: Graph, ledger: Ledger) -> None:
        self._graph, self._ledger = graph, ledger
        self._cases: dict[int, _Case] = {}  # by cluster
        self._mended: deque[tuple[Alert, int]] = deque(maxlen=100)  # each with the number of a member
        self.storm = StormGuard()
        self.norms = Norms.of(graph.state.sizes, 0)
        self.next_review = 0
        graph.totals["max_ec"] = graph.settings.max_ec
        graph.totals["max_size"] = graph.settings.max_size or NEVER
        self.review()

    def review(self) -> None:
        """The periodic work: refresh the norms, and settle the alerts that time or new norms decide."""
        graph, before = self._graph, self.norms
        self.norms = Norms.of(graph.state.sizes[: graph.totals["largest"] + 1], int(graph.totals["clusters"]))
        self.next_review = next_review(graph.position)
        self.storm.recover()
        self._aim()
        risen = self.norms.limit > before.limit
        for cluster, case in list(self._cases.items()):
            if case.calm_since is not None or (risen and case.alert.size < self.norms.limit):
                self._look(cluster)

    def notice(self, notices: list[tuple[int, int, int]]) -> None:
        """Take in the merges and splits of one event."""
        origins: dict[int, int] = {}  # the clusters to look at, and which one each came from
        for cluster, other, split in notices:
            origins.setdefault(cluster, cluster)
            if split:
                origins[other] = origins[cluster]
            else:
                origins.pop(other, None)
                self._follow_merge(cluster, other)
        # Where a split leaves the trouble in the piece that broke off, the alert goes with the piece.
        pieces = [(piece, origin) for piece, origin in origins.items() if piece != origin]
        for piece, origin in sorted(pieces, key=lambda pair: -self._graph.size_of(pair[0])):
            free = origin in self._cases and piece not in self._cases
            if free and not verdict(self._examine(origin)) and verdict(self._examine(piece)):
                self._cases[piece] = self._cases.pop(origin)
        for cluster in origins:
            self._look(cluster)

    def gold_changed(self) -> None:
        graph = self._graph
        touched = graph.state.records["cluster"][graph.gold_records]
        rows = graph.state.clusters[touched]
        suspect = (rows["entities"] >= graph.settings.max_ec) | (rows["records"] >= self.norms.limit)
        for cluster in sorted({*self._cases, *touched[suspect].tolist()}):
            self._look(cluster)

    def alert_on(self, cluster: int) -> Alert | None:
        case = self._cases.get(cluster)
        return case.alert if case else None

    def open_clusters(self) -> dict[str, int]:
        """The cluster of each open alert, largest first."""
        clusters = sorted(self._cases, key=lambda cluster: -self._graph.size_of(cluster))
        return {self._cases[cluster].alert.id: cluster for cluster in clusters}

    def acknowledgeable(self, record: str) -> int:
        cluster = self._graph.cluster_of(self._graph.record(record))
        if cluster not in self._cases:
            raise NotFound(f"the cluster of {quoted(record)} has no open alert to acknowledge")
        return cluster

    def acknowledge(self, record: str) -> None:
        cluster = self.acknowledgeable(record)
        size = self._graph.size_of(cluster)
        self._write(self._cases[cluster], "acknowledged", acknowledged_size=size, size=size)

    def refreshed(self, cluster: int, reasons: bool = True) -> Alert:
        """An open alert as its cluster stands at this moment. Nothing is changed by asking."""
        alert = replace(self._cases[cluster].alert, size=self._graph.size_of(cluster))
        if reasons and (found := verdict(evidence := self._examine(cluster))):
            return replace(alert, reasons=found[1], member=evidence.hub)
        return alert

    def current(self) -> dict[str, Alert]:
        ranked = enumerate(self.open_clusters().items())
        return {name: self.refreshed(cluster, rank < LARGEST_REFRESHED) for rank, (name, cluster) in ranked}

    def _aim(self) -> None:
        self._graph.totals["look_from"] = self.storm.smallest_admitted(self.norms.limit)

    def _examine(self, cluster: int) -> Evidence:
        return examine(self._graph, cluster, self.norms, alerting=cluster in self._cases)

    def _write(self, case: _Case, what: str | None, **changed: object) -> None:
        case.alert = self._ledger.write(self._graph.position, what, case.alert, **changed)

    def _follow_merge(self, kept: int, gone: int) -> None:
        cases = [self._cases.pop(cluster) for cluster in (kept, gone) if cluster in self._cases]
        # The older alert goes on, unless it was acknowledged and the other was not.
        cases.sort(key=lambda case: (not case.alert.firing, case.alert.opened_at, case.alert.id))
        if cases:
            self._cases[kept] = cases[0]
        for case in cases[1:]:
            self.storm.release(case.admitted_size)
            self._write(case, "merged", resolved_at=self._graph.position, merged_into=cases[0].alert.id)

    def _look(self, cluster: int) -> None:
        evidence = self._examine(cluster)
        found, case = verdict(evidence), self._cases.get(cluster)
        if found and case:
            self._update(case, evidence, *found)
        elif found:
            self._open(cluster, evidence, *found)
        elif case:
            self._calm(cluster, case)
        row = self._graph.state.clusters[cluster]
        row["looked"], row["watched"] = evidence.size, bool(found) or cluster in self._cases

    def _open(self, cluster: int, evidence: Evidence, status: str, reasons: tuple[str, ...]) -> None:
        graph, size = self._graph, evidence.size
        if not self.storm.admit(size):
            return
        self._aim()
        now = {"status": status, "reasons": reasons, "size": size, "member": evidence.hub}
        for alert, member in self._mended:
            recent = graph.position - (alert.resolved_at or 0) <= RELAPSE_EVENTS
            if recent and graph.cluster_of(member) == cluster:
                self._mended.remove((alert, member))
                self._cases[cluster] = _Case(alert, size, evidence.hub_number, (size, reasons), relapsed=True)
                self._write(self._cases[cluster], "reopened", resolved_at=None, acknowledged_size=None, **now)
                return
        name = self._ledger.new_id("bh", graph.position)
        alert = Alert(name, BLACK_HOLE, graph.position, reasons, record=evidence.hub, opened_size=size)
        self._cases[cluster] = _Case(alert, size, evidence.hub_number, (size, reasons))
        self._write(self._cases[cluster], "opened", **now)

    def _update(self, case: _Case, evidence: Evidence, status: str, reasons: tuple[str, ...]) -> None:
        before, size = case.alert, evidence.size
        case.calm_since, case.member, case.worst = None, evidence.hub_number, max(case.worst, (size, reasons))
        self._write(case, None, reasons=reasons, size=size, member=evidence.hub)
        if before.acknowledged_size and size >= MARKED_GROWTH * before.acknowledged_size:
            self._write(case, "outgrew its acknowledgement", acknowledged_size=None)
        if status != before.status and not (case.downgraded and status == SUSPECTED):
            case.downgraded |= status == SUSPECTED
            self._write(case, status, status=status)
        doublings = (size // before.opened_size).bit_length() - 1
        if doublings > before.doublings:
            self._write(case, "escalated" if case.alert.firing else None, doublings=doublings)

    def _calm(self, cluster: int, case: _Case) -> None:
        position = self._graph.position
        if case.calm_since is None:
            case.calm_since = position
        if case.relapsed and position - case.calm_since < RELAPSE_EVENTS:
            return
        del self._cases[cluster]
        self.storm.release(case.admitted_size)
        self._write(case, "resolved", resolved_at=position, size=case.worst[0], reasons=case.worst[1])
        self._mended.append((case.alert, case.member))
