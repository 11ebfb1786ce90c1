"""Every figure that is shown for all records is exact, has an interval or is called a bound, and is true to that."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import er_monitor
from benchmarks.real import draw_gold, log_path, truth_of
from benchmarks.recall import records_path
from er_monitor.analysis.measures.headline_accuracy import ESTIMATE, EXACT, LABELLED_ONLY, UPPER_BOUND, best_figures
from er_monitor.analysis.questions.answers_as_labels import as_labels
from er_monitor.analysis.questions.question_encoding import TOPICS
from er_monitor.analysis.questions.record_sample import sample
from er_monitor.config import from_python
from er_monitor.core.snapshot import MEASURES
from er_monitor.inputs.answers import read_answers
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.read_context import ReadContext
from er_monitor.notices import Notices
from er_monitor.offline.draw_questions import draw_questions
from er_monitor.offline.replay import replay
from er_monitor.outputs.pages import accuracy_page, groups_page, sweep_page
from tests.analysis.questions.test_recall import World
from tests.helpers import gold_table

RUNS = {
    "historical_50k": 0.9,
    "historical_50k_no_tf": 0.9,
    "febrl3": 0.5,
    "dblp_acm": 0.99,
    "patstat": 0.8,
    "febrl4": 0.96,
    "abt_buy": 0.7,
    "affiliations": 0.85,
    "aminer_authors": 0.98,
}


class Evidence:
    """Every kind of gold and of sheet for one log, labelled truly."""

    def __init__(self, log):
        self.log, self.truth = log, truth_of(log)
        self.entity = dict(zip(self.truth.records.to_pylist(), self.truth.entity.tolist(), strict=True))
        self.bare, self.complete = self.replayed(), self.replayed(sampling="by-record")
        self.searched = self.replayed(records=records_path(log)) if records_path(log).exists() else None

    def replayed(self, **options):
        return replay([log_path(self.log)], from_python("replay", {"threshold": RUNS[self.log], **options}))

    def labelled(self, rows, left, right):
        return [vars(row) | {"same": self.entity[vars(row)[left]] == self.entity[vars(row)[right]]} for row in rows]

    def sheets(self):
        yield "no sheet", None
        for about, run in (*((about, self.bare) for about in TOPICS), ("recall", self.searched)):
            if run:
                options = from_python("questions", {"about": about, "size": 300})
                rows = draw_questions([], options, lambda *_, run=run: run)[0].rows
                name = "searched" if run is self.searched else about
                yield name, read_answers(self.labelled(rows, "left", "right"), Notices())

    def golds(self):
        """Each kind with the run that has its --sampling. None comes first, as gold cannot be taken back."""
        drawn = draw_gold(self.truth, 150, "by-record", np.random.default_rng(0))
        yield "none", self.bare, None, Notices()
        yield "partial", self.bare, drawn, Notices()
        yield "sampled", self.complete, drawn, Notices()
        for name, run in (("sample sheet", self.bare), ("searched sample sheet", self.searched)):
            if run:
                rows = self.labelled(sample(run.view, 60, 0, run.records).rows, "drawn", "record")
                notices = Notices()
                yield name, self.complete, read_gold(pa.Table.from_pylist(rows), ReadContext(notices=notices)), notices
        yield "full", self.bare, self.truth, Notices()

    def summaries(self):
        sheets = dict(self.sheets())
        for gold_name, run, gold, notices in self.golds():
            if gold:
                run.apply(gold)
            for sheet_name, answers in sheets.items():
                for entry in as_labels(run.view, answers) if answers else ():
                    run.apply(entry)
                yield gold_name, sheet_name, replace(run, notices=notices, answers=answers).summary()


@pytest.mark.parametrize("log", RUNS)
def test_with_every_mix_of_evidence_each_figure_is_what_it_claims(data, log):
    summaries = list(Evidence(log).summaries())
    truth, held = summaries[-1][2].observed, {}
    for gold, sheet, summary in summaries:
        figures, said = best_figures(summary), " ".join(accuracy_page.sentences(summary))
        shown = {row[0]: row[1] for table in accuracy_page.tables(summary)[:1] for row in table.rows}
        for name, figure in figures.items():
            assert (figure.kind == EXACT) == (gold == "full")
            if figure.kind == EXACT:
                assert figure.low == figure.value == figure.high == pytest.approx(truth[name])
            elif figure.kind == UPPER_BOUND:
                assert figure.value is None
                assert truth[name] <= figure.high + 0.01  # it is the top of a 95% interval
            elif figure.kind == ESTIMATE:
                held[name, figure] = figure.low - 1e-9 <= truth[name] <= figure.high + 1e-9
                assert figure.low - 0.03 <= truth[name] <= figure.high + 0.03, (gold, sheet, name)

        if gold in ("none", "partial", "sample sheet"):
            from_sheet = {"searched": ESTIMATE, "recall": UPPER_BOUND}.get(sheet)
            from_gold = {"partial": LABELLED_ONLY, "sample sheet": UPPER_BOUND}.get(gold)
            kind = figures["pair_recall"].kind if "pair_recall" in figures else None
            assert kind == (from_sheet or from_gold), (gold, sheet)
            assert ("upper bound" in said) == (kind == UPPER_BOUND)
            assert ("that are the same entity," in said) == (kind in (ESTIMATE, UPPER_BOUND))
            if kind in (ESTIMATE, UPPER_BOUND):
                assert (" to " if kind == ESTIMATE else "at most") in shown["Pairwise recall"]
        if gold == "none":
            assert (summary.observed, summary.decision_accuracy) == (None, None)
    assert np.mean(list(held.values())) >= 0.8


def test_full_gold_outranks_answers_in_the_table_of_groups():
    world = World(60)
    gold = gold_table({name: name.split("/")[0] for name in world.ids})
    audit = er_monitor.audit(
        world.log, gold=gold, answers=world.sheet(30, about="precision"), records=world.table, by="side"
    )
    table = groups_page.table(audit.groups)
    assert "Pairwise recall" in table.header
    assert table.note == "Exact, from full gold."
    for group in audit.groups.by_value.values():
        assert {name: figure.value for name, figure in group.accuracy.items()} == group.observed
    assert set(best_figures(audit)) == set(MEASURES)


def test_answers_correct_a_sample_of_labelled_pairs_and_add_nothing_to_it():
    log = pa.table({"left": ["a", "c", "e"], "right": ["b", "d", "f"], "score": [0.9, 0.1, 0.9]})
    gold = pa.table({"left": ["a", "c"], "right": ["b", "d"], "match": [False, True]})
    answers = [{"left": "b", "right": "a", "same": "yes"}, {"left": "e", "right": "f", "same": "yes"}]
    assert er_monitor.audit(log, gold=gold, answers=answers).observed["pair_recall"] == 0.5


def test_the_table_of_a_sweep_has_the_current_threshold_and_those_that_it_names(data):
    options = from_python("replay", {"threshold": 0.8765, "gold": data / "labels" / "abt_buy.csv.gz"})
    swept = replay([log_path("abt_buy")], options).sweep()
    listed = [row[0] for row in sweep_page.table(swept, most=3).rows]
    clean = sweep_page.sentences(swept)[-1].removeprefix("To have none, use ").split(",")[0]
    assert {"current 0.8765", f"best {swept.recommended}", clean} <= set(listed)
