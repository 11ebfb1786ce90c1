"""All that the audit report and the live page show of one monitor."""

from dataclasses import dataclass, field, replace
from typing import Any

from er_monitor.analysis.summary import Capture, worst_clusters
from er_monitor.analysis.timeline import Point, Timeline
from er_monitor.core.monitor import Monitor
from er_monitor.core.snapshot import Snapshot
from er_monitor.outputs.board import Board, Health


@dataclass(frozen=True)
class View:
    now: Snapshot
    points: list[Point]
    worst: list[dict[str, Any]]
    fragmented: list[dict[str, Any]]
    explanations: list[dict[str, Any]] = field(default_factory=list)
    sweep: dict[str, Any] | None = None
    stability: dict[str, Any] | None = None
    health: Health | None = None

    @classmethod
    def _from(cls, capture: Capture, points: list[Point], worst: list[dict[str, Any]]) -> "View":
        return cls(capture.summary(), points, worst, capture.labelled.most_fragmented() if capture.labelled else [])

    @classmethod
    def of(cls, monitor: Monitor, timeline: Timeline | None) -> "View":
        capture = Capture.of(monitor)
        return cls._from(capture, timeline.up_to(capture.snapshot) if timeline else [], worst_clusters(monitor))

    @classmethod
    def live(cls, board: Board) -> "View":
        with board.lock:
            capture = Capture.of(board.monitor)
            points, worst = board.timeline.up_to(capture.snapshot), worst_clusters(board.monitor)
        analysis = board.analysis
        stability = {f"{analysis.stability_by}s": analysis.stability} if analysis and analysis.stability else None
        return replace(cls._from(capture, points, worst), stability=stability, health=board.health())
