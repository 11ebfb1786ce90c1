"""The verdict and exit status of `replay`, and its notices about gold."""

import pyarrow as pa
import pyarrow.csv
import pytest

from er_monitor import audit
from tests.clusterings import ENTITIES, codes, gold_of
from tests.helpers import chain, gold_table, links, summary_of, table_of


@pytest.mark.parametrize(
    ("events", "gold", "verdict", "reason"),
    [
        (links("a-b c-d", score=0.9), None, "ok", None),
        (links("a-b c-d", score=0.9), "a,b c,d", "ok", None),
        (chain(60, score=0.9), None, "alert", "1 black hole is open"),
        (chain(60, score=0.9), "x,y", "alert", "1 black hole is open"),
        ([], None, "unknown", "no event was read"),
        (links("a-b c-d", score=0.9), "A,B C,D", "unknown", "none of the gold's records is in the log"),
    ],
)
def test_replay_passes_only_where_it_looked_and_found_nothing(cli, saved, tmp_path, events, gold, verdict, reason):
    command = ["replay", saved("log", events), *(["--gold", saved("gold", gold_table(gold))] if gold else [])]
    done = cli(*command, "--fail-on-alert", "--json", "--out", tmp_path / "out")
    assert (done.json["verdict"], done.status) == (verdict, int(verdict != "ok"))
    assert (reason in done.err and reason in done.json["verdict_reasons"]) if reason else "exit" not in done.err
    assert ('class="verdict good"' in (tmp_path / "out/report.html").read_text()) == (verdict == "ok")
    ungated = cli(*command)
    assert (ungated.status, ungated.out.lower().partition(":")[0]) == (0, verdict)


@pytest.mark.parametrize("gold", [gold_table("A,B"), pa.table({"left": ["A"], "right": ["B"], "match": [True]})])
def test_gold_that_matches_nothing_shows_ids_from_each_side(saved, gold):
    found = audit(saved("log", links("x-y", score=0.9)), gold=gold).to_dict()
    assert (found["verdict"], codes(found)) == ("unknown", ["gold_unseen"])
    assert "gold: 'A', 'B'. Ids in the log: 'x', 'y'" in found["notices"][0]["message"]


def test_a_notice_goes_when_its_cause_does():
    assert codes(summary_of([], "a,b")) == ["no_events"]
    assert codes(summary_of(links("x-y", score=1), "a,b")) == ["gold_unseen"]
    assert codes(summary_of(links("x-y a-b", score=1), "a,b")) == []


def test_unseen_gold_that_moves_recall_is_told_with_both_figures():
    log, gold = table_of(ENTITIES[:90]), gold_of(ENTITIES)
    (notice,) = audit(log, gold=gold).notices
    assert "25% of the gold" in notice.message
    assert "recall is 0.750 with them, and 1.000 on the records present" in notice.message
    assert audit(log, gold=gold, unseen="ignore").notices == ()
    assert audit(table_of(ENTITIES[:119]), gold=gold).notices == ()
