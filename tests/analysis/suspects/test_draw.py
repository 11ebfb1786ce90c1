"""Suspects, the questions about them, and what their answers do."""

import random
from itertools import combinations, pairwise

import pyarrow as pa
import pytest

from er_monitor import InputError, audit, questions
from tests.helpers import chain, clique, links, table_of


def entity(record):
    return record.partition(".")[0]


def groups(count, size, name):
    """Cliques of true duplicates, chained by weak false links."""
    events = [event for n in range(count) for event in clique(size, f"{name}{n}.", score=0.99)]
    return events + [{"left": f"{name}{a}.0", "right": f"{name}{b}.1", "score": 0.6} for a, b in pairwise(range(count))]


def log_of(*parts):
    """With 40 true entities of 12 records, so that a cluster is outsized only from 42."""
    usual = [event for n in range(40) for event in clique(12, f"u{n}.", score=0.99)]
    return pa.Table.from_pylist(usual + [event for part in parts for event in part])


MISSED = groups(6, 3, "m")  # a black hole that no rule flags
PROLIFIC = chain(60, "p.", score=0.9)  # one entity, which the rules flag


def answered(rows, truth=entity):
    return [row | {"same": "yes" if truth(row["left"]) == truth(row["right"]) else "no"} for row in rows]


def open_alerts(summary):
    return {entity(each["member"])[0]: each for each in summary["alerts"] if each["resolved_at"] is None}


def test_suspects_are_ranked_by_their_links_whatever_the_verdict():
    summary = audit(log_of(MISSED, clique(30, "big.", score=0.9), clique(9, "small.", score=0.9))).to_dict()
    assert (summary["verdict"], len(summary["suspects"])) == ("ok", 42)
    assert summary["suspects"][0] == {"record": "m0.0", "size": 18, "alert": None}


def test_the_list_ends_at_100_and_does_not_depend_on_the_order_of_rows():
    clusters = [[f"t{n}.{m}" for m in range(10 + n % 3)] for n in range(150)]
    shuffled = random.Random(0).sample(clusters, len(clusters))
    listed = audit(table_of(clusters)).to_dict()["suspects"]
    assert len(listed) == 100 and listed == audit(table_of(shuffled)).to_dict()["suspects"]


def test_answers_open_the_alert_that_the_rules_missed_and_clear_the_false_one():
    log = log_of(MISSED, PROLIFIC)
    assert open_alerts(audit(log).to_dict()).keys() == {"p"}
    rows = questions(log, 6, about="suspects")
    after = audit(log, answers=answered(rows)).to_dict()
    assert len(rows) == 6 and open_alerts(after).keys() == {"m"}
    assert "three far-apart members all differ" in open_alerts(after)["m"]["reasons"][0]
    assert (after["suspects"][0]["record"], after["suspects"][-1]["size"]) == ("m0.0", 60)
    assert after["audited"] is None and after["notices"] == []


@pytest.mark.parametrize("words", [("yes", "no", "no"), ("yes", "yes", "no"), ("yes", "unsure", ""), ("no", "no", "")])
def test_answers_that_settle_nothing_leave_the_alerts_as_they_were(words):
    log = log_of(MISSED, PROLIFIC)
    rows = [row | {"same": word} for row, word in zip(questions(log, 6, about="suspects"), words * 2, strict=True)]
    assert open_alerts(audit(log, answers=rows).to_dict()).keys() == {"p"}


@pytest.mark.parametrize(("size", "alerted"), [(89, {"m"}), (90, {"m", "p"})])
def test_answers_keep_their_force_until_a_cleared_cluster_has_grown_by_half(size, alerted):
    rows = answered(questions(log_of(MISSED, PROLIFIC), 6, about="suspects"))
    grown = log_of(groups(12, 3, "m"), chain(size, "p.", score=0.9))
    assert open_alerts(audit(grown, answers=rows).to_dict()).keys() == alerted


def test_answers_clear_no_declared_limit_and_open_an_alert_under_any_max_ec():
    log = log_of(MISSED, PROLIFIC)
    rows = answered(questions(log, 6, about="suspects"))
    found = open_alerts(audit(log, answers=rows, max_size=50, max_ec=100).to_dict())
    assert found.keys() == {"m", "p"} and len(found["p"]["reasons"]) == 1


def test_a_second_sheet_goes_on_down_the_list():
    log = log_of(MISSED, PROLIFIC)
    second = questions(log, 6, about="suspects", answers=answered(questions(log, 6, about="suspects")))
    assert {row["left"][0] for row in second} == {"u"}


def test_spare_questions_go_to_a_fourth_member_which_makes_up_for_a_wrong_answer():
    log = pa.Table.from_pylist(MISSED)
    rows = answered(questions(log, 300, about="suspects"))
    assert [row["same"] for row in rows] == ["no"] * 6
    rows[0]["same"] = "yes"
    assert "three far-apart" in audit(log, answers=rows).black_holes[0].reasons[0]
    with pytest.raises(InputError, match="at least 3"):
        questions(log, 2, about="suspects")


def test_a_weak_link_is_long():
    strong = chain(20, "a.", score=0.99)
    rows = questions(pa.Table.from_pylist(strong + links("a.9-b.0 a.10-c.0", score=0.6)), 3, about="suspects")
    assert {entity(row[end]) for row in rows for end in ("left", "right")} == {"a", "b", "c"}


def test_fields_rank_a_table_of_clusters_and_choose_its_members():
    pure = [[f"u{n}.{m}" for m in range(20)] for n in range(120)]
    mixed = [f"m0.{m}" for m in range(9)] + ["m1.0", "m2.0"]
    ids = [*mixed, *(record for cluster in pure for record in cluster)]
    records = pa.table({"record": ids, "name": [f"{entity(each)}x {entity(each)}y" for each in ids]})
    table = table_of([*pure, mixed])
    assert 11 not in [each["size"] for each in audit(table).to_dict()["suspects"]]
    assert audit(table, records=records).to_dict()["suspects"][0]["size"] == 11
    rows = questions(table, 3, about="suspects", records=records)
    assert {frozenset(map(entity, (row["left"], row["right"]))) for row in rows} == set(
        map(frozenset, combinations(["m0", "m1", "m2"], 2))
    )


def test_prolific_authors_are_not_put_down_to_a_cap_on_candidates(data):
    summary = audit(data / "logs/aminer_authors.csv.gz", threshold=0.98).to_dict()
    assert summary["large_clusters"]["kind"] == "large_groups"
    assert not any("few others" in notice["message"] for notice in summary["notices"])
