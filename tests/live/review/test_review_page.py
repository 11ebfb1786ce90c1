"""The review page in a browser. Whatever befalls the server, the file ends with just the answers that were given."""

import csv
import signal
import time
from contextlib import ExitStack
from functools import partial

import pytest
from playwright.sync_api import expect

from er_monitor.live.http_server import serve_in_background
from er_monitor.live.review.routes import create_app
from er_monitor.live.review.sheet_file import SheetFile
from tests.helpers import chain, fetch, free_port, wait_for, write_lines

PATIENCE = 30_000


class Review:
    """A sheet of eight questions, and a server on it that can be stopped and started on one port."""

    def __init__(self, path, browser):
        path.write_text("left,right,same\n" + "".join(f"a{n},b{n},\n" for n in range(8)))
        self.path, self.port, self._browser = path, free_port(), browser
        self._server, self.pages = ExitStack(), ExitStack()

    def start(self, path=None):
        app = partial(create_app, SheetFile(path or self.path), {})
        self._server.enter_context(serve_in_background(app, f"127.0.0.1:{self.port}"))

    def stop(self):
        self._server.close()

    def open(self, url=None, **options):
        page = self.pages.enter_context(self._browser.new_page(**options))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url or f"http://127.0.0.1:{self.port}/")
        shows(page, "#count", "answered")
        return page

    def rows(self):
        return list(csv.DictReader(self.path.read_text("utf-8-sig").splitlines()))

    def ends_with(self, letters, *pages):
        """Check the file's answers, as initials with a dot for none, once the pages have nothing left to send."""
        for page in pages:
            wait_for(lambda page=page: page.evaluate("!session.unsaved.length && !saving"))
        assert "".join(row["same"][:1] or "." for row in self.rows()).rstrip(".") == letters


@pytest.fixture
def review(browser, tmp_path):
    review = Review(tmp_path / "sheet.csv", browser)
    review.start()
    with review.pages:
        yield review
    review.stop()


def shows(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text, timeout=PATIENCE)


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_double_click_a_double_tap_and_a_held_key_each_act_once(review):
    page = review.open(has_touch=True)
    yes, no, undo = (page.locator(each) for each in ("[data-answer=yes]", "[data-answer=no]", "#undo"))
    yes.dblclick()
    review.ends_with("y", page)
    page.wait_for_timeout(900)
    box, touch = no.bounding_box(), page.context.new_cdp_session(page)
    now, finger = time.time(), {"x": box["x"] + 9, "y": box["y"] + 9}
    for step, (kind, points) in enumerate([("touchStart", [finger]), ("touchEnd", [])] * 2):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": now + step * 0.06})
    shows(page, "#count", "2 of 8")
    review.ends_with("yn", page)
    for key in ("Enter", "Space", "y"):
        page.wait_for_timeout(450)
        yes.focus()
        for _ in range(5):  # for longer than a double tap takes
            page.keyboard.down(key)
            page.wait_for_timeout(110)
        page.keyboard.up(key)
    review.ends_with("ynyyy", page)
    page.wait_for_timeout(900)
    undo.dblclick()
    review.ends_with("ynyy", page)


def test_answers_and_undo_outlast_a_stopped_server_and_a_reload(review, tmp_path):
    page = review.open()
    press(page, "yn")
    review.ends_with("yn", page)
    review.stop()
    press(page, "yuzn")
    shows(page, "#notice", "not saved yet")
    shows(page, "#count", "2 of 8 answered, 4 not saved")
    (other := tmp_path / "other.csv").write_text(untouched := "left,right,same\na2,b2,\n")
    review.start(other)
    shows(page, "#notice", "another sheet")
    review.stop()
    review.start()
    page.reload()
    review.ends_with("ynyn", page)
    expect(page.locator("#notice")).to_be_hidden()
    press(page, "zzz")
    review.ends_with("y", page)
    assert other.read_text() == untouched


def test_undo_takes_back_this_persons_last_action_and_redo_keys_do_nothing(review):
    page = review.open()
    press(page, ["y", "y", "y", "ArrowLeft", "ArrowLeft", "ArrowLeft", "n"])
    review.ends_with("nyy", page)
    page.reload()
    shows(page, "#place", "Question 4")
    press(page, ["Control+Shift+Z", "Meta+Shift+Z", "Control+y"])
    review.ends_with("nyy", page)
    press(page, ["Control+z"])
    review.ends_with("yyy", page)
    expect(review.open().locator("#undo")).to_be_disabled()


def test_two_labellers_never_replace_or_undo_each_others_answers(review):
    ann, bo = review.open(), review.open()
    for page, name in ((ann, "Ann"), (bo, "=Bo yz")):
        page.locator("#name").press_sequentially(name)
        page.keyboard.press("Enter")
    press(ann, "yy")
    review.ends_with("yy", ann)
    press(bo, "nyn")  # Bo disagrees on the first, and agrees on the second
    review.ends_with("yyn", bo)
    assert [row["answered_by"] for row in review.rows()[:4]] == ["Ann", "Ann", "'=Bo yz", ""]
    press(ann, "z")
    review.ends_with("yyn", ann)
    shows(ann, "#notice", "someone else gave too")
    shows(ann, "#signed", f"Answered yes by Ann, {review.rows()[1]['answered_at']}")
    press(bo, "zzz")
    review.ends_with("y", bo)
    press(ann, "z")
    review.ends_with("", ann)
    assert {row["answered_at"] for row in review.rows()} == {""}


def test_with_a_hung_server_the_page_counts_only_saved_answers_and_sends_the_rest_later(review, watch):
    server = watch(review.path, command="review")
    wait_for(lambda: fetch(server.url)[0] == 200)
    page = review.open(server.url)
    press(page, "yyn")
    review.ends_with("yyn", page)
    server.process.send_signal(signal.SIGSTOP)
    press(page, "yznnyyu")
    shows(page, "#count", "3 of 8 answered, 7 not saved")
    shows(page, "#finished", "Saving your answers")
    shows(page, "#notice", "start it again")  # a request has timed out, and still waits in the server's socket
    server.process.send_signal(signal.SIGCONT)
    review.ends_with("yynnnyyu", page)
    shows(page, "#finished", "All answered: 4 yes, 3 no, 1 unsure")


def test_a_request_that_arrives_late_does_not_bring_back_an_undone_answer(review):
    first = {"left": "a0", "right": "b0", "answer": "yes", "was": "", "page": "p", "number": 1}
    for action in (first, first | {"answer": "", "was": "yes", "undo": True, "number": 2}, first):
        assert fetch(f"http://127.0.0.1:{review.port}/api/answer", action)[0] == 200
    review.ends_with("")


@pytest.mark.parametrize("against", [False, True])
def test_the_suggested_command_has_the_threshold_of_the_sheet(against, review, cli, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", chain(5, score=0.95) + chain(3, "s", score=0.7))
    earlier = ["--against", write_lines(tmp_path / "old.jsonl", chain(5, score=0.1))] if against else []
    review.path.unlink()
    assert cli("questions", log, "--threshold", 0.9, "--size", 10, "--out", review.path, *earlier).status == 0
    review.path.write_text(review.path.read_text().replace(",,q", ",yes,q"))
    assert "--threshold 0.9" in fetch(f"http://127.0.0.1:{review.port}/result")[1]
