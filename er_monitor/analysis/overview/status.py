"""The data that the terminal, the audit report, the live page and the metrics display."""

from dataclasses import dataclass, field
from typing import Self

from er_monitor.analysis.explanation.explain import Explanation
from er_monitor.analysis.measures.gold_overlap import FragmentedEntity
from er_monitor.analysis.overview.cluster_lists import ListedCluster
from er_monitor.analysis.overview.summary import Summary, SummaryInputs
from er_monitor.analysis.overview.timeline import TimelinePoint
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.analysis.thresholds.stability import UnitScores
from er_monitor.analysis.thresholds.sweep import Sweep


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
class NotificationCounts:
    """How many notifications were delivered, and how many attempts failed."""

    sent: int
    failed: int


@dataclass(frozen=True)
class MonitorHealth:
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
    context: VerdictContext = VerdictContext()
    sources: tuple[SourceHealth, ...] = ()
    deliveries: NotificationCounts | None = None  # None without --notify


@dataclass(frozen=True)
class BackgroundAnalysis:
    """The figures that a live monitor computes in a background thread, and that lag its snapshot slightly."""

    summary: Summary
    stability: UnitScores | None
    stability_by: str  # whether stability is measured across segments or windows
    left_out: int  # judged decisions in segments beyond the limit on their number


@dataclass(frozen=True)
class Overview:
    """Everything on the audit report or the live page: a summary, its timeline and the lists beside it."""

    summary: Summary
    points: list[TimelinePoint]
    worst: list[ListedCluster]
    fragmented: list[FragmentedEntity]
    explanations: list[Explanation] = field(default_factory=list)
    sweep: Sweep | None = None
    stability: dict[str, UnitScores] | None = None
    health: MonitorHealth | None = None

    @classmethod
    def of(
        cls,
        capture: SummaryInputs,
        points: list[TimelinePoint],
        worst: list[ListedCluster],
        context: VerdictContext = VerdictContext(),
    ) -> Self:
        """Build an overview from data that was already copied from the engine, so no lock is needed."""
        fragmented = capture.labelled.most_fragmented() if capture.labelled else []
        return cls(capture.summary(context), points, worst, fragmented)
