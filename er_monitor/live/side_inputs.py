"""The side inputs of a live monitor: the gold, the table of records, and the answers to questions."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from er_monitor.analysis.causes.results import RunCauses
from er_monitor.analysis.overview.summary import Summary
from er_monitor.analysis.questions.answers_as_labels import confirmed_black_holes
from er_monitor.analysis.questions.question_encoding import Answers
from er_monitor.analysis.questions.run_estimates import estimate_from_answers
from er_monitor.analysis.suspects.draw import sheet_checks
from er_monitor.core.snapshot import Snapshot
from er_monitor.errors import InputError, StateError, quoted
from er_monitor.inputs.answers import read_answers
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.kept_apart import read_kept_apart
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.live.commit import Committer, NotesUpdate
from er_monitor.live.file_reloader import FileReloader
from er_monitor.live.records_copy import RecordsCopy
from er_monitor.model import Batch, EntityBounds, Entry, Gold, PairGold
from er_monitor.notices import NoticeCode, Notices
from er_monitor.options import Options
from er_monitor.store.database import WriteFailed
from er_monitor.store.entry_encoding import encode

PendingEntry = tuple[Entry, NotesUpdate]


def _digest(entry: Entry) -> str:
    return hashlib.sha256(encode(entry)[1]).hexdigest()


class SideInputs:
    """Reloads the side inputs when their files change, and turns them into entries.

    Whatever they change in the engine goes through the journal, so a restart or an audit needs none of their files.
    A new version that cannot be read, or that lacks something that the last one supplied, is not used.

    Args:
        options: Name the side inputs.
        committer: Has the engine, and the notes on which versions were journalled.
        records: Is given each good version of the table of records.
        record_notices: The notices of `records`.
        new_notices: Returns a new collection of notices that the monitor reports.
    """

    def __init__(
        self,
        options: Options,
        committer: Committer,
        records: RecordFields,
        record_notices: Notices,
        new_notices: Callable[[], Notices],
    ) -> None:
        self._committer = committer
        self._state = committer.state
        self._records = records
        self._options = options
        self._can_copy_table = records.table_stamp() is not None  # a frame or a pipe is in memory already
        self._record_notices = record_notices
        self._sheets = FileReloader("answers", options.answers, self._read_answers, new_notices())
        self.gold = FileReloader("gold", options.gold, self._read_gold, new_notices())
        self._table = FileReloader("records", options.records, self._read_table, new_notices())
        self._apart = FileReloader("keep_apart", options.keep_apart, partial(read_kept_apart, options), new_notices())
        self._lookup_notices = new_notices()
        self._gold: Gold | PairGold | None = None  # as its file has it, with no answers added
        self._answers: Answers | None = None
        self._causes = RunCauses()
        self._causes_at: Snapshot | None = None

    def changed_entries(self) -> Iterator[PendingEntry]:
        """Yield the entries that the journal does not hold yet, each with its update of the notes."""
        gold = self.gold.read_if_changed(has_older=self._state.engine.gold is not None)
        answers = self._sheets.read_if_changed()
        self._gold = gold or self._gold
        self._answers = answers or self._answers
        if gold or answers:
            yield from self._label_entries()
        notes = self._committer.notes
        if answers:  # this also publishes a new snapshot, which is then analysed with these answers
            checks = sheet_checks(answers)
            is_new = _digest(checks) != notes.checks_digest
            yield checks if is_new else Batch(), partial(replace, checks_digest=_digest(checks))
        apart = self._apart.read_if_changed(has_older=notes.kept_apart_digest is not None)
        if apart and _digest(apart) != notes.kept_apart_digest:
            yield apart, partial(replace, kept_apart_digest=_digest(apart))
        yield from self._table.read_if_changed(has_older=self._committer.notes.records_stamp is not None) or ()

    def _read_gold(self, notices: Notices) -> Gold | PairGold:
        gold = read_gold(self._options.gold, ReadContext.of_gold(self._options, notices))
        if (
            isinstance(before := self._gold, Gold)
            and before.weight is not None
            and isinstance(gold, Gold)
            and gold.weight is None
        ):
            raise InputError("it has lost its weights. If that is meant, restart the monitor")
        return gold

    def _read_answers(self, notices: Notices) -> Answers | None:
        answers = read_answers(self._options.answers, notices)
        if self._answers and answers:
            if self._answers.questions and not answers.questions:
                raise InputError("it has lost its tickets. If that is meant, restart the monitor")
            if self._answers.same and not (answers.same or answers.questions):
                raise InputError("it has lost all its answers. If that is meant, restart the monitor")
        return answers

    def _label_entries(self) -> Iterator[PendingEntry]:
        """Yield the gold with the answers added, if either file differs from what was journalled.

        The digests are those of the files, so a restart does not bring back an id that was erased.
        """
        notes = self._committer.notes
        gold_digest = _digest(self._gold) if self._gold else notes.gold_digest
        gold = self._gold or (self._state.engine.gold if gold_digest else None)
        with_answers = self._answers.added_to(gold) if self._answers else None
        answers_digest = _digest(self._answers.labelled_pairs()) if self._answers and with_answers else None
        changed = (gold_digest, answers_digest) != (notes.gold_digest, notes.answers_digest)
        if changed and (labels := with_answers or gold):
            yield labels, partial(replace, gold_digest=gold_digest, answers_digest=answers_digest)

    def _read_table(self, notices: Notices) -> list[PendingEntry]:
        """Put a new version of the table in force for lookups, and return the entries that journal its digests."""
        notes = self._committer.notes
        columns: list[str] = []
        if self._can_copy_table:
            table = RecordsCopy(self._options, notices)
            settings = self._committer.settings
            columns = table.limit_columns(settings)
            needed = {*settings.limits, *(["source"] if settings.duplicate_free else [])}
            if lost := sorted(needed.intersection(notes.records_columns).difference(columns)):
                raise InputError(f"it has lost the values of {quoted(lost[0])}, on which a declared limit rests")
            self._records.replace_table(table)
            self._record_notices.inputs = ()  # these were about the version before
            self._record_notices.withdraw(NoticeCode.RECORDS_UNREADABLE)
            self._record_notices.withdraw(NoticeCode.RECORDS_REPEATED)
        stamp = self._records.table_stamp()
        is_new = not stamp or stamp != notes.records_stamp
        entries: list[PendingEntry] = [(values, replace) for values in self._records.table_values()] if is_new else []
        return [*entries, (Batch(), partial(replace, records_stamp=stamp, records_columns=columns))]

    def check(self) -> None:
        """Compare the answers and the table of records with the current clusters. The analysis thread calls this."""
        if answers := self._answers:
            with suppress(WriteFailed):  # the next round tries again, and ingest reports a full disk
                self._commit_evidence(answers)
        with self._reading_table():
            self._state.check_record_ids(self._records)

    def _commit_evidence(self, answers: Answers) -> None:
        """Commit what the answers prove about over-merged clusters.

        Some of it can be found only while the clusters are those asked about, so it is kept as long as the answers are.
        """
        digest = _digest(replace(answers.labelled_pairs(), from_answers=False))  # as 0.2.0 stored it
        with self._committer.exclusive():
            standing = self._state.engine.findings.all
            with self._state.locked_view() as view:
                found = confirmed_black_holes(view, answers).all
            kept = standing if self._committer.notes.evidence_digest == digest else ()
            best = {each.records: each for each in sorted((*found, *kept), key=lambda each: each.entities)}
            if set(best.values()) != set(standing):
                self._committer.commit(EntityBounds(tuple(best.values())), partial(replace, evidence_digest=digest))

    def complete(self, summary: Summary, fresh: bool = True) -> Summary:
        """Add what answers and fields show to a summary. Causes are slow, so unless `fresh` the last ones are used."""
        audited = None
        if answers := self._answers:
            with self._state.locked_view() as view:
                audited = estimate_from_answers(view, answers, self._sheets.notices)
        if fresh and (latest := self._state.snapshot) is not self._causes_at:
            with self._reading_table():
                self._causes = self._state.causes(self._records)
                self._causes_at = latest
        return replace(summary, audited=audited, causes=self._causes)

    @contextmanager
    def _reading_table(self) -> Iterator[None]:
        """Turn a failure to read the table of records into a notice, unless the reloader has given one already."""
        self._lookup_notices.withdraw(NoticeCode.RECORDS_NOT_RELOADED)
        try:
            yield
        except StateError:
            raise
        except InputError as error:
            if self._table.ok:
                self._lookup_notices.add(NoticeCode.RECORDS_NOT_RELOADED, f"causes may be out of date: {error}")
