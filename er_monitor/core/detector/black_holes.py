"""Keep one alert on each cluster that the rules flag, through merges and splits.

The kernel evaluates the rules after every event, and pauses when an alert may have to change. Depending on how clusters
happen to be numbered it may also pause needlessly, so a review of an unchanged cluster must change nothing.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

from er_monitor.core.compiled.black_hole_rules import ALERTING
from er_monitor.core.compiled.state import NEVER, NONE
from er_monitor.core.detector.alerts import BLACK_HOLE, Alert, AlertStore
from er_monitor.core.detector.black_hole_reasons import SUSPECTED, fill_rules, reasons_for, status_of, with_size
from er_monitor.core.detector.storm_limit import StormLimit, size_class
from er_monitor.core.detector.tracked_alert import ACKNOWLEDGED_GROWTH, AcknowledgedEvidence, TrackedAlert, breaches_of
from er_monitor.core.graph import Graph
from er_monitor.errors import NotFound, UsageError, quoted
from er_monitor.model import Acknowledgement

# A black hole that returns within this many events reopens its old alert. From then on, its resolution is announced
# only after this many events without a relapse. A link that comes and goes thus gives three changes, not hundreds.
RELAPSE_EVENTS = 1000
RECENTLY_RESOLVED_KEPT = 100

# A snapshot rewrites the reasons of only this many alerts, the largest, as that takes time.
LARGEST_REFRESHED = 20


class BlackHoleDetector:
    """Opens, updates, merges and resolves the black-hole alerts of one graph.

    Args:
        graph: The clusters, and the evidence on them.
        ledger: Where alerts are stored and their changes are reported.

    Attributes:
        cases: The open alerts, by cluster number.
        storm: Limits how many alerts may be open.
    """

    def __init__(self, graph: Graph, ledger: AlertStore) -> None:
        self._graph = graph
        self._ledger = ledger
        self._max_ec = NEVER if "many-entities" in graph.settings.disable_rule else graph.settings.max_ec
        self.cases: dict[int, TrackedAlert] = {}  # by cluster
        self._recently_resolved: deque[TrackedAlert] = deque()  # resolved within RELAPSE_EVENTS, oldest first
        self.storm = StormLimit(graph)
        fill_rules(graph.state.rules[0], graph.settings)

    @property
    def deadline(self) -> int | None:
        """The position at which the oldest recently resolved alert can no longer reopen, if there is one."""
        return (self._recently_resolved[0].alert.resolved_at or 0) + RELAPSE_EVENTS if self._recently_resolved else None

    def handle_pause(self) -> None:
        """Update the alerts after the kernel has returned. The kernel must not have run past `deadline`."""
        if self._graph.totals["paused"]:
            self._follow_merge_or_split()
        while self._recently_resolved and self.deadline == self._graph.position:
            self._expire_oldest()

    def _follow_merge_or_split(self) -> None:
        """Move alerts as the last event merged or split their clusters, and then update them."""
        totals = self._graph.totals
        due = self._graph.clusters_to_check()
        split, gone, kept = int(totals["split_from"]), int(totals["merged_from"]), int(totals["merged_into"])
        pieces = due[: totals["pieces"]]
        parted = self.cases.pop(split, None)
        if gone != NONE:
            if gone in self.cases:
                self._attach(self.cases.pop(gone), kept)
            due.append(kept)
        if parted:
            parted.note_size(int(totals["size_before_split"]))
            pieces.append(kept if gone == split else split)
            self._pass_to_piece(parted, pieces)
            due += pieces
        self.update_alerts(due)

    def update_alerts(self, clusters: list[int]) -> None:
        """Bring the alerts of these clusters up to date, and open new ones as far as there is room."""
        for cluster in sorted({*clusters} & self.cases.keys(), key=lambda cluster: _opening_order(self.cases[cluster])):
            self._review(cluster)
        signs = {
            cluster: self._graph.evidence(cluster)["matched_rules"] for cluster in clusters if cluster not in self.cases
        }
        suspects = {cluster for cluster, found in signs.items() if found & ALERTING}
        for cluster in self.storm.largest_first([*suspects.union(self.storm.next_waiting())]):
            self._open(cluster)

    def export_alerts(self) -> list[tuple[int | None, TrackedAlert]]:
        """Copy every tracked alert for a checkpoint, each with its cluster's hub, or None if it is resolved."""
        cases = self._open_cases()
        hubs = self._graph.hubs([cluster for cluster, _ in cases])[0].tolist()
        current = [(hub, copy(case)) for hub, (_, case) in zip(hubs, cases, strict=True)]
        return [*current, *((None, copy(case)) for case in self._recently_resolved)]

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Open no alert while a graph is being loaded. `restore_alerts` must be called afterwards."""
        self.storm.close()
        yield
        self.storm = StormLimit(self._graph)

    def restore_alerts(self, cases: list[tuple[int | None, TrackedAlert]], same_threshold: bool) -> None:
        """Take over the result of another engine's `export_alerts`, and update it for these clusters.

        Acknowledgements are dropped unless that engine had the `same_threshold`.
        """
        for hub, case in cases:
            if hub is None:
                self._recently_resolved.append(case)
                continue
            if case.seen and not same_threshold:
                self._unacknowledge(case)
            self.storm.admit(case.size_class)
            self._attach(case, self._graph.cluster_of(hub))
        tracked = self._graph.tracked()
        self.update_alerts([*self.cases, *tracked["cluster"][tracked["matched_rules"] & ALERTING != 0].tolist()])

    def _attach(self, case: TrackedAlert, cluster: int) -> None:
        """Put an alert on a cluster. Of two alerts, an unacknowledged one survives, and otherwise the older."""
        if other := self.cases.get(cluster):
            case, ended = sorted((case, other), key=lambda each: (not each.alert.firing, _opening_order(each)))
            self.storm.release(ended.size_class)
            self._write(ended, "merged", resolved_at=self._graph.position, merged_into=case.alert.id)
        self.cases[cluster] = case

    def open_clusters(self) -> dict[str, int]:
        """Return the cluster of each open alert, by alert id, largest first."""
        return {case.alert.id: cluster for cluster, case in self._open_cases()}

    def acknowledged(self) -> list[int]:
        """List the clusters whose alerts are acknowledged."""
        return [cluster for cluster, case in self.cases.items() if case.seen]

    def refreshed(self, cluster: int, case: TrackedAlert) -> Alert:
        """Return an open alert with its cluster's current size, hub and reasons. Nothing is stored."""
        return self._current_alert(cluster, case, self._graph.hub_of(cluster), with_reasons=True)

    def current(self) -> dict[str, Alert]:
        """Return every open alert with its current size and hub. The largest get current reasons too."""
        cases = self._open_cases()
        hubs = self._graph.hubs([cluster for cluster, _ in cases])[0].tolist() if cases else []
        return {
            case.alert.id: self._current_alert(cluster, case, hub, rank < LARGEST_REFRESHED)
            for rank, ((cluster, case), hub) in enumerate(zip(cases, hubs, strict=True))
        }

    def check_acknowledgement(self, given: Acknowledgement) -> Acknowledgement:
        """Validate an acknowledgement, and return it with its size, EC and threshold filled in.

        Raises:
            NotFound: The record is unknown, or its cluster has no open alert, or no acknowledgement to undo.
            UsageError: The cluster or the threshold has changed too much since the person saw it.
        """
        graph = self._graph
        name = quoted(given.record)
        cluster = graph.cluster_of(graph.record(given.record))
        if given.withdrawn:
            if cluster not in self.acknowledged():
                raise NotFound(f"the cluster of {name} has no acknowledgement to undo")
            return given
        if cluster not in self.cases:
            raise NotFound(f"the cluster of {name} has no open alert to acknowledge")
        size, ec, threshold = graph.size_of(cluster), graph.ec_of(cluster), graph.settings.cutoff
        seen_size = size if given.size is None else given.size
        seen_ec = ec if given.ec is None else given.ec
        if given.threshold not in (None, threshold):
            raise UsageError(f"the threshold has changed since the cluster of {name} was shown; look at it again")
        if size >= ACKNOWLEDGED_GROWTH * seen_size:
            raise UsageError(
                f"the cluster of {name} has grown from {seen_size:,} to {size:,} records; look at it again"
            )
        if ec >= max(self._max_ec, seen_ec + 1):
            raise UsageError(f"gold now shows {ec:,} entities in the cluster of {name}; look at it again")
        return Acknowledgement(given.record, min(size, seen_size), min(ec, seen_ec), threshold)

    def acknowledge(self, given: Acknowledgement) -> None:
        """Silence an alert until its cluster changes markedly, or undo that. Raises as `check_acknowledgement`."""
        graph = self._graph
        covered = self.check_acknowledgement(given)
        cluster = graph.cluster_of(graph.record(given.record))
        case, evidence = self.cases[cluster], graph.evidence(cluster)
        seen = AcknowledgedEvidence(covered.ec or 0, breaches_of(evidence), int(evidence["margin_rules"]) & ALERTING)
        if given.withdrawn:
            self._unacknowledge(case, "unacknowledged")
        elif (seen, covered.size) != (case.seen, case.alert.acknowledged_size):  # else it is a repeat
            case.seen = seen
            size = graph.size_of(cluster)
            reasons = with_size(case.alert.reasons, case.alert.size, size)
            self._write(case, "acknowledged", acknowledged_size=covered.size, size=size, reasons=reasons)
        self.update_alerts([cluster])

    def _unacknowledge(self, case: TrackedAlert, what: str = "lost its acknowledgement") -> None:
        case.seen = None
        self._write(case, what, acknowledged_size=None)

    def _open_cases(self) -> list[tuple[int, TrackedAlert]]:
        return sorted(self.cases.items(), key=lambda pair: (-self._graph.size_of(pair[0]), _opening_order(pair[1])))

    def _current_alert(self, cluster: int, case: TrackedAlert, hub: int, with_reasons: bool) -> Alert:
        graph = self._graph
        size = graph.size_of(cluster)
        alert = case.alert
        reasons = reasons_for(graph, cluster, hub) if with_reasons else with_size(alert.reasons, alert.size, size)
        return replace(alert, size=size, member=graph.ids.name(hub), reasons=reasons)

    def _write(self, case: TrackedAlert, what: str | None, **changed: object) -> None:
        case.alert = self._ledger.write(self._graph.position, what, case.alert, **changed)

    def _pass_to_piece(self, case: TrackedAlert, pieces: list[int]) -> None:
        """After a split, move the alert to the largest flagged piece that has none, or else resolve it."""
        evidence = {piece: self._graph.evidence(piece) for piece in pieces if piece not in self.cases}
        for row in evidence.values():
            row["alert_rules"] = 0
        if flagged := [piece for piece, row in evidence.items() if row["margin_rules"] & ALERTING]:
            self.cases[self.storm.largest_first(flagged)[0]] = case
        else:
            self._resolve(case)

    def _review(self, cluster: int) -> None:
        """Resolve or update a cluster's open alert, and tell the kernel when to pause for it next."""
        case, evidence = self.cases[cluster], self._graph.evidence(cluster)
        if not evidence["margin_rules"] & ALERTING:
            evidence["alert_rules"] = 0
            case.note_size(self._graph.size_of(cluster))
            self._resolve(self.cases.pop(cluster))
            return
        if case.is_due(evidence, self._max_ec):
            self._update(cluster, case)
        evidence["alert_rules"] = case.told
        evidence["known_peak"] = case.worst[0]
        limits = case.wake_limits(self._max_ec)
        evidence["pause_at_records"], evidence["pause_at_entities"], evidence["pause_at_breaches"] = limits

    def _open(self, cluster: int) -> None:
        graph = self._graph
        size = graph.size_of(cluster)
        if self.storm.has_room(size_class(size)):
            self.storm.admit(size_class(size))
            self.cases[cluster] = self._new_case(cluster, graph.hub_of(cluster))
            self._review(cluster)

    def _new_case(self, cluster: int, hub: int) -> TrackedAlert:
        graph = self._graph
        size = graph.size_of(cluster)
        reasons = reasons_for(graph, cluster, hub)
        member = graph.ids.name(hub)
        signs = int(graph.evidence(cluster)["margin_rules"]) & ALERTING
        what: str | None = "opened"
        if earlier := next(
            (case for case in self._recently_resolved if graph.cluster_of(case.anchor) == cluster), None
        ):
            self._recently_resolved.remove(earlier)
            alert = earlier.alert
            what = None if earlier.relapsed else "reopened"
        else:
            name = self._ledger.new_id("bh", graph.position)
            alert = Alert(name, BLACK_HOLE, graph.position, reasons, record=member, opened_size=size)
        worst = earlier.worst if earlier and earlier.worst[0] > size else (size, reasons)
        case = TrackedAlert(alert, size_class(size), hub, worst, signs, relapsed=bool(earlier))
        now = {"status": status_of(signs), "reasons": reasons, "size": size, "member": member}
        self._write(case, what, resolved_at=None, acknowledged_size=None, **now)
        return case

    def _update(self, cluster: int, case: TrackedAlert) -> None:
        graph = self._graph
        before = case.alert
        evidence = graph.evidence(cluster)
        case.anchor = graph.hub_of(cluster)
        case.told = int(evidence["margin_rules"]) & ALERTING
        size = graph.size_of(cluster)
        reasons = reasons_for(graph, cluster, case.anchor)
        status = status_of(case.told)
        if size >= case.worst[0]:
            case.worst = size, reasons
        self._write(case, None, reasons=reasons, size=size, member=graph.ids.name(case.anchor))
        if before.acknowledged_size and size >= ACKNOWLEDGED_GROWTH * before.acknowledged_size:
            self._unacknowledge(case, "outgrew its acknowledgement")
        elif case.has_new_evidence(evidence, self._max_ec):
            self._unacknowledge(case)
        if status != before.status and not (case.downgraded and status == SUSPECTED):
            case.downgraded |= status == SUSPECTED
            self._write(case, status, status=status)
        doublings = (size // before.opened_size).bit_length() - 1
        if doublings > before.doublings:
            self._write(case, "escalated" if case.alert.firing else None, doublings=doublings)

    def _resolve(self, case: TrackedAlert) -> None:
        self.storm.release(case.size_class)
        case.relapsed &= not case.seen  # its return would end the acknowledgement, which users must hear of
        what = None if case.relapsed else "resolved"
        self._write(case, what, resolved_at=self._graph.position, size=case.worst[0], reasons=case.worst[1])
        self._recently_resolved.append(case)
        if len(self._recently_resolved) > RECENTLY_RESOLVED_KEPT:
            self._expire_oldest()

    def _expire_oldest(self) -> None:
        if (case := self._recently_resolved.popleft()).relapsed:
            self._ledger.record_change(self._graph.position, "resolved", case.alert)


def _opening_order(case: TrackedAlert) -> tuple[int, str]:
    return case.alert.opened_at, case.alert.id
