"""Keep one alert on each suspect cluster, through merges and splits.

The kernel knows which clusters are suspect at every position, and pauses when that bears on an alert. It may also
pause for nothing, depending on how clusters happen to be numbered, so a needless look must change nothing.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

from er_monitor.core.compiled.predicates import ALERTING
from er_monitor.core.compiled.state import NEVER, NONE
from er_monitor.core.detector.alerts import BLACK_HOLE, Alert, Ledger
from er_monitor.core.detector.cases import MARKED_GROWTH, Case, Seen, breaches_of
from er_monitor.core.detector.rules import SUSPECTED, fill_rules, reasons_for, status_of
from er_monitor.core.detector.storm import StormGuard, size_class
from er_monitor.core.graph import Graph
from er_monitor.errors import NotFound, UsageError, quoted
from er_monitor.model import Acknowledgement

# A black hole that returns within this many events reopens its alert. From then on the alert still follows its
# cluster at once, but users are told that it has resolved only after as many calm events, and are not told of a
# relapse before that. So a link that comes and goes makes three changes, not hundreds.
RELAPSE_EVENTS = 1000
MENDED_KEPT = 100

LARGEST_REFRESHED = 20


class BlackHoles:
    """The alerts on one graph's clusters."""

    def __init__(self, graph: Graph, ledger: Ledger) -> None:
        self._graph, self._ledger = graph, ledger
        self._max_ec = NEVER if "many-entities" in graph.settings.disable_rule else graph.settings.max_ec
        self.cases: dict[int, Case] = {}  # by cluster
        self._mended: deque[Case] = deque()  # resolved within RELAPSE_EVENTS, oldest first
        self.storm = StormGuard(graph)
        fill_rules(graph.state.rules[0], graph.settings)

    @property
    def deadline(self) -> int | None:
        """The position at which the oldest resolved alert will have been calm for long enough."""
        return (self._mended[0].alert.resolved_at or 0) + RELAPSE_EVENTS if self._mended else None

    def keep_up(self) -> None:
        """Call this whenever the kernel returns. It must not run past `deadline`."""
        if self._graph.totals["wake"]:
            self._follow()
        while self._mended and self.deadline == self._graph.position:
            self._let_go()

    def _follow(self) -> None:
        """Take in what the event did at which the kernel has paused."""
        totals, due = self._graph.totals, self._graph.due()
        split, gone, kept = int(totals["split_from"]), int(totals["merged_from"]), int(totals["merged_into"])
        pieces = due[: totals["pieces"]]
        parted = self.cases.pop(split, None)
        if gone != NONE:
            if gone in self.cases:
                self.place(self.cases.pop(gone), kept)
            due.append(kept)
        if parted:
            pieces.append(kept if gone == split else split)
            self._bequeath(parted, pieces)
            due += pieces
        self.settle(due)

    def settle(self, clusters: list[int]) -> None:
        """Bring the alerts of these clusters up to date, and open new ones as far as there is room."""
        for cluster in sorted({*clusters} & self.cases.keys(), key=lambda cluster: _age(self.cases[cluster])):
            self._look(cluster)
        signs = {cluster: self._graph.evidence(cluster)["signs"] for cluster in clusters if cluster not in self.cases}
        suspects = {cluster for cluster, found in signs.items() if found & ALERTING}
        for cluster in self.storm.in_order([*suspects.union(self.storm.next_in_line())]):
            self._open(cluster)

    def remembered(self) -> list[tuple[int | None, Case]]:
        """A copy of every case, each with the hub of its cluster, or None if it is resolved."""
        cases = self._open_cases()
        hubs = self._graph.hubs([cluster for cluster, _ in cases])[0].tolist()
        current = [(hub, copy(case)) for hub, (_, case) in zip(hubs, cases, strict=True)]
        return [*current, *((None, copy(case)) for case in self._mended)]

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Open no alert while a graph is being loaded. `resume` must follow."""
        self.storm.close()
        yield
        self.storm = StormGuard(self._graph)

    def resume(self, cases: list[tuple[int | None, Case]], same_threshold: bool) -> None:
        """Take over what another monitor remembered, and bring it up to date with these clusters."""
        for hub, case in cases:
            if hub is None:
                self._mended.append(case)
                continue
            if case.seen and not same_threshold:
                self._unacknowledge(case)
            self.storm.admit(case.size_class)
            self.place(case, self._graph.cluster_of(hub))
        tracked = self._graph.tracked()
        self.settle([*self.cases, *tracked["cluster"][tracked["signs"] & ALERTING != 0].tolist()])

    def place(self, case: Case, cluster: int) -> None:
        """Put an alert on a cluster. If it has one, the older goes on, unless only that one is acknowledged."""
        if other := self.cases.get(cluster):
            case, ended = sorted((case, other), key=lambda each: (not each.alert.firing, _age(each)))
            self.storm.release(ended.size_class)
            self._write(ended, "merged", resolved_at=self._graph.position, merged_into=case.alert.id)
        self.cases[cluster] = case

    def open_clusters(self) -> dict[str, int]:
        """The cluster of each open alert, largest first."""
        return {case.alert.id: cluster for cluster, case in self._open_cases()}

    def acknowledged(self) -> list[int]:
        """The clusters whose alerts are silenced."""
        return [cluster for cluster, case in self.cases.items() if case.seen]

    def refreshed(self, cluster: int, case: Case) -> Alert:
        """An open alert as its cluster stands at this moment. Nothing is changed by asking."""
        return self._as_it_stands(cluster, case, self._graph.hub_of(cluster), with_reasons=True)

    def current(self) -> dict[str, Alert]:
        """Every open alert with its size and member as they stand, and the largest with their reasons too."""
        cases = self._open_cases()
        hubs = self._graph.hubs([cluster for cluster, _ in cases])[0].tolist() if cases else []
        return {
            case.alert.id: self._as_it_stands(cluster, case, hub, rank < LARGEST_REFRESHED)
            for rank, ((cluster, case), hub) in enumerate(zip(cases, hubs, strict=True))
        }

    def checked(self, given: Acknowledgement) -> Acknowledgement:
        """An acknowledgement with all that it covers filled in. It is refused if what the person saw is out of date."""
        graph, name = self._graph, quoted(given.record)
        cluster = graph.cluster_of(graph.record(given.record))
        if given.withdrawn:
            if cluster not in self.acknowledged():
                raise NotFound(f"the cluster of {name} has no acknowledgement to undo")
            return given
        if cluster not in self.cases:
            raise NotFound(f"the cluster of {name} has no open alert to acknowledge")
        size, ec, threshold = graph.size_of(cluster), graph.ec_of(cluster), graph.settings.cutoff
        seen_size, seen_ec = size if given.size is None else given.size, ec if given.ec is None else given.ec
        if given.threshold not in (None, threshold):
            raise UsageError(f"the threshold has changed since the cluster of {name} was shown; look at it again")
        if size >= MARKED_GROWTH * seen_size:
            raise UsageError(
                f"the cluster of {name} has grown from {seen_size:,} to {size:,} records; look at it again"
            )
        if ec >= max(self._max_ec, seen_ec + 1):
            raise UsageError(f"gold now shows {ec:,} entities in the cluster of {name}; look at it again")
        return Acknowledgement(given.record, min(size, seen_size), min(ec, seen_ec), threshold)

    def acknowledge(self, given: Acknowledgement) -> None:
        """Silence an alert for as long as its cluster is much as the person saw it, or undo that."""
        graph, covered = self._graph, self.checked(given)
        cluster = graph.cluster_of(graph.record(given.record))
        case, evidence = self.cases[cluster], graph.evidence(cluster)
        seen = Seen(covered.ec or 0, breaches_of(evidence), int(evidence["held_signs"]) & ALERTING)
        if given.withdrawn:
            self._unacknowledge(case, "unacknowledged")
        elif (seen, covered.size) != (case.seen, case.alert.acknowledged_size):  # or it is a second click
            case.seen = seen
            self._write(case, "acknowledged", acknowledged_size=covered.size, size=graph.size_of(cluster))
        self.settle([cluster])

    def _unacknowledge(self, case: Case, what: str = "lost its acknowledgement") -> None:
        case.seen = None
        self._write(case, what, acknowledged_size=None)

    def _open_cases(self) -> list[tuple[int, Case]]:
        return sorted(self.cases.items(), key=lambda pair: (-self._graph.size_of(pair[0]), _age(pair[1])))

    def _as_it_stands(self, cluster: int, case: Case, hub: int, with_reasons: bool) -> Alert:
        graph = self._graph
        reasons = reasons_for(graph, cluster, hub) if with_reasons else case.alert.reasons
        return replace(case.alert, size=graph.size_of(cluster), member=graph.ids.name(hub), reasons=reasons)

    def _write(self, case: Case, what: str | None, **changed: object) -> None:
        case.alert = self._ledger.write(self._graph.position, what, case.alert, **changed)

    def _bequeath(self, case: Case, pieces: list[int]) -> None:
        """After a split, the alert goes with the largest piece that is suspect and has none."""
        evidence = {piece: self._graph.evidence(piece) for piece in pieces if piece not in self.cases}
        for row in evidence.values():
            row["told"] = 0
        if heirs := [piece for piece, row in evidence.items() if row["held_signs"] & ALERTING]:
            self.cases[self.storm.in_order(heirs)[0]] = case
        else:
            self._resolve(case)

    def _look(self, cluster: int) -> None:
        case, evidence = self.cases[cluster], self._graph.evidence(cluster)
        if not evidence["held_signs"] & ALERTING:
            evidence["told"] = 0
            self._resolve(self.cases.pop(cluster))
            return
        if case.is_due(evidence, self._max_ec):
            self._update(cluster, case)
        evidence["told"] = case.told
        evidence["wake_records"], evidence["wake_entities"], evidence["wake_breaches"] = case.wakes(self._max_ec)

    def _open(self, cluster: int) -> None:
        graph, size = self._graph, self._graph.size_of(cluster)
        if self.storm.has_room(size_class(size)):
            self.storm.admit(size_class(size))
            self.cases[cluster] = self._new_case(cluster, graph.hub_of(cluster))
            self._look(cluster)

    def _new_case(self, cluster: int, hub: int) -> Case:
        graph = self._graph
        size, reasons, member = graph.size_of(cluster), reasons_for(graph, cluster, hub), graph.ids.name(hub)
        signs = int(graph.evidence(cluster)["held_signs"]) & ALERTING
        what: str | None = "opened"
        if earlier := next((case for case in self._mended if graph.cluster_of(case.anchor) == cluster), None):
            self._mended.remove(earlier)
            alert, what = earlier.alert, None if earlier.relapsed else "reopened"
        else:
            name = self._ledger.new_id("bh", graph.position)
            alert = Alert(name, BLACK_HOLE, graph.position, reasons, record=member, opened_size=size)
        worst = earlier.worst if earlier and earlier.worst[0] > size else (size, reasons)
        case = Case(alert, size_class(size), hub, worst, signs, relapsed=bool(earlier))
        now = {"status": status_of(signs), "reasons": reasons, "size": size, "member": member}
        self._write(case, what, resolved_at=None, acknowledged_size=None, **now)
        return case

    def _update(self, cluster: int, case: Case) -> None:
        graph, before, evidence = self._graph, case.alert, self._graph.evidence(cluster)
        case.anchor, case.told = graph.hub_of(cluster), int(evidence["held_signs"]) & ALERTING
        size, reasons, status = graph.size_of(cluster), reasons_for(graph, cluster, case.anchor), status_of(case.told)
        if size >= case.worst[0]:
            case.worst = size, reasons
        self._write(case, None, reasons=reasons, size=size, member=graph.ids.name(case.anchor))
        if before.acknowledged_size and size >= MARKED_GROWTH * before.acknowledged_size:
            self._unacknowledge(case, "outgrew its acknowledgement")
        elif case.has_news(evidence, self._max_ec):
            self._unacknowledge(case)
        if status != before.status and not (case.downgraded and status == SUSPECTED):
            case.downgraded |= status == SUSPECTED
            self._write(case, status, status=status)
        doublings = (size // before.opened_size).bit_length() - 1
        if doublings > before.doublings:
            self._write(case, "escalated" if case.alert.firing else None, doublings=doublings)

    def _resolve(self, case: Case) -> None:
        self.storm.release(case.size_class)
        case.relapsed &= not case.seen  # its return would end the acknowledgement, which users must hear of
        what = None if case.relapsed else "resolved"
        self._write(case, what, resolved_at=self._graph.position, size=case.worst[0], reasons=case.worst[1])
        self._mended.append(case)
        if len(self._mended) > MENDED_KEPT:
            self._let_go()

    def _let_go(self) -> None:
        if (case := self._mended.popleft()).relapsed:
            self._ledger.tell(self._graph.position, "resolved", case.alert)


def _age(case: Case) -> tuple[int, str]:
    return case.alert.opened_at, case.alert.id
