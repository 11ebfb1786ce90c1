"""The inputs beside the stream: the gold, the table of records, and the answers to questions."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from er_monitor.analysis.causes.cause_results import RunCauses
from er_monitor.analysis.causes.run_causes import run_causes
from er_monitor.analysis.questions.audited import audit_clusters
from er_monitor.analysis.questions.labels import findings
from er_monitor.analysis.questions.tickets import Answers
from er_monitor.analysis.summary import Summary
from er_monitor.core.snapshot import Snapshot
from er_monitor.errors import InputError
from er_monitor.inputs.answers import read_answers
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.records.facade import Records
from er_monitor.json_form import Json
from er_monitor.live.recorder import Recorder
from er_monitor.live.reloading import Reloading
from er_monitor.model import Batch, Entry, Findings, Gold, PairGold
from er_monitor.notices import Notices
from er_monitor.options import Options
from er_monitor.store.entries import encode
from er_monitor.store.told import FIELDS_MET


def _digest(gold: Gold | PairGold) -> str:
    return hashlib.sha256(encode(gold)[1]).hexdigest()


class Beside:
    """What they change in the monitor goes through the journal, so a restart or an audit needs none of their files."""

    def __init__(self, options: Options, recorder: Recorder) -> None:
        self._recorder, self._board, self._notices = recorder, recorder.board, Notices()
        folder = recorder.journal.folder if recorder.journal else None
        self.records = Records(options, recorder.settings, self._notices, folder, writes=True)
        self.records.meet(recorder.notes.get(FIELDS_MET, ()))
        self.gold = Reloading("gold", options.gold, lambda own: read_gold(options.gold, Reading.of_gold(options, own)))
        self._table = Reloading("records", options.records, lambda _: self._table_news())
        self._sheets = Reloading("answers", options.answers, lambda own: read_answers(options.answers, own))
        self._gold: Gold | PairGold | None = None  # as its file has it, with no answers added
        self._answers: Answers | None = None
        self._causes: tuple[Snapshot | None, RunCauses] = None, RunCauses()

    def all_notices(self) -> tuple[Notices, ...]:
        """Those of each input."""
        return self._sheets.notices, self.gold.notices, self._notices, self._table.notices

    def news(self) -> Iterator[tuple[Entry, Json]]:
        """What the journal does not hold yet, each entry with the notes to store beside it."""
        gold, answers = self.gold.changed(has_older=self._board.view.gold is not None), self._sheets.changed()
        self._gold, self._answers = gold or self._gold, answers or self._answers
        if gold or answers:
            yield from self._labels()
        if answers:
            yield Batch(), {}  # shows a new snapshot, which is then analysed with these answers
        yield from self._table.changed() or ()

    def _labels(self) -> Iterator[tuple[Entry, Json]]:
        """The digests are those of the files, so a restart does not bring back an id that was erased."""
        notes, gold, answers = self._recorder.notes, self._gold, self._answers
        digests = {"gold": _digest(gold) if gold else notes.get("gold")}
        gold = gold or (self._board.view.gold if digests["gold"] else None)
        with_answers = answers.added_to(gold) if answers else None
        digests["answers"] = _digest(answers.labelled_pairs()) if answers and with_answers else None
        if any(notes.get(name) != digest for name, digest in digests.items()) and (labels := with_answers or gold):
            yield labels, digests

    def _table_news(self) -> list[tuple[Entry, Json]]:
        if (stamp := self.records.table_stamp()) and stamp == self._recorder.notes.get("records"):
            return []
        return [*((values, {}) for values in self.records.table_values()), (Batch(), {"records": stamp})]

    def review(self) -> None:
        """Hold the answers and the table against the clusters as they stand. This is work for the analysis thread."""
        board = self._board
        with suppress(InputError):  # a full disk and a table that is away each have their own notice
            if answers := self._answers:
                self._confirm(answers)
            self.records.check_ids(board.view, board.lock)

    def _confirm(self, answers: Answers) -> None:
        """Some findings can be made only while the clusters are those asked about, so they last as the answers do."""
        board, digest = self._board, _digest(answers.labelled_pairs())
        with self._recorder.turn:
            with board.lock:
                standing, found = board.monitor.findings.all, findings(board.view, answers).all
            kept = standing if self._recorder.notes.get("findings") == digest else ()
            best = {each.records: each for each in sorted((*found, *kept), key=lambda each: each.entities)}
            if set(best.values()) != set(standing):
                self._recorder.commit(Findings(tuple(best.values())), {"findings": digest})

    def added_to(self, summary: Summary, fresh: bool = True) -> Summary:
        """The summary with what answers and fields show. Causes are slow, so unless `fresh` the last ones will do."""
        board, audited = self._board, None
        if answers := self._answers:
            with board.lock:
                audited = audit_clusters(board.view, answers, self._sheets.notices)
        if fresh and (latest := board.snapshot) is not self._causes[0]:
            with suppress(InputError):
                self._causes = latest, run_causes(board.view, self.records, board.lock)
        return replace(summary, audited=audited, causes=self._causes[1])
