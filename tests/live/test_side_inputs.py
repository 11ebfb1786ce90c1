"""A side input that breaks stays at its last version, and a good new version takes effect at once."""

import pytest

from er_monitor.live import file_reloader
from tests.helpers import chain, wait_for, write_lines
from tests.watching import codes, in_thread, summary_at

RECORDS = "record,ssn,name\na,1,Ann\nb,1,Anne\nc,2,Cy\n"


@pytest.fixture(autouse=True)
def quick_reloads(monkeypatch):
    monkeypatch.setattr(file_reloader, "SETTLED_SECONDS", 0.05)


def wait_for_notice(http, code, present=True):
    wait_for(lambda: (code in codes(http.get("/api/summary").json)) == present, 20)


@pytest.mark.parametrize(
    "broken",
    [RECORDS.replace("ssn", "social"), "", "record,ssn,name\n", "record,ssn,name\na,,Ann\nc,,Cy\n", None],
    ids=["column renamed", "emptied", "header alone", "column emptied", "moved away"],
)
def test_the_last_good_table_of_records_stays_in_force_on_every_page(broken, file, tmp_path):
    log, records = file("log.csv", "left,right,score\na,b,0.9\n"), file("records.csv", RECORDS)
    with in_thread(log, records=str(records), one_per_entity=["ssn"]) as (_, http):
        summary_at(http, 1)
        records.rename(tmp_path / "away.csv") if broken is None else records.write_text(broken)
        wait_for_notice(http, "records_not_reloaded")
        log.write_text(log.read_text() + "b,c,0.9\n")
        assert summary_at(http, 2)["verdict"] == "alert"
        for route in ("/", "/alerts", "/members?record=a", "/explain?record=a", "/api/explain?record=a"):
            page = http.get(route)
            assert (route, page.status_code, "records stays in force" in page.text) == (route, 200, True)
        assert "Anne" in page.text
        records.write_text(RECORDS.replace("c,2", "c,1"))
        wait_for_notice(http, "records_not_reloaded", present=False)
        wait_for(lambda: summary_at(http, 2)["verdict"] == "ok")


def test_a_limited_column_that_was_lost_while_the_monitor_was_down_is_noticed(file, tmp_path):
    log, records = file("log.csv", "left,right,score\na,b,0.9\n"), file("records.csv", RECORDS)
    options = {"records": str(records), "one_per_entity": ["ssn"], "state": str(tmp_path / "state")}
    with in_thread(log, **options) as (_, http):
        assert [each["role"] for each in summary_at(http, 1)["inputs"]].count("records") == 1
    records.write_text(RECORDS.replace("ssn", "social"))
    log.write_text(log.read_text() + "b,c,0.9\n")
    with in_thread(log, **options) as (_, http):
        summary = summary_at(http, 2)
        assert (summary["verdict"], "records_not_reloaded" in codes(summary)) == ("alert", True)


def test_a_new_table_of_records_reaches_explanations_at_once(file):
    log, records = file("log.csv", "left,right,score\na,b,0.9\n"), file("records.csv", RECORDS)
    with in_thread(log, records=str(records)) as (_, http):
        summary_at(http, 1)
        assert "Anne" in http.get("/api/explain?record=a").text
        records.write_text(RECORDS.replace("Anne", "Hannah"))
        wait_for(lambda: "Hannah" in http.get("/api/explain?record=a").text, 15)  # a cached one would last 30 s


@pytest.mark.parametrize("broken", ["record,entity\n", "record,entity\nr0,e\nr1,f\n"], ids=["emptied", "no weights"])
def test_a_gold_that_loses_its_rows_or_weights_is_not_used(broken, file, tmp_path):
    gold = file("gold.csv", "record,entity,weight\nr0,e,2\nr1,e,2\n")
    with in_thread(write_lines(tmp_path / "log.jsonl", chain(3, score=0.9)), gold=str(gold)) as (_, http):
        before = summary_at(http, 2)["ec"]
        gold.write_text(broken)
        wait_for_notice(http, "gold_not_reloaded")
        assert summary_at(http, 2)["ec"] == before


@pytest.mark.parametrize("broken", ["left,right,same\n", "left,right,same\nr0,r1,no\n"], ids=["emptied", "no tickets"])
def test_a_sheet_that_loses_its_tickets_is_not_used(broken, cli, tmp_path):
    log, sheet = write_lines(tmp_path / "log.jsonl", chain(3, score=0.9)), tmp_path / "sheet.csv"
    cli("questions", log, "--size", 3, "--out", sheet)
    sheet.write_text(sheet.read_text().replace(",,q", ",yes,q"))
    with in_thread(log, answers=[str(sheet)]) as (_, http):
        before = summary_at(http, 2)["audited"]
        sheet.write_text(broken)
        wait_for_notice(http, "answers_not_reloaded")
        assert summary_at(http, 2)["audited"] == before is not None
