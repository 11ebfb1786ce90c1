"""The routes of the review page."""

from dataclasses import dataclass

from flask import Flask, Response, abort, request

from er_monitor.analysis.questions.tickets import unordered
from er_monitor.inputs.answers import EMPTY, NO, UNSURE, YES, AnswerRow, SheetGrid, answers_in
from er_monitor.live.access import Access
from er_monitor.live.http_server import guarded_app, json_response
from er_monitor.live.review.sheet_file import SheetFile
from er_monitor.notices import Notices
from er_monitor.outputs import html
from er_monitor.outputs.pages.review_page import outcomes
from er_monitor.outputs.question_sheet import SIDES, Fields


@dataclass(frozen=True)
class Card:
    """A question as the page receives it. It has no score and no weight, which could bias the answer."""

    left: str
    right: str
    answer: str
    fields: list[tuple[str, str, str]]  # the name, and its value in each record


def _card(row: AnswerRow, answer: str, grid: SheetGrid, records: Fields) -> Card:
    """Build a question's card. The fields of --records take precedence over those in the sheet."""
    cells = [cell.removeprefix("'") for cell in grid.cells[row.at]]
    in_sheet = dict(zip((name.removeprefix("'") for name in grid.cells[grid.header]), cells, strict=False))
    left, right = (
        {name.removesuffix(side): value for name, value in in_sheet.items() if name.endswith(side)}
        | {name: value for name, value in records.get(record, {}).items() if value}
        for side, record in zip(SIDES, (row.left, row.right), strict=True)
    )
    names = dict.fromkeys([*records.get(row.left, ()), *left, *right])
    fields = [(name, left.get(name, ""), right.get(name, "")) for name in names]
    return Card(row.left, row.right, answer, fields)


def create_app(sheet: SheetFile, records: Fields, access: Access) -> Flask:
    """Build the app that serves the page, its questions and its result, and saves answers."""
    app = guarded_app(access)

    @app.get("/")
    def home() -> str:
        return html.render("review", name=sheet.name)

    @app.get("/api/questions")
    def questions() -> Response:
        now = sheet.read()
        cards = [_card(rows[0], now.answer_to(pair), now.grid, records) for pair, rows in now.rows.items()]
        return json_response({"questions": cards})

    @app.post("/api/answer")
    def answer() -> Response:
        body, names = request.get_json(), ("left", "right", "answer", "was")
        if not isinstance(body, dict) or not all(isinstance(body.get(name), str) for name in names):
            abort(400, 'Send {"left": ID, "right": ID, "answer": ANSWER, "was": THE ANSWER THAT IT REPLACES}.')
        if body["answer"] not in (YES, NO, UNSURE, EMPTY):
            abort(400, "An answer is yes, no, unsure or empty.")
        sheet.answer(unordered(body["left"], body["right"]), body["answer"], body["was"])
        return json_response({"saved": body["answer"]})

    @app.get("/result")
    def result() -> str:
        answers = answers_in([row for rows in sheet.read().rows.values() for row in rows], Notices())
        return html.render("review_result", outcomes=outcomes(answers, sheet.name))

    return app
