"""The review server, and its page in Chromium."""

import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from er_monitor.live.access import Access
from er_monitor.live.review.routes import create_app
from er_monitor.live.review.sheet_file import SheetFile
from tests.helpers import chain, fetch, wait_for, write_lines

PLAIN = "left,right,same\na,b,\nc,d,\n"


def client_of(path, access=Access(loopback=True, password="")):  # noqa: B008
    return create_app(SheetFile(path), {}, access).test_client()


def answer(client, left, right, word, was=""):
    return client.post("/api/answer", json={"left": left, "right": right, "answer": word, "was": was})


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_an_answer_changes_its_own_cell_and_nothing_else(file):
    original = b'Batch 7\r\n\r\nnote;Left;Right;Same\r\n"caf\xe9; ""x""";\'007;b;Y\r\n;c;d\r\n'
    (sheet := file("sheet.csv", original)).chmod(0o640)
    (link := sheet.with_name("link.csv")).symlink_to(sheet)
    assert answer(client_of(link), "d", "c", "no").status_code == 200
    assert sheet.read_bytes() == original.replace(b";c;d", b";c;d;no")
    assert (sheet.stat().st_mode & 0o777, link.is_symlink(), len([*sheet.parent.iterdir()])) == (0o640, True, 2)


def test_an_edit_from_elsewhere_is_kept_and_stands_where_the_two_collide(file):
    client = client_of(sheet := file("sheet.csv", PLAIN))
    sheet.write_text(edited := "left,right,same,note\nc,d,no,twins\na,b,,\n")
    assert answer(client, "c", "d", "yes").status_code == answer(client, "x", "y", "yes").status_code == 409
    assert sheet.read_text() == edited
    assert answer(client, "a", "b", "yes").status_code == 200
    assert sheet.read_text() == edited.replace("a,b,", "a,b,yes")
    sheet.write_text("half saved")
    assert "no header" in answer(client, "a", "b", "no", was="yes").json["error"]
    assert sheet.read_text() == "half saved"


def test_two_servers_on_one_sheet_lose_no_answer(file):
    sheet = file("sheet.csv", "left,right,same\n" + "".join(f"a,{number},\n" for number in range(40)))
    servers = SheetFile(sheet), SheetFile(sheet)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: servers[number % 2].save_answer((str(number), "a"), "yes", "", "", 0), range(40)))
    assert [row["same"] for row in rows_of(sheet)] == ["yes"] * 40


def test_a_save_that_fails_says_so_and_leaves_the_sheet_whole(file, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    client = client_of(sheet := file("sheet.csv", PLAIN))
    monkeypatch.setattr(Path, "replace", full)
    assert "No space left" in answer(client, "a", "b", "yes").json["error"]
    assert (sheet.read_text(), [*sheet.parent.iterdir()]) == (PLAIN, [sheet])
    assert client.get("/api/questions").json["questions"][0]["answer"] == ""


def test_requests_that_are_malformed_or_not_allowed_change_nothing(file):
    client = client_of(sheet := file("sheet.csv", PLAIN))
    assert answer(client, "a", "b", "=1+1").status_code == client.post("/api/answer", json=[]).status_code == 400
    assert client.post("/api/answer", data={"left": "a", "right": "b", "answer": "yes", "was": ""}).status_code == 415
    for access, status in ((Access(False, ""), 403), (Access(False, "secret"), 401)):
        client = client_of(sheet, access)
        assert client.get("/api/questions").status_code == answer(client, "a", "b", "yes").status_code == status
    assert sheet.read_text() == PLAIN


def test_the_page_gets_the_fields_in_the_sheet_and_never_a_score(file):
    sheet = file("sheet.csv", "left,right,same,score,name_l,name_r\nb,a,N,0.93,'=Ann,Anne\n")
    assert client_of(sheet).get("/api/questions").json == {
        "questions": [
            {"left": "b", "right": "a", "answer": "no", "fields": [["name", "=Ann", "Anne"]], "by": "", "at": ""}
        ]
    }


@pytest.mark.parametrize(("name", "cause"), [("sheet.xlsx", "plain CSV"), ("log.csv", "no header")])
def test_review_refuses_what_it_cannot_save_into(cli, file, name, cause):
    result = cli("review", file(name, "left,right,score\na,b,1\n"))
    assert (result.status, cause in result.err) == (2, True)


@pytest.fixture
def review(watch):
    def start(*arguments):
        server = watch(*arguments, command="review")
        wait_for(lambda: fetch(server.url)[0] == 200 or server.process.poll())
        return server

    return start


def test_a_sheet_is_answered_by_keyboard_through_a_kill_and_reads_back(browser, review, cli, tmp_path):
    log, sheet = write_lines(tmp_path / "log.jsonl", chain(5, match=True)), tmp_path / "sheet.csv"
    cli("questions", log, "--size", 10, "--out", sheet)
    truth = ["yes" if (row["left"] < "r3") == (row["right"] < "r3") else "no" for row in rows_of(sheet)]
    page, server = browser.new_page(), review(sheet)

    def press(*words):
        for word in words:
            page.keyboard.press(word[0])

    page.goto(server.url)
    expect(page.locator("#count")).to_have_text("0 of 10 answered")
    press(*truth[:3], "unsure", "z", *truth[3:5])
    expect(page.locator("#saved")).to_contain_text("Question 5 is saved")
    server.kill()
    assert [row["same"] for row in rows_of(sheet)] == truth[:5] + [""] * 5
    press("yes")
    expect(page.locator("#notice")).to_contain_text("not saved")

    page.close()  # which drops the answer that was not saved
    page = browser.new_page()
    page.goto((server := review(sheet)).url)
    expect(page.locator("#place")).to_have_text("Question 6")
    press("unsure", *truth[6:])
    page.get_by_role("button", name="Look at them again").click()
    press(truth[5])
    expect(page.locator("#result")).to_contain_text("0.400 exact")
    page.close()
    assert server.stop() == 0
    assert [row["same"] for row in rows_of(sheet)] == truth
    audited = cli("replay", log, "--answers", sheet, "--json").json["audited"]
    assert [audited[name]["value"] for name in ("pair_precision", "bcubed_precision")] == pytest.approx([0.4, 0.52])


def test_on_a_phone_differences_are_marked_text_stays_text_and_an_edit_shows(browser, review, file):
    sheet = file("sheet.csv", "left,right,same\n<b id=made>,b,\nb,c,\n")
    records = file(
        "records.csv",
        f"record,name,born,<i id=made>\n"
        f"<b id=made>,Ann Smith,1980-04-09,{'x' * 500}\nb,SMYTH Ann,1980-09-04,<u id=made>\n",
    )
    page = browser.new_page(viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True)
    page.goto(review(sheet, "--records", records).url)
    expect(page.locator("#fields tr:nth-child(-n+2) mark")).to_have_text(["i", "Y", "04", "09", "09", "04"])
    assert page.locator("#made").count() == 0
    assert page.evaluate("[document.documentElement, main].every((each) => each.scrollWidth <= 360)")
    expect(yes := page.get_by_role("button", name="Yes")).to_be_in_viewport(ratio=1)
    sheet.write_text(edited := sheet.read_text().replace("b,\n", "b,no\n"))
    yes.tap()
    expect(page.locator("#notice")).to_contain_text("edited meanwhile")
    page.get_by_role("button", name="Previous question").tap()
    expect(page.get_by_role("button", name="No", exact=True)).to_have_attribute("aria-pressed", "true")
    page.close()
    assert sheet.read_text() == edited
