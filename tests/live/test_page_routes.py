"""The live pages as someone on call meets them: many alerts, a hung monitor, odd ids, and many readers."""

import re
import signal
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect

from er_monitor.errors import printable, quoted
from er_monitor.live.access import Access
from er_monitor.live.flask_app import create_app
from er_monitor.live.watch_loop import Watch
from er_monitor.options import Options
from tests.helpers import chain, fetch, links, wait_for, write_lines
from tests.streams import batch_of

ODD = ["山田\u3000太郎", "می\u200cشد", "no\u00a0break", "two  spaces", "tab\there", "a\\b`c`", "O'Neil&x=%20#"]
WIDTHS = [375, 1280]


def fits(page):
    return page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.wordy .scroll')]"
        ".every((each) => each.scrollWidth <= each.clientWidth)"
    )


def holes(count, name="c"):
    """Chains of 4 records and up, all over a --max-size of 3."""
    return [pair | {"score": 0.9} for number in range(count) for pair in chain(4 + number % 7, f"{name}{number}-")]


@pytest.fixture
def started(watch, tmp_path):
    def start(events, *options):
        log = write_lines(tmp_path / "log.jsonl", events)
        (watcher := watch(log, "--max-size", 3, *options)).wait_for("er_events_total", len(events))
        return watcher, log

    return start


def test_200_alerts_are_paged_sorted_filtered_and_found(started, visit):
    watcher, _ = started([event | {"time": "2026-03-01T10:00:00Z"} for event in holes(200)])
    assert fetch(f"{watcher.url}/api/acknowledge", {"record": "c17-0"})[0] == 200
    for width in WIDTHS:
        page = visit(watcher.url, width)
        rows = page.locator("tbody tr")
        expect(page.locator(".verdict")).to_contain_text("1 alert is acknowledged")
        page.get_by_role("link", name="See all 200 alerts").click()
        expect(rows.first.locator("td").nth(2)).to_have_text("10")
        seen = set()
        for number in range(1, 5):
            expect(page.locator(".pages")).to_contain_text(f"Page {number} of 4")
            seen |= set(rows.locator("td:first-child").all_inner_texts())
            if number < 4:
                page.get_by_role("link", name="Next").click()
        assert len(seen) == 200
        assert fits(page)

        page.get_by_label("Order").select_option("oldest")
        page.get_by_label("Filter").fill("C17")
        page.get_by_role("button", name="Apply").click()
        expect(rows).to_have_count(11)  # c17, and c170 to c179
        expect(rows.first).to_contain_text("acknowledged")
        expect(rows.first).to_contain_text("2026-03-01 10:00:00 UTC")
        expect(rows.first).to_contain_text("over the declared maximum")
        page.get_by_role("link", name="Acknowledged").click()
        expect(rows).to_have_count(1)
    page.get_by_label("Record id or alert id").fill(rows.locator("td").first.inner_text().upper())
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("c17-", timeout=60_000)
    assert "explain" in page.url


def test_a_refresh_keeps_the_reader_in_place_and_a_selection_does_not_freeze_it(started, visit):
    watcher, log = started(links("a-b", score=0.9))
    page = visit(watcher.url, 375)
    expect(page).to_have_title("OK: no cluster stands out · er-monitor")
    page.get_by_text("Decisions", exact=True).dblclick(position={"x": 10, "y": 8})
    write_lines(log, holes(20))
    expect(page).to_have_title(re.compile("^Alert: .*20"), timeout=30_000)
    assert page.evaluate("getSelection().toString()").strip() == "Decisions"

    (link := page.get_by_role("link", name="bh-").nth(5)).focus()
    name, top = link.inner_text(), link.bounding_box()["y"]
    write_lines(log, chain(30, "new", score=0.9))  # its alert goes to the top of the list
    expect(page.locator("h1")).to_contain_text("21", timeout=30_000)
    assert page.evaluate("document.activeElement.textContent") == name
    assert page.locator(":focus").bounding_box()["y"] == pytest.approx(top, abs=200)
    expect(page.locator(".chart:has(.trace)")).to_have_count(3)


def test_a_hung_monitor_goes_grey_and_comes_back(started, visit):
    watcher, _ = started(links("a-b", score=0.9))
    page = visit(watcher.url)
    watcher.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#notice")).to_contain_text("the monitor is not answering", timeout=30_000)
    expect(page).to_have_title("Stale: state unknown · er-monitor")
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 700})
        expect(page.locator("#notice")).to_be_in_viewport()
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    watcher.process.send_signal(signal.SIGCONT)
    expect(page).to_have_title("OK: no cluster stands out · er-monitor", timeout=30_000)


def test_an_id_copied_from_a_page_or_a_terminal_finds_its_record(started, browser, cli):
    watcher, log = started([{"left": name, "right": f"{at}-{n}"} for at, name in enumerate(ODD) for n in range(3)])
    terminal = cli("replay", log, "--max-size", 3).out
    assert all(name in terminal for name in ODD[:3])
    page = browser.new_page()

    def found(text):
        answer = page.request.get(f"{watcher.url}/find", params={"record": text}, max_redirects=0)
        return dict(parse_qsl(answer.headers["location"].partition("?")[2]))["record"]

    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(f"{watcher.url}/alerts?order=oldest")
        copied = page.locator("td[data-name='A member']").evaluate_all(
            "cells => cells.map((cell) => (getSelection().selectAllChildren(cell), getSelection().toString()))"
        )
        assert list(map(found, copied)) == ODD
        assert fits(page)
    assert [found(quoted(name)) for name in ODD] == [found(printable(name)) for name in ODD] == ODD
    page.get_by_role("textbox").fill("no such <b>")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("No record or alert is called 'no such <b>'")
    expect(page.get_by_role("textbox")).to_have_value("no such <b>")
    page.close()


def test_invalid_events_and_new_gold_are_explained(started, file):
    gold = file("gold.csv", "record,entity\nelsewhere,1\n")
    watcher, log = started(holes(1), "--gold", gold)
    wait_for(lambda: "gold_unseen" in fetch(watcher.url)[1])
    write_lines(log, [{"left": "a", "right": "b", "score": "high"}])
    wait_for(lambda: "log.jsonl, line 4" in fetch(watcher.url)[1])
    gold.write_text("record,entity\nc0-0,1\nc0-1,1\nc0-2,2\n")
    wait_for(lambda: "pairwise precision is 0.333" in fetch(watcher.url)[1])
    assert "lines+markers" in fetch(watcher.url)[1]  # one point of EC, which a line would not show


def test_a_report_with_long_ids_fits_on_paper_and_says_what_it_leaves_out(cli, visit, tmp_path):
    prefix = "0f8fad5b-d9cb-469f-a165-70867728950e/"
    log = write_lines(tmp_path / "log.jsonl", [event | {"time": 1772359200} for event in holes(20, prefix)])
    cli("replay", log, "--max-size", 3, "--acknowledge", f"{prefix}0-0", "--until", 100, "--out", tmp_path)
    page = visit((tmp_path / "report.html").as_uri(), 740)
    page.emulate_media(media="print")
    assert page.evaluate("[...document.querySelectorAll('table')].every((t) => t.getBoundingClientRect().right <= 740)")
    for words in ("1 alert is acknowledged", "--until 100", "2026-03-01 10:00:00 UTC"):
        expect(page.locator(".verdict")).to_contain_text(words)


def test_a_report_gives_one_answer_to_when(cli, tmp_path):
    events = [event | {"time": 1772359200 + n} for n, event in enumerate(chain(30, score=0.9), 1)]
    cli("replay", write_lines(tmp_path / "log.jsonl", events), "--max-size", 3, "--out", tmp_path)
    moments = re.findall(r"(opened|became suspect) at (.*?\))", (tmp_path / "report.html").read_text())
    assert sorted(moments) == [(verb, "2026-03-01 10:00:03 UTC (event 3)") for verb in ("became suspect", "opened")]


def test_pages_do_not_wait_for_the_writer_and_show_when_it_is_stuck():
    watch = Watch(Options())
    http = create_app(watch, Access(True, "")).test_client()
    assert (http.get("/").status_code, http.get("/assets/page.css").status_code) == (503, 200)
    watch.state.publish(ready=True)
    watch.state.heartbeat -= 60
    with watch.state.locked_view():
        assert all('data-age="6' in http.get(route).text for route in ("/", "/alerts?page=9"))
    assert {http.get(f"/alerts?{query}").status_code for query in ("state=x", "order=", "page=-1")} == {400}


@pytest.fixture
def client():
    """A monitor in this process with some events, and an HTTP client for it. No analysis runs unless a test runs it."""

    def start(events, **options):
        watch = Watch(Options.of(**options))
        watch.committer.commit(batch_of(events))
        watch.state.publish(ready=True)
        return watch, create_app(watch, Access(True, "")).test_client()

    return start


def test_the_filter_finds_an_alert_by_any_member(client):
    _, http = client(chain(9, "a") + chain(9, "b") + links("z1-z2"), max_size=3)
    found = {text: re.findall(r'alert=(bh-\d+)"', http.get(f"/alerts?text={text}").text) for text in ("a8", "b8", "z1")}
    assert found == {"a8": ["bh-3"], "b8": ["bh-11"], "z1": []}


@pytest.mark.parametrize("typed", ["crm:A1234", "a1234", "crm:a1243", "crm:a124", "crm:a12345", "crm-a1234", "M:A12"])
def test_a_search_suggests_near_ids(client, typed):
    _, http = client([{"left": "crm:a1234", "right": "crm:b777"}, {"left": "<b>a1234x", "right": "zebra"}])
    answer = http.get("/find", query_string={"record": typed})
    suggested = re.findall(r'record=[^"]*">(.*?)</a>', answer.text)
    assert (answer.status_code, suggested[0]) == (404, "crm:a1234")
    assert "zebra" not in suggested and "<b>" not in answer.text


def test_an_id_is_found_as_a_list_of_wrong_links_spells_it(client):
    _, http = client([{"left": "007", "right": "'quoted"}])
    for typed, record in (("'007", "007"), ("'quoted", "%27quoted"), ("''quoted", "%27quoted")):
        assert http.get("/find", query_string={"record": typed}).location == f"explain?record={record}"


def test_the_verdict_box_has_one_count_and_never_an_old_cause(client, file):
    hub = [{"left": "hub", "right": f"s{n}"} for n in range(30)]
    rows = [f"s{n},{n * 7919:x}q,000" for n in range(30)] + [
        f"{side}{n},name{n},5{n}" for n in range(99) for side in "lr"
    ]
    records = file("records.csv", "\n".join(["record,name,phone", "hub,zed,000", *rows]))
    watch, http = client(
        hub + [{"left": f"l{n}", "right": f"r{n}"} for n in range(99)], max_size=3, records=str(records)
    )

    def box():
        return http.get("/").text.partition('<section class="verdict')[2].partition("</section>")[0]

    watch.state._analyse_once(watch._completed)
    assert "likeliest cause is phone" in box()
    watch.committer.commit(batch_of([link for n in range(11) for link in chain(5, f"c{n}-")]))
    assert "with 12 black holes" in (text := box()) and "still being worked out" in text and "phone" not in text
    watch.committer.commit(batch_of([{"op": "delete", "left": r} for r in ("hub", *(f"c{n}-2" for n in range(11)))]))
    assert "OK" in box() and "000" not in http.get("/").text.partition("<h2>Timeline")[0]
