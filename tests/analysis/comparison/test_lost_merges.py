"""The gate on lost merges, the records that a run never names, and the causes of a loss."""

import pyarrow as pa
import pytest

from er_monitor import audit, diff, questions, trend
from tests.clusterings import ENTITIES, HALVED, LABELS, codes, gold_of, linked
from tests.helpers import assert_holds, table_of

RECORDS = [record for entity in ENTITIES for record in entity]
TABLE = pa.table({"record": [*RECORDS, "never"], "name": [*(record[:-2] for record in RECORDS), "x"]})


def frame(rows):
    return pa.Table.from_pylist(rows)


WHOLE = frame(linked(ENTITIES, score=0.9))
PART = frame(linked(ENTITIES[:84], score=0.9))  # it never names 30% of the records


def test_a_listed_record_that_a_run_leaves_out_is_alone_in_it(cli, saved):
    done = cli(
        "diff", saved("a", WHOLE), saved("b", PART), "--records", saved("t", TABLE), "--fail-on-regression", "--json"
    )
    expected = {"records": {"shared": 480, "removed": 0, "uncompared": 144}, "merges": {"lost": 0.3, "gained": 0.0}}
    assert_holds(done.json, expected | {"verdict": "unknown", "regression": True, "notices": []})
    assert_holds(done.json["after"], {"records": 480, "clusters": 84 + 144, "position": len(PART)})
    assert (done.status, done.json["causes"][0]["kind"]) == (1, "candidates")
    assert diff(PART, WHOLE, records=TABLE)["merges"] == {"lost": 0, "gained": 108 / 252}
    assert audit(PART, records=TABLE).to_dict()["uncompared"] == 145


def test_trend_and_questions_count_such_records_too():
    rows = trend([WHOLE, PART, PART], records=TABLE, gold=gold_of(ENTITIES))["runs"]
    assert [(row["change"], row["observed"]["pair_recall"]) for row in rows] == [
        (None, 1),
        ("worse", 0.7),
        ("same", 0.7),
    ]
    answers = [row | {"same": "yes"} for row in questions(PART, 50, against=WHOLE, records=TABLE)]
    assert_holds(diff(WHOLE, PART, records=TABLE, answers=answers), {"verdict": "worse", "audited": {"parted": 216}})


@pytest.mark.parametrize("labels", [{}, {"gold": gold_of(ENTITIES), "unseen": "ignore"}, {"gate": "lost_merges=0.1"}])
@pytest.mark.parametrize("table", [None, pa.table({"record": ["other ids"], "name": ["x"]})])
def test_many_absent_records_are_a_doubt_unless_a_table_says_that_they_are_gone(labels, table):
    found = diff(WHOLE, PART, records=table, **labels)
    assert (found["verdict"], "records_absent" in codes(found)) == ("unknown", True)
    assert codes(diff(WHOLE, PART, records=TABLE[: 84 * 4], **labels)) == []
    assert "records_absent" not in codes(diff(WHOLE, frame(linked(ENTITIES[:108])), **labels))


def test_deleted_records_are_neither_absent_nor_brought_back(saved):
    after = saved("after", linked(ENTITIES, score=0.9) + [{"op": "delete", "left": record} for record in RECORDS[:160]])
    for table in (None, TABLE):
        assert_holds(
            diff(WHOLE, after, records=table), {"notices": [], "regression": False, "records": {"removed": 160}}
        )


@pytest.mark.parametrize(
    ("halved", "flags", "verdict", "status"),
    [
        (36, ["--fail-on-regression"], "unknown", 0),  # a tenth exactly
        (37, ["--fail-on-regression"], "unknown", 1),
        (36, ["--fail-on-unknown"], "unknown", 1),
        (0, ["--fail-on-unknown"], "same", 0),
        (37, ["--fail-on-regression", "--gate", "lost_merges=0.2"], "unknown", 0),
        (37, ["--fail-on-regression", "--gate", "black_holes=0"], "unknown", 0),
        (10, ["--fail-on-regression", "--gate", "lost_merges=0.02"], "worse", 1),
        (10, ["--fail-on-regression", "--gate", "gained_merges=0"], "unknown", 0),
    ],
)
def test_a_large_loss_fails_closed(cli, saved, halved, flags, verdict, status):
    after = table_of(HALVED[: 2 * halved] + ENTITIES[halved:])
    done = cli("diff", saved("before", WHOLE), saved("after", after), "--json", *flags)
    assert (done.json["verdict"], done.status) == (verdict, status)


def test_labels_that_show_no_harm_let_a_large_loss_pass():
    found = diff(table_of(ENTITIES), table_of(HALVED), gold=gold_of(HALVED), fail_on_regression=True)
    assert (found["verdict"], found["merges"]["lost"]) == ("better", pytest.approx(1 / 3))
    assert diff(table_of(ENTITIES), table_of(ENTITIES[:30] + HALVED[60:]), **LABELS["partial"])["regression"]


@pytest.mark.parametrize("before", [HALVED, [[record] for record in RECORDS]])
def test_a_gate_on_gained_merges(before):
    assert diff(table_of(before), table_of(ENTITIES), gate="gained_merges=0.4")["verdict"] == "worse"


def pair(n, **changed):
    """One of 300 pairs, whose rule, segment and source are independent of each other."""
    source = "xyz"[n % 3]
    row = {"left": f"{source}:a{n}", "right": f"{source}:b{n}", "score": 0.9, "rule": f"rule{n // 3 % 2}"}
    return row | {"segment": f"segment{n // 6 % 5}"} | changed


def splink_pair(n, **changed):
    row = {"unique_id_l": f"a{n}", "unique_id_r": f"b{n}", "match_probability": 0.9, "gamma_name": 2, "gamma_city": 1}
    return row | changed


def valued_pair(n, **changed):
    row = {"unique_id_l": f"a{n}", "unique_id_r": f"b{n}", "match_probability": 0.9}
    return row | {"name_l": f"n{n}", "name_r": f"n{n}", "city_l": "york", "city_r": "york"} | changed


@pytest.mark.parametrize(
    ("make", "hit", "change", "causes"),
    [
        (pair, lambda n: n // 3 % 2, None, [("rule", "rule1"), ("candidates", None)]),
        (pair, lambda n: n % 3 == 1, None, [("source", "y"), ("candidates", None)]),
        (pair, lambda n: n // 6 % 5 == 2, {"score": 0.1}, [("segment", "segment2"), ("scores", None)]),
        (pair, lambda n: n < 90, None, [("candidates", None)]),
        (pair, lambda n: n < 90, {"score": 0.1}, [("scores", None)]),
        (
            splink_pair,
            lambda n: n < 90,
            {"match_probability": 0.1, "gamma_name": 0},
            [("field", "name"), ("scores", None)],
        ),
        (
            valued_pair,
            lambda n: n < 90,
            {"match_probability": 0.1, "city_l": "YORK"},
            [("field", "city"), ("scores", None)],
        ),
    ],
)
def test_the_cause_of_a_loss_is_named_and_no_other(make, hit, change, causes):
    before = [make(n) for n in range(300)]
    after = [make(n, **change) if hit(n) else make(n) for n in range(300) if change or not hit(n)]
    ids = [value for row in before for key, value in row.items() if key in ("left", "right") or "_id_" in key]
    found = diff(frame(before), frame(after), records=pa.table({"record": ids, "note": ["x"] * len(ids)}))
    assert [(cause["kind"], cause["name"]) for cause in found["causes"]] == causes
    assert all(cause["after"] < cause["before"] for cause in found["causes"])


def test_a_higher_threshold_is_the_only_cause_of_what_it_cuts():
    log = frame([pair(n, score=0.6 if n % 3 else 0.9) for n in range(300)])
    assert diff(log, log, after_threshold=0.7)["causes"] == [
        {"kind": "threshold", "name": None, "before": 0.5, "after": 0.7}
    ]


def test_a_field_that_the_lost_records_lack_is_named_from_the_table_alone():
    table = pa.table({"record": RECORDS, "zip": [record[:-2] for record in RECORDS[:336]] + [None] * 144})
    assert diff(WHOLE, PART, records=table)["causes"][0] == {"kind": "field", "name": "zip", "before": 1, "after": 0}


def test_the_report_shows_split_clusters_with_their_records(cli, saved, visit, tmp_path):
    before = [valued_pair(n) for n in range(30)]
    after = [valued_pair(n, match_probability=0.1, city_l="<b id=made>") for n in range(30)]
    cli("diff", saved("before", frame(before)), saved("after", frame(after)), "--out", tmp_path)
    page = visit((tmp_path / "report.html").as_uri(), 375)
    assert page.inner_text("h1").startswith("Regression: 100.0% of BEFORE's merges were lost")
    assert (page.get_by_text("york → <b id=made>").count(), page.locator("#made").count()) == (3, 0)
