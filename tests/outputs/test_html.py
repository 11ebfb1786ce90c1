"""The report and the live page, in Chromium."""

import hashlib
import json

import pytest
from playwright.sync_api import expect

from er_monitor import audit
from er_monitor.cli import main
from tests.helpers import chain, links, write_lines

AWKWARD = ["</script><b id=made>", "=1+1", "[red]x[/red]\x1b[2J", '"><img src=x id=made>', "{{7*7}}%{x}"]


def assert_readable(page, charts):
    expect(page.locator(".chart:has(.trace)")).to_have_count(charts, timeout=30_000)
    assert page.locator(".chart").count() == charts
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("#made").count() == 0


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    main(["demo", "--write-log", str(folder / "log.jsonl"), "--write-gold", str(folder / "gold.csv")])
    return folder / "log.jsonl", "--gold", folder / "gold.csv", "--sampling", "entities", "--until", 25_000


def test_the_audit_is_reproducible_and_says_what_it_read(cli, demo, tmp_path):
    printed = [cli("replay", *demo, "--out", tmp_path / name, "--json").json for name in "ab"]
    for name in ("report.html", "summary.json", "alerts.jsonl", "timeline.csv", "clusters.parquet"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert json.loads((tmp_path / "a/summary.json").read_text()) == printed[0] == cli("replay", *demo, "--json").json
    assert hashlib.sha256(demo[0].read_bytes()).hexdigest() in (tmp_path / "a/report.html").read_text("utf-8")
    assert audit(tmp_path / "a/clusters.parquet").sizes == audit(demo[0], until=25_000).sizes


@pytest.mark.parametrize("width", [375, 1280])
def test_the_report_draws_every_chart(cli, demo, visit, tmp_path, width):
    cli("replay", *demo, "--out", tmp_path)
    page = visit((tmp_path / "report.html").as_uri(), width)
    assert_readable(page, 14)
    expect(page.locator("h1")).to_contain_text("black hole")


def test_the_other_reports(cli, demo, visit, tmp_path):
    for arguments, charts in (
        (["sweep"], 2),
        (["stability", "--by", "segment"], 1),
        (["diff", "--after-threshold", 0.9, demo[0]], 2),
    ):
        assert cli(*arguments, *demo, "--out", tmp_path / arguments[0]).status == 0
        assert_readable(visit((tmp_path / arguments[0] / "report.html").as_uri(), 375), charts)


def star(hub):
    return [{"left": hub, "right": other} for other in (*AWKWARD, *"abcdefghijkl")]


def test_awkward_ids_stay_text_in_a_report_with_no_gold_or_scores(cli, visit, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", star(AWKWARD[0]))
    cli("replay", log, "--out", tmp_path)
    page = visit((tmp_path / "report.html").as_uri())
    assert_readable(page, 4)
    assert AWKWARD[0] in page.inner_text(".hole h2")


def test_awkward_ids_stay_text_in_the_terminal(cli, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", star(AWKWARD[2]))
    for result in (cli("replay", log), cli("explain", log, "--record", "a")):
        assert r"[red]x[/red]\x1b[2J" in result.out
        assert "\x1b" not in result.out + result.err


@pytest.mark.parametrize("width", [375, 1280])
def test_the_live_page_refreshes_explains_and_searches(watch, visit, tmp_path, width):
    log = write_lines(tmp_path / "log.jsonl", links("x-y", score=0.9))
    watcher = watch(log)
    watcher.wait_for("er_events_total", 1)
    page = visit(watcher.url, width)
    expect(page.locator("h1")).to_have_text("OK: no cluster stands out.")
    write_lines(log, star(AWKWARD[0]) + chain(3))
    expect(page.locator("h1")).to_have_text("Alert: 1 suspected black hole.", timeout=30_000)
    assert_readable(page, 2)
    page.get_by_role("link", name="bh-").first.click()
    expect(page.locator("h1")).to_have_text(f"The cluster of {AWKWARD[0]}", timeout=30_000)
    page.get_by_label("Record id or alert id").fill(AWKWARD[3])
    page.get_by_role("button", name="Explain").click()
    expect(page.locator("h1")).to_have_text(f"The cluster of {AWKWARD[3]}", timeout=30_000)
    assert_readable(page, 2)


def test_sentences_keep_double_spaces_and_notices_show_commands_as_code(cli, visit, tmp_path):
    events = star("two  spaces") + [link for n in range(15) for link in chain(4, f"c{n}-")]
    cli("replay", write_lines(tmp_path / "log.jsonl", events), "--max-size", 3, "--out", tmp_path)
    page = visit((tmp_path / "report.html").as_uri(), 740)
    text = page.locator(".hole").first.locator("p").all_inner_texts()
    assert any("two  spaces" in line for line in text) and not any("two spaces" in line for line in text)
    assert "`" not in page.inner_text("main")
    expect(page.locator(".notices code:not(.code)")).to_have_text("er-monitor sweep")

    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("td[data-name='Alert']:visible", has_text="bh-")).to_have_count(16 + 5)  # and the worst five
    assert page.evaluate(
        """[...document.querySelectorAll("td")].filter((cell) => /^[a-z]+$/.test(cell.textContent)).every((cell) => {
          const range = document.createRange();
          range.selectNodeContents(cell);
          return range.getClientRects().length === 1;
        })"""
    )
