"""Replace the run that a live monitor shows by the next one, and compare that with its baseline.

A switch is two commits, so that no more than two runs are ever in memory:

1. The new run is read beside the one on show, takes over its alerts, and replaces it in the journal and in memory.
2. The baseline is restored beside the new run. The outcome of their diff is committed, and only then published.

After a crash before the first commit, the run is read again. After one between the two, the second is done at startup.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace

import numpy as np

from er_monitor.analysis.causes.results import RULE, Cause, RunCauses
from er_monitor.analysis.causes.run_causes import run_causes
from er_monitor.analysis.comparison.compared_run import ComparedRun, DecisionAttributes, Uncompared
from er_monitor.analysis.comparison.diff import Diff, diff
from er_monitor.analysis.comparison.gates import Gates
from er_monitor.analysis.comparison.merges import MergeChanges
from er_monitor.analysis.comparison.run_series import KeptRun, OverallChange, RunSeries
from er_monitor.analysis.overview.verdict import VerdictContext
from er_monitor.core.detector.run_regression_alert import open_regression
from er_monitor.core.engine import Engine
from er_monitor.core.run_replacement import copy_labels, inherit_alerts, start_next_run
from er_monitor.core.view import View
from er_monitor.errors import InputError, quoted
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.inputs.records.uncompared import add_uncompared, is_listed
from er_monitor.inputs.sources.follow.finished_runs import RunFiles
from er_monitor.json_conversion import Json, to_json
from er_monitor.live.commit import Committer
from er_monitor.live.engine_rebuild import live_segments
from er_monitor.live.maintenance.compaction import Retention
from er_monitor.model import Batch, RunOutcome
from er_monitor.notices import log
from er_monitor.outputs.pages import diff_page
from er_monitor.store.journal_notes import Notes, StoredNotices


@dataclass(frozen=True)
class RunNotes:
    """What the journal's notes say of the runs.

    Attributes:
        kept: The kept runs, oldest first.
        overall: The change of the latest run since the oldest good one.
        unreviewed: Its change since the last run that a person accepted, or else the same.
    """

    kept: tuple[KeptRun, ...] = ()
    overall: OverallChange | None = None
    unreviewed: OverallChange | None = None

    @classmethod
    def of(cls, notes: Notes) -> "RunNotes":
        """Read them from the journal's notes."""
        stored = notes.runs or {"kept": ()}
        changes = (OverallChange(**stored[name]) if stored.get(name) else None for name in ("overall", "unreviewed"))
        return cls(tuple(KeptRun(**run) for run in stored["kept"]), *changes)

    def stored_in(self, notes: Notes) -> Notes:
        """Return the journal's notes with these in them."""
        return replace(notes, runs=asdict(self))

    @property
    def baseline(self) -> KeptRun | None:
        """The last good run before the latest."""
        return next((run for run in reversed(self.kept[:-1]) if run.is_good), None)


@dataclass(frozen=True)
class NextRun:
    """A run that has been read to its end, and is not on show yet."""

    files: RunFiles
    engine: Engine
    fields: RecordFields
    attributes: DecisionAttributes


class RunSwitcher:
    """Does the two commits of each switch. One thread uses it, while the journal's maintenance is paused.

    Args:
        committer: The monitor's commit path.
        records: The monitor's lookup of fields.
        gates: The values of --gate.
        retention: Says which runs to keep, beside the latest and its baseline.
    """

    def __init__(self, committer: Committer, records: RecordFields, gates: Gates, retention: Retention) -> None:
        self._committer = committer
        self._store = committer.runs
        self._records = records
        self._gates = gates
        self._retention = retention

    @property
    def notes(self) -> RunNotes:
        """The runs as of the last commit."""
        return RunNotes.of(self._committer.notes)

    def read(self, files: RunFiles, batches: Iterable[Batch]) -> NextRun:
        """Read a run into an engine of its own. Nothing else is changed.

        Raises:
            InputError: The run cannot be read, or most of its rows are invalid.
        """
        with self._committer.state.locked_engine() as shown:
            engine = start_next_run(shown, live_segments(shown.settings))
        run = NextRun(files, engine, self._records.for_next_run(), DecisionAttributes(engine.position))
        for digests in run.fields.table_values():
            engine.apply(run.fields.ingest(digests, engine.position))
        start = engine.position
        first_invalid = None
        for batch in batches:
            first_invalid = first_invalid or next(iter(batch.invalid), None)
            run.attributes.add(batch.events, engine.position)
            engine.apply(run.fields.ingest(batch, engine.position))
        if engine.counts.invalid > engine.position - start:
            raise InputError(f"most of its rows are invalid, such as {first_invalid}")
        if first_invalid:
            log.warning("skipped %s invalid events, such as %s", f"{engine.counts.invalid:,}", first_invalid)
        return run

    def replace_shown(self, run: NextRun, notices: StoredNotices, update: Callable[[Notes], Notes]) -> None:
        """Do the first commit, with a further `update` of the notes. Hold `exclusive` from here until after `judge`."""
        kept = list(self.notes.kept)
        number = kept[-1].number + 1 if kept else 1
        with self._committer.state.locked_engine() as shown:
            copy_labels(shown, run.engine)
            if (alert := open_regression(shown.ledger.alerts.values())) and not alert.firing:
                kept[-1] = replace(kept[-1], accepted=True)
        self._store.write_run(number, run.engine, run.attributes, notices)
        baseline = next((each for each in reversed(kept) if each.is_good), None)
        uncompared = Uncompared()
        if baseline and (table := run.fields.table):
            uncompared = add_uncompared(run.engine, self._store.ids(baseline.number), table)
        self._store.write_uncompared(number, uncompared)
        with self._committer.state.locked_engine() as shown:
            changes = inherit_alerts(shown, run.engine)
        now = run.engine.snapshot()
        # The fields and rules that came in events are not stored, so after a crash it would be too late for this.
        causes = run_causes(View(run.engine), run.fields).by_alert if baseline and now.black_holes else {}
        self._store.write_black_hole_causes(number, {alert: _without_value(cause) for alert, cause in causes.items()})
        sizes = now.records, now.clusters, now.largest_cluster, len(now.black_holes) + now.unlisted_suspects
        latest = KeptRun(number, run.files.name, run.files.stamp, time.time(), now.position, *sizes)
        runs = RunNotes((*kept, replace(latest, baseline=baseline.name if baseline else None)))
        self._committer.replace_engine(run.engine, changes, lambda notes: runs.stored_in(update(notes)))
        self._records.adopt(run.fields)

    def judge(self) -> None:
        """Do the second commit, if the latest run has not been compared yet."""
        notes = self.notes
        if not notes.kept or (latest := notes.kept[-1]).passed is not None:
            return
        outcome = RunOutcome(latest.number)
        judged = replace(latest, passed=True)
        if baseline := notes.baseline:
            judged, outcome = self._compare(baseline, latest)
        kept = self._retained((*notes.kept[:-1], judged), baseline)
        good = [run for run in kept[:-1] if run.is_good]
        overall = unreviewed = self._change_since(good[0]) if good else None
        if accepted := [run for run in good if run.accepted]:
            unreviewed = self._change_since(accepted[-1])
        self._committer.commit(outcome, RunNotes(kept, overall, unreviewed).stored_in)
        log.info("run %s %s", quoted(latest.name), "passed" if judged.passed else "is a regression")

    def remove_unused_files(self) -> None:
        """Delete the files of runs that are no longer kept, or that a crash left behind."""
        notes = self.notes
        whole = [run.number for run in (notes.baseline, *notes.kept[-1:]) if run]
        self._store.keep_only([run.number for run in notes.kept], whole)

    def series(self) -> RunSeries | None:
        """Return the runs as the summary gives them, or None unless the latest has been compared."""
        notes = self.notes
        if not notes.kept or notes.kept[-1].passed is None:
            return None
        change = self._store.diff(notes.kept[-1].number)[0] if notes.baseline else None
        return RunSeries(notes.kept, change, notes.overall)

    def _compared(self, number: int, view: View, uncompared: Uncompared) -> ComparedRun:
        """Build one side of the diff from stored files and the table alone, so that a restart gives the same diff."""
        stored = self._store.notices(number)
        context = VerdictContext(stored.notices, stored.inputs)
        return ComparedRun(view, context, self._records.for_next_run(), self._store.attributes(number), uncompared)

    def _compare(self, baseline: KeptRun, latest: KeptRun) -> tuple[KeptRun, RunOutcome]:
        earlier = self._store.engine(baseline.number, self._committer.settings)
        if table := self._records.table:
            add_uncompared(earlier, self._store.ids(latest.number), table)
        with self._committer.state.locked_engine() as shown:
            copy_labels(shown, earlier)
            before = self._compared(baseline.number, View(earlier), Uncompared())
            after = self._compared(latest.number, View(shown), self._store.uncompared(latest.number))
            change = diff(before, after, self._gates)
        self._store.write_diff(latest.number, *_without_field_values(change, (baseline.name, latest.name)))
        judged = replace(
            latest,
            passed=not change.regression,
            verdict=change.verdict,
            lost=change.merges.lost,
            gained=change.merges.gained,
            moved=change.ids.moved_share if change.ids else None,
        )
        if judged.passed:
            return judged, RunOutcome(latest.number)
        first, *others = (
            each.replace("BEFORE", "the baseline").replace("AFTER", "it") for each in change.verdict_reasons
        )
        headline = f"the run {quoted(latest.name)} is a regression from {quoted(baseline.name)}: {first}"
        causes = tuple((cause.kind, cause.name, cause.before, cause.after) for cause in change.causes)
        return judged, RunOutcome(latest.number, (headline, *self._cause_clauses(change, latest), *others), causes)

    def _cause_clauses(self, change: Diff, latest: KeptRun) -> list[str]:
        """State the cause of the largest new black hole that has one, and that of the lost merges if they matter."""
        by_alert = self._store.black_hole_causes(latest.number)
        clauses = [by_alert[str(hole.alert)] for hole in change.new_black_holes if hole.alert in by_alert][:1]
        if change.causes and (change.merges.is_large_loss or not change.new_black_holes):
            clauses.append(f"merges were lost because {change.causes[0].describe()}")
        return clauses

    def _retained(self, runs: tuple[KeptRun, ...], baseline: KeptRun | None) -> tuple[KeptRun, ...]:
        latest, limits = runs[-1], self._retention

        def is_kept(run: KeptRun) -> bool:
            recent = limits.seconds is not None and latest.time - run.time < limits.seconds
            return recent or latest.position - run.position < (limits.events or 0) or run in (latest, baseline)

        return tuple(filter(is_kept, runs)) if limits else runs

    def _change_since(self, earlier: KeptRun) -> OverallChange:
        """Count the merges lost and gained since a kept run, from its stored clusters."""
        stored = self._store.clusters(earlier.number)
        ids = stored["record"].combine_chunks()
        with self._committer.state.locked_view() as view:
            records = view.find(ids)
            after = np.where(records >= 0, view.cluster_of(records), -1)
            never_named = np.flatnonzero(~view.was_named(ids))
        if len(never_named) and (table := self._records.table):
            alone = never_named[is_listed(ids.take(never_named), table)]
            after[alone] = after.max() + 1 + np.arange(len(alone))
        shared = after >= 0
        before, in_black_hole = (stored[name].to_numpy()[shared] for name in ("cluster", "in_black_hole"))
        merges = MergeChanges.of_records(before, after[shared], in_black_hole)
        return OverallChange(earlier.name, merges.lost, merges.gained)


def _without_value(cause: Cause) -> str:
    """State the cause of a black hole as a clause that a notification and the journal may hold."""
    named = f"the rule {quoted(cause.value)}" if cause.kind == RULE else f"a value of the field {quoted(cause.field)}"
    return f"{named} holds a new black hole together"


def _without_field_values(change: Diff, names: tuple[str, str]) -> tuple[Json, Json]:
    """Return the JSON of a diff and the content of its page, as the state folder may hold them."""
    examples = [[member._replace(before={}, after={}) for member in example] for example in change.split_examples]
    change = replace(change, after=replace(change.after, causes=RunCauses()), split_examples=examples, names=names)
    return to_json(change), to_json(diff_page.content(change))
