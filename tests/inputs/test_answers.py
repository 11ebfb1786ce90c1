"""A sheet on its way from `questions`, through a spreadsheet, to `replay` and `diff`."""

import csv
import io
from itertools import pairwise

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import er_monitor
from er_monitor.errors import InputError
from er_monitor.live.review.sheet_file import SheetFile
from tests.helpers import chain, clique, gold_table, links, write_lines

IDS = ["007", "7", "=1+1", "1-2", "'x", "TRUE", "NA", 'é;,"', "9007199254740993"]
EVENTS = [{"left": one, "right": other, "match": True} for one, other in pairwise(IDS)]
ENTITY = {name: at // 3 for at, name in enumerate(IDS)}  # 9 of the 36 pairs are true


def answered(rows, entity, yes="yes", no="no"):
    return [row | {"same": yes if entity(row["left"]) == entity(row["right"]) else no} for row in rows]


def as_csv(rows, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def codes(summary):
    """The notices, but for the one that the id NA brings on purpose."""
    return [notice["code"] for notice in summary["notices"] if notice["code"] != "null_ids"]


@pytest.fixture
def log(tmp_path):
    return write_lines(tmp_path / "log.jsonl", EVENTS)


@pytest.fixture
def rows(cli, log, tmp_path):
    """The sheet as the command writes it, answered."""
    assert cli("questions", log, "--size", 50, "--out", tmp_path / "drawn.csv").status == 0
    drawn = list(csv.DictReader((tmp_path / "drawn.csv").read_text("utf-8-sig").splitlines()))
    assert {row["same"] for row in drawn} == {""}
    assert not any(cell.startswith(tuple("=+-@")) for row in drawn for cell in row.values())
    return answered(drawn, lambda name: ENTITY[name.removeprefix("'")])


def respelled(rows, **words):
    return [row | {"same": words[row["same"]]} for row in rows]


def as_numbers(rows):
    shown = {"'007": "7", "'=1+1": "2", "'1-2": "2-Jan", "'9007199254740993": "9.0072E+15"}
    return [{name: shown.get(cell, cell) for name, cell in row.items()} for row in rows]


SAVED = {
    "as drawn": as_csv,
    "sorted": lambda rows: as_csv(sorted(rows, key=lambda row: row["same"])),
    "added and moved columns": lambda rows: as_csv([{"note": "a\nb"} | dict(reversed(row.items())) for row in rows]),
    "Y and N": lambda rows: as_csv(respelled(rows, yes=" Y", no="n ")),
    "TRUE and FALSE": lambda rows: as_csv(respelled(rows, yes="TRUE", no="FALSE")),
    "1 and 0": lambda rows: as_csv(respelled(rows, yes="1", no="0")),
    "semicolons": lambda rows: as_csv(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "Windows-1252": lambda rows: as_csv(rows).encode("cp1252"),
    "ids rewritten": lambda rows: as_csv(as_numbers(rows)),
    "a title and gaps": lambda rows: f"Batch 7\n,,\n{as_csv(rows).replace('same', 'Same', 1)},,,,\n,,,36,\n",
    "pasted twice": lambda rows: as_csv(rows) + as_csv(respelled(rows, yes="", no="no")),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_sheet_survives_a_spreadsheet(cli, file, log, rows, saved):
    summary = cli("replay", log, "--answers", file("sheet.csv", saved(rows)), "--json").json
    assert summary["audited"]["pair_precision"] == pytest.approx({"value": 0.25, "low": 0.25, "high": 0.25})
    assert (summary["audited"]["answered"], codes(summary)) == (36, [])


def test_answers_come_as_rows_tables_files_or_several_of_them(log, tmp_path):
    rows = answered(er_monitor.questions(log, 50), ENTITY.get, True, False)
    plain = pd.DataFrame(rows).assign(left="", right="")
    plain.to_excel(tmp_path / "sheet.xlsx", index=False)
    plain.to_parquet(tmp_path / "sheet.parquet")
    tables = pd.DataFrame(rows), pl.DataFrame(rows), pa.Table.from_pylist(rows)
    for answers in (rows, *tables, *tmp_path.glob("sheet.*"), [rows[:9], pd.DataFrame(rows[9:])]):
        audited = er_monitor.audit(log, answers=answers).to_dict()["audited"]
        assert (audited["answered"], audited["pair_precision"]["value"]) == (36, pytest.approx(0.25))


def test_unsure_empty_and_disputed_answers_stay_open(log):
    rows = answered(er_monitor.questions(log, 50), ENTITY.get)
    true = [row for row in rows if row["same"] == "yes"]
    true[0]["same"], true[1]["same"] = "unsure", None
    summary = er_monitor.audit(log, answers=pd.DataFrame([*rows, true[2] | {"same": 0}])).to_dict()
    assert summary["audited"]["pair_precision"] == pytest.approx({"value": 6 / 33, "low": 6 / 36, "high": 9 / 36})
    assert sorted(codes(summary)) == ["disputed_answers", "open_questions"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: as_csv([rows[0] | {"same": "yse"}]), "row 2: `same` must be yes, no, unsure or empty, not 'yse'"),
        (lambda rows: as_csv([rows[0] | {"ticket": rows[0]["ticket"][:-3]}]), "row 2: the ticket is damaged"),
        (lambda rows: as_csv([a | {"ticket": b["ticket"]} for a, b in zip(rows, rows[::-1], strict=True)]), "sorted"),
        (lambda rows: as_csv(rows).replace(",no,", ',"no,', 1), "stray quote"),
        (lambda rows: as_csv(rows).encode("utf-16"), "not UTF-8"),
        (lambda _: "left,right,same\na,,yes\n", "needs both"),
        (lambda _: "left,right,same,Same\n", "two columns"),
        (lambda _: "", "no header"),
    ],
)
def test_a_spoilt_sheet_is_refused_with_its_cause(cli, file, log, rows, spoil, cause):
    result = cli("replay", log, "--answers", file("sheet.csv", spoil(rows)))
    assert result.status == 2
    assert cause in result.err


def test_questions_refuses_bad_options_and_keeps_an_existing_sheet(cli, file, log):
    sheet = file("sheet.csv", "someone's work")
    for options in (["--out", sheet], ["--size", 0], ["--size", 10**9], ["--seed", -1], ["--against-threshold", 0.5]):
        assert cli("questions", log, *options).status == 2
    assert sheet.read_text() == "someone's work"
    with pytest.raises(InputError, match="whole numbers"):
        er_monitor.questions(log, 2.5)


def test_with_records_the_sheet_shows_the_fields_side_by_side(cli, file, tmp_path):
    log, records = write_lines(tmp_path / "pair.jsonl", links("a-b")), file("records.csv", "record,name\na,=A\nb,B\n")
    (row,) = csv.DictReader(cli("questions", log, "--records", records).out.splitlines())
    assert {row["left"]: row["name_l"], row["right"]: row["name_r"]} == {"a": "'=A", "b": "B"}


@pytest.mark.parametrize("gold", [None, "record,entity\nq,1\n", "left,right,match\nq,a,no\n"])
def test_answers_about_other_clusters_give_no_estimate_but_list_false_links(cli, file, tmp_path, gold):
    log = write_lines(tmp_path / "log.jsonl", links("a-b b-c", score=0.9))
    sheet = file("sheet.csv", as_csv(answered(er_monitor.questions(log, 3), lambda name: name == "c")))
    write_lines(log, links("q-r", score=0.9))
    options = ["--gold", file("gold.csv", gold)] if gold else []
    summary = cli("replay", log, "--answers", sheet, "--out", tmp_path / "out", "--json", *options).json
    assert summary["audited"] is None
    assert "answers_for_other_clusters" in codes(summary)
    listed = csv.DictReader((tmp_path / "out/false_links.csv").read_text("utf-8-sig").splitlines())
    assert [sorted((row["left"], row["right"])) for row in listed] == [["b", "c"], ["a", "c"]]


def statuses(log, answers, **options):
    alerts = er_monitor.audit(log, answers=answers, **options).to_dict()["alerts"]
    return [alert["status"] for alert in alerts if alert["resolved_at"] is None]


@pytest.mark.parametrize("gold", [None, gold_table("r0,r1")])
@pytest.mark.parametrize(("entities", "status"), [(1, "suspected"), (4, "suspected"), (20, "confirmed")])
def test_the_share_of_no_confirms_a_black_hole(gold, entities, status):
    log = pa.Table.from_pylist(chain(400, match=True))
    answers = answered(er_monitor.questions(log, 100), lambda name: int(name[1:]) * entities // 400)
    assert statuses(log, answers, gold=gold, max_size=50) == [status]


def test_records_that_all_differ_prove_a_black_hole_without_any_ticket():
    log, differ = pa.Table.from_pylist(chain(5, match=True)), clique(5, same="no")
    assert (statuses(log, differ), statuses(log, differ[1:])) == (["confirmed"], [])
    assert codes(er_monitor.audit(log, answers=differ).to_dict()) == ["answers_without_tickets"]


def test_the_release_gate_needs_no_gold(cli, file, tmp_path):
    true = [pair for entity in range(40) for pair in clique(3, f"{entity}/", score=0.9)]
    log = write_lines(
        tmp_path / "log.jsonl", true + [{"left": f"{n}/0", "right": f"{n + 20}/0", "score": 0.6} for n in range(20)]
    )

    def gate(before, after):
        drawn = cli(
            "questions", log, "--threshold", after, "--against", log, "--against-threshold", before, "--size", 60
        )
        rows = answered(csv.DictReader(drawn.out.splitlines()), lambda name: name.lstrip("'").partition("/")[0])
        sheet = file("sheet.csv", as_csv(rows) if rows else drawn.out)
        thresholds = "--threshold", before, "--after-threshold", after
        result = cli("diff", log, log, *thresholds, "--answers", sheet, "--fail-on-regression", "--json")
        shares = (result.json["audited"][name] for name in ("good_merges", "good_splits"))
        return result.status, result.json["verdict"], *(share and share["value"] for share in shares)

    assert gate(0.8, 0.5) == (1, "worse", 0, None)
    assert gate(0.5, 0.8) == (0, "better", None, 1)
    assert gate(0.7, 0.8) == (0, "same", None, None)


def test_a_sample_sheet_has_fields_can_be_reviewed_and_reads_back_as_gold(tmp_path):
    log = pa.table({"left": ["a", "a"], "right": ["b", "c"], "score": [0.9, 0.2]})
    records = pa.table({"record": list("abcd"), "name": ["Ann Lee", "Anne Lee", "Bo Chen", "=Ann Lea"]})
    path = tmp_path / "sheet.csv"
    er_monitor.sample(log, 4, records=records, out=path)
    rows = {(row["drawn"], row["record"]): row for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())}
    assert [rows["a", other]["why"] for other in "abcd"] == ["drawn", "cluster-mate", "near miss", "look-alike"]
    assert (rows["a", "d"]["name_l"], rows["a", "d"]["name_r"]) == ("Ann Lee", "'=Ann Lea")

    sheet, drawn = SheetFile(path), path.read_bytes()
    assert {sheet.read().answer_to(pair) for pair in sheet.read().rows} == {""}
    sheet.save_answer(("a", "b"), "no", "", "", 0)
    sheet.save_answer(("a", "b"), "", "no", "", 0)
    assert path.read_bytes() == drawn
    for pair in sheet.read().rows:
        sheet.save_answer(pair, "unsure" if pair == ("a", "b") else "no" if "c" in pair else "yes", "", "", 0)
    found = er_monitor.audit(log, gold=path, sampling="by-record")
    assert found.observed["pair_recall"] == pytest.approx(1 / 3)
    assert "unchecked_labels" in [notice.code for notice in found.notices]
    with pytest.raises(InputError, match="give it as --gold"):
        er_monitor.audit(log, answers=path)
