"""`Run`: an engine that is fed finished logs, with its side inputs and what reading found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from er_monitor.analysis.causes.run_causes import run_causes
from er_monitor.analysis.cluster_copy import MOST_RECORDS, copy_clusters
from er_monitor.analysis.explain import Study
from er_monitor.analysis.groups.group_measures import measure_groups
from er_monitor.analysis.groups.grouping import Grouping
from er_monitor.analysis.questions.audited import audit_clusters
from er_monitor.analysis.questions.tickets import Answers
from er_monitor.analysis.summary import Capture, Summary
from er_monitor.analysis.sweep import Sweep, sweep
from er_monitor.analysis.timeline import Timeline
from er_monitor.analysis.verdict import Context
from er_monitor.core.detector.alerts import Change
from er_monitor.core.monitor import Monitor
from er_monitor.core.view import View
from er_monitor.inputs.records.facade import Records
from er_monitor.model import DECISION, NO_MATCH_GIVEN, Batch, Entry, Findings, Invalid
from er_monitor.notices import Notice, Notices
from er_monitor.store.history import History

INVALID_KEPT = 100


@dataclass
class Run:
    """One whole output of a pipeline, replayed into an engine. `apply` takes entries; the other methods give results.

    Attributes:
        monitor: The engine.
        notices: The notices and input descriptions so far.
        records: The records' fields, from --records and from the logs.
        answers: The answered question sheets.
        timeline: Records snapshots as entries are applied.
        changes: Every alert change. They are kept only if there is a timeline.
        applied: The number of entries applied.
        events_per_source: The number of events from each source, and last from --initial.
        invalid: The first INVALID_KEPT invalid events.
        scored: Whether any decision had a score.
        matched: Whether any decision had a `match` value.
        until: The value of --until, if it ended the run early.
        group_by: The field of --by.
        history: The history of the state folder that the run began with.
    """

    monitor: Monitor
    notices: Notices
    records: Records
    answers: Answers | None = None
    timeline: Timeline | None = None
    changes: list[Change] = field(default_factory=list)
    applied: int = 0
    events_per_source: list[int] = field(default_factory=list)
    invalid: list[Invalid] = field(default_factory=list)
    scored: bool = False
    matched: bool = False
    until: str = ""
    group_by: str | None = None
    history: History | None = None

    @property
    def view(self) -> View:
        """A read-only view of the engine."""
        return View(self.monitor)

    @property
    def context(self) -> Context:
        """The notices and inputs from reading, as a summary takes them."""
        return replace(Context.of(self.notices), until=self.until)

    def apply(self, entry: Entry | Findings) -> list[Change]:
        """Apply one entry, and return the alert changes that it caused."""
        if isinstance(entry, Batch):
            events = entry.events
            decided = events.kind == DECISION
            self.invalid += entry.invalid[: INVALID_KEPT - len(self.invalid)]
            self.scored = self.scored or bool(np.any(decided & ~np.isnan(events.score)))
            self.matched = self.matched or bool(np.any(decided & (events.match != NO_MATCH_GIVEN)))
        if not isinstance(entry, Findings):
            entry = self.records.take(entry, self.monitor.position)
        changes = self.timeline.apply(self.monitor, entry) if self.timeline else self.monitor.apply(entry)
        if self.timeline:
            self.changes += changes
        self.applied += 1
        return changes

    def heed(self, notices: Iterable[Notice]) -> None:
        """Add an analysis's notices to the run's own, which also logs them."""
        for notice in notices:
            self.notices.add(notice.code, notice.message)

    def mind_folded(self, what_is_lost: str) -> None:
        """Add a notice that says `what_is_lost`, if compaction has replaced part of the history with a checkpoint."""
        if self.history:
            self.history.notice(self.notices, what_is_lost)

    def summary(self, capture: Capture | None = None) -> Summary:
        """Compute the summary, with the results of answers, causes and groups. A `capture` saves taking another."""
        audited = audit_clusters(self.view, self.answers, self.notices) if self.answers else None
        causes = run_causes(self.view, self.records)
        grouping = Grouping.of(self.view, self.records, self.group_by, self.notices) if self.group_by else None
        groups = measure_groups(self.view, grouping, self.answers) if grouping else None
        summary = (capture or Capture.of(self.view)).summary(self.context)
        return replace(summary, audited=audited, causes=causes, groups=groups)

    def studies(self, records: Sequence[str], most_records: int = MOST_RECORDS) -> list[Study]:
        """Copy the cluster of each of these records, ready to be explained."""
        if records:
            self.mind_folded("merges before then are known only by the links that still stand")
        return list(map(Study, copy_clusters(self.view, records, self.records, most_records=most_records)))

    def sweep(self, thresholds: Sequence[float] | None = None, brief: bool = False) -> Sweep:
        """Compute the outcome at these thresholds, or at about a hundred. A `brief` sweep, for a report, has fewer."""
        if self.matched and not brief:
            self.notices.add(
                "match_ignored",
                "a sweep goes by scores alone, but this log has a `match` column, which outranks --threshold in a "
                "replay. To get these figures, set the threshold in the pipeline, or drop that column",
            )
        found = sweep(self.view, thresholds, self.context, brief)
        return replace(found, current=None) if self.matched else found
