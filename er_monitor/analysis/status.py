"""The data that the terminal, the audit report, the live page and the metrics display."""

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
    """The state of one source of a live monitor. `last_event` is in seconds since the epoch."""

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
    """The operational state of a live monitor.

    Attributes:
        source_up: Whether every source can be read.
        lag: How much of the sources is still unread, in `lag_unit`, or None if that is unknown.
        last_event: When an event last arrived, in seconds since the epoch.
        journal_bytes: The size of the journal, or None without --state.
        gold_ok: Whether the gold file could be read when it last changed, or None without --gold.
    """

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
    """The figures that a live monitor computes in a background thread, and that lag its snapshot slightly."""

    summary: Summary
    stability: Unit | None
    stability_by: str  # whether stability is measured across segments or windows
    left_out: int  # judged decisions in segments beyond the limit on their number


@dataclass(frozen=True)
class Overview:
    """Everything on the audit report or the live page: a summary, its timeline and the lists beside it."""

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
        """Build an overview from data that was already copied from the engine, so no lock is needed."""
        fragmented = capture.labelled.most_fragmented() if capture.labelled else []
        return cls(capture.summary(context), points, worst, fragmented)
