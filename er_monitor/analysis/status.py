"""All that is shown of one monitor: in the terminal, in the audit report, on the live page and in the metrics."""

from dataclasses import dataclass, field
from typing import Self

from er_monitor.analysis.explain import Explanation
from er_monitor.analysis.labelled import Fragmented
from er_monitor.analysis.listing import Cluster
from er_monitor.analysis.stability import Unit
from er_monitor.analysis.summary import Capture, Summary
from er_monitor.analysis.sweep import Sweep
from er_monitor.analysis.timeline import Point
from er_monitor.analysis.verdict import Context


@dataclass(frozen=True)
class SourceHealth:
    """One of a live monitor's sources."""

    name: str
    up: bool
    lag: int | None
    lag_unit: str
    events: int
    last_event: float | None


@dataclass(frozen=True)
class Deliveries:
    """How many notifications were delivered, and how many attempts failed."""

    sent: int
    failed: int


@dataclass(frozen=True)
class Health:
    """How a live monitor's source and files are."""

    source_up: bool
    lag: int | None
    lag_unit: str
    last_event: float | None
    journal_bytes: int | None
    gold_ok: bool | None
    context: Context = Context()
    sources: tuple[SourceHealth, ...] = ()
    deliveries: Deliveries | None = None  # None without --notify


@dataclass(frozen=True)
class Analysis:
    """A live monitor's figures that are worked out off the hot path, and so trail its snapshot a little."""

    summary: Summary
    stability: Unit | None
    stability_by: str
    left_out: int


@dataclass(frozen=True)
class Overview:
    """A summary, with the details that a reader wants beside it."""

    now: Summary
    points: list[Point]
    worst: list[Cluster]
    fragmented: list[Fragmented]
    explanations: list[Explanation] = field(default_factory=list)
    sweep: Sweep | None = None
    stability: dict[str, Unit] | None = None
    health: Health | None = None

    @classmethod
    def of(cls, capture: Capture, points: list[Point], worst: list[Cluster], context: Context = Context()) -> Self:
        """The monitor itself is no longer needed here."""
        fragmented = capture.labelled.most_fragmented() if capture.labelled else []
        return cls(capture.summary(context), points, worst, fragmented)
