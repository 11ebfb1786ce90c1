"""`Run`: an engine that is fed finished logs, with its side inputs and what reading found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from er_monitor.analysis.causes.run_causes import run_causes
from er_monitor.analysis.comparison.compared_run import ComparedRun, DecisionAttributes, Uncompared
from er_monitor.analysis.explanation.cluster_copy import MOST_RECORDS, copy_clusters
from er_monitor.analysis.explanation.explain import ClusterAnalysis
from er_monitor.analysis.groups.accuracy_by_group import measure_groups
from er_monitor.analysis.groups.grouping import Grouping
from er_monitor.analysis.overview.accuracy_limits import check_limits
from er_monitor.analysis.overview.summary import Summary, SummaryInputs
from er_monitor.analysis.overview.timeline import Timeline
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.analysis.questions.question_encoding import Answers
from er_monitor.analysis.questions.run_estimates import estimate_from_answers
from er_monitor.analysis.thresholds.sweep import Sweep, sweep
from er_monitor.core.detector.alerts import AlertChange
from er_monitor.core.engine import Engine
from er_monitor.core.view import View
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.inputs.records.uncompared import uncompared_ids
from er_monitor.model import DECISION, NO_MATCH_GIVEN, Batch, EntityBounds, Entry, InvalidEvent
from er_monitor.notices import Notice, NoticeCode, Notices
from er_monitor.store.replay_history import History

INVALID_KEPT = 100


@dataclass
class Run:
    """One whole output of a pipeline, replayed into an engine. `apply` takes entries; the other methods give results.

    Attributes:
        engine: The engine.
        notices: The notices and input descriptions so far.
        records: The records' fields, from --records and from the logs.
        answers: The answered question sheets.
        timeline: Records snapshots as entries are applied.
        changes: Every alert change. They are kept only if there is a timeline.
        entries_applied: The number of entries applied.
        events_per_source: The number of events from each source, and last from --initial.
        invalid: The first INVALID_KEPT invalid events.
        has_scores: Whether any decision had a score.
        has_match_values: Whether any decision had a `match` value.
        until: The value of --until, if it ended the run early.
        group_by: The field of --by.
        history: The history of the state folder that the run began with.
        attributes: Receives the rule, segment and agreement levels of each event, if the run is to be compared.
        uncompared: The records that were added as clusters of one, for the latest comparison.
    """

    engine: Engine
    notices: Notices
    records: RecordFields
    answers: Answers | None = None
    timeline: Timeline | None = None
    changes: list[AlertChange] = field(default_factory=list)
    entries_applied: int = 0
    events_per_source: list[int] = field(default_factory=list)
    invalid: list[InvalidEvent] = field(default_factory=list)
    has_scores: bool = False
    has_match_values: bool = False
    until: str = ""
    group_by: str | None = None
    history: History | None = None
    attributes: DecisionAttributes | None = None
    uncompared: Uncompared = field(default_factory=Uncompared)

    @property
    def view(self) -> View:
        """A read-only view of the engine."""
        return View(self.engine)

    @property
    def context(self) -> VerdictContext:
        """The notices and inputs from reading, as a summary takes them."""
        return replace(VerdictContext.of(self.notices), until=self.until)

    def compared(self) -> ComparedRun:
        """Return the run as one side of a diff."""
        return ComparedRun(
            self.view, self.context, self.records, self.attributes or DecisionAttributes(), self.uncompared
        )

    def apply(self, entry: Entry | EntityBounds) -> list[AlertChange]:
        """Apply one entry, and return the alert changes that it caused."""
        if isinstance(entry, Batch):
            events = entry.events
            decided = events.kind == DECISION
            if self.attributes:
                self.attributes.add(events, self.engine.position)
            self.invalid += entry.invalid[: INVALID_KEPT - len(self.invalid)]
            self.has_scores = self.has_scores or bool(np.any(decided & ~np.isnan(events.score)))
            self.has_match_values = self.has_match_values or bool(np.any(decided & (events.match != NO_MATCH_GIVEN)))
        if not isinstance(entry, EntityBounds):
            entry = self.records.ingest(entry, self.engine.position)
        changes = self.timeline.apply(self.engine, entry) if self.timeline else self.engine.apply(entry)
        if self.timeline:
            self.changes += changes
        self.entries_applied += 1
        return changes

    def add_notices(self, notices: Iterable[Notice]) -> None:
        """Add an analysis's notices to the run's own, which also logs them."""
        for notice in notices:
            self.notices.add(notice.code, notice.message)

    def warn_if_compacted(self, what_is_lost: str) -> None:
        """Add a notice that says `what_is_lost`, if compaction has replaced part of the history with a checkpoint."""
        if self.history:
            self.history.notice_folded(self.notices, what_is_lost)

    def summary(self, capture: SummaryInputs | None = None) -> Summary:
        """Compute the summary, with the results of answers, causes and groups. A `capture` saves taking another."""
        audited = estimate_from_answers(self.view, self.answers, self.notices) if self.answers else None
        causes = run_causes(self.view, self.records)
        grouping = Grouping.of(self.view, self.records, self.group_by, self.notices) if self.group_by else None
        groups = measure_groups(self.view, grouping, self.answers, self.context) if grouping else None
        summary = (capture or SummaryInputs.of(self.view)).summary(self.context)
        uncompared = len(uncompared_ids(self.view, table)) if (table := self.records.table) else None
        summary = replace(summary, audited=audited, causes=causes, groups=groups, uncompared=uncompared)
        checks, summary = check_limits(summary)
        for check in checks:
            self.apply(check)
        return summary

    def studies(self, records: Sequence[str], most_records: int = MOST_RECORDS) -> list[ClusterAnalysis]:
        """Copy the cluster of each of these records, ready to be explained."""
        if records:
            self.warn_if_compacted("merges before then are known only by the links that still stand")
        return list(map(ClusterAnalysis, copy_clusters(self.view, records, self.records, most_records=most_records)))

    def sweep(self, thresholds: Sequence[float] | None = None, brief: bool = False) -> Sweep:
        """Compute the outcome at these thresholds, or at about a hundred. A `brief` sweep, for a report, has fewer."""
        if self.has_match_values and not brief:
            self.notices.add(
                NoticeCode.MATCH_IGNORED,
                "a sweep goes by scores alone, but this log has a `match` column, which outranks --threshold in a "
                "replay. To get these figures, set the threshold in the pipeline, or drop that column",
            )
        if self.answers and not brief:
            estimate_from_answers(self.view, self.answers, self.notices)  # for its notices
        found = sweep(self.view, thresholds, self.context, brief, self.answers)
        return replace(found, current=None) if self.has_match_values else found
